"""A study's curves, with a band for the interval and a thin line for each seed, and return against bytes."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import slug, watch_name
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.glossary import metric_name
from l2d2c_sim.report.page.parts import Figure
from l2d2c_sim.report.study.part import StudyPart

MAX_LINES = 8
MAX_PANELS = 12
MAX_SEED_LINES = 10

Trace = dict[str, Any]


class Panel(NamedTuple):
    """The groups of one panel share a figure."""

    title: str
    names: dict[str, str]  # in the legend, by the group's label
    colours: dict[str, int]


def panels(part: StudyPart) -> list[Panel]:
    """Many groups are split by their grid values, and then an arm has one colour throughout."""
    groups = part.groups
    arms = list(dict.fromkeys(group["arm"] for group in groups))
    if len(groups) <= len(style.PALETTE) or not 1 < len(arms) <= MAX_LINES:
        labels = [group["label"] for group in groups]
        batches = [labels[at : at + MAX_LINES] for at in range(0, len(labels), MAX_LINES)]
        return [
            Panel(
                "",
                {label: part.named(label) for label in batch},
                {label: at for at, label in enumerate(batch)},
            )
            for batch in batches
        ]
    found: dict[str, Panel] = {}
    for group in groups:
        label, arm = group["label"], group["arm"]
        title = label.removesuffix(f", {arm}")
        panel = found.setdefault(title, Panel(f" ({title})", {}, {}))
        panel.names[label], panel.colours[label] = arm + part.named(label)[len(label) :], arms.index(arm)
    return list(found.values())


def panel_figures(part: StudyPart, panel: Panel, suffix: str) -> Iterator[Figure]:
    def figure(
        name: str, title: str, caption: str, table: str, data: list[Trace], x: Trace, y: Trace
    ) -> Figure:
        layout = style.layout(420, xaxis=x, yaxis=y, showlegend=True)
        layout["legend"] |= {"font": {"size": 11}, "traceorder": "normal"}
        id = f"{part.prefix}{name}{suffix}"
        caption += style.coinciding([trace for trace in data if "name" in trace and len(trace["x"]) > 1])
        shown = Figure(id, title + panel.title, caption, data, layout, half=name != "training")
        return replace(shown, label=part.label, caution=part.caution, source=f"figures/{table}.csv")

    def rows(table: str, watch: str | None = None) -> pd.DataFrame:
        found = part.rows(table)
        if not found.empty:
            found = found[found["group"].isin(panel.names)]
        return found if watch is None or found.empty else found[found["watch"] == watch]

    def over_time(curves: pd.DataFrame, seeds: bool) -> tuple[list[Trace], Trace]:
        unit, length = style.time_unit(curves["time_s"].max())
        placed = curves.assign(x=curves["time_s"] / length)
        traces = _curves(placed, panel, seeds, part.evaluated_only_at_ends)
        return traces, style.axis(f"Simulated time ({unit})")

    def against(paired: pd.DataFrame) -> str:
        """An exported figure has no headline above it to name the baseline."""
        names = paired["baseline"].dropna().unique()
        return f" The baseline is “{names[0]}”." if len(names) == 1 else ""

    bands = f"Means with 95% intervals, and a thin line for each seed, up to the first {MAX_SEED_LINES}."
    watches = part.groups[0]["watches"]
    for watch in watches:
        if not (icr := rows("icr", watch)).empty:
            caption = f"{bands} A run that has ended keeps its last ICR."
            if part.evaluated_only_at_ends.issuperset(panel.names):
                caption = "Means with 95% intervals. Nothing was evaluated between the start and the end."
            title, y = (
                f"ICR: {watch_name(watch)}",
                style.axis("ICR", rangemode="nonnegative" if icr["mean"].min() >= 0 else "normal"),
            )
            yield figure(f"icr-{watch}", title, caption, "icr", *over_time(icr, True), y)
    if not (training := rows("training")).empty:
        agent = part.settings["agent"]
        title = f"Training return: {'all agents' if agent is None else f'agent {agent}'}"
        data, axes = (
            _curves(training.assign(x=training["iteration"]), panel, True),
            ("Iterations of an agent", "Mean training return"),
        )
        yield figure("training", title, bands, "training", data, *map(style.axis, axes))
    for watch in watches:
        if not (pa := rows("pa", watch)).empty:
            caption = "ICR over the baseline’s, both above their floor and plus 1/32 of a learnt task."
            caption += against(pa)
            title = f"Performance advantage: {watch_name(watch)}"
            yield figure(f"pa-{watch}", title, caption, "pa", *over_time(pa, False), style.axis("PA"))
        if not (levels := rows("levels", watch)).empty and levels["ta"].notna().any():
            ta = levels[levels["pairs"] > 0].rename(
                columns={"ta": "mean", "ta_low": "low", "ta_high": "high"}
            )
            caption = (
                "The baseline’s time to a level over the group’s. A line ends where a seed of either side "
                f"did not reach the level.{against(ta)}"
            )
            data = _curves(ta.assign(x=ta["level"] * 100), panel, False)
            x = style.axis("Level (% from the floor to the best ICR)", range=[0, 100])
            yield figure(
                f"ta-{watch}",
                f"Time advantage: {watch_name(watch)}",
                caption,
                "levels",
                data,
                x,
                style.axis("TA"),
            )
    points = rows("return_against_bytes")
    for name, metric in ("bytes", "window.bytes_per_agent"), ("control", "window.control_bytes_per_agent"):
        if not points.empty and (points["mean"][points["metric"] == metric] > 0).any():
            caption = f"Over {part.window}, with 95% intervals. A level line is a group that sent nothing."
            sizes = points[(points["metric"] == metric) & (points["mean"] > 0)]
            smallest = sizes["low"].where(sizes["low"] > 0, sizes["mean"]).min()
            x = style.log_bytes_axis(
                f"{metric_name(metric)} (log scale)", smallest, sizes[["mean", "high"]].max(axis=None)
            )
            y = style.axis("Mean training return")
            title = f"Return against {'control ' * (name == 'control')}bytes"
            data = _against_bytes(points, metric, panel, x["range"])
            yield figure(name, title, caption, "return_against_bytes", data, x, y)


def iqm_figures(part: StudyPart) -> list[Figure]:
    """Each group has a row with its IQM and interval, as in Agarwal et al. (2021)."""
    rows = part.rows("comparison")
    if not part.uses_iqm or rows.empty:
        return []
    metrics = ["window.training_score", *(f"score.{watch}" for watch in part.groups[0]["watches"]), "success"]
    figures = []
    for metric in metrics:
        own = rows[(rows["metric"] == metric) & rows["iqm"].notna()].head(MAX_LINES * MAX_PANELS)
        if own.empty:
            continue
        above, below = style.numbers(own["iqm_high"] - own["iqm"]), style.numbers(own["iqm"] - own["iqm_low"])
        trace = {
            **{
                "x": style.numbers(own["iqm"]),
                "y": [style.text(part.named(label)) for label in own["group"]],
            },
            **{"mode": "markers", "marker": {"color": style.BLUE, "size": 10}},
            "error_x": {"array": above, "arrayminus": below, "color": style.BLUE},
        }
        yaxis = style.axis(type="category", range=[len(own) - 0.5, -0.5])
        layout = style.layout(140 + 30 * len(own), xaxis=style.axis("IQM"), yaxis=yaxis)
        caption = "The IQM over seeds and tasks, with its 95% bootstrap interval."
        name = f"{part.prefix}iqm-{slug(metric.removeprefix('window.'))}"
        figure = Figure(name, metric_name(metric), caption, [trace], layout, half=True)
        figures.append(replace(figure, label=part.label, caution=part.caution, source="comparison.csv"))
    return figures


def _curves(rows: pd.DataFrame, panel: Panel, with_seeds: bool, unjoined: Container[str] = ()) -> list[Trace]:
    """The groups in `unjoined` get only points, for a line would show a course that nobody measured."""
    behind: list[Trace] = []
    means: list[Trace] = []
    for label, own in rows.groupby("group", sort=False):
        index = panel.colours[label]
        shared = {"x": style.numbers(own["x"], 6), "legendgroup": str(index), "mode": "lines"}
        mean = shared | style.series(index) | {"name": style.text(panel.names[label]), "cliponaxis": False}
        means.append(mean | {"y": style.numbers(own["mean"], 5)})
        if label in unjoined or len(own) == 1:
            interval = {"array": style.numbers(own["high"] - own["mean"], 4), "color": style.colour(index)}
            means[-1] |= {"mode": "markers", "error_y": interval}
            continue
        faint = shared | {"showlegend": False, "hoverinfo": "skip"}
        if not (band := own.dropna(subset=["low"])).empty:
            edge = faint | {"x": style.numbers(band["x"], 6), "line": {"width": 0}}
            fill = {"fill": "tonexty", "fillcolor": style.translucent(style.colour(index), 0.15)}
            behind.append(edge | {"y": style.numbers(band["low"], 4)})
            behind.append(edge | {"y": style.numbers(band["high"], 4)} | fill)
        seeds = own.filter(regex=r"^seed_\d+$").dropna(axis=1, how="all")
        for seed in seeds.columns[:MAX_SEED_LINES] if with_seeds and seeds.shape[1] > 1 else ():
            behind.append(
                faint | {"y": style.numbers(own[seed], 4), "line": style.line(index, 0.6), "opacity": 0.4}
            )
    return behind + means


def _against_bytes(rows: pd.DataFrame, metric: str, panel: Panel, powers: Sequence[float]) -> list[Trace]:
    """`powers` are the ends of the axis of bytes."""
    traces = []
    for label, own in rows.groupby("group", sort=False):
        size, earned = (
            own[own["metric"] == name].iloc[0] for name in (metric, "window.mean_training_return")
        )
        colour = style.colour(panel.colours[label])
        trace: Trace = {"name": style.text(panel.names[label])}
        if size["mean"] > 0:
            trace |= {"mode": "markers", "marker": style.marker(panel.colours[label], 12)}
            for axis, row in ("x", size), ("y", earned):
                trace[axis] = style.numbers([row["mean"]])
                trace[f"error_{axis}"] = {
                    "array": style.numbers([row["high"] - row["mean"]]),
                    "color": colour,
                }
        else:
            across = style.numbers(np.logspace(powers[0], powers[1], 40), 4)
            trace |= {
                "x": across,
                "y": style.numbers([earned["mean"]] * 40),
                **style.series(panel.colours[label]),
            }
        traces.append(trace)
    return traces
