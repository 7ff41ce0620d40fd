"""What the releases 0.1.0 and 0.2.0 wrote opens whole. Their files are their own, and are never made again.

actions.json holds what each release's own `load_policy` gave for a few observations of each task.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.live.journal import JOURNAL, Began, Learned, read_journal
from l2d2c_sim.results.store.saved_scenario import first_difference, scenario_in
from l2d2c_sim.scenario.documents import to_yaml

HERE = Path(__file__).parent
RELEASES = ["0.1.0", "0.2.0"]
RUNS = [(path.parents[1].name, path.parent.name) for path in sorted(HERE.glob("*/*/summary.json"))]
POLICIES = [
    (each, name) for each in RELEASES for name in json.loads((HERE / each / "actions.json").read_text())
]

first_release = pytest.mark.parametrize("release", ["0.1.0"])


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(autouse=True)
def stored(cli, tmp_path, release):
    shutil.copytree(HERE / release, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(("release", "name"), RUNS)
def test_a_run_gives_its_figures_tables_log_and_report(cli, name):
    run, written = l2.load(name), json.loads(Path(name, "summary.json").read_text())
    for totals in written["messages"].values():
        totals |= {"in_flight": 0, "carried": totals["sent"]} | totals
    assert written.items() <= run.summary.items()
    assert len(run.training) == written["iterations"]
    assert run.icr["collective"].iloc[-1] == pytest.approx(written["final_icr"])
    assert run.messages["bytes"].sum() == run.message_counts["bytes"].sum() == written["bytes_total"]
    assert run.links["mask_bytes"].sum() >= written["bytes_masks"]
    assert run.nodes["bytes"].max() == written["busiest_node_bytes"]
    assert len(run.log()) == len(run.events) + len(run.messages)
    assert run.settings["agents"]["count"] == written["agents"]
    assert run.measures.empty and run.slots.empty and run.evaluation["success"].isna().all()
    assert cli(f"report {name}")[0] == 0
    assert written["fingerprint"] in Path(name, "report.html").read_text()


@first_release
@pytest.mark.parametrize(
    ("name", "protocol", "payloads"),
    [("plug_in", "l2d2c", ["MTR"]), ("dd_ppo", "dd_ppo", ["MTR", "GRADIENT"])],
)
def test_a_summary_gains_what_its_release_took_for_granted(name, protocol, payloads):
    summary = l2.load(name).summary
    gained = [summary[key] for key in ("protocol", "payload_kinds", "floors", "notes")]
    assert gained == [protocol, payloads, [0, 0], []]


def test_runs_are_compared(cli):
    assert cli("diff plug_in plug_in")[0] == 0
    assert l2.diff("mask_ppo", "plug_in").settings["learner.kind"] == ("mask_ppo", "scripted")


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_run_is_compared_with_the_same_run_of_today():
    old = l2.load(next(Path("study/runs").glob("sharing*")))
    new = l2.run(old.folder / "scenario.yaml", out="again")
    difference = l2.diff(old, new)
    assert difference.settings == {}
    assert not {"evaluation.parquet", "slots.parquet", "training.parquet"} & set(difference.files)


@pytest.mark.parametrize(("release", "name"), POLICIES)
def test_a_mask_acts_as_it_did(name):
    for task, then in enumerate(json.loads(Path("actions.json").read_text())[name]):
        policy = l2.load_policy(name, task, seed=3)
        assert policy.make_env().reset(seed=0)[0] == pytest.approx(np.array(then["observations"][0]))
        seen = [np.array(each, np.float32) for each in then["observations"]]
        outputs = [
            policy(each, greedy=True) if name == "pendulum" else policy.probabilities(each) for each in seen
        ]
        np.testing.assert_allclose(outputs, then["outputs"], atol=1e-5)
        if "sampled" in then:  # which shows the deviation of continuous actions too
            np.testing.assert_allclose([policy(each) for each in seen], then["sampled"], atol=1e-5)


@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(*run, marks=[pytest.mark.slow] * (run[1] != "plug_in"))
        for run in RUNS
        if run[1] != "merged"
    ],
)
def test_a_scenario_runs_again_and_replaces_its_run(name):
    old = l2.load(name).summary
    new = l2.run(f"{name}/scenario.yaml", out=name, force=True).summary
    assert new["version"] == l2.__version__
    for key in "learner", "discovery", "topology", "iterations":
        assert new[key] == old[key]


def test_a_fit_makes_a_surrogate():
    changes = {"protocol.queries_per_slot": 1, "curriculum.steps_per_slot": 1280}
    run = l2.run("real.yaml", changes | {"learner": {"kind": "surrogate", "fit": "fit.json"}})
    assert (run.summary["learner"], run.summary["iterations"]) == ("surrogate", 4)


def test_a_study_gives_its_report(cli):
    assert cli("report study")[0] == 0
    results = pd.read_csv("study/results.csv").set_index("arm")
    assert results["adoptions"].to_dict() == {"sharing": 1, "alone": 0}
    assert results["score.each"].to_dict() == {"sharing": 0.45, "alone": 0.225}
    assert Path("study/report.html").is_file()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="an export needs a browser")
@pytest.mark.parametrize(("name", "figure"), [("cartpole", "icr"), ("study", "icr-each")])
def test_a_report_is_exported(cli, name, figure):
    assert cli(f"report {name} --export paper")[0] == 0
    assert f"{figure}.pdf" in Path("paper/all.tex").read_text()
    assert Path("paper", f"{figure}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_a_study_is_resumed_with_new_runs_and_keeps_the_old(cli):
    status, _, err = cli("study study.yaml --out study --resume --workers 1")
    assert (status, "2 of the finished runs no longer match" in err) == (0, True)
    assert set(pd.read_csv("study/results.csv")["version"]) == {l2.__version__}
    assert len(list(Path("study").glob("*/*/summary.json"))) == 4


def test_agents_are_merged_as_they_were(cli):
    assert cli("merge agent0 agent1 --out again")[0] == 0
    old, new = l2.load("merged"), l2.load("again")
    assert new.log() == old.log()
    assert (new.summary["final_icr"], new.summary["bytes_total"]) == (0.9, old.summary["bytes_total"])


@first_release
@pytest.mark.parametrize("table", ["a b 5\n", "1 5 7\n5 1 9\n7 9 1\n"])
def test_a_table_without_a_header_keeps_no_folder_from_opening(cli, table):
    for folder in map(Path, ("agent0", "agent1")):
        (folder / "input-topology.txt").write_text(table)
        text = (folder / "scenario.yaml").read_text()
        (folder / "scenario.yaml").write_text(text.replace("kind: mesh", "file: input-topology.txt"))
    assert cli("check agent0/scenario.yaml")[0] == 2
    assert cli("merge agent0 agent1 --out again")[0] == 0
    assert l2.load("again").log() == l2.load("merged").log()
    Path("plug_in/input-topology.csv").write_text(table)
    assert cli("report plug_in")[0] == 0


def test_a_contact_trace_that_is_now_refused_keeps_no_folder_from_opening(cli):
    for folder in map(Path, ("agent0", "agent1", "plug_in")):
        (folder / "input-contacts.csv").write_text("time,source,target,rssi\n0,a,b,-60\n")
        text = (folder / "scenario.yaml").read_text().replace("  contacts: null\n", "")
        trace = "network:\n  contacts: {trace: input-contacts.csv}\n"
        (folder / "scenario.yaml").write_text(text.replace("network:\n", trace))
    assert cli("check agent0/scenario.yaml")[0] == 2
    assert cli("merge agent0 agent1 --out again")[0] == 0
    assert l2.load("again").log() == l2.load("merged").log()
    assert cli("report plug_in")[0] == 0


@pytest.mark.parametrize("scenario", ["small.yaml", "agent0/scenario.yaml"])
def test_an_agent_goes_on_with_its_masks_and_is_merged_with_one_that_did_not(cli, scenario):
    journal = Path("agent0", JOURNAL)
    journal.write_bytes(journal.read_bytes()[:-10])  # as if it had been killed
    status, out, _ = cli(f"agent {scenario} --id 0 --out agent0 --unpaced --linger 10ms")
    assert (status, "has trained 6 of 6" in out) == (0, True)
    entries = [entry for _, entry in read_journal(journal.parent)[0]]
    assert [list(entry.held) for entry in entries if isinstance(entry, Began)] == [[], [0]]
    assert [entry.iteration for entry in entries if isinstance(entry, Learned)] == list(range(6))
    assert cli("merge agent0 agent1 --out again")[0] == 0


@first_release
def test_an_agent_on_gymnasium_tasks_is_known_by_its_scenario_without_scaling(tmp_path):
    tasks = {"suite": "gymnasium", "envs": [{"id": "CartPole-v1", "kwargs": {}}]}
    (tmp_path / "scenario.yaml").write_text(
        to_yaml(small.settings() | {"tasks": tasks})
    )  # as 0.1.0 wrote them
    unscaled, scaled = (small.plan({"tasks": tasks | {"scale": scale}}).scenario for scale in (False, True))
    assert first_difference(scenario_in(tmp_path), unscaled) is None
    assert "tasks.scale" in first_difference(scenario_in(tmp_path), scaled)


def test_an_old_agent_is_merged_with_a_new_one_and_refuses_another_scenario(cli):
    assert cli("agent small.yaml --id 1 --out new --unpaced --linger 10ms")[0] == 0
    assert cli("merge agent0 new --out again")[0] == 0
    status, _, err = cli("agent small.yaml --seed 2 --id 0 --out agent0")
    assert (status, "seed is 1" in err) == (2, True)
