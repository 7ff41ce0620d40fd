"""The learners that do not learn. A mask is its performance, with the real mask's size on the network."""

import struct
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Encoding, Job, Outcome
from l2d2c_sim.core.wording import counted
from l2d2c_sim.learning.backbone import backbone_of
from l2d2c_sim.learning.encodings import encoded_size
from l2d2c_sim.learning.fit import Situation, read_fit
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.scenario.bundled import BUNDLED_FIT
from l2d2c_sim.scenario.consistency import check_range
from l2d2c_sim.scenario.fields import Section, Whole
from l2d2c_sim.scenario.learners import MaskSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import CTGraphTasks

_PERFORMANCE = struct.Struct("<d")


class StandIn(Learner):
    """A learner whose payload is the return that it would earn."""

    inline = True
    learns = False
    may_use_gpu = False
    was_edited = False  # A protocol has made a payload of its own. Its agent then says so, and clears this.

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [self._iterate(job) for job in jobs]

    @abstractmethod
    def _iterate(self, job: Job) -> Outcome: ...

    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        return float(payload)

    def play(self, payload: Any, task: int, episodes: int, seed: int) -> tuple[float, int]:
        if isinstance(tasks := self.scenario.tasks, CTGraphTasks):
            faultless = 2 * tasks.goal_of(task).depth + 3
            return float(payload), episodes * faultless
        return super().play(payload, task, episodes, seed)

    def encode(self, payload: Any, encoding: Encoding) -> bytes:
        return _PERFORMANCE.pack(payload)

    def decode(self, data: bytes, encoding: Encoding) -> Any:
        return _PERFORMANCE.unpack_from(data)[0]

    def size(self, encoding: Encoding) -> int:
        return encoded_size(backbone_of(self.scenario.tasks, self.settings), encoding)

    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        return {"performance": np.array([payload], dtype=np.float64)}

    def untrained(self, task: int) -> float:
        return self.floors[task]

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> float:
        self.was_edited = True
        return float(tensors["performance"][0])


class Scripted(StandIn):
    """Performs as the scenario's script says."""

    class Settings(Section):
        script: dict[Whole, dict[Whole, Annotated[list[float], Field(min_length=1)]]] = Field({})

    def __init__(self, scenario: Scenario, device: str) -> None:
        super().__init__(scenario, device)
        check_range("learner.script", self.settings.script, scenario.agents.count, "agent")
        for agent, by_task in self.settings.script.items():
            check_range(f"learner.script.{agent}", by_task, scenario.tasks.total, "task")

    def _iterate(self, job: Job) -> Outcome:
        lines = self.settings.script.get(job.agent, {}).get(job.task, [self.floors[job.task]])
        performance = lines[min(job.practice, len(lines) - 1)]
        if job.mask is not None and (job.adopted or isinstance(job.mask.payload, _AfterAdoption)):
            adopted = float(job.mask.payload) if job.adopted else job.mask.payload.adopted
            performance = _AfterAdoption(max(performance, adopted))
            performance.adopted = adopted
        return Outcome(performance, float(performance), None)


class _AfterAdoption(float):
    """A performance that remembers the adopted one, below which it cannot fall."""

    adopted: float


class Surrogate(StandIn):
    """For collectives too large to train: it draws each performance from what real learners did next.

    A job's state is the number of iterations since the optimiser would have been reset.
    """

    class Settings(MaskSettings):
        fit: Path = BUNDLED_FIT

    def __init__(self, scenario: Scenario, device: str) -> None:
        super().__init__(scenario, device)
        self._fit = read_fit(self.settings.fit)
        self._fit.check_bound(scenario)
        self._following: dict[tuple[str, int, int], list[float]] = {}

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        settings: Any = scenario.learner
        fitted = read_fit(settings.fit).learner()
        # A fit is data, so only the scenario may name code that is to run.
        if ":" in str(fitted["network"]) and ":" not in settings.network:
            problem = f"the surrogate was fitted with {fitted['network']}. Name that here too."
            raise BadSetting("learner.network", problem)
        return fitted

    def warnings(self) -> Iterator[str]:
        fit, per_slot = self._fit, self.scenario.iterations_per_slot
        if per_slot > fit.iterations_per_slot:
            yield (
                f"The surrogate was fitted on slots of {counted(fit.iterations_per_slot, 'iteration')}, "
                f"and these have "
                f"{per_slot}. Later iterations are drawn as the last fitted one."
            )
        if self.scenario.mask_encoding != fit.mask_encoding:
            yield (
                f"The surrogate was fitted with `{fit.mask_encoding}` masks. Another encoding changes the "
                "bytes here, and not the learning."
            )

    def _iterate(self, job: Job) -> Outcome:
        position, scale = job.state or 0, self._fit.scale(job.task)
        if job.mask is None:
            key = "new", position, 0
        else:
            key = (
                "adopted" if job.adopted else "own",
                position,
                bisect_right(self._fit.edges, scale.level_of(job.mask.payload)),
            )
        following = self._following.get(key)
        if following is None:
            following = self._following[key] = self._nearest(*key).following
        performance = scale.performance_at(following[job.seed * len(following) >> 64])
        return Outcome(performance, performance, min(position + 1, self._fit.iterations_per_slot - 1))

    def _nearest(self, origin: str, position: int, band: int) -> Situation:
        """Give the cell itself, or the most alike if the real runs never came there."""

        def distance(cell: Situation) -> tuple[int, int]:
            steps = 3 * abs(cell.band - band) + abs(cell.position - position) + 2 * (cell.origin != origin)
            # Nothing else is like a new mask, or like the first iteration after a reset.
            unlike = (cell.origin == "new") != (origin == "new") or (cell.position == 0) != (position == 0)
            return steps + 100 * unlike, -cell.seen

        return min(self._fit.cells, key=distance)
