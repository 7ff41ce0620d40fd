from contextlib import contextmanager

import pytest
import torch

from l2d2c_sim.learning import devices


class Graph:
    """As a CUDA graph, it keeps each launch with the very arrays that it had, and runs none at first."""

    replays = 0

    def __init__(self):
        self.launches = []

    def replay(self):
        Graph.replays += 1
        for run, arguments, options in self.launches:
            run(*arguments, **options)


@pytest.fixture
def gpu(monkeypatch):
    """The device cuda, on the CPU. New memory holds the worst numbers that it could."""
    interpreted = pytest.importorskip("triton.runtime.interpreter").InterpretedFunction
    empty, tensor = torch.empty, torch.tensor

    def spoilt(shape, dtype=torch.float32, device=None):
        return empty(shape, dtype=dtype).fill_(torch.nan if dtype.is_floating_point else 99)

    @contextmanager
    def capture(graph, capture_error_mode):
        run = interpreted.run
        with monkeypatch.context() as patch:
            patch.setattr(
                interpreted, "run", lambda *given, **more: graph.launches.append((run, given, more))
            )
            yield

    monkeypatch.setattr(
        torch, "empty", lambda *a, **k: (spoilt if k.get("device") == "cuda" else empty)(*a, **k)
    )
    monkeypatch.setattr(torch, "tensor", lambda data, **options: tensor(data, **options | {"device": "cpu"}))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(Graph, "replays", 0)
    monkeypatch.setattr(devices, "find_gpu", lambda: devices.Gpu("A GPU", 80 * 10**9))
    monkeypatch.setattr(devices.kernels(), "is_interpreted", lambda: False)
    return Graph
