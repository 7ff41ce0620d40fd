"""A run's figures as an event file of TensorBoard's, written while the run goes."""

import struct
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.files import not_a_link
from l2d2c_sim.core.records import Measured, Record, Trained
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.wording import watch_name

TENSORBOARD = "tensorboard"  # the folder of a run's or a study's event files
_FILE = "events.out.tfevents.{}.l2d2c-sim"
_MILLISECOND = SECOND // 1000


def check_tensorboard() -> None:
    if not all(map(find_spec, ("tensorboard", "google_crc32c"))):
        problem = "this needs the extra `tensorboard`. Run: pip install 'l2d2c-sim[tensorboard]'"
        raise BadSetting("record.tensorboard", problem)


def remove_events(folder: Path) -> list[Path]:
    """Give the files that were removed. Those that another program wrote there stay."""
    paths = [] if folder.is_symlink() else list(folder.glob(_FILE.format("*")))
    for path in paths:
        path.unlink()
    return paths


class TensorBoardLog:
    """This observer writes each event at once, so that a reader misses none while a long job holds the run.

    TensorBoard's own writer would load TensorFlow wherever that is installed, and sums its checksums in
    Python, which takes longer than a stand-in's iteration. So only its messages are used here.
    """

    def __init__(self, folder: Path, learner: str, statistics: Sequence[str]) -> None:
        import google_crc32c
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog

        self._crc, self._event = google_crc32c.value, Event
        self._series = ["return", "task", *statistics]
        self._steps: dict[str, int] = {}  # the latest of each series that goes by time
        # Filling an agent's event in again is much quicker than making a new one.
        self._of_agents: dict[int | None, tuple[Any, list[Any]]] = {}
        not_a_link(folder).mkdir(parents=True, exist_ok=True)
        # A resumed run is played again from its start, and so writes every event anew.
        for earlier in remove_events(folder):
            earlier.touch()  # An open TensorBoard never gets past a file that has vanished.
        self._file = (folder / _FILE.format(time.time_ns())).open("xb")
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        # This makes a TensorBoard that is still open drop what it read of the earlier file.
        start = Event(wall_time=time.time(), session_log=SessionLog(status=SessionLog.START))
        self._write(start.SerializeToString())
        self._name(learner)

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if isinstance(record, Trained):
            if agent not in self._of_agents:
                self._of_agents[agent] = self._blank([f"{name}/agent {agent}" for name in self._series])
            values = record.mask.performance, record.task, *record.statistics
            self._add(*self._of_agents[agent], record.iteration, values)
        elif isinstance(record, Measured):
            self._add_at(now, f"measures/{record.name}/agent {agent}", record.value)

    def checkpoint(self, now: int, watch: str, icr: float, success: float | None) -> None:
        self._add_at(now, f"ICR/{watch_name(watch)}", icr)
        if success is not None:
            self._add_at(now, f"success/{watch_name(watch)}", success)

    def close(self) -> None:
        self._file.close()

    def _name(self, learner: str) -> None:
        from tensorboard.compat.proto.types_pb2 import DT_STRING

        event = self._event(wall_time=time.time())
        text = event.summary.value.add(tag="learner")
        text.metadata.plugin_data.plugin_name = "text"
        text.tensor.dtype = DT_STRING
        text.tensor.string_val.append(learner.encode())
        self._write(event.SerializeToString())

    def _add_at(self, now: int, tag: str, value: float) -> None:
        """TensorBoard keeps one value a step, so a second in the same millisecond takes the next."""
        step = self._steps[tag] = max(now // _MILLISECOND, self._steps.get(tag, -1) + 1)
        self._add(*self._blank([tag]), step, [value])

    def _blank(self, tags: Sequence[str]) -> tuple[Any, list[Any]]:
        """Give an event, and its place for each value."""
        event = self._event()
        return event, [event.summary.value.add(tag=tag) for tag in tags]

    def _add(self, event: Any, places: list[Any], step: int, values: Sequence[float]) -> None:
        event.wall_time, event.step = time.time(), step
        for place, value in zip(places, values, strict=True):
            place.simple_value = value
        self._write(event.SerializeToString())

    def _write(self, event: bytes) -> None:
        """A record of the file is a length and an event, each followed by its checksum."""
        length = struct.pack("<Q", len(event))
        self._file.write(length + self._checksum(length) + event + self._checksum(event))
        self._file.flush()

    def _checksum(self, data: bytes) -> bytes:
        crc = self._crc(data)
        return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
