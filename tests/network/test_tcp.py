"""TCP in the carrier: times worked out by hand, and times measured on Linux."""

from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st
from wires import LINE, MASK, MASK_SIZE, PACKET, PACKET_SIZE, Wires

from l2d2c_sim.agent.messages import TABLE
from l2d2c_sim.agent.wire import frame
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.live.addresses import Address
from l2d2c_sim.live.handshake import Hello, terms_of
from l2d2c_sim.network import carrier, tcp
from l2d2c_sim.network.bandwidth import Route
from l2d2c_sim.network.load import link_load
from l2d2c_sim.plan.warnings import find_warnings

CASES = Path(__file__).parents[3] / "shared" / "cases"
SEGMENTS = 303  # of a mask
ON_THE_WIRE = MASK_SIZE + 52 * SEGMENTS


def far(agents=5, **network):
    """A round trip takes 100 ms, and sending takes no time."""
    return Wires(agents, **{"transport": "tcp", "latency": "50 ms", "bandwidth": "1e9 Gbit/s"} | network)


def times(wires):
    return wires.messages().eval("arrived_s - sent_s").to_numpy()


def close(expected):
    return pytest.approx(expected, abs=1e-6, nan_ok=True)


def test_a_connection_costs_a_round_trip_when_it_is_new_or_has_been_silent_for_a_minute():
    wires = far()
    for at in 0, 1, 60, 121:
        wires.send(PACKET, 0, 1, at=at)
    assert times(wires.send(PACKET, 1, 0, at=122)) == close([0.15, 0.05, 0.05, 0.15, 0.15])


def test_a_second_message_waits_for_the_answer_to_the_greeting():
    assert times(far().send(PACKET, 0, 1, 1)) == close([0.15, 0.25])


def test_the_window_doubles_each_round_and_starts_again_after_a_timeout_of_silence():
    # 10 + 20 + 40 + 80 + 153 segments take four round trips and a half.
    wires = far().send(MASK, 0, 1).send(MASK, 0, 1, at=0.7).send(MASK, 0, 1, at=1.1)
    assert times(wires) == close([0.55, 0.05, 0.45])


def test_masks_take_turns_on_their_connection_and_small_messages_pass_them():
    wires = far().send(PACKET, 0, 1).send(MASK, 0, 1, at=1).send(MASK, 0, 1, at=1.1)
    assert times(wires.send(PACKET, 0, 1, at=1.2)) == close([0.15, 0.55, 0.55, 0.05])


def test_a_small_message_stays_behind_a_large_one_on_its_connection():
    table = TABLE(tuple(range(1000, 7000)), ())  # 13 segments
    assert times(far().send(table, 0, 1).send(PACKET, 0, 1, at=0.01)) == close([0.25, 0.24])


def test_a_connection_dies_with_either_agent_and_outlives_a_silent_cut():
    wires = far().send(PACKET, 0, 1, 2)
    for at, up in (1, False), (2, True):
        wires.at(at, lambda up=up: (wires.network.set_agent(1, up), wires.network.set_links([(0, 2)], up)))
    assert times(wires.send(PACKET, 0, 1, 2, at=3)) == close([0.15, 0.15, 0.15, 0.05])


@pytest.mark.parametrize(("cut_at", "segments"), [(0.05, 0), (0.25, 30)])
def test_a_failure_between_rounds_loses_the_transfers_and_their_connection(cut_at, segments):
    wires = far(2).send(MASK, 0, 1, 1)
    wires.at(cut_at, lambda: (wires.network.set_links([(0, 1)], False), wires.abort_broken()))
    wires.at(1, lambda: wires.network.set_links([(0, 1)], True))
    assert times(wires.send(MASK, 0, 1, at=2)) == close([np.nan, np.nan, 0.55])
    assert link_load(wires.network)["bytes"] == [pytest.approx(ON_THE_WIRE + 1500 * segments, abs=2000)]
    assert wires.transport.carrier.in_flight == 0


def test_headers_take_bandwidth_and_count_in_the_load_but_not_in_the_message():
    wires = (
        far(latency=0, bandwidth="1 MB/s").send(MASK, 0, 1).send(MASK, 0, 1, at=1).send(PACKET, 1, 0, at=2)
    )
    table = wires.messages()
    assert table["arrived_s"][1] == close(1 + ON_THE_WIRE / 1e6)
    assert table["bytes"].tolist() == [MASK_SIZE, MASK_SIZE, PACKET_SIZE]
    assert link_load(wires.network)["bytes"] == [2 * ON_THE_WIRE, PACKET_SIZE + 52]


def test_what_a_window_holds_back_goes_to_the_other_flows():
    # The distant receiver's first window, of ten segments, is all that it takes before the near one is done.
    sites = {"kind": "sites", "sizes": [2, 1], "between": {"latency": "1 s"}}
    wires = far(3, topology=sites, latency=0, uplink="1 MB/s").send(MASK, 0, 2).send(MASK, 0, 1, at=2)
    assert times(wires)[1] == pytest.approx((ON_THE_WIRE + 15_000) / 1e6, rel=0.002)


def test_a_small_message_is_never_lost_but_each_lost_packet_costs_a_timeout():
    wires = far(3, topology=LINE, latency="25 ms", packet_loss=0.1)
    for number in range(2000):
        wires.send(PACKET, 0, 2, at=20 * number)
    waits = times(wires)[1:]
    assert not np.isnan(waits).any()
    for wait, share in (0.05, 0.81), (0.35, 0.19 * 0.81), (0.95, 0.19**2 * 0.81):
        assert np.isclose(waits, wait).mean() == pytest.approx(share, abs=3 * np.sqrt(share / 2000))


def test_a_long_transfer_gets_the_rate_of_the_square_root_law():
    segments, loss = 200_000, 0.002
    route = Route((), (), 50 * MILLISECOND, False, 10**12, 100 * MILLISECOND, loss, loss)
    rounds = tcp.time_when_new(route, 1448 * segments, tcp.uniforms(Draws(1, "test"))) / route.round_trip
    assert segments / rounds == pytest.approx(1.31 / np.sqrt(loss), rel=0.1)  # Mathis et al., for random loss


def test_packet_loss_comes_from_the_scenario_from_between_sites_and_from_a_files_nodes(tmp_path):
    (file := tmp_path / "net.gml").write_text(
        "graph [ node [ id 0 packet_loss 0.5 ] node [ id 1 ] edge [ source 0 target 1 packet_loss 0.2 ] ]"
    )
    sites = {"kind": "sites", "between": {"packet_loss": 0.2}}
    assert far(4, topology=sites, packet_loss=0.5).network.route(0, 3).packet_loss == close(0.6)
    assert far(2, topology={"file": str(file)}).network.route(0, 1).packet_loss == close(0.6)
    warnings = find_warnings(small.plan({"network.topology": {"file": str(file)}}))
    assert any("packet_loss changes nothing" in warning for warning in warnings)
    for network in {"topology": sites}, {"packet_loss": 0.1}:
        with pytest.raises(BadInput, match="the ideal transport has no packets"):
            Wires(**network)


@pytest.mark.parametrize(
    "name", ["links.gml", "nodes.gml", "shadow-packet-loss.gml", "shadow-node-loss.graphml"]
)
def test_a_files_packet_loss_delays_masks_and_loses_none(tmp_path, name):
    nodes = "".join(f"node [ id {n} {'packet_loss 0.05' * (name == 'nodes.gml')} ] " for n in range(3))
    lost = "packet_loss 0.05" * (name == "links.gml")
    links = "".join(f'edge [ source {n} target {n + 1} latency "10 ms" {lost} ] ' for n in range(2))
    published = CASES / name
    if name.startswith("shadow") and not published.exists():
        pytest.skip("Shadow's files are not beside the checkout.")
    text = published.read_text() if name.startswith("shadow") else f"graph [ {nodes}{links}]"

    def run(text):
        (tmp_path / name).write_text(text)
        network = {"topology": {"file": tmp_path / name}, "transport": "tcp"}
        patient = {"reply_window": "1000 s", "transfer_timeout": "100 h"}
        messages = small.run(
            {"network": network, "protocol": patient, "agents.iteration_time": "1 h"}
        ).messages
        assert set(messages["outcome"]) == {"delivered"}
        return messages.query("kind == 'MTR'").eval("arrived_s - sent_s")

    assert run(text).min() > 2 * run(text.replace("0.05", "0").replace("0.5", "0")).max()


def test_a_route_that_loses_every_packet_loses_the_message():
    table = far(packet_loss=1).send(PACKET, 0, 1).send(MASK, 0, 1).messages()
    assert table["cause"].tolist() == ["loss", "loss"]


def test_silent_connections_are_forgotten():
    wires = far(50)
    for sender in range(49):
        wires.send(PACKET, sender, 49, at=30 * sender)
    wires.messages()
    assert len(wires.transport.carrier._connections) <= 5


def test_the_greeting_is_about_as_large_as_the_real_one():
    hello = Hello(1, 0, 0, Address("10.0.0.1", 7400), False, 2**62, terms_of(small.plan()), 1)
    assert len(frame(hello)) == pytest.approx(tcp.GREETING_BYTES, rel=0.1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"network.latency": "40 ms", "protocol.discovery": "gossip"}, "take three round trips, 0.24 s"),
        ({"network.latency": "40 ms", "agents.iteration_time": "2 min"}, "take three round trips, 0.24 s"),
        ({"network.latency": "30 ms", "protocol.transfer_timeout": "300 ms"}, "takes 0.4 s even alone"),
    ],
)
def test_the_warnings_know_of_it(changes, words):
    assert not find_warnings(small.plan(changes))
    (warning,) = find_warnings(small.plan(changes | {"network.transport": "tcp"}))
    assert words in warning


def test_late_replies_are_warned_of_only_if_they_are_many():
    far_apart = {"network.transport": "tcp", "network.latency": "40 ms"}
    assert not find_warnings(small.plan(far_apart | {"network.packet_loss": 0.02}))
    (warning,) = find_warnings(small.plan(far_apart | {"network.packet_loss": 0.1}))
    assert warning.startswith("19% of the replies")


def test_a_crowd_of_transfers_ends_about_when_exact_shares_would_end_it(monkeypatch):
    def crowd():
        wires, pick = far(60, topology="hubs", latency="1 ms", uplink="1 Mbit/s"), np.random.default_rng(1)
        for at in np.sort(pick.uniform(0, 100, 300)):
            wires.send(MASK, *map(int, pick.choice(60, 2, replace=False)), at=at)
        return times(wires)

    tolerant = crowd()
    monkeypatch.setattr(carrier, "TCP_TOLERANCE", 0.0)
    errors = tolerant / crowd() - 1
    assert 0 < np.abs(errors).mean() < 0.02 and abs(errors.mean()) < 0.01 and np.abs(errors).max() < 0.1


AGENTS = st.integers(0, 3)
EVENTS = st.lists(st.tuples(st.integers(0, 900), st.sampled_from("mmppc"), AGENTS, AGENTS), max_size=25)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(EVENTS, st.sampled_from([0, 0.05]))
def test_every_message_has_one_fate_and_a_connection_keeps_its_order(events, packet_loss):
    wires, sent = far(4, topology="star", uplink="20 Mbit/s", packet_loss=packet_loss).send(PACKET, 0, 1), 1
    for number, (ms, what, one, other) in enumerate(events, 1):
        at = ms / 1000 + number / 1e6
        if what == "c":
            wires.at(at, lambda one=one: (wires.network.set_agent(one, False), wires.abort_broken()))
            wires.at(at, lambda one=one: wires.network.set_agent(one, True))
        elif one != other:
            wires.send(MASK if what == "m" else PACKET, one, other, at=at)
            sent += 1
    table = wires.messages()
    assert len(table) == sent and wires.transport.carrier.in_flight == 0
    assert set(table["cause"].dropna()) <= {"fault"}
    for _, arrivals in table.dropna(subset="arrived_s").groupby(
        ["sender", "receiver", "kind"], observed=True
    ):
        assert arrivals["arrived_s"].is_monotonic_increasing


# The median one-way time of a message over Linux's Reno, in ms. Two network namespaces were joined by a relay
# with a delay, a rate, independent packet loss each way, and a queue of one bandwidth-delay product, or at
# least 64 packets. Each median is of 9 messages without loss, and of 100 with it, or 40 of the largest.
# A key is the round trip in ms, the rate in Mbit/s and the packet loss. The times are for each of SIZES on a
# new connection, with the handshake and no greeting, and then on one that had been silent for 5 s.
SIZES = (40, 13_700, 438_400)
LINUX = {
    (2, 1, 0): (5.426, 118.5, 3638, 1.897, 115, 3635),
    (2, 100, 0): (3.439, 4.514, 41.24, 1.186, 2.306, 38.8),
    (20, 1, 0): (32.46, 145.5, 3666, 10.9, 123.9, 3644),
    (20, 100, 0): (30.47, 31.57, 129.9, 10.17, 11.29, 109.8),
    (80, 1, 0): (122.5, 235.5, 3755, 40.9, 153.9, 3674),
    (80, 100, 0): (120.5, 121.5, 460.1, 40.2, 41.29, 379.7),
    (200, 1, 0): (302.5, 415.5, 4028, 100.9, 213.9, 3826),
    (200, 100, 0): (300.6, 301.6, 1120, 100.2, 101.3, 919.8),
    (20, 100, 0.005): (30.5, 31.76, 145.1, 10.2, 11.37, 301),
    (20, 100, 0.02): (30.48, 31.7, 627, 10.19, 11.37, 769.9),
    (20, 100, 0.05): (30.52, 32.54, 1185, 10.2, 30.89, 1427),
    (80, 100, 0.005): (120.7, 121.6, 539.3, 40.23, 41.31, 1170),
    (80, 100, 0.02): (120.6, 121.6, 1558, 40.25, 41.34, 3058),
    (80, 100, 0.05): (120.7, 123.4, 4293, 40.24, 120.8, 5012),
    (200, 100, 0.005): (300.6, 301.6, 1320, 100.2, 101.3, 2108),
    (200, 100, 0.02): (300.7, 301.6, 4614, 100.2, 101.4, 8125),
    (200, 100, 0.05): (300.7, 304.6, 10750, 100.2, 301.1, 13980),
}


def predicted_ms(round_trip_ms, mbit_s, loss, is_new, size):
    """A silent connection has carried one such message before."""
    round_trip = round_trip_ms * MILLISECOND
    route = Route((), (), round_trip // 2, False, mbit_s * 10**6, round_trip, loss, loss)
    luck = tcp.uniforms(Draws(1, "test"))

    def once():
        if is_new:
            return tcp.time_when_new(route, size, luck)
        connection = tcp.Connection(0)
        tcp.time_alone(connection, 0, route, size, luck)
        return tcp.time_alone(connection, connection.used + 5 * SECOND, route, size, luck)

    return median(once() for _ in range(101 if loss else 1)) / MILLISECOND


@pytest.mark.parametrize(("lossy", "within", "share"), [(False, 0.15, 0.95), (True, 0.3, 0.9)])
def test_against_linux(lossy, within, share):
    errors = [
        abs(predicted_ms(*link, *case) / measured - 1)
        for link, medians in LINUX.items()
        for case, measured in zip(product((True, False), SIZES), medians, strict=True)
        if (link[2] > 0) == lossy
    ]
    assert np.mean(np.array(errors) <= within) >= share
