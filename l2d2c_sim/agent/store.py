"""Where an agent keeps its masks. Every mask that it trains or adopts ends here."""

from typing import Generic, TypeVar

from l2d2c_sim.learning.learner import Learner

Item = TypeVar("Item")


class MaskStore(dict[int, Item], Generic[Item]):
    """A mask for each task that the agent has met. If its learner has one network, they are all the same."""

    __slots__ = ("is_shared",)

    def __init__(self, learner: Learner) -> None:
        self.is_shared = learner.one_network

    def key(self, task: int) -> int:
        """Tasks have the same key if one mask serves them both."""
        return 0 if self.is_shared else task

    def serving(self, task: int) -> Item | None:
        """Give the mask that the agent would play on a task, even on one that it has not met."""
        return next(iter(self.values()), None) if self.is_shared else self.get(task)

    def put(self, task: int, mask: Item) -> None:
        self[task] = mask
        if self.is_shared:
            self.update(dict.fromkeys(self, mask))
