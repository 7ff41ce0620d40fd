"""A batch's arrays on the device, launching kernels on them, and repeating launches as a CUDA graph."""

import gc
import inspect
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

_OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}  # Triton means to change its default for the second


class Launcher:
    """Holds named `values`, of which each kernel takes those that its parameters name.

    The first axis of an array is the job's seat. A *staged* array has a twin on the `host`, to fill or to
    read. Each copy between the two waits until it is done.
    """

    def __init__(self, device: str, seats: int) -> None:
        self.device, self.seats = device, seats
        self.values: dict[str, Any] = {}
        self.host: dict[str, np.ndarray] = {}
        self._pinned: dict[str, Tensor] = {}
        self._graphs: dict[Hashable, Callable[[], None]] = {}

    def allocate(self, dtype: torch.dtype, **shapes: list[int]) -> None:
        self._graphs.clear()  # they hold the addresses of the arrays that this may replace
        for name, shape in shapes.items():
            self.values[name] = torch.empty((self.seats, *shape), dtype=dtype, device=self.device)

    def stage(self, dtype: torch.dtype, **shapes: list[int]) -> None:
        self.allocate(dtype, **shapes)
        for name in shapes:
            twin = self.values[name]
            self._pinned[name] = torch.zeros(twin.shape, dtype=dtype, device="cpu", pin_memory=twin.is_cuda)
            self.host[name] = self._pinned[name].numpy()

    def send(self, seats: int, *names: str) -> None:
        for name in names:
            self.values[name][:seats].copy_(self._pinned[name][:seats])

    def fetch(self, seats: int, name: str) -> np.ndarray:
        self._pinned[name][:seats].copy_(self.values[name][:seats])
        return self.host[name][:seats]

    def launch(self, kernel: Any, grid: tuple[int, ...], **more: Any) -> None:
        values = self.values | more
        kernel[grid](*(values[name] for name in _parameters(kernel.fn)), **_OPTIONS)

    def repeat(self, key: Hashable, launches: Callable[[], None]) -> None:
        """Makes the launches, which must be the same for the same key."""
        if replay := self._graphs.get(key):
            replay()
        else:
            launches()  # this compiles them, which a capture must not
            self._graphs[key] = captured(launches) if self.device == "cuda" else launches


def captured(launches: Callable[[], None]) -> Callable[[], None]:
    """What replays the launches. Capturing them does not run them."""
    graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    gc.disable()  # freeing a graph or device memory would break the capture
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            launches()
    finally:
        if was_collecting:
            gc.enable()
    return graph.replay


@cache
def _parameters(function: Callable[..., None]) -> list[str]:
    return list(inspect.signature(function).parameters)
