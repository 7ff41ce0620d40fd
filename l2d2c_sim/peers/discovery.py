"""Whom a query reaches, and how it is answered."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.node import Action, Send
from l2d2c_sim.peers.messages import IDQ, QR, Message
from l2d2c_sim.peers.standing import Standing
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.schema import ProtocolSettings


class Discovery:
    """A strategy, made anew for each incarnation of an agent. Most need only `targets`."""

    messages: tuple[type[Message], ...] = ()  # kinds of its own, which come to `receive`
    uses_hubs: ClassVar[bool] = False

    def __init__(self, standing: Standing) -> None:
        self.standing = standing
        self.settings: Any = standing.place.settings

    @classmethod
    def reach(cls, plan: Plan, settings: ProtocolSettings) -> float:
        """About how many peers a query goes to, for the estimate of a run's size."""
        return plan.scenario.agents.count - 1

    def targets(self, query: IDQ) -> Sequence[int]:
        """The peers to send the query to."""
        return self.standing.members.online()

    def ask(self, now: int, query: IDQ) -> list[Action]:
        return [Send(query, self.targets(query))]

    def answer(self, now: int, asker: int, query: IDQ) -> list[Action]:
        """Offer this agent's own mask, if it is better by the margin."""
        mask = self.standing.masks.get(query.task)
        if mask is None or not self.standing.beats(mask.performance, query.performance, query.task):
            return []
        offer = QR(query.incarnation, query.query, query.task, self.standing.place.agent, mask.performance)
        return [Send(offer, [asker])]

    def start(self, now: int) -> list[Action]:
        return []

    def receive(self, now: int, sender: int, message: Message) -> list[Action]:
        """A message of the strategy's own."""
        return []

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        """A timer that the strategy set."""
        return []

    def slot_ended(self, now: int, task: int) -> list[Action]:
        return []

    def peers_changed(self, now: int) -> list[Action]:
        """The online list has changed."""
        return []

    def peer_left(self, now: int, peer: int) -> list[Action]:
        """A peer said goodbye."""
        return []

    def request_failed(self, now: int, task: int, provider: int) -> list[Action]:
        """An offered mask did not come, or was no better than the agent's own."""
        return []

    def missed(self) -> Collection[int]:
        """Offline peers to probe before the others."""
        return ()


class Broadcast(Discovery):
    """Every online peer, as in the paper."""


class Neighbours(Discovery):
    """The peers that are one link away."""

    @classmethod
    def reach(cls, plan: Plan, settings: ProtocolSettings) -> float:
        layout, agents = plan.layout, plan.scenario.agents.count
        if layout.links is None:
            return agents - 1
        return sum(len(layout.neighbours(agent) or ()) for agent in range(agents)) / agents

    def targets(self, query: IDQ) -> Sequence[int]:
        members, neighbours = self.standing.members, self.standing.place.neighbours
        return members.online() if neighbours is None else list(filter(members.is_online, neighbours))

    def missed(self) -> Collection[int]:
        return self.standing.place.neighbours or ()


class Gossip(Discovery):
    """`fanout` random online peers."""

    @classmethod
    def reach(cls, plan: Plan, settings: ProtocolSettings) -> float:
        return settings.fanout

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._draws = Draws(standing.place.seed, "gossip")

    def targets(self, query: IDQ) -> Sequence[int]:
        fanout = self.settings.fanout
        return self.standing.members.sample(fanout, self._draws, query.incarnation, query.query)
