"""A study's tables, made from its folder alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from l2d2c_sim.core.errors import suggest
from l2d2c_sim.core.files import not_a_link, write_atomically
from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.page.notebook import Reported
from l2d2c_sim.studies.comparing import Runs, compare
from l2d2c_sim.studies.folder import RUNS, run_folder
from l2d2c_sim.studies.manifest import Group, Manifest, Part, read_manifest
from l2d2c_sim.studies.measures import RunFigures, measure
from l2d2c_sim.studies.statistics import transfer

_MAIN_TABLES = ("results", "comparison")
_FIGURE_TABLES = (
    "scores",
    "icr",
    "training",
    "pa",
    "peak_pa",
    "levels",
    "times",
    "messages",
    "return_against_bytes",
    "single_runs",
)
# A spreadsheet would run text that starts so as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_VARIED = "vary."
# `best_return` may be rounded, or one figure for tasks that differ a little.
_BEST_RETURN_SLACK = 1.05


@dataclass(repr=False)
class Study(Reported):
    """A study's results, and the figures of its report."""

    folder: Path
    """The study's files are in this folder."""
    manifest: Manifest
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Each CSV file is here as a DataFrame, by name."""
    problems: list[str] = field(default_factory=list)
    """Each run that failed, is unfinished or broke an expectation has a sentence."""
    warnings: list[str] = field(default_factory=list)
    """Each sentence names something that may mislead."""

    def __repr__(self) -> str:
        return f"<Study of {counted(len(self.results), 'run')}, in {self.folder}>"

    @property
    def about(self) -> dict[str, Any]:
        """This is what the report needs beside the tables."""
        return dict(
            msgspec.to_builtins(self.manifest) | {"problems": self.problems, "warnings": self.warnings}
        )

    @property
    def results(self) -> pd.DataFrame:
        """Each run has a row."""
        return self.tables["results"]

    @property
    def comparison(self) -> pd.DataFrame:
        """Each group has a row for each figure."""
        return self.tables["comparison"]


def analyse(folder: Path) -> Study:
    manifest = read_manifest(folder)
    study = Study(folder.absolute(), manifest, warnings=list(manifest.warnings))
    pieces: dict[str, list[pd.DataFrame]] = defaultdict(list)
    rows: list[dict[str, Any]] = []
    for part in manifest.parts:
        _add_part(study, part, rows, pieces)
    varied = list(dict.fromkeys(name for part in manifest.parts for name in part.groups[0].values))
    _fill_counts(rows, ("events.",))  # Measures stay empty in a group whose protocol may not have them.
    study.tables = {"results": _frame(rows)} | {
        name: pd.concat(frames, ignore_index=True) for name, frames in pieces.items()
    }
    study.tables.setdefault("comparison", pd.DataFrame(columns=["part", "group", "learner", "metric"]))
    _add_excerpts(study.tables)
    taken = {column for table in study.tables.values() for column in table}
    first = ["part", "group", "arm", *(_VARIED + name for name in varied)]
    for name, table in study.tables.items():
        table = table[[*(key for key in first if key in table), *(key for key in table if key not in first)]]
        study.tables[name] = table.rename(columns={_VARIED + key: key for key in varied if key not in taken})
    return study


def write_tables(study: Study) -> None:
    not_a_link(study.folder / "figures").mkdir(exist_ok=True)
    for name in (*_MAIN_TABLES, *_FIGURE_TABLES):
        path = study.folder / ("" if name in _MAIN_TABLES else "figures") / f"{name}.csv"
        if name not in study.tables:
            path.unlink(missing_ok=True)  # of an earlier form of the study
            continue
        table = study.tables[name].rename(columns=_as_text)
        for column in table.select_dtypes(exclude=["number", "bool"]):
            table[column] = pd.Series([_as_text(value) for value in table[column]], table.index, object)
        write_atomically(path, table.to_csv(index=False, lineterminator="\r\n"))


def _add_part(
    study: Study, part: Part, rows: list[dict[str, Any]], pieces: dict[str, list[pd.DataFrame]]
) -> None:
    @lru_cache(maxsize=8)  # a baseline is read once for the groups near it, and the rest are let go
    def finished(index: int) -> dict[int, RunFigures]:
        group = part.groups[index]
        folders = {seed: run_folder(study.folder, run) for seed, run in group.runs.items()}
        runs = {seed: measure(run, group, part) for seed, run in folders.items() if run.is_dir()}
        events = [name for name in part.show if name.startswith("events.")]
        _fill_counts([run.figures for run in runs.values()], ("measures.", "events."), events)
        _add_transfer(
            runs,
            {} if group.baseline is None else runs if group.baseline == index else finished(group.baseline),
        )
        return runs

    known: set[str] = set()
    for index, group in enumerate(part.groups):
        runs = finished(index)
        names: dict[str, Any] = {"part": part.name, "group": group.label, "arm": group.arm}
        names |= {_VARIED + name: value for name, value in group.values.items()}
        title = group.label if len(study.manifest.parts) == 1 else f"{part.name}: {group.label}"
        rows += [names | _result(study, title, group, seed, runs.get(seed)) for seed in group.runs]
        if not runs:
            continue
        one = next(iter(runs.values()))
        known |= one.figures.keys()
        seed = next((seed for seed, run in runs.items() if run.warnings), next(iter(runs)))
        for text in runs[seed].warnings:  # One run's counts must not pass for the group's.
            is_common = all(text in run.warnings for run in runs.values())
            study.warnings.append(f"{title}: {text}" if is_common else f"{title}, seed {seed}: {text}")
        against = None if group.baseline in (None, index) else part.groups[group.baseline or 0]
        names |= {"learner": group.learner, "baseline": against and against.label}
        names["baseline_learner"] = against and against.learner
        baseline = None
        if group.baseline is not None:
            baseline = finished(group.baseline)
        elif any(other.baseline is not None for other in part.groups):
            baseline = {}
            study.warnings.append(f"{title}: its baseline is excluded, so it is compared with nothing.")
        if baseline and _lengths_differ(group, runs, baseline):
            study.warnings.append(
                f"{title}: its runs and the baseline's differ in length, so their mean ICRs cover different "
                "times. Give metrics.window an end."
            )
        if doubt := _doubt_of_scale(runs):
            study.warnings.append(f"{title}: {doubt}")
        for name, table in compare(part, runs, baseline):
            pieces[name].append(pd.concat([pd.DataFrame(names, table.index, dtype=object), table], axis=1))
    for name in part.show:
        if known and name not in known:
            study.warnings.append(
                f"metrics.show: no run of '{part.name}' has '{name}'. {suggest(name, known)}"
            )


def _fill_counts(rows: list[dict[str, Any]], families: tuple[str, ...], also: Sequence[str] = ()) -> None:
    """A summary leaves out the events and measures that never came. Where another row has one, it is 0."""
    names = dict.fromkeys([*(name for row in rows for name in row if name.startswith(families)), *also])
    for row in rows:
        for name in names if row.get("format", 0) >= 4 else ():
            is_mean = name.startswith("measures.") and name.endswith(".mean")
            row.setdefault(name, None if is_mean else 0)


def _add_transfer(runs: Runs, baseline: Runs) -> None:
    for seed, run in runs.items():
        own = run.figures["first_slot_score"]
        theirs = baseline[seed].figures["first_slot_score"] if seed in baseline else None
        run.figures["transfer"] = None if own is None or theirs is None else transfer(own, theirs)


def _doubt_of_scale(runs: Runs) -> str | None:
    """Say why the figures that need a floor or a best return are left out, or may mislead."""
    if any(math.isnan(run.floor) for run in runs.values()):
        return (
            "levels, PA, TA, transfer and ratios of returns are left out. Release 0.1 took 0 for the "
            "worst return, and these returns go below it. Run the study again."
        )
    one = next(iter(runs.values()))
    floor, best = (icr / one.figures["tasks"] for icr in (one.floor, one.best))
    if math.isnan(best):
        return (
            "levels, TA and transfer are left out, and scores are plain returns, because no best return is "
            "known. State metrics.best_return, or `best` for each of tasks.envs."
        )
    if best <= floor:
        return (
            f"levels, TA and transfer are left out, because metrics.best_return, {best:g}, is not above "
            f"the floor, {floor:.4g} a task."
        )
    peaks = (icr.values.max() for run in runs.values() for icr in run.icr.values())
    highest = max(peaks, default=-math.inf) / one.figures["tasks"]
    if highest - floor > (best - floor) * _BEST_RETURN_SLACK:
        return (
            f"its ICR reaches {highest:.4g} a task, but levels, scores and transfer take {best:g} as "
            "the best. Set metrics.best_return."
        )
    return None


def _lengths_differ(group: Group, runs: Runs, baseline: Runs) -> bool:
    is_open = group.window_s is None or group.window_s[1] is None
    has_mean = any(icr.has_course for run in runs.values() for icr in run.icr.values())
    return (
        is_open
        and has_mean
        and not all(
            math.isclose(runs[seed].figures["sim_time_s"], baseline[seed].figures["sim_time_s"], rel_tol=0.05)
            for seed in runs.keys() & baseline.keys()
        )
    )


def _result(study: Study, title: str, group: Group, seed: int, run: RunFigures | None) -> dict[str, Any]:
    error = None if run else study.manifest.failures.get(group.runs[seed])
    row = {
        "seed": seed,
        "learner": group.learner,
        "status": "failed" if error else "unfinished",
        "run": f"{RUNS}/{group.runs[seed]}",
        "error": error,
        "overruled": "; ".join(f"{key}={value}" for key, value in group.overruled.items()),
    }
    if run is None:
        study.problems.append(f"{title}, seed {seed}: {f'failed: {error}' if error else 'unfinished.'}")
        return row
    for unmet in run.unmet:
        study.problems.append(
            f"{title}, seed {seed}: expected {unmet['name']} {unmet['expected']}, and got {unmet['actual']}."
        )
    return row | run.figures


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Whole numbers stay whole in a column that some rows lack."""
    frame = pd.DataFrame(rows, dtype=object)
    columns = {}
    for name, column in frame.items():
        gapped = column.isna().any() and pd.api.types.infer_dtype(column) == "integer"
        columns[name] = column.astype("Int64") if gapped else column.infer_objects()
    return pd.DataFrame(columns)


def _add_excerpts(tables: dict[str, pd.DataFrame]) -> None:
    """Add the parts of the comparison that the report has a table or a figure for."""
    comparison = tables["comparison"]
    if comparison.empty:
        return
    metric = comparison["metric"]
    sent = metric[metric.str.startswith("window.per_agent.") & (comparison["mean"] > 0)]
    tables["messages"] = comparison[metric.isin(sent)].reset_index(drop=True)
    plotted = ["window.mean_training_return", "window.bytes_per_agent", "window.control_bytes_per_agent"]
    tables["return_against_bytes"] = comparison[metric.isin(plotted)].reset_index(drop=True)


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
