"""A simulator of collective lifelong learning over real networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.version import VERSION as __version__

if TYPE_CHECKING:
    from l2d2c_sim.learning.policy import load_policy
    from l2d2c_sim.results.checks.diff import diff
    from l2d2c_sim.runs.api import run
    from l2d2c_sim.runs.result import Run, load
    from l2d2c_sim.studies.api import study

__all__ = ["BadInput", "Run", "__version__", "diff", "load", "load_policy", "run", "study"]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "run": "runs.api",
    "diff": "results.checks.diff",
    "load": "runs.result",
    "Run": "runs.result",
    "study": "studies.api",
    "load_policy": "learning.policy",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'l2d2c_sim' has no attribute '{name}'")
    return getattr(import_module(f"l2d2c_sim.{_HOMES[name]}"), name)
