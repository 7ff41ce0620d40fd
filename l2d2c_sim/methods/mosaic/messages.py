"""MOSAIC's messages. None names a task: a key only tells an agent's own masks apart."""

from msgspec import Struct

from l2d2c_sim.seam import Mask, Message, Query


class SEEK(Query, frozen=True, tag=48):
    """My task looks like this, and I earn this much."""

    meaning = "a query that describes a task without naming it"

    key: int  # A hub lists the asker's own mask under this.
    embedding: bytes  # The numbers are float32.
    performance: float


class Match(Struct, frozen=True, array_like=True, gc=False):
    """A provider's closest task is this similar to the asker's."""

    provider: int
    key: int
    similarity: float
    performance: float


class MATCH(Message, frozen=True, tag=49):
    """A peer replies with its own match, and a hub with that of every provider that it knows."""

    meaning = "a peer’s answer of how similar its closest task is"

    incarnation: int
    query: int
    matches: tuple[Match, ...]


class FETCH(Message, frozen=True, tag=50):
    """Send me that mask."""

    meaning = "a request for the mask of a similar task"
    is_request = True

    query: int
    key: int


class MASK(Message, frozen=True, tag=51):
    """Here is the mask that you fetched."""

    meaning = "the message that carries the mask of a similar task"

    query: int
    mask: Mask
