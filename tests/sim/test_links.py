"""The link model, with chosen messages instead of agents."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wires import A_MASK_A_SECOND, LINE, MASK, MASK_SIZE, PACKET, PACKET_SIZE, Wires

from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.network.load import link_load, node_load


@pytest.mark.parametrize(("message", "size"), [(MASK, MASK_SIZE), (PACKET, PACKET_SIZE)])
@pytest.mark.parametrize("overhead", [0, 40])
def test_a_message_takes_latency_plus_size_over_bandwidth(message, size, overhead):
    wires = Wires(latency="30 ms", bandwidth="2 Mbit/s", overhead=f"{overhead} B").send(message, 0, 1)
    assert wires.arrivals() == [0.03 + 8 * (size + overhead) / 2e6]


def test_a_path_adds_its_latencies_and_has_its_least_bandwidth():
    between = {"latency": "80 ms", "bandwidth": A_MASK_A_SECOND}
    wires = Wires(4, topology={"kind": "sites", "between": between}).send(MASK, 1, 3)
    assert wires.arrivals() == [0.082 + 1]


@pytest.mark.parametrize("k", [1, 2, 4])
def test_k_transfers_through_one_uplink_take_k_times_as_long(k):
    assert Wires(latency=0, uplink=A_MASK_A_SECOND).send(MASK, 0, *range(1, k + 1)).arrivals() == [k] * k


def test_a_downlink_is_shared_and_an_agent_may_have_its_own():
    wires = Wires(latency=0, downlink=A_MASK_A_SECOND, per_node={3: {"downlink": f"{16 * MASK_SIZE} bit/s"}})
    assert wires.send(MASK, 1, 0).send(MASK, 2, 0).send(MASK, 4, 3).arrivals() == [2, 2, 0.5]


def test_the_rest_speed_up_when_a_transfer_ends():
    wires = Wires(latency=0, uplink=A_MASK_A_SECOND).send(MASK, 0, 1).send(MASK, 0, 2, at=0.5)
    assert wires.arrivals() == [1.5, 2.0]


def test_what_a_slow_receiver_leaves_goes_to_the_others():
    wires = Wires(latency=0, uplink=A_MASK_A_SECOND, per_node={1: {"downlink": f"{2 * MASK_SIZE} bit/s"}})
    assert wires.send(MASK, 0, 1, 2).arrivals() == [4, 4 / 3]


def test_each_direction_has_its_own_bandwidth():
    assert Wires(latency=0, bandwidth=A_MASK_A_SECOND).send(MASK, 0, 1).send(MASK, 1, 0).arrivals() == [1, 1]


def test_a_hub_forwards_through_its_own_uplink():
    wires = Wires(topology="star", latency=0, per_node={0: {"uplink": A_MASK_A_SECOND}})
    assert wires.send(MASK, 1, 2).send(MASK, 3, 4).arrivals() == [2, 2]


def test_small_messages_queue_on_an_uplink():
    wires = Wires(latency=0, uplink=f"{8 * PACKET_SIZE} bit/s").send(PACKET, 0, 1, 2, 3)
    assert wires.arrivals() == [1, 2, 3]


def test_a_small_message_does_not_wait_behind_a_mask_and_delays_it_by_its_size():
    wires = Wires(latency=0, uplink=A_MASK_A_SECOND).send(MASK, 0, 1).send(PACKET, 0, 2, at=0.5)
    alone = PACKET_SIZE / MASK_SIZE
    assert wires.arrivals() == [1 + alone, 0.5 + 2 * alone]


@pytest.mark.parametrize("hops", [1, 2, 4])
def test_a_lossy_path_delivers_the_product_of_its_hops(hops):
    sent, expected = 4000, 0.8**hops
    table = Wires(topology=LINE, loss=0.2).send(PACKET, 0, *[hops] * sent).messages()
    error = np.sqrt(expected * (1 - expected) / sent)
    assert (table["outcome"] == "delivered").mean() == pytest.approx(expected, abs=3 * error)


def test_routes_follow_failures_and_repairs():
    wires = Wires(topology="ring", latency="1 s", bandwidth="1e9 Gbit/s")
    wires.at(5, lambda: wires.network.set_agent(1, False))
    wires.at(15, lambda: wires.network.set_agent(1, True))
    wires.at(25, lambda: wires.network.set_links([(1, 2)], False))
    for time in 0, 10, 20, 30:
        wires.send(PACKET, 0, 2, at=time)
    assert wires.arrivals() == [2, 13, 22, 33]


def test_a_transfer_through_a_node_that_dies_is_lost_and_frees_its_bandwidth():
    wires = Wires(topology="ring", latency=0, uplink=A_MASK_A_SECOND).send(MASK, 0, 2, 4)
    wires.at(
        1, lambda: (wires.network.set_agent(1, False), wires.transport.carrier.abort_broken(wires.clock.now))
    )
    table = wires.messages()
    assert table["cause"][0] == "fault"
    assert table["arrived_s"][1] == pytest.approx(1.5)


def test_load_is_counted_on_every_link_and_node_with_masks_apart():
    wires = Wires(3, topology=LINE).send(MASK, 0, 2).send(PACKET, 2, 1)
    wires.clock.run()
    links, nodes = link_load(wires.network), node_load(wires.network, ())
    assert list(zip(links["source"], links["target"], strict=True)) == [(0, 1), (1, 0), (1, 2), (2, 1)]
    assert links["mask_bytes"] == [MASK_SIZE, 0, MASK_SIZE, 0]
    assert links["control_bytes"] == [0, 0, 0, PACKET_SIZE]
    assert nodes["mask_bytes"] == [MASK_SIZE] * 3
    assert nodes["control_bytes"] == [0, PACKET_SIZE, PACKET_SIZE]


AGENTS = st.integers(0, 4)
SENDS = st.lists(
    st.tuples(st.integers(0, 3000), st.booleans(), AGENTS, AGENTS).filter(lambda send: send[2] != send[3]),
    min_size=1,
    max_size=25,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SENDS, st.sampled_from(["mesh", "ring", "star", LINE]), st.sampled_from([0, 1400]))
def test_no_link_or_uplink_carries_more_than_its_bandwidth(sends, topology, overhead):
    rates = {"bandwidth": 2e5, "uplink": 3e5}
    limits = {name: f"{rate} B/s" for name, rate in rates.items()}
    wires = Wires(topology=topology, latency=0, overhead=f"{overhead} B", **limits)
    for time, is_mask, sender, receiver in sends:
        receivers = [receiver] * (1 if is_mask else 20)
        wires.send(MASK if is_mask else PACKET, sender, *receivers, at=time * MILLISECOND / SECOND)
    table = wires.messages()
    assert (table["outcome"] == "delivered").all()
    routes = [wires.network.route(*ends) for ends in zip(table["sender"], table["receiver"], strict=True)]
    for channel in Counter(channel for route in routes for channel in route.channels):
        crossing = table[[channel in route.channels for route in routes]]
        sent, arrived, size = (crossing[name].to_numpy() for name in ("sent_s", "arrived_s", "bytes"))
        for begin in set(sent):
            ends = arrived[sent >= begin]
            carried = (ends[:, None] >= ends) @ size[sent >= begin]
            assert (8 * carried <= channel.bandwidth * (ends - begin + 1e-6)).all()
