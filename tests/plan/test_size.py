"""A run's size is known, and refused, before it starts."""

import re
import subprocess
import sys

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plan.size import Size
from l2d2c_sim.scenario.loading import read_layers


def size(agents, **settings):
    return Size(make_plan(read_layers({"agents": {"count": agents}, **settings})))


def test_check_prints_the_events_and_the_memory(cli):
    assert re.search(r"About 36 events, and about 1\d\d MB of memory", cli("check s.yaml")[1])


def test_each_mask_that_an_agent_comes_to_hold_counts():
    few, many = (size(100, curriculum={"order": "sequential", "slots": slots}).memory() for slots in (2, 12))
    assert many - few == pytest.approx(100 * 10 * small.MASK_BYTES, rel=0.01)


@pytest.mark.parametrize(
    "settings", [{}, {"learner": {"kind": "scripted"}}, {"protocol": {"discovery": "hub"}}]
)
def test_what_is_said_to_fit_does_and_one_agent_more_does_not(settings):
    room = 10**9
    most = int(re.search(r"About ([\d,]+) agents", size(5000, **settings).problem(room))[1].replace(",", ""))
    assert size(most, **settings).problem(room) is None
    assert size(most + 1, **settings).problem(room)


def test_too_many_learners_are_refused_under_a_shells_limit_and_nothing_is_written(tmp_path):
    line = f'ulimit -v 8000000; exec "{sys.executable}" -m l2d2c_sim drop95 --set agents.count=5000'
    done = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "agents would fit" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_too_many_events_are_refused_whatever_the_memory():
    assert "events, past the limit" in size(20_000).problem(10**15)


@pytest.mark.parametrize(
    "fault",
    [
        {"at": "80000 h", "crash": [1]},
        {"at": "80000 h", "join": [1]},
        {"at": "1 s", "crash": [1], "for": "80000 h"},
    ],
)
def test_a_fault_too_far_off_is_refused_unless_the_run_is_cut_short(fault):
    with pytest.raises(l2.BadInput, match=r"faults.0.*80,000.0 h"):
        small.plan({"faults": [fault]})
    assert small.run({"faults": [fault], "until": "1 min"}).summary["sim_time_s"] <= 60


def test_a_trace_that_keeps_an_agent_waiting_too_long_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("time,node,event\n0,a,up\n1,a,down\n288000000,a,up\n")
    with pytest.raises(l2.BadInput, match=r"churn.trace.*80,000.0 h"):
        small.plan({"churn": {"trace": tmp_path / "t.csv", "time_unit": "s"}})
