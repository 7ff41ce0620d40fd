"""The seam that every learner fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding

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
