import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small
from msgspec.structs import replace
from networks import action_probabilities

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.jobs import Handle, Job, Mask
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.learning.ppo.rollout import Episodes, TableActor
from l2d2c_sim.scenario.learners import PAPERS_NETWORK, MaskPPOSettings
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.scenario.tasks import CTGraphTasks

# The training return in each of the first 20 iterations of the authors' released learner (DMIU-ShELL/L2D2-C
# at f8cb587). It is the mean over the 16 default tasks, with one run from scratch on each.
AUTHORS_CURVE = [
    *(0.006, 0.01, 0.014, 0.031, 0.054, 0.097, 0.154, 0.256, 0.409, 0.567),
    *(0.718, 0.816, 0.876, 0.917, 0.941, 0.963, 0.965, 0.977, 0.986, 0.988),
]
SMALL = {"hidden": [48, 48], "rollout": 32, "minibatches": 4, "learning_rate": 3e-3}
FIRST = Job(agent=0, number=0, task=1, mask=None, state=None, seed=2**64 - 1, mask_seed=2**63)
both_engines = pytest.mark.parametrize("engine", ["fused", "torch"])


def make(tasks=None, device="cpu", **settings):
    return small.mask_ppo(MaskPPOSettings(**settings), CTGraphTasks(**tasks or {}), device)


def following(job, outcome):
    mask = Mask(Handle(job.agent, job.number), outcome.performance, outcome.payload)
    return replace(job, number=job.number + 1, seed=(job.seed + 1) % 2**64, mask=mask, state=outcome.state)


def practise(learner, iterations, job=FIRST):
    outcomes = []
    for _ in range(iterations):
        outcomes += learner.train([job])
        job = following(job, outcomes[-1])
    return outcomes


def result(learner, job=FIRST, iterations=2):
    outcome = practise(learner, iterations, job)[-1]
    return outcome.payload.tobytes(), outcome.performance, outcome.statistics


def test_it_learns_a_task_and_the_saved_mask_solves_the_real_environment():
    learner = make()
    outcomes = practise(learner, 25)
    mask = outcomes[-1].payload
    assert outcomes[0].performance < 0.1 < 0.8 < outcomes[-1].performance
    assert learner.evaluate(mask, 1, 100, seed=0) > 0.8
    assert learner.evaluate(mask, 2, 100, seed=0) < 0.1

    env, tensors = learner.suite.environment(1), learner.tensors(mask)
    observation, rewards = env.reset(seed=0)[0], []
    for _ in range(7):
        action = action_probabilities(tensors, observation, backbone_seed=9157)[0].argmax()
        observation, reward, *_ = env.step(action)
        rewards.append(reward)
    assert rewards == [0, 0, 0, 0, 0, 1, 0]


@pytest.mark.slow
def test_the_mean_curve_is_the_authors():
    learner = make()
    # Three runs a task: the mean of one run a task is too noisy for a bound at every iteration.
    jobs = [replace(FIRST, task=run % 16, seed=100 * run, mask_seed=10_000 + run) for run in range(48)]
    with ThreadPoolExecutor(2) as pool:
        curves = list(pool.map(lambda job: [each.performance for each in practise(learner, 20, job)], jobs))
    assert np.abs(np.mean(curves, axis=0) - AUTHORS_CURVE).max() < 0.12


def test_the_engines_collect_the_same_rollout():
    fused, autograd = (practise(make(engine=engine, **SMALL), 1)[0] for engine in ("fused", "torch"))
    assert fused.performance == autograd.performance
    assert fused.statistics[-1] == autograd.statistics[-1] > 0
    assert len(fused.statistics) == len(MaskPPO.statistics)


@both_engines
def test_results_do_not_depend_on_threads_or_companions(engine):
    learner = make(engine=engine, rollout=40, minibatches=4)
    jobs = [replace(FIRST, task=task, seed=task) for task in range(8)]
    alone = [result(learner, job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: result(learner, job), jobs)) == alone
    together = [outcome.payload.tobytes() for outcome in learner.train(jobs)]
    assert together == [result(learner, job, iterations=1)[0] for job in jobs]


@both_engines
def test_training_and_evaluation_change_no_mask(engine):
    learner = make(engine=engine, **SMALL)
    held = [practise(learner, 1, replace(FIRST, task=task))[0] for task in range(3)]
    before = [outcome.payload.tobytes() for outcome in held]
    trained = practise(learner, 3, following(FIRST, held[1]))[-1].payload
    learner.evaluate(held[1].payload, 1, 5, seed=0)
    assert [outcome.payload.tobytes() for outcome in held] == before
    assert trained.tobytes() not in before
    assert (trained.dtype, trained.ndim, trained.flags.writeable) == (np.float32, 1, False)


@both_engines
def test_the_optimiser_and_the_episodes_last_a_slot_and_survive_adoption(engine):
    learner = make(engine=engine, **SMALL)

    def second(renew=(), **changes):
        job = following(FIRST, practise(learner, 1)[0])
        new = {
            "optimiser": learner._trainer.optimiser(),
            "episodes": Episodes.begin(learner.suite.table(1), 4),
        }
        for part in renew:
            setattr(job.state, part, new[part])
        return result(learner, replace(job, **changes), iterations=1)

    assert second(adopted=True) == second()
    assert second(renew=["optimiser"]) != second() != second(renew=["episodes"])
    assert second(renew=["optimiser", "episodes"]) == second(state=None)


def test_without_an_ended_episode_the_performance_stays():
    learner = make(rollout=1, minibatches=1)
    first = practise(learner, 1)[0]
    assert (first.performance, first.statistics[-1]) == (0, 0)
    held = Mask(Handle(3, 0), 0.7, first.payload)
    assert practise(learner, 1, replace(FIRST, mask=held))[0].performance == 0.7


def test_the_mask_seed_draws_only_the_new_mask():
    learner = make(**SMALL)
    given = replace(FIRST, mask=Mask(Handle(0, 0), 0.0, learner.backbone.new_mask(FIRST.mask_seed)))
    assert result(learner) == result(learner, replace(given, mask_seed=1))
    assert result(learner) != result(learner, replace(FIRST, mask_seed=1))
    assert result(learner) != result(learner, replace(FIRST, seed=1))


CHANGES = {
    "rollout": 33,
    "envs": 3,
    "hidden": [48, 47],
    "epochs": 2,
    "minibatches": 5,
    "learning_rate": 2e-3,
    "entropy": 0.1,
    "clip": 0.3,
    "value_weight": 0.1,
    "gradient_clip": 0.01,
    "discount": 0.5,
    "gae_lambda": 0.5,
    "backbone_seed": 1,
}
TASK_CHANGES = {"depth": 3, "branching": 3, "wait_probability": 0.5, "image_seeds": [7]}


def test_no_setting_is_left_untested():
    single_valued, tested_apart = (
        {"kind", "suite"},
        {"engine", "device", "batch", "new_mask", *PAPERS_NETWORK},
    )
    assert set(MaskPPOSettings.model_fields) - single_valued == {*CHANGES, *tested_apart}
    assert set(CTGraphTasks.model_fields) - single_valued == {
        *TASK_CHANGES,
        "count",
        "images",
        "paths",
        "leaves",
    }


@both_engines
@pytest.mark.parametrize("name", CHANGES)
def test_every_setting_changes_the_mask(engine, name):
    changed = make(engine=engine, **SMALL | {name: CHANGES[name]})
    assert result(changed)[0] != result(make(engine=engine, **SMALL))[0]


@pytest.mark.parametrize("name", TASK_CHANGES)
def test_every_task_setting_changes_the_mask(name):
    assert result(make({name: TASK_CHANGES[name]}, **SMALL))[0] != result(make(**SMALL))[0]


def test_count_sets_the_number_of_tasks():
    last = replace(FIRST, task=4999)
    learner = make({"count": 5000}, **SMALL)
    assert result(learner, last)[0] != result(learner, replace(last, task=4999 % 16))[0]
    with pytest.raises(ValueError, match="tasks are 0 to 15"):
        result(make(**SMALL), last)


class Guide:
    """A policy that knows the way to a table's reward."""

    def __init__(self, table):
        entered, ahead = table.moves.entered[..., 0], np.argwhere(table.moves.reward[..., 0] > 0)[0]
        self._actions = {}
        while True:
            state, action = ahead
            self._actions[table.observations[table.shows[state]].tobytes()] = action
            if state == table.moves.start:
                break
            ahead = np.argwhere(entered == state)[0]

    def predict(self, observations):
        chosen = [self._actions.get(row.tobytes(), 0) for row in observations]
        return np.where(np.eye(3)[chosen], 0, -np.inf).astype(np.float32), np.zeros(len(chosen), np.float32)


def test_a_deep_tree_trains_and_evaluates():
    learner = make({"depth": 12, "count": 4096}, **SMALL)
    outcome = practise(learner, 2, replace(FIRST, task=4095))[-1]
    assert outcome.statistics[-1] > 0  # episodes ended, since a wrong turn ends one
    assert (outcome.payload != learner.backbone.new_mask(FIRST.mask_seed)).mean() > 0.1
    table = learner.suite.table(4095)
    assert TableActor(Guide(table), table).play(25, np.random.default_rng(0))[0] == 1


def test_evaluation_samples_from_its_seed():
    learner = make({"depth": 1}, **SMALL)
    returns = [learner.evaluate(learner.backbone.new_mask(0), 0, 1000, seed) for seed in (1, 1, 2, 3)]
    assert returns[0] == returns[1]
    assert len(set(returns)) > 1


def test_more_minibatches_than_steps_are_refused():
    with pytest.raises(BadInput, match=r"learner.minibatches.* 32 steps"):
        resolve(read_layers({"learner": {"rollout": 8}}))


def test_auto_is_the_fused_engine_on_a_cpu():
    assert [(each.engine, each.device) for each in (make(), make(engine="torch"))] == [
        ("fused", "cpu"),
        ("torch", "cpu"),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "cuda"}, "no CUDA device"),
        ({"device": "cuda", "engine": "fused"}, "only on a CPU"),
    ],
)
def test_impossible_settings_are_refused(monkeypatch, settings, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(BadInput, match=message):
        make(**settings)


@pytest.mark.slow
def test_heavy_libraries_are_imported_only_when_needed():
    program = """
import sys
import l2d2c_sim.learning.backbone
assert not {"numba", "torch", "gymnasium"} & set(sys.modules)
from l2d2c_sim.learning.mask_ppo import Job, MaskPPO
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.scenario.tasks import CTGraphTasks
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario
learner = MaskPPO(Scenario(), "cpu")
job = Job(agent=0, number=0, task=0, mask=None, state=None, seed=0, mask_seed=1)
learner.evaluate(learner.train([job])[0].payload, 0, 1, 0)
assert not {"torch", "gymnasium", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
