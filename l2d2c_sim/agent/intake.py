"""The stages that every mask passes on its way into an agent: decode, verify, distil, accept, store.

The driver has decoded a mask before the protocol sees it (`learning/codec.py`). The protocol then only says
what it wants with the mask, and the other stages run here, where no override can skip them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from l2d2c_sim.agent.actions import Actions, Admit, Adopt, Distil, Evaluate, Train
from l2d2c_sim.agent.protocol import Protocol
from l2d2c_sim.agent.standing import Memory, Standing
from l2d2c_sim.agent.trust import Trust
from l2d2c_sim.core.jobs import Attachment, Mask, Mixture, Outcome
from l2d2c_sim.core.records import Adopted, Made, Note

# A mask is rejected if it earns less than this part of what its claim is above the floor.
ENOUGH = 0.5

_LEFT_OUT = object()


class Intake:
    """A peer's mask can reach the store or the learner only through this."""

    __slots__ = ("_memory", "_protocol", "_standing", "teachers", "trials", "waiting")

    def __init__(self, standing: Standing, memory: Memory, protocol: Protocol) -> None:
        self._standing, self._memory, self._protocol = standing, memory, protocol
        self.waiting: list[Adopt] = []  # These are admitted, and wait until no job is running.
        self.teachers: list[Adopt] = []  # These are over other backbones, and wait for all other work.
        self.trials = 0  # So many masks are yet to be played or distilled.

    def admit(self, now: int, wish: Adopt | Admit) -> Actions:
        """Verify a mask that claims to be for this task."""
        standing, trust = self._standing, self._standing.trust
        if standing.origins and (origin := standing.true_origin(wish.mask.payload, [wish.mask])):
            wish = replace(wish, mask=origin)
        provider = _provider_of(wish)
        if not self._can_use(wish.mask):
            return [Note("unusable", wish.task, provider)]
        if trust is None or not trust.doubts(wish.mask):
            return self._pass_on(now, wish, wish.mask)
        if trust.has_rejected(now, provider):
            return []
        return [self._trial(trust, wish.task, wish.mask, partial(self._weigh_claim, trust, wish, provider))]

    def screen(self, task: int, work: Train, start: Callable[[Train], None]) -> Actions:
        """Verify and distil the masks that go into training. `start` gets the work without the poor ones.

        Their claims may be for other tasks, so each only has to do better on this one than the agent does.
        """
        standing, trust = self._standing, self._standing.trust
        if not (trust or standing.place.fleet.is_unlike):
            start(work)
            return []
        found: dict[int, Mask] = {}  # A name proves nothing, so they are told apart by identity.
        self._with_masks(work.inputs, lambda mask, given: found.setdefault(_identity(mask, given), mask))
        waiting, instead = list(found.values()), dict[int, Mask | None]()

        def go_on() -> Actions:
            if not waiting:
                start(replace(work, inputs=self._with_masks(work.inputs, exchanged)) if instead else work)
                return []
            mask = waiting.pop(0)
            if not self._can_use(mask):
                return leave_out(mask, Note("unusable", task, mask.handle.agent))
            if trust and trust.doubts(mask):
                return [self._trial(trust, task, mask, partial(compare, mask))]
            return make_fit(mask)

        def compare(mask: Mask, now: int, earned: float) -> Actions:
            if earned > (own := standing.claim(task)):
                return make_fit(mask)
            detail = f"earned {earned:.3g}, and the agent's own {own:.3g}"
            return leave_out(mask, Note("reject", task, mask.handle.agent, detail))

        def leave_out(mask: Mask, why: Note) -> Actions:
            instead[id(mask)] = None
            return [why, *go_on()]

        def make_fit(mask: Mask) -> Actions:
            def taught(now: int, student: Mask) -> Actions:
                instead[id(mask)] = student
                return go_on()

            return go_on() if standing.fits(mask) else [self._lesson(task, mask, mask.handle.agent, taught)]

        def exchanged(mask: Mask, given: Any) -> Any:
            if (key := id(found[_identity(mask, given)])) not in instead:
                return given
            if (student := instead[key]) and isinstance(given, Mask):
                return student
            return student.payload if student and given is mask.payload else _LEFT_OUT

        return go_on()

    def next_lesson(self) -> Actions:
        """Distil the best teacher, unless the agent has meanwhile come by a mask that is about as good."""
        standing = self._standing
        self.teachers.sort(key=lambda wish: -wish.mask.performance)
        wish = self.teachers.pop(0)
        task, provider = wish.task, _provider_of(wish)
        if standing.promise_of_teacher(task, wish.mask.performance) <= standing.claim(task):
            return []

        def taught(now: int, student: Mask) -> Actions:
            if standing.beats(student.performance, standing.claim(task), task):
                self.waiting.append(Adopt(task, student, provider))
            return []

        return [self._lesson(task, wish.mask, provider, taught)]

    def settle(
        self, now: int, in_training: int | None, store: Callable[[int, int, Mask], None]
    ) -> Iterator[Adopted]:
        """For each task, `store` the best of the waiting masks that the protocol accepts."""
        standing, by_task = self._standing, dict[int, list[Adopt]]()
        for adoption in self.waiting:
            by_task.setdefault(adoption.task, []).append(adoption)
        self.waiting.clear()
        for task, rivals in by_task.items():
            if not (standing.store.has_room_for(task) or standing.store.evictable(in_training)):
                continue  # The only room is that of the mask in training.
            standing.topic = task
            best_first = sorted(rivals, key=lambda adoption: -adoption.mask.performance)
            accepted = (each for each in best_first if self._protocol.accept(now, task, each.mask))
            if taken := next(accepted, None):
                provider = standing.place.agent if taken.provider is None else taken.provider
                previous = standing.claim(task)
                store(now, task, taken.mask)
                self._memory.untrained.add(task)
                yield Adopted(task, provider, taken.mask, previous)

    def _can_use(self, mask: Mask) -> bool:
        standing = self._standing
        backbone = standing.place.fleet.under(mask.handle)
        is_teacher = standing.distil is not None and backbone < len(standing.place.fleet.backbones)
        return backbone == standing.backbone or is_teacher

    def _pass_on(self, now: int, wish: Adopt | Admit, mask: Mask) -> Actions:
        fits = self._standing.fits(mask)
        if isinstance(wish, Adopt):
            (self.waiting if fits else self.teachers).append(Adopt(wish.task, mask, wish.provider))
            return []

        def hand_over(now: int, usable: Mask) -> Actions:
            return wish.then(now, usable) or []

        return hand_over(now, mask) if fits else [self._lesson(wish.task, mask, wish.provider, hand_over)]

    def _lesson(
        self, task: int, teacher: Mask, provider: int, then: Callable[[int, Mask], Actions]
    ) -> Distil:
        """The student claims what it has earned itself."""
        standing = self._standing

        def distilled(now: int, outcome: Outcome) -> Actions:
            self.trials -= 1
            if not standing.beats(outcome.performance, standing.claim(task), task):
                standing.note_shortfall(task, teacher)
            student = outcome.as_mask(standing.new_handle())
            standing.made.append(Made(task, student.handle, student.performance, (teacher.handle,), provider))
            return then(now, student)

        assert standing.distil
        self.trials += 1
        return Distil(task, teacher, standing.distil.iterations, distilled)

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

    def _with_masks(self, value: Any, change: Callable[[Mask, Any], Any]) -> Any:
        """Copy a job's inputs, with `change(mask, item)` for each mask and for each bare payload of a peer's.

        What is left out takes with it any mixture that it leaves empty.
        """
        origins = self._standing.origins
        if isinstance(value, Mask):
            origin = self._standing.true_origin(value.payload, [value]) if origins else None
            return change(origin or value, value)
        if origins and (origin := origins.mask_of(value)):
            return change(origin, value)

        def changed(item: Any) -> Any:
            item = self._with_masks(item, change)
            return _LEFT_OUT if isinstance(item, Mixture) and not item.masks else item

        def or_none(item: Any) -> Any:
            return None if (item := changed(item)) is _LEFT_OUT else item

        if isinstance(value, Struct) and not isinstance(value, Attachment):  # A message keeps its shape.
            return replace(value, **{name: or_none(item) for name, item in asdict(value).items()})
        if isinstance(value, dict):
            return {key: kept for key, item in value.items() if (kept := changed(item)) is not _LEFT_OUT}
        if isinstance(value, tuple | list):
            if hasattr(value, "_make"):  # A named tuple keeps its shape.
                return value._make(map(or_none, value))
            return type(value)(kept for item in value if (kept := changed(item)) is not _LEFT_OUT)
        return value


def _identity(mask: Mask, given: Any) -> int:
    return id(given if isinstance(given, Mask) else mask.payload)


def _provider_of(wish: Adopt | Admit) -> int:
    return wish.mask.handle.agent if wish.provider is None else wish.provider
