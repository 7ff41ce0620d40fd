"""A DD-PPO worker: after each minibatch it sends its gradient to the others, and waits for theirs."""

from collections import Counter, defaultdict
from typing import Any

from l2d2c_sim.core.jobs import Outcome
from l2d2c_sim.core.masks import Parcel
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import Note
from l2d2c_sim.methods.ppo.protocol import Trainee
from l2d2c_sim.peers.agent import Memory
from l2d2c_sim.peers.messages import ALIVE, BYE
from l2d2c_sim.peers.parcels import GRADIENT, RESEND
from l2d2c_sim.plan.plan import Plan

REMINDERS = 3


class Worker(Trainee):
    """One that has missed a step has other weights, so it is never taken back, and goes on alone."""

    def __init__(self, plan: Plan, agent: int, memory: Memory) -> None:
        super().__init__(plan, agent, memory)
        self._group = (
            []
            if memory.incarnation
            else [peer for peer in range(plan.scenario.agents.count) if peer != agent]
        )
        self._patience = plan.scenario.protocol.transfer_timeout
        self._rounds = self._settings.epochs * self._settings.minibatches
        self._round = 0
        self._gradients: dict[int, dict[int, Parcel]] = defaultdict(dict)  # by round, then worker
        self._waiting_since: int | None = None
        self._timer_is_set = False
        self._unanswered: Counter[int] = Counter()

    def job_done(self, now: int, outcome: Outcome) -> list[Action]:
        if outcome.payload is not None:
            return super().job_done(now, outcome)
        self._state = outcome.state
        if outcome.parcel is None:
            return [self._compute("differentiate", self._settings.update_share / self._rounds)]
        self._gradients[self._round][self._id] = outcome.parcel
        self._waiting_since = now
        return [Send(GRADIENT(outcome.parcel, self._round), [*self._group]), *self._go_on(now)]

    def receive(self, now: int, sender: int, message: Any) -> list[Action]:
        if isinstance(message, BYE):
            return self._give_up(now, sender, "goodbye")
        if sender not in self._group:
            return [Send(BYE(), [sender])]
        self._unanswered.pop(sender, None)
        if isinstance(message, RESEND):
            own = self._gradients.get(message.round, {}).get(self._id)
            return [Send(GRADIENT(own, message.round) if own else ALIVE(), [sender])]
        if isinstance(message, GRADIENT) and message.round >= self._round:
            self._gradients[message.round][sender] = message.parcel
        return self._go_on(now)

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        if tag == ("train",):
            return super().timer(now, tag)
        self._timer_is_set = False
        actions: list[Action] = []
        if self._waiting_since is not None and now - self._waiting_since >= self._patience:
            self._waiting_since = now
            for peer in self._missing():
                self._unanswered[peer] += 1
                is_silent = self._unanswered[peer] > REMINDERS
                actions += (
                    self._give_up(now, peer, "silent") if is_silent else [Send(RESEND(self._round), [peer])]
                )
        return actions + self._go_on(now)

    def refused(self, now: int, receiver: int, message: Any) -> list[Action]:
        return self._give_up(now, receiver, "refused")

    def stop(self, now: int) -> list[Action]:
        return [Send(BYE(), self._group)]

    def _begin_iteration(self) -> list[Action]:
        return [self._compute("roll_out", 1 - self._settings.update_share)]

    def _missing(self) -> list[int]:
        return [peer for peer in self._group if peer not in self._gradients[self._round]]

    def _give_up(self, now: int, peer: int, reason: str) -> list[Action]:
        if peer not in self._group:
            return []
        self._group.remove(peer)
        return [Note("offline", peer=peer, detail=reason), *self._go_on(now)]

    def _go_on(self, now: int) -> list[Action]:
        if self._waiting_since is None:
            return []
        if self._missing():
            was_set, self._timer_is_set = self._timer_is_set, True
            return [] if was_set else [SetTimer(self._waiting_since + self._patience - now, ("remind",))]
        gradients = tuple(parcel.content for _, parcel in sorted(self._gradients[self._round].items()))
        self._gradients.pop(self._round - 1, None)  # no peer can be more than one round behind
        self._round, self._waiting_since = self._round + 1, None
        if self._round % self._rounds:
            return [self._compute("differentiate", self._settings.update_share / self._rounds, gradients)]
        return [self._compute("finish", 0, gradients)]
