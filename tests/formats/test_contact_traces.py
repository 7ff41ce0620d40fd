"""Contact traces in each format, from the file to the times at which agents are linked."""

import pytest
import small

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.formats.times import FOREVER

EVER = FOREVER / SECOND
WINDOWS = ["source", "target", "start", "end"]
ONE_HEADER = ["time", "skip", "source", "target", "event"]


@pytest.fixture
def plan(tmp_path):
    def plan(text, agents=4, changes=None, **keys):
        (tmp_path / "trace.txt").write_text(text)
        contacts = {"network.contacts": {"trace": str(tmp_path / "trace.txt"), **keys}}
        return small.plan(contacts | (changes or {}), agents=agents)

    return plan


def windows(plan):
    found = plan.contact_trace.windows.items()
    return {pair: [(start / SECOND, end / SECOND) for start, end in own] for pair, own in found}


def values(plan, pair=(0, 1)):
    """Each stretch's times, and then the latency and bandwidth of each way."""
    return [
        (start / SECOND, end / SECOND, *((spec.latency / SECOND, spec.bandwidth) for spec in specs))
        for start, end, specs in plan.contact_trace.stretches[pair]
    ]


def says(plan, words):
    return any(words in note for note in plan.notes)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("0 a b\n10 b a\n5 b c\n50 a b\n", {"header": ["time", "source", "target"], "hold": "10 s"}),
        ("t,i,j\n0,a,b\n10,b,a\n5,b,c\n50,a,b\n", {"hold": "10 s"}),
        ("t,i,j,rssi\n0,a,b,-60\n10,b,a,-70\n5,b,c,-80\n50,a,b,-60\n", {"hold": "10 s"}),
        ("t,i,j\n0,a,b\n20,b,a\n10,b,c\n100,a,b\n", {"speed": 2}),
        ("source,target,start,end\na,b,50,60\na,b,0,20\nb,a,3,4\nb,c,5,15\nc,d,7,7\n", {}),
        (
            "[March]\ntime type from to event\n0 CONN a b up\n5 CONN b c up\n15 CONN b c down\n"
            "20 CONN a b down\n50 CONN a b up\n60 CONN a b down\n",
            {},
        ),
        ("SRC;DST;START_MS;END_MS\na;b;0;20000\nb;c;5000;15000\na;b;50000;60000\n", {}),
        ("a b 0 20000\nb c 5000 15000\na b 50000 60000\n", {"header": WINDOWS, "time_unit": "ms"}),
        ("node1,node2,time_up,time_down\na,b,0,20\nb,c,5,15\na,b,50,60\n", {}),
        ("time,from,to,duration_ms\n0 s,a,b,20000\n5 s,b,c,10000\n50 s,a,b,10000\n", {}),
        ("time,from,to,connected\n0,a,b,1\n5,b,c,1\n15,b,c,0\n20,a,b,0\n50,a,b,1\n60,a,b,0\n", {}),
        (
            "from,to,start_s,end_s\na,b,1600000000,1600000020\nb,c,1600000005,1600000015\n"
            "a,b,1600000050,1600000060",
            {},
        ),
        (
            "start,from,to,duration\n2024-03-01 09:00:00,a,b,20\n2024-03-01 09:00:05,b,c,10\n"
            "2024-03-01 09:00:50,a,b,10\n",
            {},
        ),
        (
            "0.0 CONN p0 p1 up\n3 C M1 p0 p2 500k\n5 CONN p1 c2 UP\n9 CONN 1 2 up\n15 CONN c2 p1 down\n"
            "20 CONN p0 p1 down\n# later\n5.0E1 CONN p0 p1 up\n60 CONN p0 p1 down\n",
            {},
        ),
        ("a contact +0 +20 0 1 50\na contact +5 +15 2 1 50\n@ +40\na contact +10 +20 0 1 50\n", {}),
        (
            "@ 2031/05/06-12:00:00\na contact +0 +20 0 1 50\na contact +5 +15 2 1 50\n"
            "a contact 2031/05/06-12:00:50 2031/05/06-12:01:00 0 1 50\n",
            {"format": "ION"},
        ),
    ],
)
def test_ways_to_state_the_same_contacts(plan, text, keys):
    assert windows(plan(text, **keys)) == {(0, 1): [(0, 20), (50, 60)], (1, 2): [(5, 15)]}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("3 1 2 up|8 2 1 up|12 1 2 down|70 2 1 down", [(3, 70)]),
        ("3 1 2 up|8 2 1 up|12 2 1 down|70 1 2 down", [(3, 70)]),
        ("3 1 2 up|4 2 1 up|5 2 1 up|6 2 1 down|7 2 1 down|70 1 2 down", [(3, 70)]),
        ("3 1 2 up|8 2 1 down|12 2 1 up|70 1 2 down", [(3, 8), (12, 70)]),
        ("3 1 2 up|8 2 1 down|8 2 1 up|12 1 2 down", [(3, 12)]),
        ("3 1 2 up|8 1 2 down|8 1 2 up|12 1 2 down", [(3, 12)]),
        ("3 1 2 down|8 1 2 up", [(8, EVER)]),
    ],
)
@pytest.mark.parametrize("form", ["one", "one with a header", "table"])
def test_each_sides_sightings_are_paired_apart_and_then_merged(plan, events, expected, form):
    if form == "table":
        read = plan("time from to state\n" + events.replace("|", "\n"))
    else:
        text = "\n".join(event.replace(" ", " CONN ", 1) for event in events.split("|"))
        read = plan(text, header=None if form == "one" else ONE_HEADER)
    assert windows(read) == {(1, 2): expected}


def test_the_ones_interfaces_are_paired_apart(plan):
    read = plan("0 CONN 7 8 up wifi\n0 CONN 8 9 up wifi\n4 CONN 7 8 up bt\n6 CONN 7 8 down bt\n")
    assert windows(read) == {(0, 1): [(0, EVER)], (1, 2): [(0, EVER)]}
    assert says(read, "7 is 0, 8 is 1, 9 is 2")


@pytest.mark.parametrize("end", ["-1", "inf", "Infinity", "", "n/a"])
def test_a_contact_without_an_end_stays_up(plan, end):
    header = "source,destination,contact_start(s),contact_end(s),data_rate(bps),delay(s)"
    read = plan(f"{header}\nlander,dish,4,{end},2000,0.5\ndish,lab,0,9,1e6,0\n", speed=2)
    assert windows(read) == {(0, 1): [(0, 4.5)], (0, 2): [(2, EVER)]}
    assert values(read, (0, 2)) == [(2, EVER, (0.5, 2000), (0.5, 2000))]


def test_an_ion_contact_may_outlast_any_run(plan):
    assert windows(plan("a contact +5 +999999999 0 1 50\n")) == {(0, 1): [(5, EVER)]}


ION = """## begin ionadmin
1 2 ''
s
m horizon +0
a contact -1 0 2 2 0
a contact +0 +600 2 2 100000
a contact +10 +50 1 2 1000
a contact +10 +50 2 1 250 0.9
a contact +0 0 1 3 0
a range +0 +30 1 2 4
a range +30 +600 1 2 6
a range +30 +600 2 1 7
a range +0 +600 2 3 1
## end ionadmin
a protocol ltp 1400 100
"""


@pytest.mark.parametrize("header", [None, ["skip", "skip", "start", "end", "source", "target", "skip"]])
def test_an_ion_plan_has_bytes_a_second_and_ranges_that_are_only_latencies(plan, header):
    read = plan(ION, header=header)
    assert windows(read) == {(1, 2): [(10, 50)]}
    assert values(read, (1, 2)) == [(10, 30, (4, 8000), (4, 2000)), (30, 50, (6, 8000), (7, 2000))]
    assert says(read, "confidence") and says(read, "`header` had no effect") == bool(header)


def test_overlapping_contacts_give_their_best_values_and_the_scenario_the_rest(plan):
    text = "from,to,start,end,RTT_MS,RATE_KBPS,note\na,b,0,20,400,5,x\na,b,10,30,800,9,y\nb,a,40,50,,,z\n"
    read = plan(text, changes={"network.latency": "3 s", "network.bandwidth": "77 bit/s"})
    there = [(start, end, spec) for start, end, spec, _ in values(read)]
    assert there == [(0, 10, (0.2, 5000)), (10, 20, (0.2, 9000)), (20, 30, (0.4, 9000)), (40, 50, (3, 77))]
    assert says(read, "not used: 'note'")


def test_an_event_may_change_the_values_of_a_link_that_is_up(plan):
    text = "time,from,to,state,delay,bandwidth\n0,a,b,up,2,5\n8,a,b,up,3,5\n9,a,b,down,,\n"
    read = plan(text, latency_unit="s", bandwidth_unit="kbit/s")
    assert [stretch[:3] for stretch in values(read)] == [(0, 8, (2, 5000)), (8, 9, (3, 5000))]


@pytest.mark.parametrize(
    ("rows", "keys", "pairs", "mapping"),
    [
        ("3,1", {}, [(1, 3)], None),
        ("3.0,1.0|1,2E+00", {}, [(1, 3), (1, 2)], None),
        ("3,1|1,4", {}, [(0, 1), (1, 2)], "3 is 0, 1 is 1, 4 is 2"),
        ("3,1|1,x", {}, [(0, 1), (1, 2)], "3 is 0, 1 is 1, x is 2"),
        ("3,1|1,x", {"names": {"x": 0}}, [(1, 3), (0, 1)], "x is 0, 1 is 1, 3 is 3"),
        ("3,03", {}, [(0, 1)], "3 is 0, 03 is 1"),
    ],
)
def test_numbered_nodes_keep_their_ids_or_a_note_gives_the_mapping(plan, rows, keys, pairs, mapping):
    read = plan("from,to,start,end\n" + "".join(f"{row},0,9\n" for row in rows.split("|")), **keys)
    assert list(windows(read)) == pairs
    assert says(read, mapping) if mapping else not says(read, "became")


@pytest.mark.parametrize(("name", "agent"), [("2", 2), ("12", 0)])
def test_numbered_nodes_of_a_churn_trace(tmp_path, name, agent):
    (tmp_path / "churn.csv").write_text(f"time_s,event,node\n5,down,{name}\n")
    read = small.plan({"churn.trace": str(tmp_path / "churn.csv")})
    assert [change.agents for change in read.schedule.changes] == [[agent]]
    assert says(read, "12 is 0") == (name == "12")


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("5 1 2\n", {}, "nothing says what the columns of '5 1 2' are"),
        ("5 1 2\n", {"header": ["start", "source", "target"]}, "must name"),
        ("5 1 2\n", {"header": WINDOWS}, "line 1: .* has 3 cells where 4"),
        ("time,from,to\n5,Base,x\n6,base,y\n", {}, "line 3: .*'base' and 'Base' may be one node"),
        ("time,from,to\n5,1,#N/A\n", {}, "stands where a node's name should"),
        ("time,from,to\n45352.25,a,b\n45353.5,a,b\n", {}, "a spreadsheet's dates"),
        ("from,to,start,end\na,b,9,5\n", {}, "line 2: this contact ends before it starts"),
        ("from,to,start,end\na,b,5,9\n", {"hold": "1 s"}, "`hold` is for rows with one time"),
        ("from,to,start,end,bandwidth\na,b,5,9,64\n", {}, "line 2: .*Set `bandwidth_unit`"),
        ("from,to,t_start,begin,end\na,b,1,5,9\n", {}, "'t_start', 'begin' could each be the start"),
        ("time,from,to,until\n5,a,b,60\n", {}, "'until' may say when contacts end"),
        ("time,from,to,link\n5,a,b,up\n", {"hold": "1 s"}, "'link' may say when contacts end"),
        ('{"contacts": [\n{"source": 1, "dest": 2}]}', {}, "JSON and XML are not read.*a table"),
        ("0 CONN 1 2 up\n5 CONN 1 2\n", {}, "line 2: .*not one of the ONE's events"),
        ("0 CONN 1 2 up\n5 CONN 1 2 off\n", {}, "line 2: .*'off' is none of"),
        ("from to start end\n1 2 3 4\n", {"format": "one"}, "line 1: .*not one of the ONE's events"),
        (ION, {"format": "table", "header": WINDOWS}, "this is an ION contact plan"),
        (ION + "d contact +10 1 2\n", {}, "line 16: .*changes to a plan are not read"),
        (ION + "a contact +60 +70 1 2\n", {}, "line 16: .*something is missing"),
        (ION + "a contact 60 70 1 2 5\n", {}, "line 16: .*'60' is no time"),
        (ION + "a range 2031/01/01-00:00:00 2031/01/02-00:00:00 1 2 5\n", {}, "mixes dates"),
        ("a range +0 +9 1 2 3\n", {}, "no contact between two nodes"),
    ],
)
def test_a_trace_that_could_be_misread_is_refused(plan, text, keys, message):
    with pytest.raises(BadInput, match=message):
        plan(text, **keys)
