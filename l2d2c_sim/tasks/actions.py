"""A task's action space, and how the network's choice becomes one of its actions."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Many environments write the largest float32 where they mean that there is no bound.
NO_BOUND = 1e30


class ActionSpace:
    """It holds plain numbers, so that a saved mask can act without its environment's code.

    `low` and `high` have the shape and type of an action, and both belong to the space.
    """

    def __init__(self, continuous: bool, low: ArrayLike, high: ArrayLike, dtype: str = "int64") -> None:
        self.continuous, self._type = continuous, np.dtype(dtype)
        self._low, self._high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        if self._low.shape != self._high.shape or not self._low.size or not (self._low <= self._high).all():
            raise ValueError("the bounds of its actions do not fit together")
        self.size = self._low.size
        # The options of each discrete part. Continuous actions have none.
        self.choices = () if continuous else tuple(int(n) for n in (self._high - self._low + 1).flat)
        self.outputs = 2 * self.size if continuous else sum(self.choices)  # of the policy head
        self._is_plain = not (continuous or self._low.ndim or self._low.any()) and self._type == np.int64
        # Where a bound is missing, −1 to 1 covers two units beside the other bound, or around 0.
        has_low, has_high = self._low > -NO_BOUND, self._high < NO_BOUND
        first = np.where(has_low, self._low, np.where(has_high, self._high - 2, -1))
        last = np.where(has_high, self._high, first + 2)
        self._middle, self._reach = (first + last) / 2, (last - first) / 2

    def action(self, chosen: Any) -> Any:
        """`chosen` has each part's option, counted from 0, or numbers for which −1 and 1 are the bounds."""
        action = self.actions(np.reshape(chosen, (1, -1)))[0, ...]
        return action if self.continuous or self._low.ndim else int(action)

    def actions(self, chosen: np.ndarray) -> np.ndarray:
        """Gives an action for each row. The parts that only a wider head has are left out."""
        if self._is_plain and chosen.ndim == 1 and chosen.dtype == np.int64:
            return chosen
        numbers = chosen.reshape(len(chosen), -1)[:, : self.size].reshape(len(chosen), *self._low.shape)
        if not self.continuous:
            return np.asarray(self._low + numbers, self._type)
        numbers = np.minimum(np.maximum(self._middle + self._reach * numbers, self._low), self._high)
        return np.asarray(numbers if self._type.kind == "f" else np.rint(numbers), self._type)

    def within(self, head: "ActionSpace") -> np.ndarray | None:
        """Which of the head's options it has, or which of its numbers. None if it has them all."""
        if self.continuous:
            offered = np.arange(head.size) < self.size
        else:  # a part that it lacks is left one option, so that nothing is drawn there
            parts = zip_longest(head.choices, self.choices, fillvalue=1)
            offered = np.concatenate([np.arange(options) < own for options, own in parts])
        return None if offered.all() else offered

    def saved(self) -> dict[str, Any]:
        """Gives the arguments that make it again, for JSON."""
        low, high = (bound.clip(-NO_BOUND, NO_BOUND).tolist() for bound in (self._low, self._high))
        return {"continuous": self.continuous, "low": low, "high": high, "dtype": self._type.name}

    def __str__(self) -> str:
        if self.continuous:
            return f"{self.size} continuous"
        return " × ".join(map(str, self.choices))


def one_of(count: int) -> ActionSpace:
    return ActionSpace(False, 0, count - 1)


def widest(offered: Sequence[ActionSpace]) -> ActionSpace:
    """The space of a policy head that serves them all. They are all continuous, or all discrete."""
    if offered[0].continuous:
        return max(offered, key=lambda space: space.size)
    choices = [max(part) for part in zip_longest(*(space.choices for space in offered), fillvalue=1)]
    if len(choices) == 1:
        return one_of(choices[0])
    return ActionSpace(False, np.zeros(len(choices)), np.array(choices) - 1)
