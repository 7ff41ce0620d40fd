"""What a study reads from one run: its figures under dotted names, and its curves."""

import math
from collections.abc import Iterator
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.masks import Handle, Mask
from l2d2c_sim.core.records import PAYLOAD_KINDS, Note, Trained
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.results.metrics.agent_time import AgentTime
from l2d2c_sim.results.store.run import Run, load
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.studies.cell import Receipt, damaged_file, read_receipt
from l2d2c_sim.studies.manifest import Group
from l2d2c_sim.studies.statistics import Curve


class Measured(NamedTuple):
    figures: dict[str, Any]
    icr: dict[str, Curve]  # by watch
    training: pd.DataFrame  # by iteration: its slot, and the total and count of the agents' returns
    unmet: list[Verdict]
    warnings: list[str]


def measure(folder: Path, group: Group, agent: int | None) -> Measured:
    if name := damaged_file(folder, (".json", ".parquet")):
        raise BadInput(
            f"{folder / name}: this is missing or damaged. The study's command with --resume runs it again."
        )
    run, receipt = load(folder), read_receipt(folder)
    assert receipt is not None
    summary = run.summary
    totals = run.table("evaluation").groupby(["watch", "time_s"])["mean_return"].sum()
    icr = {watch: Curve(totals[watch].index.to_numpy(), totals[watch].to_numpy()) for watch in group.watches}
    training = run.table("training", ["time_s", "agent", "slot", "iteration", "mean_return"])
    unmet = run.broken
    figures = dict(
        _dotted(
            {
                key: value
                for key, value in summary.items()
                if key
                not in (
                    "name",
                    "device_reason",
                    "expectations",
                    "warnings",
                    "notes",
                    "floors",
                    "payload_kinds",
                )
            }
        )
    )
    asked = summary.get("queries", {}).get("asked")
    figures["control_per_query"] = summary["control_messages"] / asked if asked else None
    figures |= _dotted(_in_window(run, receipt, training, icr, group.window_s or (0.0, None)), "window.")
    figures["unmet_expectations"] = "; ".join(expectation["name"] for expectation in unmet)
    figures["warnings"] = " ".join(summary["warnings"])
    figures["learner"] = group.learner
    drawn = training if agent is None else training[training["agent"] == agent]
    course = drawn.groupby("iteration").agg(
        slot=("slot", "first"), total=("mean_return", "sum"), count=("mean_return", "size")
    )
    return Measured(figures, icr, course, unmet, summary["warnings"])


def _dotted(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _dotted(item, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", item


def _in_window(
    run: Run,
    receipt: Receipt,
    training: pd.DataFrame,
    icr: dict[str, Curve],
    window: tuple[float, float | None],
) -> dict[str, Any]:
    summary = run.summary
    start, end = window[0], math.inf if window[1] is None else window[1]
    last = min(end, summary["sim_time_s"])
    returns = training["mean_return"][training["time_s"].between(start, end, inclusive="right")]
    sent, size = _messages(run, seconds(receipt.iteration_ns), start, end)
    whole = start == 0 and end >= summary["sim_time_s"]
    return {
        "start_s": start,
        "end_s": last,
        "mean_training_return": math.fsum(returns) / len(returns) if len(returns) else None,
        "return_per_agent_time": (
            summary["return_per_agent_time"]
            if whole
            else _per_agent_time(run, receipt, training, start, last)
        ),
        "icr": {watch: curve.mean(start, last if math.isinf(end) else end) for watch, curve in icr.items()},
        "per_agent": {kind: float(sent.get(kind, 0)) / summary["agents"] for kind in summary["messages"]},
        "bytes_per_agent": float(size.sum()) / summary["agents"],
        "control_bytes_per_agent": float(size.drop([*PAYLOAD_KINDS], errors="ignore").sum())
        / summary["agents"],
    }


def _messages(run: Run, bin_s: float, start: float, end: float) -> tuple[pd.Series, pd.Series]:
    """The number of each kind that was sent in the window, and their bytes."""
    on_bins = all(math.isinf(edge) or round(edge / bin_s, 9).is_integer() for edge in (start, end))
    sent = [("outcome", "!=", "cancelled")]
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
    run: Run, receipt: Receipt, training: pd.DataFrame, start: float, end: float
) -> float | None:
    """The run's own measure, played again on a clock that stands still outside the window."""
    if end <= start:
        return None
    first, last = round(start * SECOND), round(end * SECOND)
    tally = AgentTime(np.clip(receipt.starts_ns, first, last).tolist())
    events = run.table("events", ["time_s", "agent", "kind"], [("kind", "!=", "adopt")]).dropna()
    trained: Iterator[tuple[float, int, Trained | Note]] = (
        (time, agent, Trained(slot, iteration, 0, Mask(Handle(agent, iteration), performance, None), ()))
        for time, agent, slot, iteration, performance in training.itertuples(index=False)
    )
    noted = ((time, int(agent), Note(kind)) for time, agent, kind in events.itertuples(index=False))
    for time, agent, record in merge(trained, noted, key=lambda row: row[0]):
        tally.record(min(max(round(time * SECOND), first), last), agent, record)
    return tally.mean(last)
