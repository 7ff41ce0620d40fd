"""A mask's scores as bytes. Every encoding keeps which weights are on, and so keeps the policy."""

import numpy as np

from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.learning.backbone import Backbone, bytes_for
from l2d2c_sim.tasks.table import frozen

_HALF = np.finfo(np.float16)
_FLOATS = {"scores": "<f4", "half": "<f2"}
# Of a new mask's range. Larger scores are slow to flip, so learning stalls; smaller ones flip by noise.
_REBUILT_SIZE = np.float32(0.25)


def encode(scores: np.ndarray, encoding: Encoding) -> bytes:
    if encoding == "bits":
        return np.packbits(scores > 0).tobytes()
    if encoding == "half":
        # A tiny positive score would round to 0 and turn its weight off, and a huge one to infinity.
        lowest = np.where(scores > 0, _HALF.smallest_subnormal, _HALF.min)
        scores = np.clip(scores, lowest, _HALF.max)
    return scores.astype(_FLOATS[encoding], copy=False).tobytes()


def decode(data: bytes, encoding: Encoding, backbone: Backbone) -> np.ndarray:
    expected = bytes_for(backbone.size, encoding)
    if len(data) != expected:
        raise ValueError(f"A mask encoded as '{encoding}' has {expected:,} bytes, not {len(data):,}.")
    if encoding == "bits":
        on = np.unpackbits(np.frombuffer(data, np.uint8), count=backbone.size)
        return frozen((2 * on - np.float32(1)) * _REBUILT_SIZE * backbone.initial_range)
    scores = np.frombuffer(data, _FLOATS[encoding]).astype(np.float32)
    if not np.isfinite(scores).all():
        raise ValueError("The mask holds scores that are not finite numbers.")
    return frozen(scores)
