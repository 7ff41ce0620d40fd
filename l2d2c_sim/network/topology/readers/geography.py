"""Where nodes are, and how long light takes between them in fibre."""

import math

from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.network.topology.readers.listing import Node, Unreadable, quote
from l2d2c_sim.network.topology.readers.numbers import is_blank

KILOMETRES_PER_MILLISECOND = 200
EARTH_RADIUS = 6371.0

Position = tuple[float, float]  # longitude, latitude

_LONGITUDE = ("longitude", "lon", "lng", "long")
_LATITUDE = ("latitude", "lat")


def fibre_latency(kilometres: float) -> int:
    return round(kilometres * MILLISECOND / KILOMETRES_PER_MILLISECOND)


def great_circle(start: Position, end: Position) -> float:
    """Kilometres, by the haversine formula."""
    (lon1, lat1), (lon2, lat2) = map(math.radians, start), map(math.radians, end)
    chord = (
        math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * EARTH_RADIUS * math.asin(min(1.0, math.sqrt(chord)))


def find_positions(nodes: list[Node]) -> tuple[dict[int, Position], list[str]]:
    """The position of each node that has one, by index, and notes on what was assumed."""
    named: dict[int, Position] = {}
    pairs: dict[int, Position] = {}
    for index, node in enumerate(nodes):
        attributes = {name.lower(): value for name, value in node.attributes.items() if not is_blank(value)}
        longitude = next((attributes[name] for name in _LONGITUDE if name in attributes), None)
        latitude = next((attributes[name] for name in _LATITUDE if name in attributes), None)
        if longitude is not None and latitude is not None:
            named[index] = _degrees(longitude), _degrees(latitude)
            if not _on_earth(named[index]):
                problem = f"longitude {quote(longitude)} and latitude {quote(latitude)} are no place on Earth"
                raise Unreadable(node.place, f"{problem}. Give degrees within ±180 and ±90.")
        elif (pair := attributes.get("pos", attributes.get("position"))) is not None:
            if not isinstance(pair, list) or len(pair) != 2:
                pairs[index] = math.nan, math.nan
            elif not any(map(is_blank, pair)):
                pairs[index] = _degrees(pair[0]), _degrees(pair[1])
    if not pairs:
        return named, []
    # Layout algorithms also write 'pos', in the unit square or in pixels.
    if all(max(map(abs, pair)) <= 1 for pair in pairs.values()) or not all(map(_on_earth, pairs.values())):
        return named, ["Node positions look like a drawing's, not like degrees, and were not used."]
    return named | pairs, ["Node positions were taken as [longitude, latitude] in degrees."]


def _degrees(value: object) -> float:
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return math.nan


def _on_earth(position: Position) -> bool:
    return abs(position[0]) <= 180 and abs(position[1]) <= 90
