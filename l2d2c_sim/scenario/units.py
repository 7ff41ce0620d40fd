"""Durations, rates, sizes, energies and probabilities as people write them.

Parsers raise ValueError with a message that says what would be right. Formatters round-trip exactly.
"""

import re
from decimal import Decimal

from l2d2c_sim.core.time import DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND

MAX_DURATION = 3650 * DAY
MAX_RATE = 10**18
# In joules, watts and joules a megabyte, an amount is 0 or lies between these.
MIN_AMOUNT, MAX_AMOUNT = Decimal("1e-9"), Decimal("1e15")
MAX_LENGTH = 10**8  # in metres
MAX_SPEED = 10**5  # in metres a second

METRES = dict.fromkeys(["m", "metre", "metres", "meter", "meters"], Decimal(1))
METRES |= dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers"], Decimal(1000))
METRES |= {"cm": Decimal("0.01"), "mm": Decimal("0.001")}

_QUANTITY = re.compile(r"([-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d{1,3})?)\s*(\D*)")
_DURATION_NAMES = {
    DAY: "d day days",
    HOUR: "h hr hrs hour hours",
    MINUTE: "min mins minute minutes",
    SECOND: "s sec secs second seconds",
    MILLISECOND: "ms msec millisecond milliseconds",
    MICROSECOND: "us µs μs usec microsecond microseconds",
    1: "ns nanosecond nanoseconds",
}
_DURATIONS = {name: scale for scale, names in _DURATION_NAMES.items() for name in names.split()}
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_PREFIXES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
# Case matters here: mJ and MJ are a billion times apart.
_SI = {"p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0, "k": 3, "K": 3, "M": 6, "G": 9}
_IN_JOULES = {"J": 1, "j": 1, "joule": 1, "joules": 1, "Ws": 1, "Wh": 3600, "wh": 3600}
_IN_WATTS = dict.fromkeys(("W", "w", "watt", "watts", "J/s"), 1)
_DATA_UNIT = re.compile(r"((?:[kmgt]i?)?)(bits?|bytes?|b)(ps|/s|/sec)?", re.IGNORECASE)


def parse_duration(value: object) -> int:
    """Give the nanoseconds in '200 ms' or '5min'. Only zero needs no unit."""
    number, unit = _split(value, "a duration such as '200 ms' or '5 min'")
    if not unit and number:
        raise ValueError(f"'{value}' has no unit. Write '{value} s', '{value} ms' or '{value} min'.")
    if unit and unit.lower() not in _DURATIONS:
        raise ValueError(f"'{unit}' is no unit of time. Use ns, us, ms, s, min, h or d.")
    nanoseconds = round(number * _DURATIONS.get(unit.lower(), 1))
    if nanoseconds > MAX_DURATION:
        raise ValueError(f"'{value}' is longer than the limit of {format_duration(MAX_DURATION)}.")
    return nanoseconds


def parse_rate(value: object) -> int:
    """Give the bits a second in '100 Mbit/s', '12 MB/s', '10Mbps' or Shadow's '1 Gbit'."""
    number, unit = _split(value, "a rate such as '100 Mbit/s'")
    if not unit:
        raise ValueError(f"'{value}' has no unit. Write '{value} Mbit/s' or '{value} MB/s'.")
    rate = round(number * _bits_in(unit, "bit/s, kbit/s, Mbit/s, Gbit/s or kB/s, MB/s, GB/s"))
    if not 1 <= rate <= MAX_RATE:
        raise ValueError(f"a rate must be from 1 bit/s to 1e18 bit/s, such as '100 Mbit/s', not '{value}'.")
    return rate


def parse_size(value: object) -> int:
    """Give the bytes in '40 B' or '1.5 kB'. Only zero needs no unit."""
    number, unit = _split(value, "a size such as '40 B'")
    if not unit and number:
        raise ValueError(f"'{value}' has no unit. Write '{value} B'.")
    if unit.lower().endswith(("ps", "/s", "/sec")):
        raise ValueError(f"'{value}' is a rate. Write a size such as '40 B'.")
    return round(number * _bits_in(unit or "B", "B, kB or MB") / 8)


def parse_length(value: object) -> float:
    """Give the metres in '100 m' or '1.5 km'."""
    number, unit = _split(value, "a length such as '100 m'")
    if not unit:
        raise ValueError(f"'{value}' has no unit. Write '{value} m' or '{value} km'.")
    if unit.lower() not in METRES:
        raise ValueError(f"'{unit}' is no unit of length. Use mm, cm, m or km.")
    if (metres := number * METRES[unit.lower()]) > MAX_LENGTH:
        raise ValueError(f"'{value}' is longer than the limit of {MAX_LENGTH // 1000:,} km.")
    return float(metres)


def parse_speed(value: object) -> float:
    """Give the metres a second in '1.5 m/s' or '30 km/h'. Only zero needs no unit."""
    number, unit = _split(value, "a speed such as '1.5 m/s'")
    if not unit and number:
        raise ValueError(f"'{value}' has no unit. Write '{value} m/s' or '{value} km/h'.")
    length, _, time = (unit or "m/s").lower().replace(" ", "").partition("/")
    if length not in METRES or time not in _DURATIONS:
        raise ValueError(f"'{unit}' is no unit of speed. Use m/s or km/h.")
    speed = number * METRES[length] * SECOND / _DURATIONS[time]
    if speed and not Decimal("1e-6") <= speed <= MAX_SPEED:
        raise ValueError(f"a speed must be 0, or from 0.001 mm/s to {MAX_SPEED // 1000} km/s, not '{value}'.")
    return float(speed)


def parse_energy(value: object) -> float:
    """Give the joules in '20 J', '5 kJ' or '2 Wh'. Only zero needs no unit."""
    number, unit = _amount(value, "an energy such as '20 J'", "J")
    if unit.endswith("Ah"):
        raise ValueError(f"'{value}' is a charge. Multiply it by the voltage, and write {unit[:-2]}Wh.")
    return _in_range(value, number * _scale(unit, _IN_JOULES, "energy", "mJ, J, kJ, Wh or kWh"), "J")


def parse_power(value: object) -> float:
    """Give the watts in '0.5 W' or '20 mW'."""
    number, unit = _amount(value, "a power such as '0.5 W'", "W")
    return _in_range(value, number * _scale(unit, _IN_WATTS, "power", "mW, W or kW"), "W")


def parse_energy_per_data(value: object) -> float:
    """Give the joules a megabyte in '2 J/MB' or '50 nJ/bit'."""
    number, unit = _amount(value, "an energy for some data, such as '2 J/MB'", "J/MB")
    energy, _, data = unit.partition("/")
    if not data or "/" in data:
        raise ValueError(f"'{unit}' is no unit of energy for some data. Use J/MB, mJ/kB or nJ/bit.")
    joules = number * _scale(energy, _IN_JOULES, "energy", "J/MB, mJ/kB or nJ/bit")
    return _in_range(value, joules * 8 * 10**6 / _bits_in(data, "J/MB, mJ/kB or nJ/bit"), "J/MB")


def parse_probability(value: object) -> float:
    """Give the fraction in 0.95 or '95%'."""
    number, unit = _split(value, "a probability such as 0.95 or 95%")
    if unit not in ("", "%"):
        raise ValueError(f"'{value}' is not a probability such as 0.95 or 95%.")
    if not unit and 1 < number <= 100:
        raise ValueError(f"a probability is at most 1. Write {number / 100} or {number}%.")
    fraction = number / 100 if unit else number
    if fraction > 1:
        raise ValueError(f"a probability is from 0 to 1, or 0% to 100%, not {value}.")
    return float(fraction)


def format_duration(nanoseconds: int) -> str:
    for scale, names in _DURATION_NAMES.items():
        if nanoseconds and nanoseconds % scale == 0:
            return f"{nanoseconds // scale} {names.split()[0]}"
    return "0 s"


def format_rate(rate: int) -> str:
    prefix = next(name for name in ("T", "G", "M", "k", "") if rate % _PREFIXES[name.lower()] == 0)
    return f"{rate // _PREFIXES[prefix.lower()]} {prefix}bit/s"


def format_size(size: int) -> str:
    return f"{size} B"


def format_amount(amount: float, unit: str) -> str:
    return f"{repr(amount).removesuffix('.0')} {unit}"


def _amount(value: object, expected: str, usual: str) -> tuple[Decimal, str]:
    number, unit = _split(value, expected)
    if not unit and number:
        raise ValueError(f"'{value}' has no unit. Write '{value} {usual}'.")
    return number, unit.replace(" ", "") or usual


def _scale(unit: str, names: dict[str, int], what: str, choices: str) -> Decimal:
    for prefix, exponent in _SI.items():
        if unit.startswith(prefix) and unit[len(prefix) :] in names:
            return Decimal(names[unit[len(prefix) :]]).scaleb(exponent)
    raise ValueError(f"'{unit}' is no unit of {what}. Use {choices}.")


def _in_range(value: object, amount: Decimal, unit: str) -> float:
    if amount and not MIN_AMOUNT <= amount <= MAX_AMOUNT:
        raise ValueError(f"'{value}' is outside the limits of 1e-9 {unit} and 1e15 {unit}.")
    return float(amount)


def _split(value: object, expected: str) -> tuple[Decimal, str]:
    text = str(value).strip()
    match = _QUANTITY.fullmatch(text) if len(text) <= 60 else None
    if match is None or len(re.findall("[.,]", match[1])) > 1:
        raise ValueError(f"'{text[:60]}' is not {expected}.")
    digits = match[1]
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        whole, decimal = digits.replace(",", ""), digits.replace(",", ".")
        raise ValueError(f"'{digits}' could mean {whole} or {decimal}. Write one of those.")
    number = Decimal(digits.replace(",", "."))
    if number < 0:
        raise ValueError(f"'{text}' is negative. Write {expected}.")
    return number, match[2].strip()


def _bits_in(unit: str, choices: str) -> int:
    match = _DATA_UNIT.fullmatch(unit.replace(" ", ""))
    if match is None:
        raise ValueError(f"'{unit}' is not a known unit. Use {choices}.")
    prefix, name, per = match[1], match[2], match[3] or ""
    # With the case lost, nothing tells bits from bytes; only 'bps' is bits by custom.
    if (name == "b" and prefix.startswith(("m", "g", "t")) and per != "ps") or (name == "B" and per == "PS"):
        raise ValueError(f"'{unit}' could mean bits or bytes. Use {choices}.")
    return _PREFIXES[prefix.lower()] * (8 if name == "B" or name.lower().startswith("byte") else 1)
