import numpy as np
import pytest

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.live.handshake import terms_of
from l2d2c_sim.scenario.tasks import CTGraphTasks
from l2d2c_sim.tasks.images import draw_images, mark_goal, to_observation
from l2d2c_sim.tasks.suite import CTGraphSuite
from tests import small


def plan(tasks, **changes):
    return small.plan({"tasks.count": None, "tasks": tasks} | changes, script={})


def test_tasks_are_numbered_by_image_seed_then_depth_then_leaf():
    tasks = CTGraphTasks(depth=[1, 2], image_seeds=[7, 3, 5], paths={3: [1, 0, 1]})
    whole = [(1, 0), (1, 1), (2, 0), (2, 1), (2, 2), (2, 3)]
    expected = [(7, *each) for each in whole] + [(3, 1, 1), (3, 2, 2)] + [(5, *each) for each in whole]
    assert [tasks.goal_of(task) for task in range(tasks.total)] == expected
    assert CTGraphTasks(depth=[1, 2], count=9, paths={1: [0, 0]}).goal_of(8) == (3, 1, 0)


def test_only_the_first_leaves_of_each_depth_may_be_tasks():
    tasks = CTGraphTasks(depth=[1, 3], image_seeds=[4], leaves=3)
    goals = [tasks.goal_of(task)[1:] for task in range(tasks.total)]
    assert goals == [(1, 0), (1, 1), (3, 0), (3, 1), (3, 2)]


@pytest.mark.parametrize("task", range(3))
def test_a_shallow_task_is_the_start_of_a_deep_one(task):
    tasks = CTGraphTasks(depth=[1, 2, 3], branching=3, image_seeds=[6], paths={6: [2, 0, 1]})
    env = CTGraphSuite(tasks).environment(task)
    seen = [env.reset()[0]]
    for action in [0, 0, 3, 0, 1, 0, 2, 0][: 2 * task + 4]:
        observation, reward, *_ = env.step(action)
        seen.append(observation)
    # The path leads through the nodes 0, 3, 10 and 32.
    images = draw_images(6, 36)[[0, 2, 3, 2, 6, 2, 13, 2, 35][: len(seen)]]
    images[-1] = mark_goal(images[-1])
    assert reward == 1
    assert np.array_equal(seen, to_observation(images))


def test_images_follow_the_depth_unless_stated():
    def distinct(**settings):
        return len(set(CTGraphSuite(CTGraphTasks(**settings)).table(0).shows))

    assert distinct(depth=2) == distinct(depth=[2, 3], images="by_state") == 16
    assert distinct(depth=[2, 3]) == distinct(depth=2, images="by_node") == 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks.depth": [2, 2]}, "tasks.depth: a depth is repeated"),
        ({"tasks.depth": [2, 13]}, "tasks.depth.1"),
        ({"tasks.depth": [2, 8], "tasks.branching": 3}, "6,561 leaves"),
        ({"tasks.paths": {2: [0, 1]}}, "no task has the image seed 2"),
        ({"tasks.paths": {1: [0]}}, "2 turns, one for each level"),
        ({"tasks.paths": {1: [0, 2]}}, "The turns are 0 to 1"),
        ({"curriculum.tasks_per_agent": 3}, "at most 2"),
        ({"curriculum.tasks_per_agent": 1}, "Give one of the two"),
    ],
)
def test_what_does_not_fit_is_refused(changes, message):
    with pytest.raises(BadInput, match=message):
        small.plan(changes)


@pytest.mark.parametrize("tasks", [{"images": "by_node"}, {"depth": [2]}, {"paths": {1: [0, 1]}}])
def test_the_bundled_fit_says_nothing_of_related_tasks(tasks):
    with pytest.raises(BadInput, match=f"tasks.{next(iter(tasks))}: the surrogate was fitted with"):
        l2.run({"tasks": tasks, "learner": {"kind": "surrogate"}})


def test_live_agents_agree_on_equal_tasks_however_they_are_written():
    usual = terms_of(plan({}))
    assert "images" not in usual["task set"]
    assert terms_of(plan({"images": "by_state", "paths": {}})) == usual
    assert terms_of(plan({"images": "by_node"})) != usual


def test_a_stand_ins_episode_is_as_long_as_its_tasks_tree_is_deep():
    learner = make_learner(plan({"depth": [1, 4]}).scenario, "cpu")
    assert [learner.play(0.5, task, 10, 0)[1] for task in (1, 2)] == [50, 110]


@pytest.mark.parametrize("order", ["random", "shuffled", "sequential"])
def test_an_agent_meets_only_the_tasks_that_it_drew(order):
    def lives(count):
        curriculum = {"order": order, "slots": 60, "tasks_per_agent": count}
        timetable = plan({}, curriculum=curriculum).timetable
        return [[timetable.task(agent, slot) for slot in range(60)] for agent in range(3)]

    met = [frozenset(life) for life in lives(3)]
    assert [len(tasks) for tasks in met] == [3, 3, 3]
    assert len(set(met)) == 3
    assert lives(16) == lives(None)


def test_each_agent_keeps_to_its_own_task_and_the_saved_scenario_repeats_it(tmp_path):
    scenario = {
        "tasks": {"depth": [2, 3], "image_seeds": [1], "paths": {1: [0, 1, 1]}},
        "agents": {"count": 3},
        "learner": {"kind": "scripted"},
        "curriculum": {"order": "by_agent", "slots": 2},
    }
    run = l2.run(scenario, out=tmp_path / "run")
    trained = run.training
    assert set(zip(trained["agent"], trained["task"], strict=True)) == {(0, 0), (1, 1), (2, 0)}
    assert l2.run(tmp_path / "run" / "scenario.yaml").summary["fingerprint"] == run.summary["fingerprint"]
