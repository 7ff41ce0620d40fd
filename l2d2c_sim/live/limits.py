"""What an agent allows its peers. docs/wire.md lists the limits and the reasons for refusal."""

import time
from dataclasses import dataclass

from l2d2c_sim.core.time import seconds
from l2d2c_sim.network.tcp import IDLE_CLOSE
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.protocols import ConnectionSettings, RequestSettings

CONNECTIONS_PER_PEER = 4  # two in use, and two that are being replaced
QUEUED_MESSAGES = 1024  # for each peer
QUEUED_MASKS = 64


class Refusal(Exception):
    """Something from a peer that is not accepted. It is counted under `reason`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class Limits:
    """Times are seconds on the wall, and rates are per second and peer."""

    strangers: int  # connections that have not greeted yet
    frame_bytes: int
    connect: float
    greeting: float
    stall: float  # for a peer that takes nothing of what is written to it
    idle: float  # a sender closes its connection after half of this
    messages: float
    masks: float  # requests for masks, and masks


def limits_for(plan: Plan, speed: float = 1.0, least_patience: float = 0.0) -> Limits:
    scenario = plan.scenario
    agents = scenario.hosts
    connect = max(seconds(scenario.protocol_keys(ConnectionSettings).connect_timeout) / speed, least_patience)
    iterations = speed / seconds(min(map(plan.timetable.iteration_time, range(agents))))
    return Limits(
        strangers=min(64 + 2 * agents, 512),
        frame_bytes=2**18 + 16 * agents + 128 * scenario.tasks.total,
        connect=connect,
        greeting=connect + 2,
        stall=max(seconds(scenario.protocol_keys(RequestSettings).transfer_timeout) / speed, connect),
        idle=2 * max(seconds(IDLE_CLOSE), connect),
        messages=max(1000, 20 * iterations),
        masks=max(20, 4 * iterations),
    )


class Allowance:
    """A token bucket that holds two seconds' worth."""

    def __init__(self, rate: float) -> None:
        self._rate, self._tokens, self._filled = rate, 2 * rate, time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens = min(2 * self._rate, self._tokens + (now - self._filled) * self._rate)
        self._filled = now
        granted = self._tokens >= 1
        self._tokens -= granted
        return granted
