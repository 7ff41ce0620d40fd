"""The weights of masks that are sums of others."""

import json
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Variant
from l2d2c_sim.report.run.facts import RunFacts, sample
from l2d2c_sim.report.run.sharing import Exchanges
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_ITERATIONS = 400  # of one agent
MAX_SOURCES = 6
ROOM = 8000  # iterations, over the whole menu

_OWN = -1


def weight_figures(facts: RunFacts, got: Exchanges, time: TimeAxis) -> list[Block]:
    composing = ("kind", "==", "compose")
    counts = facts.rows("events", ["agent"], composing)["agent"].astype(int).value_counts()
    if counts.empty:
        return []
    menu = facts.menu("agent", counts.index.tolist(), ROOM / min(MAX_ITERATIONS, counts.max()))
    events = facts.rows(
        "events", ["time_s", "agent", "task", "detail"], composing, ("agent", "in", menu.values)
    )
    source, meaning = _sources(facts, got)
    caption = (
        "After each iteration in which the agent trained a weighted sum of masks: the weight of each, as the "
        f"mean over the network’s layers. {meaning} run.compositions has every layer."
    )
    variants = []
    for agent, every in events.groupby("agent"):
        own, remark = sample(every, MAX_ITERATIONS, "iterations")
        title = f"Weights in the combined mask of {facts.agent_name(int(agent))}"
        words = caption + remark + menu.remark + time.caption
        variants.append(Variant({"agent": int(agent)}, _bars(own, source, time), {}, title, words))
    yaxis = style.axis("Weight", range=[0, 1])
    layout = time.layout(340, yaxis=yaxis, barmode="stack", showlegend=True)
    return [Figure("weights", "Weights", caption, [], layout, menus=[menu], variants=variants)]


def _sources(facts: RunFacts, got: Exchanges) -> tuple[str, str]:
    """An event numbers its sources without saying what they are."""
    tasks = "the agent’s masks for earlier tasks"
    if not got.are_transfers and facts.settings.get("learner", {}).get("new_mask", "random") != "random":
        return "task", f"The others are {tasks}."
    if facts.settings.get("learner", {}).get("new_mask") == "random":
        return "agent", "The others are peers’ masks."
    return "source", f"The others are {tasks}, by task, or peers’ masks, by agent."


def _bars(events: pd.DataFrame, source: str, time: TimeAxis) -> list[dict[str, Any]]:
    rows = []
    for detail in events["detail"]:
        layers, row = json.loads(detail), dict[int, float]()
        labels = layers.pop("sources")
        for label, weight in zip(labels, np.mean(list(layers.values()), axis=0).tolist(), strict=True):
            key = _OWN if label is None else label
            row[key] = row.get(key, 0.0) + weight
        rows.append(row)
    weights = pd.DataFrame(rows).fillna(0.0)
    peers = weights.drop(columns=_OWN, errors="ignore")
    heaviest = sorted(peers.sum().nlargest(MAX_SOURCES).index)
    parts = [
        ("its own", "#C4C4C4", weights.get(_OWN, 0 * weights.sum(axis=1))),
        *((f"{source} {label}", style.colour(at), peers[label]) for at, label in enumerate(heaviest)),
        (f"other {source}s", style.GREY, peers.drop(columns=heaviest).sum(axis=1)),
    ]
    times = events["time_s"].to_numpy()
    width = np.median(np.diff(times)) if len(times) > 1 else time.end / 100
    shared = {"x": time.at(times), "width": time.at([width])[0], "customdata": style.numbers(events["task"])}
    hover = f"{time.hover}, on task %{{customdata}}<br>%{{fullData.name}}: %{{y}}<extra></extra>"
    return [
        style.bars(style.numbers(values, 3), colour, hatching, name=name, hovertemplate=hover, **shared)
        for hatching, (name, colour, values) in enumerate(parts)
        if values.any()
    ]
