"""Churn traces."""

import subprocess
import sys

import pytest

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.network.topology.readers.trace import TraceRow, read_trace


@pytest.fixture
def read(tmp_path):
    def read(text, unit=SECOND):
        (tmp_path / "churn.csv").write_bytes(text.encode())
        return read_trace(tmp_path / "churn.csv", unit)

    return read


def test_events_are_sorted_by_time_with_ties_in_file_order(read):
    assert read("9,remove,b\n5,add,b\n5,add,a\n", MILLISECOND) == [
        TraceRow(5 * MILLISECOND, True, "b", 2),
        TraceRow(5 * MILLISECOND, True, "a", 3),
        TraceRow(9 * MILLISECOND, False, "b", 1),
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
        "node,zone,event,Time (min)\na,eu,add,0.025\na,eu,remove,1\n",
    ],
)
def test_ways_to_save_one_trace(read, text):
    assert [row[:3] for row in read(text)] == [(1500 * MILLISECOND, True, "a"), (60 * SECOND, False, "a")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the file holds no data"),
        ("time,action,name\n", ": no event was found"),
        ("0,ad,a\n1,add,b\n", ", line 1: 'ad' is neither"),
        ("0,add,a\n1,add\n", ", line 2: .* is not a time, an action and a name"),
        ("0,add,a\n-1,add,b\n", ", line 2: .* is negative"),
        ("0;add;a\n60.000;add;b\n", ", line 2: '60.000' is ambiguous"),
        ("#DIV/0!,add,a\n1,add,b\n", ", line 1: .* not a finite number"),
        ("time,action,name\nms,-,-\n0,add,a\n", ", line 2: .* between the header and the events"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(BadInput, match=r"churn\.csv" + message):
        read(text)


def test_reading_a_trace_does_not_import_networkx():
    code = "import sys, l2d2c_sim.network.topology.readers.trace; sys.exit('networkx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
