import numpy as np
import pytest

from l2d2c_sim.scenario.tasks import CTGraphTasks
from l2d2c_sim.tasks import suite as suite_module
from l2d2c_sim.tasks.ctgraph import CTGraph
from l2d2c_sim.tasks.suite import CTGraphSuite
from l2d2c_sim.tasks.table import tabulate

SUITES = [
    CTGraphTasks(),
    CTGraphTasks(depth=1, branching=5, count=7),
    CTGraphTasks(depth=3, wait_probability=0.4, image_seeds=[9]),
    CTGraphTasks(depth=[1, 3, 2], image_seeds=[4, 2], paths={4: [1, 0, 1]}),
    CTGraphTasks(depth=[1, 2], images="by_state", count=9),
]


@pytest.mark.parametrize("settings", SUITES)
def test_a_table_steps_like_its_environment(settings):
    suite, task = CTGraphSuite(settings), settings.total - 2
    env, (moves, observations, shows) = suite.environment(task), suite.table(task)
    env.reset(seed=5)
    same_draws, choices = np.random.default_rng(5), np.random.default_rng(6)
    state, earned = moves.start, 0
    for _ in range(4000):
        safe = np.flatnonzero(~moves.terminated[state, :, 0])
        action = choices.choice(safe if len(safe) and choices.random() < 0.9 else settings.actions)
        move = state, action, np.argmax(same_draws.random() < moves.threshold[state, action])
        observation, reward, terminated, truncated, _ = env.step(action)
        state = moves.entered[move]
        assert (reward, terminated, truncated) == (moves.reward[move], moves.terminated[move], False)
        assert np.array_equal(observation.ravel(), observations[shows[state]])
        earned += reward
        if terminated:
            state = moves.start
            assert np.array_equal(env.reset()[0].ravel(), observations[shows[state]])
    assert earned > 5


@pytest.mark.parametrize("settings", SUITES)
def test_sharing_the_tree_changes_no_tasks_table(settings):
    suite = CTGraphSuite(settings)
    for task in range(settings.total):
        env, table = suite.environment(task), suite.table(task)
        assert all(map(np.array_equal, table.moves, tabulate(env)))
        own = [env.observation(state).ravel() for state in range(env.states)]
        assert np.array_equal(table.observations[table.shows], own)


def test_outcomes_of_different_lengths_are_padded():
    moves = tabulate(CTGraph(wait_probability=0.25, step_limit=30))
    assert moves.step_limit == 30
    assert moves.threshold[2].tolist() == [[0.25, 1], [1, 1], [1, 1]]
    assert moves.entered[2].tolist() == [[2, 9], [1, 1], [1, 1]]


def test_tasks_count_through_leaves_then_image_seeds():
    env = CTGraphSuite(CTGraphTasks(image_seeds=[8, 5])).environment(6)
    assert (env.image_seed, env.goal) == (5, 14)
    assert CTGraphSuite(CTGraphTasks(count=100)).environment(99).image_seed == 25


@pytest.mark.parametrize("task", [-1, 5])
def test_a_task_outside_the_suite_is_refused(task):
    with pytest.raises(ValueError, match="tasks are 0 to 4"):
        CTGraphSuite(CTGraphTasks(count=5)).table(task)


def test_tables_share_memory_and_their_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(suite_module, "_CACHE_BYTES", 100_000)
    suite = CTGraphSuite(CTGraphTasks(count=200))
    tables = [suite.table(task) for task in range(200)]
    assert suite._tables.cache_info().currsize < 10
    assert tables[0].observations is tables[3].observations
    assert tables[0].moves.entered is tables[199].moves.entered
    assert np.array_equal(suite.table(0).observations, tables[0].observations)
