"""One part of a study: its settings, its rows of each table, and its figures in words."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from l2d2c_sim.core.wording import learner_label, readable_bytes
from l2d2c_sim.report.headline import watch_name
from l2d2c_sim.report.page import MISSING

STAND_INS = ("surrogate", "scripted")

_NAMES = {
    "window.mean_training_return": "Training return",
    "window.return_per_agent_time": "Return per agent-time",
    "control_messages": "Control messages",
    "bytes_control": "Control bytes",
    "sim_time_s": "Simulated time (s)",
    "bytes_masks": "Mask bytes",
    "busiest_node_bytes": "Bytes of the busiest node",
    "query_to_mask_s.median": "Query to mask, median (s)",
    "query_to_mask_s.p95": "Query to mask, p95 (s)",
    "bytes_total": "All bytes",
    "messages.MTR.sent": "MTR sent",
    "final_icr": "Final ICR",
    "control_per_query": "Control messages a query",
    "window.control_bytes_per_agent": "Control bytes an agent",
    "window.bytes_per_agent": "All bytes an agent",
}


class StudyPart:
    """`settings` is the part's entry in study.json."""

    def __init__(self, number: int, settings: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> None:
        self.number, self.settings = number, settings
        self.name, self.groups = settings["name"], settings["groups"]
        self._tables = {name: table[table["part"] == self.name] for name, table in tables.items()}
        runs = self.rows("results").reindex(columns=["learner", "engine", "device"])
        self.learners = sorted(set(runs["learner"]))
        self.caution = any(learner in STAND_INS for learner in self.learners)
        ran = runs.dropna()
        made = pd.concat(
            [ran, runs[~runs["learner"].isin(ran["learner"])].astype(object).fillna("")]
        ).drop_duplicates()
        self.learner_labels = [learner_label(row) for row in made.to_dict("records")]

    @property
    def label(self) -> str:
        return f"Learner: {'; '.join(self.learner_labels if len(self.learners) < 3 else self.learners)}"

    @property
    def window(self) -> str:
        spans = {tuple(group["window_s"] or ()) for group in self.groups}
        if len(spans) > 1:
            return "each run’s window"
        start, end = spans.pop() or (0, None)
        if end is None:
            return f"the time from {start:,g} s on" if start else "the whole run"
        return f"the time from {start:,g} to {end:,g} s"

    def rows(self, table: str) -> pd.DataFrame:
        return self._tables.get(table, pd.DataFrame())

    def named(self, label: str) -> str:
        """Where learners are mixed, a stand-in says so wherever it appears."""
        learner = next(group["learner"] for group in self.groups if group["label"] == label)
        return f"{label} ({learner})" if len(self.learners) > 1 and learner in STAND_INS else label


def metric_name(metric: str) -> str:
    if metric.startswith("window.icr."):
        return f"Mean ICR, {watch_name(metric.removeprefix('window.icr.'))}"
    if metric.startswith("lifelong."):
        _, watch, name = metric.split(".")
        return f"{name.replace('_', ' ').capitalize()}, {watch_name(watch)}"
    return _NAMES.get(metric, metric.removeprefix("window.per_agent."))


def metric_format(metric: str) -> Callable[[float], str]:
    if "bytes" in metric:
        return readable_bytes
    return "{:.3f}".format if "return" in metric else plain


def plain(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def percent(value: float) -> str:
    return f"{value:.1%}"


def estimate(mean: float, high: float, show: Callable[[float], str] = plain, signed: bool = False) -> str:
    """A mean, with half its interval if it has one."""
    if pd.isna(mean):
        return MISSING
    sign = "+" if signed and mean > 0 else ""
    return f"{sign}{show(mean)}" + ("" if pd.isna(high) else f" ± {show(high - mean)}")
