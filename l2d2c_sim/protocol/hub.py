"""The work of an agent that is a hub: keep a directory, answer from it, and tell the other hubs."""

from collections.abc import Iterable

from l2d2c_sim.core.node import Action, Send
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.protocol.directory import Directory, Entry
from l2d2c_sim.protocol.messages import CLAIM, DIRECTORY, IDQ, QR, Listing
from l2d2c_sim.protocol.standing import Standing

CLAIM_LIFE_IN_REPORTS = 3
SHARED_PER_TASK = 3


class Hub:
    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._lifetime = CLAIM_LIFE_IN_REPORTS * standing.place.settings.report_interval
        self._directory = Directory()
        self._incarnations: dict[int, int] = {}
        self._told: dict[tuple[int, int], float] = {}  # what the other hubs believe of (task, provider)

    def answer(self, now: int, asker: int, query: IDQ) -> list[Action]:
        actions = self._take(now, asker, query.incarnation, [(query.task, query.performance)], complete=False)
        best = self._directory.best(now, query.task)
        if best is not None and self._standing.beats(best.performance, query.performance):
            best = self._directory.best(now, query.task, (asker, *query.failed))
            if best is not None and self._standing.beats(best.performance, query.performance):
                offer = QR(query.incarnation, query.query, query.task, best.provider, best.performance)
                actions.append(Send(offer, [asker]))
        return actions

    def on_claim(self, now: int, sender: int, message: CLAIM) -> list[Action]:
        return self._take(now, sender, message.incarnation, message.claims, message.complete)

    def on_directory(self, now: int, sender: int, message: DIRECTORY) -> list[Action]:
        for listing in message.listings:
            expires = now + listing.lifetime_ms * MILLISECOND
            known = self._directory.get(listing.task, listing.provider)
            if known is None or not known.own or known.expires <= expires:
                self._directory.put(
                    listing.task, Entry(listing.provider, listing.performance, expires, False)
                )
        return self._send(self._digest(now), [sender]) if message.restarted else []

    def exchange(self, now: int, restarted: bool = False) -> list[Action]:
        listings = self._digest(now)
        self._told.update(((item.task, item.provider), item.performance) for item in listings)
        return self._send(listings, self._other_hubs(), restarted)

    def forget(self, provider: int) -> None:
        for task in self._directory.tasks_of(provider):
            self._directory.remove(task, provider)

    def _take(
        self, now: int, provider: int, incarnation: int, claims: Iterable[tuple[int, float]], complete: bool
    ) -> list[Action]:
        if incarnation < self._incarnations.get(provider, 0):
            return []
        self._incarnations[provider] = incarnation
        if complete:
            withdrawn = dict.fromkeys(self._directory.tasks_of(provider), self._standing.place.lowest_return)
            claims = (withdrawn | dict(claims)).items()
        news = []
        for task, performance in claims:
            news += self._enter(now, task, Entry(provider, performance, now + self._lifetime, True))
        return self._send(news, self._other_hubs()) if news else []

    def _enter(self, now: int, task: int, entry: Entry) -> list[Listing]:
        """Store a claim, and give what the other hubs should hear at once."""
        best = self._directory.best(now, task)
        self._directory.put(task, entry)
        told = self._told.get((task, entry.provider))
        if entry.performance > (self._standing.place.lowest_return if best is None else best.performance):
            news = [entry]
        elif told is not None and self._standing.beats(told, entry.performance):
            # They would go on naming a provider that has relapsed. Correct that, and name its successor.
            news = list(dict.fromkeys([entry, *self._directory.best_own(now, task, 1)]))
        else:
            return []
        self._told.update(((task, item.provider), item.performance) for item in news)
        return [_listing(now, task, item) for item in news]

    def _digest(self, now: int) -> list[Listing]:
        return [
            _listing(now, task, entry)
            for task in self._directory.tasks()
            for entry in self._directory.best_own(now, task, SHARED_PER_TASK)
        ]

    def _other_hubs(self) -> list[int]:
        place = self._standing.place
        return [hub for hub in place.hubs if hub != place.agent and self._standing.members.is_online(hub)]

    def _send(self, listings: list[Listing], hubs: list[int], restarted: bool = False) -> list[Action]:
        return [Send(DIRECTORY(tuple(listings), restarted), hubs)] if listings or restarted else []


def _listing(now: int, task: int, entry: Entry) -> Listing:
    return Listing(task, entry.provider, entry.performance, (entry.expires - now) // MILLISECOND)
