"""The exchange. No message names a task: an agent uses task ids only to keep its own things apart."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from l2d2c_sim.methods.mosaic.catalogue import Embeddings
from l2d2c_sim.methods.mosaic.embedding import draw_samples, transport_solver, wasserstein
from l2d2c_sim.methods.mosaic.messages import FETCH, MASK, MATCH, SEEK, Match
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import (
    Actions,
    AnyCase,
    BadSetting,
    Count,
    Draws,
    Mask,
    MaskPPO,
    Mixture,
    Note,
    Outcome,
    Protocol,
    QuerySettings,
    QueryStep,
    Send,
    SetTimer,
    Standing,
    Train,
)


class MosaicSettings(QuerySettings):
    """The keys of `protocol`. docs/keys.md lists them."""

    embedding: Annotated[Literal["wasserstein", "mean"], AnyCase] = "wasserstein"
    similarity: Annotated[float, Field(ge=-1, le=1)] = 0.5
    only_better: bool = True
    top: Count | None = None
    round: Count = 10  # This many iterations lie between two queries.

    @model_validator(mode="before")
    @classmethod
    def _similarity_of_means(cls, given: Any) -> Any:
        """The authors' threshold suits only their embedding."""
        is_mean = isinstance(given, dict) and str(given.get("embedding")).strip().lower() == "mean"
        return {"similarity": 0.7} | given if is_mean else given


@dataclass(slots=True)
class _Search:
    asked: int
    task: int
    matches: list[Match] = field(default_factory=list)  # These wait for the window to close.
    is_answered: bool = False
    is_closed: bool = False
    fetched: set[int] = field(default_factory=set)  # These peers were asked for their masks.
    awaited: set[int] = field(default_factory=set)  # The masks of these have not come.
    expired: set[int] = field(default_factory=set)


class Mosaic(Protocol):
    """Asks with an embedding, fetches every mask that is similar and better, and trains a mixture of them."""

    Settings = MosaicSettings
    messages = (SEEK, MATCH, FETCH, MASK)
    uses_discovery = keeps_rollouts = True
    passes_over = False  # A peer's claim is for another task, so a mask that does badly here shows no lie.
    distils = False  # It mixes masks, and so asks only for those over its own backbone.
    Catalogue = Embeddings

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._draws = Draws(standing.place.seed, "embeddings")
        assert isinstance(self.discovery.catalogue, Embeddings)
        self._embeddings = self.discovery.catalogue
        self._searches: dict[int, _Search] = {}  # These are the slot's, by query.
        self._arrived: dict[int, Mask] = {}  # These wait for the next iteration, by provider.
        self._iterations = 0  # This counts those of the slot.

    def train(self, now: int, task: int) -> Actions:
        arrived, self._arrived = self._arrived, {}
        if not arrived:
            return [Train()]
        floor, best = self.standing.place.floors[task], self.standing.place.bests[task]
        assert best is not None
        level = min(1.0, max(0.0, (self.standing.claim(task) - floor) / (best - floor)))
        return [Train((Mixture([arrived[peer] for peer in sorted(arrived)], 0.5 + 0.5 * level),))]

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        assert outcome.rollout is not None and isinstance(self.learner, MaskPPO)
        standing, choices = self.standing, self.learner.backbone.shapes[-2][0]
        samples = draw_samples(
            outcome.rollout, choices, self._draws.bits(standing.place.agent, standing.iteration)
        )
        new = (
            samples.mean(axis=0)
            if self.settings.embedding == "mean"
            else wasserstein(samples, self._draws.bits())
        )
        self._embeddings.update(task, new)
        self._iterations += 1
        slot_goes_on = standing.iteration % standing.place.scenario.iterations_per_slot
        return (
            self._ask(now, task) if slot_goes_on and (self._iterations - 1) % self.settings.round == 0 else []
        )

    def slot_ended(self, now: int, task: int) -> Actions:
        """What was sought for this task is of no use for the next."""
        missing = [
            note
            for number, search in self._searches.items()
            for note in self._expire(number, search.fetched, now)
        ]
        self._searches, self._arrived, self._iterations = {}, {}, 0
        return missing

    def handlers(self) -> dict[type, Any]:
        return {
            SEEK: self.discovery.answer,
            MATCH: self._on_match,
            FETCH: self._on_fetch,
            MASK: self._on_mask,
        }

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        if not all(issubclass(kind, MaskPPO) for kind in plan.learner_classes):
            problem = "MOSAIC needs real rollouts and masks, so learner.kind must be mask_ppo."
            raise BadSetting("protocol.kind", problem)
        if plan.timetable.per_slot < 2:
            raise BadSetting(
                "curriculum.steps_per_slot", "MOSAIC asks after a slot's first iteration, so it needs more."
            )
        plan.need_bests("protocol.kind", "MOSAIC")
        if settings.embedding == "wasserstein":
            transport_solver()  # A live agent would otherwise miss its first queries while it imports.

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        return int(plan.iterations / min(settings.round, plan.timetable.per_slot) * plan.reach(settings))

    def _ask(self, now: int, task: int) -> Actions:
        own = self._embeddings.claim(task)
        query = SEEK(*self.query_id(), own.key, own.about, own.performance)
        self._searches[query.query] = _Search(now, task)
        closing = SetTimer(self.settings.reply_window, partial(self._close_window, query.query))
        return [QueryStep("queries", task), *self.discovery.ask(now, query), closing]

    def _on_match(self, now: int, sender: int, reply: MATCH) -> Actions:
        """The window only ranks the replies, so a later one is weighed alone, while the slot lasts."""
        search = self._searches.get(reply.query)
        if search is None or reply.incarnation != self.standing.incarnation:
            return [QueryStep("late_replies")]
        answered = [] if search.is_answered else [QueryStep("answered")]
        search.is_answered = True
        if search.is_closed:
            return [QueryStep("late_replies"), *answered, *self._fetch(reply.query, reply.matches)]
        search.matches += reply.matches
        return [*answered]

    def _close_window(self, number: int, now: int) -> Actions:
        search = self._searches.get(number)
        if search is None:
            return []
        matches, search.matches, search.is_closed = search.matches, [], True
        return self._fetch(number, matches)

    def _fetch(self, number: int, matches: Iterable[Match]) -> Actions:
        search, settings = self._searches[number], self.settings
        least = self.standing.claim(search.task) if settings.only_better else -np.inf
        keys = {
            match.provider: match.key
            for match in sorted(matches, key=lambda match: (-match.performance, match.provider))
            if match.similarity >= settings.similarity and match.performance > least
        }
        room = None if settings.top is None else settings.top - len(search.fetched)
        peers = [peer for peer in keys if peer not in search.fetched][:room]
        if not peers:
            return []
        search.fetched.update(peers)
        search.awaited.update(peers)
        expiry = SetTimer(settings.transfer_timeout, partial(self._expire, number, peers))
        return [*(Send(FETCH(number, keys[peer]), [peer]) for peer in peers), expiry]

    def _expire(self, number: int, peers: Iterable[int], now: int) -> Actions:
        """A mask that still comes after this is used all the same, while the slot lasts."""
        search = self._searches.get(number)
        if search is None:
            return []
        missing = search.awaited.intersection(peers) - search.expired
        search.expired |= missing
        return [Note("expired", search.task, peer) for peer in sorted(missing)]

    def _on_fetch(self, now: int, asker: int, fetch: FETCH) -> Actions:
        task = self._embeddings.task_of(fetch.key)
        mask = None if task is None else self.standing.masks.get(task)
        return [Send(MASK(fetch.query, mask), [asker])] if mask else []

    def _on_mask(self, now: int, provider: int, message: MASK) -> Actions:
        search = self._searches.get(message.query)
        if search is None or provider not in search.awaited:
            return []
        search.awaited.remove(provider)
        self._arrived[provider] = message.mask
        return [QueryStep("query_to_mask", now - search.asked)]
