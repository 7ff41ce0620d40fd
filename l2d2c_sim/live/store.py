"""An agent's folder. A mask's file is written first and never changed; the journal's page then commits it."""

import asyncio
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from zlib import crc32

from l2d2c_sim.agent.kept import pack_kept, unpack_kept
from l2d2c_sim.agent.standing import Memory
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.core.records import Adopted, Made, Measured, Note, QueryStep, Record, Trained
from l2d2c_sim.learning.codec import for_disk
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.journal import (
    Began,
    Built,
    Counted,
    Drained,
    Entry,
    Gauged,
    JournalWriter,
    Kept,
    Knows,
    Learned,
    Noted,
    Progress,
    Saved,
    Took,
    read_journal,
)

HISTORY = "history.bin"
MASKS = "masks"


def load_mask(folder: Path, saved: Saved, learner: Learner) -> Mask | None:
    """Load the mask at full precision, or give None if its file is gone or damaged."""
    path = _mask_file(folder, saved)
    if not path.is_file() or crc32(data := path.read_bytes()) != saved.checksum:
        return None
    learner = learner.reader_of(saved.handle)
    return Mask(saved.handle, saved.performance, for_disk(learner).decode(learner, data, "scores"))


def load_history(folder: Path, saved: Saved, learner: Learner) -> Mask:
    """Load any mask that the agent ever held, well enough to evaluate it."""
    with (folder / HISTORY).open("rb") as history:
        history.seek(saved.offset)
        data = history.read(saved.length)
    if crc32(data) != saved.history_checksum:
        raise BadInput(f"{folder / HISTORY}: the mask at byte {saved.offset:,} is missing or damaged.")
    learner = learner.reader_of(saved.handle)
    return Mask(
        saved.handle, saved.performance, for_disk(learner).decode(learner, data, learner.policy_encoding)
    )


def forgotten_task(record: Record) -> int | None:
    return record.task if isinstance(record, Note) and record.kind == "forget" else None


def _mask_file(folder: Path, saved: Saved) -> Path:
    return folder / MASKS / f"{saved.offset}.bin"


class Store:
    """A kill loses nothing that was committed. If `durable`, neither does a power cut after `tidy`."""

    def __init__(self, folder: Path, learner: Learner, durable: bool) -> None:
        (folder / MASKS).mkdir(parents=True, exist_ok=True)
        self.past, valid_bytes = read_journal(folder)
        self.journal = JournalWriter(folder, valid_bytes)
        self._folder, self._learner, self._durable = folder, learner, durable
        self._history = (folder / HISTORY).open("ab")
        self._files: dict[int, Path] = {}  # by task
        self._fresh: set[Path] = set()
        self._stale: list[Path] = []
        self._knows: Knows | None = None
        self._kept: dict[str, bytes] = {}  # This is what the journal has of `standing.kept`.

    def restore(self, memory: Memory, amnesia: bool) -> None:
        versions: dict[int, list[Saved]] = {}
        for _, entry in self.past:
            if isinstance(entry, Learned | Took):
                versions[entry.task] = versions.pop(entry.task, [])  # the latest task stands last
                versions[entry.task].append(entry.mask)
            elif isinstance(entry, Noted) and (task := forgotten_task(entry.note)) is not None:
                versions.pop(task, None)
            elif isinstance(entry, Drained) and memory.battery:
                memory.battery.restore(entry.spent, entry.is_empty)
            elif isinstance(entry, Kept):
                self._kept = {name: data for name, data in (self._kept | entry.changes).items() if data}
            elif isinstance(entry, Progress):
                memory.iteration, memory.practice = entry.iteration, dict(entry.practice)
                memory.untrained = set(entry.untrained)
            elif isinstance(entry, Knows):
                self._knows = entry
            elif isinstance(entry, Began) and entry.amnesia:
                versions, self._kept = {}, {}
                memory.wipe()
        if self._knows:
            memory.members.bootstrap = memory.members.bootstrap if self._knows.bootstrap else ()
            for peer in self._knows.peers:
                memory.members.meet(peer)
        if amnesia:
            versions, self._kept = {}, {}
            memory.wipe()
        self._load_kept(memory)
        for task, saved in versions.items():
            self._load_newest(memory, task, saved)
        self._stale = list(set((self._folder / MASKS).iterdir()) - set(self._files.values()))

    def entries(self, records: Sequence[Record], memory: Memory) -> list[Entry]:
        """Make the page that commits these records, and what they have changed in the memory."""
        entries = [self._entry(record) for record in records]
        if (memory.kept or self._kept) and (
            kept := pack_kept(memory.members.agent, memory.kept)
        ) != self._kept:
            names = (name for name in self._kept | kept if kept.get(name) != self._kept.get(name))
            entries.append(Kept({name: kept.get(name) for name in names}))
            self._kept = kept
        if any(
            isinstance(record, Trained | Adopted) or forgotten_task(record) is not None for record in records
        ):
            entries.append(Progress(memory.iteration, memory.practice, frozenset(memory.untrained)))
        if any(isinstance(entry, Noted) for entry in entries):
            members = memory.members
            knows = Knows((*members.online(), *members.offline), members.bootstrap)
            if knows != self._knows:
                self._knows = knows
                entries.append(knows)
        return entries

    async def tidy(self) -> None:
        """Remove the files of replaced masks, once their successors are safe."""
        fresh, stale, self._fresh, self._stale = self._fresh, self._stale, set(), []
        if fresh or stale:
            await asyncio.to_thread(self._sync_and_remove, fresh, stale)

    def _sync_and_remove(self, fresh: Iterable[Path], stale: Iterable[Path]) -> None:
        logs = Path(self._history.name), Path(self.journal.file.name)
        for path in (*fresh, self._folder / MASKS, *logs, self._folder) if self._durable else ():
            try:
                descriptor = os.open(path, os.O_RDONLY)
            except FileNotFoundError:  # replaced meanwhile, and removed by a later call
                continue
            os.fsync(descriptor)
            os.close(descriptor)
        for path in stale:
            path.unlink(missing_ok=True)

    def _load_kept(self, memory: Memory) -> None:
        for name, data in self._kept.items():
            try:
                memory.kept[name] = unpack_kept(data)
            except (LookupError, ValueError, TypeError, RecursionError):
                problem = "is damaged, or needs a class that the protocol no longer has"
                raise BadInput(f"{self._folder}: standing.kept[{name!r}] {problem}.") from None

    def _load_newest(self, memory: Memory, task: int, versions: Sequence[Saved]) -> None:
        for saved in reversed(versions):
            if mask := load_mask(self._folder, saved, self._learner):
                memory.masks.put(task, mask)
                self._files[task] = _mask_file(self._folder, saved)
                break
        newest = _mask_file(self._folder, versions[-1])
        if self._files.get(task) != newest:
            instead = "An earlier mask takes its place" if task in self._files else "The task starts afresh"
            print(f"warning: {newest}: task {task}'s mask is missing or damaged. {instead}.", file=sys.stderr)

    def _entry(self, record: Record) -> Entry:
        if isinstance(record, Trained):
            saved, statistics = self._save(record.task, record.mask), tuple(map(float, record.statistics))
            return Learned(record.task, saved, record.slot, record.iteration, statistics)
        if isinstance(record, Adopted):
            saved = self._save(record.task, record.mask)
            return Took(record.task, saved, record.provider, float(record.previous))
        if isinstance(record, Made):
            return Built(record)
        if isinstance(record, Measured):
            return Gauged(record)
        if (task := forgotten_task(record)) is not None:
            self._retire(task)
        return Counted(record) if isinstance(record, QueryStep) else Noted(record)

    def _retire(self, task: int) -> None:
        if path := self._files.pop(task, None):
            self._fresh.discard(path)
            self._stale.append(path)

    def _save(self, task: int, mask: Mask) -> Saved:
        learner = self._learner.reader_of(mask.handle)
        whole = for_disk(learner).encode(learner, mask.payload, "scores")
        brief = for_disk(learner).encode(learner, mask.payload, learner.policy_encoding)
        place = self._history.tell(), len(brief)
        saved = Saved(mask.handle, float(mask.performance), *place, crc32(brief), crc32(whole))
        self._history.write(brief)
        self._history.flush()
        path = _mask_file(self._folder, saved)
        path.write_bytes(whole)
        self._retire(task)
        self._files[task] = path
        self._fresh.add(path)
        return saved
