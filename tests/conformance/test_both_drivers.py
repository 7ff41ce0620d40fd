"""What the protocol does, whichever driver runs it. Margins are wide, for a live clock is not exact."""

from pathlib import Path

import pytest

BASE = {
    "tasks": {"count": 2},
    "curriculum": {"order": [0], "slots": 1, "steps_per_slot": 3},
    "agents": {"count": 3, "iteration_time": "10 s", "jitter": 0}
    | {"per_agent": {0: {"start": "14 s"}, 1: {"start": 0}, 2: {"start": 0}}},
    "learner": {"kind": "scripted", "rollout": 1, "envs": 1, "script": {1: {0: [0.9]}, 2: {0: [0.85]}}},
    "protocol": {"queries_per_slot": 3, "reply_window": "4 s", "transfer_timeout": "4 s"},
    "network": {"latency": "100 ms"},
}


@pytest.fixture(params=["sim", pytest.param("live", marks=pytest.mark.slow)])
def run(request, simulate):
    """Agent 0 starts once agents 1 and 2 hold 0.9 and 0.85. It asks at 14, 24 and 34 s."""

    def live(changes=None):
        """As fast as this machine can go without holding any event up for longer than the margins allow."""
        for speed in 25, 8, 2.5:
            result = simulate(BASE, changes, backend="live", speed=speed)
            if result.summary["live"]["worst_delay_s"] < 1:
                return result
        pytest.skip("this machine holds events up for over 0.4 s")

    return live if request.param == "live" else lambda changes=None: simulate(BASE, changes)


def story(result, *kinds):
    return [line.partition(" ")[2] for line in result.log(*kinds)]


def test_the_best_offer_is_fetched_once_with_the_bytes_of_the_real_frame(run):
    result = run({"network.uplink": "438.4 kB/s"})
    assert story(result, "MR", "MTR", "adopt") == [
        "MR 0->1 task 0",
        "MTR 1->0 task 0",
        "adopt agent 0 task 0 from 1 at 0.9",
    ]
    # A live run's sizes are what the receiver read from its socket.
    assert result.messages.groupby("kind")["bytes"].unique().map(list).to_dict() == {
        "IDQ": [19],
        "QR": [19],
        "MR": [8],
        "MTR": [438_433],
    }
    (transfer,) = result.messages.query("kind == 'MTR'").itertuples()
    assert 1.1 <= transfer.arrived_s - transfer.sent_s < 5
    assert result.summary["icr"]["0"] == 0.9


def test_a_mask_takes_a_handshake_and_the_rounds_of_slow_start(run):
    result = run({"network.latency": "500 ms", "protocol.queries_per_slot": 1})
    (transfer,) = result.messages.query("kind == 'MTR'").itertuples()
    assert 5.5 <= transfer.arrived_s - transfer.sent_s < 8
    assert result.links["mask_bytes"].sum() == 438_433 + 303 * 52


def test_a_lost_transfer_expires_and_is_asked_for_again(run):
    assert story(run({"faults": [{"drop": {"kind": "MTR", "from": 1}}]}), "MTR", "expired", "adopt") == [
        "MTR 1->0 task 0 lost (drop)",
        "expired agent 0 task 0 from 1",
        "MTR 1->0 task 0",
        "adopt agent 0 task 0 from 1 at 0.9",
    ]


def test_a_restart_keeps_masks_and_amnesia_does_not(run):
    faults = [
        {"at": "14 s", "crash": [1], "for": "1 s", "amnesia": True},
        {"at": "14 s", "crash": [2], "for": "1 s"},
    ]
    changes = {"faults": faults, "agents.per_agent.0.start": "20 s", "protocol.queries_per_slot": 1}
    result = run(changes)
    assert story(result, "adopt") == ["adopt agent 0 task 0 from 2 at 0.85"]
    assert result.training.query("agent == 2")["iteration"].tolist() == [0, 1, 2]


def test_nothing_crosses_a_partition_until_it_heals(run):
    result = run(
        {"faults": [{"at": "8 s", "partition": [[0]], "for": "10 s"}], "protocol.probe_interval": "1 s"}
    )
    assert set(result.messages.query("sender == 0 and sent_s < 18")["outcome"]) == {"lost"}
    assert "online agent 0 peer 1" in story(result, "online")
    assert story(result, "adopt")[-1].startswith("adopt agent 0")


def test_a_mask_waits_for_a_contact_and_for_the_uplinks_rate(run, tmp_path):
    (tmp_path / "contacts.csv").write_text("source,target,start,end\nb,c,0,99\na,b,19,99\n")
    (tmp_path / "rates.csv").write_text("time,rate\n0,100\n27,0\n31,100\n99,100\n")
    network = {
        "contacts": {"trace": str(tmp_path / "contacts.csv"), "names": {"a": 0, "b": 1, "c": 2}},
        "forwarding": False,
        "per_node": {1: {"uplink": {"trace": str(tmp_path / "rates.csv")}}},
    }
    result = run({"network": network, "protocol.transfer_timeout": "9 s"})
    assert story(result, "adopt") == ["adopt agent 0 task 0 from 1 at 0.9"]
    assert set(result.messages.query("sender == 0 and (sent_s < 19 or receiver == 2)")["outcome"]) == {"lost"}
    (transfer,) = result.messages.query("kind == 'MTR'").itertuples()
    assert transfer.sent_s < 31 < transfer.arrived_s


def test_a_newcomer_meets_all_and_a_leaver_says_goodbye(run):
    result = run({"faults": [{"at": "5 s", "join": [0], "via": [2]}, {"at": "28 s", "leave": [2]}]})
    assert story(result, "table", "adopt") == [
        "table agent 0 from 2 (2 online)",
        "adopt agent 0 task 0 from 1 at 0.9",
    ]
    assert "offline agent 0 peer 2 (goodbye)" in story(result, "offline")


def test_a_hub_names_the_provider_and_its_agents_move_when_it_dies(run):
    result = run({"protocol": {"discovery": "hub", "hubs": [2, 1]}, "faults": [{"at": "5 s", "crash": [2]}]})
    assert story(result, "hub", "adopt") == ["hub agent 0 is 1", "adopt agent 0 task 0 from 1 at 0.9"]


def test_a_plug_in_sends_its_own_messages_and_the_same_queries_are_cancelled(run):
    result = run(
        {"protocol.discovery": f"{Path(__file__).with_name('echo.py')}:Echo", "network.query_drop": 0.5}
    )
    messages = result.summary["messages"]
    assert (
        messages["ECHO"]["delivered"]
        == messages["IDQ"]["delivered"]
        == 18 - messages["IDQ"]["cancelled"]
        == 8
    )


def test_a_plug_in_measures_and_notes(run):
    expect = {"measures.heat.sum": 2, "events": [{"cooled": {}, "count": 3}]}
    changes = {"protocol.kind": f"{Path(__file__).with_name('echo.py')}:Meter", "expect": expect}
    result = run(changes | {"agents.per_agent.2.start": "1 s", "protocol.margin": 0.1})
    assert result.measures.set_index("agent")["value"].to_dict() == {0: 1, 1: 1, 2: 0}
    assert story(result, "cooled")[-1] == "cooled agent 0 (0.5)"


def test_a_plug_ins_invariant_is_checked(run):
    changes = {"protocol.kind": f"{Path(__file__).with_name('echo.py')}:WarmMeter"}
    with pytest.raises(
        (AssertionError, pytest.fail.Exception), match=r"(?s)invariant\.Warm.*agent 2 is cold"
    ):
        run(changes)
