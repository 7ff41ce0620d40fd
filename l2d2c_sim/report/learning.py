"""Figures of what was learned: the ICR, and one agent's training curve."""

import math
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.report import style
from l2d2c_sim.report.headline import MAX_WATCHES, counted, watch_name
from l2d2c_sim.report.page import Figure, Note
from l2d2c_sim.report.reading import in_slices, spread
from l2d2c_sim.report.time_axis import TimeAxis
from l2d2c_sim.results.run import Run

MAX_CHECKPOINTS = 1000
MAX_ITERATIONS = 2000
MAX_ADOPTIONS = 500


def icr_figure(run: Run, time: TimeAxis) -> Figure | Note:
    checkpoints = run.table("evaluation", ["time_s", "watch"], [("task", "==", 0)])
    if checkpoints.empty:
        return Note("Nothing was evaluated.")
    all_times, all_watches = np.unique(checkpoints["time_s"]), checkpoints["watch"].unique().tolist()
    times, watches = all_times[spread(len(all_times), MAX_CHECKPOINTS)], all_watches[:MAX_WATCHES]
    tasks = run.summary["tasks"]
    wanted = [("time_s", "in", times.tolist()), ("watch", "in", watches)]
    columns = ["time_s", "watch", "mean_return"]
    slices = in_slices(run, "evaluation", columns, len(times) * len(watches) * tasks, wanted)
    icr = pd.concat(part.groupby(["watch", "time_s"])["mean_return"].sum() for part in slices if len(part))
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
    ]
    caption = (
        f"The sum over {counted(tasks, 'task')} of the mean evaluation return. For the collective, each task "
        "is played with the best mask that any online agent holds."
    )
    if len(times) < len(all_times):
        caption += f" An even sample of {len(times):,} of the {len(all_times):,} checkpoints is drawn."
    if len(watches) < len(all_watches):
        caption += f" The first {len(watches)} of {len(all_watches):,} watches are drawn."
    yaxis = style.axis("ICR (sum of returns over tasks)", rangemode="tozero")
    layout = time.layout(380, yaxis=yaxis, showlegend=True, hovermode="x unified")
    return Figure("icr", "Instant cumulative return (ICR)", caption + time.caption, data, layout)


def training_figure(run: Run, time: TimeAxis) -> Figure | Note:
    agent = _agent_to_show(run)
    if agent is None:
        return Note("The run ended before any iteration did, so there is no training to show.")
    own = ("agent", "==", agent)
    rows = run.table("training", ["time_s", "slot", "iteration", "task", "mean_return"], [own])
    adopted = run.table("events", ["time_s", "task", "peer", "performance"], [own, ("kind", "==", "adopt")])
    caption = (
        f"The mean return of each of agent {agent}’s iterations. The line breaks where a slot ends. "
        f"It adopted {counted(len(adopted), 'mask')}"
        f"{', marked at the performance that the provider claimed' if len(adopted) else ''}."
    )
    per_point = math.ceil(len(rows) / MAX_ITERATIONS)
    if per_point > 1:
        caption = caption.replace("The line breaks where a slot ends.", "")
        caption += f" Each point is the mean of {per_point:,} iterations."
    if len(adopted) > MAX_ADOPTIONS:
        caption += f" An even sample of {MAX_ADOPTIONS} adoptions is marked."
    data = [
        _curve(rows, time) if per_point == 1 else _binned_curve(rows, per_point, time),
        _adoptions(adopted.iloc[spread(len(adopted), MAX_ADOPTIONS)], time),
    ]
    data[0] |= {"name": f"agent {agent}", "line": style.line(0, 1.4)}
    layout = time.layout(360, yaxis=style.axis("Mean training return", rangemode="tozero"), showlegend=True)
    return Figure("training", f"Training of agent {agent}", caption + time.caption, data, layout)


def _agent_to_show(run: Run) -> int | None:
    """The first watched agent that trained, or else agent 0, or else the lowest id of those that did."""
    watched = [int(watch) for watch in run.summary.get("icr") or () if watch.isdigit()]
    trained = set(run.table("training", ["agent"], [("iteration", "==", 0)])["agent"].tolist())
    return next((agent for agent in watched if agent in trained), min(trained, default=None))


def _curve(rows: pd.DataFrame, time: TimeAxis) -> dict[str, Any]:
    breaks = np.flatnonzero(np.diff(rows["slot"])) + 1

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
            f"task {task} from agent {peer}" for task, peer in zip(rows["task"], rows["peer"], strict=True)
        ],
        "hovertemplate": "%{text}: %{y:.3f}<extra></extra>",
        "mode": "markers",
        "marker": {"symbol": "triangle-up", "size": 11, "color": style.VERMILION, "line": outline},
    }
