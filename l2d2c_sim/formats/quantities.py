"""Numbers as files spell them."""

import re
from collections.abc import Iterable
from decimal import Decimal

from l2d2c_sim.formats.listing import Unreadable, quote
from l2d2c_sim.scenario.units import MAX_DURATION, format_duration, parse_duration, parse_rate

_NUMBER = r"(?a:[-+]?(?:\d{1,30}(?:[.,]\d{0,30})?|[.,]\d{1,30})(?:[eE][-+]?\d{1,3})?)"
_QUANTITY = re.compile(rf"({_NUMBER})\s*([^\d\s.,][^\d]{{0,20}})?")
_STARTS_AS_NUMBER = re.compile(r"[-+−]?(?:[.,]?\d|(?:nan|inf|infinity)$|#[A-Z/0]+[!?]?$)", re.IGNORECASE)
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}(?![\d.,eE])")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(?![\d.,])")
_BLANKS = frozenset(["", "-", "--", "–", "—", "na", "n/a", "null", "none"])
_PREFIX_WORD = re.compile(r"(?:([kmgt])(?:ilo|ega|iga|era)|([kmgt])[ie]b(i))(?=bit|byte)", re.IGNORECASE)


def is_blank(value: object) -> bool:
    """Tell whether a value is one of the usual ways to say "not known"."""
    return value is None or (isinstance(value, str) and value.strip().lower() in _BLANKS)


def looks_numeric(text: str) -> bool:
    """Tell whether the text is meant as a number, even a bad one. Such a cell is never part of a title."""
    return _STARTS_AS_NUMBER.match(text) is not None


def is_integer(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 18


def bare_number(text: str) -> Decimal | None:
    """Give the number, of either sign, if the text is nothing else."""
    match = _QUANTITY.fullmatch(text)
    return Decimal(match[1].replace(",", ".")) if match and not match[2] else None


def split_quantity(text: str) -> tuple[Decimal, str]:
    """Give the number and the unit, which may be empty."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"{quote(text)} is not a finite number. Write one such as 1250.5, without grouping.")
    grouped = _THOUSANDS_OR_DECIMAL.match(text)
    if grouped and grouped[1] == ",":
        raise ValueError(_ambiguity(grouped[0], ","))
    number = Decimal(match[1].replace(",", "."))
    if number < 0:
        raise ValueError(f"{quote(text)} is negative. Write zero or more.")
    return number, match[2] or ""


def nanoseconds(text: str, bare_unit: int) -> int:
    number, unit = split_quantity(text)
    duration = parse_duration(text) if unit else round(number * bare_unit)
    if duration > MAX_DURATION:
        raise ValueError(
            f"{quote(text)} is over the limit of {format_duration(MAX_DURATION)}. Check its unit."
        )
    return duration


def bits_a_second(text: str) -> int:
    """Read a rate with a unit, whose prefix may be spelt out as Shadow allows: '800 kilobits'."""
    return parse_rate(_PREFIX_WORD.sub(r"\1\2\3", text))


class DecimalMark:
    """This decides from a table's other numbers what '1,250' and '1.250' mean in it."""

    def __init__(self, values: Iterable[str], delimiter: str) -> None:
        telling = (_DECIMAL.match(value) for value in set(values) if not _THOUSANDS_OR_DECIMAL.match(value))
        self._marks = {match[1] for match in telling if match}
        # Spreadsheets write semicolons where the comma is the decimal mark and the point groups thousands.
        if not self._marks and delimiter != ";":
            self._marks = {"."}

    def settle(self, value: str, line: int) -> str:
        match = _THOUSANDS_OR_DECIMAL.match(value)
        if match is None:
            return value
        if self._marks != {match[1]}:
            raise Unreadable(line, _ambiguity(match[0], match[1]))
        return value.replace(",", ".", 1)


def _ambiguity(digits: str, mark: str) -> str:
    problem = f"'{digits}' is ambiguous: '{mark}' may group thousands or start decimals"
    return f"{problem}. Write {digits.replace(mark, '')} for the first, or add a 0 for the second."
