"""Random fault schedules, written as a scenario would have them."""

from itertools import count, islice
from typing import Any

from l2d2c_sim.agent.wire import carries_masks
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.protocols import ConnectionSettings, QuerySettings, RequestSettings
from l2d2c_sim.scenario.units import format_duration

Settings = dict[str, Any]

MOST_FAULTS = 6
# Faults begin and end in this part of a run. The rest shows whether the protocol recovers.
TROUBLED_PART = 1 / 3
MOVING_ONE_IN = 5  # schedules
MOST_MOVING_LINKS = 5000


def with_random_faults(settings: Settings, plan: Plan, seed: int) -> Settings:
    """The settings of `plan` with another seed, and with faults drawn from it after their own."""
    faults = _Author(plan, seed).faults()
    return settings | {"seed": seed, "faults": [*settings.get("faults", ()), *faults]}


def with_random_contacts(settings: Settings, plan: Plan, seed: int) -> Settings:
    """Now and then, the same settings on links that come and go.

    Contacts last for the whole run, so a scenario that expects figures or events of its own gets none.
    """
    draws, scenario = Draws(seed, "explore contacts"), plan.scenario
    is_free = not (scenario.network.moves or scenario.expect.figures or scenario.expect.events)
    is_small = scenario.hosts > 1 and plan.layout.link_count <= MOST_MOVING_LINKS
    if draws.below(MOVING_ONE_IN, 0) or not (
        is_free and is_small and (plan.protocol.uses_discovery or plan.protocol.hears_contacts())
    ):
        return settings
    whole = plan.duration // MILLISECOND
    up, down = (max(1, whole // [1, 4, 16, 64][draws.below(4, turn)]) * MILLISECOND for turn in (1, 2))
    moving: Settings = {"contacts": {"up": format_duration(up), "down": format_duration(down)}}
    if draws.below(2, 3) and not plan.uses_hubs:
        moving["forwarding"] = False
    return settings | {"network": settings.get("network", {}) | moving}


class _Author:
    def __init__(self, plan: Plan, seed: int) -> None:
        self._plan, self._agents = plan, plan.scenario.agents.count
        self._draws, self._turns = Draws(seed, "explore"), count()
        self._horizon = max(2, int(plan.duration * TROUBLED_PART) // MILLISECOND)
        self._joining = set(plan.schedule.joins)

    def faults(self) -> list[Settings]:
        kinds = [self._outage, self._outage, self._window, self._drop]
        if self._agents > 1:
            kinds += [self._partition, self._partition, self._join, self._link]
        drawn = (self._pick(kinds)() for _ in range(1 + self._below(MOST_FAULTS)))
        return [fault for fault in drawn if fault]

    def _outage(self) -> Settings:
        fault = self._span() | {self._pick(["crash", "crash", "leave"]): self._some(2)}
        if not self._below(4):
            del fault["for"]
        return fault | ({"amnesia": True} if self._below(2) else {})

    def _partition(self) -> Settings:
        return self._span() | {"partition": [self._some(self._agents - 1)]}

    def _window(self) -> Settings:
        if self._below(2):
            return self._span() | {"loss": self._pick([0.2, 0.5, 0.9, 1])}
        keys = self._plan.scenario.protocol_keys
        window, connect = keys(QuerySettings).reply_window, keys(ConnectionSettings).connect_timeout
        timeout = self._pick([window, connect, keys(RequestSettings).transfer_timeout])
        return self._span() | {"latency": format_duration(timeout * self._pick([1, 2, 4]) // 2)}

    def _drop(self) -> Settings:
        every = self._plan.message_kinds
        weighty = [kind for kind in every if kind.is_request or carries_masks(kind)]
        kinds = [kind.__name__ for kind in (*weighty, *weighty, *every)]
        return {"drop": {"kind": self._pick(kinds), "nth": 1 + self._below(3)}}

    def _join(self) -> Settings:
        joiners = [agent for agent in self._some(2) if agent not in self._joining]
        self._joining.update(joiners)
        via = [agent for agent in self._some(1) if agent not in joiners]
        return {"at": self._span()["at"], "join": joiners} | ({"via": via} if via else {}) if joiners else {}

    def _link(self) -> Settings:
        layout = self._plan.layout
        one = layout.homes[self._below(self._agents)]
        near = [node for node in (layout.links[one] if layout.links else range(layout.nodes)) if node != one]
        if not near:
            return {}
        return self._span() | {"link_down": [[layout.name(one), layout.name(self._pick(near))]]}

    def _span(self) -> Settings:
        """Often at once or short, since races lie there."""
        start = self._below(self._horizon // self._pick([1, 1, 4]) or 1)
        length = 1 + self._below((self._horizon - start) // self._pick([1, 1, 10, 100]) or 1)
        return {"at": format_duration(start * MILLISECOND), "for": format_duration(length * MILLISECOND)}

    def _some(self, most: int) -> list[int]:
        return sorted(islice(self._draws.shuffled(self._agents, next(self._turns)), 1 + self._below(most)))

    def _pick(self, choices: list[Any]) -> Any:
        return choices[self._below(len(choices))]

    def _below(self, limit: int) -> int:
        return self._draws.below(limit, next(self._turns))
