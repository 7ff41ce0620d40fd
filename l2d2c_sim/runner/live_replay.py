"""Agents' journals played to the observers, which then see what they would see of a simulation."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from l2d2c_sim.core.masks import Mask
from l2d2c_sim.core.records import Adopted, Note, Record, Trained
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.journal import Began, Counted, Entry, Learned, Noted, Refused, Saved, Sent, Took
from l2d2c_sim.live.store import load_history, load_mask
from l2d2c_sim.network.fabric import Fabric
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.runner.live_messages import MessageReplay
from l2d2c_sim.runner.live_pace import PaceKept
from l2d2c_sim.runner.observers import Observers


class Replay:
    def __init__(
        self, plan: Plan, learner: Learner, folders: Mapping[int, Path], observers: Observers, fabric: Fabric
    ) -> None:
        self.messages = MessageReplay(plan, fabric, observers.log)
        self.pace = PaceKept()
        self.refusals: Counter[str] = Counter()
        self.fired: set[int] = set()  # the faults that have changed something
        self.trainers: set[int] = set()  # of the masks that were adopted
        self._scenario, self._learner, self._folders = plan.scenario, learner, folders
        self._observers = observers
        self._held: dict[tuple[int, int], Saved] = {}  # by agent and task
        self._last_record = 0

    def play(self, entries: Iterable[tuple[int, int, Entry]], timeline: Timeline | None = None) -> int:
        """Takes time, agent and entry, and the faults if they were emulated. Gives when the last was."""
        for now, agent, entry in entries:
            if timeline:
                timeline.advance(now, self._on_fault)
            self._take(now, agent, entry)
            self.pace.take(now, agent, entry)
            self.messages.take(now, agent, entry)
        if timeline:
            timeline.advance(int(timeline.horizon), self._on_fault)
        self.messages.finish(self._folders)
        return max(self._last_record, self.messages.last_activity)

    def best_masks(self) -> dict[int, tuple[int, Mask]]:
        """At full precision, unless a holder's file is gone. The history's copy has the same policy."""
        return {
            task: (holder, load_mask(self._folders[holder], self._held[holder, task], self._learner) or mask)
            for task, (holder, mask) in self._observers.evaluator.best_masks().items()
        }

    def _take(self, now: int, agent: int, entry: Entry) -> None:
        if isinstance(entry, Learned | Took):
            self._held[agent, entry.task] = entry.mask
            mask = load_history(self._folders[agent], entry.mask, self._scenario, self._learner)
            if isinstance(entry, Learned):
                self._record(
                    now, agent, Trained(entry.slot, entry.iteration, entry.task, mask, entry.statistics)
                )
            else:
                self.trainers.add(mask.handle.agent)
                self._record(now, agent, Adopted(entry.task, entry.provider, mask, entry.previous))
        elif isinstance(entry, Noted | Counted):
            self._record(now, agent, entry.note if isinstance(entry, Noted) else entry.measured)
        elif isinstance(entry, Began):
            self._observers.invariants.holds(now, agent, entry.held)
        elif isinstance(entry, Sent):
            self._observers.invariants.sends(now, agent, entry)
        elif isinstance(entry, Refused):
            self.refusals.update(entry.counts)

    def _on_fault(self, now: int, agent: int | None, note: Note) -> None:
        assert note.fault is not None
        self.fired.add(note.fault)
        self.pace.on_fault(now, agent, note)
        self._record(now, agent, note)

    def _record(self, now: int, agent: int | None, record: Record) -> None:
        self._last_record = now
        for observer in self._observers.all:
            observer.record(now, agent, record)
