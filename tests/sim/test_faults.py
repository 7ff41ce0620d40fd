"""Each kind of fault does what the manual says, and is measured rightly."""

import numpy as np
import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st

from l2d2c_sim import BadInput


def trained(run, agent):
    own = run.training[run.training["agent"] == agent]
    return list(zip(own["time_s"], own["iteration"], strict=True))


def test_a_crash_discards_the_iteration_in_flight_and_a_restart_repeats_it():
    run = small.run({"faults": [{"at": "15 s", "crash": [1], "for": "20 s"}]})
    assert trained(run, 1) == [(10, 0), (45, 1), (55, 2), (65, 3)]
    assert run.summary["sim_time_s"] == 65


def test_a_run_ends_without_an_agent_that_will_not_return():
    run = small.run({"faults": [{"at": "15 s", "crash": [1]}]})
    assert (run.summary["unfinished_agents"], run.summary["iterations"]) == (1, 9)
    assert run.summary["sim_time_s"] == 40


def test_overlapping_crashes_hold_an_agent_down_until_the_last_ends():
    faults = [{"at": "5 s", "crash": [1], "for": "10 s"}, {"at": "10 s", "crash": [1], "for": "20 s"}]
    assert small.run({"faults": faults}).log("crash", "restart") == [
        "5.000 crash agent 1",
        "30.000 restart agent 1",
    ]


def test_a_leaver_says_goodbye_and_is_asked_no_more():
    run = small.run({"faults": [{"at": "5 s", "leave": [2]}]}, iterations=2, script={})
    assert run.log("BYE", "IDQ")[6:] == [
        "5.000 BYE 2->0",
        "5.000 BYE 2->1",
        "10.000 IDQ 0->1 task 0",
        "10.000 IDQ 1->0 task 0",
    ]


def test_a_send_to_a_dead_peer_is_lost_and_refused_after_the_connect_timeout():
    run = small.run({"faults": [{"at": "5 s", "crash": [1]}]}, agents=2, iterations=3)
    assert run.log("IDQ", "offline")[2:] == [
        "10.000 IDQ 0->1 task 0 lost (refused)",
        "13.000 offline agent 0 peer 1 (refused)",
    ]


def test_a_link_that_is_down_is_routed_around():
    faults = [{"at": "5 s", "link_down": [[0, 1]]}, {"at": "15 s", "link_up": [[1, 0]]}]
    table = small.run({"faults": faults}, iterations=3).messages.query("kind == 'IDQ' and sender == 0")
    table = table[table["receiver"] == 1]
    assert (table["arrived_s"] - table["sent_s"]).round(4).tolist() == [0.001, 0.002, 0.001]


def test_a_window_raises_latency_and_loss_while_it_lasts():
    faults = [{"at": "5 s", "latency": "2 s", "for": "10 s"}, {"at": "15 s", "loss": "100%", "for": "10 s"}]
    table = small.run({"faults": faults}, agents=2).messages.query("kind == 'IDQ' and sender == 0")
    assert (table["arrived_s"] - table["sent_s"]).round(4).fillna(-1).tolist() == [0.001, 2, -1, 0.001]


def test_one_chosen_message_is_dropped():
    run = small.run({"faults": [{"drop": {"kind": "idq", "from": 2, "to": 0, "nth": 2}}]})
    assert [line for line in run.log("IDQ") if "lost" in line] == ["10.000 IDQ 2->0 task 0 lost (drop)"]


def test_a_cancelled_query_is_not_sent():
    messages = small.run({"network.query_drop": 1}).summary["messages"]
    assert messages["IDQ"] == {
        "sent": 0,
        "delivered": 0,
        "lost": 0,
        "in_flight": 0,
        "cancelled": 24,
        "carried": 0,
        "bytes": 0,
    }
    assert not any(kind["sent"] for kind in messages.values())


def test_random_churn_has_the_means_that_it_was_given():
    changes = {"churn": {"up": "60 s", "down": "20 s"}, "protocol.queries_per_slot": 0}
    events = small.run(changes, agents=8, iterations=400).events.query("kind in ('crash', 'restart')")
    spans = events.groupby("agent")["time_s"].diff()
    assert spans[events["kind"] == "crash"].mean() == pytest.approx(60, rel=0.12)
    assert spans[events["kind"] == "restart"].mean() == pytest.approx(20, rel=0.12)


def test_churn_with_amnesia_forgets():
    churn = {"up": "30 s", "down": "5 s"}
    assert not small.run({"churn": churn}).log("amnesia")
    assert small.run({"churn": churn | {"amnesia": True}}).log("amnesia")


def test_a_trace_is_replayed_with_its_unit_speed_and_names(tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("0,add,a\n10,add,b\n30,remove,a\n50,add,a\n60,add,surplus\n")
    churn = {"trace": str(trace), "time_unit": "s", "speed": 2, "names": {"a": 1}}
    assert small.run({"churn": churn}, agents=2).log("join", "crash", "restart") == [
        "5.000 join agent 0",
        "15.000 crash agent 1",
        "25.000 restart agent 1",
    ]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"crash": [7]}, "no agent 7"),
        ({"partition": [[0], [9]]}, "no agent 9"),
        ({"join": [2], "via": [8]}, "no agent 8"),
        ({"link_down": [[0, 2]]}, "no link joins 0 and 2"),
        ({"link_down": [[0, 9]]}, "no node '9'"),
        ({"drop": {"kind": "MRR"}}, "no message is called"),
        ({"crash": {"hubs": 5}}, "hubs"),
        ({"crash": [1], "leave": [2]}, "two faults"),
    ],
)
def test_a_fault_on_what_does_not_exist_is_refused(fault, message):
    with pytest.raises(BadInput, match=message):
        small.plan({"network.topology": "ring", "faults": [{"at": "1 s"} | fault]}, agents=5)


def test_the_summary_warns_of_faults_that_never_fired():
    faults = [{"at": "1 h", "crash": [1]}, {"drop": {"kind": "BYE"}}, {"at": "1 s", "restart": [1]}]
    assert small.run({"faults": faults}).summary["warnings"] == [
        "Fault 0 (crash) never fired: the run ended before it.",
        "Fault 1 (drop) never fired: no message matched it.",
        "Fault 2 (restart) never fired: it had nothing to change.",
    ]


def test_a_dead_agent_scores_nothing_for_its_scheduled_time():
    script = {0: {0: [0.8]}, 1: {0: [0.8]}}
    summary = small.run({"faults": [{"at": "15 s", "crash": [1]}]}, agents=2, script=script).summary
    assert summary["mean_training_return"] == pytest.approx(0.8)
    assert summary["return_per_agent_time"] == pytest.approx(0.8 * 50 / 80)


def test_recovery_from_amnesia_lasts_until_the_mask_is_fetched_again():
    fault = {"at": "25 s", "crash": [1], "for": "10 s", "amnesia": True}
    (measured,) = small.run({"faults": [fault]}, agents=2).summary["faults"]
    assert measured == {"kind": "crash", "at_s": 25, "fired": True} | {
        "ended_s": 35,
        "recovery_s": 20,
        "sharing_resumed_s": 10,
    }


LINK, MOVING = {"link_down": [0, 1]}, {"contacts": {"up": "9 s", "down": "9 s"}}


@pytest.mark.parametrize(
    ("faults", "network", "ends"),
    [
        ([{"crash": [1], "for": "10 s"}, {"at": "10 s", "crash": [1], "for": "20 s"}], {}, [30, 30]),
        ([{"leave": [1], "for": "10 s"}, {"at": "10 s", "crash": [1], "for": "20 s"}], {}, [30, 30]),
        ([LINK | {"for": "10 s"}, LINK | {"at": "10 s", "for": "20 s"}], {}, [30, 30]),
        ([LINK | {"for": "10 s"}, LINK | {"at": "20 s", "for": "5 s"}], {}, [15, 25]),
        ([{"crash": [1, 2]}, {"at": "12 s", "restart": [2]}], {}, [12, None]),
        (
            [{"partition": [[0]]}, {"partition": [[1]], "for": "2 s"}, {"at": "9 s", "heal": True}],
            {},
            [9, 7, None],
        ),
        ([{"loss": 0.1, "for": "3 s"}, {"loss": 0.2, "for": "1 h"}], {}, [8, None]),
        *(([LINK | {"for": f"{lasts} s"}], MOVING, [5 + lasts]) for lasts in range(30, 60, 6)),
    ],
)
def test_a_fault_ends_when_the_first_thing_that_it_struck_is_free_of_faults(faults, network, ends):
    changes = {"faults": [{"at": "5 s"} | fault for fault in faults], "network": network}
    assert [fault["ended_s"] for fault in small.run(changes, iterations=8).summary["faults"]] == ends


def test_sharing_resumes_with_the_first_mask_across_a_healed_partition():
    fault = {"at": "1 s", "partition": [[0], [1]], "for": "20 s"}
    run = small.run({"faults": [fault]}, agents=2, iterations=8)
    assert run.log("adopt") == ["40.000 adopt agent 1 task 0 from 0 at 0.9"]
    assert run.summary["faults"][0]["sharing_resumed_s"] == 19


TIMES = st.integers(0, 40_000).map(lambda time: f"{time} ms")
SPANS = st.integers(1, 15_000).map(lambda time: f"{time} ms")
GROUP = st.lists(st.integers(0, 4), min_size=1, max_size=3, unique=True)
FAULTS = st.lists(
    st.fixed_dictionaries({"at": TIMES, "for": SPANS, "crash": GROUP})
    | st.fixed_dictionaries({"at": TIMES, "for": SPANS, "partition": GROUP.map(lambda group: [group])}),
    max_size=4,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(FAULTS, st.sampled_from(["mesh", "ring", "star"]), st.sampled_from([0, 0.2]))
def test_each_message_has_one_fate_and_none_crosses_a_partition_or_a_dead_node(faults, topology, loss):
    network = {"topology": topology, "loss": loss, "latency": "700 ms", "bandwidth": "1 Mbit/s"}
    run = small.run({"faults": faults, "network": network}, agents=5, iterations=6)
    table = run.messages
    for kind, total in run.summary["messages"].items():
        assert total["sent"] == total["delivered"] + total["lost"] == (table["kind"] == kind).sum()
    assert (table["arrived_s"].notna() == (table["outcome"] == "delivered")).all()
    delivered = table.dropna(subset="arrived_s")
    for fault in faults:
        began, lasts = (int(fault[key].split()[0]) / 1000 for key in ("at", "for"))
        met = delivered[(delivered["sent_s"] < began + lasts - 1e-9) & (delivered["arrived_s"] > began)]
        group = fault.get("crash") or fault["partition"][0]
        inside = np.isin(met[["sender", "receiver"]], group)
        if topology == "star":
            inside = np.column_stack([inside, np.full(len(met), 0 in group)])
        assert not inside.any() if "crash" in fault else (inside.all(axis=1) == inside.any(axis=1)).all()
