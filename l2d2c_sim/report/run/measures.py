"""The figures that a protocol measured for itself."""

from typing import Any

import numpy as np

from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Choice, Figure, Part, Table, Variant
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.reading import in_batches
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_MEASURES = 100
MAX_BINS = 200


def measure_parts(facts: RunFacts, time: TimeAxis) -> list[Part]:
    every = facts.summary["measures"]
    if not every:
        return []
    names = list(every)[:MAX_MEASURES]
    rows = [
        [
            name,
            f"{every[name]['count']:,}",
            *map(style.significant, (every[name]["sum"], every[name]["mean"])),
        ]
        for name in names
    ]
    caption = "Over all agents and the whole run. Data: measures.parquet."
    if len(every) > len(names):
        caption += f" The first {len(names)} of {len(every):,} names are shown."
    return [
        Table("Measures", ["Name", "Count", "Sum", "Mean"], rows, caption),
        _over_time(facts, names, time),
    ]


def _over_time(facts: RunFacts, names: list[str], time: TimeAxis) -> Figure:
    edges = time.edges(MAX_BINS)
    sums, counts = np.zeros((2, len(names), len(edges) - 1))
    numbers = {name: number for number, name in enumerate(names)}
    for rows in in_batches(facts.run, "measures", ["time_s", "name", "value"], ("name", "in", names)):
        cells = rows["name"].map(numbers).to_numpy(int), np.searchsorted(edges[1:-1], rows["time_s"])
        np.add.at(sums, cells, rows["value"].to_numpy())
        np.add.at(counts, cells, 1)
    middles, variants = np.minimum((edges[:-1] + edges[1:]) / 2, facts.end), []
    for name, total, count in zip(names, sums, counts, strict=True):
        filled = count > 0
        trace: dict[str, Any] = {
            "x": time.at(middles[filled]),
            "y": style.numbers(total[filled] / count[filled], 5),
        }
        trace |= {"name": style.text(name), "mode": "lines+markers", "line": style.line(0)}
        variants.append(Variant({"measure": name}, [trace], {"yaxis": {"title": {"text": style.text(name)}}}))
    return Figure(
        "measures",
        "Measures over time",
        f"The mean of the values in each bin of {edges[1]:g} s, over all agents.{time.caption}",
        [],
        time.layout(320, yaxis=style.axis(), showlegend=False),
        choices=[Choice("measure", "Show", {name: name for name in names}, names[0])],
        variants=variants,
    )
