"""The suites that are extras. Their tests skip where a package is missing, except in CI."""

import json
import sys
from functools import partial

import numpy as np
import pytest
import small
from tasks.toy_tasks import toy

import l2d2c_sim as l2
from l2d2c_sim.learning.ppo.scaling import Scaler
from l2d2c_sim.scenario.tasks import SUITES, MetaWorldTasks
from l2d2c_sim.tasks.checks import check_environment
from l2d2c_sim.tasks.copies import SerialCopies
from l2d2c_sim.tasks.environments import make_environment, own_environment
from l2d2c_sim.tasks.floors import with_floors
from l2d2c_sim.tasks.suite import make_suite

TASKS = {
    "metaworld": ["window-close-v3", "reach-v3"],
    "minatar": ["breakout", "asterix"],
    "envpool": ["CartPole-v1", "Acrobot-v1"],
}


def tasks_of(suite, *envs, **settings):
    small.needs(suite)
    return SUITES.sections[suite](envs=list(envs or TASKS[suite]), **settings)


@pytest.mark.parametrize(
    ("suite", "adapter"), [("metaworld", "meta_world"), ("minatar", "min_atar"), ("envpool", "env_pool")]
)
def test_a_missing_extra_is_named_in_one_line(monkeypatch, suite, adapter):
    for module in [name for name in sys.modules if name.partition(".")[0] == suite]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.delitem(sys.modules, f"l2d2c_sim.tasks.{adapter}", raising=False)
    monkeypatch.setitem(sys.modules, suite, None)
    with pytest.raises(l2.BadInput, match=rf"^[^\n]*pip install 'l2d2c-sim\[{suite}\]'$"):
        l2.run({"tasks": {"suite": suite, "envs": TASKS[suite]}})


def test_cw10_stands_for_its_ten_tasks():
    names = [env.id for env in MetaWorldTasks(envs="CW10").envs]
    assert (len(set(names)), names[0], names[-1]) == (10, "hammer-v3", "peg-unplug-side-v3")
    assert MetaWorldTasks(envs=["reach-v3", "cw10"]).total == 11


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("CartPole-v1", {"max_episode_steps": 12}),
        ("FrozenLake-v1", {}),
        ("MiniGrid-Empty-Random-5x5-v0", {"max_episode_steps": 7}),
    ],
)
def test_a_pool_steps_like_its_copies_one_by_one_and_spends_no_step_on_a_reset(name, kwargs):
    suite = make_suite(tasks_of("envpool", {"id": name, "kwargs": kwargs}, "Acrobot-v1"))
    pool, singly = suite.copies(0, [3, 4, 5]), SerialCopies(partial(suite.environment, 0), [3, 4, 5], float)
    generator, ends = np.random.default_rng(0), 0
    for which in [[0, 1, 2], [0, 2]] * 30:
        actions = generator.integers(2, size=len(which))
        stepped = pool.step(actions, which)
        np.testing.assert_equal(tuple(stepped), tuple(singly.step(actions, which)))
        np.testing.assert_array_equal(pool.seen, singly.seen)
        ends += sum(stepped.terminated) + sum(stepped.truncated)
        assert name != "CartPole-v1" or stepped.rewards == [1] * len(which)  # a reset would pay 0
    assert ends > 6


def test_envpools_tasks_take_wrappers_and_its_grids_are_pictures():
    suite = make_suite(tasks_of("envpool", {"id": "CartPole-v1", "wrappers": [toy("Bonus", times=3)]}))
    assert suite.copies(0, [1, 2]).step(np.zeros(2, int), [0, 1]).rewards == [4, 4]
    assert make_suite(tasks_of("envpool", "MiniGrid-DoorKey-5x5-v0")).picture == (3, 7, 7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "wrong"), [("metaworld", "window-close-v2"), ("minatar", "brekout"), ("envpool", "Hoper-v5")]
)
def test_an_adapter_passes_the_checks_of_a_users_environment_and_suggests_names(suite, wrong):
    assert check_environment(partial(make_environment, tasks_of(suite), 0), 64) is None
    with pytest.raises(l2.BadInput, match="Did you mean"):
        make_suite(tasks_of(suite, wrong))


@pytest.mark.slow
def test_meta_worlds_goal_is_in_view_and_follows_the_seed_unless_it_is_fixed():
    def goals(**settings):
        env = own_environment(tasks_of("metaworld", "reach-v3", **settings), 0)
        firsts = [tuple(env.reset(seed=seed)[0][-3:]) for seed in (1, None, 2, 1)]
        assert tuple(env.step(np.zeros(4))[0][-3:]) == firsts[-1]
        return firsts

    drawn = goals()
    assert drawn[0] == drawn[3] and len(set(drawn)) == 3
    assert goals(goal_seed=2) == [drawn[2]] * 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Constant")
def test_the_scaling_from_random_play_suits_meta_worlds_own_experts():
    tasks = with_floors(tasks_of("metaworld", "window-close-v3", "faucet-close-v3"), scaled=True)
    from metaworld.policies import ENV_POLICY_MAP

    for task, named in enumerate(tasks.envs):
        copies, expert, scaler = (
            make_suite(tasks).copies(task, [0]),
            ENV_POLICY_MAP[named.id](),
            Scaler(named.scaling),
        )
        said = []
        for _ in range(150):
            copies.step(expert.get_action(copies.seen[0].copy())[None], [0])
            assert abs(scaler.inputs(copies.seen)).max() < 6
            said += copies.successes()
        assert said[0] is False and any(said)


@pytest.mark.slow
def test_meta_worlds_random_play_is_kept_for_the_same_task_alone(tmp_path, monkeypatch):
    def measured(*envs, **settings):
        return with_floors(tasks_of("metaworld", *envs, **settings), scaled=True).envs[0]

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    played = measured("window-close-v3")
    assert measured("window-close-v3") == played
    (file,) = tmp_path.rglob("*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"floor": -7.0}))
    assert measured("window-close-v3").floor == -7
    assert measured("window-close-v3", goal_seed=1).floor not in (-7, played.floor)


@pytest.mark.slow
def test_minatars_games_share_a_backbone():
    suite = make_suite(tasks_of("minatar", "breakout", "seaquest"))
    assert (suite.picture, suite.offered(0).sum(), suite.offered(1)) == ((10, 10, 10), 3, None)
    env = suite.environment(0, render_mode="rgb_array")
    picture = env.reset(seed=0)[0].reshape(10, 10, 10)
    assert picture.sum(axis=(0, 1)).tolist() == [1, 1, 1, 30] + [0] * 6  # paddle, ball, trail and bricks
    assert (env.render().shape, env.render().dtype) == ((240, 240, 3), np.uint8)


@pytest.mark.slow
def test_a_run_on_envpool_resumes_in_the_middle_of_its_episodes(tmp_path):
    settings = {
        "tasks": tasks_of("envpool").model_dump(),
        "agents.count": 2,
        "curriculum": {"slots": 1, "steps_per_slot": 512, "order": "by_agent"},
        "learner": {"envs": 2, "rollout": 32, "epochs": 1},
        "evaluation": {"episodes": 1, "every": "1 h"},
    }

    def interrupt(part):
        if part > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        l2.run(settings, out=tmp_path, workers=1, progress=interrupt)
    assert not l2.diff(l2.run(settings, out=tmp_path, workers=1, resume=True), l2.run(settings, workers=1))


@pytest.mark.slow
@pytest.mark.parametrize("suite", TASKS)
def test_a_short_scenario_of_each_suite_repeats_and_its_masks_act(tmp_path, suite):
    settings = {
        "tasks": tasks_of(suite).model_dump(),
        "agents.count": 2,
        "curriculum": {"slots": 1, "steps_per_slot": 512, "order": "by_agent"},
        "learner": {"envs": 2, "rollout": 128, "epochs": 1},
        "evaluation": {"episodes": 1, "every": "1 h", "watch": ["collective"]},
    }
    run = l2.run(settings, out=tmp_path, workers=1)
    assert run.evaluation["success"].notna().any() == (suite == "metaworld")
    assert not l2.diff(run, l2.run(tmp_path / "scenario.yaml", workers=2 if suite == "envpool" else 1))
    policy = l2.load_policy(tmp_path, 0)
    env = policy.make_env()
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))
