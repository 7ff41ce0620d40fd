"""Figures of a run's own report, shown in the study's for the first finished seed of each group."""

import html
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from l2d2c_sim.core.errors import suggest
from l2d2c_sim.report.page.parts import Figure
from l2d2c_sim.report.run.report import run_page
from l2d2c_sim.results.store.run import load
from l2d2c_sim.studies.analysis import Study
from l2d2c_sim.studies.folder import run_folder

MAX_GROUPS = 12


def add_single_runs(study: Study) -> dict[str, list[Figure]]:
    """Give the figures by part, and add what they draw to the study's tables."""
    figures: dict[str, list[Figure]] = {}
    rows: list[dict[str, Any]] = []
    for part in study.manifest.parts:
        if part.run_figures and len(part.groups) > MAX_GROUPS:
            study.warnings.append(
                f"metrics.run_figures: only the first {MAX_GROUPS} groups of '{part.name}' show."
            )
        offered: set[str] = set()
        for number, group in enumerate(part.groups[:MAX_GROUPS] if part.run_figures else (), 1):
            finished = (
                path for name in group.runs.values() if (path := run_folder(study.folder, name)).is_dir()
            )
            if (folder := next(finished, None)) is None:
                continue
            run = load(folder)
            page, seed = run_page(run), run.summary["seed"]
            offered |= page.figures.keys()
            for name in part.run_figures:
                if (figure := page.figures.get(name)) is None:  # a run without messages has no timeline
                    continue
                figure = figure.chosen()
                shown = replace(
                    figure,
                    id=f"run-{name}-group{number}",
                    title=f"{figure.title} ({group.label}, seed {seed})",
                    source="figures/single_runs.csv",
                    label=page.label,
                    caution=page.caution,
                )
                figures.setdefault(part.name, []).append(shown)
                names = {"part": part.name, "group": group.label, "learner": group.learner, "seed": seed}
                rows += [names | {"figure": name} | point for point in _points(figure)]
        study.warnings += [
            f"metrics.run_figures: no run of '{part.name}' has a figure '{name}'. "
            + suggest(name, sorted(offered))
            for name in part.run_figures
            if offered and name not in offered
        ]
    if rows:
        study.tables["single_runs"] = pd.DataFrame(rows)
    return figures


def _places(trace: Mapping[str, Any], axis: str, count: int) -> list[Any]:
    """A trace lists its places, or gives the first and a step. Of a map's edges, the lower ones are taken."""
    first, step = trace.get(f"{axis}0", 0), trace.get(f"d{axis}", 1)
    return list(trace.get(axis) or [first + at * step for at in range(count)])[:count]


def _points(figure: Figure) -> list[dict[str, Any]]:
    """Give what a figure draws, in the units of the figure's axes."""
    points = []
    for trace in figure.data:
        series = {"series": html.unescape(str(trace.get("name", "")))}
        if grid := trace.get("z"):
            places = product(_places(trace, "y", len(grid)), _places(trace, "x", len(grid[0])))
            values = (value for row in grid for value in row)
            points += [series | {"x": x, "y": y, "z": z} for (y, x), z in zip(places, values, strict=False)]
        else:
            ys = trace.get("y") or ()
            pairs = zip(_places(trace, "x", len(ys)), ys, strict=False)
            points += [series | {"x": x, "y": y} for x, y in pairs if y is not None]
    return points
