"""One part of a study: its settings, its rows of each table, and its figures in words."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from l2d2c_sim.core.wording import learner_label, readable_bytes
from l2d2c_sim.report.page.parts import MISSING
from l2d2c_sim.report.page.style import significant

STAND_INS = ("surrogate", "scripted")


class StudyPart:
    """`settings` is the part's entry in study.json. The names of its figures begin with `prefix`."""

    def __init__(self, prefix: str, settings: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> None:
        self.prefix, self.settings = prefix, settings
        self.name, self.groups = settings["name"], settings["groups"]
        self.uses_iqm = settings["aggregate"] == "iqm"
        self._learner_of = {group["label"]: group["learner"] for group in self.groups}
        self._tables = {name: table[table["part"] == self.name] for name, table in tables.items()}
        runs = self.rows("results").reindex(columns=["learner", "engine", "device"])
        self.learners = sorted(set(runs["learner"]))
        self.is_whole = bool((self.rows("results")["status"] == "complete").all())
        self.caution = not self.is_whole or any(learner in STAND_INS for learner in self.learners)
        ran = runs.dropna()
        made = pd.concat(
            [ran, runs[~runs["learner"].isin(ran["learner"])].astype(object).fillna("")]
        ).drop_duplicates()
        self.learner_labels = [learner_label(row) for row in made.to_dict("records")]

    @property
    def label(self) -> str:
        learners = "; ".join(self.learner_labels if len(self.learners) < 3 else self.learners)
        return f"{'' if self.is_whole else 'UNFINISHED STUDY. '}Learner: {learners}"

    @property
    def window(self) -> str:
        spans = {tuple(group["window_s"] or ()) for group in self.groups}
        if len(spans) > 1:
            return "each run’s window"
        start, end = spans.pop() or (0, None)
        if end is None:
            return f"the time from {start:,g} s on" if start else "the whole run"
        return f"the time from {start:,g} to {end:,g} s"

    @cached_property
    def evaluated_only_at_ends(self) -> set[str]:
        """These groups have no checkpoint between the start and the end of their runs."""
        if (icr := self.rows("icr")).empty:
            return set()
        return {label for label, times in icr.groupby("group")["time_s"] if times.nunique() <= 2}

    def rows(self, table: str) -> pd.DataFrame:
        return self._tables.get(table, pd.DataFrame())

    def named(self, label: str) -> str:
        """Where learners are mixed, a stand-in says so wherever it appears."""
        learner = self._learner_of[label]
        return f"{label} ({learner})" if len(self.learners) > 1 and learner in STAND_INS else label


def metric_format(metric: str) -> Callable[[float], str]:
    if metric.startswith("measures."):  # its unit is not known
        return significant
    if "bytes" in metric:
        return readable_bytes
    return "{:.3f}".format if re.search("return|score|success|^transfer", metric) else plain


def plain(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def percent(value: float) -> str:
    return f"{value:.1%}"


def estimate(
    value: float,
    high: float,
    show: Callable[[float], str] = plain,
    signed: bool = False,
    low: float | None = None,
) -> str:
    """A mean comes with half its interval. A bootstrap's is lopsided, so with `low` both ends are given."""
    if pd.isna(value):
        return MISSING
    text = f"{'+' if signed and value > 0 else ''}{show(value)}"
    if pd.isna(high):
        return text
    return f"{text} ± {show(high - value)}" if low is None else f"{text} [{show(low)}, {show(high)}]"
