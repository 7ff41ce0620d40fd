"""The seam that every learner fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.scenario.schema import Scenario

if TYPE_CHECKING:
    import numpy as np


class Learner(Protocol):
    """Holds no state of any agent, and never changes a payload. Its methods may run on several threads."""

    engine: str | None
    device: str
    inline: bool  # so quick that a thread's round trip would cost more than the job
    statistics: tuple[str, ...]  # columns that it adds to the training table

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        """One iteration for each job. A result never depends on the other jobs."""

    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        """The mean return with sampled actions."""

    def encode(self, payload: Any, encoding: Encoding) -> bytes: ...

    def decode(self, data: bytes, encoding: Encoding) -> Any: ...

    def size(self, encoding: Encoding) -> int:
        """Bytes of an encoded mask. A stand-in gives those of the real one."""

    def tensors(self, payload: Any) -> dict[str, "np.ndarray"]:
        """What masks.safetensors holds of one mask."""


class CustomLearner:
    """A subclass adds `train`, `evaluate`, `encode`, `decode` and `size`, as `Learner` describes them."""

    engine: str | None = None
    device = "cpu"  # where it really runs
    inline = False
    statistics: tuple[str, ...] = ()

    def __init__(self, scenario: Scenario, device: str) -> None:
        """`device` is what the user asked for: auto, cpu or cuda."""
        self.scenario = scenario
        self.settings: Any = scenario.learner

    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        learner: Any = self
        return {"encoded": np.frombuffer(learner.encode(payload, "scores"), np.uint8)}
