"""FedAvg and gossip averaging. With the scripted learner a payload is a number, which is easy to follow."""

from random import Random

import numpy as np
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.methods.averaging.fedavg import AGGREGATE, UPDATE
from l2d2c_sim.plugins import CustomLearner, FedAvg, Outcome, Send

LIVE = pytest.param({"backend": "live", "speed": 10}, marks=pytest.mark.slow)
FOUR = {agent: {0: [level]} for agent, level in enumerate([0.1, 0.2, 0.3, 0.9])}
REAL = {"learner.hidden": [16], "tasks.depth": 1}


class TwoSkills(CustomLearner):
    """One payload holds the return on both tasks. An iteration closes half of one's gap to 1."""

    inline = one_network = True

    def train(self, jobs):
        (job,) = jobs
        skills = np.array(job.mask.payload if job.mask else [0.0, 0.0])
        skills[job.task] = (skills[job.task] + 1) / 2
        return [Outcome(skills, float(skills[job.task]), None)]

    def evaluate(self, payload, task, episodes, seed):
        return float(payload[task])

    def encode(self, payload, encoding):
        return payload.tobytes()

    def decode(self, data, encoding):
        return np.frombuffer(data)

    def size(self, encoding):
        return 16

    def tensors(self, payload):
        return {"skills": payload}

    def from_tensors(self, tensors):
        return tensors["skills"]


class CoinToss(TwoSkills):
    """Every payload earns 0.5 in expectation."""

    one_network = False

    def train(self, jobs):
        return [Outcome(np.zeros(2), 0.5, None)]

    def evaluate(self, payload, task, episodes, seed):
        return Random(seed).random()


ONE_NETWORK = {"learner.kind": TwoSkills, "learner.script": None}


def run(kind, changes=None, script=FOUR, iterations=2, **options):
    protocol = {"protocol": {"kind": kind, "round": 1, "queries_per_slot": None}, "learner.hidden": [8]}
    result = l2.run(small.settings(len(script), iterations, script), protocol | (changes or {}), **options)
    assert not result.broken and not result.summary["unfinished_agents"]
    return result


def adopted(result, agent=0):
    return result.events.query("kind == 'adopt' and agent == @agent")["performance"].round(6).tolist()


def returns(result, agent=0):
    return result.training.query("agent == @agent")["mean_return"].round(6).tolist()


@pytest.mark.parametrize("driver", [{}, LIVE])
def test_fedavg_goes_on_from_the_mean_which_a_server_makes(driver):
    result = run("fedavg", **driver)
    assert returns(result) == [0.1, 0.375]
    assert set(result.messages.query("kind == 'UPDATE'")["receiver"]) == {4}
    assert result.summary["adoptions"] == 8
    assert result.summary["payload_kinds"] == ["UPDATE", "AGGREGATE"]


@pytest.mark.parametrize(
    ("changes", "level"),
    [
        ({"aggregate": "median"}, 0.3),
        ({"aggregate": "trimmed_mean"}, 0.4),
        ({"aggregate": "trimmed_mean", "trim": 0.1}, 0.44),
    ],
)
def test_the_aggregate_may_be_robust_and_claims_the_mean(changes, level):
    script = FOUR | {3: {0: [0.7]}, 4: {0: [0.9]}}
    result = run("fedavg", {f"protocol.{key}": value for key, value in changes.items()}, script)
    assert (returns(result)[1], adopted(result)[0]) == (level, 0.44)


def test_a_round_is_so_many_iterations():
    assert returns(run("fedavg", {"protocol.round": 2}, iterations=3)) == [0.1, 0.1, 0.375]


def test_the_deadline_closes_a_round_without_those_that_are_down():
    crash = {"faults": [{"at": "1 s", "crash": [3], "for": "100 s"}], "protocol.deadline": "7 s"}
    result = run("fedavg", crash)
    assert returns(result) == [0.1, 0.2]
    assert result.training.query("agent == 0")["time_s"].tolist() == pytest.approx([10, 27], abs=0.1)


def test_only_one_round_waits_for_an_agent_that_has_died():
    result = run(
        "fedavg",
        {"faults": [{"at": "1 s", "crash": [3], "for": "200 s"}], "protocol.deadline": "7 s"},
        FOUR,
        4,
    )
    assert result.training.query("agent == 0")["time_s"].tolist() == pytest.approx([10, 27, 37, 47], abs=0.3)


@pytest.mark.parametrize(
    ("changes", "level"), [({}, 0.8), (ONE_NETWORK, 0.875)], ids=["masks", "one network"]
)
@pytest.mark.parametrize(
    "late", [{"faults": [{"at": "25 s", "join": [1], "via": 0}]}, {"agents.per_agent.1.start": "25 s"}]
)
def test_a_latecomer_begins_from_the_servers_result(late, changes, level):
    result = run("fedavg", late | changes | {"protocol.deadline": "1 s"}, {0: {0: [0.8]}, 1: {0: [0.1]}}, 4)
    assert returns(result, 1)[0] == level


def test_after_amnesia_an_agent_fetches_the_one_network():
    amnesia = {"faults": [{"at": "25 s", "crash": [1], "for": "1 s", "amnesia": True}]}
    result = run("fedavg", ONE_NETWORK | amnesia, {0: {}, 1: {}}, 3)
    assert returns(result, 1) == [0.5, 0.75, 0.875]


def test_masks_for_tasks_that_do_not_exist_are_ignored():
    class Confused(FedAvg):
        def iteration_ended(self, now, task, outcome):
            odd = {99: self.standing.masks[task]}
            return [
                Send(AGGREGATE(1, odd), [0]),
                Send(UPDATE(1, task, odd, False), [self.agents]),
                *super().iteration_ended(now, task, outcome),
            ]

        def train(self, now, task):
            return super(FedAvg, self).train(now, task)

    result = run("fedavg", {"agents.per_agent.1.protocol.kind": Confused}, {0: {0: [0.8]}, 1: {0: [0.1]}})
    assert returns(result) == [0.8, 0.8]


def test_the_collective_picks_one_network_by_what_it_earns_on_each_task():
    apart = {"curriculum.per_agent": {1: [1]}, "faults": [{"at": "1 s", "partition": [[0], [1]]}]}
    assert run("gossip_averaging", ONE_NETWORK | apart, {0: {}, 1: {}}).summary["final_icr"] == 1.5


def test_the_episodes_that_pick_an_average_do_not_also_score_it():
    noisy = ONE_NETWORK | {"learner.kind": CoinToss, "evaluation.every": "10 s"}
    result = run("gossip_averaging", noisy, {agent: {} for agent in range(8)}, 100)
    scores = result.evaluation.query("watch == 'collective' and task == 0")["mean_return"]
    assert scores.mean() == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("fault", [{"at": "1 s", "crash": [4]}, {"at": "1 s", "loss": 1}])
def test_agents_go_on_alone_without_a_server(fault):
    result = run("fedavg", {"faults": [fault]})
    assert returns(result) == [0.1, 0.1]
    (warning,) = result.summary["warnings"]
    assert "Most UPDATE messages failed, 8 of 8" in warning


@pytest.mark.parametrize("length", [1, 2])
def test_a_task_is_averaged_over_those_who_trained_it_and_kept_for_latecomers(length):
    script = {0: {0: [0.8]}, 1: {0: [0.4]}, 2: {1: [0.5]}}
    orders = {
        "curriculum.per_agent": {0: [0, 0, 1, 1], 1: [0, 0, 1, 1], 2: [1, 1, 1, 0]},
        "protocol.round": length,
    }
    assert returns(run("fedavg", orders, script, 4), 2)[-1] == {1: 0.7, 2: 0.6}[length]


@pytest.mark.parametrize("learner", ["mask_ppo", "ppo"])
def test_one_agent_under_fedavg_equals_that_agent_alone(learner):
    alone = {"agents": {"count": 1}, "curriculum": {"order": [0, 1, 0], "slots": 3, "steps_per_slot": 3840}}
    first = l2.run(alone, REAL | {"learner.kind": learner})
    second = l2.run(alone, REAL | {"learner.kind": learner, "protocol": {"kind": "fedavg", "round": 2}})
    assert second.summary["messages"]["UPDATE"]["sent"] == 5
    assert first.training.drop(columns="time_s").equals(second.training.drop(columns="time_s"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fedavg", "gossip_averaging"])
@pytest.mark.parametrize("learner", ["mask_ppo", "ppo"])
def test_a_shared_task_is_learnt(kind, learner):
    scenario = {
        "agents": {"count": 3},
        "curriculum": {"order": [0], "slots": 4},
        "learner": {"kind": learner},
    }
    result = l2.run(scenario, {"protocol": {"kind": kind, "round": 2}})
    assert not result.broken and result.summary["adoptions"] > 40
    assert result.training.query("iteration >= 35")["mean_return"].mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fedavg", "gossip_averaging"])
def test_weights_are_averaged_live_through_a_crash(kind):
    changes = REAL | {"learner.kind": "ppo", "faults": [{"at": "15 s", "crash": [1], "for": "2 s"}]}
    changes["curriculum.order"] = [0, 1]
    assert run(kind, changes, {0: {}, 1: {}}, 3, backend="live", speed=10).summary["adoptions"] >= 2


@pytest.mark.parametrize("driver", [{}, LIVE])
def test_gossip_averages_with_its_own_or_takes_what_it_lacks_and_never_waits(driver):
    script = {0: {0: [0.2]}, 1: {0: [0.8], 1: [0.6]}}
    changes = {"curriculum.per_agent": {1: [0, 1, 1]}, "agents.per_agent.0.start": "5 s"}
    result = run("gossip_averaging", changes, script, 3, **driver)
    assert adopted(result)[:2] == [0.5, 0.6]
    assert result.training.query("agent == 0")["time_s"].tolist() == pytest.approx([15, 25, 35], abs=2)


def test_masks_that_come_together_are_averaged_one_after_another():
    script = {0: {0: [0.0]}, 1: {0: [0.8, 0.4]}}
    slow = {"agents.per_agent.0.iteration_time": "25 s"}
    assert adopted(run("gossip_averaging", slow, script, 3))[0] == (0.8 / 2 + 0.4) / 2


@pytest.mark.parametrize("kind", ["fedavg", "gossip_averaging"])
def test_verification_keeps_a_saboteurs_payload_out(kind):
    script, liar = {0: {0: [0.6]}, 1: {0: [0.9]}}, {"adversaries": {"agents": [1], "behaviour": "sabotage"}}
    assert adopted(run(kind, liar, script, 3))
    wary = run(kind, liar | {"protocol.verify.episodes": 5}, script, 3)
    assert wary.log("reject") and not adopted(wary)


@pytest.mark.parametrize("kind", ["fedavg", "gossip_averaging"])
def test_explore_finds_nothing(cli, kind):
    status, out, err = cli(f"explore explore --schedules 10 --set protocol.kind={kind} protocol.round=3")
    assert status == 0, out + err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner.kind": "surrogate"}, "cannot say what an average earns"),
        ({"learner.kind": "ppo_ewc"}, "brings its own"),
        ({"learner.kind": "ppo", "protocol.mask_encoding": "bits"}, "ruins"),
        ({"protocol.trim": 0.1}, "trimmed_mean"),
        ({"protocol": {"kind": "gossip_averaging", "aggregate": "median"}}, "belongs to kind: fedavg"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(l2.BadInput, match=message):
        small.plan({"protocol.kind": "fedavg"} | changes)


@pytest.mark.parametrize("driver", [{}, LIVE])
@pytest.mark.parametrize(
    "fault", [{"at": "15 s", "crash": [3]}, {"drop": {"kind": "UPDATE", "from": 3, "nth": 2}}]
)
def test_the_last_round_closes_at_the_deadline(fault, driver):
    script = FOUR | {0: {0: [0.1, 0.6]}, 1: {0: [0.2, 0.9]}, 2: {0: [0.3, 0.6]}}
    changes = {"faults": [fault], "protocol.deadline": "7 s", "protocol.transfer_timeout": "3 s"}
    protocol = {"protocol": {"kind": "fedavg", "round": 1, "queries_per_slot": None}, "learner.hidden": [8]}
    result = l2.run(small.settings(4, 2, script), protocol | changes, **driver)
    last = result.events.query("kind == 'adopt' and time_s > 20")
    assert sorted(last["agent"]) == [0, 1, 2] and not result.broken
    assert last["performance"].tolist() == pytest.approx([0.7] * 3)
    assert last["time_s"].min() > 26.9
    assert driver or last["time_s"].max() < 27.1  # live agents are later on a busy machine


def test_a_run_ends_when_its_last_round_is_complete_and_verified():
    result = run("fedavg", {"protocol.verify.episodes": 1})
    assert len(adopted(result)) == 2 and result.summary["sim_time_s"] < 25


TWELVE = {agent: {0: [0.5]} for agent in range(12)}


@pytest.mark.parametrize("topology", ["ring", "star", "grid"])
def test_without_forwarding_gossip_sends_every_model_to_a_neighbour(topology):
    result = run("gossip_averaging", {"network.topology": topology, "network.forwarding": False}, TWELVE, 12)
    assert result.summary["messages"]["MODEL"]["delivered"] == len(result.messages) == 144


def test_gossip_stays_within_its_own_part_of_a_network_in_pieces(tmp_path):
    (tmp_path / "two.csv").write_text("source,target\na,b\nc,d\n")
    network = {"network.topology": str(tmp_path / "two.csv"), "network.placement": list("abcd")}
    messages = run("gossip_averaging", network, iterations=4).messages
    assert set(messages["outcome"]) == {"delivered"} and len(messages) == 16


def test_a_model_that_is_refused_goes_to_another_peer():
    result = run("gossip_averaging", {"faults": [{"at": 0, "partition": [[0, 1], [2, 3]]}]}, iterations=4)
    models = result.messages.query("kind == 'MODEL' and sent_s < 20")
    assert (models["outcome"] == "lost").any()
    assert sorted(models.query("outcome == 'delivered'")["sender"]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("aggregate", "agents", "unprotected"),
    [("median", 2, 2), ("median", 3, 0), ("trimmed_mean", 3, 2), ("trimmed_mean", 4, 0), ("mean", 2, 0)],
)
def test_a_robust_rule_says_where_it_had_too_few_updates(aggregate, agents, unprotected):
    result = run("fedavg", {"protocol.aggregate": aggregate}, {agent: FOUR[agent] for agent in range(agents)})
    assert len(result.events.query("kind == 'unprotected'")) == unprotected
    warned = [text for text in result.summary["warnings"] if "protected nobody in 2 " in text]
    assert len(warned) == bool(unprotected)
