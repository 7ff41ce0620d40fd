"""Which agent met which task when, and how often each task was met."""

import math

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure
from l2d2c_sim.report.run.facts import RunFacts, blocks

MAX_AGENTS = 48
MAX_SLOTS = 128
MAX_BARS = 128


def curriculum_figures(facts: RunFacts) -> list[Block]:
    """Draw the two panels of the paper's Fig. 12."""
    tasks = facts.summary["tasks"]
    counts = np.zeros(tasks, int)
    corners = []
    latest = pd.Series(dtype=float)  # each agent's highest slot so far, since a slot may span two batches
    for rows in facts.batches("training", ["agent", "slot", "task"]):
        slots = rows.drop_duplicates(["agent", "slot"])
        slots = slots[slots["slot"].to_numpy() > latest.reindex(slots["agent"], fill_value=-1).to_numpy()]
        latest = slots.groupby("agent")["slot"].max().astype(float).combine_first(latest)
        counts += np.bincount(slots["task"], minlength=tasks)
        corners.append(slots[(slots["agent"] < MAX_AGENTS) & (slots["slot"] < MAX_SLOTS)])
    if not corners:
        return []
    whole = facts.summary["agents"], int(latest.max()) + 1
    return [_map(pd.concat(corners), whole, tasks), _counts(counts, facts)]


def _map(slots: pd.DataFrame, whole: tuple[int, int], tasks: int) -> Figure:
    agents, width = min(whole[0], MAX_AGENTS), min(whole[1], MAX_SLOTS)
    grid = slots.pivot(index="agent", columns="slot", values="task")
    grid = grid.reindex(index=range(agents), columns=range(width)).to_numpy(float)
    gap, hover = int(width <= 80), "agent %{y}, slot %{x}: task %{z}"
    cells = style.heatmap([style.numbers(row) for row in grid], style.BLUES, max(1, tasks - 1), hover)
    cells |= {"xgap": gap, "ygap": gap, **style.task_colours(tasks)}
    if width * len(str(tasks - 1)) <= 130 and agents <= 24:
        cells |= {"texttemplate": "%{z}", "textfont": {"size": 11 if width <= 32 else 9}}
    caption = "The task of each agent in each slot in which it finished an iteration."
    if (agents, width) != whole:
        caption += f" Drawn are the first {agents} of {counted(whole[0], 'agent')}, "
        caption += f"and {width} of {counted(whole[1], 'slot')}."
    layout = style.layout(
        max(220, min(560, 96 + 20 * agents)),
        xaxis=style.axis("Slot", showgrid=False, **style.whole_ticks(width, 16)),
        yaxis=style.axis("Agent", showgrid=False, autorange="reversed", **style.whole_ticks(agents, 24)),
    )
    return Figure("curriculum", "Curriculum map", caption, [cells], layout)


def _counts(counts: np.ndarray, facts: RunFacts) -> Figure:
    per_bar = math.ceil(len(counts) / MAX_BARS)
    firsts = np.arange(0, len(counts), per_bar)
    sizes = np.diff(firsts, append=len(counts))
    middles = style.numbers(firsts + (sizes - 1) / 2)
    means = style.numbers(np.add.reduceat(counts, firsts) / sizes)
    hover = {
        "customdata": blocks("task", len(counts), per_bar),
        "hovertemplate": "%{customdata}<br>slots: %{y}<extra></extra>",
    }
    bars, whose = (
        style.bars(means, style.BLUE, x=middles) | hover,
        "the honest" if facts.adversaries else "all",
    )
    caption = f"The number of slots spent on each task, over {whose} agents and the whole run."
    if per_bar > 1:
        caption += f" Each bar is the mean of {per_bar:,} consecutive tasks."
    layout = style.layout(
        250,
        xaxis=style.axis("Task", showgrid=False, **style.whole_ticks(len(counts), 16)),
        yaxis=style.axis("Slots", **style.whole_ticks(counts.max(), 5)),
    )
    return Figure("task-counts", "Task counts", caption, [bars], layout)
