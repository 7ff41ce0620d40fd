"""Agents with different backbones: who has which learner, and what may pass between them."""

import json
from pathlib import Path

import numpy as np
import pytest
import small
from msgspec.structs import replace
from safetensors import safe_open

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput, ExpectationWarning, RunFailed
from l2d2c_sim.core.jobs import Handle
from l2d2c_sim.core.records import Adopted
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plugins import Admit, Adopt, CustomLearner, Mask, MaskPPO, Message, Protocol, Send, Train
from l2d2c_sim.report.run.report import run_page
from l2d2c_sim.results.checks.invariants import Invariants
from l2d2c_sim.scenario.loading import read_layers, settings_of

NARROW = {"agents.groups.narrow": {"share": "50%", "learner": {"hidden": [10]}}}
IDLE = {"backbone_seed": 7, "learning_rate": 1e-9}
SCRIPT = {0: {0: [0.9]}, 2: {0: [0.6]}}


def events(run, kind):
    return list(run.events.query("kind == @kind")[["agent", "peer"]].itertuples(index=False, name=None))


def real(changes=None, **options):
    """Agent 0 has learnt the one task when agent 1 begins, which has another seed and learns nothing."""
    settings = {
        "tasks": {"count": 1, "depth": 1},
        "learner": {"epochs": 3, "minibatches": 16, "clip": 0.4, "learning_rate": 5e-4},
        "agents": {"count": 2, "iteration_time": "10 s", "jitter": 0},
        "agents.per_agent": {0: {"start": 0}, 1: {"start": "45 s", "learner": IDLE}},
        "curriculum": {"slots": 1, "steps_per_slot": 1280 * 6},
        "evaluation": {"every": "100 s", "watch": ["collective", 1]},
    }
    return l2.run(settings, changes, **{"workers": 1} | options)


def returns(run, agent):
    return run.training.query("agent == @agent")["mean_return"].tolist()


class GIFT(Message, frozen=True, tag=64):
    mask: Mask


class Giver(Protocol):
    """Agent 0 gives its last mask to agent 1, which asks no questions."""

    messages = (GIFT,)

    def slot_ended(self, now, task):
        return [] if self.standing.place.agent else [Send(GIFT(self.standing.masks[task]), [1])]

    def receive(self, now, sender, message):
        return [Adopt(0, self.taken(message.mask), sender)]

    def taken(self, mask):
        return mask


def test_groups_take_the_last_ids_and_a_single_agents_learner_comes_first():
    groups = {
        "a": {"share": 0.25, "learner": {"hidden": [8]}},
        "b": {"share": 0.25, "learner": {"hidden": [9]}},
    }
    changes = {"agents.groups": groups, "agents.per_agent.7.learner.hidden": [8]}
    plan = small.plan(changes, agents=8)
    assert [each["agents"] for each in plan.backbones()] == [[0, 1, 2, 3], [4, 5, 7], [6]]
    assert plan.backbones()[1] == {
        "description": "hidden [8]",
        "agents": [4, 5, 7],
        "mask_bytes": 4 * 148 * 8,
    }
    assert make_plan(read_layers(settings_of(plan.scenario))).backbones() == plan.backbones()


@pytest.mark.parametrize(
    ("own", "backbones", "engine"),
    [
        ({"learning_rate": 0.01, "new_mask": "balanced"}, 1, "fused"),
        ({"optimiser": "adam"}, 1, "fused and torch"),
        ({"backbone_seed": 1}, 2, "fused"),
        ({"activation": "tanh"}, 2, "fused and torch"),
        ({"mask": "continuous"}, 2, "fused and torch"),
    ],
)
def test_only_what_changes_how_a_mask_acts_makes_another_backbone(own, backbones, engine):
    plan = make_plan(read_layers({"agents.per_agent.1.learner": own}))
    assert (len(plan.backbones()), plan.engine) == (backbones, engine)


@pytest.mark.parametrize("key", ["kind", "network"])
def test_two_files_of_one_name_are_two_backbones(key, tmp_path):
    for folder in "small", "large":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(
            "from torch import nn\nfrom l2d2c_sim.plugins import MaskPPO\n"
            "def network(space): return nn.Sequential(nn.Flatten(), nn.Linear(144, 8, bias=False))\n"
            "class kind(MaskPPO):\n    def policy(self, *given): return super().policy(*given)\n"
        )
    one, other = ({key: f"{tmp_path / folder}/mine.py:{key}"} for folder in ("small", "large"))
    own = {1: {"learner": other}, 2: {"learner": one | {"clip": 0.3}}}
    plan = make_plan(read_layers({"learner": one, "agents": {"count": 3, "per_agent": own}}))
    assert [(each["description"], each["agents"]) for each in plan.backbones()] == [
        ("the code of learner", [0, 2]),
        ("the code of agents.per_agent.1.learner", [1]),
    ]


def test_two_classes_from_one_factory_are_two_backbones():
    def of_size(size):
        return type("Sized", (Plain,), {"size": lambda self, encoding: size})

    plan = make_plan(
        read_layers({"learner.kind": of_size(8), "agents.per_agent.1.learner.kind": of_size(16)})
    )
    assert [each["mask_bytes"] for each in plan.backbones()] == [8, 16]


def test_each_learner_gets_the_defaults_of_its_own_network():
    settings = {"tasks": {"suite": "gymnasium", "envs": "CartPole-v1"}, "learner": {"discount": 0.9}}
    changes = {"agents.per_agent": {1: {"learner": {"hidden": [8]}}, 2: {"learner": {"engine": "fused"}}}}
    scenario = make_plan(read_layers(settings | changes)).scenario
    narrow, papers = (scenario.agents.per_agent[agent].learner for agent in (1, 2))
    assert narrow == scenario.learner.model_copy(update={"hidden": [8]})
    assert (papers.mask, papers.optimiser, papers.discount) == ("binary", "rmsprop", 0.9)
    assert make_plan(read_layers(settings_of(scenario))).scenario.agents == scenario.agents


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"agents.per_agent.1.learner.rollout": 64}, "agents.per_agent.1.learner.rollout"),
        ({"agents.per_agent.1.learner.minibatches": 7}, "agents.per_agent.1.learner.minibatches"),
        ({"agents.per_agent.1.learner.deviation": "free"}, "agents.per_agent.1.learner.deviation"),
        ({"agents.per_agent.1.learner": "scripted"}, "agents.per_agent.1.learner.kind"),
        ({"agents.per_agent.1.learner": "ppo"}, "agents.per_agent.1.learner.kind"),
        ({"agents.per_agent.1.learner.device": "cuda"}, "agents.per_agent.1.learner.device"),
        (NARROW | {"learner.kind": "dd_ppo"}, "agents.groups.narrow.learner"),
        (NARROW | {"agents.groups.narrow.share": "1%"}, "agents.groups.narrow.share"),
        (NARROW | {"agents.groups.more": {"share": 0.6, "learner": {}}}, "agents.groups: "),
        ({"learner.kind": "surrogate", "protocol.distil": {}}, "protocol.distil: .*stand-in"),
        ({"protocol.kind": "fedavg", "protocol.distil": {}}, "protocol.distil"),
        ({"learner.entropy": 0.5, "learner.kind": "scripted"}, "learner.entropy"),
    ],
)
def test_what_cannot_work_is_refused_under_its_own_key(changes, key):
    with pytest.raises(BadInput, match=key):
        make_plan(read_layers("quick").overridden(changes, "a test", Path()))


def test_keys_that_another_kind_of_learner_lacks_are_named_and_come_back():
    file = {"extends": {"learner": {"entropy": 0.5, "hidden": [8]}}, "learner": "scripted"}
    assert make_plan(read_layers(file)).notes == ["learner is scripted, which does without entropy."]
    plan = make_plan(read_layers({"extends": file, "learner": "mask_ppo"}))
    assert (plan.scenario.learner.entropy, plan.notes) == (0.5, [])
    own = {"learner": {"new_mask": "balanced"}, "agents.per_agent.1.learner.kind": Plain}
    assert "new_mask" in make_plan(read_layers(own)).notes[0]


class Plain(CustomLearner):
    train = evaluate = encode = decode = None

    def size(self, encoding):
        return 8


@pytest.mark.parametrize("protocol", ["broadcast", "gossip", "hub", "relay"])
def test_an_agent_gets_the_best_mask_of_its_own_backbone_at_that_masks_size(protocol):
    run = small.run(NARROW | {"protocol": protocol}, agents=4, script=SCRIPT)
    assert set(events(run, "adopt")) == {(1, 0), (3, 2)}
    sizes = run.messages.query("kind in ['MTR', 'GIVE']").groupby("receiver")["bytes"].max()
    assert sizes.to_dict() == pytest.approx({1: small.MASK_BYTES, 3: 4 * 148 * 10}, abs=40)


@pytest.mark.parametrize("protocol", ["fedavg", "gossip_averaging"])
def test_averages_are_taken_within_a_backbone(protocol):
    script = {agent: {0: [value]} for agent, value in enumerate([0.9, 0.7, 0.3, 0.1])}
    run = small.run(NARROW | {"protocol": {"kind": protocol, "round": 1}}, agents=4, script=script)
    taken = run.events.query("kind == 'adopt'").groupby("agent")["performance"]
    assert (taken.min()[[0, 1]] >= 0.8).all() and (taken.max()[[2, 3]] <= 0.3).all()


def test_a_server_has_every_backbones_aggregate_after_a_restart():
    faults = [{"at": "50 s", "crash": [4]}, {"at": "60 s", "restart": [4]}]
    late = {f"agents.per_agent.{agent}.start": "100 s" for agent in (1, 3)}
    changes = (
        NARROW | late | {"protocol": {"kind": "fedavg", "round": 1, "deadline": "1 s"}, "faults": faults}
    )
    training = small.run(changes, agents=4, iterations=2, script=SCRIPT).training
    assert training.groupby("agent")["mean_return"].first().tolist() == [0.9, 0.9, 0.6, 0.6]


class Relabelling(Giver):
    def taken(self, mask):
        return self.make_mask(0, mask.payload, 1, [mask])


class Renaming(Giver):
    def taken(self, mask):
        return Mask(self.standing.masks[0].handle, 1, mask.payload)


class Scaling(Giver):
    def taken(self, mask):
        return self.make_mask(0, mask.payload * 2, 1, [mask])


@pytest.mark.parametrize("kind", [Giver, Relabelling, Renaming, Scaling])
def test_no_protocol_gets_a_mask_onto_another_backbone(kind):
    run = real({"protocol.kind": kind})
    assert not run.broken and not events(run, "adopt") and events(run, "unusable") == [(1, 0)]


class Mixing(Giver):
    def taken(self, mask):
        own = self.standing.masks[0]
        return self.make_mask(0, (mask.payload + own.payload) / 2, 1, [own, mask])


class Hiding(Giver):
    def taken(self, mask):
        return self.make_mask(0, mask.payload, 1, [self.standing.masks[0]])


@pytest.mark.parametrize("kind", [Mixing, Hiding])
def test_a_mask_that_is_made_from_two_backbones_breaks_the_invariant_and_is_not_used(kind):
    with pytest.warns(ExpectationWarning):
        run = real({"protocol.kind": kind, "protocol.distil": {}})
    assert [each["name"] for each in run.broken] == ["invariant.backbone"] and not events(run, "adopt")


class Reading(Giver):
    def taken(self, mask):
        self.learner.tensors(mask.payload)
        return mask


@pytest.mark.parametrize("units", [100, 300])
def test_a_learner_refuses_to_read_a_payload_of_another_size(units):
    with pytest.raises(RunFailed, match=r"Reading\.receive.*reader_of"):
        real({"protocol.kind": Reading, "agents.per_agent.1.learner.hidden": [units] * 3})


def test_the_invariant_sees_an_adoption_over_another_backbone():
    invariants = Invariants([0], {None: []}, {0}, False, memory_of=lambda agent: None, backbones=[0, 1])
    invariants.record(0, 1, Adopted(0, 0, Mask(Handle(0, 0), 1, None), 0))
    assert [each["name"] for each in invariants.broken()] == ["invariant.backbone"]


class Borrowing(MaskPPO):
    """It reports what the payload among a job's inputs earns on its own backbone."""

    statistics = (*MaskPPO.statistics, "borrowed")

    def train(self, jobs):
        (job,), (outcome,) = jobs, super().train(jobs)
        given = [each for each in job.inputs if isinstance(each, np.ndarray)]
        earned = self.evaluate(given[0], 0, 50, 0) if given else np.nan
        return [replace(outcome, statistics=(*outcome.statistics, earned))]


class Unwrapping(Giver):
    inputs = ()

    def receive(self, now, sender, message):
        self.inputs = (message.mask.payload,)

    def train(self, now, task):
        inputs, self.inputs = self.inputs, ()
        return [Train(inputs)]


@pytest.mark.parametrize(
    ("changes", "event", "earned"),
    [
        ({}, "unusable", []),
        ({"protocol.distil": {}}, "distil", [1]),
        ({"learner.backbone_seed": 7, "protocol.verify": {}}, None, [1]),
        (
            {"learner.backbone_seed": 7, "protocol.verify.episodes": 100}
            | {"adversaries": {"agents": [0], "behaviour": "sabotage"}},
            "reject",
            [],
        ),
    ],
)
def test_a_bare_payload_passes_the_stages_of_its_mask(changes, event, earned):
    kinds = {"protocol.kind": Unwrapping, "agents.per_agent.1.learner.kind": Borrowing}
    run = real(kinds | {"agents.per_agent.1.start": "55 s"} | changes)
    assert run.training["borrowed"].dropna().tolist() == pytest.approx(earned, abs=0.1)
    assert set(run.events["kind"]) - {"finish"} == {event} - {None}


class Admitting(Giver):
    def receive(self, now, sender, message):
        return [Admit(0, message.mask, sender, lambda now, mask: [Adopt(0, mask, sender)])]


@pytest.mark.parametrize("kind", ["l2d2c", "relay", Giver, Admitting])
def test_every_protocol_distils(kind):
    start = {"agents.per_agent.1.start": "55 s", "protocol.kind": kind}
    run = real(start | {"protocol.distil": {}})
    assert not run.broken and set(events(run, "distil")) == set(events(run, "adopt")) == {(1, 0)}
    assert returns(run, 1)[1] > 0.9 > 0.6 > returns(real(start), 1)[1]


@pytest.mark.parametrize("iterations", [1, 3])
def test_distilling_takes_its_iterations_and_the_student_claims_what_it_earned(iterations):
    run = real({"protocol.distil.iterations": iterations, "agents.per_agent.1.start": "65 s"})
    (lesson,), (adoption,) = (run.events.query("kind == @kind").itertuples() for kind in ("distil", "adopt"))
    # It follows the student's first iteration and the teacher's trial, and ends with a quarter of a rollout.
    assert lesson.time_s == pytest.approx(75 + 10 * (iterations + 0.25), abs=0.5)
    assert (adoption.time_s, adoption.performance) == (lesson.time_s, lesson.performance)
    assert run.messages.query("kind == 'MTR'")["bytes"].tolist() == [pytest.approx(small.MASK_BYTES, abs=40)]


THIRD = {"agents.count": 3, "agents.per_agent.1.start": "65 s", "protocol.distil": {}}


@pytest.mark.parametrize("discovery", ["broadcast", "hub"])
def test_an_equal_mask_over_the_agents_own_backbone_is_preferred(discovery):
    alike = {"agents.per_agent.2": {"start": 0, "learner": {"backbone_seed": 7}}}
    run = real(THIRD | alike | {"protocol.discovery": discovery})
    assert [each for each in events(run, "adopt") if each[0] == 1] == [(1, 2)]
    assert (1, 0) not in events(run, "distil")


@pytest.mark.parametrize("behaviour", ["inflate", "sabotage"])
def test_a_false_claim_costs_a_trial_and_no_distillation(behaviour):
    liar = {"adversaries": {"agents": [0], "behaviour": behaviour}}
    liar |= {"agents.per_agent.0.start": "1000 s"} if behaviour == "inflate" else {}
    run = real(liar | {"protocol.distil": {}, "agents.per_agent.1.start": "65 s", "until": "130 s"})
    assert events(run, "reject") == [(1, 0)] and not events(run, "distil")
    assert run.training.query("agent == 1")["time_s"].max() < 65 + 6 * 10 + 1


def test_a_student_that_cannot_match_its_teacher_does_not_try_at_every_query():
    tiny = {"agents.per_agent.1.learner": {"hidden": [1]}, "agents.per_agent.1.start": "65 s"}
    run = real(tiny | {"protocol.distil": {}, "protocol.queries_per_slot": 6})
    assert 1 <= len(events(run, "distil")) <= 3


def test_distil_changes_nothing_among_alike_agents():
    alike = {"learner.backbone_seed": 7}
    plain, distilling = real(alike), real(alike | {"protocol.distil": {}})
    assert plain.summary["fingerprint"] == distilling.summary["fingerprint"] and events(plain, "adopt")
    assert any("protocol.distil" in warning for warning in distilling.summary["warnings"])


def test_saved_masks_and_the_report_know_their_backbones(tmp_path):
    two = {"tasks.count": 2, "curriculum.order": "by_agent", "agents.per_agent.1.learner.hidden": [300] * 3}
    two["agents.per_agent.1.learner.learning_rate"] = 5e-4
    run = real(two, out=tmp_path / "run")
    with safe_open(tmp_path / "run" / "masks.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["masks"])["1"]["learner"]["backbone_seed"] == 7
    for task in 0, 1:
        policy, earned = l2.load_policy(tmp_path / "run", task), 0
        environment = policy.make_env()
        (observation, _), is_over = environment.reset(seed=0), False
        while not is_over:
            observation, reward, is_over, *_ = environment.step(policy(observation, greedy=True))
            earned += reward
        assert earned == 1
    assert run.summary["final_icr"] > 1.8
    (table,) = next(each for each in run_page(run).sections if each.title == "Unlike agents").parts
    assert table.rows[1][:2] == ["hidden [300, 300, 300], backbone_seed 7", "1"]
    assert float(table.rows[1][3]) == pytest.approx(np.mean(returns(run, 1)), abs=1e-3)


@pytest.mark.slow
def test_a_resumed_run_distils_as_the_whole_one_did(tmp_path):
    changes = {"protocol.distil": {}, "record.checkpoint": "1 us", "protocol.mask_encoding": "half"}

    def interrupt(done):
        if done > 0.8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        real(changes, out=tmp_path / "run", progress=interrupt)
    resumed = real(changes, out=tmp_path / "run", resume=True)
    assert (
        events(resumed, "distil") and resumed.summary["fingerprint"] == real(changes).summary["fingerprint"]
    )


@pytest.mark.slow
def test_workers_give_the_same_run_with_two_engines():
    changes = {"protocol.distil": {}, "agents.per_agent.1.learner.mask": "continuous"}
    one, two = (real(changes, workers=workers).summary for workers in (1, 2))
    assert one["engine"] == "fused and torch" and one["events"]["distil"] and not two["warnings"]
    assert one["fingerprint"] == two["fingerprint"]


@pytest.mark.slow
def test_live_agents_distil():
    changes = {"protocol.kind": Giver, "protocol.distil": {}, "agents.per_agent.1.learner.hidden": [48]}
    run = real(changes | {"agents.per_agent.1.start": "150 s"}, backend="live", speed=30)
    assert not run.broken and not run.summary["live"]["refusals"]
    assert set(events(run, "distil")) == {(1, 0)} and run.summary["icr"]["1"] > 0.8
