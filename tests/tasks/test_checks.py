import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.imports import reference_to
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plan.warnings import find_warnings
from l2d2c_sim.scenario.loading import read_layers
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.suite import make_suite
from l2d2c_sim.tasks.trials import Trials

UNIT = spaces.Box(0, 1, (2,), np.float32)


class Shows(gymnasium.Env):
    """Shows whatever `show` gives for it, in episodes of five steps."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=UNIT, show=lambda env: env.np_random.random(2)):
        self.observation_space, self._show = space, show
        self.steps = self.began = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.began = self.steps
        return self._show(self), {}

    def step(self, action):
        self.steps += 1
        return self._show(self), 1.0, self.steps - self.began == 5, False, {}


class FourValues(Shows):
    def step(self, action):
        return *super().step(action)[:3], {}


class NoInfo(Shows):
    def reset(self, **keywords):
        return super().reset(**keywords)[0]


class NoSeed(Shows):
    def reset(self):
        return super().reset()[0]


class SeedsNumPy(Shows):
    """Repeats when it is alone, and not beside a copy."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return self._show(self), {}


class OwnGenerator(Shows):
    """Seeded when it is made, and never again."""

    def __init__(self):
        self.generator = np.random.default_rng(9)
        super().__init__(show=lambda env: env.generator.random(2))


class OldSeed(OwnGenerator):
    def seed(self, seed):
        self.generator = np.random.default_rng(seed)


class HalfSeeded(OwnGenerator):
    """Only its second number, which is 0 or 1, ignores the seed."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        shown = np.array([self.np_random.random(), self.generator.integers(2)])
        self._show, self.began = lambda env: shown, self.steps
        return shown, {}


class HiddenPrize(OwnGenerator):
    """Only the reward of its 50th step does."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(2), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(2), self.generator.random() * (self.steps == 50), self.steps == 50, False, {}


class Cycles(Shows):
    """Goes through its levels in turn."""

    def __init__(self):
        super().__init__(spaces.Discrete(3), lambda env: env.steps // 5 % 3)


class ForgetsItsSeed(Shows):
    """Its episodes are longer than the checks, and each one without a seed draws from the system."""

    def reset(self, *, seed=None, options=None):
        return np.random.default_rng(seed).random(2), {}

    def step(self, action):
        return np.zeros(2), 0.0, False, False, {}


class RemembersAction(Shows):
    last = 0

    def __init__(self):
        super().__init__(show=lambda env: np.array([env.last, env.np_random.random()]))

    def step(self, action):
        self.last = action
        return super().step(action)


def plan(*envs):
    return make_plan(read_layers({"tasks": {"suite": "gymnasium", "envs": list(envs)}}))


def showing(space, observation):
    return lambda: Shows(space, lambda env: observation)


def rarely_global(env):
    return np.float32([0, random.random() if env.steps > 1000 or random.random() > 2 else 0])


def frozen_statistics():
    env = wrappers.NormalizeObservation(Shows())
    env.update_running_mean = False
    return env


ONLY = Shows()
FAULTY = [
    (showing(UNIT, np.float32([0, np.nan])), "NaN"),
    (showing(UNIT, np.zeros(3)), "has 3 numbers, and its space promises 2"),
    (showing(UNIT, None), "other than numbers"),
    (showing(spaces.Discrete(2), -1), r"-1 is not in Discrete\(2\)"),
    (showing(spaces.Discrete(2), 0.5), "does not fit the declared type"),
    (showing(spaces.MultiDiscrete([2, 3]), [2, 0]), r"\[2, 0\] is not in MultiDiscrete"),
    (showing(spaces.MultiBinary(2), [0, -1]), "is not in MultiBinary"),
    (showing(spaces.Dict(a=spaces.Tuple([spaces.Discrete(2, start=1)])), {"a": (0,)}), "0 is not in"),
    (showing(spaces.Dict(a=UNIT), {"b": 0}), "with the keys a"),
    (lambda: ONLY, "same object every time"),
    (lambda: wrappers.TimeLimit(ONLY, 3), "same object every time"),
    (lambda: Shows(show=lambda env: np.random.random(2)), "ignores its seed.*global generator"),
    (lambda: SeedsNumPy(show=lambda env: np.random.random(2)), "ignores its seed.*global generator"),
    (lambda: Shows(show=rarely_global), "ignores its seed.*global generator"),
    (lambda: Shows(show=lambda env: np.random.default_rng().random(2)), "generator that is not seeded"),
    *(
        (env, "every evaluation would play the same one")
        for env in (OwnGenerator, HalfSeeded, HiddenPrize, Cycles)
    ),
    (ForgetsItsSeed, "generator that is not seeded"),
    (FourValues, "old Gym API"),
    (lambda: wrappers.TimeLimit(FourValues(), 3), "old Gym API"),
    (NoInfo, "old Gym API"),
    (NoSeed, "old Gym API"),
    (lambda: wrappers.TimeLimit(wrappers.NormalizeReward(Shows()), 3), "NormalizeReward.*Remove"),
    (lambda: wrappers.NormalizeObservation(Shows()), "NormalizeObservation.*Remove"),
]
HARMLESS = [
    Shows,  # float64 in a float32 Box
    showing(UNIT, [1.05, 0]),
    showing(spaces.Discrete(2), np.array(1)),
    lambda: Shows(show=lambda env: np.full(2, 0 * random.random())),
    showing(spaces.Box(0, 255, (1,), np.uint8), [0.5]),
    frozen_statistics,
    lambda: wrappers.TransformReward(Shows(), lambda reward: np.array([reward])),
    OldSeed,
    RemembersAction,
    *("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "FrozenLake-v1", "Blackjack-v1"),
]


@pytest.mark.parametrize(("env", "message"), FAULTY)
def test_a_fault_is_refused_before_the_run_with_its_cause(env, message):
    with pytest.raises(BadInput, match=f"tasks.envs.1: .*{message}"):
        plan(Shows, env)


@pytest.mark.parametrize("env", HARMLESS)
def test_what_is_harmless_passes(env):
    assert plan(env).mask_bytes > 0


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (showing(UNIT, np.float32([800, 900])), "800 to 900, outside the declared 0 to 1"),
        (showing(spaces.Dict(a=spaces.Box(0, np.inf, (1,))), {"a": [-3.0]}), "outside the declared 0 to inf"),
    ],
)
def test_bounds_that_play_contradicts_bring_a_warning(env, words):
    (warning,) = find_warnings(plan(Shows, env))
    assert "tasks.envs.1" in warning and words in warning


def test_an_environment_with_the_old_seed_method_follows_the_seed_of_reset():
    env = make_suite(GymnasiumTasks(envs=reference_to(OldSeed))).environment(0)
    firsts = [env.reset(seed=seed)[0].tolist() for seed in (1, 2, 1)]
    assert firsts[0] == firsts[2] != firsts[1]


def test_a_state_outside_its_space_stops_a_run_however_late_it_comes():
    late = reference_to(lambda: Shows(spaces.Discrete(2), lambda env: -1 if env.steps == 301 else 0))
    env = make_suite(GymnasiumTasks(envs=late)).environment(0)
    env.reset()
    with pytest.raises(l2.BadInput, match="-1 is not in"):
        for _ in range(301):
            env.step(0)


def test_a_long_list_is_tried_briefly_and_plans_that_share_trials_try_it_once():
    made = []

    def counted(number):
        made.append(Shows())
        return made[-1]

    listed = [{"id": reference_to(counted), "kwargs": {"number": n % 512}, "floor": 0} for n in range(2048)]
    trials = Trials()
    for _ in range(2):
        trials.settled(GymnasiumTasks(envs=listed))
    assert len(made) == 1024
    assert sum(env.steps for env in made) < 128 * 1024


def test_results_that_exist_already_are_not_refused():
    tasks = GymnasiumTasks(envs=reference_to(lambda: wrappers.NormalizeObservation(Shows())))
    assert Trials(refuse=False).settled(tasks)[0].envs[0].floor == 5
