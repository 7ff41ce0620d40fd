from contextlib import chdir

import gymnasium
import pytest
import small
from pydantic import ValidationError
from tasks import toy_tasks
from tasks.toy_tasks import toy

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.results.store.saved_scenario import save_scenario
from l2d2c_sim.scenario.loading import read_layers
from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks
from l2d2c_sim.tasks.floors import bests_of, floors_of
from l2d2c_sim.tasks.random_play import EPISODES, STEPS, random_steps
from l2d2c_sim.tasks.suite import make_suite


def floors(*envs):
    return list(floors_of(GymnasiumTasks(envs=list(envs))))


def test_the_papers_suites_run_from_0_to_1_unless_stated():
    stated = MiniGridTasks(envs=["MiniGrid-Empty-5x5-v0", {"id": "x", "floor": 0.25, "best": 0.5}])
    assert (floors_of(stated), bests_of(stated)) == ((0, 0.25), (1, 0.5))
    assert (floors_of(CTGraphTasks(count=2)), bests_of(CTGraphTasks(count=2))) == ((0, 0), (1, 1))


def test_a_floor_is_the_mean_return_of_random_actions_and_depends_on_its_task_alone():
    (alone,) = floors(toy("Guess"))
    assert alone == pytest.approx(-8, abs=3 * 2 / EPISODES**0.5)  # a return's deviation is 2
    assert floors(toy("Guess", reward=2), toy("Shifted", shift=12), toy("Guess")) == [8, alone + 12, alone]


def test_every_machine_measures_the_same_floor():
    assert floors("CartPole-v1") == [21.09375]


def test_a_stated_floor_is_not_measured_and_a_reward_threshold_is_no_best():
    tasks = GymnasiumTasks(envs=[{"id": "CartPole-v1", "floor": -3}, {"id": "CartPole-v1", "best": 500}])
    assert (floors_of(tasks)[0], bests_of(tasks)) == (-3, (None, 500))


def test_a_best_must_lie_above_the_floor():
    with pytest.raises(ValidationError, match="must be above the floor"):
        GymnasiumTasks(envs=[{"id": "CartPole-v1", "floor": 2, "best": 2}])
    with pytest.raises(BadInput, match=r"tasks.envs.0: .* best return, 1, must be above its floor, 21"):
        floors({"id": "CartPole-v1", "best": 1})


def test_a_floor_follows_a_change_to_any_code_that_the_environment_runs(monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry,
        "Toy-v0",
        gymnasium.envs.registration.EnvSpec("Toy-v0", toy_tasks.Endless, max_episode_steps=3),
    )
    assert floors("Toy-v0") == [3]
    monkeypatch.setattr(toy_tasks.Endless, "step", lambda self, action: (0, -2.0, False, False, {}))
    assert floors("Toy-v0") == [-6]


@pytest.mark.parametrize("how", ["set", "extends", "edit", "settings"])
def test_a_saved_floor_is_not_used_for_another_environment(tmp_path, how):
    envs = [toy("Guess", reward=2), toy("Guess", reward=2) | {"floor": 1}]
    save_scenario(tmp_path, small.plan({"tasks": {"suite": "gymnasium", "envs": envs}}).scenario)
    saved, changes = tmp_path / "scenario.yaml", {f"tasks.envs.{task}.kwargs.reward": 5 for task in (0, 1)}
    first = l2.run(saved)
    assert first.summary["floors"] == [8, 1]
    if how == "edit":
        saved.write_text(saved.read_text().replace("reward: 2", "reward: 5"))
    sources = {"set": (saved, changes), "extends": ({"extends": saved} | changes,), "edit": (saved,)}
    sources["settings"] = first.settings, changes
    with chdir(tmp_path):
        assert l2.run(*sources[how]).summary["floors"] == [20, 1]


def test_a_saved_scaling_follows_its_environment_but_for_what_is_stated_or_edited(tmp_path):
    env = toy("Guess", reward=2) | {"scaling": {"termination": 0.5}}
    first = make_plan(read_layers({"tasks": {"suite": "gymnasium", "envs": [env]}})).scenario
    save_scenario(tmp_path, first)

    def again(changes, **options):
        layers = read_layers(tmp_path / "scenario.yaml").overridden(changes, "a test", tmp_path)
        (env,) = make_plan(layers, **options).scenario.tasks.envs
        return env.floor, env.scaling and (env.scaling.mean_reward, env.scaling.termination)

    other = {"tasks.envs.0.kwargs.reward": -5}
    assert again({}) == again(other, as_saved=True) == (8, (2, 0.5))
    assert again(other | {"tasks.envs.0.best": 0}) == (-20, (-5, 0.5))
    assert again(other | {"tasks.envs.0.floor": 3, "tasks.envs.0.scaling.mean_reward": 1}) == (3, (1, 0.5))
    assert again({"tasks.envs.0.scaling.termination": None, "tasks.scale": False}) == (8, None)


def test_equal_environments_are_played_once_and_only_once_for_the_same_settings(monkeypatch):
    made = []
    monkeypatch.setattr(toy_tasks, "counted", lambda: made.append(1) or toy_tasks.Guess(), False)
    tasks = GymnasiumTasks(envs=["tasks.toy_tasks:counted"] * 4096)
    assert floors_of(tasks) == floors_of(tasks) == (floors(toy("Guess"))[0],) * 4096
    assert len(made) == 1


def test_long_episodes_are_played_whole_but_few():
    env = make_suite(GymnasiumTasks(envs=[toy("Endless", declared=STEPS - 1)])).environment(0)
    ends = [index + 1 for index, step in enumerate(random_steps(env)) if step.ended]
    assert ends == [STEPS - 1, 2 * (STEPS - 1)]


def test_a_reward_that_is_not_finite_is_refused_before_the_run():
    with pytest.raises(BadInput, match=r"tasks.envs.1: .* reward of nan"):
        floors(toy("Guess"), toy("Guess", reward="nan"))


@pytest.mark.parametrize(
    ("env", "steps"),
    [
        (toy("Endless", declared=7), 7),
        *((toy("Endless", declared=declared), 10_000) for declared in (None, 0, -1, "inf", "nan", [3])),
        (toy("swallowed_limit"), 10_000),
    ],
)
def test_every_episode_ends_whatever_the_environment_declares(env, steps):
    assert floors(env) == [steps]


def test_a_minigrid_episode_ends_although_the_environment_forgets_its_limit(monkeypatch):
    from minigrid.envs import EmptyEnv

    monkeypatch.setattr(EmptyEnv, "step", lambda self, action: (self.gen_obs(), 0, False, False, {}))
    tasks = MiniGridTasks(envs=[{"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"max_steps": 6}}])
    env = make_suite(tasks).environment(0)
    env.reset()
    assert [env.step(0)[3] for _ in range(6)] == [False] * 5 + [True]
