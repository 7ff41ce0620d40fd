"""Peers that lie, and verification. Agent 0 is honest and knows nothing; it starts at 14 s."""

import numpy as np
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.plugins import L2D2C, Behaviour

SCRIPT = {1: {0: [0.1]}, 2: {0: [0.8]}}
LIVE = pytest.param({"backend": "live", "speed": 10}, marks=pytest.mark.slow)


def run(behaviour, changes=None, script=SCRIPT, **options):
    settings = {"adversaries": {"agents": [1], "behaviour": behaviour}, "agents.per_agent.0.start": "14 s"}
    settings |= {
        "protocol.reply_window": "2 s",
        "learner.hidden": [8],
        "evaluation.watch": ["collective", "each"],
    }
    result = l2.run(small.settings(3, 3, script), settings | (changes or {}), **options)
    assert not result.broken
    return result


def of_agent_0(result, *kinds):
    lines = (line.partition(" ")[2] for line in result.log(*kinds))
    return [line for line in lines if "agent 0" in line or " 0->" in line]


def returns(result, agent=0):
    return result.training.query("agent == @agent")["mean_return"].tolist()


@pytest.mark.parametrize("driver", [{}, LIVE])
def test_an_inflated_claim_is_believed_by_agents_and_by_no_figure(driver):
    result = run("inflate", {"faults": [{"at": "500 s", "crash": [2]}]}, **driver)
    assert of_agent_0(result, "adopt")[0] == "adopt agent 0 task 0 from 1 at 1"
    assert returns(result) == [0, 0.1, 0.1]
    assert set(result.training["agent"]) == {0, 2}
    assert set(result.evaluation.query("watch == 'collective'")["mean_return"]) <= {0, 0.1, 0.8}
    assert (result.summary["adversaries"], result.summary["unfinished_agents"]) == ([1], 0)


def test_the_evaluator_picks_by_what_a_mask_earns_and_saves_that(tmp_path):
    result = run("inflate", {"until": "24 s", "curriculum.per_agent": {1: [1]}}, out=tmp_path)
    assert of_agent_0(result, "adopt") == ["adopt agent 0 task 0 from 1 at 1"]
    assert result.icr["collective"].tolist() == [0, 0.8, 0.8]
    assert b'performance\\": 0.8' in (tmp_path / "masks.safetensors").read_bytes()


def test_each_is_the_mean_of_the_honest_agents():
    result = run("withhold", {"protocol.queries_per_slot": 0})
    assert [result.summary["icr"]["each"], result.summary["mean_training_return"]] == pytest.approx(
        [0.4, 0.4]
    )
    assert result.summary["return_per_agent_time"] == pytest.approx(0.4)


def test_a_withheld_mask_blocks_the_task():
    result = run("withhold")
    assert of_agent_0(result, "MR", "adopt") == ["MR 0->1 task 0"]
    assert result.summary["bytes_masks"] == 0


def test_only_honest_agents_requests_count_as_expired_and_the_load_is_not_blamed():
    lost = [{"drop": {"kind": "MTR", "to": 1}}]
    result = run("sabotage", {"faults": lost, "protocol.transfer_timeout": "4 s"})
    assert result.log("expired") and result.summary["queries"]["expired_requests"] == 0
    withheld = run("withhold", {"protocol.transfer_timeout": "4 s"}).summary
    assert withheld["queries"]["expired_requests"] and "no mask was sent back" in withheld["warnings"][0]
    assert "stopped waiting" not in " ".join(withheld["warnings"])


def test_recovery_from_churn_is_that_of_honest_agents():
    result = run("inflate", {"churn": {"up": "20 s", "down": "2 s"}})
    crashed = result.events.query("kind == 'crash'")["agent"].tolist()
    assert 1 in crashed and result.summary["churn"]["crashes"] == len(crashed) - crashed.count(1)


@pytest.mark.parametrize("driver", [{}, LIVE])
@pytest.mark.parametrize(
    ("behaviour", "failure"),
    [
        ("inflate", "reject agent 0 task 0 from 1 (claimed 1, earned 0.1)"),
        ("sabotage", "reject agent 0 task 0 from 1 (claimed 0.9, earned 0)"),
        ("withhold", "expired agent 0 task 0 from 1"),
    ],
)
def test_verification_passes_a_liar_over_and_asks_the_next_best(behaviour, failure, driver):
    script = SCRIPT | ({1: {0: [0.9]}} if behaviour == "sabotage" else {})
    changes = {"protocol.verify": {"episodes": 5}, "protocol.transfer_timeout": "4 s", "curriculum.slots": 4}
    result = run(behaviour, changes, script, **driver)
    assert of_agent_0(result, "reject", "expired") == [failure]
    assert of_agent_0(result, "MR")[:2] == ["MR 0->1 task 0", "MR 0->2 task 0"]
    assert of_agent_0(result, "MR").count("MR 0->1 task 0") == 1
    assert returns(result)[-1] == 0.8


def test_a_provider_is_passed_over_only_for_a_while_and_episodes_take_time():
    verify = {"pass_over": "15 s", "episodes": 128}
    result = run("inflate", {"protocol.verify": verify, "curriculum.slots": 6})
    assert result.events.query("kind == 'reject' and agent == 0")["time_s"].tolist() == [31, 72, 109]
    assert result.training.query("agent == 0")["time_s"].tolist()[:2] == [24, 24 + 7 + 10]


@pytest.mark.parametrize(("hub", "named"), [(1, 1), (2, 2)])
def test_a_lying_hub_names_adversaries_first(hub, named):
    script = {1: {0: [0.5]}, 2: {0: [0.54]}}
    result = run("sabotage", {"protocol.discovery": "hub", "protocol.hubs": [hub]}, script)
    assert of_agent_0(result, "MR")[0] == f"MR 0->{named} task 0"


def test_an_honest_hub_does_not_name_a_provider_that_is_passed_over():
    hub = {"protocol.discovery": "hub", "protocol.hubs": [2], "protocol.verify": {}, "curriculum.slots": 4}
    assert returns(run("inflate", hub))[-1] == 0.8


def test_sabotage_flips_real_scores_and_a_real_return_is_never_a_claim():
    got = []

    class Watcher(L2D2C):
        def received(self, now, task, provider, mask):
            got.append(mask.payload)
            return super().received(now, task, provider, mask)

    class Eager(Watcher):
        def serve(self, now, asker, task):
            got.append(self.standing.masks[task].payload)
            return super().serve(now, asker, task)

    # No episode ends within four steps, so only the claim could stand in for a return.
    real = {"learner": {"kind": "mask_ppo", "rollout": 1, "minibatches": 1}, "curriculum.steps_per_slot": 4}
    fooled = run("inflate", real | {"curriculum.slots": 2})
    assert of_agent_0(fooled, "adopt") and fooled.summary["mean_training_return"] < 0.2
    own = {"tasks": {"depth": 1}, "protocol.kind": Eager, "learner.kind": "mask_ppo", "agents.count": 2}
    own |= {"agents.per_agent.2": None}
    run("sabotage", own)
    assert np.array_equal(got[0], -got[1])


def test_a_share_is_drawn_from_the_seed_and_spares_agent_0():
    drawn = [
        small.plan({"adversaries.agents": "30%", "seed": seed}, agents=10).adversaries for seed in range(9)
    ]
    assert (
        {len(each) for each in drawn} == {3} and len(set(drawn)) > 5 and not any(0 in each for each in drawn)
    )
    assert small.plan({"adversaries.agents": [0]}).scenario.evaluation.watch == ["collective", "1"]


def test_a_behaviour_of_ones_own():
    class Halver(Behaviour):
        def payload_sent(self, task, payload):
            return payload / 2

    assert returns(run(Halver, script={1: {0: [0.8]}}))[1] == 0.4


@pytest.mark.parametrize("behaviour", ["inflate", "sabotage", "withhold"])
def test_explore_finds_nothing(cli, behaviour):
    liars = f"adversaries.agents=25% adversaries.behaviour={behaviour} protocol.verify.episodes=2"
    status, out, err = cli(f"explore explore --schedules 5 --set {liars}")
    assert status == 0, out + err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adversaries.agents": 1}, "a share such as 25%, or a list"),
        ({"adversaries.agents": "5%"}, "less than one"),
        ({"adversaries.agents": "100%"}, "no honest agent"),
        ({"adversaries.agents": [1], "evaluation.watch": [1]}, "is an adversary"),
        ({"adversaries.agents": [1], "learner.kind": "dd_ppo"}, "makes no claims"),
        (
            {
                "adversaries.agents": [1],
                "learner.rollout": 320,
                "tasks": {"suite": "gymnasium", "envs": "CartPole-v1"},
            },
            "needs each task's best return",
        ),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(l2.BadInput, match=message):
        small.plan(changes)
