"""What a study reads from one run: its figures under dotted names, and its curves."""

import math
from collections.abc import Iterator
from heapq import merge
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.core.records import Note, Spent, Trained
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.results.metrics.agent_time import AgentTime
from l2d2c_sim.results.store.run import RunData, load
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.scenario.tasks import SUITES, GymnasiumTasks, TaskSettings
from l2d2c_sim.studies.cell import Receipt, damaged_file, read_receipt
from l2d2c_sim.studies.manifest import Group, Part
from l2d2c_sim.studies.statistics import Curve, above_floor
from l2d2c_sim.tasks.floors import bests_of

_NO_FIGURES = (
    "failures",
    "name",
    "overrides",
    "learns",
    "device_reason",
    "expectations",
    "warnings",
    "notes",
    "floors",
    "payload_kinds",
)
_TASKS: TypeAdapter[TaskSettings] = TypeAdapter(Annotated[TaskSettings, SUITES.validator])


class RunFigures(NamedTuple):
    """This is one run as a study sees it. A floor or a best that is not known is NaN."""

    figures: dict[str, Any]
    icr: dict[str, Curve]  # by watch
    training: pd.DataFrame  # by iteration: its slot, and the total and count of the agents' returns
    unmet: list[Verdict]
    warnings: list[str]
    floors: dict[str, float]  # for each figure that is a return, what random actions would make it
    best: float  # ICR
    has_own_units: bool  # its tasks are not the paper's, which pay from 0 to 1
    by_task: dict[str, np.ndarray]  # for each figure that is a mean over tasks, what it is the mean of

    @property
    def floor(self) -> float:
        """This is the ICR's floor."""
        return self.floors["final_icr"]

    @property
    def span(self) -> float:
        return self.best - self.floor

    def gain(self, watch: str) -> Curve:
        """Give the ICR above its floor."""
        times, values = self.icr[watch]
        return Curve(times, above_floor(values, self.floor))


def measure(folder: Path, group: Group, part: Part) -> RunFigures:
    if name := damaged_file(folder, (".json", ".parquet")):
        raise BadInput(
            f"{folder / name}: this is missing or damaged. The study's command with --resume runs it again."
        )
    run, receipt = load(folder), read_receipt(folder)
    assert receipt is not None
    summary = run.summary
    evaluation = run.table("evaluation")
    totals = evaluation.groupby(["watch", "time_s"])["mean_return"].sum()
    icr = {watch: Curve(totals[watch].index.to_numpy(), totals[watch].to_numpy()) for watch in group.watches}
    training = run.table("training", ["time_s", "agent", "slot", "iteration", "task", "mean_return"])
    unmet = run.broken
    figures = dict(_dotted({key: value for key, value in summary.items() if key not in _NO_FIGURES}))
    # Adversaries' messages are counted and their queries are not, so the two give no ratio.
    asked = None if summary["adversaries"] else summary.get("queries", {}).get("asked")
    figures["control_per_query"] = summary["control_messages"] / asked if asked else None
    figures["return_per_joule"] = _return_per_joule(run, training)
    window = group.window_s or (0.0, None)
    figures |= _dotted(_in_window(run, receipt, training, icr, window), "window.")
    figures["unmet_expectations"] = "; ".join(expectation["name"] for expectation in unmet)
    figures["warnings"] = " ".join(summary["warnings"])
    figures["learner"] = group.learner
    drawn = training if part.agent is None else training[training["agent"] == part.agent]
    course = drawn.groupby("iteration").agg(
        slot=("slot", "first"), total=("mean_return", "sum"), count=("mean_return", "size")
    )
    floors = _floors_of_figures(run, receipt, training, window)
    tasks, stated = _TASKS.validate_python(receipt.settings["tasks"]), part.best_return
    has_own_units = isinstance(tasks, GymnasiumTasks)
    if has_own_units and summary["version"].startswith("0.1."):
        # That release took 0 for the floor, and wrote down a best return of 1 when none was stated.
        stated = None if stated == 1 else stated
        if (training["mean_return"] < 0).any():
            floors = dict.fromkeys(floors, math.nan)
    bests = np.array(bests_of(tasks) if stated is None else [stated] * tasks.total, float)
    lows = np.array(summary["floors"], float) + (math.nan if math.isnan(floors["final_icr"]) else 0)
    spans = np.where(bests > lows, bests - lows, math.nan)
    figures["first_slot_score"] = _first_slot_score(training, lows, spans)
    by_task, is_scaled = {}, not np.isnan(spans).any()
    last = evaluation[evaluation["time_s"] == evaluation["time_s"].max()]
    for name, returns in _returns_by_task(last, training, group, window).items():
        by_task[name] = (returns - lows) / spans if is_scaled else returns
        floors[name] = 0.0 if is_scaled else float(lows.mean())
        figures[name] = _mean_of_known(by_task[name])
    if len(success := last.loc[last["watch"] == "collective", "success"]):
        by_task["success"] = success.to_numpy(float)
    return RunFigures(
        figures, icr, course, unmet, summary["warnings"], floors, math.fsum(bests), has_own_units, by_task
    )


def _return_per_joule(run: RunData, training: pd.DataFrame) -> float | None:
    """Returns count from their floors, or else wasting energy would pay where they are negative."""
    gains = training["mean_return"] - np.array(run.summary["floors"])[training["task"]]
    joules = run.summary["energy_j"]
    if joules and (adversaries := run.summary["adversaries"]):  # Their returns are not counted either.
        spent = run.table("energy", ["agent", *(f"{use}_j" for use in Spent._fields)]).groupby("agent").last()
        joules = math.fsum(spent.drop(adversaries, errors="ignore").to_numpy().flat)
    return math.fsum(gains) / joules if joules else None


def _scored_until(run: RunData, receipt: Receipt) -> float:
    """A run that empty batteries ended early is scored over all the time that it was meant to last."""
    summary = run.summary
    none_finished = summary["unfinished_agents"] == summary["agents"] - len(summary["adversaries"])
    ran_out = summary["events"].get("depleted") and none_finished
    return max(summary["sim_time_s"], seconds(receipt.planned_ns) if ran_out else 0)


def _first_slot_score(training: pd.DataFrame, floors: np.ndarray, spans: np.ndarray) -> float | None:
    """This is transfer's A: the mean, over agents and tasks, of the score in the first slot on the task."""
    is_first = training["slot"] == training.groupby(["agent", "task"])["slot"].transform("min")
    means = training[is_first].groupby(["agent", "task"])["mean_return"].mean()
    tasks = means.index.get_level_values("task")
    scores = (means.to_numpy() - floors[tasks]) / spans[tasks]
    return None if np.isnan(scores).any() else _mean_of_known(scores)


def _returns_by_task(
    last: pd.DataFrame, training: pd.DataFrame, group: Group, window: tuple[float, float | None]
) -> dict[str, np.ndarray]:
    """`last` is the last checkpoint. A task that nobody trained in the window has NaN."""
    inside = training["time_s"].between(window[0], window[1] or math.inf, inclusive="right")
    trained = training[inside].groupby("task")["mean_return"].mean().reindex(range(last["task"].nunique()))
    return {"window.training_score": trained.to_numpy(float)} | {
        f"score.{watch}": last.loc[last["watch"] == watch, "mean_return"].to_numpy()
        for watch in group.watches
    }


def _mean_of_known(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return math.fsum(known) / len(known) if len(known) else None


def _floors_of_figures(
    run: RunData, receipt: Receipt, training: pd.DataFrame, window: tuple[float, float | None]
) -> dict[str, float]:
    """Work out the run's own measures, as if every iteration had earned its task's floor."""
    summary, floors = run.summary, np.array(run.summary["floors"])
    icrs = ["final_icr", *(f"{within}icr.{watch}" for within in ("", "window.") for watch in summary["icr"])]
    found = dict.fromkeys(icrs, math.fsum(floors))
    by_chance = training.assign(mean_return=floors[training["task"]])
    for within, (start, end) in {"": (0.0, None), "window.": window}.items():
        means: list[float | None] = [floors[0]] * 2
        if np.ptp(floors):
            last = min(_scored_until(run, receipt), math.inf if end is None else end)
            means = [
                _mean_return(by_chance, start, last),
                _per_agent_time(run, receipt, by_chance, start, last),
            ]
        for name, mean in zip(("mean_training_return", "return_per_agent_time"), means, strict=True):
            found[within + name] = math.nan if mean is None else mean
    return found


def _dotted(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _dotted(item, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", item


def _in_window(
    run: RunData,
    receipt: Receipt,
    training: pd.DataFrame,
    icr: dict[str, Curve],
    window: tuple[float, float | None],
) -> dict[str, Any]:
    summary = run.summary
    start, end = window[0], math.inf if window[1] is None else window[1]
    last = min(end, length := _scored_until(run, receipt))
    sent, size = _messages(run, seconds(receipt.iteration_ns), start, end)
    whole = start == 0 and end >= length
    return {
        "start_s": start,
        "end_s": last,
        "mean_training_return": _mean_return(training, start, end),
        "return_per_agent_time": (
            summary["return_per_agent_time"]
            if whole
            else _per_agent_time(run, receipt, training, start, last)
        ),
        "icr": {
            watch: _mean_icr(curve, start, last if math.isinf(end) else end) for watch, curve in icr.items()
        },
        "per_agent": {kind: float(sent.get(kind, 0)) / summary["agents"] for kind in summary["messages"]},
        "bytes_per_agent": float(size.sum()) / summary["agents"],
        "control_bytes_per_agent": float(size.drop(summary["payload_kinds"], errors="ignore").sum())
        / summary["agents"],
    }


def _mean_icr(curve: Curve, start: float, end: float) -> float | None:
    """Without a checkpoint on the way, the mean would be the ICR at time 0, whatever was learnt."""
    return curve.mean(start, end) if curve.has_course and curve.times[1] < end else None


def _mean_return(training: pd.DataFrame, start: float, end: float) -> float | None:
    returns = training["mean_return"][training["time_s"].between(start, end, inclusive="right")]
    return math.fsum(returns) / len(returns) if len(returns) else None


def _messages(run: RunData, bin_s: float, start: float, end: float) -> tuple[pd.Series, pd.Series]:
    """Give the number of each kind that crossed a link in the window, and their bytes."""
    on_bins = all(math.isinf(edge) or round(edge / bin_s, 9).is_integer() for edge in (start, end))
    sent = [("bytes", ">", 0)]
    if not on_bins and run.summary["messages_recorded"] == "all":
        rows = run.table(
            "messages", ["kind", "bytes"], [*sent, ("sent_s", ">=", start), ("sent_s", "<", end)]
        )
        return rows["kind"].value_counts(), rows["bytes"].groupby(rows["kind"]).sum()
    bins = run.table("message_counts", filters=sent)
    inside = (((bins["sent_s"] + bin_s).clip(start, end) - bins["sent_s"].clip(start, end)) / bin_s).round(9)
    return (bins["count"] * inside).groupby(bins["kind"]).sum(), (bins["bytes"] * inside).groupby(
        bins["kind"]
    ).sum()


def _per_agent_time(
    run: RunData, receipt: Receipt, training: pd.DataFrame, start: float, end: float
) -> float | None:
    """Play the run's own measure again, on a clock that stands still outside the window."""
    if end <= start:
        return None
    first, last = round(start * SECOND), round(end * SECOND)
    tally = AgentTime(
        np.clip(receipt.starts_ns, first, last).tolist(), run.summary["floors"], run.summary["adversaries"]
    )
    events = run.table("events", ["time_s", "agent", "kind"], [("kind", "!=", "adopt")]).dropna()
    trained: Iterator[tuple[float, int, Trained | Note]] = (
        (time, agent, Trained(slot, iteration, task, Mask(Handle(agent, iteration), performance, None), ()))
        for time, agent, slot, iteration, task, performance in training.itertuples(index=False)
    )
    noted = ((time, int(agent), Note(kind)) for time, agent, kind in events.itertuples(index=False))
    for time, agent, record in merge(trained, noted, key=lambda row: row[0]):
        tally.record(min(max(round(time * SECOND), first), last), agent, record)
    return tally.mean(last)
