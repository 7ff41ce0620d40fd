"""The scenario's faults as they change the network. Every driver and live process works out the same."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from l2d2c_sim.core.records import Note
from l2d2c_sim.network.faults.contacts import all_links, contact_changes
from l2d2c_sim.network.faults.schedule import BATTERY, CHURN, CONTACT, Change, Holds, random_churn
from l2d2c_sim.network.neighbourhood import Neighbourhood
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.protocols import MembershipSettings

DEFAULT_BOOTSTRAP_PEERS = 3

# Takes the time, the agent if there is one, and what happens. An agent that goes down is still up then.
Witness = Callable[[int, int | None, Note], None]


class Timeline:
    """The network, and the changes that it goes through. Without `contacts`, only faults take a link down."""

    def __init__(self, plan: Plan, contacts: bool = True) -> None:
        scenario, churn = plan.scenario, plan.scenario.churn
        self._moves = contacts and scenario.network.moves
        # A radio may link any two agents, so its links are taken note of only when something happens to them.
        self._strangers = scenario.agents.count if self._moves and plan.movement else 0
        self._noted: set[tuple[int, int]] = set()
        interval = scenario.agents.iteration_time
        self.network = NetworkState(
            plan.layout, scenario.network, scenario.seed, plan.limits, interval, self._strangers
        )
        self.neighbourhood = Neighbourhood(self.network) if self._moves else None
        self.horizon: float = scenario.until or math.inf  # nothing happens after it
        self.via: dict[int, Sequence[int]] = {}  # the bootstrap peers of each agent that has joined
        self._plan = plan
        self._churns = bool(churn and not churn.trace)
        self._agents, self._links = Holds(list(plan.schedule.joins)), Holds()
        self._partitions: dict[int, dict[int, int]] = {}
        self._windows: dict[int, Change] = {}
        self._arrived = dict.fromkeys(plan.founders.ordered)
        self._last_returns, self._applied = plan.schedule.last_returns(), 0
        for agent in plan.schedule.joins:
            self.network.set_agent(agent, False)
        if self._moves and not self._strangers:
            links = all_links(plan.layout)
            self._links.causes.update((link, {CONTACT}) for link in links)
            self.network.set_links(links, False)

    def contacts(self) -> Iterator[Change]:
        """Their starts and ends, which come first among the changes at one time."""
        plan = self._plan
        if not self._moves:
            return iter(())
        return contact_changes(plan.scenario, plan.layout, plan.contact_trace, plan.movement)

    def random_churn(self) -> list[Iterator[Change]]:
        """Each agent's, without end."""
        scenario, agents = self._plan.scenario, range(self._plan.scenario.agents.count)
        return [
            random_churn(scenario.churn, scenario.seed, agent)
            for agent in agents
            if scenario.churn and self._churns
        ]

    @property
    def due(self) -> int | None:
        """When the next change comes."""
        return self._next.time if self._next and self._next.time <= self.horizon else None

    def advance(self, now: int, witness: Witness) -> None:
        while (change := self._next) and change.time <= min(now, self.horizon):
            self._next = next(self._changes, None)
            self.apply(change, witness)

    @cached_property
    def _changes(self) -> Iterator[Change]:
        kinds = self.contacts(), self._plan.schedule.changes, *self.random_churn()
        return iter(heapq.merge(*kinds, key=lambda change: change.time))

    @cached_property
    def _next(self) -> Change | None:
        return next(self._changes, None)

    def is_gone(self, agent: int) -> bool:
        """Down, with no return scheduled."""
        causes = self._agents.causes.get(agent, set()) - ({CHURN} if self._churns else set())
        return BATTERY in causes or (bool(causes) and self._last_returns.get(agent, -1) < self._applied)

    def apply(self, change: Change, witness: Witness) -> None:
        """For a driver that keeps the changes on its own clock, instead of calling `advance`."""
        self._applied += change.cause not in (CONTACT, BATTERY) and not (
            self._churns and change.cause == CHURN
        )

        def note(kind: str, agent: int | None = None, detail: str | None = None) -> None:
            witness(change.time, agent, Note(kind, detail=detail, fault=change.cause))

        match change.verb:
            case "crash" | "leave":
                for agent in change.agents:
                    if self._agents.hold(agent, change):
                        note(change.verb, agent)
                        self.network.set_agent(agent, False)
                    if change.amnesia and agent in self._arrived:
                        note("amnesia", agent)
            case "depleted":  # Its last bytes may empty the battery of an agent that has just gone down.
                for agent in change.agents:
                    if BATTERY not in self._agents.causes.get(agent, ()):
                        was_up = self._agents.hold(agent, change)
                        note(change.verb, agent)
                        if was_up:
                            self.network.set_agent(agent, False)
            case "restart" | "join":
                for agent, kind in self._bring_up(change):
                    note(kind, agent)
            case "link_down" | "link_up":
                self._switch_links(change, witness)
            case "retune":
                self.network.retune(change.tunings or {})
            case "partition" | "heal":
                if self._repartition(change):
                    note(change.verb)
            case _:
                self._degrade(change)
                note(change.verb)
        if self.neighbourhood:
            is_split = change.verb in ("partition", "heal")
            self.neighbourhood.stir(range(self._plan.scenario.hosts) if is_split else change.agents)

    def _switch_links(self, change: Change, witness: Witness) -> None:
        def note(kind: str, link: tuple[int, int], cause: int) -> None:
            ends = " – ".join(map(self._plan.layout.name, link))
            witness(change.time, None, Note(kind, detail=ends, fault=cause))

        for link in change.links:
            if link[1] < self._strangers and link not in self._noted:
                self._noted.add(link)
                self._links.causes[link] = {CONTACT}
        up = change.verb == "link_up"
        switch = self._links.release if up else self._links.hold
        links = [link for link in change.links if switch(link, change)]
        self.network.set_links(links, up)
        if self.neighbourhood:
            self.neighbourhood.set_links(links, up)
        for link in links:
            note(change.verb, link, change.cause)
        for link in change.links if up and change.cause == CONTACT else ():
            if faults := self._links.causes.get(link):  # these take effect now, since they stop the contact
                note("link_up", link, CONTACT)
                for fault in sorted(faults):
                    note("link_down", link, fault)

    def _bring_up(self, change: Change) -> list[tuple[int, str]]:
        if change.verb == "join":
            self.via.update(dict.fromkeys(change.agents, change.via))
        returning = [agent for agent in change.agents if self._agents.release(agent, change)]
        kinds = [(agent, "restart" if agent in self._arrived else "join") for agent in returning]
        for agent in returning:
            self.network.set_agent(agent, True)
        for agent in (agent for agent in returning if agent not in self._arrived):
            up = list(
                islice((peer for peer in self._arrived if self.network.up[peer]), DEFAULT_BOOTSTRAP_PEERS)
            )
            named = self.via.get(agent) or self._plan.scenario.protocol_keys(MembershipSettings).bootstrap
            self.via[agent] = named or up or list(islice(self._arrived, DEFAULT_BOOTSTRAP_PEERS))
            self._arrived[agent] = None
        return kinds

    def _repartition(self, change: Change) -> bool:
        before, sides = len(self._partitions), None
        if change.verb == "partition":
            sides = self._partitions[change.cause] = change.sides
        else:
            for cause in [change.cause] if change.own_end else list(self._partitions):
                self._partitions.pop(cause, None)
        if changed := len(self._partitions) != before:
            self.network.set_partitions(list(self._partitions.values()), sides)
        return changed

    def _degrade(self, change: Change) -> None:
        if self._windows.pop(change.cause, None) is None:
            self._windows[change.cause] = change
        floors = [(0.0, 0), *((window.loss, window.latency) for window in self._windows.values())]
        self.network.set_floors(max(loss for loss, _ in floors), max(latency for _, latency in floors))
