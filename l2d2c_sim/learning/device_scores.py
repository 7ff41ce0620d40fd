"""Scores that stay on the GPU until something on the host reads them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from torch import Tensor


class DeviceScores(NDArrayOperatorsMixin):
    """Acts as the read-only array that it holds. The first reading copies that to the host."""

    __slots__ = ("_copy", "tensor")

    def __init__(self, tensor: "Tensor") -> None:
        self.tensor = tensor
        self._copy: np.ndarray | None = None

    def on_host(self) -> np.ndarray:
        if self._copy is None:
            self._copy = frozen(self.tensor.to("cpu", copy=True).numpy())
        return self._copy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.on_host(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(on_host, options["out"]))
        return getattr(ufunc, method)(*map(on_host, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.on_host(), name)

    def __getitem__(self, index: Any) -> Any:
        return self.on_host()[index]

    def __len__(self) -> int:
        return len(self.tensor)

    def __reduce__(self) -> Any:
        return self.on_host().__reduce__()


def on_host(value: Any) -> Any:
    """The array of scores that lie on the GPU. Anything else is left as it is."""
    return value.on_host() if type(value) is DeviceScores else value
