"""A DD-PPO worker: after each minibatch it sends its gradient to the others, and waits for theirs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import (
    ALIVE,
    BYE,
    Actions,
    Attachment,
    Message,
    Note,
    OneNetwork,
    Outcome,
    RequestSettings,
    Send,
    SetTimer,
    Standing,
    Train,
)

REMINDERS = 3


class GRADIENT(Message, frozen=True, tag=32):
    """My gradient for one minibatch."""

    gradient: Attachment
    round: int  # minibatches since the run began


class RESEND(Message, frozen=True, tag=33):
    """I am still waiting for your gradient."""

    round: int


class Worker(OneNetwork):
    """One that has missed a step has other weights, so it is never taken back, and goes on alone."""

    messages = (GRADIENT, RESEND)
    Settings = RequestSettings
    payload_name = "gradients"

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._id, learner = standing.place.agent, self.learner.settings
        agents = () if standing.incarnation else range(standing.place.scenario.agents.count)
        self._group = [peer for peer in agents if peer != self._id]
        self._patience = self.settings.transfer_timeout
        self._rounds, self._update_share = learner.epochs * learner.minibatches, learner.update_share
        self._round = 0
        self._gradients: dict[int, dict[int, Attachment]] = defaultdict(dict)  # by round, then worker
        self._waiting_since: int | None = None
        self._timer_is_set = False
        self._unanswered: Counter[int] = Counter()

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        learner: Any = plan.scenario.learner
        return int(plan.iterations * learner.epochs * learner.minibatches * (plan.scenario.agents.count - 1))

    @classmethod
    def run_warnings(cls, plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
        agents, given_up = summary["agents"], summary["events"].get("offline", 0)
        if 2 * given_up > agents * (agents - 1):
            yield (
                f"The workers mostly trained apart: in {given_up:,} of {agents * (agents - 1):,} cases one "
                "gave up on another, which was down, out of reach or silent for too long. It is never taken "
                "back. The `offline` events say when and why."
            )

    def train(self, now: int, task: int) -> Actions:
        return [Train((), "roll_out", 1 - self._update_share, lambda now, outcome: self._differentiate(()))]

    def _differentiate(self, gradients: tuple[Any, ...]) -> Actions:
        return [Train(gradients, "differentiate", self._update_share / self._rounds, self._share)]

    def _share(self, now: int, outcome: Outcome) -> Actions:
        assert outcome.attachment is not None
        self._gradients[self._round][self._id] = outcome.attachment
        self._waiting_since = now
        return [Send(GRADIENT(outcome.attachment, self._round), [*self._group]), *self._go_on(now)]

    def receive(self, now: int, sender: int, message: Any) -> Actions:
        if isinstance(message, BYE):
            return self._give_up(now, sender, "goodbye")
        if sender not in self._group:
            return [Send(BYE(), [sender])]
        self._unanswered.pop(sender, None)
        if isinstance(message, RESEND):
            own = self._gradients.get(message.round, {}).get(self._id)
            return [Send(GRADIENT(own, message.round) if own else ALIVE(), [sender])]
        if isinstance(message, GRADIENT) and message.round >= self._round:
            self._gradients[message.round][sender] = message.gradient
        return self._go_on(now)

    def _remind(self, now: int) -> Actions:
        self._timer_is_set = False
        actions: Actions = []
        if self._waiting_since is not None and now - self._waiting_since >= self._patience:
            self._waiting_since = now
            for peer in self._missing():
                self._unanswered[peer] += 1
                is_silent = self._unanswered[peer] > REMINDERS
                actions += (
                    self._give_up(now, peer, "silent") if is_silent else [Send(RESEND(self._round), [peer])]
                )
        return actions + self._go_on(now)

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        return self._give_up(now, receiver, "refused")

    def stop(self, now: int) -> Actions:
        return [Send(BYE(), self._group)]

    def _missing(self) -> list[int]:
        return [peer for peer in self._group if peer not in self._gradients[self._round]]

    def _give_up(self, now: int, peer: int, reason: str) -> Actions:
        if peer not in self._group:
            return []
        self._group.remove(peer)
        return [Note("offline", peer=peer, detail=reason), *self._go_on(now)]

    def _go_on(self, now: int) -> Actions:
        if self._waiting_since is None:
            return []
        if self._missing():
            was_set, self._timer_is_set = self._timer_is_set, True
            return [] if was_set else [SetTimer(self._waiting_since + self._patience - now, self._remind)]
        gradients = tuple(each.content for _, each in sorted(self._gradients[self._round].items()))
        self._gradients.pop(self._round - 1, None)  # no peer can be more than one round behind
        self._round, self._waiting_since = self._round + 1, None
        return (
            self._differentiate(gradients) if self._round % self._rounds else [Train(gradients, "finish", 0)]
        )
