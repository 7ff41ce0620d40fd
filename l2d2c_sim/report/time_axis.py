"""The time axis that a run's figures share, with the faults marked on it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from l2d2c_sim.report import style
from l2d2c_sim.report.reading import few_rows, spread
from l2d2c_sim.results.store.run import Run
from l2d2c_sim.results.store.summary import FaultFigures

MAX_FAULTS = 100
MAX_CRASHES = 300


class TimeAxis:
    """The whole run in a unit that suits it, or a window of it in seconds."""

    def __init__(self, run: Run, window: tuple[float, float] | None = None) -> None:
        summary = run.summary
        self.start, self.end = window or (0.0, summary["sim_time_s"] or 1.0)
        self.unit, self._seconds = ("s", 1) if window else style.time_unit(self.end)
        self._title = f"{'Scenario' if summary['backend'] == 'live' else 'Simulated'} time ({self.unit})"
        self._faults = [
            (index, fault["kind"], fault["at_s"], until)
            for index, fault in enumerate(summary.get("faults") or ())
            if fault["fired"] and fault["at_s"] <= self.end
            if (until := _until(fault, summary["sim_time_s"])) >= self.start
        ]
        self._crashes = np.empty(0)
        if summary.get("churn"):
            within = [("time_s", ">=", self.start), ("time_s", "<=", self.end)]
            crashes = few_rows(run, "events", ["time_s"], ("kind", "==", "crash"), ("fault", "<", 0), *within)
            self._crashes = crashes["time_s"].to_numpy()

    def at(self, seconds: Iterable[float]) -> list[float | None]:
        return style.numbers(np.array(list(seconds), dtype=float) / self._seconds, digits=9)

    def layout(self, height: int, anchor: str = "y", **settings: Any) -> dict[str, Any]:
        """A figure's layout, with this as its x axis."""
        margin = (self.end - self.start) / 200
        limits = self.at([self.start - margin, self.end + margin])
        return style.layout(
            height,
            xaxis=style.axis(self._title, range=limits, showgrid=False, anchor=anchor),
            shapes=self._bands() + self._ticks(),
            annotations=[*settings.pop("annotations", ()), *self._names()],
            margin={"l": 64, "r": 24, "t": 58 if self._faults else 40, "b": 72},
            legend={"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
            **settings,
        )

    @property
    def caption(self) -> str:
        words = " Dashed lines mark faults, and shading how long they last." if self._faults else ""
        if len(self._faults) > MAX_FAULTS:
            words += f" Only the first {MAX_FAULTS} of {len(self._faults):,} are marked."
        if (crashes := len(self._crashes)) > MAX_CRASHES:
            return f"{words} Ticks at the top mark {MAX_CRASHES} of the {crashes:,} churn crashes."
        return f"{words} Ticks at the top mark crashes from churn." if crashes else words

    def _bands(self) -> list[dict[str, Any]]:
        shapes: list[dict[str, Any]] = []
        for _, _, began, ended in self._faults[:MAX_FAULTS]:
            left, right = self.at([began, ended])
            upright = {"xref": "x", "yref": "paper", "x0": left, "y0": 0, "y1": 1}
            if ended > began:
                fill = {"fillcolor": style.translucent(style.GREY, 0.12), "line": {"width": 0}}
                shapes.append({"type": "rect", "x1": right, "layer": "below", **fill, **upright})
            dashed = {"color": style.GREY, "width": 1, "dash": "4px,3px"}
            shapes.append({"type": "line", "x1": left, "line": dashed, **upright})
        return shapes

    def _ticks(self) -> list[dict[str, Any]]:
        times = self.at(self._crashes[spread(len(self._crashes), MAX_CRASHES)])
        path = "".join(f"M{time:f},1L{time:f},0.975" for time in times)
        line = {"color": style.GREY, "width": 1}
        return [{"type": "path", "path": path, "xref": "x", "yref": "paper", "line": line}] if path else []

    def _names(self) -> list[dict[str, Any]]:
        """A fault too close to the one before it joins that one's label."""
        groups: list[tuple[float, list[str]]] = []
        span = self.end - self.start
        for index, kind, began, _ in sorted(self._faults[:MAX_FAULTS], key=lambda fault: fault[2]):
            time = max(began, self.start)
            if not groups or time - groups[-1][0] > span / 7:
                groups.append((time, []))
            groups[-1][1].append(style.text(f"fault {index}: {kind}"))
        return [
            {
                "text": names[0] + (f" (+{len(names) - 1})" if names[1:] else ""),
                "hovertext": "<br>".join(names),
                "x": self.at([time])[0],
                "xanchor": "left" if time < self.end - span / 10 else "center",
                **{"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False},
                "font": {"size": 11, "color": style.GREY},
            }
            for time, names in groups
        ]


def _until(fault: FaultFigures, end_of_run: float) -> float:
    if fault["ended_s"] is not None:
        return float(fault["ended_s"])
    lasts = fault["kind"] in ("crash", "leave", "partition", "link_down", "loss", "latency")
    return end_of_run if lasts else float(fault["at_s"])
