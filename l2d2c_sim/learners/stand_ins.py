"""The learners that do not learn. A mask is its performance, with the real mask's size on the network."""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.learners.backbone import encoded_size
from l2d2c_sim.learners.fit import Cell, Fit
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


class Surrogate(StandIn):
    """A job's state is the number of iterations since the optimiser would have been reset."""

    def __init__(self, scenario: Scenario, fit: Fit) -> None:
        super().__init__(scenario)
        self._fit = fit
        self._following: dict[tuple[str, int, int], list[float]] = {}

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [self._iterate(job) for job in jobs]

    def _iterate(self, job: Job) -> Outcome:
        position = job.state or 0
        if job.mask is None:
            key = "new", position, 0
        else:
            key = (
                "adopted" if job.adopted else "own",
                position,
                bisect_right(self._fit.edges, job.mask.performance),
            )
        following = self._following.get(key)
        if following is None:
            following = self._following[key] = self._nearest(*key).following
        performance = following[job.seed * len(following) >> 64]
        return Outcome(performance, performance, min(position + 1, self._fit.iterations_per_slot - 1))

    def _nearest(self, origin: str, position: int, band: int) -> Cell:
        """The cell itself, or the most alike if the real runs never came there."""

        def distance(cell: Cell) -> tuple[int, int]:
            steps = 3 * abs(cell.band - band) + abs(cell.position - position) + 2 * (cell.origin != origin)
            # Nothing else is like a new mask, or like the first iteration after a reset.
            unlike = (cell.origin == "new") != (origin == "new") or (cell.position == 0) != (position == 0)
            return steps + 100 * unlike, -cell.seen

        return min(self._fit.cells, key=distance)
