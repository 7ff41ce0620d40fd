"""The attributes of a node or link, converted to nanoseconds, bit/s, fractions and degrees."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal

from l2d2c_sim.core.time import DAY, MILLISECOND
from l2d2c_sim.formats.listing import ListedNode, Listing, Place, Unreadable, listed, quote
from l2d2c_sim.formats.names import KILOMETRES, LINK_QUANTITIES, Meaning, meaning_of, role_of
from l2d2c_sim.formats.quantities import bits_a_second, is_blank, nanoseconds, split_quantity
from l2d2c_sim.scenario.units import format_duration, format_rate, parse_probability, parse_rate

MAX_KILOMETRES = 10**12
KILOMETRES_PER_MILLISECOND = 200
EARTH_RADIUS = 6371.0

Position = tuple[float, float]  # longitude, latitude

_LONGITUDE = ("longitude", "lon", "lng", "long")
_LATITUDE = ("latitude", "lat")
_OTHER_TIME_UNIT = re.compile(r"(?i:\b(?:micro|nano)?seconds?\b)|\b(?:[uµμn]s|u?sec)\b|[(\[]s[)\]]|_[un]?s\b")
_ROUND_TRIP = re.compile(r"\brtts?\b|round.?trip|\bping\b", re.IGNORECASE)
_BOOKKEEPING = frozenset(["id", "key", "", "LinkSpeed", "LinkSpeedUnits"])  # the last two repeat LinkSpeedRaw


@dataclass
class Converter:
    """This converts one file's values, and remembers what it assumed on the way."""

    latency_unit: int | None
    bandwidth_unit: int | None
    round_trip: bool | None = None  # It is None where the scenario has no such key.
    listing: Listing = field(default_factory=lambda: Listing(""))
    _assumptions: dict[str, None] = field(default_factory=dict)
    _unused: dict[str, None] = field(default_factory=dict)
    _needed_settings: set[str] = field(default_factory=set)
    _converted: dict[tuple[str, str], float] = field(default_factory=dict)

    def node_values(self, attributes: dict[str, object], place: Place) -> dict[str, float]:
        unused: dict[str, None] = {}
        values = self._values(attributes, ("uplink", "downlink", "packet_loss"), place, unused)
        for name in (name for name in unused if role_of(name) in LINK_QUANTITIES):
            self._assume(f"The node attribute {quote(name)} was not used.")
        return values

    def link_values(
        self, attributes: dict[str, object], place: Place, rate: bool = False
    ) -> dict[str, float]:
        """Give whichever of latency, bandwidth, loss, packet loss and distance the link states.

        With `rate`, an attribute that is called just that is the bandwidth.
        """
        # A weight may be any cost. It is a latency only if the user gives a unit that nothing else needs.
        stated = map(role_of, attributes)
        by_weight = self.latency_unit is not None and not {"latency", "rtt"}.intersection(stated)
        wanted = [quantity for quantity in LINK_QUANTITIES if by_weight or quantity != "weight"]
        values = self._values(attributes, wanted + ["rate"] * rate, place, self._unused)
        if "rate" in values:
            values["bandwidth"] = values.pop("rate")
        rtt, weight = values.pop("rtt", None), values.pop("weight", None)
        if weight is not None:
            values["latency"] = weight
            self._assume("'weight' was taken as latency, because `latency_unit` is set.")
        if "latency" in values and self.round_trip:
            values["latency"] = round(values["latency"]) // 2
            self._assume("The stated latencies were taken as round trips, and halved.")
        elif "latency" not in values and rtt is not None:
            values["latency"] = round(rtt) // 2
            self._assume("The file names its times as round trips, so they were halved.")
        elif "latency" in values and self.round_trip is not None:
            self._assume("The stated latencies were taken as one-way; `round_trip: true` halves them.")
        return values

    def notes(self) -> list[str]:
        notes = list(self._assumptions)
        if not self.round_trip and (mention := _ROUND_TRIP.search(self.listing.caption)):
            notes.append(f"The title mentions {quote(mention[0])}: check whether `round_trip` should be set.")
        for setting in ("latency_unit", "bandwidth_unit"):
            if getattr(self, setting) is not None and setting not in self._needed_settings:
                notes.append(f"`{setting}` had no effect: no value needs it.")
        if unused := [name for name in self._unused if name not in _BOOKKEEPING]:
            hint = " Set `latency_unit` to take 'weight' as latency." * ("weight" in map(str.lower, unused))
            notes.append(f"These link attributes were not used: {listed(unused)}.{hint}")
        return notes

    def _assume(self, sentence: str) -> None:
        self._assumptions[sentence] = None

    def _values(
        self, attributes: dict[str, object], wanted: Collection[str], place: Place, unused: dict[str, None]
    ) -> dict[str, float]:
        values: dict[str, float] = {}
        for name, raw in attributes.items():
            meaning = meaning_of(name)
            if is_blank(raw):
                continue
            if meaning is None or meaning.role not in wanted:
                unused[name] = None
                continue
            key = (name, str(raw).strip())
            if key not in self._converted:
                try:
                    self._converted[key] = self._convert(meaning, *key)
                except ValueError as error:
                    raise Unreadable(place, f"in {quote(name)}, {error}") from None
            if values.setdefault(meaning.role, self._converted[key]) != self._converted[key]:
                raise Unreadable(place, f"{quote(name)} gives a second, different {meaning.role}. Keep one.")
        return values

    def _convert(self, meaning: Meaning, name: str, text: str) -> float:
        number, unit = split_quantity(text)
        if meaning.role in ("latency", "rtt", "weight"):
            scale = 1 if unit else self._time_unit(meaning, name)
            if not unit and number * scale > DAY:
                problem = f"{quote(text)} would be a latency of over a day"
                raise ValueError(f"{problem}. Check its unit. Times of contact go under `network.contacts`.")
            return nanoseconds(text, scale)
        if meaning.role in ("loss", "packet_loss"):
            if not unit and not meaning.unit and number:
                self._assume(f"Bare numbers in {quote(name)} were taken as fractions: 0.01 is 1%.")
            return parse_probability(f"{text}%" if meaning.unit and not unit else text)
        if meaning.role == "distance":
            return self._kilometres(meaning, name, number, unit)
        if unit:
            return bits_a_second(text)
        bits = self._agreed(meaning, "bandwidth_unit", self.bandwidth_unit)
        if bits is None:
            raise ValueError(f"{quote(text)} has no unit. Set `bandwidth_unit`, for example to Mbit/s.")
        return parse_rate(f"{number * bits} bit/s")

    def _time_unit(self, meaning: Meaning, name: str) -> int:
        if scale := self._agreed(meaning, "latency_unit", self.latency_unit):
            return scale
        if mention := _OTHER_TIME_UNIT.search(self.listing.caption):
            raise ValueError(
                f"numbers have no unit, and the title mentions {quote(mention[0])}. Set `latency_unit`."
            )
        self._assume(f"Bare numbers in {quote(name)} were assumed to be ms; `latency_unit` changes that.")
        return MILLISECOND

    def _agreed(self, meaning: Meaning, setting: str, chosen: int | None) -> int | None:
        self._needed_settings.add(setting)
        if meaning.unit and chosen and meaning.unit != chosen:
            raise ValueError(f"the name gives one unit and `{setting}` another. Remove `{setting}`.")
        if meaning.unit or chosen:
            return int(meaning.unit) if meaning.unit else chosen
        if unit := self.listing.shadow_units.get(meaning.role):
            shown = format_duration(unit) if setting == "latency_unit" else format_rate(unit)
            self._assume(f"The file has Shadow's attributes, so a bare {meaning.role} of 1 is {shown}.")
        return unit

    def _kilometres(self, meaning: Meaning, name: str, number: Decimal, unit: str) -> float:
        if unit and unit.lower() not in KILOMETRES:
            raise ValueError(f"{quote(unit)} is no unit of distance. Use km, m or mi.")
        if not unit and not meaning.unit:
            self._assume(f"Bare numbers in {quote(name)} were assumed to be km.")
        distance = number * (KILOMETRES[unit.lower()] if unit else meaning.unit or 1)
        if distance > MAX_KILOMETRES:
            raise ValueError(f"{number} is over the limit of {MAX_KILOMETRES:.0e} km. Check its unit.")
        return float(distance)


def fibre_latency(kilometres: float) -> int:
    return round(kilometres * MILLISECOND / KILOMETRES_PER_MILLISECOND)


def great_circle(start: Position, end: Position) -> float:
    """Give the kilometres, by the haversine formula."""
    (lon1, lat1), (lon2, lat2) = map(math.radians, start), map(math.radians, end)
    chord = (
        math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * EARTH_RADIUS * math.asin(min(1.0, math.sqrt(chord)))


def find_positions(nodes: list[ListedNode]) -> tuple[dict[int, Position], list[str]]:
    """Give the position of each node that has one, by index, and notes on what was assumed."""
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
