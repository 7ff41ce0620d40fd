"""Agents' journals played to the observers, which then see what they would see of a simulation."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from l2d2c_sim.agent.energy import Ledger
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.agent.wire import carries_masks
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.core.records import (
    CANCELLED,
    CAUSES,
    DELIVERED,
    DROPPED,
    FAULT,
    GOES_UP,
    IN_FLIGHT,
    LOSS,
    Adopted,
    Note,
    Record,
    Trained,
)
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.journal import (
    Began,
    Built,
    Counted,
    Drained,
    Entry,
    Gauged,
    Lagged,
    Learned,
    Lost,
    Noted,
    Read,
    Refused,
    Saved,
    Sent,
    Slipped,
    Took,
    Wrote,
)
from l2d2c_sim.live.store import load_history, load_mask
from l2d2c_sim.network.bandwidth import Route
from l2d2c_sim.network.faults.drops import Drops
from l2d2c_sim.network.faults.schedule import BATTERY, depletion
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.results.store.message_log import MessageLog
from l2d2c_sim.runs.observers import Observers


class _Flight(NamedTuple):
    time: int
    sender: int
    sent: Sent
    route: Route | None


class MessageReplay:
    """This joins the two ends of each live message into one row, and counts it on the links of its route."""

    def __init__(self, plan: Plan, network: NetworkState, log: MessageLog, ledger: Ledger) -> None:
        self.last_activity = self.offered = 0
        self.drops = Drops(plan.scenario.faults)
        self._network, self._log, self._ledger = network, log, ledger
        self._overhead, self._until = plan.scenario.network.overhead, plan.scenario.until
        self._kinds = {kind.__name__: kind for kind in plan.message_kinds}
        self._flights: dict[tuple[int, int], _Flight] = {}  # by sender and number
        self._frames: dict[tuple[int, int], tuple[int, int]] = {}  # the same, by stream and position

    def take(self, now: int, agent: int, entry: Entry) -> None:
        self.offered += isinstance(entry, Sent)
        if isinstance(entry, Sent) and entry.cancelled:
            self._settle(now, _Flight(now, agent, entry, None), CANCELLED, 0)
        elif isinstance(entry, Sent):
            self.drops.take(now, entry.kind, agent, entry.receiver)
            route = self._network.route(agent, entry.receiver)
            self._flights[agent, entry.number] = _Flight(now, agent, entry, route)
        elif isinstance(entry, Wrote) and entry.number is not None:
            self._frames[entry.stream, entry.position] = agent, entry.number
        # A message that leaves with a greeting is given up, or sent again, if no answer comes. So it may be
        # both read and lost, and the first of these counts.
        elif isinstance(entry, Lost) and (flight := self._flights.pop((agent, entry.number), None)):
            self._settle(now, flight, CAUSES.index(entry.cause), flight.sent.size, entry.hops, entry.unsent)
        elif (
            isinstance(entry, Read)
            and (key := self._frames.pop((entry.stream, entry.position), None)) in self._flights
        ):
            fate = IN_FLIGHT if self._until and now > self._until else DELIVERED
            self._settle(now, self._flights.pop(key), fate, entry.size + self._overhead)

    def finish(self, agents: Container[int]) -> None:
        """What no receiver has read died with a process or a connection, if its journal is here."""
        for flight in self._flights.values():
            if flight.sent.receiver in agents:
                self._settle(flight.time, flight, FAULT, flight.sent.size)
            else:
                self.offered -= 1

    def _settle(
        self, now: int, flight: _Flight, fate: int, size: int, hops: int | None = None, unsent: int = 0
    ) -> None:
        time, sender, sent, route = flight
        self.last_activity = max(self.last_activity, now)
        has_masks = carries_masks(self._kinds[sent.kind])
        kind = self._log.posted(self._kinds[sent.kind], b"", has_masks)
        arrived, size = now if fate == DELIVERED else -1, 0 if hops == 0 else size - unsent
        self._log.add((time, arrived, kind, sender, sent.receiver, sent.task, size, fate))
        used = self._network.cut_short(sender, route, hops) if route and hops else route
        if used and size:
            self._network.count(time, now, used, size, has_masks, fate in (LOSS, DROPPED))
        self._ledger.sent(now, sender, used, size)
        if fate == DELIVERED or (unsent and hops is None):
            self._ledger.received(now, sent.receiver, size)


class PaceKept:
    """This says how well the host kept a live run's pace. All times are the scenario's."""

    def __init__(self) -> None:
        self.worst_delay = 0  # of any timer, start of a process, or message on its socket
        self._late = 0
        self._behind: Counter[int] = Counter()
        self._called: dict[int, int] = {}  # when each agent was last to come up
        self._posted: dict[tuple[int, int], int] = {}  # by stream and position

    def on_fault(self, now: int, agent: int | None, note: Note) -> None:
        if agent is not None and note.kind in GOES_UP:
            self._called[agent] = now

    def take(self, now: int, agent: int, entry: Entry) -> None:
        delay = 0
        if isinstance(entry, Slipped):
            self._late += 1
            self._behind[agent] += entry.by
            delay = entry.by
        elif isinstance(entry, Lagged):
            delay = entry.by
        elif isinstance(entry, Began):
            delay = now - self._called.get(agent, 0)
        elif isinstance(entry, Wrote):
            self._posted[entry.stream, entry.position] = now - entry.waited
        elif isinstance(entry, Read) and entry.position:
            delay = now - self._posted.pop((entry.stream, entry.position), now)
        self.worst_delay = max(self.worst_delay, delay)

    def figures(self) -> dict[str, Any]:
        return {"late_iterations": self._late, "behind_s": seconds(max(self._behind.values(), default=0))}


def pace_warnings(summary: Mapping[str, Any]) -> Iterator[str]:
    live = summary["live"]
    if live["late_iterations"]:
        part = live["behind_s"] / summary["sim_time_s"]
        yield (
            f"The pace was not kept: {live['late_iterations']:,} of "
            f"{counted(summary['iterations'], 'iteration')} "
            f"ended late, and the slowest agent fell {readable_seconds(live['behind_s'])} behind, "
            f"{part:.1%} of the run."
        )
    if live["refusals"]:
        counts = ", ".join(f"{reason} {count:,}" for reason, count in live["refusals"].items())
        yield f"Agents refused connections or frames: {counts}."


class Replay:
    """This turns journals' entries back into records."""

    def __init__(
        self,
        plan: Plan,
        learner: Learner,
        folders: Mapping[int, Path],
        observers: Observers,
        network: NetworkState,
    ) -> None:
        self.messages = MessageReplay(plan, network, observers.log, observers.ledger)
        self.was_interrupted = False  # and so what was still on its way is left out
        self.pace = PaceKept()
        self.refusals: Counter[str] = Counter()
        self.fired: set[int] = set()  # the faults that have changed something
        self.trainers: set[int] = set()  # of the masks that were adopted
        self._learner, self._folders = learner, folders
        self._observers = observers
        self._held = {agent: MaskStore[Saved](learner) for agent in folders}
        self._last_record = 0

    def play(
        self, entries: Iterable[tuple[int, int, Entry]], timeline: Timeline | None = None, stopped: int = 0
    ) -> int:
        """Take time, agent and entry, and the faults if they were emulated. Say when the last was."""
        ledger, last_seen = self._observers.ledger, {}
        if timeline:
            ledger.start()
        for now, agent, entry in entries:
            last_seen[agent] = now
            if timeline:
                timeline.advance(now, self._on_fault)
            if isinstance(entry, Drained):
                self._drain(now, agent, entry, timeline)
            self._take(now, agent, entry)
            self.pace.take(now, agent, entry)
            self.messages.take(now, agent, entry)
        if timeline:
            timeline.advance(stopped, self._on_fault)
        else:  # On a real network, an agent has paid for its time only until its process ended.
            for agent in last_seen.keys() & ledger.batteries.keys():
                ledger.batteries[agent].switch(last_seen[agent], False)
        self.messages.finish(() if self.was_interrupted else self._folders)
        return max(self._last_record, self.messages.last_activity)

    def best_masks(self) -> dict[int, tuple[int, Mask]]:
        """They are at full precision, unless a holder's file is gone.

        The history's copy has the same policy.
        """
        return {
            task: (holder, replace(mask, payload=(self._saved(holder, task) or mask).payload))
            for task, (holder, mask) in self._observers.evaluator.best_masks().items()
        }

    def _saved(self, holder: int, task: int) -> Mask | None:
        saved = self._held[holder].serving(task)
        return load_mask(self._folders[holder], saved, self._learner) if saved else None

    def _take(self, now: int, agent: int, entry: Entry) -> None:
        if isinstance(entry, Learned | Took):
            self._held[agent].put(entry.task, entry.mask)
            mask = load_history(self._folders[agent], entry.mask, self._learner)
            if isinstance(entry, Learned):
                self._record(
                    now, agent, Trained(entry.slot, entry.iteration, entry.task, mask, entry.statistics)
                )
            else:
                self.trainers.add(mask.handle.agent)
                self._record(now, agent, Adopted(entry.task, entry.provider, mask, entry.previous))
        elif isinstance(entry, Noted | Counted):
            self._record(now, agent, entry.note if isinstance(entry, Noted) else entry.step)
        elif isinstance(entry, Gauged):
            self._record(now, agent, entry.measured)
        elif isinstance(entry, Built):
            self.trainers.update(source.agent for source in entry.made.sources)
            self._record(now, agent, entry.made)
        elif isinstance(entry, Began):
            self._observers.invariants.holds(now, agent, entry.held)
        elif isinstance(entry, Sent):
            self._observers.invariants.sends(now, agent, entry)
        elif isinstance(entry, Refused):
            self.refusals.update(entry.counts)

    def _drain(self, now: int, agent: int, entry: Drained, timeline: Timeline | None) -> None:
        """Bytes and time are counted anew from all journals, which know of more than a killed process did."""
        battery = self._observers.ledger.batteries[agent]
        counted_here = battery.spent(now)._replace(computing=entry.spent.computing)
        battery.restore(entry.spent if entry.is_empty else counted_here, entry.is_empty)
        if entry.is_empty and timeline:
            timeline.apply(depletion(now, agent), self._on_fault)
        elif entry.is_empty:
            self._record(now, agent, Note("depleted", fault=BATTERY))

    def _on_fault(self, now: int, agent: int | None, note: Note) -> None:
        assert note.fault is not None
        self.fired.add(note.fault)
        self.pace.on_fault(now, agent, note)
        self._record(now, agent, note)

    def _record(self, now: int, agent: int | None, record: Record) -> None:
        self._last_record = now
        self._observers.record(now, agent, record)
