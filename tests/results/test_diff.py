import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st

import l2d2c_sim as l2


def test_the_same_run_twice_has_no_difference(cli):
    cli("s.yaml --out a"), cli("s.yaml --out b")
    status, out, _ = cli("diff a b")
    assert (status, out.count("the same")) == (0, 3)
    assert not l2.diff("a", small.run())


def test_one_lost_message_is_named_with_what_led_to_it(cli):
    cli("s.yaml --out a"), cli(["s.yaml", "--out", "b", "--set", "faults=[{drop: {kind: MR, from: 2}}]"])
    status, out, _ = cli("diff a b")
    assert status == 1
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert {"faults.0.drop.kind none → MR", "messages.MR.lost 0 → 1"} <= set(lines)
    assert lines[-3:] == [
        "10.002000 s QR 0->2 task 0 arrives",
        "- 10.200000 s MR 2->0 task 0, 8 B",
        "+ 10.200000 s MR 2->0 task 0 lost (drop), 8 B",
    ]


@pytest.fixture(scope="module")
def calm():
    return l2.run("explore")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(kind=st.sampled_from(["IDQ", "QR", "MR", "MTR"]), nth=st.integers(1, 10))
def test_whichever_message_is_lost_it_is_the_first_difference(calm, kind, nth):
    lossy = l2.run("explore", {"faults": [{"drop": {"kind": kind, "nth": nth}}]})
    (lost,) = lossy.messages.query("outcome == 'lost'").itertuples()
    (named,) = l2.diff(calm, lossy).first.only_second
    assert named.time_s == lost.sent_s
    assert named.text.startswith(f"{kind} {lost.sender}->{lost.receiver} task {lost.task} lost")


def test_a_run_that_stops_sooner_differs_where_it_stops():
    first = l2.diff(small.run(), small.run({"until": "25 s"})).first
    assert (first.time_s, first.only_second) == (30, [])


def test_counts_alone_are_said_to_hide_messages():
    text = str(l2.diff(small.run(), small.run({"record.messages": "counts", "learner.script.0.0": [0.8]})))
    assert "only as counts" in text
    assert "train agent 0 task 0 at 0.8" in text


def test_a_changed_input_file_is_a_changed_setting(cli, tmp_path):
    for latency in 1, 2:
        (tmp_path / "net.csv").write_text(f"source,target,latency_ms\na,b,{latency}\n")
        cli(f"s.yaml --out {latency} --set network.topology=net.csv")
    assert [*l2.diff("1", "2").settings] == ["input-topology.csv"]


def test_a_folder_without_a_run_is_bad_input(cli):
    assert cli("diff . nowhere")[0] == 2
