"""Contacts, `forwarding: false` and rate traces, from the scenario's keys to their effects."""

from itertools import combinations, islice
from pathlib import Path

import networkx as nx
import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st
from wires import MASK, MASK_SIZE, PACKET, PACKET_SIZE, Wires

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.live.feasibility import check_feasible
from l2d2c_sim.network.faults.schedule import CONTACT
from l2d2c_sim.network.routes import Damage, MovingPaths
from l2d2c_sim.network.topology.rates import RateCycle, ShiftedCycle
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.plan.warnings import find_warnings

CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"
FEW_NODES = st.sets(st.integers(0, 7), max_size=2)
MOVING = {"up": "20 s", "down": "200 s"}
MASK_BITS = 8 * MASK_SIZE


@pytest.fixture
def write(tmp_path):
    def write(name, *rows):
        (tmp_path / name).write_text("\n".join(rows))
        return str(tmp_path / name)

    return write


@pytest.fixture
def contacts(write):
    return lambda *rows: {"network.contacts.trace": write("contacts.csv", "source,target,start,end", *rows)}


@pytest.fixture
def rates(write):
    """Takes the masks a second that each second allows."""

    def rates(*masks, name="rates.csv"):
        rows = (f"{second},{round(each * MASK_BITS)} bit/s" for second, each in enumerate(masks))
        return {"trace": write(name, "time,rate", *rows)}

    return rates


def test_a_link_is_up_from_a_contacts_start_to_just_before_its_end(contacts):
    run = small.run(contacts("a,b,10,20"), agents=2)
    assert run.log("link_up", "link_down", "adopt") == [
        "10.000 link_up (0 – 1)",
        "20.000 link_down (0 – 1)",
        "20.000 adopt agent 1 task 0 from 0 at 0.9",
    ]
    delivered = run.messages.query("outcome == 'delivered'")["sent_s"]
    assert (delivered.min(), delivered.max()) == (10, pytest.approx(10.201))
    assert set(run.events.query("kind == 'link_up'")["fault"]) == {CONTACT}


def test_a_transfer_that_a_contacts_end_cuts_is_lost(contacts):
    run = small.run(contacts("a,b,0,12") | {"network.bandwidth": "1 Mbit/s"}, agents=2)
    assert [line.partition(" ")[2] for line in run.log("MTR", "adopt")] == ["MTR 0->1 task 0 lost (fault)"]


@pytest.mark.parametrize(("forwarding", "providers"), [(True, [0, 0]), (False, [0, 1])])
@pytest.mark.parametrize("moves", [True, False])
def test_without_forwarding_a_mask_goes_from_neighbour_to_neighbour(contacts, moves, forwarding, providers):
    line = contacts("a,b,0,99", "b,c,0,99") if moves else {"network.topology": {"kind": "grid", "columns": 3}}
    run = small.run(line | {"network.forwarding": forwarding})
    assert run.events.query("kind == 'adopt'")["peer"].tolist() == providers


def test_a_fault_and_a_contact_each_keep_a_link_down(contacts):
    faults = [{"at": "1 s", "link_down": [["a", "b"]]}, {"at": "15 s", "link_up": [[0, 1]]}]
    run = small.run(contacts("a,b,5,12", "a,b,30,99") | {"faults": faults}, agents=2)
    assert run.messages.query("outcome == 'delivered'")["sent_s"].min() == 30
    assert run.summary["faults"][0]["fired"]


def test_random_contacts_have_their_means_from_the_start():
    plan = small.plan({"network.contacts": MOVING}, agents=60)
    began, lengths, at_first = {}, [], 0
    for change in islice(Timeline(plan).contacts(), 40_000):
        for link in change.links:
            if change.verb == "link_up":
                began[link], at_first = change.time, at_first + (change.time == 0)
            else:
                lengths.append((change.time - began.pop(link)) / SECOND)
    assert sum(lengths) / len(lengths) == pytest.approx(20, rel=0.04)
    assert sum(lengths) / (1770 * change.time / SECOND) == pytest.approx(1 / 11, rel=0.04)
    assert at_first == pytest.approx(1770 / 11, rel=0.2)


def test_only_the_topologys_links_come_and_go():
    plan = small.plan({"network.contacts": MOVING, "network.topology": "ring"}, agents=4)
    links = {link for change in islice(Timeline(plan).contacts(), 200) for link in change.links}
    assert links == {(0, 1), (1, 2), (2, 3), (0, 3)}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sets(st.sampled_from(list(combinations(range(8), 2)))), FEW_NODES, FEW_NODES, FEW_NODES)
def test_moving_paths_are_the_shortest(up, dead, returned, apart):
    damage = Damage()
    paths = MovingPaths(small.plan(agents=8).layout, damage)
    assert paths.find(0, 7) == [0, 7]
    damage.nodes |= dead | returned
    damage.sides = [int(node in apart) for node in range(8)]
    paths.update(dead | returned | apart)
    damage.links |= {ends for link in set(combinations(range(8), 2)) - up for ends in (link, link[::-1])}
    paths.update(links=[*combinations(range(8), 2), *damage.links])
    damage.nodes = dead
    paths.update(returned)
    graph = nx.Graph(link for link in up if not dead & set(link) and len(apart & set(link)) != 1)
    lengths = dict(nx.shortest_path_length(graph))
    for one, other in combinations(range(8), 2):
        path = paths.find(one, other)
        assert (path and len(path) - 1) == lengths.get(one, {}).get(other)
        assert not path or (nx.is_path(graph, path) and (path[0], path[-1]) == (one, other))


def test_a_name_is_one_agent_in_both_traces_and_names_and_speed_apply(contacts, write):
    changes = {"network.contacts": {"names": {"c": 0}, "speed": 2}}
    churn = {"churn.trace": write("churn.csv", "0,add,a", "0,add,b", "7 s,remove,b")}
    plan = small.plan(contacts("b,c,10,20", "a,b,30,40") | changes | churn)
    assert plan.contact_trace.windows == {
        (0, 1): [(5 * SECOND, 10 * SECOND)],
        (1, 2): [(15 * SECOND, 20 * SECOND)],
    }
    assert [change.agents for change in plan.schedule.changes] == [[1]]


def test_what_cannot_work_is_refused_or_warned_of(contacts):
    trace = contacts("a,b,0,10", "a,b,900,910")
    with pytest.raises(BadInput, match="pairs of a contact trace are the topology"):
        small.plan(trace | {"network.topology": "ring"})
    with pytest.raises(BadInput, match="the limit is 500,000"):
        small.plan({"network.contacts": MOVING}, agents=2000)
    with pytest.raises(BadInput, match="past the limit of 20,000,000"):
        small.plan({"network.contacts": {"up": "1 ms", "down": "1 ms"}}, agents=100)
    assert "no contact for agent 2" in find_warnings(small.plan(trace))[0]
    slow = small.plan({"network.contacts": MOVING, "protocol.probe_interval": "30 s"})
    assert "contacts may pass unnoticed" in find_warnings(slow)[0]
    assert "before 1 of the trace's 2 contacts began" in small.run(trace, agents=2).summary["warnings"][0]


def test_a_trace_and_random_contacts_replace_each_other(contacts):
    trace, means = contacts("a,b,0,10") | {"network.contacts.speed": 2}, {"network.contacts": MOVING}
    assert small.plan(means | trace).contact_trace.windows
    assert not small.plan(trace | means).contact_trace.windows


def test_a_saved_run_repeats_without_the_original_traces(contacts, rates, tmp_path):
    own = {1: {"uplink": rates(2, 1, name="one.csv")}, 2: {"uplink": rates(3, 1, name="two.csv")}}
    changes = contacts("a,b,0,25", "b,c,5,99") | {"network": {"downlink": rates(1, 0, 2), "per_node": own}}
    first = small.run(changes, out=tmp_path / "run")
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    assert len(list((tmp_path / "run").glob("input-*"))) == 4
    assert l2.run(tmp_path / "run" / "scenario.yaml").summary["fingerprint"] == first.summary["fingerprint"]


@pytest.mark.parametrize("limit", [{0: "uplink"}, {1: "downlink"}])
def test_a_transfer_follows_the_rate_through_an_outage_and_a_repeat(rates, limit):
    per_node = {agent: {name: rates(0.25, 0, 0.5)} for agent, name in limit.items()}
    assert Wires(latency=0, per_node=per_node).send(MASK, 0, 1, at=0.5).arrivals() == [5.25]


def test_transfers_share_a_changing_rate(rates):
    wires = Wires(latency=0, per_node={0: {"uplink": rates(1, 0, 4)}})
    assert wires.send(MASK, 0, 1, 2).arrivals() == [2.25, 2.25]


@pytest.mark.parametrize("beside_a_mask", [False, True])
def test_a_packet_waits_out_an_outage(rates, beside_a_mask):
    wires = Wires(latency=0, per_node={0: {"uplink": rates(0.5, 0, 1)}}).send(PACKET, 0, 1, at=1.5)
    arrived = (wires.send(MASK, 0, 2) if beside_a_mask else wires).messages()["arrived_s"].tolist()
    assert arrived[-1] == pytest.approx(2 + (1 + beside_a_mask) * PACKET_SIZE / MASK_SIZE, abs=1e-8)
    assert arrived[:-1] == pytest.approx([2.5] * beside_a_mask, abs=1e-4)


def test_under_tcp_a_flat_trace_is_a_steady_rate_and_an_outage_adds_its_length(rates):
    def arrival(uplink):
        wires = Wires(transport="tcp", latency="20 ms", per_node={0: {"uplink": uplink}})
        return wires.send(MASK, 0, 1).messages()["arrived_s"][0]

    steady = arrival(f"{MASK_BITS // 2} bit/s")
    assert arrival(rates(0.5, 0.5)) == pytest.approx(steady, abs=1e-6)
    assert arrival(rates(0.5, 0, 0, 0.5, 0.5)) == pytest.approx(steady + 2, abs=0.05)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=4).filter(any), *[st.integers(0, 20)] * 3)
def test_work_ends_at_the_first_moment_by_which_it_is_done(steps, offset, start, work):
    rate = ShiftedCycle(RateCycle(range(0, 2 * len(steps), 2), steps, 2 * len(steps)), offset)
    done = [steps[(now + offset) // 2 % len(steps)] for now in range(start, rate.end_of(start, work + 1))]
    assert sum(done[:-1]) < work + 1 <= sum(done)


def test_agents_that_share_a_trace_start_at_seeded_offsets(rates):
    def offsets(seed):
        network = {"uplink": rates(1, 2), "per_node": {2: {"uplink": rates(3, 4, name="own.csv")}}}
        return [
            rate.offset for rate in small.plan({"network": network, "seed": seed}).limits.uplinks.values()
        ]

    assert offsets(1) == offsets(1) != offsets(2)
    assert offsets(1)[0] != offsets(1)[1] != offsets(1)[2] == 0


def test_liveness_is_not_promised_where_a_rate_may_stall(rates):
    with pytest.raises(BadInput, match="a rate trace may hold"):
        small.plan({"network.uplink": rates(1, 0), "expect.liveness": True})


def test_a_live_run_refuses_what_a_sender_cannot_emulate(rates):
    def check(**network):
        check_feasible(small.plan({"network": network}), 1)

    check(contacts=MOVING)
    check(contacts=MOVING, forwarding=False, bandwidth="1 Mbit/s", uplink=rates(1, 0))
    with pytest.raises(BadInput, match=r"network\.contacts"):
        check(contacts=MOVING, bandwidth="1 Mbit/s")
    with pytest.raises(BadInput, match="the rate trace of the downlink of agent 1"):
        check(contacts=MOVING, forwarding=False, downlink=rates(1000, 0))


WINDOWS = {(0, 1): [(10, 70), (200, 260)], (1, 2): [(40, 90)], (2, 3): [(100, 160)]}


@pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are absent")
class TestPublishedShapes:
    def windows(self, name, **keys):
        plan = small.plan({"network.contacts": {"trace": str(CASES / name), **keys}}, agents=4)
        assert plan.layout.link_count == len(plan.contact_trace.windows)
        found = plan.contact_trace.windows.items()
        return {pair: [(start / SECOND, end / SECOND) for start, end in own] for pair, own in found}

    def test_windows(self):
        header = ["source", "target", "start", "end"]
        assert self.windows("contact-windows.csv") == WINDOWS
        assert self.windows("contact-windows-4.dat", header=header) == WINDOWS
        longer = self.windows("contact-windows.dat", header=header)
        assert (len(longer), sum(map(len, longer.values()))) == (4, 7)

    def test_rows_with_one_time(self):
        first = self.windows("contacts-tij.dat", header=["time", "source", "target"])
        assert (len(first), first[0, 1][0], first[1, 2][0]) == (3, (100, 140), (120, 140))
        second = self.windows(
            "contacts-ijt.txt", header=["source", "target", "time"], time_unit="s", hold="5 s"
        )
        assert (len(second), sum(map(len, second.values())), second[0, 1]) == (3, 5, [(0, 5), (60, 65)])

    def test_events(self):
        found = self.windows("one-events.txt")
        assert found == {(0, 1): [(0, 60)], (1, 2): [(30, 120)], (2, 3): [(90, 150)]}

    def test_rates(self):
        trace = {"trace": str(CASES / "bandwidth-trace.txt"), "header": ["time", "rate"]}
        rate = small.plan({"network.per_node.0.uplink": trace}).limits.uplinks[0]
        assert [rate.at(second * SECOND)[0] / 1e6 for second in range(5)] == [2.5, 3.25, 0.75, 1.5, 2.5]
