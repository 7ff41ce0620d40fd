"""Agents that move: the field with a slider of time, and which figures can tell networks apart."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Remark, Variant
from l2d2c_sim.report.run.facts import RunFacts, spread
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_AGENTS = 200
MAX_MOMENTS, MIN_MOMENTS = 120, 20
MAX_LINKS = 400  # at one moment
MAX_WAYPOINTS = 300  # of the path that is drawn whole
ROOM = 4000  # agents times moments

_TRAIL_POINTS = 5
_NAMED = 40  # More ids than these would hide the field.

Path = np.ndarray  # Its rows are the times, x and y of an agent's waypoints.


def response_remarks(facts: RunFacts, contacts: pd.DataFrame) -> list[Block]:
    if contacts.empty:
        return []
    has_each = "each" in facts.summary["icr"]
    each = "the ICR of the mean agent" if has_each else "the ICR of a single agent"
    advice = "" if has_each else " For the mean over all agents, add each to evaluation.watch."
    points = [
        f"These respond: the training return, and {each}. They count only masks that arrived.{advice}",
        "The collective’s ICR hardly does. It takes each task’s best mask from whichever agent holds it, "
        "even if that agent never meets another.",
    ]
    return [Remark("Which figures respond to the network?", points=points)]


def field_figures(facts: RunFacts, contacts: pd.DataFrame, time: TimeAxis) -> list[Block]:
    every = facts.summary["agents"]
    agents = facts.some("agent", range(every), MAX_AGENTS)
    rows = facts.rows("positions", ["agent", "time_s", "x_m", "y_m"], ("agent", "in", agents))
    if rows.empty:
        return []
    paths = {int(agent): own.to_numpy(float)[:, 1:].T for agent, own in rows.groupby("agent")}
    step = time.bin_width(int(np.clip(ROOM / len(paths), MIN_MOMENTS, MAX_MOMENTS)))
    moments, trail = np.append(np.arange(0, facts.end, step), facts.end), 2 * step
    contacts = contacts[contacts["one"].isin(paths) & contacts["other"].isin(paths)]
    low, high = rows[["x_m", "y_m"]].min().to_numpy(), rows[["x_m", "y_m"]].max().to_numpy()
    span = max(float((high - low).max()), 1e-3)
    decimals = int(3 - np.floor(np.log10(span)))
    scenes = [_scene(facts, paths, contacts, moment, trail, decimals) for moment in moments]
    opening = len(moments) // 2
    data = [look | {key: values[at] for key, values in scenes[opening].items()} for at, look in _looks(paths)]
    steps = [
        {"label": _clock(moment, facts.end), "method": "restyle", "args": [scene, list(range(len(data)))]}
        for moment, scene in zip(moments.tolist(), scenes, strict=True)
    ]
    slider = {
        **{"active": opening, "steps": steps, "y": 1, "yanchor": "bottom", "pad": {"t": 0, "b": 16}},
        **{"minorticklen": 0, "ticklen": 4, "font": {"size": 11}},
        "currentvalue": {"prefix": "Time: ", "font": {"size": 13}},
    }
    x, y = (
        style.axis(
            f"{name} (m)", range=[least - span / 25, most + span / 25], constrain="domain", mirror=True
        )
        for name, least, most in zip("xy", low.tolist(), high.tolist(), strict=True)
    )
    layout = style.layout(560, xaxis=x, yaxis=y | {"scaleanchor": "x", "constraintoward": "top"})
    layout |= {"sliders": [slider], "showlegend": False, "margin": layout["margin"] | {"t": 96}}
    menu = facts.menu("agent", list(paths), _NAMED)
    caption = (
        "Move the slider to follow the agents. An orange line joins two in contact, and a cross is an agent "
        f"that is down. A grey trail is an agent’s last {readable_seconds(trail)}, and the dotted line is "
        "the whole path of the one in the menu."
    )
    caption += f" {len(paths)} of the {every:,} agents are drawn." * (len(agents) < every)
    if any(len(scene["x"][1]) == 3 * MAX_LINKS for scene in scenes):
        caption += f" At most {MAX_LINKS} contacts are drawn at a time."
    if any(paths[agent].shape[1] > MAX_WAYPOINTS for agent in menu.values):
        caption += f" A path is drawn through at most {MAX_WAYPOINTS} of its waypoints."
    variants = [
        Variant(
            {"agent": agent}, [_whole(paths[agent], decimals)], title=f"The field, and the path of {name}"
        )
        for agent, name in menu.options.items()
    ]
    figure = Figure("field", "The field", caption + menu.remark, data, layout, source="positions.parquet")
    return [replace(figure, menus=[menu], variants=variants)]


def _clock(now: float, end: float) -> str:
    if end < 2 * MAX_MOMENTS:  # Moments may then lie less than a second apart.
        return f"{now:.4g} s"
    minutes, seconds = divmod(round(now), 60)
    return f"{minutes}:{seconds:02}" if end < 3600 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _looks(paths: dict[int, Path]) -> list[tuple[int, dict[str, Any]]]:
    """These are the styles of the trails, the contacts, the agents that are up and those that are down."""
    lines = {"mode": "lines", "hoverinfo": "skip"}
    dots = {
        **{"mode": "markers+text" if len(paths) <= _NAMED else "markers", "textposition": "top center"},
        **{"text": [str(agent) for agent in paths], "textfont": {"size": 10, "color": style.GREY}},
        "hovertemplate": "agent %{text} at %{x} m, %{y} m<extra></extra>",
    }
    size = 9 if len(paths) <= _NAMED else 5
    looks = [
        lines | {"name": "trail", "line": {"color": "#BDBDBD", "width": 1.5}},
        lines | {"name": "contact", "line": {"color": style.ORANGE, "width": 3}},
        dots | {"name": "up", "marker": {"color": style.BLUE, "size": size}},
        dots | {"name": "down", "marker": {"color": style.VERMILION, "size": size, "symbol": "x"}},
    ]
    return list(enumerate(looks))


def _scene(
    facts: RunFacts, paths: dict[int, Path], contacts: pd.DataFrame, now: float, trail: float, decimals: int
) -> dict[str, list[Any]]:
    """Give the x and y of each of the four traces at this time."""
    times = np.append(np.linspace(max(0, now - trail), now, _TRAIL_POINTS), np.nan)
    trails = np.array([[np.interp(times, path[0], way) for way in path[1:]] for path in paths.values()])
    places, agents = trails[:, :, -2], pd.Index(list(paths))
    is_down = agents.isin(_during(facts.outages, now, facts.end)["agent"])
    links = _during(contacts, now, facts.end)
    one, other = (agents.get_indexer(links[end]) for end in ("one", "other"))
    alive = np.flatnonzero(~(is_down[one] | is_down[other]))[:MAX_LINKS]
    ends = np.stack([places[one[alive]], places[other[alive]], np.full((len(alive), 2), np.nan)], axis=2)
    up, down = (np.where(hidden[:, None], np.nan, places) for hidden in (is_down, ~is_down))
    return {
        name: [_rounded(each[:, axis].ravel(), decimals) for each in (trails, ends, up, down)]
        for axis, name in enumerate("xy")
    }


def _during(spans: pd.DataFrame, now: float, end: float) -> pd.DataFrame:
    return spans[(spans["began"] <= now) & ((spans["ended"] > now) | (spans["ended"] >= end))]


def _whole(path: Path, decimals: int) -> dict[str, Any]:
    x, y = (_rounded(way[spread(len(way), MAX_WAYPOINTS)], decimals) for way in path[1:])
    line = {"color": style.translucent(style.BLUE, 0.6), "width": 1, "dash": "dot"}
    return {"x": x, "y": y, "name": "path", "mode": "lines", "line": line, "hoverinfo": "skip"}


def _rounded(metres: np.ndarray, decimals: int) -> list[float | None]:
    return style.numbers(metres.round(decimals), 12)
