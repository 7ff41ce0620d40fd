"""The built-in behaviours. docs/methods.md describes them."""

from collections.abc import Iterator, Mapping
from typing import Any

from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import BadSetting, Behaviour, Mask


def _need(plan: Plan, method: str) -> None:
    for kind in map(plan.learner_class_of, plan.adversaries):
        if not kind.has(method):
            problem = f"this needs a learner with the method `{method}`, which {kind.__name__} lacks."
            raise BadSetting("adversaries.behaviour", problem)


class _Boast(Mapping[int, Mask]):
    """A mask for every task, each with the best return."""

    def __init__(self, liar: Behaviour) -> None:
        self._liar, self._bests = liar, liar.standing.place.bests
        self._handle = liar.standing.new_handle()

    def __getitem__(self, task: int) -> Mask:
        held, best = self._liar.held.get(task), self._bests[task]
        assert best is not None
        return Mask(self._handle, best, held.payload if held else self._liar.learner.untrained(task))

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self._bests)))

    def __len__(self) -> int:
        return len(self._bests)


class Inflate(Behaviour):
    """Claims the best return for every task, and serves what it holds, or an untrained mask."""

    @classmethod
    def check(cls, plan: Plan) -> None:
        plan.need_bests("adversaries.behaviour", "an adversary that claims it")
        _need(plan, "untrained")

    def shown(self) -> Mapping[int, Mask]:
        return _Boast(self)


class Withhold(Inflate):
    """Claims the best return for every task, and never sends a mask."""

    sends_masks = False


class Sabotage(Behaviour):
    """Learns and claims honestly, but serves its payload with the signs flipped."""

    @classmethod
    def check(cls, plan: Plan) -> None:
        _need(plan, "from_tensors" if plan.learner_class.learns else "untrained")

    def payload_sent(self, task: int, payload: Any) -> Any:
        if not self.learner.learns:  # A stand-in has no signs, so its mask is just worthless.
            return self.learner.untrained(task)
        return self.learner.from_tensors(
            {name: -each for name, each in self.learner.tensors(payload).items()}
        )
