"""Finding masks by the embeddings of their tasks, among an agent's own or in a hub's directory."""

from collections.abc import Iterable

import numpy as np

from l2d2c_sim.methods.mosaic.embedding import cosine
from l2d2c_sim.methods.mosaic.messages import MATCH, SEEK, Match
from l2d2c_sim.seam import Catalogue, Claim, Directory, Standing


class Embeddings(Catalogue):
    """No two agents share a key, since none can tell that another has the same task."""

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._agents = standing.place.scenario.agents.count
        self._keys: dict[int, int] = {}  # Both go by task.
        self._embeddings: dict[int, bytes] = {}

    def update(self, task: int, embedding: np.ndarray) -> None:
        """Average a new embedding with the one that the task had."""
        earlier = _numbers(self._embeddings[task]) if task in self._embeddings else 0.0
        self._embeddings[task] = ((earlier + embedding) / 2).astype("<f4").tobytes()
        self._keys.setdefault(task, len(self._keys) * self._agents + self.standing.place.agent)

    def task_of(self, key: int) -> int | None:
        return next((task for task, own in self._keys.items() if own == key), None)

    def keys(self) -> range:
        return range(len(self.standing.place.floors) * self._agents)

    def tasks(self) -> Iterable[int]:
        return [task for task in self._keys if task in self.standing.masks]

    def claim(self, task: int) -> Claim:
        return Claim(self._keys[task], self.standing.claim(task), self._embeddings[task])

    def claim_in(self, query: SEEK) -> Claim:
        return Claim(query.key, query.performance, query.embedding)

    def floor(self, key: int) -> float:
        """This is below every floor, so that hubs pass on even a mask that has earned nothing yet."""
        return min(self.standing.place.floors) - 1

    def beats(self, theirs: float, own: float, key: int) -> bool:
        return theirs > own

    def answer(self, query: SEEK) -> MATCH | None:
        return _closest(query, ((self.standing.place.agent, self.claim(task)) for task in self.tasks()))

    def look_up(self, now: int, asker: int, query: SEEK, directory: Directory) -> MATCH | None:
        claims = (
            (entry.provider, Claim(key, entry.performance, about))
            for key, about in directory.about.items()
            for entry in directory.live(now, key)
            if entry.provider != asker and entry.performance > self.floor(key)
        )
        return _closest(query, claims)


def _numbers(embedding: bytes) -> np.ndarray:
    return np.frombuffer(embedding, "<f4", len(embedding) // 4)


def _closest(query: SEEK, claims: Iterable[tuple[int, Claim]]) -> MATCH | None:
    """Match each provider's claim whose embedding is nearest to the query's."""
    sought, best = _numbers(query.embedding), dict[int, Match]()
    for provider, claim in claims:
        similarity = cosine(_numbers(claim.about), sought)
        if provider not in best or similarity > best[provider].similarity:
            best[provider] = Match(provider, claim.key, similarity, claim.performance)
    return MATCH(query.incarnation, query.query, tuple(best.values())) if best else None
