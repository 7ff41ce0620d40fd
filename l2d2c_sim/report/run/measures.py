"""The figures that a protocol measured for itself."""

from typing import Literal

import numpy as np

from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Menu, Table, Variant
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_MEASURES = 100
MAX_BINS = 200

_TOTALS: tuple[Literal["count", "sum", "mean"], ...] = ("count", "sum", "mean")


def measure_parts(facts: RunFacts, time: TimeAxis) -> list[Block]:
    every = facts.summary["measures"]
    if not every:
        return []
    names = list(every)[:MAX_MEASURES]
    rows = [[name, *(style.significant(every[name][key]) for key in _TOTALS)] for name in names]
    caption = f"Over all agents{', adversaries included,' * bool(facts.adversaries)} and the whole run."
    if len(every) > len(names):
        caption += f" The first {len(names)} of {len(every):,} names are shown."
    table = Table("Measures", ["Name", "Count", "Sum", "Mean"], rows, caption, source="measures.parquet")
    return [table, _over_time(facts, names, time)]


def _over_time(facts: RunFacts, names: list[str], time: TimeAxis) -> Figure:
    edges = time.edges(MAX_BINS)
    sums, counts = np.zeros((2, len(names), len(edges) - 1))
    numbers = {name: number for number, name in enumerate(names)}
    for rows in facts.batches("measures", ["time_s", "name", "value"], ("name", "in", names)):
        cells = rows["name"].map(numbers).to_numpy(int), np.searchsorted(edges[1:-1], rows["time_s"])
        np.add.at(sums, cells, rows["value"].to_numpy())
        np.add.at(counts, cells, 1)
    middles, variants = np.minimum((edges[:-1] + edges[1:]) / 2, facts.end), []
    for name, total, count in zip(names, sums, counts, strict=True):
        x, y = time.at(middles[count > 0]), style.numbers(total[count > 0] / count[count > 0], 5)
        trace = {"x": x, "y": y, "name": style.text(name), "mode": "lines+markers", "line": style.line(0)}
        axes = {"yaxis": style.axis(style.text(name))}
        variants.append(Variant({"measure": name}, [trace], axes, f"{name}, as a mean over all agents"))
    caption = f"The mean of all agents’ values in each {time.bin_words(MAX_BINS)}.{time.caption}"
    menu, layout = Menu("measure", {name: name for name in names}, names[0]), time.layout(320)
    return Figure("measures", "Measures over time", caption, [], layout, menus=[menu], variants=variants)
