"""A game in many spaces and units. Each of four steps shows one of two cues, and the right answer pays 1."""

import gymnasium
import numpy as np
from gymnasium import spaces

ACTIONS = {
    "discrete": lambda: spaces.Discrete(2),
    "multi": lambda: spaces.MultiDiscrete([2, 3], start=[5, -1]),
    "binary": lambda: spaces.MultiBinary(2),
    "box": lambda: spaces.Box(np.float32([[10, -500]]), np.float32([[20, 0]])),
    "dict": lambda: spaces.Dict({"answer": spaces.Discrete(2)}),
}
RIGHT = {
    "discrete": lambda action, cue: action == cue,
    "multi": lambda action, cue: action.tolist() == [5 + cue, 1 - 2 * cue],
    "binary": lambda action, cue: action.tolist() == [cue, 1 - cue],
    "box": lambda action, cue: (action[0] > [15, -250]).tolist() == [cue, 1 - cue],
    "dict": lambda action, cue: action["answer"] == cue,
}


class Cued(gymnasium.Env):
    """The cue is one number, `plus` or `plus` + `times`, so telling them apart takes a threshold."""

    def __init__(self, actions="discrete", times=1, plus=0, pay=1, width=1):
        self.action_space, self._is_right = ACTIONS[actions](), RIGHT[actions]
        self.observation_space = spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self._times, self._plus, self._pay = times, plus, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self._pay * float(self._is_right(action, self._cue))
        self._steps += 1
        return self._show(), reward, self._steps == 4, False, {}

    def _show(self):
        self._cue = int(self.np_random.integers(2))
        return np.full(self.observation_space.shape, self._plus + self._times * self._cue, np.float32)
