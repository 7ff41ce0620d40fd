"""The bulky results of jobs. A replay does not have them all, and computes one again when it is read.

Storing every mask instead would take 3.4 GB for drop95: 7,680 of 438 kB, of which few stay in use.
Masks, attachments and outcomes fetch their contents when asked, so a protocol only ever sees real values.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import RLock
from typing import Any
from weakref import WeakSet

from msgspec import structs

from l2d2c_sim.agent.wire import map_masks
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Attachment, Handle, Job, Mask, Outcome
from l2d2c_sim.learning.learner import Learner, perform
from l2d2c_sim.learning.packing import pack, unpack
from l2d2c_sim.runs.resume.journal import Journal

# What a protocol reads, it will read again in a replay. Past this much, that is computed again instead.
MAX_READ_BYTES = 2_000_000_000

_MISSING: Any = object()


class Diverged(RunFailed):
    """A replay has not come out as the journal says."""

    def __init__(self, agent: int) -> None:
        super().__init__(
            f"this run does not repeat: a job of agent {agent} has come out differently than before. Resume "
            "it on the kind of machine that began it. If this is that machine, a plug-in or an environment "
            "depends on more than its seed: start again with --force."
        )


def figures_of(outcome: Outcome) -> bytes | None:
    """Pack all of an outcome that is small, and note which bulky parts it has."""
    attachment = outcome.attachment
    present = outcome.payload is not None, outcome.rollout is not None, outcome.state is not None
    small = outcome.performance, outcome.statistics, outcome.composition, outcome.extra_steps
    return pack((*small, *present, None if attachment is None else attachment.size))


def parts_of(outcome: Outcome) -> dict[str, Any]:
    content = None if outcome.attachment is None else outcome.attachment.content
    return {"payload": outcome.payload, "rollout": outcome.rollout, "attachment": content}


@dataclass(slots=True, eq=False)
class Step:
    """A job that a replay has passed over."""

    job: Job | None  # None once it has been done again, which lets go of all that came before
    figures: bytes
    previous: "Step | None"  # whose state it takes
    needs: list["Result"]
    results: "WeakSet[Result]" = field(default_factory=WeakSet)
    state: Any = None

    def settle(self, agent: int, outcome: Outcome) -> None:
        """Take the outcome of doing the job again, if it agrees with all that was stored of the first."""
        if figures_of(outcome) != self.figures:
            raise Diverged(agent)
        parts = parts_of(outcome)
        for result in self.results:
            value = result.change(parts[result.part]) if result.change else parts[result.part]
            if result.step:
                result.value, result.step = value, None
            elif pack(value) != pack(result.value):
                raise Diverged(agent)
        self.job, self.previous, self.needs, self.state = None, None, [], outcome.state


@dataclass(slots=True, eq=False, weakref_slot=True)
class Result:
    """One bulky part of one outcome, perhaps after a `change` such as a lossy encoding."""

    owner: "Results"
    name: str
    part: str
    value: Any = _MISSING
    step: Step | None = None  # that gives the value, while it is missing
    change: Callable[[Any], Any] | None = None


class Results:
    """Knows which results are still in use, stores those, and makes again what was not stored."""

    def __init__(self, journal: Journal, learner: Learner) -> None:
        self._journal, self._learner = journal, learner
        self._alive: WeakSet[Result] = WeakSet()
        self._read: set[str] = set()
        self._read_bytes = 0
        self.lock = RLock()  # a mask that is hidden in a job's inputs is read on the learner's thread

    def add(self, name: str, part: str, value: Any) -> Result:
        result = Result(self, name, part, value)
        with self.lock:
            self._alive.add(result)
        return result

    def recall(self, name: str, part: str, step: Step, change: Callable[[Any], Any] | None = None) -> Result:
        result = self.add(name, part, _MISSING)
        result.change = change
        with self.lock:
            step.results.add(result)
            data = self._journal.get(name)
        with suppress(LookupError):
            result.value = _MISSING if data is None else unpack(data)
        result.step = step if result.value is _MISSING else None
        return result

    def derive(self, source: Result, how: str, change: Callable[[Any], Any]) -> Result:
        name = f"{source.name} as {how}"
        if source.step is None or source.change:
            return self.add(name, source.part, change(self.value(source)))
        return self.recall(name, source.part, source.step, change)

    def value(self, result: Result) -> Any:
        if step := result.step:
            self.redo(step)
        return result.value

    def read(self, result: Result) -> Any:
        """A protocol reads this. It is stored at once, so that it need not stay in memory."""
        with self.lock:
            value = self.value(result)
            if result.name not in self._read and self._read_bytes < MAX_READ_BYTES:
                self._read.add(result.name)
                if (data := pack(value)) is not None:
                    self._read_bytes += len(data)
                    if result.name not in self._journal.names:
                        self._journal.put(result.name, data)
            return value

    def store(self) -> set[str]:
        """Write what is in use and not yet stored, and give the names of all that a replay will want."""
        alive = list(self._alive)
        for result in alive:
            is_new = result.step is None and result.name not in self._journal.names
            if is_new and (data := pack(result.value)) is not None:
                self._journal.put(result.name, data)
        return self._read | {result.name for result in alive}

    def redo(self, step: Step) -> None:
        """Do the step after those that it depends on. They may be thousands deep, so no call recurses."""
        with self.lock:
            waiting = [step]
            while waiting:
                last = waiting[-1]
                sources = last.previous, *(result.step for result in last.needs)
                if undone := [source for source in sources if source and source.job]:
                    waiting += undone
                elif (job := waiting.pop().job) is not None:
                    state = last.previous.state if last.previous else None
                    last.settle(job.agent, perform(self._learner, plain_job(job, state)))


def _fetching(base: type, name: str) -> Any:
    """Make a property in place of a field, which reads the `Result` that the field holds."""
    held = getattr(base, name).__get__

    def fetch(self: Any) -> Any:
        value = held(self)
        return value.owner.read(value) if type(value) is Result else value

    return property(fetch)


class JournalMask(Mask, frozen=True, gc=False):
    """A mask whose payload is a `Result`."""

    payload = _fetching(Mask, "payload")

    def encoded(self, handle: Handle, change: Callable[[Any], Any]) -> Mask:
        if (source := _result_in(self)) is None:
            return Mask.encoded(self, handle, change)
        return JournalMask(handle, self.performance, source.owner.derive(source, handle.encoding, change))

    def __reduce__(self) -> Any:
        return Mask, (self.handle, self.performance, self.payload)


class JournalAttachment(Attachment, frozen=True, gc=False):
    """An attachment whose content is a `Result`."""

    content = _fetching(Attachment, "content")

    def __reduce__(self) -> Any:
        return Attachment, (self.size, self.content)


class JournalOutcome(Outcome, frozen=True, gc=False):
    """An outcome whose payload and rollout are each a `Result`."""

    payload = _fetching(Outcome, "payload")
    rollout = _fetching(Outcome, "rollout")

    def as_mask(self, handle: Handle) -> Mask:
        return JournalMask(handle, self.performance, structs.astuple(self)[0])


def needs_of(job: Job) -> list[Result]:
    """List the results that a job takes."""
    found: list[Result | None] = []
    map_masks((job.mask, *job.held.values(), *job.inputs), lambda item: found.append(_result_in(item)))
    return [result for result in found if result]


def plain_job(job: Job, state: Any) -> Job:
    """Give the job as a learner gets it."""
    mask, held, inputs = map_masks((job.mask, dict(job.held), job.inputs), _plain)
    return structs.replace(job, mask=mask, held=held, inputs=inputs, state=state)


def plain_mask(mask: Mask) -> Mask:
    """Unlike a protocol's reading, this is not noted as something that a replay needs."""
    plain: Mask = _plain(mask)
    return plain


def _plain(item: Any) -> Any:
    if (result := _result_in(item)) is None:
        return item
    kind: Any = Mask if isinstance(item, Mask) else Attachment
    return kind(*structs.astuple(item)[:-1], result.owner.value(result))


def _result_in(item: Mask | Attachment) -> Result | None:
    last = structs.astuple(item)[-1]
    return last if type(last) is Result else None
