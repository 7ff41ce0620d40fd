"""Each agent's knowledge of each task over time, as maps by agent and by task."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.report import spans, style
from l2d2c_sim.report.facts import RunFacts
from l2d2c_sim.report.page import Figure, Part, Variant
from l2d2c_sim.report.reading import few_rows, in_batches
from l2d2c_sim.report.time_axis import TimeAxis

MAX_ROWS = 64
MAX_COLUMNS, MIN_COLUMNS = 120, 30
ROOM = 260_000  # cells of one figure, over its whole menu

_GROUPS = {"collective": "the collective", "each": "the average agent"}
_TRAINED = (
    "The return of the agent’s latest iteration on the task, which does not show what it has forgotten "
    "since. It is blank until the agent meets the task, while it is down, and once it has lost all it knew."
)


def knowledge_figures(facts: RunFacts, time: TimeAxis) -> list[Part]:
    agents = np.flatnonzero(facts.training[0]).tolist()
    return [_by_agent(facts, agents, time), _by_task(facts, agents, time)] if agents else []


def _by_agent(facts: RunFacts, agents: list[int], time: TimeAxis) -> Figure:
    every = facts.summary["tasks"]
    tasks = facts.some("task", range(every), MAX_ROWS)
    moments = _moments(facts, time, len(agents) * len(tasks))
    menu = facts.menu("agent", agents, ROOM / len(tasks) / len(moments))
    evaluated = _evaluated(facts, [*_GROUPS, *map(str, menu.ids)], tasks, moments)
    trained = _latest_returns(facts, menu.ids, tasks, moments)
    grids: dict[Any, np.ndarray] = {watch: evaluated[watch] for watch in _GROUPS if watch in evaluated}
    grids |= {agent: evaluated.get(str(agent), own) for agent, own in zip(menu.ids, trained, strict=True)}
    options = {who: _GROUPS.get(who) or facts.agent_name(who) for who in grids}
    rest = _scale(facts, moments) + f" {len(tasks)} of the {every:,} tasks are drawn." * (len(tasks) < every)
    rest += menu.remark + time.caption
    variants = []
    for who, grid in grids.items():
        how, caption = "by its training returns", f"{_TRAINED} An agent in evaluation.watch is evaluated."
        if str(who) in evaluated:
            how, caption = "evaluated", "The mean evaluation return on each task."
        cells = _cells(_percent(facts, grid, np.array(tasks)[:, None]), moments, time, "task", tasks)
        title = f"{_what(facts)} of {options[who]}, {how}"
        variants.append(Variant({"agent": who}, [cells], {}, title, caption + rest))
    layout = time.layout(spans.rows_height(len(tasks)), yaxis=spans.rows_axis("Task", tasks))
    choice = replace(menu.choice, options=options)
    return Figure("knowledge", _what(facts), "", [], layout, choices=[choice], variants=variants)


def _by_task(facts: RunFacts, every: list[int], time: TimeAxis) -> Figure:
    agents, met = facts.some("agent", every, MAX_ROWS), np.flatnonzero(~np.isnan(facts.training[2])).tolist()
    moments = _moments(facts, time, len(agents) * len(met))
    menu = facts.menu("task", met, ROOM / len(agents) / len(moments))
    grids = _latest_returns(facts, agents, menu.ids, moments).swapaxes(0, 1)
    caption = _TRAINED + _scale(facts, moments)
    caption += f" {len(agents)} of the {len(every):,} agents are drawn." * (len(agents) < len(every))
    variants = [
        Variant(
            {"task": task},
            [_cells(_percent(facts, grid, np.array(task)), moments, time, "agent", agents)],
            title=f"{_what(facts)} of task {task}, for each agent",
        )
        for task, grid in zip(menu.ids, grids, strict=True)
    ]
    layout = time.layout(spans.rows_height(len(agents)), yaxis=spans.rows_axis("Agent", agents))
    caption += menu.remark + time.caption
    return Figure(
        "task-knowledge", _what(facts), caption, [], layout, choices=[menu.choice], variants=variants
    )


def _what(facts: RunFacts) -> str:
    return "Knowledge" if facts.summary["learns"] else "Stand-in knowledge"


def _moments(facts: RunFacts, time: TimeAxis, rows: int) -> np.ndarray:
    """The moments that are drawn. With many rows, fewer of them leave room for all."""
    finest = min(MAX_COLUMNS, 2 * int(facts.training[0].max()))
    return time.edges(max(MIN_COLUMNS, min(finest, ROOM // rows - 1))).clip(max=facts.end)


def _latest_returns(facts: RunFacts, agents: Sequence[int], tasks: Sequence[int], moments: np.ndarray) -> Any:
    """By agent, task and moment. NaN stands for nothing held."""
    times, returns = np.full((2, len(agents), len(tasks), len(moments)), np.nan)
    wanted = ("agent", "in", list(agents)), ("task", "in", list(tasks))
    for rows in in_batches(facts.run, "training", ["time_s", "agent", "task", "mean_return"], *wanted):
        last = rows.assign(moment=_next_moment(moments, rows)).drop_duplicates(
            ["agent", "task", "moment"], keep="last"
        )
        cells = np.searchsorted(agents, last["agent"]), np.searchsorted(tasks, last["task"]), last["moment"]
        times[cells], returns[cells] = last["time_s"], last["mean_return"]
    times, returns = _carried_on(times), _carried_on(returns)
    row_of = {agent: row for row, agent in enumerate(agents)}
    wipes = few_rows(facts.run, "events", ["agent", "time_s"], ("kind", "==", "amnesia"), wanted[0])
    for agent, when in wipes.itertuples(index=False):
        returns[row_of[agent]][(times[row_of[agent]] <= when) & (moments >= when)] = np.nan
    for agent, began, ended, _ in facts.outages[facts.outages["agent"].isin(agents)].itertuples(index=False):
        returns[row_of[agent]][:, (moments >= began) & (moments < ended)] = np.nan
    return returns


def _evaluated(facts: RunFacts, watches: list[str], tasks: list[int], moments: np.ndarray) -> dict[str, Any]:
    """For those of the watches that the run has: by task and moment, at the latest checkpoint."""
    grids: dict[str, np.ndarray] = {}
    wanted = ("watch", "in", watches), ("task", "in", tasks)
    for rows in in_batches(facts.run, "evaluation", ["time_s", "watch", "task", "mean_return"], *wanted):
        last = rows.assign(moment=_next_moment(moments, rows)).drop_duplicates(
            ["watch", "task", "moment"], keep="last"
        )
        for watch, own in last.groupby("watch"):
            grid = grids.setdefault(str(watch), np.full((len(tasks), len(moments)), np.nan))
            grid[np.searchsorted(tasks, own["task"]), own["moment"]] = own["mean_return"]
    return {watch: _carried_on(grid) for watch, grid in grids.items()}


def _next_moment(moments: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    return np.asarray(np.minimum(np.searchsorted(moments, rows["time_s"]), len(moments) - 1))


def _carried_on(grid: np.ndarray) -> np.ndarray:
    """Each gap along the last axis takes the value before it."""
    latest = np.maximum.accumulate(np.where(np.isnan(grid), 0, np.arange(grid.shape[-1])), axis=-1)
    return np.take_along_axis(grid, latest, axis=-1)


def _percent(facts: RunFacts, returns: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """Tasks have their own units, so one colour scale can serve them only from floor to best."""
    _, lowest, highest = facts.training
    low = np.nan_to_num(np.where(np.isnan(facts.floors), lowest, facts.floors))[tasks]
    high = np.where(np.isnan(facts.bests), highest, facts.bests)[tasks]
    return np.asarray(100 * (returns - low) / np.where(high > low, high - low, np.maximum(1, abs(low))))


def _scale(facts: RunFacts, moments: np.ndarray) -> str:
    low = "lowest training return" if np.isnan(facts.floors).any() else "floor"
    high = "best return" + ", or where none is stated its highest in training" * bool(
        np.isnan(facts.bests).any()
    )
    step = readable_seconds(moments[1] - moments[0])
    return f" 0% is the task’s {low}, and 100% its {high}. There is a column every {step}."


def _cells(
    percent: np.ndarray, moments: np.ndarray, time: TimeAxis, row: str, ids: list[int]
) -> dict[str, Any]:
    rows = [[None if math.isnan(cell) else round(cell) for cell in line] for line in percent.tolist()]
    return {
        **{"type": "heatmap", "z": rows},
        **{"x": time.at(moments), "zmin": 0, "zmax": 100, "colorscale": style.colour_scale(style.BLUES)},
        **{"ygap": int(len(ids) <= 32), "hoverongaps": False},
        "colorbar": {"thickness": 12, "ticksuffix": "%", "dtick": 50},
        "hovertemplate": f"{row} %{{customdata}}, {time.hover}: %{{z}}%<extra></extra>",
        "customdata": [[each] * len(moments) for each in ids],
    }
