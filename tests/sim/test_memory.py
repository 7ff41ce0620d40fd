"""A limit on an agent's masks, forgetting on purpose, and what a protocol keeps through a restart."""

from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.core.errors import BadInput, ExpectationWarning, RunFailed
from l2d2c_sim.plugins import L2D2C, SECOND, Adopt, Forget, Mask, Measured, Message, Protocol, Send, SetTimer

SCRIPT = {0: {0: [0.5, 0.9], 1: [0.6], 2: [0.7], 3: [0.8]}}


def alone(order, changes=None, **settings):
    changes = {"tasks.count": 4, "curriculum.order": order, "agents.memory": 2} | (changes or {})
    base = small.settings(agents=1, iterations=len(order), script=SCRIPT) | settings
    return l2.run(base, changes)


def forgotten(result):
    rows = result.events[result.events["kind"] == "forget"]
    return list(zip(rows["time_s"], rows["agent"], rows["task"], strict=True))


def final(result, watch="0"):
    rows = result.evaluation
    return rows[(rows["watch"] == watch) & (rows["time_s"] == rows["time_s"].max())]["mean_return"].tolist()


def test_the_mask_used_longest_ago_goes_and_then_scores_the_floor():
    result = alone([0, 1, 0, 2, 3])
    assert forgotten(result) == [(40, 0, 1), (50, 0, 0)] and not result.broken
    assert final(result) == final(result, "collective") == [0, 0, 0.7, 0.8]


def test_a_forgotten_task_is_learnt_from_the_start():
    assert alone([0, 1, 2, 0]).training["mean_return"].tolist() == [0.5, 0.6, 0.7, 0.5]
    assert alone([0, 1, 2, 0], {"agents.per_agent.0.memory": 3}).training["mean_return"].iloc[-1] == 0.9


class KeepsTheOldest(Protocol):
    def evict(self, now, tasks):
        return tasks[-1]

    def forgot(self, now, task):
        return [Measured("held", len(self.standing.masks))]


def test_a_protocol_chooses_what_goes_and_hears_of_it():
    result = alone([0, 1, 2, 3], protocol={"kind": KeepsTheOldest})
    assert forgotten(result) == [(30, 0, 1), (40, 0, 2)]
    assert result.summary["measures"]["held"] == {"sum": 4, "mean": 2, "count": 2}


class EvictsAnyhow(Protocol):
    def evict(self, now, tasks):
        return 3


def test_an_eviction_of_another_task_is_a_named_mistake():
    with pytest.raises(RunFailed, match=r"30 s, EvictsAnyhow.evict .* returned 3.*\[0, 1\]"):
        alone([0, 1, 2], protocol={"kind": EvictsAnyhow})


class GIFT(Message, frozen=True, tag=64):
    task: int
    mask: Mask


class Pushes(Protocol):
    messages = (GIFT,)

    def iteration_ended(self, now, task, outcome):
        return [Send(GIFT(task, self.standing.masks[task]), [1])] if self.standing.place.agent == 0 else []

    def receive(self, now, sender, message):
        return [Adopt(message.task, message.mask, sender)]


@pytest.mark.parametrize(("memory", "held"), [(1, [0, 0, 0, 0.3]), (2, [0, 0, 0.7, 0.3])])
def test_the_mask_in_training_is_never_evicted(memory, held):
    settings = small.settings(agents=2, iterations=5, script=SCRIPT | {1: {3: [0.3]}})
    changes = {"tasks.count": 4, "curriculum.order": [0, 1, 2, 2, 2], "curriculum.per_agent": {1: [3]}}
    changes |= {"agents.per_agent.1.memory": memory, "evaluation.watch": [1], "until": "45 s"}
    result = l2.run(settings | {"protocol": {"kind": Pushes}}, changes)
    assert final(result, "1") == held and not result.broken
    assert [task for _, _, task in forgotten(result)] == [0, 1] * (memory - 1)


class ForgetsAt25(Protocol):
    def start(self, now):
        return [SetTimer(25 * SECOND, lambda now: [Forget(0), Forget(1), Forget(3)])]


def test_forget_acts_at_once_but_waits_for_the_job_on_that_task():
    result = alone([1, 0, 0, 0], {"agents.memory": None}, protocol={"kind": ForgetsAt25})
    assert forgotten(result) == [(25, 0, 1), (30, 0, 0)] and not result.broken
    assert result.training["mean_return"].tolist() == [0.6, 0.5, 0.9, 0.5]


class ForgetsAt15(L2D2C):
    def start(self, now):
        return [SetTimer(15 * SECOND, lambda now: [Forget(0)])] if self.standing.place.agent == 2 else []


@pytest.mark.parametrize(("kind", "requests"), [(L2D2C, 1), (ForgetsAt15, 0)])
def test_no_hub_names_an_agent_that_has_forgotten(kind, requests):
    """Agent 2 reports to hub 0. Agent 3 asks hub 1 at 20 s, long before the next report."""
    changes = {"protocol.kind": kind, "protocol.discovery": "hub", "protocol.hubs": 2}
    changes |= {"protocol.report_interval": "1 h", "curriculum.order": [1]}
    changes |= {"curriculum.per_agent": {2: [0, 1, 1], 3: [1, 1, 0]}}
    result = small.run(changes, agents=4, iterations=3, script={2: {0: [0.9]}})
    assert result.summary["messages"]["MR"]["sent"] == requests


def test_an_agent_that_holds_too_much_breaks_an_invariant(monkeypatch):
    monkeypatch.setattr(MaskStore, "has_room_for", lambda self, task: True)
    with pytest.warns(ExpectationWarning):
        result = alone([0, 1, 2])
    assert [verdict["name"] for verdict in result.broken] == ["invariant.capacity"]


@pytest.mark.parametrize("learner", ["ppo", "ppo_ewc", "dd_ppo", "impala"])
def test_a_learner_without_masks_refuses_a_memory(learner):
    with pytest.raises(BadInput, match=r"agents\.memory.*one network"):
        l2.run({"learner": {"kind": learner}, "agents": {"memory": 2}})


@pytest.mark.slow
@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "fedavg", "round": 5},
        {"kind": "gossip_averaging", "round": 5},
        {"kind": "mosaic", "embedding": "mean", "discovery": "hub"},
        {"kind": "l2d2c", "queries_per_slot": 1, "verify": {}},
    ],
    ids=lambda protocol: protocol["kind"],
)
def test_every_method_keeps_to_one_mask_with_a_real_learner(protocol):
    curriculum = {"order": "sequential", "slots": 3, "steps_per_slot": 2560}
    agents = {"count": 3, "memory": 1, "energy": {"iteration": "1 J"}}
    result = l2.run({"tasks": {"count": 3}, "curriculum": curriculum, "agents": agents, "protocol": protocol})
    assert not result.broken and result.summary["iterations"] == 18 <= result.summary["energy_j"]
    assert len(forgotten(result)) >= 6 and final(result)[:2] == [0, 0]


class CountsLives(Protocol):
    def start(self, now):
        kept = self.standing.kept
        kept["lives"] = (*kept.get("lives", ()), {now})
        kept["sum"] = kept.get("sum", np.zeros(1)) + 1
        return [Measured("lives", len(kept["lives"]) * kept["sum"][0])]


def test_what_a_protocol_keeps_outlives_a_restart_but_not_amnesia():
    faults = [{"at": f"{at} s", "crash": [0], "for": "1 s", "amnesia": at == 6} for at in (2, 4, 6)]
    result = alone([0], {"faults": faults}, protocol={"kind": CountsLives})
    assert result.table("measures")["value"].tolist() == [1, 4, 9, 1]


class KeepsParts(Protocol):
    """Before the restart it fills what it keeps, and afterwards it uses each as what it was."""

    def slot_ended(self, now, task):
        kept = self.standing.kept
        if not kept:
            kept["parts"] = defaultdict(list, {task: self.split_mask(self.standing.masks[task], 50_000)})
            kept["others"] = Counter(a=2), deque([1, 2], 2), OrderedDict(a=1, b=2), np.eye(2)[:, 1]
            return []
        counts, latest, ordered, column = kept["others"]
        latest.append(3)
        assert kept["parts"][9] == [] and counts["b"] == 0 and list(latest) == [2, 3]
        assert ordered.popitem(last=False) == ("a", 1) and column.tolist() == [0, 1]
        return [Measured("joined", self.join_parts(kept["parts"][task]).performance)]


def test_parts_of_a_mask_and_the_usual_collections_can_be_kept():
    faults = [{"at": "12 s", "crash": [0], "for": "1 s"}]
    result = alone([0, 0], {"faults": faults}, protocol={"kind": KeepsParts})
    assert result.table("measures")["value"].tolist() == [0.5]


class KeepsItself(Protocol):
    def start(self, now):
        self.standing.kept["me"] = self


def test_only_plain_data_can_be_kept():
    with pytest.raises(RunFailed, match=r"kept\['me'\]"):
        alone([0], {"faults": [{"at": "2 s", "crash": [0], "for": "1 s"}]}, protocol={"kind": KeepsItself})
