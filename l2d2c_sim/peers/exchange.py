"""The paper's exchange: query, collect offers, request the best mask, and serve others' requests."""

from dataclasses import dataclass
from typing import NamedTuple

from l2d2c_sim.core.masks import Mask
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import Measured, Note
from l2d2c_sim.peers.discovery import Discovery
from l2d2c_sim.peers.messages import IDQ, MR, MTR, NOMASK, QR
from l2d2c_sim.peers.standing import Standing

_ANSWERED = Measured("answered")
_LATE = Measured("late_replies")


class Arrival(NamedTuple):
    provider: int
    mask: Mask


@dataclass(slots=True)
class _Query:
    task: int
    asked: int
    best: QR | None = None
    closed: bool = False


class _Request(NamedTuple):
    number: int
    provider: int


class Exchange:
    __slots__ = ("_asked", "_count", "_discovery", "_open", "_queries", "_serving", "_standing", "arrived")

    def __init__(self, standing: Standing, discovery: Discovery) -> None:
        self.arrived: dict[int, Arrival] = {}  # by task, until the next iteration boundary
        self._standing = standing
        self._discovery = discovery
        self._count = 0
        self._queries: dict[int, _Query] = {}  # those that have led to no request yet, oldest first
        self._open: dict[int, _Request] = {}  # by task
        self._asked: dict[int, int] = {}  # for each request whose mask has not come: when its query left
        self._serving: set[tuple[int, int]] = set()  # (asker, task)

    def ask(self, now: int, task: int) -> list[Action]:
        settings = self._standing.place.settings
        horizon = now - settings.reply_window - settings.transfer_timeout
        while self._queries and self._queries[oldest := next(iter(self._queries))].asked < horizon:
            del self._queries[oldest]
        number, self._count = self._count, self._count + 1
        self._queries[number] = _Query(task, now)
        query = IDQ(self._standing.incarnation, number, task, self._standing.claim(task))
        window = SetTimer(settings.reply_window, ("window", number))
        return [Measured("queries", task), *self._discovery.ask(now, query), window]

    def on_offer(self, now: int, sender: int, offer: QR) -> list[Action]:
        query = self._queries.get(offer.query)
        if query is None or offer.incarnation != self._standing.incarnation:
            return [_LATE]
        if query.closed:
            return [_LATE, _ANSWERED, *self._request(offer)]
        best = query.best
        if best is None or (offer.performance, best.provider) > (best.performance, offer.provider):
            query.best = offer
        return [_ANSWERED] if best is None else []

    def close_window(self, now: int, number: int) -> list[Action]:
        query = self._queries.get(number)
        if query is None:
            return []
        query.closed = True
        return [] if query.best is None else self._request(query.best)

    def expire(self, now: int, task: int, number: int) -> list[Action]:
        request = self._open.get(task)
        if request is None or request.number != number:
            return []
        self.give_up(now, task, request.provider)
        return [Note("expired", task, request.provider)]

    def give_up(self, now: int, task: int, provider: int) -> None:
        self._close(task, provider)
        self._discovery.request_failed(now, task, provider)

    def on_request(self, now: int, asker: int, request: MR) -> list[Action]:
        mask = self._standing.masks.get(request.task)
        if mask is None:
            return [Send(NOMASK(request.request, request.task), [asker])]
        if (asker, request.task) in self._serving:
            return []
        self._serving.add((asker, request.task))
        return [Send(MTR(request.request, request.task, mask), [asker])]

    def served(self, asker: int, task: int) -> None:
        self._serving.discard((asker, task))

    def on_mask(self, now: int, provider: int, transfer: MTR) -> list[Action]:
        task, mask = transfer.task, transfer.mask
        self._close(task, provider)
        if not self._standing.beats(mask.performance, self._standing.claim(task)):
            self._discovery.request_failed(now, task, provider)
        waiting = self.arrived.get(task)
        if waiting is None or mask.performance > waiting.mask.performance:
            self.arrived[task] = Arrival(provider, mask)
        asked = self._asked.pop(transfer.request, None)
        return [] if asked is None else [Measured("query_to_mask", now - asked)]

    def on_no_mask(self, now: int, provider: int, message: NOMASK) -> list[Action]:
        self._asked.pop(message.request, None)
        self.give_up(now, message.task, provider)
        return []

    def _request(self, offer: QR) -> list[Action]:
        query = self._queries.pop(offer.query)
        if query.task in self._open:
            return []
        self._open[query.task] = _Request(offer.query, offer.provider)
        self._asked[offer.query] = query.asked
        timeout = self._standing.place.settings.transfer_timeout
        return [
            Send(MR(offer.query, query.task), [offer.provider]),
            SetTimer(timeout, ("expiry", query.task, offer.query)),
        ]

    def _close(self, task: int, provider: int) -> None:
        if task in self._open and self._open[task].provider == provider:
            del self._open[task]
