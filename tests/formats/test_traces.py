"""Traces of churn, of contacts and of rates."""

import subprocess
import sys

import pytest

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.formats.traces import read_churn, read_rates
from l2d2c_sim.scenario.faults import Churn
from l2d2c_sim.scenario.network import RateTrace


@pytest.fixture
def read(tmp_path):
    def read(text, time_unit="s", **options):
        (tmp_path / "churn.csv").write_bytes(text.encode())
        return read_churn(Churn(trace=tmp_path / "churn.csv", time_unit=time_unit, **options))[0]

    return read


def test_events_are_sorted_by_time_with_ties_in_file_order(read):
    assert read("9,remove,b\n5,add,b\n5,add,a\n", None) == [
        (5 * MILLISECOND, True, "b"),
        (5 * MILLISECOND, True, "a"),
        (9 * MILLISECOND, False, "b"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,add,a\n60,remove,a",
        "1,5;add;a\n60;remove;a\n",
        "\ufeff1.5,add,a\r\n\r\n60,remove,a\r\n",
        "Spot instances in March\n\n1.5,ADD,a\n60,Remove,a\n",
        "1500 ms add a\n1 min remove a\n",
        "time_ms,action,name\n1500,add,a\n60000,remove,a\n",
        "# time_ms,action,name\n1500,add,a\n60000,remove,a\n",
        "milliseconds,what,who\n1500,up,a\n60000,down,a\n",
        "TIME_MS,ACTION,NAME\n1500,ADD,a\n60000,REMOVE,a\n",
        "time,type,state,node\n1.5,large,up,a\n60,large,down,a\n",
        "node,zone,event,Time (min)\na,eu,add,0.025\na,eu,remove,1\n",
    ],
)
def test_ways_to_save_one_trace(read, text):
    assert read(text) == [(1500 * MILLISECOND, True, "a"), (60 * SECOND, False, "a")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the file holds no data"),
        ("time,action,name\n", ": the file has no rows of data"),
        ("0,ad,a\n1,add,b\n", ", line 1: .*'ad' is none of"),
        ("0,add,a\n1,add\n", ", line 2: .* has 2 cells where 3"),
        ("a,add,0\nb,add,1\n", ", line 1: in the time"),
        ("when_s,what,who\n0,add,a\n", ", line 1: the file calls a column 'when_s'"),
        ("0,a,add\n", ", line 1: nothing says what the columns"),
        ("01/02/2024,add,a\n", ", line 1: .*unclear as a time"),
        ("2024-01-02,add,a\n5,add,b\n", ": the times mix"),
        ("0,add,a\n1700000000,add,b\n", ", line 2: .*over the limit"),
        ("0,add,a\n-1,add,b\n", ", line 2: .* is negative"),
        ("0;add;a\n60.000;add;b\n", ", line 2: '60.000' is ambiguous"),
        ("#DIV/0!,add,a\n1,add,b\n", ", line 1: .* not a finite number"),
        ("time,action,name\nms,-,-\n0,add,a\n", ", line 2: in the event"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(BadInput, match=r"churn\.csv" + message):
        read(text)


def test_reading_a_trace_does_not_import_networkx():
    code = "import sys, l2d2c_sim.formats.traces; sys.exit('networkx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("1600000030,remove,a\n1600000000,add,a\n", "s"),
        ("1600000000000,add,a\n1600000030000,remove,a\n", "ms"),
        ("time_s,action,name\n1600000000,add,a\n1600000030,remove,a\n", None),
        ("2024-02-29 23:59:45 add a\n2024-03-01 00:00:15 remove a\n", None),
        ("date,event,node\n2024-03-01T10:00:00Z,up,a\n2024-03-01T11:00:30+01:00,down,a\n", None),
    ],
)
def test_dates_and_unix_times_count_from_the_earliest(read, text, unit):
    assert read(text, unit) == [(0, True, "a"), (30 * SECOND, False, "a")]


def test_a_unix_time_needs_a_unit(read):
    with pytest.raises(BadInput, match=r"line 1: .*Add `time_unit: s`"):
        read("1600000000,add,a\n", None)


def test_a_header_in_the_scenario_names_a_churn_traces_columns(read):
    assert read("a eu up 4\n", header=["name", "skip", "event", "time"], speed=2) == [(2 * SECOND, True, "a")]


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "trace.txt").write_text(text)
        return tmp_path / "trace.txt"

    return file


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0 2.5\n1 0\n3 8\n", {"header": ["time", "rate"]}),
        (
            "0 2500\n1000 0\n3000 8000\n",
            {"header": ["time", "rate"], "time_unit": "ms", "rate_unit": "kbit/s"},
        ),
        ("TIME_S,RATE_KBPS\n0,2500\n1,0\n3,8000\n", {}),
        ("time,speed,rate\n0,30,2.5\n1,40,0\n3,50,8\n", {}),
        ("Throughput (kbit/s);time_s\n2500;10\n0;11\n8000;13\n", {}),
        ("time,rate\n2024-03-01 10:00:03,1 MB/s\n2024-03-01 10:00:00,2.5\n2024-03-01 10:00:01,0\n", {}),
    ],
)
def test_ways_to_state_the_same_rates(file, text, options):
    rates = read_rates(RateTrace(trace=file(text), **options))
    assert rates[:3] == ([0, SECOND, 3 * SECOND], [2_500_000, 0, 8_000_000], 5 * SECOND)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0 2\n1 3\n", {}, r"it names \[time, rate\]"),
        ("time,rate\n0,2\n0,3\n", {}, "line 3: .*another rate"),
        ("0,\n1,3\n", {"header": ["time", "rate"]}, "line 1: '0' has no rate"),
        ("time,rate\n0,0\n", {}, "every rate is 0"),
        ("time,rate_mb\n0,1\n", {}, "bits or bytes"),
        ("time,rate_kbps\n0,1\n", {"rate_unit": "Mbit/s"}, "Remove `rate_unit`"),
    ],
)
def test_a_rate_trace_that_could_be_misread_is_refused(file, text, options, message):
    with pytest.raises(BadInput, match=message):
        read_rates(RateTrace(trace=file(text), **options))
