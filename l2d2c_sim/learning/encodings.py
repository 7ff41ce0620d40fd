"""A mask's scores as bytes. Every encoding keeps which weights are on, and a free deviation exactly."""

import numpy as np

from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.tasks.table import frozen

_BITS_PER_SCORE = {"scores": 32, "half": 16, "int8": 8, "bits": 1}
_HALF = np.finfo(np.float16)
_LEVELS = 127  # on each side of an int8's 0
# This is a part of a new mask's range. Larger scores are slow to flip, and smaller ones flip by noise.
_REBUILT_SIZE = np.float32(0.25)


def encoded_size(backbone: Backbone, encoding: Encoding) -> int:
    return 4 * _exact_count(backbone, encoding) + (backbone.size * _BITS_PER_SCORE[encoding] + 7) // 8


def encode(scores: np.ndarray, encoding: Encoding, backbone: Backbone) -> bytes:
    """The scores in the backbone's order, and after them the float32 numbers that must stay exact."""
    if encoding == "scores":
        return scores.astype("<f4", copy=False).tobytes()
    exact = scores[backbone.free]
    if encoding == "bits":
        coarse = np.packbits(scores > 0)
    elif encoding == "half":
        # A tiny positive score would round to 0 and turn its weight off, and a huge one to infinity.
        coarse = np.clip(scores, np.where(scores > 0, _HALF.smallest_subnormal, _HALF.min), _HALF.max)
        coarse = coarse.astype("<f2")
    else:
        scales = np.array([np.abs(scores[span]).max() / _LEVELS or 1 for span in backbone.spans], np.float32)
        levels = np.rint(scores / backbone.per_score(scales))
        coarse = np.clip(levels, np.where(scores > 0, 1, -_LEVELS), _LEVELS).astype(np.int8)
        exact = np.concatenate([scales, exact])
    return coarse.tobytes() + exact.astype("<f4").tobytes()


def decode(data: bytes, encoding: Encoding, backbone: Backbone) -> np.ndarray:
    if len(data) != (expected := encoded_size(backbone, encoding)):
        raise ValueError(f"A mask encoded as '{encoding}' has {expected:,} bytes, not {len(data):,}.")
    exact = np.frombuffer(data, "<f4", offset=expected - 4 * _exact_count(backbone, encoding))
    if encoding == "bits":
        on = np.unpackbits(np.frombuffer(data, np.uint8), count=backbone.size)
        scores = (2 * on - np.float32(1)) * _REBUILT_SIZE * backbone.initial_range
    elif encoding == "int8":
        scales, exact = np.split(exact, [len(backbone.spans)])
        with np.errstate(over="ignore", invalid="ignore"):  # a peer's scales are judged below
            scores = np.frombuffer(data, np.int8, backbone.size) * backbone.per_score(scales)
    else:
        scores = np.frombuffer(data, "<f2" if encoding == "half" else "<f4", backbone.size).astype(np.float32)
    if len(exact):
        scores[backbone.free] = exact
    if not np.isfinite(scores).all():
        raise ValueError("The mask holds scores that are not finite numbers.")
    return frozen(scores)


def _exact_count(backbone: Backbone, encoding: Encoding) -> int:
    free = backbone.free.stop - backbone.free.start
    return 0 if encoding == "scores" else int(free + len(backbone.spans) * (encoding == "int8"))
