import gymnasium
import numpy as np
import pytest
from tasks.toy_tasks import toy

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.learning.ppo.rollout import Episodes, TableActor
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.scenario.tasks import MiniGridTasks
from l2d2c_sim.tasks.random_play import random_steps
from l2d2c_sim.tasks.suite import make_suite


class Wanderer:
    """Mostly forward, so that it meets goals and lava as well as the step limit."""

    def __init__(self, actions):
        self._chances = np.float32([2, 2, 6, 1, 1, 1, 1][:actions])

    def predict(self, observations):
        chances = np.tile(self._chances / self._chances.sum(), (len(observations), 1))
        return np.log(chances), np.zeros(len(observations), np.float32)


def replay(suite, task, steps):
    """Walks the table, and repeats its actions in the real environment. Counts goals and time-outs."""
    table, env = suite.table(task), suite.environment(task)
    trace = TableActor(Wanderer(suite.actions), table).act(
        Episodes.begin(table, 1), steps, np.random.default_rng(task)
    )
    seen = env.reset()[0]
    for state, action, entered, reward, terminated, ended, _ in zip(*(row for (row,) in trace), strict=True):
        assert np.array_equal(seen, table.observations[table.shows[state]])
        seen, paid, over, cut_short, _ = env.step(action)
        assert (paid, over, over or cut_short) == (reward, terminated, ended)
        assert np.array_equal(seen, table.observations[table.shows[entered]])
        seen = env.reset()[0] if ended else seen
    return (trace.rewards > 0).sum(), (trace.ended & ~trace.terminated).sum()


@pytest.mark.parametrize("task", range(3))
def test_a_table_steps_like_the_real_environment(task):
    goals, timeouts = replay(make_suite(MiniGridTasks()), task, 2500)
    assert goals and timeouts


def test_lava_and_another_step_limit_are_tabulated_too():
    envs = ["MiniGrid-LavaGapS5-v0", {"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"max_steps": 12}}]
    suite = make_suite(MiniGridTasks(envs=envs))
    assert replay(suite, 0, 1500)[0]
    assert all(replay(suite, 1, 600))


def test_actions_that_change_nothing_in_a_grid_are_tabulated_too():
    envs = ["MiniGrid-LavaGapS5-v0", {"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"max_steps": 16}}]
    suite = make_suite(MiniGridTasks(envs=envs, actions=7))
    assert replay(suite, 0, 600)[0]
    assert all(replay(suite, 1, 600))


def test_a_task_may_have_a_layout_of_its_own():
    name = "MiniGrid-SimpleCrossingS9N3-v0"
    suite = make_suite(MiniGridTasks(envs=[name, {"id": name, "layout_seed": 861}]))
    image = gymnasium.make(name).reset(seed=861)[0]["image"].ravel() / 10
    assert suite.environment(1).reset()[0] == pytest.approx(image)
    assert suite.environment(0).reset()[0] != pytest.approx(image)
    assert (suite.picture, suite.channels_last) == ((3, 7, 7), True)


def test_only_a_task_that_never_pays_below_0_has_the_papers_floor():
    small = {"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"max_steps": 2}}  # too few steps to reach the goal
    envs = ["MiniGrid-Dynamic-Obstacles-6x6-v0", small | {"wrappers": [toy("Bonus", add=-0.25)]}]
    envs += [small | {"wrappers": [toy("Bonus", add=0.25)]}, small]
    floors = make_plan(read_layers({"tasks": {"suite": "minigrid", "envs": envs}})).floors
    assert floors == pytest.approx([-1, -0.5, 0, 0], abs=0.05)


@pytest.mark.parametrize(("task", "best"), [(0, 0.9611), (1, 0.9583), (2, 0.9639)])
def test_the_best_returns_are_the_papers(task, best):
    moves = make_suite(MiniGridTasks()).table(task).moves
    reached, steps = [moves.start], 1
    while not moves.reward[reached].any():
        reached, steps = np.unique(moves.entered[reached]), steps + 1
    assert 1 - moves.lateness_cost * steps / moves.step_limit == pytest.approx(best, abs=5e-5)


def test_an_observation_is_a_tenth_of_the_image_of_the_layout_seed():
    for seed in (860, 3):
        ours = make_suite(MiniGridTasks(layout_seed=seed)).environment(2)
        image = gymnasium.make("MiniGrid-SimpleCrossingS9N3-v0").reset(seed=seed)[0]["image"]
        for _ in range(2):
            assert ours.reset()[0] == pytest.approx(image.ravel() / 10)


def test_a_random_layout_changes_at_every_reset():
    env = make_suite(MiniGridTasks(layout_seed="random")).environment(2)
    assert len({env.reset(seed=seed)[0].tobytes() for seed in (1, None, None, None)}) > 1


@pytest.mark.parametrize(
    "settings",
    [
        {"layout_seed": "random"},
        {"envs": "MiniGrid-DoorKey-5x5-v0", "actions": 6},
        {"envs": "MiniGrid-Dynamic-Obstacles-5x5-v0"},
    ],
)
def test_what_a_pose_does_not_decide_has_no_table(settings):
    suite = make_suite(MiniGridTasks(**settings))
    assert suite.table(0) is None
    assert (suite.observation_size, suite.actions) == (147, settings.get("actions", 3))


def test_other_environments_are_sent_to_their_suite():
    with pytest.raises(BadInput, match=r"tasks.envs.0: CartPole-v1: .* write suite: gymnasium"):
        make_suite(MiniGridTasks(envs="CartPole-v1"))


def test_the_suite_sets_defaults_under_what_is_written():
    scenario = resolve(read_layers({"tasks": "minigrid", "curriculum.slots": 2}))
    assert (scenario.learner.rollout, scenario.learner.entropy, scenario.evaluation.episodes) == (128, 0.1, 5)
    assert (scenario.curriculum.slots, scenario.iterations_per_slot) == (2, 200)
    assert resolve(read_layers({"tasks": "minigrid", "learner": "scripted"})).learner.rollout == 128


def planned_actions(**tasks):
    return make_plan(read_layers({"tasks": {"suite": "minigrid"} | tasks})).scenario.tasks.actions


@pytest.mark.parametrize(
    ("names", "actions"),
    [
        (["SimpleCrossingS9N1", "LavaGapS5"], 3),
        (["Dynamic-Obstacles-5x5"], 3),
        (["Empty-5x5", "DoorKey-5x5"], 6),
        (["GoToDoor-5x5"], 7),
    ],
)
def test_by_default_there_are_as_many_actions_as_the_tasks_need(names, actions):
    envs = [f"MiniGrid-{name}-v0" for name in names]
    assert planned_actions(envs=envs) == planned_actions(envs=envs, layout_seed="random") == actions


def test_door_key_can_be_solved_with_the_default_actions_and_is_refused_with_three():
    env = make_suite(MiniGridTasks(envs="MiniGrid-DoorKey-5x5-v0")).environment(0)
    assert any(step.reward > 0 for step in random_steps(env))
    with pytest.raises(BadInput, match=r"tasks.actions: with 3, .* cannot be solved. Write 6"):
        planned_actions(envs="MiniGrid-DoorKey-5x5-v0", actions=3)
    assert planned_actions(envs="MiniGrid-DoorKey-5x5-v0", actions=7) == 7
