"""Messages as bytes: a 4-byte big-endian length, then a MessagePack array that starts with the kind's tag.

An MTR's mask is the array [handle, performance, encoded bytes].
"""

from msgspec import msgpack

from l2d2c_sim.protocol.messages import MTR, Message

PREFIX_BYTES = 4

_encode = msgpack.Encoder().encode


def frame(message: Message, mask_bytes: bytes = b"") -> bytes:
    """The whole frame. An MTR's payload is opaque here, so the caller encodes it."""
    if isinstance(message, MTR):
        mask = message.mask
        tag = MTR.__struct_config__.tag
        body = _encode((tag, message.request, message.task, (mask.handle, mask.performance, mask_bytes)))
    else:
        body = _encode(message)
    return len(body).to_bytes(PREFIX_BYTES, "big") + body


def mask_frame_size(bare_frame: bytes, mask_size: int) -> int:
    """The size of an MTR's frame, from the frame without its mask, so that a simulation copies nothing."""
    longer_length_field = 0 if mask_size < 2**8 else 1 if mask_size < 2**16 else 3
    return len(bare_frame) + longer_length_field + mask_size
