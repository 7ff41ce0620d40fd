"""Uniformly random actions in an environment, the same on every machine."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from math import fsum, isfinite
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.tasks.copies import as_number
from l2d2c_sim.tasks.measuring import Tally
from l2d2c_sim.tasks.rows import read_actions

# No episode begins after this many episodes or steps: about a third of the steps in one of the paper's slots.
EPISODES = 128
STEPS = 4096

_RESETS, _ACTIONS = Draws(0, "random play: resets"), Draws(0, "random play: actions")


class RandomStep(NamedTuple):
    """An observation, and what a random action earned there."""

    observation: Any
    reward: float
    ended: bool
    terminated: bool


def _random_actions(space: gymnasium.Space[Any]) -> Callable[[int], Any]:
    """Gives a function from a step's number to its action."""
    if isinstance(space, spaces.Discrete):
        count, first = int(space.n), int(space.start)
        return lambda step: first + _ACTIONS.below(count, step)
    if (actions := read_actions(space)) is None:
        own = deepcopy(space)
        own.seed(0)
        return lambda step: own.sample()
    if actions.continuous:
        return lambda step: actions.action([2 * _ACTIONS.uniform(step, at) - 1 for at in range(actions.size)])
    return lambda step: actions.action([_ACTIONS.below(n, step, at) for at, n in enumerate(actions.choices)])


def random_steps(env: gymnasium.Env, episodes: int = EPISODES) -> Iterator[RandomStep]:
    """Plays whole episodes, one after another. The environment must end them."""
    draw, taken = _random_actions(env.action_space), 0
    for episode in range(episodes):
        observation, ended = env.reset(seed=_RESETS.below(2**31, episode))[0], False
        while not ended:
            following, paid, terminated, truncated, _ = env.step(draw(taken))
            reward, ended = as_number(paid), bool(terminated or truncated)
            if not isfinite(reward):
                raise BadInput(f"it gave a reward of {reward} under random actions. Rewards must be finite.")
            yield RandomStep(observation, reward, ended, bool(terminated))
            observation, taken = following, taken + 1
        if taken >= STEPS:
            return


def mean_random_return(env: gymnasium.Env, tally: Tally | None = None) -> float:
    """The steps are added to the `tally`, for which the observations must be flat."""
    rewards, episodes = [], 0
    for step in random_steps(env):
        rewards.append(step.reward)
        episodes += step.ended
        if tally:
            if not np.isfinite(step.observation).all():
                raise BadInput("it gave an observation that is not finite under random actions.")
            tally.add(*step)
    return mean_return(rewards, episodes)


def mean_return(rewards: Sequence[float], episodes: int) -> float:
    """It is rounded, because the last digits depend on the machine's mathematical library."""
    return float(f"{fsum(rewards) / episodes:.12g}")
