"""Each node's load over time."""

import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st

from l2d2c_sim.network.meter import MAX_BINS, Meter


def test_a_transfer_is_spread_over_its_time():
    meter = Meter(3, 10)
    meter.add(5, 30, [0, 2], 100, has_masks=True)
    meter.control_at(10)[1] += 7
    columns = {name: column.tolist() for name, column in meter.columns().items()}
    assert columns["node"] == [0, 2, 0, 1, 2, 0, 2]
    assert columns["mask_bytes"] == [20, 20, 40, 0, 40, 40, 40]
    assert columns["control_bytes"] == [0, 0, 0, 7, 0, 0, 0]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 900), st.integers(1, 10**6)), min_size=1))
def test_bins_widen_and_keep_every_byte(transfers):
    meter = Meter(2, 1)
    for began, lasts, size in transfers:
        meter.add(began, began + lasts, [1], size, has_masks=True)
    assert meter.totals() == ([0, 0], [0, sum(size for *_, size in transfers)])
    assert len(meter.columns()["node"]) <= MAX_BINS


def test_a_saturated_uplink_shows_its_rate():
    """Agent 0 sends two masks at once through 40 kB/s, which takes 22 s."""
    run = small.run({"network.per_node": {0: {"uplink": "320 kbit/s"}}, "protocol.margin": 0.1}, iterations=6)
    own = run.loads.query("node == 0 and start_s >= 20 and end_s <= 30")
    assert own["mask_bytes"].tolist() == [pytest.approx(400_000, rel=0.01)]
    columns = ["control_bytes", "mask_bytes"]
    assert (
        run.loads.groupby("node")[columns].sum().to_numpy().tolist() == run.nodes[columns].to_numpy().tolist()
    )
