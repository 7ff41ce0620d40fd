"""Faults in an environment that would corrupt a result without stopping the run.

Gymnasium's `check_env` is not used whole. It rejects much that is harmless, such as float64 observations in a
float32 Box, and it tries one copy, which cannot show what copies share.
"""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import data_equivalence

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted
from l2d2c_sim.tasks.copies import as_number
from l2d2c_sim.tasks.measuring import contradicts

# An environment that touches a global generator is tried for this long, since the draw may rarely matter.
_SUSPECT_STEPS = 4096
# Episodes that are played again from one seed, and how many of their first observations are compared.
_REPLAYS, _OPENING = 12, 4
_NUMERIC = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary

OLD_API = (
    "it follows the old Gym API. Subclass gymnasium.Env, let reset(self, *, seed=None, options=None) return "
    "(observation, info), and let step return (observation, reward, terminated, truncated, info)."
)
_OLD_API_ERRORS = re.compile(
    r"reset\(\) got an unexpected keyword argument '(seed|options)'|expected 5, got 4"
)
_ADDED_BY_MAKE = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker


def check_environment(make: Callable[[], gymnasium.Env], steps: int, needs_seeds: bool = True) -> str | None:
    """Plays two copies side by side, with one seed and the same random actions.

    It raises `BadInput` for a fault, and gives the end of a warning for bounds that do not hold.
    """
    before, strays = _global_generators(), _Strays()
    with closing(make()) as one, closing(make()) as other:
        if one.unwrapped is other.unwrapped:
            raise BadInput(
                "it returns the same object every time, so episodes that run side by side would disturb each "
                "other. Make a new environment in each call."
            )
        _check_wrappers(one)
        try:
            agree = _play_alike(one, other, steps, strays)
            is_suspect = _global_generators() != before
            agree = agree and (not is_suspect or _play_alike(one, other, _SUSPECT_STEPS, strays))
        except (TypeError, ValueError) as error:
            if _OLD_API_ERRORS.search(str(error)):
                raise BadInput(OLD_API) from error
            raise
        if agree and needs_seeds and _outlasts_seeds(make, one, steps):
            raise BadInput(
                "its episodes do not follow from reset(seed), so every evaluation would play the same one. "
                "It has a generator that is seeded only once, or it carries something from one episode to "
                "the next. Call super().reset(seed=seed) in reset, and draw only from self.np_random."
            )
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
    return strays.warning()


class _Strays:
    """The least and the most of the observations that lie outside their Box, and of those bounds."""

    def __init__(self) -> None:
        self._found: list[tuple[float, float, float, float]] = []

    def add(self, space: gymnasium.Space[Any], seen: Any) -> None:
        for part, numbers in _pieces(space, seen):
            if isinstance(part, spaces.Box):
                low, high, values = (np.ravel(each).astype(float) for each in (part.low, part.high, numbers))
                if (out := contradicts(low, high, values)).any():
                    self._found.append(
                        (values[out].min(), values[out].max(), low[out].min(), high[out].max())
                    )

    def warning(self) -> str | None:
        if not self._found:
            return None
        (least, _, low, _), (_, most, _, high) = np.min(self._found, axis=0), np.max(self._found, axis=0)
        return (
            f"gave observations of {least:.3g} to {most:.3g}, outside the declared {low:g} to {high:g}. "
            "Those bounds are not used."
        )


def _pieces(space: gymnasium.Space[Any], seen: Any) -> Iterator[tuple[gymnasium.Space[Any], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _pieces(space[key], seen[key])  # type: ignore[index]
    else:
        yield space, seen


def _outlasts_seeds(make: Callable[[], gymnasium.Env], used: gymnasium.Env, steps: int) -> bool:
    """Whether some number changes from one episode to the next under one seed, and no seed changes it."""
    space, count = deepcopy(used.action_space), min(_REPLAYS, 2 + steps // 24)
    space.seed(0)
    action = cache(lambda step: space.sample())
    _opening(used, 0, action, steps)  # a last action, say, may linger for one episode without harm
    replays: list[dict[tuple[int, int], np.ndarray]] = []
    left = 3 * steps
    while len(replays) < count and left > 0:
        replays.append(_opening(used, 0, action, steps))
        left -= sum(place == -1 for _, place in replays[-1])
    changes = {
        key
        for replay in replays[1:]
        for key, numbers in replay.items()
        if key in replays[0] and not np.allclose(numbers - replays[0][key], 0)
    }
    if not changes:
        return False
    fresh = []
    for seed in range(_REPLAYS):
        with closing(make()) as env:
            fresh.append(_opening(env, seed, action, steps))
    for key in changes.intersection(*fresh):
        by_episode = np.ptp([replay[key] for replay in replays if key in replay], axis=0)
        if ((by_episode > 1e-8) & (np.ptp([each[key] for each in fresh], axis=0) == 0)).any():
            return True
    return False


def _opening(
    env: gymnasium.Env, seed: int, action: Callable[[int], Any], steps: int
) -> dict[tuple[int, int], np.ndarray]:
    """One episode's first observations and its rewards, by step and by part. A reward is part −1."""
    observation, numbers = env.reset(seed=seed, options=None)[0], {}
    for step in range(steps):
        for place, (part, seen) in enumerate(
            _pieces(env.observation_space, observation) if step < _OPENING else ()
        ):
            if isinstance(part, _NUMERIC):
                numbers[step, place] = np.array(seen, float).ravel()
        observation, reward, terminated, truncated, _ = env.step(deepcopy(action(step)))
        numbers[step, -1] = np.array([as_number(reward)])
        if terminated or truncated:
            break
    return numbers


class CheckedStates(gymnasium.Wrapper):
    """Checks discrete observations all through a run, because a one-hot row would take -1 for the last."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        _check_observation(self.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        if not result[2]:
            _check_observation(self.observation_space, result[0])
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


def _play_alike(one: gymnasium.Env, other: gymnasium.Env, steps: int, strays: _Strays) -> bool:
    # Some of Gymnasium's own leave their bounds, and a user could do nothing about it.
    is_stock = type(one.unwrapped).__module__.startswith("gymnasium.envs.")
    bounded = not is_stock or any(type(layer) not in _ADDED_BY_MAKE for layer in _layers(one))
    pairs = zip(_play(one, steps), _play(other, steps), strict=True)
    for (observation, reward, terminated, truncated), (seen, *outcome) in pairs:
        if not terminated:  # nothing acts on an episode's last observation, which may well be out of bounds
            _check_observation(one.observation_space, observation)
            if bounded:
                strays.add(one.observation_space, observation)
        is_alike = terminated or data_equivalence(observation, seen, exact=True)
        if not is_alike or [reward, terminated, truncated] != outcome:
            return False
    return True


def _play(env: gymnasium.Env, steps: int) -> Iterator[tuple[Any, str, bool, bool]]:
    """Each observation, with its reward as text, under which NaN equals itself, and how the step ended."""
    actions, ended = deepcopy(env.action_space), True
    actions.seed(0)
    for step in range(steps):
        if ended or step == steps // 2:  # a reset without a seed is tried however long the episodes are
            begun = env.reset(seed=None if step else 0, options=None)
            if not (isinstance(begun, tuple) and len(begun) == 2 and isinstance(begun[1], dict)):
                raise BadInput(OLD_API)
            yield deepcopy(begun[0]), "", False, False
        observation, reward, terminated, truncated, _ = env.step(actions.sample())
        ended = bool(terminated or truncated)
        yield deepcopy(observation), repr(as_number(reward)), bool(terminated), bool(truncated)


def _check_observation(space: gymnasium.Space[Any], seen: Any) -> None:
    if problem := _misfit(space, seen):
        raise BadInput(f"{problem}. Correct the observation, or observation_space.")


def _misfit(space: gymnasium.Space[Any], seen: Any) -> str | None:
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
    elif isinstance(space, _NUMERIC):
        return _misfit_of_numbers(space, np.asarray(seen).ravel())
    else:
        return None
    return next(filter(None, (_misfit(*part) for part in parts)), None)


def _misfit_of_numbers(space: Any, seen: np.ndarray) -> str | None:
    if seen.dtype.kind not in "biuf":
        return f"an observation holds something other than numbers, and its space is {space}"
    if seen.size != (size := int(np.prod(space.shape))):
        return f"an observation has {counted(seen.size, 'number')}, and its space promises {size:,}"
    if not np.isfinite(seen).all():
        return "an observation holds NaN or ±inf"
    if isinstance(space, spaces.Box):
        return None
    if (seen.astype(space.dtype) != seen).any():
        odd = seen[seen.astype(space.dtype) != seen][0]
        return f"an observation of {odd:g} does not fit the declared type, {space.dtype}"
    first = np.ravel(getattr(space, "start", 0))
    count = np.ravel(space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2))
    is_inside = ((first <= seen) & (seen < first + count)).all()
    return None if is_inside else f"{seen.tolist() if space.shape else seen[0]} is not in {space}"
