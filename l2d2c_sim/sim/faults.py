"""Carrying out the schedule's changes and random churn."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from l2d2c_sim.core.records import Note
from l2d2c_sim.network.fabric import Fabric
from l2d2c_sim.network.schedule import CHURN, Change, Holds, random_churn
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.sim.clock import Clock, Event
from l2d2c_sim.sim.hosts import Hosts

DEFAULT_BOOTSTRAP_PEERS = 3


class Faults:
    def __init__(
        self, plan: Plan, clock: Clock, fabric: Fabric, hosts: Hosts, gone: Callable[[int], None]
    ) -> None:
        """`gone` is told of each agent that is down with no return scheduled."""
        self.effective: set[int] = set()  # the causes that have changed something
        self._plan, self._clock, self._fabric, self._hosts, self._gone = plan, clock, fabric, hosts, gone
        self._agents = Holds(list(plan.schedule.joins))
        self._links = Holds()
        self._partitions: dict[int, dict[int, int]] = {}
        self._windows: dict[int, Change] = {}
        self._via: dict[int, Sequence[int]] = {}
        self._last_returns = plan.schedule.last_returns()
        self._position = -1  # of the latest scheduled change
        self._verbs = {
            **dict.fromkeys(("crash", "leave"), self._take_down),
            **dict.fromkeys(("restart", "join"), self._bring_up),
            **dict.fromkeys(("link_down", "link_up"), self._switch_links),
            **dict.fromkeys(("partition", "heal"), self._partition),
            **dict.fromkeys(("degrade", "restore"), self._degrade),
        }

    def schedule(self) -> None:
        """Before anything else is on the clock, so that a fault comes first among events at its time."""
        scenario = self._plan.scenario
        for agent in self._plan.schedule.joins:
            self._fabric.set_agent(agent, False)
        for position, change in enumerate(self._plan.schedule.changes):
            self._clock.after(change.time, self._on_scheduled, position)
        if scenario.churn and not scenario.churn.trace:
            for agent in range(scenario.agents.count):
                self._await_churn(random_churn(scenario.churn, scenario.seed, agent))

    def _on_scheduled(self, event: Event) -> None:
        if self._hosts.timers_run:
            self._position = event.value
            change = self._plan.schedule.changes[self._position]
            self._verbs[change.verb](change)
            for agent in change.agents:
                if self._is_gone(agent):
                    self._gone(agent)

    def _await_churn(self, changes: Iterator[Change]) -> None:
        change = next(changes)
        self._clock.after(change.time - self._clock.now, self._on_churn, (change, changes))

    def _on_churn(self, event: Event) -> None:
        if self._hosts.timers_run:
            change, changes = event.value
            self._verbs[change.verb](change)
            self._await_churn(changes)

    def _is_gone(self, agent: int) -> bool:
        causes, churn = self._agents.causes.get(agent, set()), self._plan.scenario.churn
        if churn and not churn.trace:
            causes = causes - {CHURN}  # random churn always comes back
        return bool(causes) and self._last_returns.get(agent, -1) <= self._position

    def _take_down(self, change: Change) -> None:
        for agent in change.agents:
            if self._agents.hold(agent, change):
                self._hosts.halt(agent, graceful=change.verb == "leave")
                self._fabric.set_agent(agent, False)
                self._note(change, change.verb, agent)
            memory = self._hosts.memories.get(agent)
            if change.amnesia and memory:
                memory.forget_masks()
                self._note(change, "amnesia", agent)
        self._hosts.transport.abort_broken()

    def _bring_up(self, change: Change) -> None:
        if change.verb == "join":
            self._via.update(dict.fromkeys(change.agents, change.via))
        returning = [agent for agent in change.agents if self._agents.release(agent, change)]
        for agent in returning:
            self._fabric.set_agent(agent, True)
        for agent in returning:
            is_new = agent not in self._hosts.memories
            self._note(change, "join" if is_new else "restart", agent)
            self._hosts.boot(agent, self._bootstrap_peers(agent) if is_new else ())

    def _bootstrap_peers(self, agent: int) -> Sequence[int]:
        """Those that the scenario names, or else the longest-known agents, if possible ones that are up."""
        if named := self._via.get(agent) or self._plan.scenario.protocol.bootstrap:
            return named
        known = self._hosts.memories
        up = list(islice((peer for peer in known if self._fabric.up[peer]), DEFAULT_BOOTSTRAP_PEERS))
        return up or list(islice(known, DEFAULT_BOOTSTRAP_PEERS))

    def _switch_links(self, change: Change) -> None:
        up = change.verb == "link_up"
        switch = self._links.release if up else self._links.hold
        switched = [link for link in change.links if switch(link, change)]
        self._fabric.set_links(switched, up)
        name = self._plan.layout.name
        for one, other in switched:
            self._note(change, change.verb, detail=f"{name(one)} – {name(other)}")
        self._hosts.transport.abort_broken()

    def _partition(self, change: Change) -> None:
        before, new = len(self._partitions), None
        if change.verb == "partition":
            new = {agent: number for number, group in enumerate(change.groups) for agent in group}
            self._partitions[change.cause] = new
        elif change.own_end:
            self._partitions.pop(change.cause, None)
        else:
            self._partitions.clear()
        if len(self._partitions) != before:
            self._fabric.set_partitions(list(self._partitions.values()), new)
            self._note(change, change.verb)
            self._hosts.transport.abort_broken()

    def _degrade(self, change: Change) -> None:
        if change.verb == "degrade":
            self._windows[change.cause] = change
        else:
            del self._windows[change.cause]
        windows = self._windows.values()
        loss = max((window.loss for window in windows), default=0.0)
        self._fabric.set_floors(loss, max((window.latency for window in windows), default=0))
        self._note(change, change.verb)

    def _note(self, change: Change, kind: str, agent: int | None = None, detail: str | None = None) -> None:
        self.effective.add(change.cause)
        self._hosts.record(agent, Note(kind, detail=detail, fault=change.cause))
