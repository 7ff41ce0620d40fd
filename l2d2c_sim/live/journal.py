"""An agent's journal: all that it did, in pages that a crash leaves either whole or absent."""

import struct
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

from msgspec import DecodeError, Struct, msgpack

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.jobs import Handle
from l2d2c_sim.core.records import Made, Measured, Note, QueryStep, Spent

JOURNAL = "journal.bin"

_MAGIC = b"l2d2c-sim journal 1\n"
_HEAD = struct.Struct(">II")  # a page's length and checksum


class _Entry(Struct, frozen=True, array_like=True, gc=False):
    """Tags are part of the file's format."""


class Began(_Entry, frozen=True, tag=1):
    """A process has started."""

    agent: int
    incarnation: int
    epoch: int  # what this machine's calendar clock read at scenario time 0, in nanoseconds
    amnesia: bool
    held: tuple[int, ...]  # the tasks whose masks it has loaded


class Ended(_Entry, frozen=True, tag=2):
    """It has said goodbye."""


class Saved(Struct, frozen=True, array_like=True, gc=False):
    """Where a mask is: in the history for good, and at full precision in a file while the agent holds it."""

    handle: Handle
    performance: float
    offset: int
    length: int
    history_checksum: int
    checksum: int  # of the file


class Learned(_Entry, frozen=True, tag=3):
    """An iteration has ended."""

    task: int
    mask: Saved
    slot: int
    iteration: int
    statistics: tuple[float, ...]


class Took(_Entry, frozen=True, tag=4):
    """A mask was adopted."""

    task: int
    mask: Saved
    provider: int
    previous: float


class Noted(_Entry, frozen=True, tag=5):
    """A row of the events table."""

    note: Note


class Counted(_Entry, frozen=True, tag=6):
    """Something that only the summary counts."""

    step: QueryStep


class Progress(_Entry, frozen=True, tag=7):
    """How far the agent has come in its curriculum."""

    iteration: int
    practice: dict[int, int]
    untrained: frozenset[int]


class Knows(_Entry, frozen=True, tag=8):
    """The peers that it knows."""

    peers: tuple[int, ...]
    bootstrap: tuple[int, ...]


class Located(_Entry, frozen=True, tag=9):
    """Where a peer listens."""

    agent: int
    host: str
    port: int
    incarnation: int


class Sent(_Entry, frozen=True, tag=10):
    """The node has sent a message. Numbers count on through restarts."""

    number: int
    kind: str
    receiver: int
    task: int  # or -1
    size: int
    cancelled: bool


class Lost(_Entry, frozen=True, tag=11):
    """A message that was sent will not arrive."""

    number: int
    cause: str
    hops: int | None = None  # how many links it used, if not all
    unsent: int = 0  # bytes


class Wrote(_Entry, frozen=True, tag=12):
    """A frame is about to go to the socket. Frames carry no ids, so their position names them."""

    stream: int
    position: int
    number: int | None  # None for a greeting
    waited: int = 0  # in the queue, or for the connection


class Read(_Entry, frozen=True, tag=13):
    """A frame has come from the socket."""

    stream: int
    position: int
    size: int


class Slipped(_Entry, frozen=True, tag=14):
    """An iteration ended this much too late."""

    by: int


class Refused(_Entry, frozen=True, tag=15):
    """Since the last such entry, by reason."""

    counts: dict[str, int]


class Lagged(_Entry, frozen=True, tag=16):
    """A timer was later than any before it in this process."""

    by: int


class Built(_Entry, frozen=True, tag=17):
    """The protocol has made a mask from others."""

    made: Made


class Gauged(_Entry, frozen=True, tag=18):
    """A row of the measures table."""

    measured: Measured


class Kept(_Entry, frozen=True, tag=19):
    """These parts of what the protocol keeps have changed. One that it has removed is None."""

    changes: dict[str, bytes | None]


class Drained(_Entry, frozen=True, tag=20):
    """This is the agent's own account of its energy. An empty battery ends its last life."""

    spent: Spent
    is_empty: bool = False


Entry = (
    Began | Ended | Learned | Took | Noted | Counted | Progress | Knows | Located
    | Sent | Lost | Wrote | Read | Slipped | Refused | Lagged | Built | Gauged | Kept | Drained
)  # fmt: skip
Line = tuple[int, Entry]  # with its scenario time

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(tuple[int, list[Entry]]).decode


def read_journal(folder: Path) -> tuple[list[Line], int]:
    """Give the entries, and the bytes that they fill. What follows is a page that a crash cut short."""
    path = folder / JOURNAL
    data = path.read_bytes() if path.exists() else b""
    if _MAGIC.startswith(data):
        return [], 0
    if not data.startswith(_MAGIC):
        raise BadInput(f"{path}: this is not an agent's journal, or it is from a later version.")
    lines: list[Line] = []
    at = len(_MAGIC)
    while at + _HEAD.size <= len(data):
        length, checksum = _HEAD.unpack_from(data, at)
        end = at + _HEAD.size + length
        page = data[at + _HEAD.size : end]
        whole = length > 0 and crc32(page) == checksum
        if not whole and not data[end:].strip(b"\0"):  # a power cut can leave zeros
            break
        try:
            time, entries = _decode(page if whole else b"")
        except DecodeError:
            raise BadInput(f"{path}: the journal is damaged at byte {at:,}.") from None
        lines += [(time, entry) for entry in entries]
        at = end
    return lines, at


class JournalWriter:
    """Appends pages to the file."""

    def __init__(self, folder: Path, valid_bytes: int) -> None:
        self.file = (folder / JOURNAL).open("ab")
        self.file.truncate(valid_bytes)
        if not valid_bytes:
            self.file.write(_MAGIC)

    def write(self, time: int, entries: Sequence[Entry]) -> None:
        page = _encode((time, entries))
        self.file.write(_HEAD.pack(len(page), crc32(page)) + page)
        self.file.flush()
