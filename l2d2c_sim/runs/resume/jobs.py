"""Jobs and evaluations that are written to a journal, or answered from it.

A run's events follow from these alone. So a run is resumed by simulating it again from time 0, which brings
every node and plug-in back to where it was, and takes little time without the training.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from msgspec import msgpack, structs

from l2d2c_sim.agent.wire import map_masks
from l2d2c_sim.core.jobs import Job, Mask, Outcome, Score
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.packing import pack, unpack
from l2d2c_sim.runs.resume.journal import Journal
from l2d2c_sim.runs.resume.results import (
    Diverged,
    JournalAttachment,
    JournalOutcome,
    Result,
    Results,
    Step,
    figures_of,
    needs_of,
    parts_of,
    plain_job,
    plain_mask,
)
from l2d2c_sim.sim.jobs import JobPool

# An agent and a seed, by which a replay knows that it is on course, and the packed answer.
Entry = tuple[int, int, bytes]


@dataclass(slots=True, eq=False, weakref_slot=True)
class Chain:
    """Jobs that hand a state on, as those of a slot do. The agent holds this in place of the state.

    A state is never stored. A replay that ends within a chain does that chain's jobs again.
    """

    state: Any = None
    skipped: deque[tuple[Job, Step]] = field(default_factory=deque)  # to do again, to get the state
    made: set[str] = field(default_factory=set)
    taken: set[str] = field(default_factory=set)  # the results that came from elsewhere
    unstored: set[Result] = field(default_factory=set)  # those of them that wait for a checkpoint


class JournalJobs:
    """Stands before the pool of jobs, and takes a checkpoint every `interval` seconds of wall time."""

    def __init__(
        self,
        pool: JobPool,
        learner: Learner,
        journal: Journal,
        interval: float,
        makers: Callable[[], dict[str, Any]],
    ) -> None:
        self._pool, self._journal = pool, journal
        self._interval, self._makers = interval, makers
        self._results = Results(journal, learner)
        self._recorded = deque(
            entry for data in journal.log() for entry in msgpack.decode(data, type=list[Entry])
        )
        self._unsaved: list[Entry] | None = []  # None once the log cannot go on
        self._pending: dict[int, tuple[Job, Chain]] = {}
        self._chains: WeakSet[Chain] = WeakSet()
        self._collected = 0
        self._due = time.monotonic() + interval
        self.is_replaying = bool(self._recorded)

    def submit(self, job: Job) -> None:
        chain = job.state or Chain()
        self._chains.add(chain)
        for result in needs_of(job):
            if result.name not in chain.made and result.name not in chain.taken:
                chain.taken.add(result.name)
                chain.unstored.add(result)
        # The protocol may go on to change a list that it passed.
        job = structs.replace(job, state=None, inputs=map_masks(job.inputs, lambda item: item))
        self._pending[job.agent] = job, chain
        if not self.is_replaying:
            self._start([(job, chain)])

    def collect(self, agent: int) -> Outcome:
        if self.is_replaying and not self._recorded:
            self._start(list(self._pending.values()))
        if time.monotonic() >= self._due:
            self.save()
        job, chain = self._pending[agent]
        number = self._collected = self._collected + 1
        if self.is_replaying:
            figures = self._recall(agent, job.seed)
            step = Step(job, figures, chain.skipped[-1][1] if chain.skipped else None, needs_of(job))
            chain.skipped.append((job, step))
            outcome = _outcome(
                figures, chain, lambda part: self._results.recall(f"{number} {part}", part, step)
            )
        else:
            real = self._pool.collect(agent)
            chain.state, parts, packed = real.state, parts_of(real), figures_of(real)
            self._note(agent, job.seed, packed)
            outcome = (
                _outcome(packed, chain, lambda part: self._results.add(f"{number} {part}", part, parts[part]))
                if packed
                else structs.replace(real, state=None if real.state is None else chain)
            )
        chain.made |= {f"{number} payload", f"{number} attachment"}
        del self._pending[agent]
        return outcome

    def discard(self, agent: int) -> None:
        self._pending.pop(agent, None)
        self._pool.discard(agent)

    def evaluate(self, mask: Mask, task: int, episodes: int, seed: int) -> Callable[[], Score]:
        """The result is logged when it is asked for. Until then the mask is in use, and so is stored."""

        def start() -> Callable[[], Score]:
            return self._pool.evaluate(plain_mask(mask), task, episodes, seed)

        def result() -> Score:
            if self._recorded:
                return Score(*unpack(self._recall(mask.handle.agent, seed)))
            score = (started or start())()
            self._note(mask.handle.agent, seed, pack(tuple(score)))
            return score

        started = None if self._recorded else start()
        return result

    def save(self) -> None:
        """Take a checkpoint. A replay has nothing to add, and does not yet use all that was stored."""
        if self._unsaved and not self.is_replaying:
            entries, self._unsaved = self._unsaved, None  # Ctrl-C from here on must not log them twice
            with self._results.lock:
                keep = self._results.store()
                for chain in list(self._chains):
                    keep |= chain.taken
                    chain.unstored.clear()
                self._journal.commit(msgpack.encode(entries), keep, self._makers())
            self._unsaved = []
        self._due = time.monotonic() + self._interval

    def stop(self) -> None:
        """Take a last checkpoint. The evaluations that close an unfinished run's tables are not logged."""
        if self._interval < math.inf:
            self.save()
        self._unsaved = None

    def _start(self, jobs: list[tuple[Job, Chain]]) -> None:
        if behind := [chain for _, chain in jobs if chain.skipped]:
            self.is_replaying = True
            self._catch_up(behind)
        self.is_replaying = False
        for job, chain in jobs:
            self._hand_over(job, chain)

    def _catch_up(self, chains: list[Chain]) -> None:
        """Do skipped jobs again in the pool, which may keep their states. What they take is made first."""
        for chain in chains:
            for result in [result for job, _ in chain.skipped for result in needs_of(job)]:
                if result.name not in chain.made:
                    self._results.value(result)
        while chains := [chain for chain in chains if chain.skipped]:
            for chain in chains:
                self._hand_over(chain.skipped[0][0], chain)
            for chain in chains:
                job, step = chain.skipped.popleft()
                step.settle(job.agent, self._pool.collect(job.agent))
                chain.state, step.state = step.state, None

    def _hand_over(self, job: Job, chain: Chain) -> None:
        self._pool.submit(plain_job(job, chain.state))
        chain.state = None

    def _recall(self, agent: int, seed: int) -> bytes:
        entry = self._recorded.popleft()
        if entry[:2] != (agent, seed):
            raise Diverged(agent)
        return entry[2]

    def _note(self, agent: int, seed: int, answer: bytes | None) -> None:
        """The log has no gaps, so it ends at an answer that is not plain data."""
        if answer is None:
            self._unsaved = None
        elif self._unsaved is not None:
            self._unsaved.append((agent, seed, answer))


def _outcome(figures: bytes, chain: Chain, result: Callable[[str], Result]) -> Outcome:
    performance, statistics, composition, steps, has_payload, has_rollout, has_state, size = unpack(figures)
    rollout: Any = result("rollout") if has_rollout else None
    return JournalOutcome(
        payload=result("payload") if has_payload else None,
        performance=performance,
        state=chain if has_state else None,
        statistics=statistics,
        attachment=None if size is None else JournalAttachment(size, result("attachment")),
        composition=composition,
        rollout=rollout,
        extra_steps=steps,
    )
