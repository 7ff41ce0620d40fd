"""Where an agent keeps its masks. Every mask that it trains or adopts ends here."""

from typing import Generic, TypeVar

from l2d2c_sim.learning.learner import Learner

Item = TypeVar("Item")


class MaskStore(dict[int, Item], Generic[Item]):
    """A mask for each task that the agent has met. If its learner has one network, they are all the same."""

    __slots__ = ("_by_use", "capacity", "is_shared")

    def __init__(self, learner: Learner, capacity: int | None = None) -> None:
        self.is_shared = learner.one_network
        self.capacity = capacity
        """This is the most masks that it may hold, or None if there is no limit."""
        self._by_use: dict[int, None] = {}  # The task that was trained or adopted longest ago stands first.

    def key(self, task: int) -> int:
        """Tasks have the same key if one mask serves them both."""
        return 0 if self.is_shared else task

    def serving(self, task: int) -> Item | None:
        """Give the mask that the agent would play on a task, even on one that it has not met."""
        return next(iter(self.values()), None) if self.is_shared else self.get(task)

    def has_room_for(self, task: int) -> bool:
        return self.capacity is None or task in self or len(self) < self.capacity

    def evictable(self, in_training: int | None) -> list[int]:
        """List the tasks whose masks may make room, with the one that was used longest ago first."""
        return [task for task in self._by_use if task != in_training]

    def put(self, task: int, mask: Item) -> None:
        self[task] = mask
        if self.is_shared:
            self.update(dict.fromkeys(self, mask))
        elif self.capacity is not None:
            self._by_use[task] = self._by_use.pop(task, None)

    def drop(self, task: int) -> None:
        self.pop(task, None)
        self._by_use.pop(task, None)
