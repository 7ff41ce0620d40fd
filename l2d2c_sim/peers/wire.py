"""Messages as bytes: a 4-byte big-endian length, then a MessagePack array that starts with the kind's tag.

An MTR's mask is the array [handle, performance, encoded bytes].
"""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from msgspec import DecodeError, msgpack, structs

from l2d2c_sim.core.masks import Handle, Mask
from l2d2c_sim.peers.messages import MTR, Message
from l2d2c_sim.peers.parcels import Bulk

PREFIX_BYTES = 4

_encode = msgpack.Encoder().encode


def frame(message: Message, mask_bytes: bytes = b"") -> bytes:
    """The whole frame. An MTR's payload is opaque here, so the caller encodes it."""
    if isinstance(message, MTR):
        mask = message.mask
        tag = MTR.__struct_config__.tag
        body = _encode((tag, message.request, message.task, (mask.handle, mask.performance, mask_bytes)))
    elif isinstance(message, Bulk):
        body = _encode((message.__struct_config__.tag, mask_bytes, *structs.astuple(message)[1:]))
    else:
        body = _encode(message)
    return len(body).to_bytes(PREFIX_BYTES, "big") + body


def mask_frame_size(bare_frame: bytes, mask_size: int) -> int:
    """The size of an MTR's frame, from the frame without its mask, so that a simulation copies nothing."""
    longer_length_field = 0 if mask_size < 2**8 else 1 if mask_size < 2**16 else 3
    return len(bare_frame) + longer_length_field + mask_size


class _Transfer(Message, frozen=True, tag=MTR.__struct_config__.tag):
    request: int
    task: int
    mask: tuple[Handle, float, bytes]


class Decoder:
    """Reads messages of the given kinds. It checks their form, and not whether their numbers make sense."""

    def __init__(self, kinds: Iterable[type[Message]]) -> None:
        self._decode = msgpack.Decoder(reduce(or_, (_Transfer if k is MTR else k for k in kinds))).decode

    def decode(self, body: bytes) -> Message:
        """A frame without its length. An MTR's payload stays encoded. Raises ValueError on anything else."""
        try:
            message = self._decode(body)
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(f"this is no message: {error}") from None
        if isinstance(message, _Transfer):
            return MTR(message.request, message.task, Mask(*message.mask))
        return message
