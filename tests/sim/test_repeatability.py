"""A scenario and a seed give one run, whatever else differs."""

import json
import os
import subprocess
import sys

import pytest
from pandas.testing import assert_frame_equal

import l2d2c_sim as l2
from l2d2c_sim.scenario.bundled import bundled

SHORT = {"curriculum.slots": 3, "network.query_drop": 0.3}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    run = l2.run("quick", SHORT, out=tmp_path_factory.mktemp("first"), workers=1)
    assert run.summary["learner"] == "mask_ppo"
    assert run.summary["adoptions"]
    return run


def assert_same(one, other):
    assert one.summary["fingerprint"] == other.summary["fingerprint"]
    assert_frame_equal(one.training, other.training, check_exact=True)


def test_workers_change_nothing(first):
    again = l2.run("quick", SHORT, workers=2)
    assert_same(again, first)
    assert_frame_equal(again.evaluation, first.evaluation, check_exact=True)


def test_watching_and_recording_change_nothing(first):
    evaluation = {"every": "3 s", "episodes": 7, "watch": ["each", 2]}
    assert_same(l2.run("quick", SHORT | {"evaluation": evaluation, "record.messages": "counts"}), first)


@pytest.mark.slow
def test_the_saved_scenario_repeats_the_run_in_another_process(first, tmp_path):
    command = [sys.executable, "-m", "l2d2c_sim", first.folder / "scenario.yaml", "--out", tmp_path]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert_same(l2.load(tmp_path), first)


def test_another_seed_is_another_run(first):
    other = l2.run("quick", SHORT | {"seed": 2})
    assert other.summary["fingerprint"] != first.summary["fingerprint"]
    assert not other.training["mean_return"].equals(first.training["mean_return"])


def test_another_network_leaves_curricula_and_first_masks_as_they_were(first):
    other = l2.run("quick", SHORT | {"network.topology": "ring", "network.query_drop": 1})
    columns = ["time_s", "agent", "slot", "task"]
    assert_frame_equal(other.training[columns], first.training[columns])
    assert_frame_equal(other.training.query("iteration == 0"), first.training.query("iteration == 0"))
    assert other.summary["fingerprint"] != first.summary["fingerprint"]


FINGERPRINTS = """
import json, sys, l2d2c_sim as l2
changes = {"learner.kind": "surrogate", "until": "9 min"}
print(json.dumps([l2.run(name, changes).summary["fingerprint"] for name in sys.argv[1:]]))
"""


@pytest.mark.slow
def test_networks_with_faults_and_churn_repeat_under_any_hash_seed():
    names = ["drop95", "hubs", "sparse", "churn", "partition", "two_sites"]
    assert set(names) <= set(bundled("scenario"))
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", FINGERPRINTS, *names], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert json.loads(one) == json.loads(other)
    assert len(set(json.loads(one))) == len(names)
