"""One iteration of training, as a request to a learner and its answer."""

from typing import Any

from msgspec import Struct

from l2d2c_sim.core.masks import Mask, Parcel


class Job(Struct, frozen=True, gc=False, kw_only=True):
    """Everything that an iteration's result may depend on."""

    agent: int
    number: int  # the iteration's index in the agent's life
    task: int
    mask: Mask | None  # None: start from a new mask, drawn from `mask_seed`
    state: Any  # from the previous outcome; None at the start of a slot and after a crash
    seed: int  # 64 bits
    mask_seed: int
    practice: int = 0  # earlier iterations of this agent on this task
    adopted: bool = False  # the mask came from a peer, and this agent has not trained it yet
    operation: str = "iterate"  # a baseline may take an iteration in parts
    inputs: tuple[Any, ...] = ()  # Eq. 1's (task, payload) of the other masks; a baseline's parcels' content


class Outcome(Struct, frozen=True, gc=False):
    payload: Any
    performance: float
    state: Any  # for the next job of the slot, which owns it and may change it in place
    statistics: tuple[float, ...] = ()  # as named by the learner's `statistics`
    parcel: Parcel | None = None  # for a baseline's node to send
    composition: str | None = None  # Eq. 1's weights, for the events table
