"""A contact's own latency and rate are in force while it lasts."""

import pytest
import small
from wires import MASK_SIZE

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.live.feasibility import check_feasible
from l2d2c_sim.plan.timeline import Timeline

MASK_BITS = 8 * MASK_SIZE


@pytest.fixture
def trace(tmp_path):
    def trace(*rows):
        (tmp_path / "contacts.csv").write_text("\n".join(["from,to,start,end,delay_s,rate_bps", *rows]))
        return {"network.contacts.trace": str(tmp_path / "contacts.csv")}

    return trace


def test_each_way_has_the_latency_of_the_contact_in_force(trace):
    rows = "0,1,0,15,0.01,", "1,0,0,15,0.02,", "0,1,15,25,0.03,", "0,1,28,99,,"
    messages = small.run(trace(*rows), agents=2).messages.query("kind == 'IDQ' and sender == 1")
    assert (messages["arrived_s"] - messages["sent_s"]).tolist() == pytest.approx(
        [0.02, 0.02, 0.03, 0.001], abs=1e-5
    )


@pytest.mark.parametrize("transport", ["ideal", "tcp"])
def test_a_transfer_goes_on_at_the_rate_of_the_next_contact(trace, transport):
    rows = f"0,1,0,11,0,{MASK_BITS // 4}", f"0,1,11,99,0,{MASK_BITS // 2}"
    [mask] = (
        small.run(trace(*rows) | {"network.transport": transport}, agents=2)
        .messages.query("kind == 'MTR'")
        .itertuples()
    )
    left = 1 - (11 - mask.sent_s) / 4
    assert mask.arrived_s == pytest.approx(11 + 2 * left, abs=0.1 if transport == "tcp" else 0.001)


def test_a_slow_contact_leaves_no_queue_to_the_next(trace):
    messages = small.run(trace("0,1,0,5,0,1", "0,1,9,99,0,1e9"), agents=2).messages
    later = messages.query("sent_s >= 9 and kind == 'IDQ'")
    assert len(later) and (later["arrived_s"] - later["sent_s"] < 0.001).all()


def test_the_route_follows_the_latencies_of_the_moment_for_a_live_process_too(trace):
    rows = "0,2,0,10,1,", "0,2,10,20,5,", "0,2,20,30,1,", "0,1,0,99,2,", "1,2,0,99,2,"
    timeline, latencies = Timeline(small.plan(trace(*rows))), []
    for second in 0, 10, 20, 30:
        timeline.advance(second * SECOND, lambda *_: None)
        latencies.append(timeline.network.route(0, 2).latency / SECOND)
    assert latencies == [1, 4, 1, 4]


def test_a_live_run_knows_of_a_slow_contact_that_comes_late(trace):
    changes = trace("0,1,0,10,,", "1,2,0,10,,", "1,2,20,30,,64000")
    check_feasible(small.plan(changes | {"network.forwarding": False}), 1)
    with pytest.raises(BadInput, match="slow links that move"):
        check_feasible(small.plan(changes), 1)
