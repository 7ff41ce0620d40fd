"""A scenario's radio: how its agents move, and the limits on that."""

import math
from itertools import takewhile

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.positions import read_positions
from l2d2c_sim.network.faults.contacts import MAX_RANDOM_CONTACTS
from l2d2c_sim.network.faults.names import agents_named
from l2d2c_sim.network.mobility.meetings import MAX_LINKS, meetings
from l2d2c_sim.network.mobility.paths import Movement, RandomWaypoint, RecordedPaths
from l2d2c_sim.scenario.radio import Radio
from l2d2c_sim.scenario.schema import Scenario

MAX_MOVING_AGENTS = 20_000
MAX_LEGS = 2_000_000

# Random waypoint crowds the middle, so agents meet this much more often than if they were spread evenly.
_CROWDING = 1.4


def movement_of(scenario: Scenario) -> tuple[Movement | None, dict[str, int], list[str]]:
    """Give the paths if there is a radio, the agent of each name in its file, and notes on what was read."""
    radio, agents = scenario.network.radio, scenario.agents.count
    if radio is None:
        return None, {}, []
    if agents > MAX_MOVING_AGENTS:
        raise BadSetting("agents.count", f"a radio moves at most {MAX_MOVING_AGENTS:,} agents.")
    if radio.positions is None:
        return RandomWaypoint(radio, agents, scenario.seed), {}, []
    paths, notes = read_positions(radio)
    # A name is the same agent in a trace of churn.
    of_churn = scenario.churn.names if scenario.churn and scenario.churn.names else {}
    mapped = radio.names or {name: of_churn[name] for name in paths if name in of_churn}
    named, mapping = agents_named("network.radio.names", list(paths), mapped, scenario)
    if agents in named.values():
        raise BadSetting("network.radio.names", "a server does not move. Leave it out.")
    if len(named) < agents:
        problem = f"the file places {counted(len(paths), 'node')}, and there are {counted(agents, 'agent')}."
        raise BadSetting("network.radio.positions", f"{problem} Add the others, or lower agents.count.")
    read = f"Read {counted(sum(map(len, paths.values())), 'position')} of {counted(len(paths), 'node')}."
    if surplus := len(paths) - agents:
        notes.append(f"Ignored the positions of {counted(surplus, 'name')} surplus to the agents.")
    movement = RecordedPaths({agent: paths[name] for name, agent in named.items()})
    return movement, named, [read, *notes, *mapping]


def check_radio(radio: Radio, movement: Movement, duration: int) -> None:
    """Refuse what would be too much work for a run of about this length."""
    if not isinstance(movement, RandomWaypoint):
        links_at_once(radio, movement)  # This refuses a crowd at the start.
        return
    legs, links, contacts = _forecast(radio, movement, duration)
    for count, limit, what, advice in (
        (links, MAX_LINKS, "links up at once", "Lower `range`, or widen `area`"),
        (legs, MAX_LEGS, "waypoints", "Lower `speed`, widen `area` or shorten the run"),
        (contacts, MAX_RANDOM_CONTACTS, "contacts", "Lower `speed` or `range`, or shorten the run"),
    ):
        if count > limit:
            problem = f"the run has about {count:,.0f} {what}, past the limit of {limit:,}."
            raise BadSetting("network.radio", f"{problem} {advice}.")


def links_at_once(radio: Radio, movement: Movement) -> float:
    """Estimate how many links are up. Of a file, those at the start stand for all times."""
    if isinstance(movement, RandomWaypoint):
        return _forecast(radio, movement, 0)[1]
    return sum(1 for _ in takewhile(lambda switch: switch[0] == 0, meetings(movement, radio.range)))


def _forecast(radio: Radio, movement: RandomWaypoint, duration: int) -> tuple[float, float, float]:
    """Estimate a run's legs, the links that are up at once, and its contacts."""
    assert radio.area
    pairs, diagonal = movement.agents * (movement.agents - 1) / 2, math.hypot(*radio.area)
    leg = 0.36 * diagonal  # The mean is from 0.33 of it on a line to 0.37 on a square.
    legs = seconds(duration) / (leg * movement.pace + seconds(radio.pause or 0))
    # In a narrow field, what is in range is a stretch of it and not a disc.
    across, along = sorted(min(1, 2 * radio.range / side) for side in radio.area)
    links = pairs * min(1, _CROWDING * math.pi / 4 * across * along)
    meets = min(1, _CROWDING * along * leg / max(radio.area) * 4 / math.pi) if radio.range < diagonal else 0
    return movement.agents * legs, links, links + pairs * legs * meets
