"""Uniformly random actions in an environment, the same on every machine."""

from collections.abc import Iterator
from math import fsum, isfinite
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadInput

# No episode begins after this many episodes or steps: about a third of the steps in one of the paper's slots.
EPISODES = 128
STEPS = 4096

_RESETS, _ACTIONS = Draws(0, "random play: resets"), Draws(0, "random play: actions")


class Step(NamedTuple):
    """An observation, and what a random action earned there."""

    observation: np.ndarray
    reward: float
    ended: bool


def random_steps(env: gymnasium.Env) -> Iterator[Step]:
    """Whole episodes, one after another. The environment must end them, and count its actions from 0."""
    actions, taken = spaces.flatdim(env.action_space), 0
    for episode in range(EPISODES):
        observation, ended = env.reset(seed=_RESETS.below(2**31, episode))[0], False
        while not ended:
            following, paid, terminated, truncated, _ = env.step(_ACTIONS.below(actions, taken))
            reward, ended = float(paid), bool(terminated or truncated)
            if not isfinite(reward):
                raise BadInput(f"it gave a reward of {reward} under random actions. Rewards must be finite.")
            yield Step(observation, reward, ended)
            observation, taken = following, taken + 1
        if taken >= STEPS:
            return


def mean_random_return(env: gymnasium.Env) -> float:
    rewards, episodes = [], 0
    for step in random_steps(env):
        rewards.append(step.reward)
        episodes += step.ended
    # The last digits depend on the machine's mathematical library.
    return float(f"{fsum(rewards) / episodes:.12g}")
