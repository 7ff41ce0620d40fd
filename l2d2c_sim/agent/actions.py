"""What a protocol can ask of its own agent. `Send` and `SetTimer` go on to the driver."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from l2d2c_sim.core.jobs import Mask, Outcome
from l2d2c_sim.core.node import Action

Actions = list["Action | Adopt | Admit | Forget | Train | Evaluate | Distil"]
"""A protocol's hooks return such a list."""


class Adopt(Struct, frozen=True, gc=False):
    """Take this mask for the task once no job is running, if it is admitted and `accept` then agrees.

    Of several that wait for one task, the best that is accepted is taken.
    """

    task: int
    mask: Mask
    provider: int | None = None  # By default this is the agent itself.


class Admit(Struct, frozen=True, gc=False):
    """Call `then(now, mask)` if a peer's mask passes verification, or at once if there is none.

    A protocol that combines masks needs this to leave out the bad ones. An `Adopt` does it by itself. For a
    mask over another backbone `then` gets what was distilled from it, and without `distil` is not called.
    """

    task: int
    mask: Mask
    provider: int
    then: Callable[[int, Mask], Any]


class Forget(Struct, frozen=True, gc=False):
    """Drop the agent's mask for this task, if it has one. One in training goes when its job ends."""

    task: int


class Train(Struct, frozen=True, gc=False):
    """Train the current iteration, once the jobs before this one are done. The job gets `inputs`.

    With `then` it is only a part of the iteration, which takes this `share` of its time and hands its outcome
    to `then(now, outcome)`. A server has no curriculum, and names the `task`.
    """

    inputs: tuple[Any, ...] = ()
    operation: str = "iterate"
    share: float = 1.0
    then: Callable[[int, Outcome], Any] | None = None
    task: int | None = None


class Evaluate(Struct, frozen=True, gc=False):
    """Play a mask between two iterations, and call `then(now, mean_return)`. Its steps take time."""

    task: int
    mask: Mask
    episodes: int
    then: Callable[[int, float], Any]


class Distil(Struct, frozen=True, gc=False):
    """Only the intake asks for this. It is learning from a teacher, which then calls `then(now, outcome)`."""

    task: int
    teacher: Mask
    iterations: int
    then: Callable[[int, Outcome], Any]
