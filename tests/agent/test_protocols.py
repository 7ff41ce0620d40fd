"""The seam for protocols and learners, with classes given straight from Python."""

from typing import Any

import gymnasium
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import ExpectationWarning, RunFailed
from l2d2c_sim.live.handshake import terms_of
from l2d2c_sim.plugins import (
    L2D2C,
    SECOND,
    Adopt,
    Count,
    Discovery,
    HubDiscovery,
    Mask,
    MaskPPO,
    Message,
    Note,
    Protocol,
    Send,
    SetTimer,
    Settings,
    Train,
)


class ALL(Message, frozen=True, tag=64):
    masks: dict[int, Mask]


class GO(Message, frozen=True, tag=65):
    pass


class Collector(Protocol):
    def receive(self, now, sender, message):
        others = [agent for agent in range(self.standing.place.agent) if agent != sender]
        return [Send(message, others), SetTimer(5 * SECOND, lambda now: [Send(GO(), [sender])])]


class Reporter(Protocol):
    """After each iteration it sends all its masks through a server, and waits for leave to go on."""

    messages, server = (ALL, GO), Collector

    def train(self, now, task):
        return [Send(ALL(dict(self.standing.masks)), [2])] if self.standing.iteration else [Train()]

    def receive(self, now, sender, message):
        if isinstance(message, GO):
            return [Train()]
        return [Adopt(task, mask) for task, mask in message.masks.items() if task not in self.standing.masks]


def lines(run, *kinds):
    return [line.partition(" ")[2] for line in run.log(*kinds)]


@pytest.mark.parametrize("encoding", ["scores", "bits"])
@pytest.mark.parametrize(
    "driver", [{}, pytest.param({"backend": "live", "speed": 20}, marks=pytest.mark.slow)]
)
def test_a_whole_protocol_with_a_server_and_several_masks_in_a_message(driver, encoding):
    changes = {"protocol": {"kind": f"{__file__}:Reporter", "mask_encoding": encoding}, "tasks.count": 4}
    changes |= {"curriculum.per_agent": {0: [0, 1, 0], 1: [2, 3, 2]}, "learner.hidden": [200]}
    # Live agents that report at the same instant would race for whose masks arrive first.
    changes |= {"agents.per_agent": {1: {"start": "6 s"}}}
    run = l2.run(small.settings(2, 3, {0: {0: [0.9], 1: [0.8]}}), changes, **driver)
    assert not run.broken
    assert [line for line in lines(run, "adopt") if "agent 1" in line] == [
        "adopt agent 1 task 0 from 1 at 0.9",
        "adopt agent 1 task 1 from 1 at 0.8",
    ]
    one = 29_600 * {"scores": 4, "bits": 1 / 8}[encoding]
    sizes = run.messages.query("kind == 'ALL' and sender == 0")["bytes"] / one
    assert sizes.tolist() == pytest.approx([1, 3], abs=0.03)
    assert run.summary["payload_kinds"] == ["ALL"]
    assert run.summary["bytes_control"] == run.summary["messages"]["GO"]["bytes"]
    assert run.summary["sim_time_s"] >= 3 * 10 + 2 * 5


def test_a_strategys_message_that_holds_a_mask_counts_as_one_whatever_its_field_is_typed():
    class GIFT(Message, frozen=True, tag=64):
        mask: Any

    class Giver(Discovery):
        messages = (GIFT,)

        def slot_ended(self, now, task):
            return [Send(GIFT(self.standing.masks[task]), self.standing.members.online())]

    summary = small.run({"protocol.discovery": Giver, "protocol.queries_per_slot": 0}, agents=2).summary
    assert (summary["bytes_masks"], summary["bytes_control"]) == (8 * (small.MASK_BYTES + 31), 0)


def test_one_agent_has_a_protocol_of_its_own_with_its_own_settings(tmp_path):
    class Selfish(L2D2C):
        class Settings(Settings):
            friend: Count = 1

        def serve(self, now, asker, task):
            return super().serve(now, asker, task) if asker == self.settings.friend else None

    own = {"protocol.margin": 0.3, "agents.per_agent.0.protocol": {"kind": Selfish, "friend": 2}}
    run = small.run(own, iterations=2, out=tmp_path)
    assert lines(run, "NOMASK", "MTR") == ["NOMASK 0->1 task 0", "MTR 0->2 task 0"]
    assert small.plan(own).place(0).settings.margin == 0.3
    assert run.settings["agents"]["per_agent"][0]["protocol"].keys() == {"kind", "friend"}


def test_a_saved_scenario_repeats_a_run_with_an_agents_own_protocol(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from l2d2c_sim.plugins import L2D2C\nclass Deaf(L2D2C):\n    def accept(self, *_): return False\n"
    )
    run = small.run({"agents.per_agent.1.protocol.kind": f"{tmp_path}/mine.py:Deaf"}, out=tmp_path / "a")
    (tmp_path / "mine.py").unlink()
    assert lines(run, "adopt") == ["adopt agent 2 task 0 from 0 at 0.9"]
    assert l2.run(tmp_path / "a" / "scenario.yaml").summary["fingerprint"] == run.summary["fingerprint"]


def test_two_classes_of_one_name_stay_apart():
    def picky(least):
        class Picky(L2D2C):
            def accept(self, now, task, mask):
                return mask.performance > max(least, self.standing.claim(task))

        return Picky

    run = small.run({"protocol.kind": picky(0.95), "agents.per_agent.2.protocol.kind": picky(0.5)})
    assert lines(run, "adopt") == ["adopt agent 2 task 0 from 0 at 0.9"]
    assert run.summary["protocol"] == "python:Picky"
    with pytest.raises(l2.BadInput, match="cannot import Picky"):
        l2.run(small.settings(), {"protocol.kind": picky(0)}, backend="live")


def test_the_margin_binds_only_the_default_accept():
    class Eager(L2D2C):
        def accept(self, now, task, mask):
            return True

    script = {0: {0: [0.9]}, 1: {0: [0, 0.89]}}
    assert lines(small.run({"protocol.kind": Eager}, agents=2, script=script), "adopt")


@pytest.mark.parametrize("key", ["kind", "discovery"])
def test_the_actions_of_request_failed_are_carried_out(key):
    class Noting(L2D2C if key == "kind" else Discovery):
        def request_failed(self, now, task, provider):
            return [Note("skipped", task, provider)]

    changes = {f"protocol.{key}": Noting, "protocol.transfer_timeout": "1 s"}
    run = small.run(changes | {"faults": [{"drop": {"kind": "MTR"}}]}, agents=2)
    assert run.log("skipped") == ["11.200 skipped agent 1 task 0 peer 0"]


def test_a_protocol_retries_at_once():
    class Stubborn(L2D2C):
        def request_failed(self, now, task, provider):
            return self.ask(now, task)

    changes = {"protocol.kind": Stubborn, "protocol.transfer_timeout": "1 s"}
    run = small.run(changes | {"faults": [{"drop": {"kind": "MTR"}}]}, agents=2)
    assert run.log("MR") == ["10.200 MR 1->0 task 0", "11.400 MR 1->0 task 0"]


def test_a_mask_cannot_be_made_from_one_that_never_existed():
    class Forger(Protocol):
        def iteration_ended(self, now, task, outcome):
            own = self.standing.masks[task]
            source = Mask(own.handle._replace(job=99), 1.0, 1.0)
            return [Adopt(task, self.make_mask(task, 1.0, 1.0, [source]))]

    with pytest.warns(ExpectationWarning, match="never existed"):
        l2.run(small.settings(), {"protocol.kind": Forger})


def test_a_protocol_that_never_trains_does_not_run_for_ever():
    class Idle(Protocol):
        def train(self, now, task=None):
            return [SetTimer(1000 * SECOND, self.train)]

    with pytest.raises(RunFailed, match="no iteration has ended"):
        small.run({"protocol.kind": Idle})


def test_a_learner_and_a_protocol_see_the_rollout_and_pass_masks_to_the_job():
    seen, given = [], []

    class Watcher(MaskPPO):
        keeps_rollouts = True

        def train(self, jobs):
            given.append(jobs[0].inputs)
            outcomes = super().train(jobs)
            seen.append(outcomes[0].rollout)
            assert (self.from_tensors(self.tensors(outcomes[0].payload)) == outcomes[0].payload).all()
            return outcomes

    class Passer(Protocol):
        def train(self, now, task):
            return [Train(tuple(self.standing.masks.values()))]

    changes = {"learner.kind": Watcher, "learner.hidden": [8], "protocol.kind": Passer}
    run = small.run(changes, agents=1, iterations=2)
    assert [len(masks) for masks in given] == [0, 1]
    assert seen[0].observations.shape == (4, 320, 144) and set(seen[0].actions.ravel()) == {0, 1, 2}
    assert [rollout.ended.sum() for rollout in seen] == run.training["episodes"].tolist()


def test_an_environments_factory_can_be_given_as_a_function():
    tasks = {"suite": "gymnasium", "envs": [lambda: gymnasium.make("CartPole-v1")]}
    assert small.run({"tasks": tasks, "learner.rollout": 320}, agents=1).summary["floors"][0] > 10


def test_a_subclass_of_a_strategy_is_sized_as_its_parent():
    class Mine(HubDiscovery):
        pass

    sizes = [
        small.plan({"protocol.discovery": each}, agents=30).messages for each in (Mine, "hub", "broadcast")
    ]
    assert sizes == [120, 120, 120 * 29]


def test_the_default_number_of_queries_fits_a_short_slot():
    short = {"protocol.queries_per_slot": None, "curriculum.steps_per_slot": 2560}
    assert small.run(short, agents=2, iterations=1).summary["queries"]["asked"] == 4


def test_lost_transfers_leave_no_growing_account():
    protocols = []

    class Watched(L2D2C):
        def start(self, now):
            protocols.append(self)

        def transferred(self, now, receiver, message):
            pass  # so the provider takes every later request for one that it is still serving

    changes = {"protocol.kind": Watched, "protocol.transfer_timeout": "1 s"}
    run = small.run(changes | {"faults": [{"drop": {"kind": "MTR"}}]}, agents=2, iterations=600)
    assert run.summary["queries"]["expired_requests"] > 590
    assert len(protocols[1]._missing) <= 256


def test_agents_whose_files_lie_at_other_paths_have_the_same_terms(tmp_path):
    terms = []
    for machine in "ab":
        (tmp_path / machine).mkdir()
        (code := tmp_path / machine / "mine.py").write_text(
            "import gymnasium\ndef pole(): return gymnasium.make('CartPole-v1')\ndef same(env): return env\n"
        )
        tasks = {"suite": "gymnasium", "envs": [{"id": f"{code}:pole", "wrappers": [f"{code}:same"]}]}
        terms.append(terms_of(small.plan({"tasks": tasks, "learner.rollout": 320})))
    assert terms[0] == terms[1]


def test_agents_on_whom_a_mask_would_act_differently_have_other_terms():
    def backbone(**keys):
        return terms_of(small.plan({"learner": {"kind": "mask_ppo"} | keys}))["backbone"]

    unlike = {"mask": "continuous", "network": "conv", "activation": "tanh", "critic": "separate"}
    assert len({backbone(), *(backbone(**{key: value}) for key, value in unlike.items())}) == 5
    assert backbone(optimiser="adam") == backbone()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocol.kind": "l2dc2"}, "Did you mean 'l2d2c'"),
        ({"protocol.kind": Discovery}, "must be a subclass of l2d2c_sim.plugins.Protocol"),
        ({"learner.kind": "dd_ppo", "protocol.kind": Protocol}, "brings its own"),
        ({"agents.per_agent.1.protocol.mask_encoding": "bits"}, "all agents must agree"),
        ({"agents.per_agent.1.protocol.queries_per_slot": 9}, "agents.per_agent.1.protocol.queries_per_slot"),
        ({"agents.per_agent.1.protocol.kind": Reporter}, "must be the scenario's protocol"),
        ({"protocol.kind": Protocol, "expect.liveness": True}, "does not promise it"),
        ({"protocol.kind": "python-0123abcd:Gone"}, "in another process"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(l2.BadInput, match=message):
        small.plan(changes)


def test_a_note_of_ones_own_kind_is_in_the_log():
    class Diarist(L2D2C):
        def start(self, now):
            return [Note("awake")]

    result = small.run({"agents.per_agent.1.protocol.kind": Diarist})
    assert result.log("awake") == ["0.000 awake agent 1"]
    assert "0.000 awake agent 1" in result.log()
