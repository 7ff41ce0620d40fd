"""The stages that every mask passes on its way into an agent: decode, verify, accept, store.

The driver has decoded a mask before the protocol sees it (`learning/codec.py`). The protocol then only says
what it wants with the mask, and the other stages run here, where no override can skip them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from l2d2c_sim.agent.actions import Actions, Admit, Adopt, Evaluate, Train
from l2d2c_sim.agent.protocol import Protocol
from l2d2c_sim.agent.standing import Memory, Standing
from l2d2c_sim.agent.trust import Trust
from l2d2c_sim.agent.wire import masks_in
from l2d2c_sim.core.jobs import Attachment, Mask, Mixture
from l2d2c_sim.core.records import Adopted, Note

# A mask is rejected if it earns less than this part of what its claim is above the floor.
ENOUGH = 0.5


class Intake:
    """A peer's mask can reach the store or the learner only through this."""

    __slots__ = ("_memory", "_protocol", "_standing", "trials", "waiting")

    def __init__(self, standing: Standing, memory: Memory, protocol: Protocol) -> None:
        self._standing, self._memory, self._protocol = standing, memory, protocol
        self.waiting: list[Adopt] = []  # These are admitted, and wait until no job is running.
        self.trials = 0  # So many masks are yet to be played.

    def admit(self, now: int, wish: Adopt | Admit) -> Actions:
        """Verify a mask that claims to be for this task."""
        trust = self._standing.trust
        if trust is None or not trust.doubts(wish.mask):
            return self._pass_on(now, wish, wish.mask)
        provider = wish.mask.handle.agent if wish.provider is None else wish.provider
        if trust.has_rejected(now, provider):
            return []
        return [self._trial(trust, wish.task, wish.mask, partial(self._weigh_claim, trust, wish, provider))]

    def screen(self, task: int, work: Train, start: Callable[[Train], None]) -> Actions:
        """Verify the masks that go into training. `start` gets the work without the poor ones.

        Their claims may be for other tasks, so each only has to do better on this one than the agent does.
        """
        trust = self._standing.trust
        untried = [mask for mask in masks_in(work.inputs) if trust.doubts(mask)] if trust else []
        poor: list[Mask] = []

        def try_next() -> Actions:
            if trust and untried:
                return [self._trial(trust, task, untried[0], compare)]
            start(replace(work, inputs=_without(poor, work.inputs)) if poor else work)
            return []

        def compare(now: int, earned: float) -> Actions:
            mask, own = untried.pop(0), self._standing.claim(task)
            if earned > own:
                return try_next()
            poor.append(mask)
            detail = f"earned {earned:.3g}, and the agent's own {own:.3g}"
            return [Note("reject", task, mask.handle.agent, detail), *try_next()]

        return try_next()

    def settle(self, now: int) -> Iterator[Adopted]:
        """For each task, store the best of the waiting masks that the protocol accepts."""
        standing, by_task = self._standing, dict[int, list[Adopt]]()
        for adoption in self.waiting:
            by_task.setdefault(adoption.task, []).append(adoption)
        self.waiting.clear()
        for task, rivals in by_task.items():
            standing.topic = task
            best_first = sorted(rivals, key=lambda adoption: -adoption.mask.performance)
            accepted = (each for each in best_first if self._protocol.accept(now, task, each.mask))
            if taken := next(accepted, None):
                provider = standing.place.agent if taken.provider is None else taken.provider
                previous = standing.claim(task)
                self._memory.masks.put(task, taken.mask)
                self._memory.untrained.add(task)
                yield Adopted(task, provider, taken.mask, previous)

    def _pass_on(self, now: int, wish: Adopt | Admit, mask: Mask) -> Actions:
        if isinstance(wish, Admit):
            return wish.then(now, mask) or []
        self.waiting.append(Adopt(wish.task, mask, wish.provider))
        return []

    def _trial(self, trust: Trust, task: int, mask: Mask, then: Callable[[int, float], Actions]) -> Evaluate:
        def played(now: int, earned: float) -> Actions:
            self.trials -= 1
            return then(now, earned)

        self.trials += 1
        return Evaluate(task, mask, trust.episodes, played)

    def _weigh_claim(
        self, trust: Trust, wish: Adopt | Admit, provider: int, now: int, earned: float
    ) -> Actions:
        """From here on the mask goes by what it earned."""
        standing, task, claimed = self._standing, wish.task, wish.mask.performance
        tried = standing.make_mask(task, wish.mask.payload, earned, [wish.mask])
        trust.clear(tried)
        floor = standing.place.floors[task]
        if earned >= min(claimed, floor + ENOUGH * (claimed - floor)):
            return self._pass_on(now, wish, tried)
        if isinstance(wish, Adopt) and earned > standing.claim(task):
            self._pass_on(now, wish, tried)  # Its provider has lied, and it is still the best at hand.
        note = Note("reject", task, provider, f"claimed {claimed:.3g}, earned {earned:.3g}")
        if provider == standing.place.agent:  # The agent made it from several, and cannot tell whom to blame.
            return [note]
        trust.reject(now, provider)
        return [note, *(self._protocol.rejected(now, task, provider) or ())]


def _without(poor: list[Mask], value: Any) -> Any:
    """Take these masks out of a job's inputs, and with them any mixture that they leave empty."""

    def stays(item: Any) -> bool:
        return not any(item is mask for mask in poor) and not (isinstance(item, Mixture) and not item.masks)

    if isinstance(value, Struct) and not isinstance(value, Mask | Attachment):  # A message keeps its shape.
        fields = {name: _without(poor, item) for name, item in asdict(value).items()}
        return replace(value, **{name: item if stays(item) else None for name, item in fields.items()})
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if stays(kept := _without(poor, item))}
    if isinstance(value, tuple | list):
        items = [_without(poor, item) for item in value]
        if hasattr(value, "_make"):  # A named tuple keeps its shape.
            return value._make(item if stays(item) else None for item in items)
        return type(value)(filter(stays, items))
    return value
