"""Environments with known answers."""

import gymnasium
import numpy as np
from gymnasium import spaces


def toy(name, **kwargs):
    """An entry of `tasks.envs`."""
    return {"id": f"{__file__}:{name}", "kwargs": kwargs}


class Guess(gymnasium.Env):
    """Repeating the shown bit, or its opposite if `contrary`, costs 1. Anything else costs 3."""

    action_space = spaces.Discrete(2, start=5)

    def __init__(self, contrary=False, nested=False, reward=None):
        self._contrary, self._nested, self._reward = contrary, nested, reward
        parts = {"bit": spaces.Discrete(2), "one": spaces.Box(0, 1, (1,))}
        self.observation_space = spaces.Dict(parts) if nested else parts["bit"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._show(), {}

    def step(self, action):
        self._steps += 1
        cost = 1 if action - 5 == self._bit ^ self._contrary else 3
        return self._show(), float(self._reward or -cost), False, self._steps == 4, {}

    def _show(self):
        self._bit = int(self.np_random.integers(2))
        return {"bit": self._bit, "one": np.ones(1, np.float32)} if self._nested else self._bit


class Shifted(Guess):
    """`Guess` with a constant added to each episode's return. Chance then earns `shift` − 8."""

    def __init__(self, shift=0, **settings):
        super().__init__(**settings)
        self._shift = shift

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward + self._shift * truncated, terminated, truncated, info


class Endless(gymnasium.Env):
    """Pays 1 a step, and never ends an episode, whatever limit it declares."""

    action_space = observation_space = spaces.Discrete(2)

    def __init__(self, declared=None):
        self._max_episode_steps = float(declared) if isinstance(declared, str) else declared

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


class _Deaf(gymnasium.Wrapper):
    def step(self, action):
        return *super().step(action)[:3], False, {}


def swallowed_limit():
    return _Deaf(gymnasium.wrappers.TimeLimit(Endless(), 5))


class Dazzling(Endless):
    """From its third step on, it shows a number that float32 cannot hold."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self._steps += 1
        return np.full(1, 1e100 * (self._steps > 2)), 0.0, False, self._steps == 8, {}


class Cue(gymnasium.Env):
    """An episode is one step, which pays for naming the cue. That is shown as `offset` + `step` × cue."""

    def __init__(self, offset=0, step=1, pay=1, shape=(1,), actions=2, declared="float64", tells=None):
        self._offset, self._step, self._pay, self._tells = offset, step, pay, tells
        self.observation_space = spaces.Box(-np.inf, np.inf, tuple(shape), np.dtype(declared).type)
        self.action_space = spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue = int(self.np_random.integers(2))
        return np.full(self.observation_space.shape, self._offset + self._step * self._cue, float), {}

    def step(self, action):
        assert self.action_space.contains(action)
        is_right = action == self._cue
        return None, float(self._pay * is_right), True, False, {self._tells: is_right} if self._tells else {}


class Count(gymnasium.Env):
    """Shows the number of steps taken, and pays it. It says `success` only at the second, after action 1."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, length=3, terminates=False):
        self._length, self._terminates, self._shown = length, terminates, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self._shown[0] = 0
        return self._shown, {}  # always the same array

    def step(self, action):
        self._shown += 1
        steps = int(self._shown[0])
        ends, info = steps == self._length, {"success": float(steps == 2 and action == 1)}
        return self._shown, steps, ends and self._terminates, ends and not self._terminates, info


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, add=1, times=1):
        super().__init__(env)
        self._add, self._times = add, times

    def reward(self, reward):
        return reward * self._times + self._add
