"""Figures of what was learned: the ICR, success, and any agent's training curve."""

import math
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted, watch_name
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Figure, Remark, Variant
from l2d2c_sim.report.run.facts import RunFacts, sample
from l2d2c_sim.report.run.headline import MAX_WATCHES, absent
from l2d2c_sim.report.run.sharing import Exchanges
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_CHECKPOINTS = 1000
MAX_ITERATIONS = 2000  # points of one curve
MAX_ADOPTIONS = 500
ROOM = 60_000  # iterations, over the whole menu


def read_icr(facts: RunFacts) -> pd.Series:
    return _over_tasks(facts, "mean_return")["sum"]


def _over_tasks(facts: RunFacts, column: str) -> pd.DataFrame:
    """Give a column's sum and count by watch and time, for the first few watches and the collective."""
    keys, watches = ["watch", "time_s"], [*list(facts.summary["icr"])[:MAX_WATCHES], "collective"]
    batches = facts.batches("evaluation", [*keys, column], ("watch", "in", watches))
    sums = [rows.groupby(keys)[column].agg(["sum", "count"]) for rows in batches]
    return (
        pd.concat(sums).groupby(keys).sum() if sums else pd.DataFrame(columns=["sum", "count"], dtype=float)
    )


def _watch_lines(facts: RunFacts, values: pd.Series, time: TimeAxis) -> tuple[list[dict[str, Any]], str]:
    """Give a line for each watch, and what the caption must say of them."""
    every = list(facts.summary["icr"])
    curves = {watch: values[watch] for watch in every[:MAX_WATCHES] if watch in values}
    data: list[dict[str, Any]] = []
    remark = ""
    for index, (watch, curve) in enumerate(curves.items()):
        drawn, remark = sample(curve, MAX_CHECKPOINTS, "checkpoints")
        # A line from the start to the end would show a course that nobody measured.
        line = style.series(index) | ({} if len(drawn) > 2 else {"mode": "markers"})
        points = {"x": time.at(drawn.index), "y": style.numbers(drawn), "cliponaxis": False}
        data.append({"name": style.text(watch_name(watch)), **points, **line})
    if len(every) > MAX_WATCHES:
        remark += f" The first {MAX_WATCHES} of {len(every):,} watches are drawn."
    if data and len(data[0]["x"]) <= 2:
        remark += " Nothing was evaluated between the start and the end: see evaluation.every."
    if "collective" in curves and any(
        (curve > curves["collective"] + 1e-9).any() for curve in curves.values()
    ):
        remark += f" {outdone(facts)}"
    return data, remark + style.coinciding(data) + time.caption


def outdone(facts: RunFacts) -> str:
    """Explain how an agent can score above the collective."""
    return (
        f"An agent can score above the collective, whose {facts.payload} for each task is the one that "
        "earned most in training or a trial. That one need not do best when it is evaluated."
    )


def success_figures(facts: RunFacts, time: TimeAxis) -> list[Figure]:
    if facts.summary["success"] is None:
        return []
    totals = _over_tasks(facts, "success")
    data, remark = _watch_lines(facts, totals["sum"] / totals["count"], time)
    caption = f"The mean over the tasks that report success. A task without a {facts.payload} counts as 0."
    yaxis = style.axis("Success", range=[-0.02, 1.05], tickformat=".0%")
    layout = time.layout(320, yaxis=yaxis, showlegend=True, hovermode="x unified")
    return [Figure("success", "Success", caption + remark, data, layout)]


def icr_figure(facts: RunFacts, icr: pd.Series, time: TimeAxis) -> Figure | Remark:
    if icr.empty:
        return Remark("Nothing was evaluated.")
    data, remark = _watch_lines(facts, icr, time)
    caption = (
        f"The sum over {counted(facts.summary['tasks'], 'task')} of the mean evaluation return. For the "
        f"collective, each task is played with the best {facts.payload} that any online agent holds. A task "
        "without one scores its floor."
    )
    caption += "".join(
        f" {'The average agent' if watch == 'each' else f'Agent {watch}'} met {facts.met_by(watch)}."
        for watch in [watch for watch in facts.summary["icr"] if watch != "collective"][:3]
    )
    best = "best return" + f" on the {counted(int(facts.is_trained.sum()), 'task')} trained" * bool(
        facts.untrained
    )
    levels = {"random actions": facts.floors.sum(), best: facts.best_icr}
    levels = {name: float(level) for name, level in levels.items() if not math.isnan(level)}
    dotted = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    line = {"color": style.GREY, "width": 1, "dash": "dot"}
    label = {"xref": "paper", "x": 1, "xanchor": "right", "yanchor": "bottom", "showarrow": False}
    layout = time.layout(
        380,
        yaxis=style.axis("ICR (sum of returns over tasks)", range=_range([*icr, *levels.values()], 0.08)),
        shapes=[dotted | {"y0": level, "y1": level, "line": line} for level in levels.values()],
        annotations=[
            label | {"text": name, "y": level, "font": {"size": 11, "color": style.GREY}}
            for name, level in levels.items()
        ],
        showlegend=True,
        hovermode="x unified",
    )
    return Figure("icr", "Instant cumulative return (ICR)", caption + remark, data, layout)


def _range(values: list[float], above: float) -> list[float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    span = high - low or 1.0
    return [low - 0.02 * span, low + (1 + above) * span]


def training_figure(facts: RunFacts, got: Exchanges, time: TimeAxis) -> Figure | Remark:
    """This is the paper's Fig. 5. All agents share one scale, so that they can be compared."""
    iterations, lowest, highest = facts.training
    if not iterations.any():
        return absent(facts.summary["iterations"], "iteration", "The run ended before any iteration did.")
    menu = facts.menu("agent", np.flatnonzero(iterations).tolist(), ROOM / iterations.max())
    columns = ["agent", "time_s", "slot", "iteration", "task", "mean_return"]
    training = facts.rows("training", columns, ("agent", "in", menu.values))
    adoptions = got.adoptions[got.adoptions["receiver"].isin(menu.values)]
    adoptions_of = dict(list(adoptions.groupby("receiver")))
    downs_of = facts.outages[facts.outages["agent"].isin(menu.values)].groupby("agent")["began"].agg(list)
    variants, verifies = [], bool(facts.settings.get("protocol", {}).get("verify"))
    for agent, rows in training.groupby("agent"):
        name, per_point = facts.agent_name(int(agent)), math.ceil(len(rows) / MAX_ITERATIONS)
        if per_point == 1:
            curve = _curve(rows, downs_of.get(agent, []), time)
            caption = "A point is an iteration. The line breaks where a slot ends or the agent is down."
        else:
            curve = _binned_curve(rows, per_point, time)
            caption = f"A point is the mean of {per_point:,} iterations."
        data = [curve | {"name": name, "line": style.line(0, 1.2), "cliponaxis": False}]
        if (adopted := adoptions_of.get(agent)) is not None:
            marked, remark = sample(adopted, MAX_ADOPTIONS, "adoptions")
            in_use = _is_of_the_task_in_hand(marked, rows)
            if in_use.any():
                data.append(_adoptions(marked[in_use], facts, time, verifies))
            if not in_use.all():
                hollow = {"symbol": "triangle-up-open", "size": 8, "color": style.GREY}
                others = _adoptions(marked[~in_use], facts, time, verifies)
                data.append(others | {"name": "adopted one for another task", "marker": hollow})
            caption += f" The agent adopted {counted(len(adopted), facts.payload)}"
            caption += f", marked at the return {'in its trial' if verifies else 'claimed'}.{remark}"
        caption += menu.remark + time.caption
        variants.append(Variant({"agent": int(agent)}, data, {}, f"Training of {name}", caption))
    met = ~np.isnan(highest)
    claims = [] if adoptions.empty else adoptions["performance"].agg(["min", "max"])
    limits = _range([*lowest, *highest, *facts.floors[met], *claims], 0.05)
    yaxis = style.axis("Mean training return", range=limits)
    # By default the curve's small points would take the tooltip from an adoption that lies on them.
    layout = time.layout(360, yaxis=yaxis, showlegend=True, hovermode="x unified", hoverdistance=6)
    return Figure("training", "Training", "", [], layout, menus=[menu], variants=variants)


def _is_of_the_task_in_hand(adoptions: pd.DataFrame, iterations: pd.DataFrame) -> np.ndarray:
    """An agent may carry a mask for others, which says nothing of the curve that it is drawn on."""
    following, tasks = (
        np.searchsorted(iterations["time_s"], adoptions["time_s"], "right"),
        iterations["task"].to_numpy(),
    )
    before, after = (tasks[(following + step).clip(0, len(tasks) - 1)] for step in (-1, 0))
    return np.asarray((adoptions["task"] == before) | (adoptions["task"] == after))


def _curve(rows: pd.DataFrame, downs: list[float], time: TimeAxis) -> dict[str, Any]:
    outages = np.searchsorted(downs, rows["time_s"].to_numpy())  # before each iteration's end
    breaks = np.flatnonzero(np.diff(rows["slot"]) | np.diff(outages)) + 1

    def broken(column: str) -> np.ndarray:
        return np.insert(rows[column].to_numpy(float), breaks, np.nan)

    def whole(column: str) -> list[int]:
        return list(np.insert(rows[column].to_numpy(), breaks, 0).tolist())

    return {
        **{"x": time.at(broken("time_s")), "y": style.numbers(broken("mean_return"), 4)},
        **{"customdata": whole("iteration"), "text": whole("task"), "mode": "lines+markers"},
        "hovertemplate": "iteration %{customdata}, task %{text}: return %{y}<extra></extra>",
        "marker": {"size": 4 if len(rows) <= 300 else 2.5},
    }


def _binned_curve(rows: pd.DataFrame, per_point: int, time: TimeAxis) -> dict[str, Any]:
    means = rows[["time_s", "mean_return"]].groupby(np.arange(len(rows)) // per_point).mean()
    return {"x": time.at(means["time_s"]), "y": style.numbers(means["mean_return"]), "mode": "lines"}


def _adoptions(rows: pd.DataFrame, facts: RunFacts, time: TimeAxis, verified: bool) -> dict[str, Any]:
    is_made = rows["provider"] == rows["receiver"]
    sources = ("from " + rows["provider"].map(facts.agent_name)).mask(is_made, "as its own, made from others")
    columns = rows["task"], sources, rows["performance"], rows["previous"]
    outline = {"color": "white", "width": 0.8}
    return {
        "name": f"adopted a {'' if is_made.any() else 'peer’s '}{facts.payload}",
        **{"x": time.at(rows["time_s"]), "y": style.numbers(rows["performance"], 4)},
        "hovertext": [
            f"adopted for task {task:.0f} {source}<br>"
            f"{'earned' if verified else 'claimed'} {claim:.4g}, in place of {own:.4g}"
            for task, source, claim, own in zip(*columns, strict=True)
        ],
        **{"hovertemplate": "%{hovertext}<extra></extra>", "mode": "markers", "cliponaxis": False},
        "marker": {"symbol": "triangle-up", "size": 11, "color": style.VERMILION, "line": outline},
    }
