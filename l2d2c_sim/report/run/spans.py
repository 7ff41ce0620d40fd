"""Stretches of time, such as outages and contacts: drawn as bars, and counted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Figure
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_BINS = 240
MAX_LABELS = 32


def bars(spans: pd.DataFrame, rows: Sequence[int], time: TimeAxis, colour: str) -> dict[str, Any]:
    """One for each span, from `began` to `ended`, in its row."""
    began, ended = spans["began"].to_numpy(), np.minimum(spans["ended"].to_numpy(), time.end)
    return {
        **{"type": "bar", "orientation": "h", "width": 0.7, "y": list(rows)},
        **{"base": time.at(began), "x": time.at(ended - began), "hoverinfo": "text"},
        "hovertext": [
            f"{readable_seconds(end - start)} from {readable_seconds(start)}"
            for start, end in zip(began.tolist(), ended.tolist(), strict=True)
        ],
        "marker": {"color": colour, "line": {"color": colour, "width": 0.5}},
    }


def rows_axis(title: str, names: Sequence[object]) -> dict[str, Any]:
    """A row for each name, from the top. Of many, only every so many is labelled."""
    places = list(range(0, len(names), -(-len(names) // MAX_LABELS) or 1))
    labels = [style.text(name if len(name) <= 14 else f"{name[:13]}…") for name in map(str, names)]
    ticks = {"tickvals": places, "ticktext": [labels[at] for at in places], "tickfont": {"size": 11}}
    return style.axis(title, range=[len(names) - 0.5, -0.5], showgrid=False, **ticks)


def rows_height(rows: int) -> int:
    return 100 + max(100, min(420, 16 * rows))


def count_figure(name: str, title: str, spans: pd.DataFrame, time: TimeAxis, colour: str) -> Figure:
    """How many spans were open, as the mean over each bin."""
    edges = time.edges(MAX_BINS)
    limits = np.minimum(edges, time.end)

    def elapsed(column: str) -> np.ndarray:
        """At each limit, the sum of the times since all those in this column."""
        times = np.sort(np.minimum(spans[column].to_numpy(float), time.end))
        passed = np.searchsorted(times, limits)
        return np.asarray(passed * limits - np.append(0, times.cumsum())[passed])

    means = np.diff(elapsed("began") - elapsed("ended")) / np.maximum(np.diff(limits), 1e-9)
    trace = {
        **{"type": "bar", **time.columns(edges), "y": style.numbers(means.round(6), 4)},
        "marker": {"color": colour, "line": {"width": 0}},
        "hovertemplate": f"{time.hover}: %{{y}}<extra></extra>",
    }
    caption = f"Each bar is the mean over {readable_seconds(edges[1] - edges[0])}.{time.caption}"
    yaxis = style.axis(title, rangemode="tozero", **style.whole_ticks(means.max(), 5))
    return Figure(name, f"{title} over time", caption, [trace], time.layout(240, yaxis=yaxis, bargap=0))
