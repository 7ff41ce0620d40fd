"""Faults in an environment that would corrupt a result without stopping the run.

Gymnasium's `check_env` is not used whole. It rejects much that is harmless, such as float64 observations in a
float32 Box, and it tries one copy, which cannot show what copies share.
"""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import data_equivalence

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted

# Of a Box's width. Simulated physics often overshoots its declared bounds a little.
OVERSHOOT = 0.1
# An environment that touches a global generator is tried for this long, since the draw may rarely matter.
_SUSPECT_STEPS = 4096

OLD_API = (
    "it follows the old Gym API. Subclass gymnasium.Env, let reset(self, *, seed=None, options=None) return "
    "(observation, info), and let step return (observation, reward, terminated, truncated, info)."
)
_OLD_API_ERRORS = re.compile(
    r"reset\(\) got an unexpected keyword argument '(seed|options)'|expected 5, got 4"
)
_ADDED_BY_MAKE = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker


def check_environment(make: Callable[[], gymnasium.Env], steps: int) -> None:
    """Plays two copies side by side, with one seed and the same random actions. Raises `BadInput`."""
    before = _global_generators()
    with closing(make()) as one, closing(make()) as other:
        if one.unwrapped is other.unwrapped:
            raise BadInput(
                "it returns the same object every time, so episodes that run side by side would disturb each "
                "other. Make a new environment in each call."
            )
        _check_wrappers(one)
        try:
            agree = _play_alike(one, other, steps)
            is_suspect = _global_generators() != before
            agree = agree and (not is_suspect or _play_alike(one, other, _SUSPECT_STEPS))
        except (TypeError, ValueError) as error:
            if _OLD_API_ERRORS.search(str(error)):
                raise BadInput(OLD_API) from error
            raise
    if not agree:
        cause = (
            "it draws from a global generator, such as `np.random` or `random`"
            if is_suspect
            else "it has a generator that is not seeded, or its copies share some state"
        )
        raise BadInput(
            f"it ignores its seed, so a run would not repeat: {cause}. Call super().reset(seed=seed) in "
            "reset, and draw only from self.np_random."
        )


class CheckedStates(gymnasium.Wrapper):
    """Checks discrete observations all through a run, because a one-hot row would take -1 for the last."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        _check_observation(self.observation_space, observation, bounded=False)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        if not result[2]:
            _check_observation(self.observation_space, result[0], bounded=False)
        return result


def with_checked_states(env: gymnasium.Env) -> gymnasium.Env:
    return env if isinstance(env.observation_space, spaces.Box) else CheckedStates(env)


def _layers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _check_wrappers(env: gymnasium.Env) -> None:
    for layer in _layers(env):
        if isinstance(layer, wrappers.NormalizeReward):
            raise BadInput(
                "NormalizeReward rescales rewards differently in each copy, so returns and the ICR would "
                "mean nothing. Remove the wrapper: the learner scales rewards itself."
            )
        if isinstance(layer, wrappers.NormalizeObservation) and layer.update_running_mean:
            raise BadInput(
                "NormalizeObservation keeps other statistics in each copy, so a mask would be evaluated and "
                "shared on inputs that it never saw. Remove the wrapper: the learner scales "
                "observations itself."
            )


def _global_generators() -> tuple[Any, ...]:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2:]


def _play_alike(one: gymnasium.Env, other: gymnasium.Env, steps: int) -> bool:
    # Some of Gymnasium's own leave their bounds, and a user could do nothing about it.
    is_stock = type(one.unwrapped).__module__.startswith("gymnasium.envs.")
    bounded = not is_stock or any(type(layer) not in _ADDED_BY_MAKE for layer in _layers(one))
    pairs = zip(_play(one, steps), _play(other, steps), strict=True)
    for (observation, reward, terminated, truncated), (seen, *outcome) in pairs:
        if not terminated:  # nothing acts on an episode's last observation, which may well be out of bounds
            _check_observation(one.observation_space, observation, bounded)
        is_alike = terminated or data_equivalence(observation, seen, exact=True)
        if not is_alike or [reward, terminated, truncated] != outcome:
            return False
    return True


def _play(env: gymnasium.Env, steps: int) -> Iterator[tuple[Any, str, bool, bool]]:
    """Each observation, with its reward as text, under which NaN equals itself, and how the step ended."""
    actions, ended = deepcopy(env.action_space), True
    actions.seed(0)
    for step in range(steps):
        if ended:
            begun = env.reset(seed=None if step else 0, options=None)
            if not (isinstance(begun, tuple) and len(begun) == 2 and isinstance(begun[1], dict)):
                raise BadInput(OLD_API)
            yield deepcopy(begun[0]), "", False, False
        observation, reward, terminated, truncated, _ = env.step(actions.sample())
        ended = bool(terminated or truncated)
        yield deepcopy(observation), repr(float(reward)), bool(terminated), bool(truncated)


def _check_observation(space: gymnasium.Space[Any], seen: Any, bounded: bool) -> None:
    if problem := _misfit(space, seen, bounded):
        raise BadInput(f"{problem}. Correct the observation, or observation_space.")


def _misfit(space: gymnasium.Space[Any], seen: Any, bounded: bool) -> str | None:
    if isinstance(space, spaces.Dict):
        if not isinstance(seen, dict) or not seen.keys() >= space.keys():
            return f"an observation must be a dict with the keys {', '.join(map(str, space.keys()))}"
        parts = [(part, seen[key]) for key, part in space.items()]
    elif isinstance(space, spaces.Tuple):
        if not isinstance(seen, tuple | list | np.ndarray) or len(seen) != len(space):
            return f"an observation must be a tuple of {counted(len(space), 'part')}"
        parts = list(zip(space, seen, strict=True))
    elif isinstance(space, spaces.Discrete) and isinstance(seen, int | np.integer):
        return None if space.start <= seen < space.start + space.n else f"{seen} is not in {space}"
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return _misfit_of_numbers(space, np.asarray(seen).ravel(), bounded)
    else:
        return None
    return next(filter(None, (_misfit(*part, bounded) for part in parts)), None)


def _misfit_of_numbers(space: Any, seen: np.ndarray, bounded: bool) -> str | None:
    if seen.dtype.kind not in "biuf":
        return f"an observation holds something other than numbers, and its space is {space}"
    if seen.size != (size := int(np.prod(space.shape))):
        return f"an observation has {counted(seen.size, 'number')}, and its space promises {size:,}"
    if not np.isfinite(seen).all():
        return "an observation holds NaN or ±inf"
    if space.dtype.kind != "f" and (seen.astype(space.dtype) != seen).any():
        odd = seen[seen.astype(space.dtype) != seen][0]
        return f"an observation of {odd:g} does not fit the declared type, {space.dtype}"
    if isinstance(space, spaces.Box):
        low, high = (np.ravel(bound).astype(np.float64) for bound in (space.low, space.high))
        slack = OVERSHOOT * np.where(np.isfinite(high - low), high - low, 1) + 1e-6 * np.abs(seen)
        outside = bounded & ((seen < low - slack) | (seen > high + slack))
        if not outside.any():
            return None
        declared = f"{low[outside].min():g} to {high[outside].max():g}"
        shown = f"{seen[outside].min():g} to {seen[outside].max():g}"
        return f"observations of {shown} lie outside the declared {declared}"
    first = np.ravel(getattr(space, "start", 0))
    count = np.ravel(space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2))
    is_inside = ((first <= seen) & (seen < first + count)).all()
    return None if is_inside else f"{seen.tolist() if space.shape else seen[0]} is not in {space}"
