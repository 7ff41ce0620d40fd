"""Figures of what was learned: the ICR, and one agent's training curve."""

import math
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.records import GOES_DOWN
from l2d2c_sim.core.wording import counted
from l2d2c_sim.report import style
from l2d2c_sim.report.headline import MAX_WATCHES, absent, watch_name
from l2d2c_sim.report.page import Figure, Note
from l2d2c_sim.report.reading import few_rows, in_batches, spread
from l2d2c_sim.report.time_axis import TimeAxis
from l2d2c_sim.results.store.run import Run

MAX_CHECKPOINTS = 1000
MAX_ITERATIONS = 2000
MAX_ADOPTIONS = 500


def icr_figure(run: Run) -> Figure | Note:
    checkpoints = few_rows(run, "evaluation", ["time_s", "watch"], ("task", "==", 0))
    if checkpoints.empty:
        return Note("Nothing was evaluated.")
    all_times, all_watches = np.unique(checkpoints["time_s"]), checkpoints["watch"].unique().tolist()
    times, watches = all_times[spread(len(all_times), MAX_CHECKPOINTS)], all_watches[:MAX_WATCHES]
    tasks, time = run.summary["tasks"], TimeAxis(run)
    wanted = ("time_s", "in", times.tolist()), ("watch", "in", watches)
    keys = ["watch", "time_s"]
    batches = in_batches(run, "evaluation", [*keys, "mean_return"], *wanted)
    icr = pd.concat(rows.groupby(keys)["mean_return"].sum() for rows in batches).groupby(keys).sum()
    data = [
        {
            "name": style.text(watch_name(watch)),
            "x": time.at(icr[watch].index),
            "y": style.numbers(icr[watch]),
            "mode": "lines" if len(times) > 1 else "markers",
            "line": style.line(index),
            "cliponaxis": False,
        }
        for index, watch in enumerate(watches)
        if watch in icr
    ]
    caption = (
        f"The sum over {counted(tasks, 'task')} of the mean evaluation return. For the collective, each task "
        "is played with the best mask that any online agent holds. A task without a mask scores its floor."
    )
    if len(times) < len(all_times):
        caption += f" An even sample of {len(times):,} of the {len(all_times):,} checkpoints is drawn."
    if len(watches) < len(all_watches):
        caption += f" The first {len(watches)} of {len(all_watches):,} watches are drawn."
    yaxis = style.axis(
        "ICR (sum of returns over tasks)", **_from_floor(icr, math.fsum(run.summary["floors"]))
    )
    layout = time.layout(380, yaxis=yaxis, showlegend=True, hovermode="x unified")
    return Figure("icr", "Instant cumulative return (ICR)", caption + time.caption, data, layout)


def training_figure(run: Run, agent: int | None = None) -> Figure | Note:
    """The paper's Fig. 5."""
    agent = _agent_to_show(run) if agent is None else agent
    if agent is None:
        return absent(run.summary["iterations"], "iterations", "The run ended before any iteration did.")
    own, time = ("agent", "==", agent), TimeAxis(run)
    rows = few_rows(run, "training", ["time_s", "slot", "iteration", "task", "mean_return"], own)
    if rows.empty:
        return Note(f"Agent {agent} finished no iteration.")
    columns = ["time_s", "kind", "task", "peer", "performance"]
    events = few_rows(run, "events", columns, own, ("kind", "in", ["adopt", *GOES_DOWN]))
    adopted, downs = events[events["kind"] == "adopt"], events.loc[events["kind"] != "adopt", "time_s"]
    outages = np.searchsorted(downs.to_numpy(), rows["time_s"].to_numpy())  # before each iteration's end
    per_point = math.ceil(len(rows) / MAX_ITERATIONS)
    if per_point == 1:
        curve = _curve(rows, outages, time)
        caption = "A point is an iteration. The line breaks where a slot ends or the agent is down."
    else:
        curve = _binned_curve(rows, per_point, time)
        caption = f"A point is the mean of {per_point:,} iterations."
    caption += f" The agent adopted {counted(len(adopted), 'mask')}"
    caption += ", marked at the performance that the provider claimed." if len(adopted) else "."
    if len(adopted) > MAX_ADOPTIONS:
        caption += f" An even sample of {MAX_ADOPTIONS} adoptions is marked."
    data = [
        curve | {"name": f"agent {agent}", "line": style.line(0, 1.2), "cliponaxis": False},
        _adoptions(adopted.iloc[spread(len(adopted), MAX_ADOPTIONS)], time),
    ]
    floor = min(run.summary["floors"][task] for task in rows["task"].unique())
    yaxis = style.axis("Mean training return", **_from_floor(rows["mean_return"], floor))
    layout = time.layout(360, yaxis=yaxis, showlegend=True)
    return Figure("training", f"Training of agent {agent}", caption + time.caption, data, layout)


def _from_floor(values: pd.Series, floor: float) -> dict[str, Any]:
    """An axis that shows the floor. Left to itself, plotly would centre a line that never leaves it."""
    if (values == floor).all():
        return {"range": [floor, floor + 1]}
    return {"autorangeoptions": {"include": floor}} if floor else {"rangemode": "tozero"}


def _agent_to_show(run: Run) -> int | None:
    """The first watched agent that trained, or else the lowest id of those that did."""
    watched = [int(watch) for watch in run.summary.get("icr") or () if watch.isdigit()]
    trained = set(few_rows(run, "training", ["agent"], ("iteration", "==", 0))["agent"].tolist())
    return next((agent for agent in watched if agent in trained), min(trained, default=None))


def _curve(rows: pd.DataFrame, outages: np.ndarray, time: TimeAxis) -> dict[str, Any]:
    breaks = np.flatnonzero(np.diff(rows["slot"]) | np.diff(outages)) + 1

    def broken(column: str) -> np.ndarray:
        return np.insert(rows[column].to_numpy(float), breaks, np.nan)

    return {
        "x": time.at(broken("time_s")),
        "y": style.numbers(broken("mean_return")),
        "customdata": list(zip(*(style.numbers(broken(key)) for key in ("iteration", "task")), strict=True)),
        "hovertemplate": "iteration %{customdata[0]}, task %{customdata[1]}: %{y:.3f}<extra></extra>",
        "mode": "lines+markers",
        "marker": {"size": 4 if len(rows) <= 300 else 2.5},
    }


def _binned_curve(rows: pd.DataFrame, per_point: int, time: TimeAxis) -> dict[str, Any]:
    means = rows[["time_s", "mean_return"]].groupby(np.arange(len(rows)) // per_point).mean()
    return {"x": time.at(means["time_s"]), "y": style.numbers(means["mean_return"]), "mode": "lines"}


def _adoptions(rows: pd.DataFrame, time: TimeAxis) -> dict[str, Any]:
    outline = {"color": "white", "width": 0.8}
    return {
        "name": "adopted a peer’s mask",
        "x": time.at(rows["time_s"]),
        "y": style.numbers(rows["performance"]),
        "text": [
            f"task {task:.0f} from agent {peer:.0f}"
            for task, peer in zip(rows["task"], rows["peer"], strict=True)
        ],
        "hovertemplate": "%{text}: %{y:.3f}<extra></extra>",
        "mode": "markers",
        "marker": {"symbol": "triangle-up", "size": 11, "color": style.VERMILION, "line": outline},
        "cliponaxis": False,
    }
