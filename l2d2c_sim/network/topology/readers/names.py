"""Which attribute and column names mean what, and the unit that a name may give."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from l2d2c_sim.network.topology.readers.numbers import time_unit_named
from l2d2c_sim.scenario.units import parse_rate

KILOMETRES = dict.fromkeys(["km", "kilometres", "kilometers"], Decimal(1))
KILOMETRES |= dict.fromkeys(["m", "metres", "meters"], Decimal("0.001"))
KILOMETRES |= dict.fromkeys(["mi", "miles"], Decimal("1.609344"))
LINK_QUANTITIES = ("latency", "rtt", "bandwidth", "loss", "distance", "weight")

# An underscore stands for any separator or none. The first match wins, so longer names come first.
_STEMS = {
    "rtt": "rtt|ping|round_trip_(?:time|latency|delay)?|latency_rtt|(?:latency|delay)_round_trip",
    "latency": "latency|delay",
    "uplink": "(?:host_)?bandwidth_up|uplink",
    "downlink": "(?:host_)?bandwidth_down|downlink",
    "bandwidth": "bandwidth|bw|capacity|data_rate|bit_rate",
    "loss": "(?:packet_)?loss(?:_rate|_probability)?",
    "distance": "distance|dist|length",
    "weight": "weight",
}
_FILLER = "(?:(?:link|edge|one_way|propagation|mean|average|avg|median|in)_)*"
_PATTERNS = {
    quantity: re.compile(
        f"_{_FILLER}(?:{stem})_{_FILLER}(.*)".replace("_", r"[\s_.,(\[-]{0,3}"), re.IGNORECASE
    )
    for quantity, stem in _STEMS.items()
}


class Meaning(NamedTuple):
    quantity: str
    unit: Decimal | int | None  # in ns, bit/s, km or as a fraction; None if the name gives none


@lru_cache(maxsize=1024)
def meaning_of(name: str) -> Meaning | None:
    """What a name such as 'latency_ms' or 'Bandwidth (Mbit/s)' means; None for 'latency_std' or 'colour'."""
    if name.lower() == "linkspeedraw":  # Topology Zoo
        return Meaning("bandwidth", 1)
    for quantity, pattern in _PATTERNS.items():
        if len(name) <= 80 and (match := pattern.fullmatch(name)):
            suffix = match[1].strip(" )]")
            unit = _unit(quantity, suffix)
            # 'bandwidth_mb' is a bandwidth, but in bits or bytes: the user has to say.
            if unit or not suffix or re.fullmatch("[kmgt]b(?:ps|[/_]s)?", suffix, re.IGNORECASE):
                return Meaning(quantity, unit)
    return None


def _unit(quantity: str, suffix: str) -> Decimal | int | None:
    if quantity in ("latency", "rtt"):
        return time_unit_named(suffix)  # up to seconds: 'latency_min' is a minimum
    if quantity == "distance":
        return KILOMETRES.get(suffix.lower())
    if quantity == "loss":
        return Decimal("0.01") if suffix.lower() in ("%", "pct", "percent") else None
    with suppress(ValueError):
        return parse_rate("1 " + re.sub("_(?:per_)?s$", "/s", suffix))
    return None
