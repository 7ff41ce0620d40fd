"""The bytes that each node has sent, forwarded or received, in bins of time."""

from array import array
from collections.abc import Sequence

import numpy as np

from l2d2c_sim.core.time import SECOND

MAX_BINS, MIN_BINS = 256, 16
MAX_CELLS = 1_024_000  # bins times nodes


class Meter:
    """Its bins double in width whenever the run outgrows them, so its memory is bounded."""

    def __init__(self, nodes: int, width: int) -> None:
        self._nodes, self._width = nodes, width
        self._most = max(MIN_BINS, min(MAX_BINS, MAX_CELLS // nodes))
        self._control: list[array[int]] = []  # by bin, then node
        self._masks: list[array[int]] = []
        self._end = 0  # of the last bin

    def control_at(self, time: int) -> "array[int]":
        """Give the bin of that time, for the caller to add to."""
        if time >= self._end:
            self._reach(time)
        return self._control[time // self._width]

    def add(self, began: int, ended: int, nodes: Sequence[int], size: int, has_masks: bool) -> None:
        """The bytes are spread evenly over their time, or a slow transfer would seem a burst."""
        span = max(1, ended - began)
        self._reach(began + span - 1)
        bins, width = self._masks if has_masks else self._control, self._width
        first, before = began // width, 0
        ends = [*range((first + 1) * width - began, span, width), span]
        for row, end in zip(bins[first:], ends, strict=False):
            so_far = size * end // span
            part, before = so_far - before, so_far
            for node in nodes:
                row[node] += part

    def totals(self) -> tuple[list[int], list[int]]:
        """Give each node's control bytes, and its mask bytes."""
        control, masks = (self._grid(bins).sum(axis=0).tolist() for bins in (self._control, self._masks))
        return control, masks

    def columns(self) -> dict[str, np.ndarray]:
        """Give a row for each bin and node with any load."""
        control, masks = self._grid(self._control), self._grid(self._masks)
        index, node = np.nonzero(control | masks)
        return {
            "start_s": index * self._width / SECOND,
            "end_s": (index + 1) * self._width / SECOND,
            "node": node,
            "control_bytes": control[index, node],
            "mask_bytes": masks[index, node],
        }

    def _grid(self, bins: Sequence["array[int]"]) -> np.ndarray:
        return np.array(bins, np.int64).reshape(len(bins), self._nodes)

    def _reach(self, time: int) -> None:
        while time // self._width >= self._most:
            self._width *= 2
            for bins in self._control, self._masks:
                pairs = (self._grid(bins[at : at + 2]).sum(axis=0) for at in range(0, len(bins), 2))
                bins[:] = [array("q", pair.tobytes()) for pair in pairs]
        for bins in self._control, self._masks:
            while len(bins) <= time // self._width:
                bins.append(array("q", bytes(8 * self._nodes)))
        self._end = len(self._control) * self._width
