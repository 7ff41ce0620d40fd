"""Environments with known answers."""

import gymnasium
import numpy as np
from gymnasium import spaces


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
