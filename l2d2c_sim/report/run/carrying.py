"""How one mask spread from agent to agent, where links come and go."""

from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Variant
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_TAKERS = 60
MAX_COPIES = 300
MAX_TASKS = 32

_IDS = {"agent": int, "peer": int}
_CAPTION = (
    "Of this task’s masks, this one reached the most agents. A line leads from the agent that handed it "
    "over to the one that took it. A bar lasts until the agent forgot it, took another or was depleted. "
    "Copies are recognised by their claimed return, so one that a trial or more training gave another "
    "return counts as a new mask."
)


def spread_figures(facts: RunFacts, contacts: pd.DataFrame, time: TimeAxis) -> list[Block]:
    if contacts.empty or facts.payload != "mask" or not facts.summary["adoptions"]:
        return []
    adopted = ("kind", "==", "adopt")
    counts = facts.rows("events", ["task"], adopted)["task"].astype(int).value_counts()
    if counts.empty:
        return []
    menu = facts.menu("task", counts.index.tolist(), MAX_TASKS, counts.index[:1].tolist())
    columns, wanted = ["time_s", "agent", "task", "peer", "performance"], ("task", "in", menu.values)
    adoptions = facts.rows("events", columns, adopted, wanted)
    kinds = ("kind", "in", ["forget", "amnesia", "depleted"])
    losses = pd.concat([facts.rows("events", columns[:3], kinds), adoptions[columns[:3]]])
    training = facts.rows("training", ["time_s", "agent", "task"])
    variants, most = [], 1
    for task, own in adoptions.groupby("task"):
        origin, takers = _widest(own)
        claim, reached = takers["performance"].iloc[0], takers["agent"].tolist()
        agents = list(dict.fromkeys([origin, *reached[:MAX_TAKERS]]))
        # An agent that has forgotten the mask may take it again.
        copies = own[(own["performance"] == claim) & own["agent"].isin(agents) & own["peer"].isin(agents)]
        drawn = _with_fates(copies.head(MAX_COPIES).astype(_IDS), losses, training, facts.end)
        title = f"How agent {origin}’s mask for task {task:.0f} reached {counted(len(reached), 'other')}"
        caption = f"{_CAPTION} It claimed {claim:.3g}."
        caption += f" The first {MAX_TAKERS} takers are drawn." * (len(reached) > MAX_TAKERS)
        caption += f" The first {MAX_COPIES} adoptions are drawn." * (len(copies) > MAX_COPIES)
        axes = {"yaxis": style.rows_axis("Agent", agents)}
        data, most = _traces(drawn, agents, time), max(most, len(agents))
        variants.append(Variant({"task": int(task)}, data, axes, title, caption + menu.remark + time.caption))
    layout = time.layout(24 + style.rows_height(most), showlegend=True)
    return [Figure("mask-spread", "How a mask spread", _CAPTION, [], layout, menus=[menu], variants=variants)]


def _widest(adoptions: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    """Give the agent whose mask was taken by the most others, and each one's first adoption of it."""
    first = adoptions.drop_duplicates(["performance", "agent"]).astype(_IDS)
    origins: dict[tuple[float, int], int] = {}
    found = []
    for claim, agent, peer in first[["performance", "agent", "peer"]].itertuples(index=False):
        found.append(origin := origins.get((claim, peer), peer))
        origins[claim, agent] = origin

    def traced(claim: float, origin: int) -> int:
        """An agent may hand a mask on before it has stored it, and so before its own adoption."""
        seen = {origin}
        while (earlier := origins.get((claim, origin), origin)) not in seen:
            seen.add(origin := earlier)
        return origin

    first["origin"] = list(map(traced, first["performance"], found))
    others = first[first["agent"] != first["origin"]]
    groups = (others if len(others) else first).groupby(["performance", "origin"])
    widest: Any = groups.size().iloc[::-1].idxmax()  # Of equals, this is the best mask.
    return int(widest[1]), groups.get_group(widest)


def _with_fates(
    takers: pd.DataFrame, losses: pd.DataFrame, training: pd.DataFrame, end: float
) -> pd.DataFrame:
    """Add until when each taker held the mask, and whether its next iteration was on that task."""
    task = takers["task"].iloc[0]

    def following(rows: pd.DataFrame) -> pd.DataFrame:
        later = rows[rows["agent"].isin(takers["agent"])].astype({"agent": int, "time_s": float})
        later = later.sort_values("time_s", kind="stable")
        own, later = takers[["time_s", "agent"]], later.assign(at=later["time_s"])
        return pd.merge_asof(own, later, "time_s", by="agent", direction="forward", allow_exact_matches=False)

    ended = following(losses[losses["task"].fillna(task) == task])["at"].fillna(end)
    return takers.assign(ended=ended.to_numpy(), trains=(following(training)["task"] == task).to_numpy())


def _traces(takers: pd.DataFrame, agents: list[int], time: TimeAxis) -> list[dict[str, Any]]:
    row_of = {agent: row for row, agent in enumerate(agents)}
    began, gaps = takers["time_s"].to_numpy(), np.full(len(takers), np.nan)
    rows, givers = (takers[end].map(row_of).to_numpy(float) for end in ("agent", "peer"))

    def lines(name: str, times: Any, places: Any, colour: str, width: int) -> dict[str, Any]:
        x, y = (np.column_stack([*ends, gaps]).ravel() for ends in (times, places))
        look = {"mode": "lines", "line": {"color": colour, "width": width}, "hoverinfo": "skip"}
        return {"x": time.at(x), "y": style.numbers(y), "name": name, **look}

    def marks(name: str, some: np.ndarray, colour: str, symbol: str) -> dict[str, Any]:
        words = [f"agent {to} from agent {by}" for to, by in takers.loc[some, ["agent", "peer"]].to_numpy()]
        return {
            **{"x": time.at(began[some]), "y": rows[some].tolist(), "name": name, "text": words},
            **{"mode": "markers", "marker": {"color": colour, "size": 8, "symbol": symbol}},
            "hovertemplate": f"%{{text}}, {time.hover}<extra></extra>",
        }

    trains = takers["trains"].to_numpy(bool)
    return [
        lines("held", (began, takers["ended"]), (rows, rows), style.SKY, 5),
        lines("handed over", (began, began), (givers, rows), style.GREY, 1),
        marks("taken to carry", ~trains, style.BLUE, "circle"),
        marks("taken to train", trains, style.VERMILION, "diamond"),
    ]
