"""What relaying agents say: what they have, what they want, and the answers to that."""

from msgspec import Struct

from l2d2c_sim.seam import Mask, Message


class Held(Struct, frozen=True, array_like=True, gc=False):
    """One mask that an agent can pass on."""

    task: int
    performance: float
    is_last_copy: bool  # Then it is only for an agent that is training the task.


class HAVE(Message, frozen=True, tag=56):
    """These are all the masks that I can pass on."""

    meaning = "the list of the masks that an agent can pass on"

    incarnation: int
    masks: tuple[Held, ...]


class WANT(Message, frozen=True, tag=57):
    """Send me your mask for this task, if it still beats this performance."""

    meaning = "the request for a listed mask"
    is_request = True

    task: int
    performance: float
    is_training: bool  # Otherwise the asker would carry it for others.


class GIVE(Message, frozen=True, tag=58):
    """Here is the mask, with the right to this many copies. A flooded mask has -1."""

    meaning = "the message that carries a relayed mask"

    task: int
    copies: int
    mask: Mask


class LACK(Message, frozen=True, tag=59):
    """I can no longer give you what I listed."""

    meaning = "the answer to a request for a mask that the carrier can no longer give"

    task: int
