"""Each agent's uplink and downlink, from the scenario, a topology file or a rate trace."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.formats.traces import read_rates
from l2d2c_sim.network.topology.layout import Layout
from l2d2c_sim.network.topology.rates import RateCycle, ShiftedCycle
from l2d2c_sim.scenario.network import Network, RateTrace


class RateLimits(NamedTuple):
    """By agent, a rate in bit/s or one that changes. An agent that is left out has no limit."""

    uplinks: Mapping[int, int | ShiftedCycle]
    downlinks: Mapping[int, int | ShiftedCycle]
    notes: tuple[str, ...]

    @property
    def vary(self) -> bool:
        return any(
            isinstance(rate, ShiftedCycle) for rate in (*self.uplinks.values(), *self.downlinks.values())
        )


def limits_of(layout: Layout, settings: Network, seed: int) -> RateLimits:
    """Agents that share a trace start at seeded offsets, and one that has a trace to itself at its start."""
    notes: list[str] = []
    cycles: dict[str, RateCycle] = {}  # by their settings
    alike: dict[tuple[tuple[int, ...], ...], RateCycle] = {}  # a saved run has the files under other names

    def read(key: str, limit: int | RateTrace) -> int | RateCycle:
        if isinstance(limit, int):
            return limit
        if (written := repr(limit)) not in cycles:
            times, rates, period, remarks = read_rates(limit)
            cycles[written] = alike.setdefault((tuple(times), tuple(rates)), RateCycle(times, rates, period))
            notes.append(f"network.{key}: {' '.join(remarks)}")
        return cycles[written]

    def limits(name: str, stated: Mapping[int, int]) -> dict[int, int | ShiftedCycle]:
        common = getattr(settings, name) and read(name, getattr(settings, name))
        chosen: dict[int, int | RateCycle] = {}
        for agent, home in enumerate(layout.homes):
            own = getattr(settings.per_node.get(agent), name, None)
            if rate := read(f"per_node.{agent}.{name}", own) if own else stated.get(home) or common:
                chosen[agent] = rate
        users, draws = Counter(chosen.values()), Draws(seed, "rate offsets")
        return {
            agent: rate
            if isinstance(rate, int)
            else ShiftedCycle(rate, draws.below(rate.period, agent) if users[rate] > 1 else 0)
            for agent, rate in chosen.items()
        }

    return RateLimits(limits("uplink", layout.uplinks), limits("downlink", layout.downlinks), tuple(notes))
