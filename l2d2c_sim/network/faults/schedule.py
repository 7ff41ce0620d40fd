"""Faults and churn as a list of changes in order of time."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.records import FaultSpan
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.network.topology.layout import Layout
from l2d2c_sim.network.topology.rates import Tuning
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.faults import Churn, Fault, FirstHubs
from l2d2c_sim.scenario.schema import Scenario

# Causes that are not one of the scenario's `faults`, which go by their index.
CHURN = -1
CONTACT = -2
NOT_JOINED = -3
BATTERY = -4

_UNDONE_BY = {
    "crash": "restart",
    "leave": "restart",
    "partition": "heal",
    "link_down": "link_up",
    "degrade": "restore",
}


class Change(Struct, frozen=True):
    """One thing that a fault or churn does, at one time."""

    time: int
    verb: str
    cause: int
    own_end: bool = False  # it undoes only its own cause, as the end of a `for` does; else every cause
    agents: Sequence[int] = ()
    via: Sequence[int] = ()
    amnesia: bool = False
    links: Sequence[tuple[int, int]] = ()
    groups: Sequence[Sequence[int]] = ()
    loss: float = 0.0
    latency: int = 0
    tunings: Mapping[tuple[int, int], Tuning] | None = None

    @property
    def sides(self) -> dict[int, int]:
        """Give a partition's group of each agent that it lists."""
        return {agent: side for side, group in enumerate(self.groups) for agent in group}


def depletion(time: int, agent: int) -> Change:
    """No schedule has this change, since only the run can tell when a battery is empty."""
    return Change(time, "depleted", BATTERY, agents=[agent])


class Holds:
    """An agent or a link is down until no cause is left, so overlapping faults add up."""

    def __init__(self, joiners: Sequence[int] = ()) -> None:
        self.causes: dict[Hashable, set[int]] = {agent: {NOT_JOINED} for agent in joiners}

    def hold(self, thing: Hashable, change: Change) -> bool:
        """Add a cause, and tell whether that takes the thing down."""
        was_up = thing not in self.causes
        self.causes.setdefault(thing, set()).add(change.cause)
        return was_up

    def release(self, thing: Hashable, change: Change) -> bool:
        """Remove causes, and tell whether that brings the thing up."""
        causes = self.causes.get(thing)
        if causes is None:
            return False
        if change.verb == "join":
            causes.discard(NOT_JOINED)
        elif change.own_end:
            causes.discard(change.cause)
        else:
            causes &= {NOT_JOINED, CONTACT, BATTERY}  # No fault's end brings agents into range, or recharges.
        if not causes:
            del self.causes[thing]
        return not causes


@dataclass(frozen=True)
class Schedule:
    """All changes that are known before the run, in order of time."""

    changes: Sequence[Change]
    joins: Mapping[int, int] = field(default_factory=dict)  # agent: time

    def last_returns(self) -> dict[int, int]:
        """For each agent that ever comes up, give the position of the last change that brings it up."""
        holds, last = Holds(list(self.joins)), {}
        for position, change in enumerate(self.changes):
            for agent in change.agents:
                if change.verb in ("crash", "leave"):
                    holds.hold(agent, change)
                elif holds.release(agent, change):
                    last[agent] = position
        return last

    def spans(self) -> dict[int, FaultSpan]:
        """Give the span of each fault that ends no other. Churn and contacts do not change one."""
        holds = Holds()
        spans: dict[int, FaultSpan] = {}
        struck: dict[Hashable, list[int]] = {}  # for each thing that is held, the faults that have held it
        for change in (change for change in self.changes if change.cause >= 0):
            things: list[Hashable] = [*change.agents, *change.links]
            if change.verb in ("partition", "heal", "degrade", "restore"):
                is_own = change.own_end or change.verb != "heal"
                over = [change.cause] if is_own else [index for index in spans if spans[index].sides]
                things = [str(index) for index in over]
            if change.verb not in _UNDONE_BY.values():
                spans[change.cause] = FaultSpan(change.time, None, frozenset(change.agents), change.sides)
            for thing in things:
                if change.verb in _UNDONE_BY:
                    holds.hold(thing, change)
                    struck.setdefault(thing, []).append(change.cause)
                elif holds.release(thing, change):
                    for index in (index for index in struck.pop(thing) if spans[index].ended is None):
                        spans[index] = spans[index]._replace(ended=change.time)
        return spans


def build_schedule(scenario: Scenario, layout: Layout, hubs: Sequence[int], trace: list[Change]) -> Schedule:
    changes = list(trace)
    for index, fault in enumerate(scenario.faults):
        if fault.drop is None:
            change = _change(index, fault, scenario, layout, hubs)
            changes.append(change)
            if fault.lasts:
                end = change.time + fault.lasts
                changes.append(replace(change, time=end, verb=_UNDONE_BY[change.verb], own_end=True))
    joins: dict[int, int] = {}
    for change in changes:
        for agent in change.agents if change.verb == "join" else ():
            if agent in joins:
                problem = f"agent {agent} joins twice. To bring an agent back, write `restart`."
                raise BadSetting(f"faults.{change.cause}.join", problem)
            joins[agent] = change.time
    return Schedule(sorted(changes, key=lambda change: change.time), joins)


def exponential(mean: int, uniform: float) -> int:
    """Whole milliseconds hide the last bit of the logarithm, in which machines may differ."""
    return MILLISECOND * max(1, round(-math.log(1 - uniform) * mean / MILLISECOND))


def random_churn(churn: Churn, seed: int, agent: int) -> Iterator[Change]:
    """Give an agent's crashes and restarts, without end. Times up and down are exponential."""
    assert churn.up and churn.down
    draws, time, turn = Draws(seed, "churn").under(agent), 0, 0
    while True:
        for verb, mean in ("crash", churn.up), ("restart", churn.down):
            time += exponential(mean, draws.uniform(turn))
            turn += 1
            yield Change(time, verb, CHURN, verb == "restart", [agent], amnesia=churn.amnesia)


def _change(index: int, fault: Fault, scenario: Scenario, layout: Layout, hubs: Sequence[int]) -> Change:
    assert fault.at is not None
    verb, key = fault.verb, f"faults.{index}.{fault.verb}"
    change, named = Change(fault.at, verb, index), getattr(fault, verb)
    if verb in ("loss", "latency"):
        return replace(change, verb="degrade", loss=fault.loss or 0.0, latency=fault.latency or 0)
    if verb in ("link_down", "link_up"):
        return replace(change, links=[_link(key, ends, layout) for ends in named])
    if verb == "partition":
        listed = [agent for group in named for agent in group]
        check_agents(key, listed, scenario)
        if len(set(listed)) < len(listed):
            raise BadSetting(key, "an agent is listed twice. Put each in one group.")
        unlisted = [server for server in range(scenario.agents.count, scenario.hosts) if server not in listed]
        groups = [[*named[0], *unlisted], *named[1:]]
        if len(groups) == 1 and len(groups[0]) == scenario.hosts:
            advice = f"To cut the server off, write [{unlisted}]" if unlisted else "Write [[0, 1], [2, 3]]"
            raise BadSetting(key, f"all agents are in one group, so nothing is cut. {advice}.")
        return replace(change, groups=groups)
    if verb == "heal":
        return change
    if isinstance(named, FirstHubs):
        if named.hubs > len(hubs):
            raise BadSetting(
                key, f"the network has {counted(len(hubs), 'hub')}, so write at most {len(hubs)}."
            )
        named = hubs[: named.hubs]
    check_agents(key, named, scenario)
    check_agents(f"faults.{index}.via", fault.via or (), scenario)
    if fault.via and len(named) == 1 and set(fault.via) == set(named):
        raise BadSetting(f"faults.{index}.via", "an agent cannot join through itself. Name another.")
    return replace(change, agents=list(dict.fromkeys(named)), via=fault.via or (), amnesia=fault.amnesia)


def _link(key: str, names: tuple[str, str], layout: Layout) -> tuple[int, int]:
    try:
        one, other = sorted(layout.node_named(name) for name in names)
    except ValueError as error:
        raise BadSetting(key, str(error)) from None
    if not layout.has_link(one, other):
        raise BadSetting(key, f"no link joins {names[0]} and {names[1]}.")
    return one, other
