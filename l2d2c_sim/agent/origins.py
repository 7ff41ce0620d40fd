"""Which mask a bare payload came from, so that unwrapping a peer's mask does not let it skip a stage."""

import weakref
from collections.abc import Callable
from typing import Any

from l2d2c_sim.core.jobs import Handle, Mask

# A payload that cannot be referred to weakly, such as a tuple, is remembered until so many more have come.
MOST_KEPT = 256


class Origins:
    """It knows a payload by its identity, and does not keep an array alive."""

    def __init__(self) -> None:
        self._weak: dict[int, tuple[Callable[[], Any], Handle, float]] = {}
        self._kept: dict[int, Mask] = {}

    def add(self, mask: Mask) -> None:
        payload, weak = mask.payload, self._weak
        if payload is None or isinstance(payload, int | str):  # Unrelated code shares these objects.
            return
        key = id(payload)
        try:
            weak[key] = weakref.ref(payload, lambda _: weak.pop(key, None)), mask.handle, mask.performance
        except TypeError:
            self._kept[key] = mask
            if len(self._kept) > MOST_KEPT:
                del self._kept[next(iter(self._kept))]

    def mask_of(self, value: Any) -> Mask | None:
        """Give the mask of which this is the payload, or a view such as one layer."""
        for key in id(value), id(getattr(value, "base", None)):
            if known := self._weak.get(key):
                payload, handle, performance = known
                return Mask(handle, performance, payload())
        return self._kept.get(id(value))
