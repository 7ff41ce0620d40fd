"""Messages as bytes: a 4-byte big-endian length, then a MessagePack array that starts with the kind's tag.

A mask, wherever it stands in a message, is the array [handle, performance, encoded payload].
"""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from operator import or_
from typing import Any, get_args, get_type_hints

from msgspec import DecodeError, Struct, msgpack, structs

from l2d2c_sim.agent.messages import MaskPart, Message
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Attachment, Mask

PREFIX_BYTES = 4

_encode = msgpack.Encoder().encode


@cache
def field_types(kind: type) -> frozenset[Any]:
    """The innermost types that a kind of message declares, however they are nested."""
    found: set[Any] = set()
    waiting: list[Any] = [kind]
    for each in waiting:  # The list grows as it is walked.
        if get_args(each):
            waiting += get_args(each)
        elif (isinstance(each, type) or each is Any) and each not in found:
            found.add(each)
            if isinstance(each, type) and issubclass(each, Struct) and each not in (Mask, Attachment):
                waiting += get_type_hints(each).values()
    return frozenset(found)


@cache
def carries_masks(kind: type) -> bool:
    """A kind that declares masks, parts or attachments travels as a transfer, and counts as mask bytes."""
    return not field_types(kind).isdisjoint((Mask, MaskPart, Attachment))


@cache
def may_hold_masks(kind: type) -> bool:
    """A field whose type is left open may hold one too."""
    return not field_types(kind).isdisjoint((Mask, MaskPart, Any, object, tuple, list, dict))


def masks_in(value: Any) -> list[Mask]:
    found: list[Any] = []
    map_masks(value, found.append)
    return [item for item in found if isinstance(item, Mask)]


def map_masks(value: Any, change: Callable[[Any], Any]) -> Any:
    """Copy a message, in which each mask and attachment has been through `change`."""
    if isinstance(value, Mask | Attachment):
        return change(value)
    if isinstance(value, Struct):
        fields = value.__struct_fields__
        return structs.replace(value, **{name: map_masks(getattr(value, name), change) for name in fields})
    if isinstance(value, dict):
        return {key: map_masks(item, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map_masks(item, change) for item in value)
    return value


def frame(message: Message) -> bytes:
    """Give the whole frame of a message whose masks' payloads are bytes."""
    try:
        body = _encode(message)
    except TypeError as error:
        problem = f"{error}. Its fields may hold numbers, text, bytes, masks, and tuples or dicts of those"
        raise RunFailed(f"a {type(message).__name__} cannot be sent: {problem}.") from None
    return len(body).to_bytes(PREFIX_BYTES, "big") + body


def measure(message: Message, size_of: Callable[[Mask], int]) -> tuple[bytes, int, bool]:
    """Give the frame without its payloads, its real size, and whether it has masks. No payload is copied."""
    if not (may_hold_masks(type(message)) or carries_masks(type(message))):
        data = frame(message)
        return data, len(data), False
    sizes = []

    def empty(item: Mask | Attachment) -> Any:
        sizes.append(size_of(item) if isinstance(item, Mask) else item.size)
        return Mask(item.handle, item.performance, b"") if isinstance(item, Mask) else b""

    data = frame(map_masks(message, empty))
    longer_length_fields = sum(0 if size < 2**8 else 1 if size < 2**16 else 3 for size in sizes)
    return data, len(data) + sum(sizes) + longer_length_fields, bool(sizes) or carries_masks(type(message))


class Decoder:
    """Reads messages of the given kinds. It checks their form, and not whether their numbers make sense."""

    def __init__(self, kinds: Iterable[type[Message]]) -> None:
        self._decode = msgpack.Decoder(reduce(or_, kinds)).decode

    def decode(self, body: bytes) -> Message:
        """Read a frame without its length, or raise ValueError. Payloads stay encoded."""
        try:
            message: Message = self._decode(body)
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(f"this is no message: {error}") from None
        return message
