"""Faults that drop one chosen message."""

from collections.abc import Sequence

from l2d2c_sim.scenario.faults import Fault


class Drops:
    """Counts matching messages until each `drop` fault has had its own."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        self._faults = faults
        # For each fault that has not fired, by its index: how many more messages must match.
        self.waiting = {index: fault.drop.nth for index, fault in enumerate(faults) if fault.drop}
        self.fired: dict[int, int] = {}  # and when

    def take(self, now: int, kind: str, sender: int, receiver: int) -> bool:
        """Count a message that is being sent, and say whether it is dropped."""
        dropped = False
        for index in list(self.waiting):
            fault = self._faults[index]
            drop = fault.drop
            assert drop is not None
            ends_match = drop.sender in (None, sender) and drop.receiver in (None, receiver)
            if ends_match and (drop.kind or kind).upper() == kind.upper() and now >= (fault.at or 0):
                self.waiting[index] -= 1
                if not self.waiting[index]:
                    del self.waiting[index]
                    self.fired[index] = now
                    dropped = True
        return dropped
