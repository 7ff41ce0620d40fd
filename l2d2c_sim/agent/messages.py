"""What agents say to each other. The receiver knows the sender from the connection."""

from typing import ClassVar

from msgspec import Struct

from l2d2c_sim.core.jobs import Mask


class Message(Struct, frozen=True, array_like=True, gc=False):
    """A kind of message: typed fields and a `tag`. The class's name is its kind in every table.

    Fields may hold any number of `Mask`s, alone or in tuples, lists and dicts.
    """

    is_request: ClassVar[bool] = False  # Its sender waits for masks, and notes "expired" if none come.


class Query(Message, frozen=True):
    """A question to peers, which `network.query_drop` may cancel. `Protocol.query_id` fills its fields."""

    incarnation: int
    query: int


class IDQ(Query, frozen=True, tag=1):
    """The task identification query: who has a better mask for this task?"""

    task: int
    performance: float
    failed: tuple[int, ...] = ()  # providers that a hub should not name


class QR(Message, frozen=True, tag=2):
    """The query response: the provider has one."""

    incarnation: int
    query: int
    task: int
    provider: int
    performance: float


class MR(Message, frozen=True, tag=3):
    """The mask request: send me your mask for this task."""

    is_request = True

    request: int
    task: int


class MTR(Message, frozen=True, tag=4):
    """The mask transfer: here it is."""

    request: int
    task: int
    mask: Mask


class NOMASK(Message, frozen=True, tag=5):
    """I hold none."""

    request: int
    task: int


class JOIN(Message, frozen=True, tag=6):
    """I am new, and know only you."""


class TABLE(Message, frozen=True, tag=7):
    """These are the peers that I know."""

    online: tuple[int, ...]
    offline: tuple[int, ...]


class ANNOUNCE(Message, frozen=True, tag=8):
    """This peer has joined."""

    newcomer: int


class BYE(Message, frozen=True, tag=9):
    """I am leaving."""


class PROBE(Message, frozen=True, tag=10):
    """Are you back?"""


class ALIVE(Message, frozen=True, tag=11):
    """I am."""


class CLAIM(Message, frozen=True, tag=12):
    """To a hub: my performance on these tasks. A complete report replaces all my earlier claims."""

    incarnation: int
    claims: tuple[tuple[int, float], ...]
    complete: bool


class Listing(Struct, frozen=True, array_like=True, gc=False):
    """One claim, as hubs pass it on."""

    task: int
    provider: int
    performance: float
    lifetime_ms: int  # what is left of it, because clocks differ


class DIRECTORY(Message, frozen=True, tag=13):
    """Between hubs: claims of my own agents."""

    listings: tuple[Listing, ...]
    restarted: bool = False  # I have lost my directory, so send me yours


KINDS: tuple[type[Message], ...] = (
    *(IDQ, QR, MR, MTR, NOMASK),
    *(JOIN, TABLE, ANNOUNCE, BYE, PROBE, ALIVE),
    *(CLAIM, DIRECTORY),
)
