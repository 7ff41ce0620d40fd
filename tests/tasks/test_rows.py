"""Observations and actions of different kinds and sizes, on one backbone."""

import numpy as np
import pytest
from gymnasium import spaces
from tasks.test_checks import Shows
from tasks.toy_tasks import toy

import l2d2c_sim as l2
from l2d2c_sim.core.imports import reference_to
from l2d2c_sim.learning.ppo.scaling import Scaler
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.actions import ActionSpace, one_of, widest
from l2d2c_sim.tasks.floors import with_floors
from l2d2c_sim.tasks.rows import Flat, shape_of
from l2d2c_sim.tasks.suite import make_suite


def first_inputs(envs, seeds=range(8)):
    """By task, the distinct rows that the network gets at a reset."""
    tasks = with_floors(GymnasiumTasks(envs=envs), scaled=True)
    suite = make_suite(tasks)
    rows = (Scaler(env.scaling).inputs(suite.copies(task, seeds).seen) for task, env in enumerate(tasks.envs))
    return suite, [np.unique(each, axis=0) for each in rows]


@pytest.mark.parametrize(
    ("shape", "picture", "channels_last"),
    [
        ((10, 10, 10), (10, 10, 10), True),
        ((7, 7, 20), (20, 7, 7), True),
        ((210, 160, 3), (3, 210, 160), True),
        ((4, 84, 84), (4, 84, 84), False),
        ((3, 48, 64), (3, 48, 64), False),
        ((4, 84, 84, 1), (4, 84, 84), False),
        ((12, 16), (1, 12, 16), False),
        ((4, 11), None, False),
        ((3, 3, 2), None, False),
        ((600,), None, False),
    ],
)
def test_a_picture_is_told_by_its_shape(shape, picture, channels_last):
    found = shape_of(spaces.Box(0, 1, shape))
    assert (found.picture, found.channels_last) == (picture, channels_last)


@pytest.mark.parametrize(
    ("kwargs", "least"), [({}, -1), ({"declared": "float32"}, -1), ({"shape": [5, 5, 1]}, 0)]
)
def test_a_small_change_in_a_large_number_reaches_the_network(kwargs, least):
    _, (rows,) = first_inputs([toy("Cue", offset=3e11, step=0.5, **kwargs)])
    assert rows[:, 0] == pytest.approx([least, 1], abs=0.2)


def test_whole_numbers_too_large_for_float32_keep_their_last_digit_inside_a_dict():
    space = spaces.Dict(clock=spaces.Box(0, 2**40, (1,), np.int64), state=spaces.Discrete(2))
    env = Flat(Shows(space, lambda env: {"clock": np.array([2**33 + 1]), "state": 1}))
    assert env.reset()[0].tolist() == [2**33 + 1, 0, 1]


@pytest.mark.parametrize(
    ("space", "usual", "last"),
    [
        (spaces.Discrete(3), 0, 3),
        (spaces.MultiDiscrete([2, 2]), [0, 1], [2, 7]),
        (spaces.Dict(a=spaces.Discrete(2)), {"a": 1}, {}),
        (spaces.Box(0, 1, (2,)), [0, 1], None),
        (spaces.Box(0, 1, (2,)), [0, 1], [np.nan, np.inf]),
    ],
)
def test_the_observation_after_a_termination_may_be_anything(space, usual, last):
    made = reference_to(lambda: Shows(space, lambda env: last if env.steps - env.began == 5 else usual))
    _, (rows,) = first_inputs([made])
    copies = make_suite(GymnasiumTasks(envs=made)).copies(0, [0])
    assert [copies.step(np.zeros(1, int), [0]).terminated[0] for _ in range(5)] == [False] * 4 + [True]
    assert np.isfinite(copies.seen).all() and len(rows) == 1


def test_a_shorter_observation_is_padded_with_zeros_before_the_constant():
    suite, (short, long) = first_inputs([toy("Cue", offset=5), toy("Cue", offset=5, shape=[3], actions=4)])
    assert (suite.observation_size, suite.has_constant, suite.picture) == (4, True, None)
    assert short[:, 1:].tolist() == [[0, 0, 1]] * 2
    assert short[:, 0].tolist() == long[:, 0].tolist()
    assert (suite.offered(0).tolist(), suite.offered(1)) == ([True, True, False, False], None)


def test_a_picture_with_fewer_channels_keeps_each_pixel_in_its_place():
    suite, (few, many) = first_inputs(
        [toy("Cue", shape=[6, 6, 2], step=9), toy("Cue", shape=[6, 6, 3], step=9)]
    )
    assert (suite.picture, suite.channels_last) == ((3, 6, 6), True)
    assert (few[1, :-1].reshape(6, 6, 3) == [1, 1, 0]).all()
    assert (many[0, :-1] == 0).all() and (many[1] == 1).all()


def test_a_wider_heads_choice_is_cut_to_the_tasks_own_actions():
    single, double = one_of(3), ActionSpace(False, [0, 5], [1, 6])
    head = widest([single, double])
    assert head.choices == (3, 2)
    assert single.within(head).tolist() == [True, True, True, True, False]
    assert double.within(head).tolist() == [True, True, False, True, True]
    assert (single.action([2, 0]), double.action([1, 1]).tolist()) == (2, [1, 6])
    narrow, wide = ActionSpace(True, [0], [4], "float32"), ActionSpace(True, [0] * 3, [1] * 3, "float32")
    assert narrow.within(widest([narrow, wide])).tolist() == [True, False, False]
    assert narrow.action([0.5, 9, 9]).tolist() == [3]


@pytest.mark.slow
def test_tasks_of_different_sizes_are_learnt_together_and_their_masks_act(tmp_path):
    envs = [toy("Cue", offset=1.7e9, tells="is_success"), toy("Cue", offset=1.7e9, shape=[2], actions=5)]
    curriculum = {"slots": 1, "steps_per_slot": 2560, "order": "by_agent"}
    settings = {"tasks": {"suite": "gymnasium", "envs": envs}, "agents.count": 2, "curriculum": curriculum}
    settings["learner"] = {"envs": 4, "rollout": 64, "epochs": 4, "minibatches": 4, "learning_rate": 0.03}
    run = l2.run(settings | {"evaluation": {"episodes": 50, "every": "1 h"}}, out=tmp_path, workers=1)
    last = run.evaluation.query("watch == 'collective'").groupby("task").tail(1).set_index("task")
    assert (last["mean_return"] > 0.85).all()
    assert last["success"][0] == last["mean_return"][0] and np.isnan(last["success"][1])
    policy = l2.load_policy(tmp_path, 0)
    env = policy.make_env()
    assert [env.step(policy(env.reset(seed=seed)[0], greedy=True))[1] for seed in range(6)] == [1] * 6


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        *({"learner.kind": kind} for kind in ("ppo", "ppo_ewc", "dd_ppo", "impala")),
        {"learner.kind": "ppo", "protocol.kind": "fedavg"},
        {"protocol.kind": "mosaic"},
    ],
    ids=lambda method: "-".join(method.values()),
)
def test_no_method_takes_an_action_that_a_task_lacks(method):
    envs = [toy("Cue") | {"best": 1}, toy("Cue", shape=[2], actions=5) | {"best": 1}]  # `Cue` would raise
    settings = {
        "tasks": {"suite": "gymnasium", "envs": envs},
        "agents.count": 2,
        "curriculum": {"slots": 2, "steps_per_slot": 192, "order": "sequential"},
        "learner": {"envs": 2, "rollout": 32},
    }
    training = l2.run(settings, method, workers=1).training
    assert training.query("task == 0")["mean_return"].mean() > 0.35  # among five actions, chance is 0.2
