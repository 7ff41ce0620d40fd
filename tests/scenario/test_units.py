"""Quantities as people write them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2d2c_sim.scenario import units


@pytest.mark.parametrize(
    ("parse", "spellings", "value"),
    [
        (units.parse_duration, ["90 s", "1.5min", "1,5 Minutes", "9e4 ms", " 90000000 µs "], 90 * 10**9),
        (
            units.parse_rate,
            ["96 Mbit/s", "12 MB/s", "96Mbps", "96 mbps", "0.096 Gbit", "96 Mb/s"],
            96 * 10**6,
        ),
        (units.parse_rate, ["1 KiB/s", "8 Kibit"], 8192),
        (units.parse_size, ["1500 B", "1.5 kB", "12 kbit", "1500 bytes"], 1500),
        (units.parse_probability, [0.95, "0.95", "95%", "95 %", "0,95", "9.5e-1"], 0.95),
    ],
)
def test_spellings(parse, spellings, value):
    assert [parse(spelling) for spelling in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (units.parse_duration, 200, "no unit"),
        (units.parse_duration, "5m", "no unit of time"),
        (units.parse_duration, "-1 s", "negative"),
        (units.parse_duration, "1,500 ms", "could mean 1500 or 1.500"),
        (units.parse_duration, "1e99 s", "limit"),
        (units.parse_rate, "10 mb/s", "bits or bytes"),
        (units.parse_rate, "0 Mbit/s", "from 1 bit/s"),
        (units.parse_size, "40 B/s", "is a rate"),
        (units.parse_probability, 95, "0.95 or 95%"),
        (units.parse_probability, float("nan"), "not a probability"),
    ],
)
def test_what_is_unclear_is_refused(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


@settings(derandomize=True)
@given(st.integers(1, 10**17))
def test_what_is_written_is_read_back_exactly(number):
    assert units.parse_duration(units.format_duration(number)) == number
    assert units.parse_rate(units.format_rate(number)) == number
