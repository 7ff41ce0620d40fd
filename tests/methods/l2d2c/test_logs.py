"""Whole stories, line by line. The clock is that of trio.yaml, where only agent 1 has a good mask."""

PAIR = {"agents.count": 2, "agents.per_agent.2": None, "learner.script": {1: {0: [0.9]}}}


def test_a_provider_crashes_during_a_transfer(simulate):
    run = simulate("trio.yaml", PAIR | {"faults": [{"at": "10.7 s", "crash": [1], "for": "8 s"}]})
    assert run.log("QR", "MR", "MTR", "crash", "restart", "expired", "adopt") == [
        "10.010 QR 1->0 task 0",
        "10.200 MR 0->1 task 0",
        "10.210 MTR 1->0 task 0 lost (fault)",
        "10.700 crash agent 1",
        "18.700 restart agent 1",
        "20.010 QR 1->0 task 0",
        "25.200 expired agent 0 task 0 from 1",
        "30.010 QR 1->0 task 0",
        "30.200 MR 0->1 task 0",
        "30.210 MTR 1->0 task 0",
        "40.000 adopt agent 0 task 0 from 1 at 0.9",
    ]


def test_a_hub_crashes_and_its_leaves_move(simulate):
    changes = {
        "agents": {"count": 5, "per_agent": {3: {"start": 0}, 4: {"start": "1 s"}}},
        "curriculum.per_agent": {1: [1], 4: [1]},
        "learner.script": {3: {0: [0, 0.9]}},
        "network.topology": {"kind": "hubs", "hubs": 2, "hubs_per_leaf": 2},
        "protocol.discovery": "hub",
        "faults": [{"at": "5 s", "crash": {"hubs": 1}}],
    }
    assert simulate("trio.yaml", changes).log("crash", "hub", "QR", "MR", "MTR", "adopt") == [
        "5.000 crash agent 0",
        "13.000 hub agent 2 is 1",
        "14.000 hub agent 4 is 1",
        "30.010 QR 1->2 task 0",
        "30.200 MR 2->3 task 0",
        "30.220 MTR 3->2 task 0",
        "40.000 adopt agent 2 task 0 from 3 at 0.9",
    ]


def test_a_newcomer_knows_one_peer_and_ends_up_knowing_all(simulate):
    run = simulate(
        "trio.yaml", {"agents.count": 4, "faults": [{"at": "15 s", "join": [3], "via": [2]}], "until": "26 s"}
    )
    assert [line for line in run.log() if "IDQ" not in line or "IDQ 3" in line] == [
        "15.000 join agent 3",
        "15.000 JOIN 3->2",
        "15.000 IDQ 3->2 task 0",
        "15.010 met agent 2 peer 3",
        "15.010 ANNOUNCE 2->0",
        "15.010 ANNOUNCE 2->1",
        "15.010 TABLE 2->3",
        "15.020 met agent 0 peer 3",
        "15.020 met agent 1 peer 3",
        "15.020 table agent 3 from 2 (3 online)",
        "25.000 IDQ 3->0 task 0",
        "25.000 IDQ 3->1 task 0",
        "25.000 IDQ 3->2 task 0",
    ]


def test_after_amnesia_a_mask_is_fetched_again(simulate):
    run = simulate(
        "trio.yaml", PAIR | {"faults": [{"at": "25 s", "crash": [0], "for": "2 s", "amnesia": True}]}
    )
    assert run.log("MR", "MTR", "adopt", "crash", "amnesia", "restart") == [
        "10.200 MR 0->1 task 0",
        "10.210 MTR 1->0 task 0",
        "20.000 adopt agent 0 task 0 from 1 at 0.9",
        "25.000 crash agent 0",
        "25.000 amnesia agent 0",
        "27.000 restart agent 0",
        "27.200 MR 0->1 task 0",
        "27.210 MTR 1->0 task 0",
        "37.000 adopt agent 0 task 0 from 1 at 0.9",
    ]


def test_masks_flow_across_a_healed_partition(simulate):
    run = simulate("trio.yaml", PAIR | {"faults": [{"at": "5 s", "partition": [[0], [1]], "for": "20 s"}]})
    assert run.log("partition", "heal", "offline", "online", "PROBE", "MTR", "adopt") == [
        "5.000 partition",
        "13.000 offline agent 0 peer 1 (refused)",
        "13.000 offline agent 1 peer 0 (refused)",
        "20.000 PROBE 0->1 lost (refused)",
        "20.000 PROBE 1->0 lost (refused)",
        "25.000 heal",
        "30.000 PROBE 0->1",
        "30.000 PROBE 1->0",
        "30.010 online agent 1 peer 0",
        "30.010 online agent 0 peer 1",
        "30.210 MTR 1->0 task 0",
        "40.000 adopt agent 0 task 0 from 1 at 0.9",
    ]
