"""What an agent has spent on computing, on its radio and on time, and what its battery has left.

The account is in whole attojoules, so that a battery of exactly five iterations pays for five.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Note, Record, Spent, Trained
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.network.bandwidth import Route
from l2d2c_sim.network.topology.layout import Layout
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.schema import Scenario

_JOULE = 10**18
_MEGABYTE = 10**6
_COMPUTING, _SENDING, _RECEIVING, _IDLING = range(4)


def _exact(joules: float) -> int:
    return round(Fraction(repr(joules)) * _JOULE)


class Battery:
    """One agent's account, through all its lives. Without `agents.battery` it only counts.

    It has no clock. It asks its driver, by `set_alarm`, to call `ring` at a time when it may be empty.
    """

    __slots__ = ("_alarm", "_left", "_prices", "_since", "_spent", "set_alarm")

    def __init__(self, scenario: Scenario, agent: int) -> None:
        energy, capacity = scenario.energy_of(agent), scenario.battery_of(agent)
        self._prices = (  # These are for an iteration, for a byte each way and for a nanosecond.
            _exact(energy.iteration),
            _exact(energy.send) // _MEGABYTE,
            _exact(energy.receive) // _MEGABYTE,
            _exact(energy.idle) // SECOND,
        )
        self._left = None if capacity is None else _exact(capacity)
        self._spent = [0] * len(self._prices)
        self._since: int | None = None  # Time has been paid for until then. It is None while it is down.
        self._alarm: int | None = None
        self.set_alarm: Callable[[int], None] = lambda time: None

    @property
    def is_empty(self) -> bool:
        return self._left == 0

    def remaining(self, now: int) -> float:
        self._catch_up(now)
        return math.inf if self._left is None else self._left / _JOULE

    def spent(self, now: int) -> Spent:
        self._catch_up(now)
        return Spent(*(amount / _JOULE for amount in self._spent))

    def restore(self, spent: Spent, is_empty: bool = False) -> None:
        """Go on from an account that was written down. Its figures are rounded, so it says if it is empty."""
        before, self._spent = sum(self._spent), [_exact(joules) for joules in spent]
        if self._left is not None:
            self._left = 0 if is_empty else max(0, self._left + before - sum(self._spent))

    def switch(self, now: int, is_on: bool) -> None:
        """An agent pays for time only while it is up."""
        self._catch_up(now)
        self._since = now if is_on else None
        self._watch(now)

    def compute(self, now: int, iterations: Fraction) -> bool:
        """Pay for a job that has ended, and say whether there was enough. If not, its result is lost."""
        return self._pay(now, _COMPUTING, round(iterations * self._prices[_COMPUTING]))

    def send(self, now: int, size: int) -> None:
        self._pay(now, _SENDING, size * self._prices[_SENDING])

    def receive(self, now: int, size: int) -> bool:
        return self._pay(now, _RECEIVING, size * self._prices[_RECEIVING])

    def ring(self, now: int) -> bool:
        """Say whether the battery is empty. If not, it sets its next alarm."""
        self._catch_up(now)
        if self._alarm is not None and self._alarm <= now and not self.is_empty:
            self._alarm = None
            self._watch(now)
        return self.is_empty

    def _pay(self, now: int, use: int, amount: int) -> bool:
        self._catch_up(now)
        was_enough = self._take(use, amount)
        self._watch(now)
        return was_enough

    def _take(self, use: int, amount: int) -> bool:
        taken = amount if self._left is None else min(amount, self._left)
        self._spent[use] += taken
        if self._left is not None:
            self._left -= taken
        return taken == amount

    def _catch_up(self, now: int) -> None:
        if self._since is not None and now > self._since:
            self._take(_IDLING, (now - self._since) * self._prices[_IDLING])
            self._since = now

    def _watch(self, now: int) -> None:
        """Each payment brings the end nearer. An alarm at half the time left has to be moved only seldom."""
        power = 0 if self._since is None else self._prices[_IDLING]
        if self._left is None or (self._left and not power):
            return
        lasts = -(-self._left // power) if self._left else 0
        if self._alarm is None or now + lasts < self._alarm:
            self._alarm = now + (lasts // 2 if lasts > SECOND else lasts)
            self.set_alarm(self._alarm)


def battery_of(scenario: Scenario, host: int) -> Battery | None:
    """Give None where energy is not counted. A server is on the mains."""
    return Battery(scenario, host) if scenario.has_energy and host < scenario.agents.count else None


def forwarders(route: Route, layout: Layout) -> list[int]:
    """These agents take a message off one link and put it on the next. A file's routers are no agents."""
    return [] if layout.routers else [link.source for link in route.links[1:]]


class Ledger:
    """All agents' batteries. It hands an agent's account to `sink` after each iteration, start and stop."""

    def __init__(self, plan: Plan, sink: Callable[[int, int, Spent, float], None]) -> None:
        scenario, self._plan, self._sink = plan.scenario, plan, sink
        agents = range(scenario.agents.count if scenario.has_energy else 0)
        self.batteries = {agent: Battery(scenario, agent) for agent in agents}

    def start(self) -> None:
        for agent in self._plan.founders.ordered if self.batteries else ():
            self.record(0, agent, Note("join"))

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if agent is None or agent not in self.batteries:
            return
        if type(record) is Note and record.kind in (*GOES_DOWN, *GOES_UP):
            self.batteries[agent].switch(self._within(now), record.kind in GOES_UP)
        elif type(record) is not Trained:
            return
        self._write(self._within(now), agent)

    def sent(self, now: int, sender: int, route: Route | None, size: int) -> None:
        """These bytes have left the sender, and have been put on each link of the route."""
        now = self._within(now)
        if battery := self.batteries.get(sender):
            battery.send(now, size)
        for agent in forwarders(route, self._plan.layout) if route else ():
            if battery := self.batteries.get(agent):
                battery.receive(now, size)
                battery.send(now, size)

    def received(self, now: int, receiver: int, size: int) -> bool:
        """Say whether the receiver had the energy to take all of these bytes."""
        battery = self.batteries.get(receiver)
        return battery is None or battery.receive(self._within(now), size)

    def finish(self, end: int) -> None:
        for agent in self.batteries:
            self._write(end, agent)

    def _within(self, now: int) -> int:
        return min(now, self._plan.scenario.until or now)

    def _write(self, now: int, agent: int) -> None:
        battery = self.batteries[agent]
        self._sink(now, agent, battery.spent(now), battery.remaining(now))
