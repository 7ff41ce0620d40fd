"""How observations of any space and size become rows of one length, which all tasks' masks can read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.tasks.actions import ActionSpace, one_of
from l2d2c_sim.tasks.measuring import ObservationPart

# Shorter sides are more likely those of a table, such as a few stacked vectors.
_LEAST_SIDE, _LEAST_GREY_SIDE = 5, 8


class RowShape(NamedTuple):
    """A row, before it is flattened. It has three axes if it is a picture, and otherwise one."""

    axes: tuple[int, ...]
    channels_last: bool = False

    @property
    def size(self) -> int:
        return prod(self.axes)

    @property
    def precision(self) -> type:
        """Rows wait in at least this type to be scaled. A picture's are long, and seldom need more."""
        return np.float32 if self.picture else np.float64

    @property
    def picture(self) -> tuple[int, int, int] | None:
        """Gives a picture's channels, height and width."""
        if len(self.axes) != 3:
            return None
        first, second, third = self.axes
        return (third, first, second) if self.channels_last else (first, second, third)

    def places_in(self, row: "RowShape") -> np.ndarray:
        """Where its numbers lie in a row that may be larger. The other places hold zeros."""
        if not row.picture:
            return np.arange(self.size)
        return np.arange(row.size).reshape(row.axes)[tuple(map(slice, self.axes))].ravel()


def shape_of(space: gymnasium.Space[Any]) -> RowShape:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        axes = space.shape[:3] if space.shape[3:] == (1,) else space.shape  # stacked grey frames
        is_even = not isinstance(space, spaces.Box) or (_is_even(space.low) and _is_even(space.high))
        if len(axes) == 2 and min(axes) >= _LEAST_GREY_SIDE and is_even:
            return RowShape((1, *axes))
        if len(axes) == 3:
            # Two equal sides are the height and the width. Otherwise the channels are the shorter end.
            first, second, third = axes
            last = first == second or (second != third and third <= first)
            if min(second, first if last else third) >= _LEAST_SIDE:
                return RowShape(axes, last)
    return RowShape((spaces.flatdim(space),))


def _is_even(bound: np.ndarray) -> bool:
    return bool(np.isfinite(bound).all() and bound.min() == bound.max())


def widest_row(shapes: Sequence[RowShape]) -> RowShape:
    """The row is a picture if all are pictures with their channels at the same end."""
    if all(shape.picture and shape.channels_last == shapes[0].channels_last for shape in shapes):
        return RowShape(
            tuple(map(max, zip(*(shape.axes for shape in shapes), strict=True))), shapes[0].channels_last
        )
    return RowShape((max(shape.size for shape in shapes),))


class Flat(gymnasium.Wrapper):
    """Observations as one new row, with discrete parts one-hot, and `Discrete` actions from 0.

    Numbers keep their precision: rounding to float32 before they are centred could lose all that varies.
    """

    def __init__(self, env: gymnasium.Env, row: RowShape | None = None) -> None:
        super().__init__(env)
        if read_actions(env.action_space) is None:
            raise BadInput(
                f"its actions are {env.action_space}. The built-in learners need Discrete, MultiDiscrete, "
                "MultiBinary or Box. Use Gymnasium's TransformAction, or a learner of your own."
            )
        self.flatten = flattener(env.observation_space)
        self.shape = shape_of(env.observation_space)
        self._size = (row or self.shape).size
        self._places = self.shape.places_in(row) if row and row.size > self.shape.size else None
        self._first_action: int | None = None
        if isinstance(env.action_space, spaces.Discrete):
            self._first_action = int(env.action_space.start)
            self.action_space = spaces.Discrete(int(env.action_space.n))
        boxes = (leaf.dtype for leaf in _leaves(env.observation_space) if isinstance(leaf, spaces.Box))
        kind: Any = np.result_type(np.float32, *boxes)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._size,), kind)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._row(observation), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        own = action if self._first_action is None else self._first_action + int(action)
        observation, reward, terminated, truncated, info = self.env.step(own)
        row = self._last_row(observation) if terminated else self._row(observation)
        return row, reward, terminated, truncated, info

    def _row(self, observation: Any) -> np.ndarray:
        numbers = self.flatten(observation)
        if self._places is None:
            return numbers
        row = np.zeros(self._size, numbers.dtype)
        row[self._places] = numbers
        return row

    def _last_row(self, observation: Any) -> np.ndarray:
        """Nothing acts on the observation after a termination, so it may be anything, even None."""
        with suppress(LookupError, TypeError, ValueError):
            return self._row(observation).reshape(self._size)
        return np.zeros(self._size, np.float32)


def flattener(space: gymnasium.Space[Any]) -> Callable[[Any], np.ndarray]:
    """This stands in for Gymnasium's `flatten`, which would round a Box's numbers to the declared type."""
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        parts = [(key, flattener(space[key])) for key in keys]  # type: ignore[index]
        return lambda seen: np.concatenate([flatten(seen[key]) for key, flatten in parts])
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return _numbers
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        one_hot = spaces.flatten.dispatch(type(space))  # once, and not at every step
        return lambda seen: np.asarray(
            one_hot(space, np.reshape(seen, space.shape or ()).astype(int)), np.float32
        )
    raise BadInput(
        "its observations are no fixed number of numbers. Use Box, Discrete, or a Dict or Tuple of "
        "them. For MiniGrid, write suite: minigrid."
    )


def _numbers(seen: Any) -> np.ndarray:
    numbers = np.asarray(seen)
    is_wide = numbers.itemsize > 2 and numbers.dtype != np.float32
    return numbers.astype(np.float64 if is_wide else np.float32, order="C").ravel()


def _leaves(space: gymnasium.Space[Any]) -> Iterator[gymnasium.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


def parts_of(space: gymnasium.Space[Any]) -> Iterator[ObservationPart]:
    """The parts come in the order in which they are flattened."""
    for leaf in _leaves(space):
        if isinstance(leaf, spaces.Box):
            bounds = leaf.low.astype(float).ravel(), leaf.high.astype(float).ravel()
            yield ObservationPart(leaf.low.size, bounds, shape_of(leaf).picture is not None)
        else:
            yield ObservationPart(spaces.flatdim(leaf), None)


def read_actions(space: gymnasium.Space[Any]) -> ActionSpace | None:
    """Gives None if the network has no head for the space. `Discrete` counts from 0, as in `Flat`."""
    if isinstance(space, spaces.Discrete):
        return one_of(int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return ActionSpace(False, space.start, space.start + space.nvec - 1, str(space.dtype))
    if isinstance(space, spaces.MultiBinary):
        return ActionSpace(False, np.zeros(space.shape), np.ones(space.shape), str(space.dtype))
    if isinstance(space, spaces.Box):
        return ActionSpace(True, space.low, space.high, str(space.dtype))
    return None
