"""The exchange. No message names a task: an agent uses task ids only to keep its own things apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from l2d2c_sim.methods.mosaic.embedding import cosine, draw_samples, transport_solver, wasserstein
from l2d2c_sim.seam import (
    Actions,
    AnyCase,
    BadSetting,
    Count,
    Draws,
    Handler,
    Mask,
    MaskPPO,
    Message,
    Mixture,
    Note,
    Outcome,
    Plan,
    Protocol,
    ProtocolSettings,
    Query,
    QueryStep,
    Send,
    SetTimer,
    Settings,
    Standing,
    Train,
    query_warnings,
)


class SEEK(Query, frozen=True, tag=48):
    """My task looks like this, and I earn this much."""

    embedding: bytes  # float32
    performance: float


class MATCH(Message, frozen=True, tag=49):
    """My closest task is this similar. `entry` is its place among those that I have met."""

    incarnation: int
    query: int
    entry: int
    similarity: float
    performance: float


class FETCH(Message, frozen=True, tag=50):
    """Send me that mask."""

    query: int
    entry: int


class MASK(Message, frozen=True, tag=51):
    """Here it is."""

    query: int
    mask: Mask


class MosaicSettings(Settings):
    """The keys of `protocol`. docs/methods.md explains them."""

    embedding: Annotated[Literal["wasserstein", "mean"], AnyCase] = "wasserstein"
    similarity: Annotated[float, Field(ge=-1, le=1)] = 0.5
    only_better: bool = True
    top: Count | None = None
    round: Count = 10  # iterations from one query to the next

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
    matches: dict[int, MATCH] = field(default_factory=dict)  # by peer, until the window closes
    is_answered: bool = False
    is_closed: bool = False
    fetched: set[int] = field(default_factory=set)  # the peers that were asked for their masks
    awaited: set[int] = field(default_factory=set)  # those of them whose masks have not come


class Mosaic(Protocol):
    """Asks with an embedding, fetches every mask that is similar and better, and trains a mixture of them."""

    Settings = MosaicSettings
    messages = (SEEK, MATCH, FETCH, MASK)
    uses_discovery = keeps_rollouts = True
    ignores = ("protocol.queries_per_slot", "protocol.margin")

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._draws = Draws(standing.place.seed, "embeddings")
        self._embeddings: dict[int, np.ndarray] = {}  # by task, in the order in which they were met
        self._searches: dict[int, _Search] = {}  # of this slot, by query
        self._arrived: dict[int, Mask] = {}  # by provider, until the next iteration begins
        self._iterations = 0  # in this slot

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
        self._embeddings[task] = ((self._embeddings.get(task, 0.0) + new) / 2).astype("<f4")
        self._iterations += 1
        slot_goes_on = standing.iteration % standing.place.scenario.iterations_per_slot
        return (
            self._ask(now, task) if slot_goes_on and (self._iterations - 1) % self.settings.round == 0 else []
        )

    def slot_ended(self, now: int, task: int) -> Actions:
        """What was sought for this task is of no use for the next."""
        self._searches, self._arrived, self._iterations = {}, {}, 0
        return []

    def handlers(self) -> dict[type, Handler]:
        return {SEEK: self._on_seek, MATCH: self._on_match, FETCH: self._on_fetch, MASK: self._on_mask}

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        if not issubclass(plan.learner_class, MaskPPO):
            problem = "MOSAIC needs real rollouts and masks, so learner.kind must be mask_ppo."
            raise BadSetting("protocol.kind", problem)
        if plan.uses_hubs:
            problem = (
                "a hub's directory goes by task ids, which MOSAIC lacks. Use broadcast, neighbours or gossip."
            )
            raise BadSetting("protocol.discovery", problem)
        if plan.timetable.per_slot < 2:
            raise BadSetting(
                "curriculum.steps_per_slot", "MOSAIC asks after a slot's first iteration, so it needs more."
            )
        plan.need_bests("protocol.kind", "MOSAIC")
        if settings.embedding == "wasserstein":
            transport_solver()  # now, or a live agent would miss its first queries while it imports

    @classmethod
    def warnings(cls, plan: Plan, settings: ProtocolSettings) -> Iterator[str]:
        yield from super().warnings(plan, settings)
        yield from query_warnings(plan, settings)

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        return int(plan.iterations / min(settings.round, plan.timetable.per_slot) * plan.reach(settings))

    def _ask(self, now: int, task: int) -> Actions:
        query: Any = SEEK(*self.query_id(), self._embeddings[task].tobytes(), self.standing.claim(task))
        self._searches[query.query] = _Search(now, task)
        closing = SetTimer(self.settings.reply_window, partial(self._close_window, query.query))
        sent = self.discovery.send(now, query, self.discovery.targets(query))
        return [QueryStep("queries", task), *sent, closing]

    def _on_seek(self, now: int, asker: int, seek: SEEK) -> Actions:
        if not self._embeddings:
            return []
        theirs = np.frombuffer(seek.embedding, "<f4", len(seek.embedding) // 4)
        similarities = [cosine(own, theirs) for own in self._embeddings.values()]
        entry = int(np.argmax(similarities))
        claim = self.standing.claim(list(self._embeddings)[entry])
        return [Send(MATCH(seek.incarnation, seek.query, entry, similarities[entry], claim), [asker])]

    def _on_match(self, now: int, peer: int, match: MATCH) -> Actions:
        """The window only ranks the replies, so a later one is judged alone, while the slot lasts."""
        search = self._searches.get(match.query)
        if search is None or match.incarnation != self.standing.incarnation:
            return [QueryStep("late_replies")]
        answered = [] if search.is_answered else [QueryStep("answered")]
        search.is_answered = True
        if search.is_closed:
            return [QueryStep("late_replies"), *answered, *self._fetch(match.query, {peer: match})]
        search.matches[peer] = match
        return [*answered]

    def _close_window(self, number: int, now: int) -> Actions:
        search = self._searches.get(number)
        if search is None:
            return []
        matches, search.matches, search.is_closed = search.matches, {}, True
        return self._fetch(number, matches)

    def _fetch(self, number: int, matches: Mapping[int, MATCH]) -> Actions:
        search, settings = self._searches[number], self.settings
        least = self.standing.claim(search.task) if settings.only_better else -np.inf
        fitting = sorted(
            (-match.performance, peer)
            for peer, match in matches.items()
            if match.similarity >= settings.similarity and match.performance > least
        )
        room = None if settings.top is None else settings.top - len(search.fetched)
        peers = [peer for _, peer in fitting if peer not in search.fetched][:room]
        if not peers:
            return []
        search.fetched.update(peers)
        search.awaited.update(peers)
        expiry = SetTimer(settings.transfer_timeout, partial(self._expire, number, peers))
        return [*(Send(FETCH(number, matches[peer].entry), [peer]) for peer in peers), expiry]

    def _expire(self, number: int, peers: Sequence[int], now: int) -> Actions:
        """A mask that still comes after this is used all the same."""
        search = self._searches.get(number)
        if search is None:
            return []
        return [Note("expired", search.task, peer) for peer in sorted(search.awaited.intersection(peers))]

    def _on_fetch(self, now: int, asker: int, fetch: FETCH) -> Actions:
        tasks = list(self._embeddings)
        mask = self.standing.masks.get(tasks[fetch.entry]) if 0 <= fetch.entry < len(tasks) else None
        return [Send(MASK(fetch.query, mask), [asker])] if mask else []

    def _on_mask(self, now: int, provider: int, message: MASK) -> Actions:
        search = self._searches.get(message.query)
        if search is None or provider not in search.awaited:
            return []
        search.awaited.remove(provider)
        self._arrived[provider] = message.mask
        return [QueryStep("query_to_mask", now - search.asked)]
