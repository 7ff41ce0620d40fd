"""`l2d2c_sim.diff`: how two runs differ in their settings, their figures and their events."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from safetensors import SafetensorError
from safetensors.numpy import load_file

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import learner_label
from l2d2c_sim.results.checks.expectations import flat_figures
from l2d2c_sim.results.store.folder import MASKS
from l2d2c_sim.results.store.lines import Row, event_line, measure_line, message_line, training_line
from l2d2c_sim.results.store.run import RunData, load
from l2d2c_sim.results.store.saved_scenario import saved_inputs
from l2d2c_sim.results.store.tables import COLUMNS, SINCE_FORMAT

LEAD_UP = 8
_SEARCHED_ROWS = 5000


class Happening(NamedTuple):
    """A happening is a message, an event, an iteration or a measure."""

    time_s: float
    text: str
    agents: frozenset[int]  # empty for what concerns the whole network
    task: int | None
    exact: tuple[object, ...]  # the text rounds its numbers

    def __str__(self) -> str:
        return f"{self.time_s:12.6f} s  {self.text}"


class Divergence(NamedTuple):
    """This is the first moment at which two runs differ, and what led to it."""

    time_s: float
    only_first: list[Happening]
    only_second: list[Happening]
    lead_up: list[Happening]  # in both runs, oldest first


class _Stream:
    """A stream holds rows in order of time."""

    def __init__(self, table: pa.Table, time: str, describe: Callable[[Row], str]) -> None:
        self.table = table.sort_by([(name, "ascending") for name in (time, *table.column_names)])
        self.times = self.table[time].to_numpy()
        self._time, self._describe = time, describe

    def until(self, time: float, most: int) -> Iterator[Happening]:
        """Give all rows at that time, and at most so many before it."""
        first = max(0, int(np.searchsorted(self.times, time)) - most)
        for row in self.table[first : np.searchsorted(self.times, time, side="right")].to_pylist():
            named = (row.get(key) for key in ("agent", "peer", "sender", "receiver"))
            agents = frozenset(agent for agent in named if agent is not None)
            yield Happening(row[self._time], self._describe(row), agents, row.get("task"), (*row.values(),))


def first_divergence(first: RunData, second: RunData) -> Divergence | None:
    by_row = all(run.summary["messages_recorded"] == "all" for run in (first, second))
    pairs = list(zip(_streams(first, by_row), _streams(second, by_row), strict=True))
    time = min(_first_difference(*pair) for pair in pairs)
    if time == np.inf:
        return None
    ours, theirs = (
        [happening for pair in pairs for happening in pair[side].until(time, _SEARCHED_ROWS)]
        for side in (0, 1)
    )
    at_once = [Counter(each for each in side if each.time_s == time) for side in (ours, theirs)]
    only_first, only_second = list(at_once[0] - at_once[1]), list(at_once[1] - at_once[0])
    shared = sorted((each for each in ours if each not in only_first), key=lambda each: each.time_s)
    return Divergence(time, only_first, only_second, _lead_up(shared, (only_first or only_second)[0]))


def _streams(run: RunData, with_messages: bool) -> list[_Stream]:
    """They come in the order in which those of one instant cause each other."""
    events = run.arrow("events", ["time_s", "kind", "agent", "task", "peer", "performance", "detail"])
    training = run.arrow("training", ["time_s", "agent", "task", "mean_return"])
    streams = [_Stream(training, "time_s", training_line), _Stream(events, "time_s", event_line)]
    streams.append(_Stream(run.arrow("measures"), "time_s", measure_line))
    if not with_messages:
        return streams
    # Sending and arriving are apart, or a transfer that a later loss sped up would seem to differ first.
    messages, names = run.arrow("messages"), ["kind", "sender", "receiver", "task"]
    arrived = messages.filter(pc.is_valid(messages["arrived_s"])).select(["arrived_s", *names])
    sent = messages.select(["sent_s", *names, "bytes"])
    under_way = pc.fill_null(pc.equal(messages["cause"], "fault"), False)  # its fate came later too
    sent = sent.append_column("outcome", pc.if_else(under_way, "delivered", messages["outcome"]))
    sent = sent.append_column("cause", pc.if_else(under_way, None, messages["cause"]))
    return [
        *streams,
        _Stream(
            arrived,
            "arrived_s",
            lambda row: message_line({**row, "outcome": "delivered", "cause": None}) + " arrives",
        ),
        _Stream(sent, "sent_s", lambda row: f"{message_line(row)}, {row['bytes']:,} B"),
    ]


def _first_difference(one: _Stream, other: _Stream) -> float:
    position = common = min(len(one.times), len(other.times))
    for ours, theirs in zip(one.table[:common].columns, other.table[:common].columns, strict=True):
        same = pc.fill_null(pc.equal(ours, theirs), pc.and_(pc.is_null(ours), pc.is_null(theirs)))
        if (found := pc.index(same, False).as_py()) >= 0:
            position = min(position, found)
    return min(
        (float(each.times[position]) for each in (one, other) if position < len(each.times)), default=np.inf
    )


def _lead_up(shared: list[Happening], differing: Happening) -> list[Happening]:
    """Find the latest happenings that concern the same task and no other agents."""

    def is_related(happening: Happening) -> bool:
        same_task = differing.task is None or happening.task in (None, differing.task)
        if len(differing.agents) > 1:
            return same_task and happening.agents <= differing.agents
        return same_task and (differing.agents <= happening.agents or not happening.agents)

    return [happening for happening in shared if is_related(happening)][-LEAD_UP:]


Pairs = dict[str, tuple[Any, Any]]

_NOT_FIGURES = (
    "name",
    "overrides",
    "device_reason",
    "wall_time_s",
    "notes",
    "warnings",
    "expectations",
    "seed",
)
_MOST_LINES = 12


@dataclass(frozen=True)
class Difference:
    """A difference is true if the runs differ in anything. Printing it gives the text of `l2d2c-sim diff`."""

    learners: tuple[str, str]
    """These are the two runs' learners."""
    settings: Pairs
    """Each setting that differs has its two values, by dotted key. An input file is given by its checksum."""
    figures: Pairs
    """Each figure of the summary that differs has its two values, by dotted name."""
    first: Divergence | None
    """This is the first moment at which the runs' events differ, or None."""
    messages_compared: bool
    """This is false if a run recorded only counts of its messages."""
    files: list[str]
    """These tables, or the masks, differ in their content."""

    def __bool__(self) -> bool:
        return bool(self.settings or self.figures or self.first or self.files)

    def __str__(self) -> str:
        blocks = [[f"Learner: {' against '.join(dict.fromkeys(self.learners))}"]]
        for title, pairs in ("Settings", self.settings), ("Figures", self.figures):
            width = max(map(len, pairs), default=0)
            rows = [f"  {key:<{width}}  {' → '.join(_shown(pair))}" for key, pair in pairs.items()]
            blocks.append([f"{title} that differ", *rows] if rows else [f"{title}: the same."])
        if self.files:
            blocks.append([f"Files that differ: {', '.join(self.files)}."])
        blocks.append(self._events())
        if not self.messages_compared:
            blocks.append(["Messages were compared only as counts. For each one, set record.messages: all."])
        return "\n\n".join("\n".join(block) for block in blocks)

    def _events(self) -> list[str]:
        if self.first is None:
            # A fingerprint begins with the model's version, which says nothing of the messages.
            hashes = {str(each).partition("-")[2] for each in self.figures.get("fingerprint", ())}
            unseen = len(hashes) > 1 and self.messages_compared
            return ["Events: the same" + (", but for what some message holds." if unseen else ".")]
        lines = ["First difference (- the first run, + the second), after what led to it"]
        lines += [f"  {happening}" for happening in self.first.lead_up]
        for sign, happenings in ("-", self.first.only_first), ("+", self.first.only_second):
            lines += [f"{sign} {happening}" for happening in happenings[:_MOST_LINES]]
            if len(happenings) > _MOST_LINES:
                lines.append(f"{sign} and {len(happenings) - _MOST_LINES:,} more at that time")
        return lines


def diff(first: RunData | str | Path, second: RunData | str | Path) -> Difference:
    """Compare two runs, or their folders."""
    one, other = (run if isinstance(run, RunData) else load(run) for run in (first, second))
    settings = [flat_figures(run.settings) for run in (one, other)]
    if one.summary["format"] != other.summary["format"]:  # Keys that change no result have come and gone.
        unread = {
            key for key in settings[0].keys() ^ settings[1].keys() if key.startswith(("protocol.", "record."))
        }
        settings = [{key: flat[key] for key in flat if key not in unread} for flat in settings]
    if one.folder and other.folder:
        for flat, folder in zip(settings, (one.folder, other.folder), strict=True):
            inputs = sorted(saved_inputs(folder))
            flat |= {name: sha256((folder / name).read_bytes()).hexdigest()[:12] for name in inputs}
    figures = (
        flat_figures({key: value for key, value in run.summary.items() if key not in _NOT_FIGURES})
        for run in (one, other)
    )
    return Difference(
        learners=(learner_label(one.summary), learner_label(other.summary)),
        settings=_differing(*settings),
        figures=_differing(*figures),
        first=first_divergence(one, other),
        messages_compared=one.summary["messages_recorded"] == other.summary["messages_recorded"] == "all",
        files=list(_differing_files(one, other)),
    )


def _differing_files(one: RunData, other: RunData) -> Iterator[str]:
    """Every file is read, so that a run that lacks one is refused and never passes for the same."""
    oldest = min(one.summary["format"], other.summary["format"])
    for name in (name for name in COLUMNS if oldest >= SINCE_FORMAT.get(name, 0)):
        ours, theirs = one.arrow(name), other.arrow(name)
        if ours.schema != theirs.schema or not all(map(_same_column, ours.columns, theirs.columns)):
            yield f"{name}.parquet"
    masks = [_masks_checksum(run.folder) for run in (one, other) if run.folder]
    if len(set(masks)) > 1:
        yield MASKS


def _same_column(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(ours.type):
        return np.array_equal(ours.to_numpy(), theirs.to_numpy(), equal_nan=True)
    return bool(ours.equals(theirs))


def _masks_checksum(folder: Path) -> tuple[tuple[str, bytes], ...]:
    try:
        tensors = load_file(folder / MASKS)
    except (OSError, SafetensorError) as error:
        raise BadInput(f"{folder / MASKS}: this is missing or damaged ({error}).") from None
    return tuple((name, sha256(tensors[name].tobytes()).digest()) for name in sorted(tensors))


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> Pairs:
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {
        key: (a, b)
        for key, (a, b) in pairs.items()
        if a != b and not all(v in (None, [], {}) for v in (a, b))
    }


def _shown(pair: tuple[Any, Any]) -> list[str]:
    short = [
        "none" if value is None else f"{value:.6g}" if type(value) is float else str(value) for value in pair
    ]
    return short if short[0] != short[1] else [repr(value) for value in pair]
