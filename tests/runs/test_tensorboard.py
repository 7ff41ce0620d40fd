"""What TensorBoard's own reader finds in a run's or a study's folder."""

import subprocess
import sys
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.plugins import L2D2C, Measured

WATCHED = {"record.tensorboard": True}
SCRIPT = {0: {0: [0.25, 0.5, 0.75]}, 1: {0: [0.125]}}


@pytest.fixture
def read():
    small.needs("tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return lambda folder: EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()


def series(reader, tag):
    return [(event.step, event.value) for event in reader.Scalars(tag)]


def returns_in(reader):
    tags = [tag for tag in reader.Tags()["scalars"] if tag.startswith("return/")]
    return sorted((int(tag.split()[-1]), *point) for tag in tags for point in series(reader, tag))


def returns_of(training):
    rows = training[["agent", "iteration", "mean_return"]].astype({"mean_return": "float32"})
    return sorted(rows.itertuples(index=False, name=None))


def test_every_return_can_be_read_as_soon_as_its_iteration_has_ended(read, tmp_path):
    seen = []

    def look(part):
        seen.append(returns_in(read(tmp_path / "tensorboard")))

    run = l2.run(small.settings(script=SCRIPT), WATCHED, out=tmp_path, progress=look)
    assert seen[:12] == [returns_of(run.training.head(done)) for done in range(1, 13)]
    assert run.summary["fingerprint"] == small.run(script=SCRIPT).summary["fingerprint"]


def test_evaluations_measures_and_the_learner_are_written(read, tmp_path):
    class Counting(L2D2C):
        def slot_ended(self, now, task):
            return [Measured("joules", 2), Measured("joules", 3)]

    run = small.run(WATCHED | {"protocol.kind": Counting}, out=tmp_path, script=SCRIPT)
    reader = read(tmp_path / "tensorboard")
    assert series(reader, "ICR/agent 0") == [(1000 * time, icr) for time, icr in run.icr["0"].items()]
    assert series(reader, "measures/joules/agent 2")[:3] == [(10_000, 2), (10_001, 3), (20_000, 2)]
    assert b"not real learning" in reader.Tensors("learner")[0].tensor_proto.string_val[0]


def test_a_reader_that_stays_open_has_each_return_once_after_a_resume(read, tmp_path):
    def stop(part):
        if part > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        l2.run(small.settings(script=SCRIPT), WATCHED, out=tmp_path, progress=stop)
    reader = read(tmp_path / "tensorboard")
    assert len(returns_in(reader)) == 7
    run = l2.run(small.settings(script=SCRIPT), WATCHED, out=tmp_path, resume=True)
    assert returns_in(reader.Reload()) == returns_of(run.training)
    assert returns_in(read(tmp_path / "tensorboard")) == returns_of(run.training)


def test_it_can_be_switched_on_at_a_resume_and_a_new_run_leaves_no_old_events(read, cli):
    assert cli("s.yaml --out run")[0] == 0 and not Path("run/tensorboard").exists()
    Path("run/summary.json").unlink()
    assert cli("s.yaml --out run --resume --set record.tensorboard=true")[0] == 0
    Path("run/tensorboard/notes.txt").touch()
    assert cli("s.yaml --out run --force --set record.tensorboard=true curriculum.slots=2")[0] == 0
    assert len(returns_in(read("run/tensorboard"))) == 6
    assert cli("s.yaml --out run --force")[0] == 0
    assert [path.name for path in Path("run/tensorboard").iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_each_run_of_a_study_has_its_events_and_a_finished_one_is_kept(read, tmp_path):
    settings = {"scenario": small.settings(), "arms": {"alone": {"network.query_drop": 1}, "sharing": {}}}
    l2.study(settings, out=tmp_path, seeds=[1], workers=1)
    study = l2.study(settings, WATCHED, out=tmp_path, seeds=[1, 2], workers=1, resume=True)
    new = study.results.query("seed == 2")["run"].map(tmp_path.joinpath)
    assert {path.name for path in (tmp_path / "tensorboard").iterdir()} == {run.name for run in new}
    for run in new:
        assert returns_in(read(tmp_path / "tensorboard" / run.name)) == returns_of(l2.load(run).training)


@pytest.mark.slow
def test_a_real_learners_diagnostics_are_written_without_torch(read, tmp_path):
    settings = "record.tensorboard=true", "until=12s", "agents.count=1"
    command = [sys.executable, "-X", "importtime", "-m", "l2d2c_sim", "quick", "--set", *settings]
    command += ["--out", tmp_path, "--device", "cpu", "--workers", "1"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True, timeout=600).stderr
    assert " torch\n" not in imports and " tensorboard\n" in imports
    entropy = [value for _, value in series(read(tmp_path / "tensorboard"), "entropy/agent 0")]
    assert entropy and entropy == pytest.approx(l2.load(tmp_path).training["entropy"].tolist())


@pytest.mark.parametrize("command", ["run s.yaml", "study study.yaml"])
def test_without_the_extra_one_line_names_it(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    Path("study.yaml").write_text("scenario: s.yaml")
    status, _, error = cli(f"{command} --out out --set record.tensorboard=true")
    assert (status, error.count("\n")) == (2, 1) and "l2d2c-sim[tensorboard]" in error
    assert not Path("out").exists()


def test_a_live_run_refuses_it_and_a_run_without_a_folder_warns(read, cli):
    status, _, error = cli("s.yaml --backend live --set record.tensorboard=true")
    assert status == 2 and "record.tensorboard=false" in error
    with pytest.warns(UserWarning, match="without `out`"):
        small.run(WATCHED)


@pytest.mark.slow
def test_a_cluster_sends_the_events_back_with_each_run(read, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    loopback |= {"worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        options = {"seeds": [1], "scheduler": cluster.scheduler_address}
        l2.study({"scenario": small.settings()}, WATCHED, out=tmp_path, **options)
    (run,) = (tmp_path / "runs").iterdir()
    assert returns_in(read(tmp_path / "tensorboard" / run.name)) == returns_of(l2.load(run).training)
