"""The nodes: actors that never wait, and a central learner with the id after theirs."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import Actions, Attachment, Message, Note, OneNetwork, Outcome, Send, Standing, Train

QUEUED_PER_ACTOR = 2


class TRAJECTORY(Message, frozen=True, tag=34):
    """From an actor: one rollout."""

    trajectory: Attachment
    task: int


class WEIGHTS(Message, frozen=True, tag=35):
    """From the learner: its weights after that rollout."""

    weights: Attachment
    incarnation: int
    version: int


class CentralLearner(OneNetwork):
    """It learns from each trajectory in turn, and answers its actor with the new weights."""

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._queue: deque[tuple[int, TRAJECTORY]] = deque()  # the first is being learnt from
        self._room = 1 + QUEUED_PER_ACTOR * standing.place.scenario.agents.count

    def receive(self, now: int, sender: int, message: TRAJECTORY) -> Actions:
        self._queue.append((sender, message))
        if len(self._queue) > self._room:
            actor, oldest = self._queue[1]
            del self._queue[1]
            return [Note("skipped", oldest.task, actor)]
        return [self._learn()] if len(self._queue) == 1 else []

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        assert outcome.attachment is not None
        actor, standing = self._queue.popleft()[0], self.standing
        answer = Send(WEIGHTS(outcome.attachment, standing.incarnation, standing.iteration), [actor])
        return [answer, self._learn()] if self._queue else [answer]

    def _learn(self) -> Train:
        oldest = self._queue[0][1]
        return Train(
            (oldest.trajectory.content,), "learn", self.learner.settings.update_share, task=oldest.task
        )


class Actor(OneNetwork):
    """It sends each rollout and at once begins the next, with the newest weights that it has."""

    messages = (TRAJECTORY, WEIGHTS)
    server = CentralLearner
    payload_name = "trajectories and weights"

    _newest: WEIGHTS | None = None

    @classmethod
    def run_warnings(cls, plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
        arrived, skipped = summary["messages"]["TRAJECTORY"]["delivered"], summary["events"].get("skipped", 0)
        if 2 * skipped > arrived:
            yield (
                f"The learner skipped most trajectories, {skipped:,} of {arrived:,}, because they came "
                "faster than it learns. Use fewer actors, or a smaller learner.update_share."
            )

    def train(self, now: int, task: int) -> Actions:
        weights = (self._newest.weights.content,) if self._newest else ()
        return [Train(weights, "play_newest", 1 - self.learner.settings.update_share)]

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        assert outcome.attachment is not None
        return [Send(TRAJECTORY(outcome.attachment, task), [self.standing.place.scenario.agents.count])]

    def receive(self, now: int, sender: int, message: WEIGHTS) -> Actions:
        known = self._newest or message
        self._newest = max(known, message, key=lambda weights: (weights.incarnation, weights.version))
        return []
