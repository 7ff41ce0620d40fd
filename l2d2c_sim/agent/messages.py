"""What agents say to each other. The receiver knows the sender from the connection."""

from typing import ClassVar

from msgspec import Struct

from l2d2c_sim.core.jobs import Handle


class Message(Struct, frozen=True, array_like=True, gc=False):
    """A kind of message has typed fields and a `tag`. The class's name is its kind in every table.

    Fields may hold any number of `Mask`s, alone or in tuples, lists and dicts. Code outside a method never
    asks which kind a message is, only whether it is a query, a request or bulk (`wire.carries_masks`).
    """

    is_query: ClassVar[bool] = False
    is_request: ClassVar[bool] = False
    """Set this in a kind that asks for masks, and note `expired` if none come.

    A run can then warn of failures.
    """
    meaning: ClassVar[str] = ""  # A report's glossary says this of a built-in kind.


class MaskPart(Struct, frozen=True, array_like=True, gc=False):
    """Part `index` of the `count` that `Protocol.split_mask` makes of a mask. It counts as mask bytes."""

    handle: Handle
    performance: float
    index: int
    count: int
    data: bytes


class Query(Message, frozen=True):
    """A question to peers, which `network.query_drop` may cancel. `Protocol.query_id` fills its fields."""

    is_query = True

    incarnation: int
    query: int


class TaskQuery(Query, frozen=True):
    """Who has a better mask for this task? Any discovery strategy can answer such a query, hubs included."""

    task: int
    performance: float
    failed: tuple[int, ...] = ()  # A hub should not name these providers.

    def offer(self, provider: int, performance: float) -> Message:
        """Make the reply which says that this provider has one."""
        raise NotImplementedError(f"Give {type(self).__name__} the method `offer`.")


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
    """I am here."""


class CLAIM(Message, frozen=True, tag=12):
    """An agent tells its hub what it has. A complete report replaces all its earlier claims."""

    incarnation: int
    claims: tuple[tuple[int, float], ...]  # Each is a key of the protocol's catalogue, and a performance.
    complete: bool


class ListedClaim(Struct, frozen=True, array_like=True, gc=False):
    """One claim, as hubs pass it on."""

    key: int
    provider: int
    performance: float
    lifetime_ms: int  # Clocks differ, so a listing says how long it has left.


class DIRECTORY(Message, frozen=True, tag=13):
    """A hub tells another the claims of its own agents."""

    listings: tuple[ListedClaim, ...]
    restarted: bool = False  # The sender has lost its directory, and wants the receiver's.


class ABOUT(Message, frozen=True, tag=14):
    """This goes ahead of a claim whose key alone does not say what the mask is for."""

    key: int
    about: bytes


KINDS: tuple[type[Message], ...] = (JOIN, TABLE, ANNOUNCE, BYE, PROBE, ALIVE, CLAIM, DIRECTORY, ABOUT)
