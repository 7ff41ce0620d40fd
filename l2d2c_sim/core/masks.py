"""Masks as the protocol sees them: a name, a performance and a payload that only the learner can read."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

Encoding = Literal["scores", "half", "bits"]


class Handle(NamedTuple):
    """Who trained a mask, in which of its iterations, and the encoding that it has passed through since."""

    agent: int
    job: int
    encoding: Encoding = "scores"


class Mask(Struct, frozen=True, gc=False):
    """Never changed once made, so agents, transfers and evaluators share one copy."""

    handle: Handle
    performance: float
    payload: Any


class Parcel(Struct, frozen=True, gc=False):
    """A baseline's gradient, weights or trajectory. Like a payload, only the learner can read it."""

    size: int  # in bytes, once encoded
    content: Any
