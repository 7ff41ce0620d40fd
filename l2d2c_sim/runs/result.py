"""A run as users get it: its tables, and the figures that the report draws from them."""

from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Self

from l2d2c_sim.report.page.notebook import Reported
from l2d2c_sim.results.store import run as stored

if TYPE_CHECKING:
    from l2d2c_sim.report.page.parts import Page


class Run(stored.RunData, Reported):
    """A run's results. Each table is a DataFrame, which is read when it is first used."""

    @classmethod
    def of(cls, run: stored.RunData) -> Self:
        return cls(run.summary, run.folder, run._buffers, run._scenario)

    @cached_property
    def page(self) -> "Page":  # type: ignore[override]
        from l2d2c_sim.report.run.report import run_page

        return run_page(self)

    def _page_with(self, choices: dict[str, int | str]) -> "Page":
        from l2d2c_sim.report.run.report import run_page

        ids = {key: int(value) for key, value in choices.items() if isinstance(value, Integral)}
        return run_page(self, {key: ids[key] for key in ids.keys() & {"agent", "task", "node"}})


def load(folder: str | Path) -> Run:
    """Open a run folder. One that was stopped with Ctrl-C opens as far as it came, with a warning."""
    return Run.of(stored.load(folder))
