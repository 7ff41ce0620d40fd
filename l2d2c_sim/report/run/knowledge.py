"""Each agent's knowledge of each task over time, as maps by agent and by task."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Variant
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_ROWS = 64
MAX_COLUMNS, MIN_COLUMNS = 120, 30
ROOM = 260_000  # cells of one figure, over its whole menu

_GROUPS = {"collective": "the collective", "each": "the average agent"}
_TRAINED = (
    "The return of the agent’s latest iteration on the task, which does not show what later training "
    "has undone. It is blank until the agent meets the task, while it is down, and once it has lost the mask."
    " A mask that it only carries is not shown."
)


class _Rows(NamedTuple):
    drawn: list[int]
    out_of: int


def knowledge_figures(facts: RunFacts, time: TimeAxis) -> list[Block]:
    agents = np.flatnonzero(facts.training[0]).tolist()
    return [_by_agent(facts, agents, time), _by_task(facts, agents, time)] if agents else []


def _by_agent(facts: RunFacts, agents: list[int], time: TimeAxis) -> Figure:
    every = range(facts.summary["tasks"])
    # Of very many tasks, a sample might hold none that anybody trained.
    rows_from = every if len(every) <= MAX_ROWS else np.flatnonzero(facts.is_trained).tolist()
    sample = facts.some("task", rows_from, MAX_ROWS)
    moments = _moments(facts, time, len(agents) * len(sample))
    menu = facts.menu("agent", agents, ROOM / len(sample) / len(moments))
    evaluated = _evaluated(facts, [*_GROUPS, *map(str, menu.values)], sample, moments)
    rows = _rows(facts, "agent", menu.values, "task", every)
    trained = _latest_returns(facts, "agent", rows, moments)
    options: dict[Any, str] = {watch: words for watch, words in _GROUPS.items() if watch in evaluated}
    options |= {agent: facts.agent_name(agent) for agent in menu.values}
    variants, scale, remarks = [], _scale(facts, moments), menu.remark + time.caption
    for who, name in options.items():
        if str(who) in evaluated:
            how, caption = "evaluated", "The mean evaluation return on each task."
            grid, tasks, drawn = evaluated[str(who)], sample, f" {len(sample)} of the {len(every):,} tasks"
        else:
            how, caption = "by its training returns", f"{_TRAINED} An agent in evaluation.watch is evaluated."
            grid, (tasks, met) = trained[who], rows[who]
            drawn = f" It met {met:,} of the {len(every):,} tasks, and {len(tasks)} of those"
        caption += scale + f"{drawn} are drawn." * (len(every) > MAX_ROWS)
        cells = _cells(_percent(facts, grid, np.array(tasks)[:, None]), moments, time, "task", tasks)
        title, axes = f"{_what(facts)} of {name}, {how}", {"yaxis": style.rows_axis("Task", tasks)}
        variants.append(Variant({"agent": who}, [cells], axes, title, caption + remarks))
    layout, shown = time.layout(style.rows_height(len(sample))), replace(menu, options=options)
    return Figure("knowledge", _what(facts), "", [], layout, menus=[shown], variants=variants)


def _by_task(facts: RunFacts, every: list[int], time: TimeAxis) -> Figure:
    most, tasks = min(len(every), MAX_ROWS), np.flatnonzero(facts.is_trained).tolist()
    moments = _moments(facts, time, most * len(tasks))
    menu = facts.menu("task", tasks, ROOM / most / len(moments))
    rows, variants = _rows(facts, "task", menu.values, "agent", every), []
    scale, remarks = _scale(facts, moments), menu.remark + time.caption
    for task, grid in _latest_returns(facts, "task", rows, moments).items():
        agents, met = rows[task]
        drawn = f" {met:,} of the {len(every):,} agents met it, and {len(agents)} of those are drawn."
        caption = _TRAINED + scale + drawn * (len(every) > MAX_ROWS)
        cells = _cells(_percent(facts, grid, np.array(task)), moments, time, "agent", agents)
        title = f"{_what(facts)} of task {task}, for each agent"
        axes = {"yaxis": style.rows_axis("Agent", agents)}
        variants.append(Variant({"task": task}, [cells], axes, title, caption + remarks))
    layout = time.layout(style.rows_height(most))
    return Figure("task-knowledge", _what(facts), "", [], layout, menus=[menu], variants=variants)


def _rows(facts: RunFacts, key: str, ids: list[int], row: str, every: Sequence[int]) -> dict[int, _Rows]:
    """Choose the rows of each agent's map or each task's.

    Where not all rows fit, those that would be blank are left out.
    """
    if len(every) <= MAX_ROWS:
        return dict.fromkeys(ids, _Rows(list(every), len(every)))
    batches = facts.batches("training", [key, row], (key, "in", ids))
    met = pd.concat(rows.drop_duplicates() for rows in batches).groupby(key)[row].unique()
    return {each: _Rows(facts.some(row, met[each].tolist(), MAX_ROWS), len(met[each])) for each in ids}


def _what(facts: RunFacts) -> str:
    return "Knowledge" if facts.summary["learns"] else "Stand-in knowledge"


def _moments(facts: RunFacts, time: TimeAxis, rows: int) -> np.ndarray:
    """Choose the moments that are drawn. With many rows, fewer of them leave room for all."""
    finest = min(MAX_COLUMNS, 2 * int(facts.training[0].max()))
    return np.unique(time.edges(max(MIN_COLUMNS, min(finest, ROOM // rows - 1))).clip(max=facts.end))


def _latest_returns(
    facts: RunFacts, key: str, maps: dict[int, _Rows], moments: np.ndarray
) -> dict[int, np.ndarray]:
    """Give a grid for each agent or each task, by row and moment. NaN stands for nothing held."""
    names = [key, "task" if key == "agent" else "agent"]
    pairs = pd.MultiIndex.from_tuples([(each, row) for each in maps for row in maps[each].drawn], names=names)
    times, returns = np.full((2, len(pairs), len(moments)), np.nan)
    for rows in facts.batches("training", ["time_s", *names, "mean_return"], (key, "in", list(maps))):
        places = pairs.get_indexer(pd.MultiIndex.from_frame(rows[names]))
        last = rows.assign(place=places, moment=_next_moment(moments, rows))[places >= 0]
        last = last.drop_duplicates(["place", "moment"], keep="last")
        cells = last["place"], last["moment"]
        times[cells], returns[cells] = last["time_s"], last["mean_return"]
    times, returns = _carried_on(times), _carried_on(returns)
    rows_of = pairs.to_frame(index=False).groupby("agent").indices
    wanted = ("kind", "==", "amnesia"), ("agent", "in", list(rows_of))
    for agent, when in facts.rows("events", ["agent", "time_s"], *wanted).itertuples(index=False):
        own = rows_of[agent]
        returns[own] = np.where((times[own] <= when) & (moments >= when), np.nan, returns[own])
    forgotten = facts.rows("events", ["time_s", *names], ("kind", "==", "forget"), (key, "in", list(maps)))
    places = pairs.get_indexer(pd.MultiIndex.from_frame(forgotten[names].astype(int)))
    for place, when in zip(places[places >= 0], forgotten["time_s"][places >= 0], strict=True):
        returns[place, (times[place] <= when) & (moments >= when)] = np.nan
    for agent, began, ended, _ in facts.outages[facts.outages["agent"].isin(rows_of)].itertuples(index=False):
        returns[np.ix_(rows_of[agent], (moments >= began) & (moments < ended))] = np.nan
    ends = np.cumsum([len(rows.drawn) for rows in maps.values()])
    return dict(zip(maps, np.split(returns, ends[:-1]), strict=True))


def _evaluated(facts: RunFacts, watches: list[str], tasks: list[int], moments: np.ndarray) -> dict[str, Any]:
    """Give a grid for each of the watches that the run has, by task and moment, at the latest checkpoint."""
    grids: dict[str, np.ndarray] = {}
    wanted = ("watch", "in", watches), ("task", "in", tasks)
    for rows in facts.batches("evaluation", ["time_s", "watch", "task", "mean_return"], *wanted):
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
    step = readable_seconds(np.diff(moments).max())
    columns = f"A column lasts up to {step}, and shows what was known at its start."
    return f" 0% is the task’s {low}, and 100% its {high}. {columns}"


def _cells(
    percent: np.ndarray, moments: np.ndarray, time: TimeAxis, row: str, ids: list[int]
) -> dict[str, Any]:
    rows = [[None if math.isnan(cell) else round(cell) for cell in line] for line in percent.tolist()]
    cells = style.heatmap(rows, style.BLUES, 100, f"{row} %{{customdata}}, {time.hover}: %{{z}}%")
    # Plotly takes these for edges, as there is one more than columns. The last column is the run's end.
    edges = time.at([*moments, 1.005 * time.end])
    cells |= {"x": edges, "customdata": [[each] * len(moments) for each in ids]}
    return cells | {"ygap": int(len(ids) <= 32), "colorbar": style.colour_bar(ticksuffix="%", dtick=50)}
