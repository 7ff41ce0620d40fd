"""Whom a query reaches, and how it is answered."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from l2d2c_sim.agent.directory import Catalogue
from l2d2c_sim.agent.messages import Message, Query
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.node import Action, Send
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.fields import Section
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.protocols import FanoutSettings


class Discovery:
    """A rule for whom a query goes to, made anew at each restart. Most need only `targets`.

    Its hooks return lists of the actions `Send` and `SetTimer`.
    """

    messages: tuple[type[Message], ...] = ()
    """These kinds of its own come to `receive`."""
    uses_hubs: ClassVar[bool] = False
    asks_all: ClassVar[bool] = False
    """Set this if a query reaches every online peer, so that liveness can be expected."""
    asks_neighbours: ClassVar[bool] = False

    def __init__(self, standing: Standing) -> None:
        self.standing = standing
        """This is what the agent knows."""
        self.settings: Any = standing.place.settings
        """These are the agent's keys of `protocol`."""
        self.catalogue: Catalogue = class_of(self.settings).Catalogue(standing)
        """This is the protocol's `Catalogue`, which makes the answers."""
        self._latest: tuple[int, Query, Sequence[int]] | None = None  # This is when, what and whom it asked.

    @classmethod
    def shared_settings(cls) -> list[type[Section]]:
        """The strategy reads these groups of keys beside its own `Settings`. Here `probes` does."""
        return [FanoutSettings]

    @classmethod
    def reach(cls, plan: Plan, settings: Any) -> float:
        """Estimate how many peers a query goes to, for the size of a run."""
        return plan.scenario.agents.count - 1

    def targets(self, query: Query) -> Sequence[int]:
        """Name the peers to send the query to. By default they are all that are online."""
        return self.standing.members.online()

    def ask(self, now: int, query: Query) -> list[Action]:
        """The agent makes a query. By default this sends it to the `targets`."""
        return self.send(now, query, self.targets(query))

    def answer(self, now: int, asker: int, query: Query) -> list[Action]:
        """Reply from this agent's own masks, if any is worth offering."""
        reply = self.catalogue.answer(query)
        is_of_use = reply is not None and (
            self.standing.is_alike(asker) or self.standing.place.distils(asker)
        )
        return [Send(reply, [asker])] if is_of_use else []

    def start(self, now: int) -> list[Action]:
        """The agent has come up, for the first time or again."""
        return []

    def receive(self, now: int, sender: int, message: Message) -> list[Action]:
        """A message of the strategy's own has arrived."""
        return []

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        """A timer that the strategy set is due."""
        return []

    def slot_ended(self, now: int, task: int) -> list[Action]:
        """The agent has finished a slot on this task."""
        return []

    def withdraw(self, now: int, task: int) -> list[Action]:
        """The agent is about to forget its mask for this task."""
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
        """Name the offline peers to probe before the others."""
        return ()

    def probes(self) -> Sequence[int]:
        """Name the offline peers to probe beside a query."""
        members, fanout = self.standing.members, self.settings.fanout
        missed = members.next_offline(fanout - 1, self.missed())
        return list(dict.fromkeys([*missed, *members.next_offline(fanout - len(missed))]))

    def peer_returned(self, now: int, peer: int) -> list[Action]:
        """A peer that a probe finds may be gone again by the next query, so it gets the one just made."""
        if self._latest is None:
            return []
        asked, query, receivers = self._latest
        is_fresh = now - asked <= self.settings.connect_timeout
        if not is_fresh or peer in receivers or not self._would_ask(peer, query, receivers):
            return []
        self._latest = asked, query, [*receivers, peer]
        return [Send(query, [peer])]

    def send(self, now: int, query: Query, receivers: Sequence[int]) -> list[Action]:
        """Send a query, and keep it for the peers that its probes may find."""
        self._latest = (now, query, receivers) if self.standing.members.offline else None
        return [Send(query, receivers)]

    def _would_ask(self, peer: int, query: Query, receivers: Sequence[int]) -> bool:
        """Say whether the query would have gone to this peer. A user's `targets` may not bear repeating."""
        return False


class Broadcast(Discovery):
    """A query goes to every online peer, as in the paper."""

    asks_all = True

    @classmethod
    def shared_settings(cls) -> list[type[Section]]:
        return []

    def probes(self) -> Sequence[int]:
        return list(self.standing.members.offline)

    def _would_ask(self, peer: int, query: Query, receivers: Sequence[int]) -> bool:
        return peer in self.targets(query)


class Neighbours(Broadcast):
    """A query goes to the peers that are one link away."""

    asks_all, asks_neighbours = False, True

    @classmethod
    def reach(cls, plan: Plan, settings: Any) -> float:
        return plan.mean_neighbours

    def targets(self, query: Query) -> Sequence[int]:
        """Where links come and go the agent sees who is there, so it needs no probes to find them."""
        return self.standing.neighbours

    def missed(self) -> Collection[int]:
        return self.standing.place.neighbours or ()

    def probes(self) -> Sequence[int]:
        if self.standing.sees_contacts:
            return ()
        offline, neighbours = self.standing.members.offline, self.standing.place.neighbours
        return list(offline) if neighbours is None else [peer for peer in neighbours if peer in offline]


class Gossip(Discovery):
    """A query goes to `fanout` random online peers."""

    @classmethod
    def reach(cls, plan: Plan, settings: Any) -> float:
        return float(settings.fanout)

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._draws = Draws(standing.place.seed, "gossip")

    def targets(self, query: Query) -> Sequence[int]:
        fanout = self.settings.fanout
        return self.standing.members.sample(fanout, self._draws, query.incarnation, query.query)

    def _would_ask(self, peer: int, query: Query, receivers: Sequence[int]) -> bool:
        return len(receivers) < self.settings.fanout and peer in self.targets(query)
