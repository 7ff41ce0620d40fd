"""Moving jobs' arrays into their seats of a batch on the device, and back."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Seats(NamedTuple):
    taken: list[int]  # by job
    width: int
    device: torch.device

    def fill(self, items: Iterable[Any]) -> Tensor:
        """From an array or tensor for each job. Empty seats repeat the first job."""
        given = dict(zip(self.taken, items, strict=True))
        rows = [given.get(seat, given[self.taken[0]]) for seat in range(self.width)]
        # PyTorch's own memory is always aligned alike, which NumPy's is not.
        return (
            torch.stack(rows)
            if isinstance(rows[0], Tensor)
            else torch.tensor(np.stack(rows), device=self.device)
        )

    def read(self, batch: Tensor) -> np.ndarray:
        return batch[self.taken].cpu().numpy()

    def read_into(self, arrays: Sequence[np.ndarray], batch: Tensor) -> None:
        for array, row in zip(arrays, self.read(batch), strict=True):
            array[:] = row
