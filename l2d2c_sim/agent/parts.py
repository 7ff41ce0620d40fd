"""A mask in parts, so that a transfer that is cut can go on where it stopped."""

from collections.abc import Iterable

import numpy as np

from l2d2c_sim.agent.messages import MaskPart
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.learning.codec import MaskCodec


def split(standing: Standing, mask: Mask, size: int) -> list[MaskPart]:
    """The parts hold the mask's real bytes on the wire, so encodings and adversaries act as on any other."""
    if size < 1:
        raise ValueError(f"a part must have 1 byte or more, not {size}")
    sent = MaskCodec(standing.learners).encode(standing.forge(mask) if standing.forge else mask)
    starts = range(0, len(sent.payload) or 1, size)
    return [
        MaskPart(sent.handle, sent.performance, index, len(starts), sent.payload[start : start + size])
        for index, start in enumerate(starts)
    ]


def join(standing: Standing, parts: Iterable[MaskPart]) -> Mask | None:
    parts = list(parts)
    if not parts:
        return None
    last = parts[-1]
    own = {part.index: part.data for part in parts if (part.handle, part.count) == (last.handle, last.count)}
    if len(own) != last.count or not all(0 <= index < last.count for index in own):
        return None
    data = b"".join(own[index] for index in range(last.count))
    try:
        mask = MaskCodec(standing.learners).decode(Mask(last.handle, last.performance, data))
        tensors = standing.learners.reader_of(mask.handle).tensors(mask.payload).values()
    except Exception:  # No bytes of a peer's may stop an agent, whatever a user's codec raises.
        return None
    standing.note_arrival(mask)
    return mask if all(np.isfinite(tensor).all() for tensor in tensors) else None
