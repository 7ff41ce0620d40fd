"""Each of a run's faults in words, with the agents and links that it struck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.report.run.facts import RunFacts, ranges
from l2d2c_sim.report.run.reading import few_rows
from l2d2c_sim.results.store.summary import FaultFigures
from l2d2c_sim.scenario.faults import Fault, FirstHubs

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

    @property
    def duration(self) -> str:
        """Words to follow its name."""
        if self.figures["ended_s"] is not None:
            span = readable_seconds(self.figures["ended_s"] - self.began)
            return f" for {span}" if self.ends_at_once else f" for at least {span}"
        return " to the end" if self.lasts and self.figures["fired"] else ""


def named_faults(facts: RunFacts) -> list[NamedFault]:
    if not (every := facts.summary["faults"]):
        return []
    kinds = ("kind", "in", [*GOES_DOWN, *GOES_UP])
    events = few_rows(facts.run, "events", ["fault", "agent"], kinds, ("fault", ">=", 0))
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
        name, story = (_words(facts, fault, agents, most) for most in (1, 12))
        story += ", with all that was learned lost" if fault.amnesia else ""
        own_end = seconds((fault.at or 0) + (fault.lasts or 0))
        at_once = returns.get(index, 0) < 2 and (len(links) < 2 or figures["ended_s"] == own_end)
        named.append(NamedFault(index, figures, name, story, agents, links, sides, at_once))
    return named


def _words(facts: RunFacts, fault: Fault, agents: Sequence[int], most: int) -> str:
    """With at most so many ranges of ids, links or groups."""
    if fault.verb in _OF_AGENTS:
        return f"{_agents(facts, agents, most) if agents else 'hubs'} {_OF_AGENTS[fault.verb]}"
    if links := fault.link_down or fault.link_up:
        listed = ", ".join(" – ".join(link) for link in links)
        named = f"link{'s' * (len(links) > 1)} {listed}" if len(links) <= most else f"{len(links):,} links"
        return f"{named} {'down' if fault.link_down else 'up'}"
    if fault.partition:
        groups = [group for group in fault.partition if group]
        has_rest = sum(map(len, groups)) < max(len(facts.homes), facts.summary["agents"])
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
