"""An agent's side of the protocol: which part handles which event."""

from collections.abc import Callable
from typing import Any

from l2d2c_sim.core.node import Action
from l2d2c_sim.peers import messages
from l2d2c_sim.peers.discovery import Broadcast, Discovery, Gossip, Neighbours
from l2d2c_sim.peers.exchange import Exchange
from l2d2c_sim.peers.hubs import HubDiscovery
from l2d2c_sim.peers.presence import Presence
from l2d2c_sim.peers.standing import Standing
from l2d2c_sim.scenario.plugins import plugin_of
from l2d2c_sim.scenario.schema import ProtocolSettings

STRATEGIES: dict[str, type[Discovery]] = {
    "broadcast": Broadcast,
    "neighbours": Neighbours,
    "gossip": Gossip,
    "hub": HubDiscovery,
}


def strategy_of(settings: ProtocolSettings) -> type[Discovery]:
    return plugin_of(settings) or STRATEGIES[settings.discovery]


class Peer:
    def __init__(self, standing: Standing) -> None:
        self.discovery = strategy_of(standing.place.settings)(standing)
        self.exchange = Exchange(standing, self.discovery)
        self._presence = Presence(standing, self.discovery)
        self._members = standing.members
        self._handlers: dict[type, Callable[[int, int, Any], list[Action]]] = {
            messages.IDQ: self.discovery.answer,
            messages.QR: self.exchange.on_offer,
            messages.MR: self.exchange.on_request,
            messages.MTR: self.exchange.on_mask,
            messages.NOMASK: self.exchange.on_no_mask,
            messages.JOIN: self._presence.on_join,
            messages.TABLE: self._presence.on_table,
            messages.ANNOUNCE: self._presence.on_announce,
            messages.BYE: self._presence.on_bye,
            messages.PROBE: self._presence.on_probe,
            messages.ALIVE: self._presence.on_alive,
        }

    def start(self, now: int) -> list[Action]:
        return self._presence.start(now) + self.discovery.start(now)

    def stop(self, now: int) -> list[Action]:
        return self._presence.stop()

    def receive(self, now: int, sender: int, message: messages.Message) -> list[Action]:
        handle = self._handlers.get(type(message)) or self.discovery.receive
        if self._members.is_online(sender) or isinstance(message, messages.BYE):
            return handle(now, sender, message)
        return self._presence.heard_from(now, sender) + handle(now, sender, message)

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        match tag:
            case ("window", number):
                return self.exchange.close_window(now, number)
            case ("expiry", task, number):
                return self.exchange.expire(now, task, number)
            case ("join",):
                return self._presence.join(now)
            case ("probe",):
                return self._presence.probe(now)
        return self.discovery.timer(now, tag)

    def refused(self, now: int, receiver: int, message: messages.Message) -> list[Action]:
        # A hub can name a provider that this agent has not met.
        self._members.meet(receiver)
        if isinstance(message, messages.MR):
            self.exchange.give_up(now, message.task, receiver)
        return self._presence.lose(now, receiver, "refused")
