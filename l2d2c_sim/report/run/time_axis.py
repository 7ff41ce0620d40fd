"""The time axis that a run's figures share, and the faults and finishes that are marked and named on it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import ValidationError

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.network.faults.schedule import CHURN
from l2d2c_sim.report.page import style
from l2d2c_sim.report.run.facts import RunFacts, ranges, spread
from l2d2c_sim.results.store.summary import FaultFigures
from l2d2c_sim.scenario.faults import Fault, FirstHubs

MAX_FAULTS = 100
MAX_CRASHES = 300
MAX_FINISHES = 3

_APART = 0.05  # of the run, between finishes that are marked apart
_LABEL_ROWS, _ROW_HEIGHT = 3, 14
_DARK_GREEN = "#00694D"
_LETTERS = 52  # of a fault's label that fit along the axis on a phone
_LASTING = ("crash", "leave", "partition", "link_down", "loss", "latency")
_OF_AGENTS = {"crash": "down", "leave": "away", "restart": "back", "join": "joining"}


@dataclass(frozen=True)
class NamedFault:
    """`name` is short enough for a time axis, and `story` names more. `sides` gives a partition's group of
    each agent that it lists."""

    index: int
    figures: FaultFigures
    name: str
    story: str
    agents: Sequence[int] = ()
    links: Sequence[tuple[int, int]] = ()
    sides: Mapping[int, int] = field(default_factory=dict)
    ends_at_once: bool = True  # or else its end is only that of its first agent or link

    @property
    def began(self) -> float:
        return self.figures["at_s"]

    @property
    def lasts(self) -> bool:
        return self.figures["kind"] in _LASTING

    def until(self, end_of_run: float) -> float:
        ended = self.figures["ended_s"]
        return ended if ended is not None else end_of_run if self.lasts else self.began

    def holds_at(self, times: Any) -> np.ndarray:
        ended = self.figures["ended_s"]
        return np.asarray((times >= self.began) & (times < (math.inf if ended is None else ended)))

    def divides(self, one: pd.Series, other: pd.Series) -> np.ndarray:
        """Say which of these pairs of agents are on different sides of this partition."""
        return np.asarray(one.map(self.sides).fillna(-1) != other.map(self.sides).fillna(-1))

    @property
    def duration(self) -> str:
        """These words follow its name."""
        if self.figures["ended_s"] is not None:
            span = readable_seconds(self.figures["ended_s"] - self.began)
            return f" for {span}" if self.ends_at_once else f" for at least {span}"
        return " to the end" if self.lasts and self.figures["fired"] else ""


def named_faults(facts: RunFacts) -> list[NamedFault]:
    if not (every := facts.summary["faults"]):
        return []
    kinds = ("kind", "in", [*GOES_DOWN, *GOES_UP])
    events = facts.rows("events", ["fault", "agent"], kinds, ("fault", ">=", 0))
    struck = events.astype(int).drop_duplicates().groupby("fault")["agent"].agg(list)
    returns, named = facts.outages.groupby("fault")["ended"].nunique(), []
    for index, figures in enumerate(every):
        try:
            fault = Fault.model_validate(facts.settings["faults"][index])
        except (LookupError, ValidationError, BadInput):
            kind = figures["kind"].replace("_", " ")
            named.append(NamedFault(index, figures, kind, kind, struck.get(index, ())))
            continue
        listed = getattr(fault, fault.verb) if fault.verb in _OF_AGENTS else ()
        agents = struck.get(index, ()) if isinstance(listed, FirstHubs) else listed
        ends = (map(facts.node_named, link) for link in fault.link_down or fault.link_up or ())
        links = [(one, other) for one, other in ends if one is not None and other is not None]
        sides = {agent: side for side, group in enumerate(fault.partition or ()) for agent in group}
        if sides and facts.summary["agents"] in facts.homes and facts.summary["format"] >= 4:
            sides.setdefault(facts.summary["agents"], 0)  # A server stays with the first group.
        name, story = (_words(facts, fault, agents, len(sides), most) for most in (1, 12))
        story += ", with all that was learned lost" if fault.amnesia else ""
        own_end = seconds((fault.at or 0) + (fault.lasts or 0))
        at_once = returns.get(index, 0) < 2 and (len(links) < 2 or figures["ended_s"] == own_end)
        named.append(NamedFault(index, figures, name, story, agents, links, sides, at_once))
    return named


def partitions(faults: Iterable[NamedFault]) -> list[NamedFault]:
    return [fault for fault in faults if fault.sides and fault.figures["fired"]]


def _words(facts: RunFacts, fault: Fault, agents: Sequence[int], on_sides: int, most: int) -> str:
    """Describe a fault with at most so many ranges of ids, links or groups."""
    if fault.verb in _OF_AGENTS:
        return f"{_agents(facts, agents, most) if agents else 'hubs'} {_OF_AGENTS[fault.verb]}"
    if links := fault.link_down or fault.link_up:
        listed = ", ".join(" – ".join(link) for link in links)
        named = f"link{'s' * (len(links) > 1)} {listed}" if len(links) <= most else f"{len(links):,} links"
        return f"{named} {'down' if fault.link_down else 'up'}"
    if fault.partition:
        groups = [group for group in fault.partition if group]
        has_rest = on_sides < max(len(facts.homes), facts.summary["agents"])
        if len(groups) + has_rest > most + 1:
            return f"partition into {len(groups) + has_rest:,} sides"
        others = [*(_agents(facts, group, most) for group in groups[1:]), *["the rest"] * has_rest]
        others = [words.removeprefix("agents ") for words in others]
        return f"{_agents(facts, groups[0], most)} cut from {' and from '.join(others)}"
    if drop := fault.drop:
        sender = "" if drop.sender is None else f" from {drop.sender}"
        receiver = "" if drop.receiver is None else f" to {drop.receiver}"
        return f"one {drop.kind or 'message'}{sender}{receiver} dropped"
    if fault.heal:
        return "partitions healed"
    parts = [] if fault.loss is None else [f"{100 * fault.loss:g}% loss"]
    parts += [] if fault.latency is None else [f"{readable_seconds(seconds(fault.latency))} latency"]
    return " and ".join(parts) + (", at least, on every link" if most > 1 else "")


def _agents(facts: RunFacts, agents: Sequence[int], most: int) -> str:
    if len(agents) == 1:
        return facts.agent_name(agents[0]).removesuffix(" (adversary)")
    role, listed = "hub" if facts.hubs.issuperset(agents) else "agent", ranges(agents, max(2, most))
    return counted(len(agents), role) if most == 1 and "more" in listed else f"{role}s {listed}"


class Finish(NamedTuple):
    """These agents came to the end of their curricula at about one time."""

    first: float
    last: float
    agents: Sequence[int]


def finishes(facts: RunFacts) -> list[Finish]:
    """Only the widest gaps divide them, so that there are few."""
    times, gaps = facts.finishes.to_numpy(), np.diff(facts.finishes.to_numpy())
    cuts = sorted(at + 1 for at in np.argsort(-gaps)[: MAX_FINISHES - 1] if gaps[at] > _APART * facts.end)
    groups = zip(np.split(times, cuts), np.split(facts.finishes.index.to_numpy(), cuts), strict=True)
    return [Finish(float(own[0]), float(own[-1]), agents.tolist()) for own, agents in groups if len(own)]


class _Label(NamedTuple):
    time: float
    words: str
    story: str


class TimeAxis:
    """The axis covers the whole run in a unit that suits it, or a window of it in seconds."""

    def __init__(
        self, facts: RunFacts, faults: Sequence[NamedFault], window: tuple[float, float] | None = None
    ) -> None:
        self.start, self.end = window or (0.0, facts.end)
        self.unit, self._seconds = ("s", 1) if window else style.time_unit(self.end)
        self.faults, self._facts = faults, facts
        self._title = (
            f"{'Scenario' if facts.summary['backend'] == 'live' else 'Simulated'} time ({self.unit})"
        )
        self._within = [
            fault
            for fault in faults
            if fault.figures["fired"] and fault.began <= self.end and fault.until(facts.end) >= self.start
        ]
        self._finishes = [  # Those at the run's very end explain nothing.
            finish
            for finish in finishes(facts)
            if finish.first <= min(self.end, (1 - _APART / 2) * facts.end) and finish.last >= self.start
        ]
        crashes = facts.outages.loc[facts.outages["fault"] == CHURN, "began"]
        self._crashes = crashes[crashes.between(self.start, self.end)].to_numpy()

    def window(self, start: float, end: float) -> "TimeAxis":
        return TimeAxis(self._facts, self.faults, (start, end))

    def at(self, seconds: Iterable[float]) -> list[float | None]:
        """Place times to a millionth of the axis, which is more than any zoom shows."""
        places = max(3, 6 - math.floor(math.log10((self.end - self.start) / self._seconds)))
        values = np.fromiter(seconds, float) / self._seconds
        return [None if math.isnan(value) else value for value in values.round(places).tolist()]

    def edges(self, bins: int) -> np.ndarray:
        """Give the edges of about so many bins. None holds time from both sides of a fault's start or end."""
        width = self.bin_width(bins)
        even = self.start + width * np.arange(math.ceil((self.end - self.start) / width) + 1)
        return np.union1d(even.round(9), self.fault_edges)

    @property
    def fault_edges(self) -> np.ndarray:
        marked = self._within[:MAX_FAULTS]
        times = np.unique([(fault.began, fault.until(self.end)) for fault in marked]).round(9)
        return times[(times > self.start) & (times < self.end)]

    def splits(self, width: float) -> bool:
        """Say whether a fault starts or ends inside a bin, if all are of this width."""
        steps = (self.fault_edges - self.start) / width
        return not np.allclose(steps, steps.round(), rtol=0, atol=1e-6)

    def bin_words(self, bins: int) -> str:
        """Say how long a bin of `edges` is."""
        width = self.bin_width(bins)
        return readable_seconds(width) + ", or less where a fault starts or ends" * self.splits(width)

    def bin_width(self, bins: int) -> float:
        """Choose a round number of seconds that makes at most so many bins."""
        least = (self.end - self.start) / bins
        steps = [step * 10.0 ** math.floor(math.log10(least)) for step in (1, 2, 2.5, 5, 10)]
        if 10 < least <= 3600:
            steps = [15, 20, 30, 60, 120, 180, 300, 600, 900, 1800, 3600]
        return next(step for step in steps if step >= least)

    def bins(self, seconds: Any, edges: np.ndarray) -> np.ndarray:
        """Say which bin each time is in. The run's last instant is in the last."""
        return np.asarray(np.searchsorted(edges[1:-1], seconds, side="right"))

    def columns(self, edges: np.ndarray) -> dict[str, Any]:
        """These settings place a trace's values in the middles of these bins."""
        widths = np.diff(edges)
        if not np.allclose(widths, widths[0]):
            return {"x": self.at(edges[:-1] + widths / 2), "width": self.at(widths)}
        width = widths[0] / self._seconds
        return {"x0": float(edges[0] / self._seconds + width / 2), "dx": float(width)}

    @property
    def hover(self) -> str:
        return f"%{{x:.4~r}} {self.unit}"

    def words(self, moment: float) -> str:
        return f"{moment / self._seconds:.5g} {self.unit}"

    def layout(self, height: int, anchor: str = "y", **settings: Any) -> dict[str, Any]:
        """Give a figure's layout, with this as its x axis."""
        margin, names = (self.end - self.start) / 200, self._names()
        limits = self.at([self.start - margin, self.end + margin])
        above = max((name["yshift"] + _ROW_HEIGHT + 4 for name in names), default=0)
        return style.layout(
            height + above,
            xaxis=style.axis(self._title, range=limits, showgrid=False, anchor=anchor, hoverformat=".4~r"),
            shapes=self._bands() + self._finish_bands() + self._ticks() + list(settings.pop("shapes", ())),
            annotations=[*settings.pop("annotations", ()), *names],
            margin={"l": 64, "r": 24, "t": (40 if settings.get("showlegend") else 16) + above, "b": 72},
            legend={"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"}
            | {"traceorder": "normal", "itemwidth": 44},
            **settings,
        )

    @property
    def caption(self) -> str:
        """A caption must add what the labels on the axis do not say."""
        words = ""
        if len(self._within) > MAX_FAULTS:
            words += f" Only the first {MAX_FAULTS} of {len(self._within):,} faults are marked."
        if (crashes := len(self._crashes)) > MAX_CRASHES:
            return f"{words} Ticks at the top mark {MAX_CRASHES} of the {crashes:,} crashes from churn."
        return f"{words} Ticks at the top mark crashes from churn." if crashes else words

    def _bands(self) -> list[dict[str, Any]]:
        shapes: list[dict[str, Any]] = []
        edge: dict[str, Any] = {"line": {"color": style.GREY, "width": 1, "dash": "4px,3px"}}
        if len(self._within) > 10:  # so many would hide the data
            edge = {"line": {"color": "#CFCFCF", "width": 1}, "layer": "below"}
        for fault in self._within[:MAX_FAULTS]:
            left, right = self.at([fault.began, fault.until(self._facts.end)])
            upright = {"xref": "x", "yref": "paper", "y0": 0, "y1": 1}
            if right != left:
                fill = {"fillcolor": style.translucent(style.GREY, 0.12), "line": {"width": 0}}
                shapes.append({"type": "rect", "x0": left, "x1": right, "layer": "below", **fill, **upright})
            for time in [left] if fault.figures["ended_s"] is None else [left, right]:
                shapes.append({"type": "line", "x0": time, "x1": time, **edge, **upright})
        return shapes

    def _finish_bands(self) -> list[dict[str, Any]]:
        """Green runs from the first agent of a group to the last. A line alone would pass for a fault's."""
        look = {"line": {"color": style.GREEN, "width": 1}, "fillcolor": style.translucent(style.GREEN, 0.15)}
        spans = (self.at([finish.first, finish.last]) for finish in self._finishes)
        paths = (f"M{left:f},0H{right:f}V1H{left:f}Z" for left, right in spans)
        return [{"type": "path", "path": path, "xref": "x", "yref": "paper", **look} for path in paths]

    def _ticks(self) -> list[dict[str, Any]]:
        times = self.at(self._crashes[spread(len(self._crashes), MAX_CRASHES)])
        path = "".join(f"M{time:f},1L{time:f},0.975" for time in times)
        line = {"color": style.GREY, "width": 1}
        return [{"type": "path", "path": path, "xref": "x", "yref": "paper", "line": line}] if path else []

    def _names(self) -> list[dict[str, Any]]:
        """The faults' labels come first, and those of the finishes stand above them."""
        faults, ends = [], []
        for fault in sorted(self._within[:MAX_FAULTS], key=lambda fault: fault.began):
            words = fault.name + fault.duration
            words = words if len(words) <= 44 else f"fault {fault.index}{fault.duration}"
            faults.append(_Label(fault.began, words, f"fault {fault.index}: {fault.story}{fault.duration}"))
        for first, _, agents in self._finishes:
            who = counted(len(agents), "agent") if agents[1:] else self._facts.agent_name(agents[0])
            verb = "finish" if agents[1:] else "finishes"
            ends.append(_Label(first, f"{who} {verb}", f"the end of the curriculum for {ranges(agents)}"))
        lower = self._placed(faults, style.INK, 0, (0, 1, 0.5))
        above = max((label["yshift"] + _ROW_HEIGHT for label in lower), default=0)
        return self._placed(ends, _DARK_GREEN, above, (0.5, 0, 1)) + lower

    def _placed(
        self, wanted: Sequence[_Label], colour: str, shift: int, shares: Sequence[float]
    ) -> list[dict[str, Any]]:
        """Each label takes the lowest row with room. Where there is none, it joins the one before it.

        Of a label, the first of these `shares` that keeps it within the axis lies left of its time.
        """
        labels: list[dict[str, Any]] = []
        taken = [-math.inf] * _LABEL_ROWS  # how far along the axis, from 0 to 1
        joined: list[list[str]] = []
        for began, words, story in wanted:
            time, width = max(began, self.start), (len(words) + 4) / _LETTERS
            place = (time - self.start) / (self.end - self.start)
            fitting = (share for share in shares if -0.1 <= place - share * width <= 1.1 - width)
            share = next(fitting, 0.5)
            row = next((row for row, until in enumerate(taken) if until <= place - share * width), None)
            if row is None:
                joined[-1].append(story)
                continue
            taken[row] = place + (1 - share) * width
            joined.append([story])
            labels.append(
                {
                    **{"text": style.text(words), "x": self.at([time])[0], "showarrow": False},
                    "xanchor": {0: "left", 0.5: "center", 1: "right"}[share],
                    **{"y": 1, "yref": "paper", "yanchor": "bottom", "yshift": shift + row * _ROW_HEIGHT},
                    "font": {"size": 11, "color": colour},
                }
            )
        for label, stories in zip(labels, joined, strict=True):
            label["text"] += f" (+{len(stories) - 1})" if stories[1:] else ""
            label["hovertext"] = "<br>".join(map(style.text, stories))
        return labels
