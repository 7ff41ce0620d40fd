"""A run's folder loses no finished work, and says what is wrong with it."""

import errno
import json
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import small
from filelock import FileLock
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import l2d2c_sim as l2
from l2d2c_sim.results.store.folder import LOCK, locked
from l2d2c_sim.results.store.tables import COLUMNS

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"


class Stop(BaseException):
    """As Ctrl-C or a kill."""


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("l2d2c_sim.report.run.report.write_run_report", lambda run, path: path.write_text(""))


@pytest.fixture
def out(tmp_path, no_drawing):
    """A finished run with seed 1, on a topology file."""
    (tmp_path / "net.csv").write_text("source,target\na,b\nb,c\n")
    small.run({"network.topology": tmp_path / "net.csv"}, tmp_path / "out")
    return tmp_path / "out"


def test_a_forced_run_that_fails_leaves_the_old_one_as_it_was(out):
    before = contents(out)
    with pytest.raises(Stop):
        l2.run(small.settings(), seed=2, out=out, force=True, progress=raising(Stop()))
    assert contents(out) == before


@pytest.mark.parametrize("name", ["scenario.yaml", "events.parquet", "summary.json"])
def test_a_run_that_dies_while_it_replaces_another_is_whole_when_opened(out, monkeypatch, name):
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(
            Path, "replace", lambda path, to: (raising(Stop()) if to == out / name else replace)(path, to)
        )
        l2.run(small.settings(), seed=2, out=out, force=True)
    assert not l2.diff(out, small.run({"seed": 2}))
    assert not list(out.glob("input-*")) + list(out.glob(".*"))


def test_force_removes_only_what_the_old_run_wrote(out):
    own = {"input-trace.xlsx", "input-topology.png", "input-code-9-mine.py"}
    for name in own:
        (out / name).write_text("mine")
    l2.run(small.settings(), out=out, force=True)
    assert {path.name for path in out.glob("input-*")} == own
    (out / "input-topology.csv").write_text("mine")
    with pytest.raises(l2.BadInput, match="no run wrote this"):
        l2.run(small.settings(), {"network.topology": out.parent / "net.csv"}, out=out, force=True)


@pytest.mark.parametrize("error", [Stop(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_run_is_saved_before_its_report_is_drawn(tmp_path, monkeypatch, error):
    def draw(run, path):
        assert l2.load(tmp_path).summary["iterations"] == 12
        raise error

    monkeypatch.setattr("l2d2c_sim.report.run.report.write_run_report", draw)
    with pytest.raises((Stop, RuntimeError)):
        small.run(out=tmp_path)


def test_every_file_follows_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        small.run(out=tmp_path)
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o640}


def test_the_lock_is_released_before_its_file_is_removed(tmp_path, monkeypatch):
    release, there = FileLock.release, []
    monkeypatch.setattr(
        FileLock,
        "release",
        lambda *args, **kw: there.append((tmp_path / LOCK).exists()) or release(*args, **kw),
    )
    with locked(tmp_path):
        pass
    assert (there[0], (tmp_path / LOCK).exists()) == (True, False)


@pytest.mark.parametrize("name", [*(f"{table}.parquet" for table in COLUMNS), "masks.safetensors"])
def test_diff_refuses_a_run_that_lacks_a_file(out, name):
    (out / name).unlink()
    with pytest.raises(l2.BadInput, match=name):
        l2.diff(out, out)


def test_diff_sees_a_table_that_differs_and_ignores_a_users_file(out, tmp_path):
    l2.run(out / "scenario.yaml", out=tmp_path / "again")
    (out / "input-topology.png").write_text("mine")
    assert not l2.diff(out, tmp_path / "again")
    pq.write_table(pq.read_table(out / "evaluation.parquet")[1:], out / "evaluation.parquet")
    assert l2.diff(out, tmp_path / "again").files == ["evaluation.parquet"]


def test_a_summary_that_lacks_a_key_or_has_a_wrong_value_is_named(out, cli):
    whole = json.loads((out / "summary.json").read_text())
    for key in json.loads((STORED / "plug_in" / "summary.json").read_text()):
        (out / "summary.json").write_text(json.dumps({name: whole[name] for name in whole if name != key}))
        status, _, err = cli("report out")
        assert (status, key in err.partition("damaged")[2]) == (2, True)
    (out / "summary.json").write_text(json.dumps(whole | {"sim_time_s": "long"}))
    assert "sim_time_s" in cli("report out")[2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda tensors, about: tensors.pop("task_0/policy"),
        lambda tensors, about: tensors.update({"task_0/policy": tensors["task_0/policy"].ravel()}),
        lambda tensors, about: tensors.update({"task_0/policy": tensors["task_0/hidden_0"]}),
        lambda tensors, about: tensors.update({"task_0/policy": tensors["task_0/policy"] * float("nan")}),
        lambda tensors, about: about.update(learner="[]"),
        lambda tensors, about: about.update(tasks="{}"),
        lambda tensors, about: about.update(masks="{}"),
    ],
)
def test_a_damaged_masks_file_is_named(tmp_path, damage):
    path = STORED / "mask_ppo" / "masks.safetensors"
    with safe_open(path, "numpy") as file:
        tensors, about = load_file(path), file.metadata()
    damage(tensors, about)
    save_file(tensors, tmp_path / path.name, about)
    with pytest.raises(l2.BadInput, match="damaged"):
        l2.load_policy(tmp_path, 0)


@pytest.mark.slow
def test_a_live_run_in_memory_has_its_settings():
    assert l2.run(small.settings(1, 1), backend="live", speed=100).settings["agents"]["count"] == 1
