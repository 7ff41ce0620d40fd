"""Gossip averaging (Hegedűs et al., 2021): there is no server, and nobody waits."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from l2d2c_sim.methods.averaging.rounds import Averaging
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import Actions, Admit, Adopt, Draws, Mask, Message, Outcome, Send, Standing


class MODEL(Message, frozen=True, tag=44):
    """My payload for this task."""

    meaning = "an agent’s mask or weights, sent to a peer to be averaged"

    task: int
    mask: Mask


class GossipAveraging(Averaging):
    """Each round an agent sends its payload to a random alike peer in reach, which averages the two."""

    messages = (MODEL,)

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._draws = Draws(standing.place.seed, "averaging")
        place = standing.place
        self._in_reach = place.layout.in_reach(place.agent, place.scenario.network.forwarding)
        if place.fleet.is_unlike:
            peers = range(self.agents) if self._in_reach is None else self._in_reach
            self._in_reach = [peer for peer in peers if peer != place.agent and standing.is_alike(peer)]
        self._sent: dict[int, Mask] = {}  # by task, in the latest round
        self._waiting: list[tuple[int, MODEL]] = []  # with its sender, until the job in hand has ended
        self._merged: dict[int, Mask] = {}  # by task, the newest average that is yet to be adopted

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        super().iteration_ended(now, task, outcome)
        actions: Actions = []
        if trained := self.end_round():
            self._sent, peer = trained, self._draw()
            actions += [Send(MODEL(*each), peer) for each in trained.items()]
        return actions + self._take_waiting(now)

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        """A model that found nobody there goes to another peer, unless a later round has overtaken it."""
        is_latest = isinstance(message, MODEL) and self._sent.get(message.task) is message.mask
        return [Send(message, self._draw(receiver))] if is_latest else []

    def missed(self) -> Collection[int]:
        return self._in_reach or ()

    @classmethod
    def warnings(cls, plan: Plan, settings: Any) -> Iterator[str]:
        agents, forwarding = plan.scenario.agents.count, plan.scenario.network.forwarding
        if not forwarding and (alone := sum(plan.layout.in_reach(a, False) == [] for a in range(agents))):
            yield f"Without forwarding, some agents have no peer to send a model to: {alone:,} of {agents:,}."

    def _draw(self, *refusing: int) -> list[int]:
        """Draw one online peer in reach, or none if there is none."""
        standing, members = self.standing, self.standing.members
        peers, is_there = self._in_reach, members.is_online
        if standing.sees_contacts and not standing.place.scenario.network.forwarding:
            peers, is_there = standing.neighbours, standing.is_alike
        if peers is None:
            drawn = members.sample(1 + len(refusing), self._draws, standing.iteration, *refusing)
        else:
            order = self._draws.shuffled(len(peers), members.agent, standing.iteration, *refusing)
            drawn = [peers[at] for at in order if is_there(peers[at])]
        return [peer for peer in drawn if peer not in refusing][:1]

    def receive(self, now: int, sender: int, message: Message) -> Actions:
        if isinstance(message, MODEL):
            self._waiting.append((sender, message))
        return self._take_waiting(now) if self.has_finished else []

    def accept(self, now: int, task: int, mask: Mask) -> bool:
        """Of several averages that came together, the last holds all the others."""
        if self._merged.get(self.key(task)) is not mask:
            return False
        del self._merged[self.key(task)]
        return True

    def _take_waiting(self, now: int) -> Actions:
        waiting, self._waiting = self._waiting, []
        return [
            Admit(model.task, model.mask, sender, partial(self._merge, model.task, sender))
            for sender, model in waiting
        ]

    def _merge(self, task: int, sender: int, now: int, mask: Mask) -> Actions:
        own = self._merged.get(self.key(task), self.standing.store.serving(task))
        merged = self._merged[self.key(task)] = self.combine(task, [own, mask] if own else [mask])
        return [Adopt(task, merged, sender)]
