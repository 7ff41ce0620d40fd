"""What several parts of a run's report need to know, read once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP
from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.page.parts import Menu
from l2d2c_sim.results.store.run import RunData
from l2d2c_sim.scenario.tasks import TaskSettings
from l2d2c_sim.tasks.floors import bests_of

MAX_MENU, MIN_MENU = 500, 8
BATCH_ROWS = 131_072


class RunFacts:
    """`wanted` may name an `agent`, a `task` and a `node`. Menus then have these, and open with them."""

    def __init__(self, run: RunData, wanted: Mapping[str, int] | None = None) -> None:
        self.run, self.summary, self.wanted = run, run.summary, wanted or {}
        self.end = run.summary["sim_time_s"] or 1.0
        self.adversaries = set(run.summary["adversaries"])
        self.honest = run.summary["agents"] - len(self.adversaries)
        self.payload = "mask" if run.summary["payload_name"] == "masks" else "network"
        counts = {"agent": self.summary["agents"], "task": self.summary["tasks"], "node": len(self.nodes)}
        for name, value in self.wanted.items():
            if not 0 <= value < counts[name]:
                has = counted(counts[name], name)
                raise BadInput(f"There is no {name} {value}: the run has {has}, numbered from 0.")

    def batches(self, table: str, columns: Sequence[str], *filters: Any) -> Iterator[pd.DataFrame]:
        """Read the rows that match in pieces, for a table may not fit in memory. No piece is empty."""
        needed = list(dict.fromkeys([*columns, *(name for name, _, _ in filters)]))
        for batch in self.run.batches(table, needed, BATCH_ROWS):
            rows = batch.filter(pq.filters_to_expression(list(filters))) if filters else batch
            if rows.num_rows:
                yield rows.select(list(columns)).to_pandas()

    def rows(self, table: str, columns: Sequence[str], *filters: Any) -> pd.DataFrame:
        """Gather matches that are scattered over a long table, of which `Run.table` would read far ahead."""
        found = list(self.batches(table, columns, *filters))
        return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=columns, dtype=float)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """They are empty if the folder has lost its scenario, for the tables can do without."""
        try:
            return self.run.settings
        except BadInput:
            return {}

    @cached_property
    def floors(self) -> np.ndarray:
        """Each task has one. Release 0.1 measured none for Gymnasium's tasks, and those are NaN."""
        unknown = self.summary["format"] == 1 and self.settings.get("tasks", {}).get("suite") == "gymnasium"
        return np.full(self.summary["tasks"], np.nan) if unknown else np.array(self.summary["floors"], float)

    @cached_property
    def bests(self) -> np.ndarray:
        """Each task has one, which is NaN where none is stated."""
        try:
            return np.array(
                bests_of(TypeAdapter(TaskSettings).validate_python(self.settings["tasks"])), float
            )
        except (KeyError, ValidationError, BadInput):
            return np.full(self.summary["tasks"], np.nan)

    @cached_property
    def training(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each agent's number of iterations, and each task's lowest and highest return or else NaN."""
        iterations = np.zeros(self.summary["agents"], int)
        lowest, highest = np.full((2, self.summary["tasks"]), np.nan)
        for rows in self.batches("training", ["agent", "task", "mean_return"]):
            iterations += np.bincount(rows["agent"], minlength=len(iterations))
            np.fmin.at(lowest, rows["task"].to_numpy(), rows["mean_return"].to_numpy())
            np.fmax.at(highest, rows["task"].to_numpy(), rows["mean_return"].to_numpy())
        return iterations, lowest, highest

    @cached_property
    def is_trained(self) -> np.ndarray:
        """Say of each task whether anybody finished an iteration on it."""
        return np.asarray(~np.isnan(self.training[2]))

    @cached_property
    def best_icr(self) -> float:
        """It counts only the tasks that were trained, for a curriculum may draw a few from hundreds."""
        return float(np.where(self.is_trained | ~self.is_trained.any(), self.bests, self.floors).sum())

    @cached_property
    def untrained(self) -> int:
        """This is the number of tasks that nobody trained, in a run that trained any."""
        return int((~self.is_trained).sum() * self.is_trained.any())

    @cached_property
    def tasks_met(self) -> np.ndarray:
        """Give the number of tasks on which each agent finished an iteration."""
        tasks, pairs = self.summary["tasks"], np.empty(0, np.int64)
        for rows in self.batches("training", ["agent", "task"]):
            pairs = np.union1d(pairs, rows["agent"].to_numpy(np.int64) * tasks + rows["task"].to_numpy())
        return np.bincount(pairs // tasks, minlength=self.summary["agents"])

    def met_by(self, watch: str) -> str:
        """Say how many tasks a watched agent, or the average one, has met. Its ICR can count few others."""
        met = self.tasks_met.sum() / self.honest if watch == "each" else self.tasks_met[int(watch)]
        return f"{met:,.1f}".removesuffix(".0") + f" of {counted(self.summary['tasks'], 'task')}"

    @cached_property
    def finishes(self) -> pd.Series:
        """Say when each honest agent came to the end of its curriculum, in order of time."""
        events = self.rows("events", ["agent", "time_s"], ("kind", "==", "finish")).astype({"agent": int})
        return self.of_honest(events).drop_duplicates("agent").set_index("agent")["time_s"]

    def of_honest(self, events: pd.DataFrame) -> pd.DataFrame:
        return events[(events["agent"] < self.summary["agents"]) & ~events["agent"].isin(self.adversaries)]

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """They are in order of their numbers. `id` is what events and faults call them."""
        nodes = self.run.table("nodes")
        return nodes if "id" in nodes else nodes.assign(id=nodes["name"])

    @cached_property
    def homes(self) -> dict[int, int]:
        """Give each agent's node."""
        pairs = zip(self.nodes["node"].tolist(), self.nodes["agents"], strict=True)
        return {int(agent): node for node, agents in pairs for agent in agents}

    @cached_property
    def hubs(self) -> set[int]:
        """The table marks nodes, so a hub that shares its node is not known to be one."""
        return {int(agents[0]) for agents in self.nodes.query("hub")["agents"] if len(agents) == 1}

    @cached_property
    def outages(self) -> pd.DataFrame:
        """Say when each agent was down, and by which fault. Before it joins, an agent is not down."""
        kinds = ("kind", "in", [*GOES_DOWN, *GOES_UP])
        events = self.rows("events", ["time_s", "kind", "agent", "fault"], kinds)
        ended = events.groupby("agent")["time_s"].shift(-1).fillna(np.inf)
        spans = events.assign(began=events["time_s"], ended=ended)[events["kind"].isin(GOES_DOWN)]
        return spans[["agent", "began", "ended", "fault"]].astype({"agent": int})

    @cached_property
    def watched(self) -> list[int]:
        return [int(watch) for watch in self.summary["icr"] if watch.isdigit()]

    def agent_name(self, agent: int) -> str:
        if agent == self.summary["agents"]:
            return "the server"
        role = "hub" if agent in self.hubs else "agent"
        return f"{role} {agent}{' (adversary)' if agent in self.adversaries else ''}"

    def node_name(self, node: int) -> str:
        name, agents = self._names_and_agents[node]
        if len(agents) == 1 and name == str(agents[0]):
            return self.agent_name(int(agents[0]))
        return f"node {name}" if name.isdigit() else str(name)

    @cached_property
    def _names_and_agents(self) -> list[tuple[str, Sequence[int]]]:
        """A figure may name thousands of nodes, and pandas is slow to give single cells."""
        return list(zip(self.nodes["name"].tolist(), self.nodes["agents"], strict=True))

    def node_named(self, name: str) -> int | None:
        """Find a node by id, or else by label, as a scenario may."""
        return self._by_name.get(name, self._by_name.get(name.casefold()))

    @cached_property
    def _by_name(self) -> dict[str, int]:
        labels = {name.casefold(): node for node, name in enumerate(self.nodes["name"])}
        return labels | {name: node for node, name in enumerate(self.nodes["id"])}

    def some(self, name: str, ids: Iterable[int], most: int, first: Iterable[int] = ()) -> list[int]:
        """Choose at most so many of the ids, in order: the wanted one, up to half from `first`, then a
        spread.
        """
        every = sorted(ids)
        if len(every) <= most:
            return every
        known = set(every)
        if name == "agent":
            struck = self.outages.loc[self.outages["fault"] >= 0, "agent"].head(most).tolist()
            first = [*first, *self.watched, *struck, *sorted(self.hubs)]
        notable = [each for each in dict.fromkeys([self.wanted.get(name, -1), *first]) if each in known]
        kept = set(notable[: max(1, most // 2)])
        rest = [each for each in every if each not in kept]
        return sorted([*kept, *(rest[at] for at in spread(len(rest), most - len(kept)))])

    def menu(self, name: str, ids: Sequence[int], room: float, first: Iterable[int] = ()) -> Menu:
        """`room` is how many the page can bear. It opens with the wanted one, or else one of `first`."""
        first = list(first)
        offered = self.some(name, ids, int(np.clip(room, MIN_MENU, MAX_MENU)), first)
        words = {"agent": self.agent_name, "node": self.node_name}.get(name, "task {}".format)
        options = {each: words(each) for each in offered}
        preferred = [self.wanted.get(name, -1), *first, *(self.watched if name == "agent" else ()), *offered]
        remark = f" The menu has {len(offered):,} of {len(ids):,} {name}s."
        remark += f" For another: l2d2c-sim report DIR --{name} N."
        default = next(each for each in preferred if each in options)
        return Menu(name, options, default, remark * (len(offered) < len(ids)))


def spread(count: int, most: int) -> np.ndarray:
    """Give at most `most` evenly spaced indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def sample(rows: pd.DataFrame, most: int, things: str) -> tuple[pd.DataFrame, str]:
    """Give at most so many evenly spaced rows, and the sentence that a caption then needs."""
    remark = f" An even sample of {most:,} of the {len(rows):,} {things} is drawn."
    return rows.iloc[spread(len(rows), most)], remark * (len(rows) > most)


def blocks(noun: str, count: int, size: int) -> list[str]:
    """Name consecutive blocks of ids, as in "agents 0–7"."""
    ends = ((first, min(count, first + size) - 1) for first in range(0, count, size))
    return [f"{noun} {first}" if first == last else f"{noun}s {first}–{last}" for first, last in ends]


def ranges(ids: Iterable[int], most: int = 8) -> str:
    """Write ids as in "0–5, 7", in at most so many parts."""
    runs = [[each for _, each in run] for _, run in groupby(enumerate(sorted(ids)), lambda at: at[1] - at[0])]
    parts = [f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs[:most]]
    more = sum(map(len, runs[most:]))
    return ", ".join(parts) + (f" and {more:,} more" if more else "")
