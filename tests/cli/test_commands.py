"""The command line: what it prints, what it writes, and how it exits."""

import json
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest
import small
from safetensors.numpy import load_file

import l2d2c_sim as l2
from l2d2c_sim.results.store.folder import locked


def test_a_run_writes_a_new_folder_and_prints_its_results(cli, tmp_path):
    status, out, err = cli("s.yaml --set agents.count=4 network.loss=1% --seed 5")
    (folder,) = (tmp_path / "runs").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert (status, err) == (0, "")
    assert (summary["agents"], summary["seed"], summary["learner"]) == (4, 5, "scripted")
    assert summary["fingerprint"] in out
    assert "not real learning" in out
    tables = ["training", "evaluation", "messages", "message_counts", "events", "links", "nodes", "loads"]
    tables += ["measures", "slots", "energy", "positions"]
    others = {"scenario.yaml", "summary.json", "masks.safetensors", "report.html"}
    assert {path.name for path in folder.iterdir()} == others | {f"{name}.parquet" for name in tables}
    assert {pq.read_schema(path).metadata[b"learner"] for path in folder.glob("*.parquet")} == {b"scripted"}
    assert load_file(folder / "masks.safetensors")["task_0/performance"] == 0.9


def test_check_prints_a_scenario_that_gives_the_same_run_and_runs_nothing(cli, tmp_path):
    status, out, _ = cli("check s.yaml")
    assert status == 0
    assert "# 12 iterations and about 24 messages of the most frequent kind in 40 s" in out
    assert not (tmp_path / "runs").exists()
    (tmp_path / "resolved.yaml").write_text(out)
    assert l2.run("resolved.yaml").summary["fingerprint"] == small.run().summary["fingerprint"]


def test_check_says_what_it_read_and_assumed_of_a_file(cli, tmp_path):
    (tmp_path / "net.csv").write_text("source,target,latency\na,b,3\nc,d,4\n")
    _, out, _ = cli("check s.yaml --set network.topology.file=net.csv")
    assert all(words in out for words in ("disconnected", "assumed to be ms", "2 of the 4 nodes"))


def test_list_describes_what_is_bundled(cli):
    _, out, _ = cli("list")
    assert "95% of queries cancelled" in out
    assert "two_countries" in out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gone.yaml", "gone.yaml: no such file"),
        ("s.yaml --set agents.cont=3", "--set: agents.cont: unknown key"),
        ("s.yaml --set agents.count", "KEY=VALUE"),
        ("s.yaml --workers 0", "--workers"),
        ("s.yaml --device tpu", "--device"),
        ("s.yaml --device cuda", "--device cuda"),
        ("s.yaml --speed 5", "--backend live"),
        ("s.yaml --out s.yaml", "this is a file"),
        ("s.yaml --out .", "not empty"),
        ("fit s.yaml", "needs real learning"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(cli, tmp_path, line, words):
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert [path.name for path in tmp_path.iterdir()] == ["s.yaml"]


def test_force_replaces_a_run_and_keeps_other_files(cli, tmp_path):
    cli("s.yaml --out out")
    (tmp_path / "out/input-trace-notes.txt").write_text("mine")
    assert cli("s.yaml --out out --seed 2")[0] == 2
    assert cli("out/scenario.yaml --out out --seed 2 --force")[0] == 0
    assert l2.load("out").summary["seed"] == 2
    assert (tmp_path / "out/input-trace-notes.txt").read_text() == "mine"


def test_force_does_not_overwrite_what_no_run_wrote(cli, tmp_path):
    (tmp_path / "scenario.yaml").write_text("seed: 3")
    assert cli("s.yaml --out . --force")[0] == 2
    assert (tmp_path / "scenario.yaml").read_text() == "seed: 3"


def test_a_folder_that_another_run_is_writing_is_refused(cli, tmp_path):
    with locked(tmp_path / "out"):
        status, _, err = cli("s.yaml --out out --force")
    assert status == 2
    assert "another process" in err


def test_a_run_in_memory_writes_nothing(cli, tmp_path):
    assert len(l2.run("s.yaml").training) == 12
    assert [path.name for path in tmp_path.iterdir()] == ["s.yaml"]


@pytest.mark.slow
def test_ctrl_c_exits_130_and_leaves_no_folder_that_looks_complete(tmp_path):
    command = [sys.executable, "-m", "l2d2c_sim", "drop95", "--out", tmp_path, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (tmp_path / "training.parquet").exists():
            time.sleep(0.02)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
        assert "Traceback" not in process.stderr.read()
    with pytest.raises(l2.BadInput, match="did not finish"):
        l2.load(tmp_path)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("--help", "pydantic numpy"), ("check drop95", "numba torch pandas"), ("quick --set until=6s", "torch")],
)
@pytest.mark.slow
def test_heavy_libraries_are_imported_only_where_they_are_used(tmp_path, line, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "l2d2c_sim", *line.split()]
    trace = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "typer" in imported
    assert not imported & set(unwanted.split())


def test_a_run_shows_what_it_assumed_and_the_churn_that_never_fired(cli, tmp_path):
    (tmp_path / "net.csv").write_text("source,target,latency\na,b,3\nc,d,4\n")
    _, _, err = cli("s.yaml --out out --set network.topology.file=net.csv churn.up=9000h churn.down=1s")
    for text in err, *((tmp_path / "out" / name).read_text() for name in ("summary.json", "report.html")):
        assert all(words in text for words in ("assumed to be ms", "2 of the 4 nodes", "Churn never"))


@pytest.mark.parametrize("line", [["s.yaml", "--out", "a\x1b[2J"], ["a\x1b[2J"], ["s.yaml", "--a\x1b[2J"]])
def test_a_name_cannot_steer_the_terminal(cli, line):
    printed = "".join(cli(line)[1:])
    assert ("\x1b" in printed, "a\\x1b[2J" in printed) == (False, True)


def test_one_agent_is_not_plural(cli):
    alone = "s.yaml --set agents.count=1 agents.per_agent=null"
    assert "1 agent and" in cli(f"check {alone}")[1]
    assert "1 agent," in cli(alone)[1]
