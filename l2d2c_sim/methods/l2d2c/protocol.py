"""The paper's exchange: query, collect offers, request the best mask, and serve others' requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from l2d2c_sim.methods.l2d2c.checks import Liveness, margin_rule, why_no_liveness
from l2d2c_sim.methods.l2d2c.messages import IDQ, MR, MTR, NOMASK, QR
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import (
    Actions,
    Adopt,
    AdoptionRule,
    BadSetting,
    Mask,
    Message,
    Note,
    Probability,
    Protocol,
    QuerySettings,
    QueryStep,
    Send,
    SetTimer,
    Standing,
    Train,
    Whole,
)

_ANSWERED, _LATE = QueryStep("answered"), QueryStep("late_replies")

# A mask that comes after its request has expired is still timed, unless this many others are missing since.
_MOST_MISSING = 256


class Offer(NamedTuple):
    """A peer's answer to a query: its `provider`, its `performance`, and the `delay` that it took to come."""

    provider: int
    performance: float
    delay: int  # This is the time from the query to this answer.
    query: int
    asked: int  # This is when the query left.


@dataclass(slots=True)
class _Query:
    task: int
    asked: int
    offers: list[Offer] = field(default_factory=list)
    closed: bool = False


class L2D2C(Protocol):
    """The paper's protocol. A subclass overrides a decision: `choose`, `serve`, `received` or `accept`."""

    class Settings(QuerySettings):
        queries_per_slot: Whole = 5
        margin: Probability = 0.1

    messages: tuple[type[Message], ...] = (IDQ, QR, MR, MTR, NOMASK)
    uses_discovery = True

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._per_slot = standing.place.scenario.iterations_per_slot
        self._positions = _query_positions(self._per_slot, self.settings.queries_per_slot)
        self._open_queries: dict[int, _Query] = {}  # These have led to no request yet, oldest first.
        self._requests: dict[int, dict[int, int]] = {}  # Each open one has its query, by task and provider.
        self._missing: dict[tuple[int, int], int] = {}  # By query and provider, this is when the query left.
        self._serving: set[tuple[int, int]] = set()  # These are pairs of asker and task.
        self._trust = standing.trust
        self._next_best: dict[int, list[Offer]] = {}  # Verification keeps each task's untried offers.

    def choose(self, now: int, task: int, offers: Sequence[Offer]) -> Sequence[Offer]:
        """Pick the offers to request, by default the best. They come in order, and a late one comes alone."""
        return [max(offers, key=lambda offer: (offer.performance, -offer.provider))]

    def serve(self, now: int, asker: int, task: int) -> Mask | None:
        """Give the mask for a peer that requests one, by default the agent's own. None sends NOMASK."""
        return self.standing.masks.get(task)

    def received(self, now: int, task: int, provider: int, mask: Mask) -> Actions:
        """A requested mask has come. By default this returns an `Adopt` for it."""
        return [Adopt(task, mask, provider)]

    def accept(self, now: int, task: int, mask: Mask) -> bool:
        """Take only a mask that still beats the agent's own by the margin."""
        return self.standing.beats(mask.performance, self.standing.claim(task), task)

    def request_failed(self, now: int, task: int, provider: int) -> Actions:
        """An offered mask did not come, or was no better than the agent's own."""
        return []

    def ask(self, now: int, task: int) -> Actions:
        """Query the peers now, beside the queries of `queries_per_slot`."""
        queries, window = self._open_queries, self.settings.reply_window
        horizon = now - window - self.settings.transfer_timeout
        while queries and queries[oldest := next(iter(queries))].asked < horizon:
            del queries[oldest]
        failed = self._trust.avoided(now) if self._trust and self.discovery.uses_hubs else ()
        query = IDQ(*self.query_id(), task, self.standing.claim(task), failed)
        queries[query.query] = _Query(task, now)
        closing = SetTimer(window, partial(self._close_window, query.query))
        return [QueryStep("queries", task), *self.discovery.ask(now, query), closing]

    def request(self, now: int, task: int, offer: Offer) -> Actions:
        """Ask for an offered mask, whatever other requests are open."""
        self._requests.setdefault(task, {})[offer.provider] = offer.query
        self._missing[offer.query, offer.provider] = offer.asked
        if len(self._missing) > _MOST_MISSING:
            del self._missing[next(iter(self._missing))]
        expiry = SetTimer(self.settings.transfer_timeout, partial(self._expire, task, offer))
        return [Send(MR(offer.query, task), [offer.provider]), expiry]

    def train(self, now: int, task: int) -> Actions:
        asks = self.standing.iteration % self._per_slot in self._positions
        return [*self.ask(now, task), Train()] if asks else [Train()]

    def handlers(self) -> dict[type, Any]:
        return {
            IDQ: self.discovery.answer,
            QR: self._on_offer,
            MR: self._on_request,
            MTR: self._on_mask,
            NOMASK: self._on_no_mask,
        }

    def rejected(self, now: int, task: int, provider: int) -> Actions:
        return self._give_up(now, task, provider)

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        if not isinstance(message, MR):
            return []
        self._missing.pop((message.request, receiver), None)
        return self._give_up(now, message.task, receiver)

    def transferred(self, now: int, receiver: int, message: Any) -> Actions:
        if isinstance(message, MTR):
            self._serving.discard((receiver, message.task))
        return []

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        queries, iterations = settings.queries_per_slot, plan.scenario.iterations_per_slot
        if queries > iterations:
            problem = f"{queries} queries are more than one for each iteration of a slot. Write {iterations}."
            raise BadSetting("protocol.queries_per_slot", problem)
        if plan.learner_class.one_network:
            problem = (
                f"{cls.__name__} exchanges a mask for each task, and this learner has one network for all."
            )
            raise BadSetting("protocol.kind", problem)

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        queries: float = plan.iterations * settings.queries_per_slot / plan.timetable.per_slot
        return round(queries * plan.reach(settings))

    @classmethod
    def adoption_rules(cls, plan: Plan, settings: Any) -> list[AdoptionRule]:
        return [margin_rule(settings.margin, plan.floors)] if cls.accept is L2D2C.accept else []

    @classmethod
    def why_no_liveness(cls, plan: Plan) -> str | None:
        return why_no_liveness(plan)

    @classmethod
    def liveness(cls, plan: Plan, world: Any) -> Liveness:
        return Liveness(plan, world)

    def _on_offer(self, now: int, sender: int, message: QR) -> Actions:
        query = self._open_queries.get(message.query)
        if query is None or message.incarnation != self.standing.incarnation:
            return [_LATE]
        offer = Offer(message.provider, message.performance, now - query.asked, message.query, query.asked)
        actions: Actions = [] if query.offers else [_ANSWERED]
        query.offers.append(offer)
        return [_LATE, *actions, *self._pick(now, query.task, [offer])] if query.closed else actions

    def _close_window(self, number: int, now: int) -> Actions:
        query = self._open_queries.get(number)
        if query is None:
            return []
        query.closed = True
        return self._pick(now, query.task, query.offers) if query.offers else []

    def _pick(self, now: int, task: int, offers: Sequence[Offer]) -> Actions:
        """While a request is open, a query leads to no other for that task."""
        number, is_busy = offers[0].query, task in self._requests
        actions = [] if is_busy else self._request_some(now, task, offers)
        if actions or is_busy:
            del self._open_queries[number]
        return actions

    def _request_some(self, now: int, task: int, offers: Sequence[Offer]) -> Actions:
        if self._trust:
            avoided = self._trust.avoided(now)
            offers = [offer for offer in offers if offer.provider not in avoided]
        usable = self._usable(task, offers) if self.standing.place.fleet.is_unlike else offers
        chosen = self.choose(now, task, usable) if usable else ()
        if self._trust:
            self._next_best[task] = [offer for offer in offers if offer not in chosen]
        return [action for offer in chosen for action in self.request(now, task, offer)]

    def _usable(self, task: int, offers: Sequence[Offer]) -> list[Offer]:
        """A mask that needs distilling must promise more than all those that do not."""
        standing = self.standing
        alike = [offer for offer in offers if standing.is_alike(offer.provider)]
        best = max([standing.claim(task), *(offer.performance for offer in alike)])
        return [
            offer
            for offer in offers
            if offer in alike or standing.promise_of_teacher(task, offer.performance) > best
        ]

    def _ask_next_best(self, now: int, task: int) -> Actions:
        own, offers = self.standing.claim(task), self._next_best.pop(task, ())
        better = [offer for offer in offers if self.standing.beats(offer.performance, own, task)]
        return self._request_some(now, task, better) if better and task not in self._requests else []

    def _expire(self, task: int, offer: Offer, now: int) -> Actions:
        if self._requests.get(task, {}).get(offer.provider) != offer.query:
            return []
        if self._trust:
            self._trust.avoid(now, offer.provider)
        return [Note("expired", task, offer.provider), *self._give_up(now, task, offer.provider)]

    def _on_request(self, now: int, asker: int, request: MR) -> Actions:
        mask = self.serve(now, asker, request.task)
        if mask is None:
            return [Send(NOMASK(request.request, request.task), [asker])]
        if (asker, request.task) in self._serving:
            return []
        self._serving.add((asker, request.task))
        return [Send(MTR(request.request, request.task, mask), [asker])]

    def _on_mask(self, now: int, provider: int, transfer: MTR) -> Actions:
        task, mask = transfer.task, transfer.mask
        self._close_request(task, provider)
        asked = self._missing.pop((transfer.request, provider), None)
        actions: Actions = [] if asked is None else [QueryStep("query_to_mask", now - asked)]
        if not self.standing.beats(mask.performance, self.standing.claim(task), task):
            actions += self._give_up(now, task, provider)
        return [*actions, *(self.received(now, task, provider, mask) or ())]

    def _on_no_mask(self, now: int, provider: int, message: NOMASK) -> Actions:
        self._missing.pop((message.request, provider), None)
        return self._give_up(now, message.task, provider)

    def _give_up(self, now: int, task: int, provider: int) -> Actions:
        self._close_request(task, provider)
        of_discovery = self.discovery.request_failed(now, task, provider) or ()
        return [
            *of_discovery,
            *(self.request_failed(now, task, provider) or ()),
            *self._ask_next_best(now, task),
        ]

    def _close_request(self, task: int, provider: int) -> None:
        if self._requests.get(task, {}).pop(provider, None) is not None and not self._requests[task]:
            del self._requests[task]


@lru_cache(maxsize=8)
def _query_positions(iterations: int, queries: int) -> frozenset[int]:
    """Queries are spread evenly over a slot, from its first iteration."""
    return frozenset(k * iterations // queries for k in range(queries))
