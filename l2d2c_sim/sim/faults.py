"""The scenario's faults on the simulated clock, and what they do to hosts and transfers."""

from collections.abc import Callable, Iterator

from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Note
from l2d2c_sim.network.faults.schedule import Change, depletion
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.sim.clock import Event, SimClock
from l2d2c_sim.sim.hosts import Hosts

_BREAKING = (*GOES_DOWN, "link_down", "partition")


class Faults:
    """Faults go on after the last agent has finished, for as long as messages are in flight."""

    def __init__(
        self, timeline: Timeline, clock: SimClock, hosts: Hosts, gone: Callable[[int], None]
    ) -> None:
        """`gone` is told of each agent that is down with no return scheduled."""
        self.effective: set[int | None] = set()  # the causes that have changed something
        self._timeline, self._clock, self._hosts, self._gone = timeline, clock, hosts, gone

    def schedule(self, plan: Plan) -> None:
        """Call this while the clock is empty, so that a fault comes first among events at its time."""
        for change in plan.schedule.changes:
            self._clock.after(change.time, self._on_scheduled, change)
        for changes in self._timeline.random_churn():
            self._await_churn(changes)
        self._follow_contacts(self._timeline.contacts())

    def deplete(self, agent: int) -> None:
        self._apply(depletion(self._clock.now, agent))
        self._gone(agent)

    def _follow_contacts(self, changes: Iterator[Change]) -> None:
        """Contacts at time 0 begin at once, before any agent is up."""
        for change in changes:
            if change.time > self._clock.now:
                self._clock.first_after(change.time - self._clock.now, self._on_contact, (change, changes))
                return
            self._apply(change)

    def _on_contact(self, event: Event) -> None:
        if not self._hosts.is_over:
            change, changes = event.value
            self._apply(change)
            self._follow_contacts(changes)

    def _on_scheduled(self, event: Event) -> None:
        if not self._hosts.is_over:
            self._apply(event.value)
            for agent in filter(self._timeline.is_gone, event.value.agents):
                self._gone(agent)

    def _await_churn(self, changes: Iterator[Change]) -> None:
        change = next(changes)
        self._clock.after(change.time - self._clock.now, self._on_churn, (change, changes))

    def _on_churn(self, event: Event) -> None:
        if not self._hosts.is_over:
            change, changes = event.value
            self._apply(change)
            self._await_churn(changes)

    def _apply(self, change: Change) -> None:
        self._timeline.apply(change, self._witness)
        if change.verb in _BREAKING:
            self._hosts.transport.carrier.abort_broken(self._clock.now, change.links)
        self._hosts.tell_neighbours()

    def _witness(self, time: int, agent: int | None, note: Note) -> None:
        self.effective.add(note.fault)
        if agent is not None and note.kind in GOES_DOWN:
            self._hosts.halt(agent, graceful=note.kind == "leave")
        elif agent is not None and note.kind == "amnesia":
            self._hosts.memories[agent].wipe()
        self._hosts.record(agent, note)
        if agent is not None and note.kind in GOES_UP:
            self._hosts.boot(agent, self._timeline.via.get(agent, ()))
