"""Replaying a function's thousands of small kernels as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UPS = 2


class Replayed:
    """The function gets tensors of the same shapes at every call, and may change only those."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._outputs: tuple[Tensor, ...] = ()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The next call overwrites what this one gives."""
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        self._graph = self._graph or self._capture(inputs)
        for place, given in zip(self._inputs, inputs, strict=True):
            place.copy_(given)
        self._graph.replay()
        return self._outputs

    def _capture(self, inputs: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        self._inputs = [each.clone() for each in inputs]
        aside, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(_WARM_UPS):
                self._function(*self._inputs)
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(graph):
            self._outputs = self._function(*self._inputs)
        return graph
