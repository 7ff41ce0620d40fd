"""What the name of a column or attribute says: what it holds, and in which unit."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from l2d2c_sim.core.time import DAY, SECOND
from l2d2c_sim.scenario.units import parse_duration, parse_rate

KILOMETRES = dict.fromkeys(["km", "kilometres", "kilometers"], Decimal(1))
KILOMETRES |= dict.fromkeys(["m", "metres", "meters"], Decimal("0.001"))
KILOMETRES |= dict.fromkeys(["mi", "miles"], Decimal("1.609344"))
LINK_QUANTITIES = ("latency", "rtt", "bandwidth", "loss", "packet_loss", "distance", "weight")

# An underscore stands for any separator or none. The first match wins, so longer names come first.
_NODE = "_(?:node|region|city|site|host|n)?_(?:id|name)?"
_STEMS = {
    "rtt": "rtt|ping|round_trip_(?:time|latency|delay)?|latency_rtt|(?:latency|delay)_round_trip",
    "latency": "latency|delay|owlt",
    "uplink": "(?:host_)?bandwidth_up|uplink",
    "downlink": "(?:host_)?bandwidth_down|downlink",
    "bandwidth": "bandwidth|bw|capacity|data_rate|bit_rate",
    "rate": "rate|throughput",
    "speed": "speed",
    "loss": "loss(?:_rate|_probability)?",
    "packet_loss": "packet_loss(?:_rate|_probability)?",
    "distance": "distance|dist|length",
    "weight": "weight",
    "source": f"(?:source|src|from|origin){_NODE}",
    "target": f"(?:target|destination|dest|dst|to){_NODE}",
    "start": "(?:t_|time_|contact_)?(?:start|begin)(?:_time)?|time_up|up_time",
    "end": "(?:t_|time_|contact_)?(?:end|stop)(?:_time)?|time_down|down_time",
    "duration": "(?:contact_)?duration",
    "time": "time(?:_stamp)?|(?:date|unix|elapsed)(?:_time)?|offset|t(?![a-z])|(?=[a-z]*seconds|minutes)",
    "event": "action|event|operation|op|type|change|state|status|up_/?down|connected",
    "name": "(?:name|node|agent|host|peer|instance)_(?:id|name)?",
}
_FILLER = "(?:(?:link|edge|one_way|propagation|mean|average|avg|median|in)_)*"
_PATTERNS = {
    role: re.compile(f"_{_FILLER}(?:{stem})_{_FILLER}(.*)".replace("_", r"[\s_.,(\[-]{0,3}"), re.IGNORECASE)
    for role, stem in _STEMS.items()
}
_TIMES = ("start", "end", "duration", "time")
_RATES = ("uplink", "downlink", "bandwidth", "rate", "speed")
_BITS_OR_BYTES = re.compile("[kmgt]?b(?:ps|[/_]s|_per_s)?", re.IGNORECASE)


class Meaning(NamedTuple):
    """A unit is in ns, bit/s or km, or is a fraction. It is None if the name gives none."""

    role: str
    unit: Decimal | int | None


@lru_cache(maxsize=1024)
def meaning_of(name: str) -> Meaning | None:
    """Read a name such as 'latency_ms' or 'Bandwidth (Mbit/s)'. 'latency_std' and 'colour' mean nothing."""
    if name.lower() == "linkspeedraw":  # The Topology Zoo has this.
        return Meaning("bandwidth", 1)
    for role, pattern in _PATTERNS.items():
        if len(name) <= 80 and (match := pattern.fullmatch(name)):
            suffix = match[1].strip(" )]")
            unit = _unit(role, suffix, name.isupper())
            # 'bandwidth_mb' is a bandwidth, but in bits or bytes: the user has to say.
            is_open = role in _RATES and _BITS_OR_BYTES.fullmatch(suffix)
            if (
                unit
                or not suffix
                or is_open
                or (role in _TIMES and suffix.lower() in ("utc", "unix", "epoch"))
            ):
                return Meaning(role, unit)
    return None


def role_of(name: str) -> str | None:
    return meaning.role if (meaning := meaning_of(name)) else None


def unit_of(name: str) -> int | None:
    """Give the nanoseconds or bit/s that the name of a time or a rate states."""
    return int(meaning.unit) if (meaning := meaning_of(name)) and meaning.unit else None


def _unit(role: str, suffix: str, in_capitals: bool) -> Decimal | int | None:
    if role == "distance":
        return KILOMETRES.get(suffix.lower())
    if role in ("loss", "packet_loss"):
        return Decimal("0.01") if suffix.lower() in ("%", "pct", "percent") else None
    with suppress(ValueError):
        if role in ("latency", "rtt", *_TIMES):
            unit = parse_duration(f"1 {suffix}")
            return (
                unit if unit <= (DAY if role in _TIMES else SECOND) else None
            )  # 'latency_min' is a minimum.
        if role in _RATES and suffix.endswith("BPS"):
            return parse_rate(f"1 {suffix.lower()}")  # By custom this is bits, in any case.
        if role in _RATES and not (in_capitals and _BITS_OR_BYTES.fullmatch(suffix)):
            return parse_rate("1 " + re.sub("(?i)[_ ](?:per[_ ])?s$", "/s", suffix))
    return None
