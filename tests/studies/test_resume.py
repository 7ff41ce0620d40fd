"""Studies that are killed, changed, damaged or spread over a cluster."""

import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import small
from agents import eventually

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.results.store.folder import locked
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.studies.cell import Destination, run_cell
from l2d2c_sim.studies.design import Design
from l2d2c_sim.studies.folder import StudyFolder

pytestmark = pytest.mark.slow

STUDY = {
    "scenario": {"extends": "explore", "network": {"topology": "ring.csv"}},
    "arms": {"a": {}, "b": {"network.loss": 0.2}},
}
STEADY = """
from l2d2c_sim.plugins import CustomLearner, Outcome

class Steady(CustomLearner):
    def train(self, jobs):
        from level import LEVEL
        return [Outcome(payload=LEVEL, performance=LEVEL, state=None) for job in jobs]
    def evaluate(self, payload, task, episodes, seed): return payload
    def encode(self, payload, encoding): return bytes(8)
    def decode(self, data, encoding): return 0.0
    def size(self, encoding): return 8
"""
SEEDS = list(range(20))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A study file, and beside it the folder of its uninterrupted run."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "ring.csv").write_text("source,target\na,b\nb,c\nc,a\n")
    (folder / "study.yaml").write_text(to_yaml(STUDY | {"seeds": SEEDS, "baseline": "a"}))
    l2.study(folder / "study.yaml", out=folder / "whole")
    return folder


@pytest.fixture
def resume(whole, tmp_path):
    """Goes on with a copy of the whole study, and gives how many runs it had to do, and its warnings."""
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)

    def resume(changes=None, seeds=(0, 1), again=True):
        told, waiting = [], []
        options = {"warn": told.append, "begin": lambda _, runs, done: waiting.append(runs - done)}
        l2.study(
            tmp_path / "study.yaml",
            changes,
            out=tmp_path / "whole",
            seeds=seeds,
            resume=again,
            workers=1,
            **options,
        )
        return waiting[0], " ".join(told)

    return resume


def results(folder):
    return pd.read_csv(folder / "results.csv").drop(columns="wall_time_s")


def finished(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("runs/*/summary.json")}


def test_killed_at_ten_moments_it_ends_the_same_and_redoes_nothing(whole, tmp_path):
    command = [
        sys.executable,
        "-m",
        "l2d2c_sim",
        "study",
        whole / "study.yaml",
        "--out",
        tmp_path,
        "--resume",
        "--workers",
        "1",
    ]
    pauses, done = random.Random(0), {}
    for kill in range(10):
        with subprocess.Popen(command, stderr=subprocess.PIPE) as study:
            study.stderr.readline()  # it has read its folder
            if kill % 3:
                eventually(lambda before=done: len(finished(tmp_path)) > len(before))
            time.sleep(pauses.random() / 20)
            study.kill()
        assert done.items() <= finished(tmp_path).items()
        done = finished(tmp_path)
    assert 0 < len(done) < 2 * len(SEEDS)
    l2.study(whole / "study.yaml", out=tmp_path, resume=True)
    assert done.items() <= finished(tmp_path).items()
    assert results(tmp_path).equals(results(whole / "whole"))
    for path in [tmp_path / "comparison.csv", *tmp_path.glob("figures/*")]:
        assert path.read_bytes() == (whole / "whole" / path.relative_to(tmp_path)).read_bytes()


def test_the_report_says_what_was_read_of_a_file(whole):
    assert "Latency is not known for 3 links" in (whole / "whole" / "report.html").read_text()


def test_a_new_seed_runs_only_what_is_new(resume):
    assert resume(seeds=[0, 99]) == (2, "")


def test_a_changed_setting_or_input_file_is_named_and_destroys_nothing(resume, tmp_path):
    before = finished(tmp_path / "whole")
    runs, told = resume({"protocol.margin": 0.2})
    assert (runs, "a change in protocol.margin" in told) == (4, True)
    (tmp_path / "ring.csv").write_text("source,target\na,b\nb,c\n")
    assert "input-topology.csv" in resume()[1]
    assert before.items() <= finished(tmp_path / "whole").items()


def test_another_version_reuses_nothing(resume, monkeypatch):
    monkeypatch.setattr("l2d2c_sim.studies.cell.VERSION", "0.0.1")
    runs, told = resume(seeds=[0])
    assert (runs, "a change in version" in told) == (2, True)


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A study on a copy of the simulator, whose learner imports its performance from a module."""
    shutil.copytree(Path(l2.__file__).parent, tmp_path / "l2d2c_sim")
    # Beside the learner it would be kept with each run, as a part of the plug-in.
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "level.py").write_text("LEVEL = 0.5\n")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    (tmp_path / "unused.py").write_text("")
    (tmp_path / "steady.py").write_text(STEADY)
    part = {"scenario": small.settings() | {"learner": {"kind": "steady:Steady"}}}
    (tmp_path / "study.yaml").write_text(to_yaml({"parts": {"a": part, "b": part | {"seeds": [2]}}}))
    monkeypatch.syspath_prepend(tmp_path)

    def resume(*parts):
        told = []
        done = l2.study(
            tmp_path / "study.yaml",
            out=tmp_path / "out",
            parts=parts,
            resume=True,
            workers=1,
            warn=told.append,
        )
        return done.results["final_icr"].tolist(), " ".join(told)

    return resume


def test_a_run_is_reused_only_while_all_the_code_that_it_ran_is_unchanged(own_code, tmp_path):
    assert own_code() == ([0.5, 0.5], "")
    before = finished(tmp_path / "out")
    (tmp_path / "unused.py").write_text("EDITED = True")
    assert (own_code(), finished(tmp_path / "out")) == (([0.5, 0.5], ""), before)
    (tmp_path / "elsewhere" / "level.py").write_text("LEVEL = 0.25\n")
    results, told = own_code("a")
    assert (results, "the code of level." in told, "leave out b" in told) == ([0.25], True, True)
    with (tmp_path / "l2d2c_sim" / "sim" / "simulation.py").open("a") as source:
        source.write("EDITED = True\n")
    results, told = own_code()
    assert (results, "l2d2c_sim.sim.simulation" in told) == ([0.25, 0.25], True)
    assert len(list((tmp_path / "out" / "outdated").iterdir())) == 3


def test_a_run_is_not_reused_after_an_edit_to_its_registered_environment(tmp_path, monkeypatch):
    (tmp_path / "registry_of_mazes.py").write_text(
        "import gymnasium\ngymnasium.register('Maze-v0', 'maze_code:Maze', max_episode_steps=2)"
    )
    maze = "from gymnasium.envs.classic_control import CartPoleEnv as Maze\n"
    monkeypatch.syspath_prepend(tmp_path)
    scenario = small.settings() | {"tasks": {"suite": "gymnasium", "envs": ["registry_of_mazes:Maze-v0"]}}
    told = []
    for edit in "", "EDITED = True":
        (tmp_path / "maze_code.py").write_text(maze + edit)
        l2.study({"scenario": scenario}, out=tmp_path / "out", resume=True, workers=1, warn=told.append)
    assert "start again, because of a change in the code of maze_code." in " ".join(told)


def test_a_worker_with_another_version_of_a_plug_in_is_refused(tmp_path, monkeypatch):
    (tmp_path / "steadier.py").write_text(STEADY)
    monkeypatch.syspath_prepend(tmp_path)
    study = {"scenario": small.settings() | {"learner": {"kind": "steadier:Steady"}}}
    (cell,) = Design(study, [], None, [], "cpu", lambda cell: {}).cells.values()
    (tmp_path / "steadier.py").write_text(f"{STEADY}EDITED = True")
    with pytest.raises(RunFailed, match="this worker's plugins"):
        run_cell(cell, Destination(tmp_path / "run", tmp_path / "events"), 1, lambda part: None)


def test_a_torn_file_is_named_and_set_aside(resume, tmp_path):
    (torn,) = tmp_path.glob("whole/runs/a-seed0-*/training.parquet")
    torn.write_bytes(torn.read_bytes()[:100])
    (tmp_path / "whole" / "study.json").write_text('{"form')
    runs, told = resume()
    assert (runs, "training.parquet is missing or damaged" in told, "study.json was damaged" in told) == (
        1,
        True,
        True,
    )
    assert len(list((tmp_path / "whole" / "damaged").iterdir())) == 2


def test_a_full_disk_says_so_and_keeps_the_finished_runs(resume, tmp_path, monkeypatch):
    def write_to_a_full_disk(*_):
        with open("/dev/full", "wb", buffering=0) as full:
            full.write(b"x")

    before = finished(tmp_path / "whole")
    monkeypatch.setattr(StudyFolder, "accept", write_to_a_full_disk)
    with pytest.raises(RunFailed, match="no room to write"):
        resume(seeds=[99])
    assert finished(tmp_path / "whole") == before


def test_a_folder_in_use_or_not_to_be_resumed_is_left_alone(resume, tmp_path):
    with locked(tmp_path / "whole"), pytest.raises(l2.BadInput, match="another process"):
        resume()
    with pytest.raises(l2.BadInput, match="Go on with --resume"):
        resume(again=False)


def test_a_dask_cluster_gives_the_same_results_although_a_worker_is_killed(whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **loopback) as cluster, distributed.Client(cluster) as client:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--nthreads",
            "1",
            "--no-nanny",
        ]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=60)
            options = {"scheduler": cluster.scheduler_address, "progress": lambda done: workers[0].kill()}
            l2.study(whole / "study.yaml", out=tmp_path / "out", seeds=SEEDS[:3], **options)
            assert workers[0].wait() == -9
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    found, expected = results(tmp_path / "out"), results(whole / "whole").query("seed < 3")
    # Only a kind of event that came in some run has a column.
    assert all(name.startswith("events.") for name in expected.columns.difference(found.columns))
    pd.testing.assert_frame_equal(found, expected[found.columns].reset_index(drop=True), check_dtype=False)
