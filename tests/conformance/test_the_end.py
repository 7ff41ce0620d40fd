"""The end of a run, under both drivers. Agent 0's mask leaves at 15 s, and takes 100 s."""

import pytest
import small

import l2d2c_sim as l2

SLOW = {"network.uplink": "4384 B/s", "protocol.reply_window": "3 s", "agents.per_agent.1.start": "12 s"}


@pytest.fixture(params=[{}, pytest.param({"backend": "live", "speed": 30}, marks=pytest.mark.slow)])
def run(request):
    def run(changes, **options):
        result = l2.run(small.settings(2, 1), SLOW | changes, **request.param, **options)
        assert not result.broken
        return result

    return run


def test_a_mask_that_would_arrive_after_until_is_in_flight(run):
    result = run({"until": "40 s"})
    (transfer,) = result.messages.query("kind == 'MTR'").itertuples()
    assert (transfer.outcome, str(transfer.arrived_s)) == ("in_flight", "nan")
    totals = result.summary["messages"]["MTR"]
    assert [totals[key] for key in ("sent", "delivered", "lost", "in_flight")] == [1, 0, 0, 1]
    assert result.summary["sim_time_s"] == 40
    assert result.links["mask_bytes"].sum() == pytest.approx(25 * 4384, rel=0.2)


def test_a_packet_that_would_arrive_after_until_is_in_flight(run):
    result = run({"until": "40 s", "network.latency": "1 min"})
    assert set(result.messages["outcome"]) == {"in_flight"}


@pytest.mark.parametrize("fault", [{"partition": [[0]]}, {"crash": [0]}, {"crash": [1]}])
def test_a_fault_after_the_last_agent_has_finished_cuts_what_is_in_flight(run, fault):
    result = run({"faults": [{"at": "50 s"} | fault]})
    assert [line.partition(" ")[2] for line in result.log("MTR", "adopt")] == ["MTR 0->1 task 0 lost (fault)"]
    assert result.summary["faults"][0]["fired"]


def test_a_fault_after_the_last_message_never_fires_and_progress_waits_for_that_message():
    seen = []
    changes = SLOW | {"faults": [{"at": "200 s", "crash": [0]}]}
    summary = l2.run(small.settings(2, 1), changes, progress=seen.append).summary
    assert (summary["faults"][0]["fired"], summary["adoptions"], seen) == (False, 1, [0.5, 0.99, 1])
