"""What the learners that do not learn have in common: a mask is its performance and the real mask's size."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.learning.sizes import encoded_size
from l2d2c_sim.scenario.schema import Scenario

_PERFORMANCE = struct.Struct("<d")


class StandIn:
    engine: str | None = None
    device = "cpu"
    inline = True
    statistics: tuple[str, ...] = ()

    def __init__(self, scenario: Scenario) -> None:
        self._tasks, self._hidden = scenario.tasks, scenario.learner.hidden

    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        return float(payload)

    def encode(self, payload: Any, encoding: Encoding) -> bytes:
        return _PERFORMANCE.pack(payload)

    def decode(self, data: bytes, encoding: Encoding) -> Any:
        return _PERFORMANCE.unpack_from(data)[0]

    def size(self, encoding: Encoding) -> int:
        return encoded_size(self._tasks, self._hidden, encoding)

    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        return {"performance": np.array([payload], dtype=np.float64)}


class Scripted(StandIn):
    """Performs as the scenario's script says."""

    def __init__(self, scenario: Scenario, script: dict[int, dict[int, list[float]]]) -> None:
        super().__init__(scenario)
        self._script = script

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [self._iterate(job) for job in jobs]

    def _iterate(self, job: Job) -> Outcome:
        lines = self._script.get(job.agent, {}).get(job.task, [0.0])
        performance = lines[min(job.practice, len(lines) - 1)]
        if job.mask is not None and (job.adopted or isinstance(job.mask.payload, _Floored)):
            floor = job.mask.performance if job.adopted else job.mask.payload.floor
            performance = _Floored(max(performance, floor))
            performance.floor = floor
        return Outcome(performance, float(performance), None)


class _Floored(float):
    """A performance that remembers the adopted one, below which it cannot fall."""

    floor: float
