"""How agents move: along straight lines, from one waypoint to the next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import numpy as np

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.formats.positions import Waypoint
from l2d2c_sim.scenario.radio import Radio


class Movement(Protocol):
    """The paths of all agents. They are worked out as far as they are read, since a run has no fixed end."""

    @property
    def agents(self) -> int: ...

    def path(self, agent: int) -> Iterator[Waypoint]:
        """The first waypoint is at time 0, and times rise. An agent stays at its last, if it has one."""


@dataclass(frozen=True)
class RecordedPaths:
    """Paths from a file. Before its first waypoint, an agent waits there."""

    paths: Mapping[int, Sequence[Waypoint]]

    @property
    def agents(self) -> int:
        return len(self.paths)

    def path(self, agent: int) -> Iterator[Waypoint]:
        waypoints = self.paths[agent]
        if waypoints[0].time:
            yield waypoints[0]._replace(time=0)
        yield from waypoints


class RandomWaypoint:
    """Each agent goes to a uniform point at a uniform speed, pauses, and does so again without end."""

    def __init__(self, radio: Radio, agents: int, seed: int) -> None:
        assert radio.area and radio.speed
        self.agents = agents
        (self._width, self._height), (self._slowest, self._fastest) = radio.area, radio.speed
        self._pause = radio.pause or 0
        self._draws = Draws(seed, "movement")

    @property
    def pace(self) -> float:
        """This is the mean of the seconds that a leg takes for each metre."""
        slowest, fastest = self._slowest, self._fastest
        if slowest == fastest:
            return 1 / slowest if slowest else math.inf
        return math.log1p((fastest - slowest) / slowest) / (fastest - slowest)

    def path(self, agent: int) -> Iterator[Waypoint]:
        uniforms = map(self._draws.under(agent).uniform, count())
        if not self._fastest:
            yield Waypoint(0, *self._point(uniforms))
            return
        start, here = self._first_leg(uniforms)
        yield start
        pause = self._pause * (start[1:] != here[1:])  # Otherwise its first leg was the rest of a pause.
        while True:
            yield here
            if pause:
                yield (here := here._replace(time=here.time + pause))
            speed = self._slowest + next(uniforms) * (self._fastest - self._slowest)
            here, pause = _walk(here, self._point(uniforms), speed), self._pause

    def _first_leg(self, uniforms: Iterator[float]) -> tuple[Waypoint, Waypoint]:
        """Start in the steady state (Navidi and Camp, 2004), so that a run needs no warm-up.

        A random moment falls into a leg and its pause with a chance in proportion to how long they last. So
        long and slow legs are the likelier, and agents are more often in the middle of the field.
        """
        pause = seconds(self._pause)
        longest = pause + self.pace * _distance((0, 0), (self._width, self._height))
        while True:
            (x, y), goal = self._point(uniforms), self._point(uniforms)
            moment = next(uniforms) * longest
            if moment < pause + self.pace * _distance((x, y), goal):
                break
        share = next(uniforms)
        if moment < pause:
            return Waypoint(0, *goal), Waypoint(max(1, round(share * self._pause)), *goal)
        start = Waypoint(0, x + share * (goal[0] - x), y + share * (goal[1] - y))
        # Single precision hides the last bit of the power, in which machines may differ.
        faster = float(np.float32((self._fastest / self._slowest) ** next(uniforms)))
        return start, _walk(start, goal, self._slowest * faster)

    def _point(self, uniforms: Iterator[float]) -> tuple[float, float]:
        return next(uniforms) * self._width, next(uniforms) * self._height


def position_table(movement: Movement | None, end: int) -> dict[str, list[float]]:
    """Give the waypoints of a run that ended then, as columns. Each path is cut off at that time."""
    agents = range(movement.agents if movement else 0)
    rows = [(agent, point) for agent in agents if movement for point in _until(movement.path(agent), end)]
    return {
        "time_s": [seconds(point.time) for _, point in rows],
        "agent": [agent for agent, _ in rows],
        "x_m": [point.x for _, point in rows],
        "y_m": [point.y for _, point in rows],
    }


def _until(path: Iterator[Waypoint], end: int) -> Iterator[Waypoint]:
    yield (last := next(path))
    for point in path:
        if point.time > end:
            share = (end - last.time) / (point.time - last.time)
            x, y = last.x + share * (point.x - last.x), last.y + share * (point.y - last.y)
            last = Waypoint(last.time, x, y)
            break
        yield (last := point)
    if last.time < end:
        yield last._replace(time=end)


def _walk(start: Waypoint, goal: tuple[float, float], speed: float) -> Waypoint:
    return Waypoint(start.time + max(1, round(_distance(start[1:], goal) / speed * SECOND)), *goal)


def _distance(one: Sequence[float], other: Sequence[float]) -> float:
    """Unlike `math.hypot`, a square root gives the same last bit on every machine."""
    across, along = one[0] - other[0], one[1] - other[1]
    return math.sqrt(across * across + along * along)
