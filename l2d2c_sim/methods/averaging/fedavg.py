"""FedAvg (McMahan et al., 2017): agents send a server what they trained, and go on from its aggregate."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from l2d2c_sim.methods.averaging.rounds import Averaging, RoundSettings
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import (
    ALIVE,
    SECOND,
    Actions,
    Adopt,
    AnyCase,
    BadSetting,
    Mask,
    Message,
    Note,
    Outcome,
    Period,
    Probability,
    RequestSettings,
    Send,
    SetTimer,
    Standing,
    Train,
)

_TRIM = 0.25


class UPDATE(Message, frozen=True, tag=40):
    """To the server: what I have trained in this round, by task."""

    meaning = "what an agent trained in a round, sent to the server"
    is_request = True

    iteration: int  # how many I have done, by which I know the answer
    task: int  # the one that I train next
    masks: dict[int, Mask]
    is_last: bool


class LOOKUP(Message, frozen=True, tag=41):
    """To the server, within a round: I have come to this task, or have just come up."""

    meaning = "a request to the server for its latest average"
    is_request = True

    iteration: int
    task: int


class AGGREGATE(Message, frozen=True, tag=42):
    """From the server: go on from these, by task."""

    meaning = "the server’s average, sent to an agent"

    iteration: int
    masks: dict[int, Mask]


class FedAvgSettings(RoundSettings, RequestSettings):
    """The keys of `protocol`. docs/keys.md lists them."""

    aggregate: Annotated[Literal["mean", "median", "trimmed_mean"], AnyCase] = "mean"
    trim: Annotated[Probability, Field(lt=0.5)] = _TRIM  # the share that is left out at each end
    deadline: Period = 60 * SECOND

    @model_validator(mode="after")
    def _trims(self) -> Self:
        if self.trim != _TRIM and self.aggregate != "trimmed_mean":
            raise BadSetting("trim", "this is for aggregate: trimmed_mean.")
        return self

    def leaves_none_out(self, updates: int) -> bool:
        """Say whether a robust rule is only the mean of so few updates."""
        if self.aggregate == "median":
            return updates <= 2
        return self.aggregate == "trimmed_mean" and int(self.trim * updates) == 0


def trimmed_mean(stack: np.ndarray, axis: int, trim: float) -> Any:
    cut = int(trim * len(stack))
    return np.sort(stack, axis)[cut : len(stack) - cut].mean(axis)


def _are_tasks(masks: dict[int, Mask], standing: Standing) -> bool:
    """In a live run the keys are a peer's word."""
    return all(0 <= task < len(standing.place.floors) for task in masks)


class Server(Averaging):
    """Closes a round when all have reported, or `deadline` after the first did, and keeps the results."""

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        rules: dict[str, Any] = {"mean": np.mean, "median": np.median}
        self._reduce = rules.get(self.settings.aggregate) or partial(trimmed_mean, trim=self.settings.trim)
        self._updates: dict[int, UPDATE] = {}  # by agent
        self._finished: set[int] = set()
        self._round = 0

    def receive(self, now: int, sender: int, message: Message) -> Actions:
        if isinstance(message, LOOKUP):
            stored = self._stored(sender, self.key(message.task))
            return [Send(AGGREGATE(message.iteration, {message.task: stored} if stored else {}), [sender])]
        if not (isinstance(message, UPDATE) and message.masks and _are_tasks(message.masks, self.standing)):
            return []
        deadline = SetTimer(self.settings.deadline, partial(self._close, self._round))
        actions: Actions = [] if self._updates else [deadline]
        self._updates[sender] = message
        if message.is_last:
            self._finished.add(sender)
        return actions + self.peers_changed(now)

    def peers_changed(self, now: int) -> Actions:
        return self._close(self._round, now) if self._updates and not self._silent() else []

    def _stored(self, agent: int, key: int) -> Mask | None:
        """The store holds only masks over the server's own backbone, so it keeps the others as bytes."""
        standing = self.standing
        if standing.is_alike(agent):
            return standing.store.serving(key)
        if (kept := standing.kept.get(f"{standing.place.fleet.backbone_of[agent]} {key}")) is None:
            return None
        handle, performance, data = kept
        return Mask(handle, performance, standing.learners.reader_of(handle).decode(data, "scores"))

    def _silent(self) -> list[int]:
        online = self.standing.members.online()
        return [agent for agent in online if agent not in self._updates and agent not in self._finished]

    def _close(self, number: int, now: int) -> Actions:
        if number != self._round:
            return []
        # One that is down refuses this, and is then not waited for again.
        actions: Actions = [Send(ALIVE(), self._silent())]
        updates, self._updates, self._round = sorted(self._updates.items()), {}, number + 1
        fleet = self.standing.place.fleet
        reported: dict[tuple[int, int], list[Mask]] = {}  # by backbone and key
        for _, update in updates:
            for task, mask in update.masks.items():
                reported.setdefault((fleet.under(mask.handle), self.key(task)), []).append(mask)
        fresh = {pair: self.combine(pair[1], masks, self._reduce) for pair, masks in reported.items()}
        for (backbone, key), mask in fresh.items():
            if backbone == self.standing.backbone:
                actions.append(Adopt(key, mask))
            else:
                data = self.standing.learners.reader_of(mask.handle).encode(mask.payload, "scores")
                self.standing.kept[f"{backbone} {key}"] = mask.handle, mask.performance, bytes(data)
        actions += [
            Note("unprotected", task, detail=f"updates: {len(masks)}")
            for (_, task), masks in reported.items()
            if self.settings.leaves_none_out(len(masks))
        ]
        for agent, update in updates:
            wanted = {self.key(task): task for task in (*update.masks, update.task)}
            masks = {
                task: known
                for key, task in wanted.items()
                if (known := fresh.get((fleet.backbone_of[agent], key)) or self._stored(agent, key))
            }
            actions.append(Send(AGGREGATE(update.iteration, masks), [agent]))
        return actions


class FedAvg(Averaging):
    """An agent waits for the server after each round. If no answer comes, it goes on from its own payload."""

    Settings = FedAvgSettings
    messages = (UPDATE, LOOKUP, AGGREGATE)
    server = Server
    passes_over = False  # The server is the only provider.

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._awaited: int | None = None  # the iteration of the open question
        self._task: int | None = None

    @property
    def is_waiting(self) -> bool:
        return self._awaited is not None

    def train(self, now: int, task: int) -> Actions:
        iteration, previous, self._task = self.standing.iteration, self._task, task
        if trained := self.end_round():
            return self._ask(UPDATE(iteration, task, trained, False), self.settings.deadline)
        is_new = previous is None or self.key(task) != self.key(previous)
        # Those who begin with the run do so within one iteration's time, when the server has nothing yet.
        is_late = iteration or now >= self.standing.place.scenario.agents.iteration_time
        return self._ask(LOOKUP(iteration, task), 0) if is_new and is_late else [Train()]

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        super().iteration_ended(now, task, outcome)
        if not self.has_finished:
            return []
        return self._ask(
            UPDATE(self.standing.iteration, task, self.end_round(), True), self.settings.deadline
        )

    def receive(self, now: int, sender: int, message: Message) -> Actions:
        if not isinstance(message, AGGREGATE) or message.iteration != self._awaited:
            return []  # a late one would undo what was trained since
        if sender != self.agents or not _are_tasks(message.masks, self.standing):
            return []
        actions: Actions = []
        for task, mask in message.masks.items():
            if task in self._trained.values():
                continue  # it has not been reported yet, and so is newer than the server's
            if mask.handle[:2] in (own.handle[:2] for own in self.standing.masks.values()):
                continue
            actions.append(Adopt(task, mask, sender))
        return actions + self._go_on()

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        return self._give_up(message.iteration, now) if isinstance(message, UPDATE | LOOKUP) else []

    @classmethod
    def run_warnings(cls, plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
        if count := summary["events"].get("unprotected"):
            settings: Any = plan.scenario.protocol
            yield (
                f"aggregate: {settings.aggregate} protected nobody in {count:,} of the server's aggregates. "
                "They had too few updates to leave one out, so each was their mean. An aggregate takes only "
                "the agents that trained its task in that round: give them one curriculum, or use `verify`."
            )

    def _ask(self, question: UPDATE | LOOKUP, wait: int) -> Actions:
        self._awaited = question.iteration
        patience = wait + self.settings.transfer_timeout
        return [Send(question, [self.agents]), SetTimer(patience, partial(self._give_up, question.iteration))]

    def _give_up(self, iteration: int, now: int) -> Actions:
        return (
            [Note("expired", self._task, self.agents), *self._go_on()] if iteration == self._awaited else []
        )

    def _go_on(self) -> Actions:
        self._awaited = None
        return [] if self.has_finished else [Train()]
