"""What every reader shares: the records that a file lists, the limits, and the way to refuse."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import read_text

MAX_BYTES = 64_000_000
MAX_NODES = 100_000
MAX_RECORDS = 1_000_000
MAX_DEPTH = 50

Place = int | str | None  # a line number, or words where the format has no lines


class Unreadable(Exception):
    """A fault in a file. `reading` adds the file's name."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(problem)
        self.place = f"line {place}" if isinstance(place, int) else place


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise BadInput(f"{path}{f', {error.place}' if error.place else ''}: {error}") from None


def text_of(path: Path) -> str:
    """Read a file's text, unpacked if its name ends in .gz."""
    if path.suffix.lower() != ".gz" or not path.is_file():
        return read_text(path, MAX_BYTES)
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise Unreadable(None, "what it holds is not UTF-8 text. Pack one file, saved as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(None, f"it cannot be unpacked with gzip ({error}).") from None
    if len(text) > MAX_BYTES:
        raise Unreadable(None, f"unpacked, it is over the limit of {MAX_BYTES:,} bytes. Use a part of it.")
    return text


class ListedNode(NamedTuple):
    """A node as its file states it."""

    name: str
    attributes: dict[str, object]
    place: Place


class ListedLink(NamedTuple):
    """A link as its file states it."""

    source: str
    target: str
    attributes: dict[str, object]
    place: Place
    undirected: bool = False  # then b-a is parallel to a-b, and not its way back


@dataclass
class Listing:
    """A topology as its file states it: nothing is merged or converted yet."""

    format: str
    nodes: list[ListedNode] = field(default_factory=list)
    links: list[ListedLink] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caption: str = ""  # titles and comments above a table, which may mention a unit
    directed: bool = False
    end_to_end: bool = False  # a link stands for the whole path between its nodes
    shadow_units: dict[str, int] = field(default_factory=dict)  # of bare numbers, by quantity


class Contact(NamedTuple):
    """One node can send to another from `start` to just before `end`, in nanoseconds of the trace."""

    start: int
    end: int
    source: str
    target: str
    latency: int | None = None
    bandwidth: int | None = None


@dataclass
class Meetings:
    """A contact trace as its file states it: nothing is merged yet."""

    format: str
    contacts: list[Contact]
    notes: list[str]
    ranges: list[Contact] = field(default_factory=list)  # These give a latency, but bring no link up.
    numbers: dict[str, int] = field(default_factory=dict)  # A format may say that the name 'p12' is node 12.


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise Unreadable(
            None, f"the file has {count:,} {things}, and the limit is {limit:,}. Use a part of it."
        )


def check_size(nodes: int, links: int) -> None:
    check_count(nodes, MAX_NODES, "nodes")
    check_count(links, MAX_RECORDS, "links")


def check_depth(depth: int, place: Place) -> None:
    if depth > MAX_DEPTH:
        raise Unreadable(place, f"the nesting is deeper than the limit of {MAX_DEPTH} levels. Flatten it.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names[:12])) + (" and more" if len(names) > 12 else "")


def quote(value: object) -> str:
    """Give a piece of a file, short enough for a message."""
    text = " ".join(str(value)[:200].split())
    return f"'{text[:57]}...'" if len(text) > 60 else f"'{text}'"
