"""One run that is killed or interrupted, and goes on."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import cache
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
import resume_plugins
import small
from manual import save_examples
from resume_plugins import Weights, jobs_done
from safetensors.numpy import load_file

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.learning.packing import pack, unpack
from l2d2c_sim.report.page.web import render
from l2d2c_sim.report.run.report import run_page
from l2d2c_sim.results.store.tables import COLUMNS
from l2d2c_sim.runs import runner
from l2d2c_sim.runs.resume import checks, results
from l2d2c_sim.runs.resume.journal import Journal
from l2d2c_sim.scenario.documents import to_yaml

AGENTS, PER_SLOT, SLOTS = 4, 4, 8
ROUGH = {
    "tasks": {"count": 3},
    "agents": {"count": AGENTS, "iteration_time": "10 s"},
    "curriculum": {"slots": SLOTS, "steps_per_slot": 512 * PER_SLOT},
    "learner": {"kind": "resume_plugins:Mixer", "rollout": 128},
    "network": {"loss": 0.1},
    "churn": {"up": "150 s", "down": "20 s"},
    "evaluation": {"watch": ["collective", "each", 0]},
    "record": {"checkpoint": "1 us"},
}
LIMITS = {"agents.memory": 2, "agents.energy.idle": "1 W", "agents.per_agent.1.battery": "150 J"}
CASES = {
    "l2d2c": {},
    "limited": LIMITS,
    "lossy": {"protocol.mask_encoding": "half"},
    "relay": {"protocol": {"kind": "relay", "copies": 2}, "network.radio": {"area": "250 m"}}
    | LIMITS
    | {"agents.energy.send": "5 J/MB"},
    **{
        name: {"protocol.kind": f"resume_plugins:{name}"}
        for name in ("Verifying", "Composing", "Averaging", "InParts")
    },
}
REAL = {"learner": {"kind": "mask_ppo", "hidden": [16], "rollout": 128}}

KILLING = """
import os, resume_plugins

class Killing(resume_plugins.Mixer):
    def train(self, jobs):
        with open("jobs.txt", "a") as log:
            log.write(".")
        if str(os.path.getsize("jobs.txt")) == os.environ.get("KILL_AT"):
            os.kill(os.getppid(), 9)  # the study, which this test started
            os._exit(0)
        return super().train(jobs)
"""


class Killed(Exception):
    """Unlike Ctrl-C, this gets no last checkpoint."""


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """A checkpoint before each job need not wait for the disk or look at the code, nor a run be drawn."""
    connect = sqlite3.connect

    def without_sync(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", without_sync)
    monkeypatch.setattr(checks, "code_that_ran", cache(checks.code_that_ran))
    monkeypatch.setattr(runner, "_draw", lambda run, folder: (folder / "report.html").write_text("drawn"))


def run(out, changes=None, scenario=ROUGH, **options):
    return l2.run(scenario, changes, out=out, **({"workers": 1} | options))


def stop(out, at, changes=None, how=Killed, **options):
    def progress(part):
        if part >= at:
            raise how

    with pytest.raises(how):
        run(out, changes, progress=progress, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_same(resumed, whole):
    assert resumed.summary | {"wall_time_s": 0} == whole.summary | {"wall_time_s": 0}
    for table in COLUMNS:
        assert resumed.arrow(table).to_pandas().equals(whole.arrow(table).to_pandas()), table
    assert sorted(os.listdir(resumed.folder)) == sorted(os.listdir(whole.folder))
    masks = (saved_masks(each.folder) for each in (resumed, whole))
    assert next(masks) == next(masks)


def saved_masks(folder):
    return {name: array.tobytes() for name, array in load_file(folder / "masks.safetensors").items()}


@pytest.mark.parametrize("case", CASES)
def test_each_kill_costs_at_most_a_slot_an_agent_and_changes_nothing(tmp_path, case):
    jobs_done.clear()
    whole = run(tmp_path / "whole", CASES[case] | {"record.checkpoint": None})
    assert whole.summary["churn"]["crashes"] and whole.summary["bytes_masks"]
    if "agents.memory" in CASES[case]:
        assert whole.summary["events"]["forget"] and whole.summary["events"]["depleted"]
    needed, kills = jobs_done.copy(), (0.3, 0.55, 0.9)
    jobs_done.clear()
    for at in kills:
        stop(tmp_path / "run", at, CASES[case], resume=True)
    assert_same(run(tmp_path / "run", CASES[case], resume=True), whole)
    per_slot = PER_SLOT * (2 if case == "InParts" else 1)
    assert 0 < max((jobs_done - needed).values()) <= len(kills) * per_slot


@pytest.mark.parametrize("case", CASES)
def test_what_cannot_be_stored_is_computed_again(tmp_path, case, monkeypatch):
    monkeypatch.setattr(results, "MAX_READ_BYTES", 2000)
    changes = CASES[case] | {"learner.kind": "resume_plugins:Opaque"}
    whole = run(tmp_path / "whole", changes | {"record.checkpoint": None})
    for at in 0.4, 0.8:
        stop(tmp_path / "run", at, changes, resume=True, workers=2)
    assert_same(run(tmp_path / "run", changes, resume=True, workers=2), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"learner.new_mask": "linear_combination", "protocol.mask_encoding": "bits"},
        {
            "tasks": {"suite": "gymnasium", "envs": [{"id": "CartPole-v1", "floor": 20}]},
            "curriculum.slots": 2,
        },
        {"learner.kind": "ppo_ewc"},
        {"learner.kind": "impala"},
        *({"protocol.kind": kind} for kind in ("mosaic", "fedavg", "gossip_averaging")),
        *({"protocol.kind": kind} for kind in ("sceptic:Sceptic", "pusher:Pusher", "averager:Averager")),
        {"protocol.verify": {"episodes": 2}, "adversaries": {"agents": [1], "behaviour": "inflate"}},
    ],
)
def test_real_learners_resume(tmp_path, changes, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_examples("protocols.md", tmp_path)
    options = {"scenario": ROUGH | REAL, "workers": 2}
    whole = run(tmp_path / "whole", changes | {"record.checkpoint": None}, **options)
    stop(tmp_path / "run", 0.7, changes, **options)
    assert_same(run(tmp_path / "run", changes, resume=True, **options), whole)


@pytest.mark.slow
def test_sigkill_at_random_moments(tmp_path):
    script = Path(__file__).parents[1] / "benchmarks" / "resume_after_kills.py"
    done = subprocess.run([sys.executable, script, "--kills", "2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_the_masks_in_use_are_kept(tmp_path):
    stop(tmp_path, 0.95)
    with closing(Journal(tmp_path / "checkpoint.sqlite")) as journal:
        assert AGENTS <= len(journal.names) <= AGENTS * 8 < AGENTS * PER_SLOT * SLOTS / 2


@pytest.mark.parametrize("interval", [None, "1 h"])
def test_without_a_checkpoint_the_run_begins_again(tmp_path, interval):
    jobs_done.clear()
    whole = run(tmp_path / "whole")
    needed = jobs_done.copy()  # with any that a crash discarded
    stop(tmp_path / "run", 0.9, {"record.checkpoint": interval})
    with closing(Journal(tmp_path / "run" / "checkpoint.sqlite")) as journal:
        assert not list(journal.log())
    jobs_done.clear()
    assert_same(run(tmp_path / "run", resume=True), whole)
    assert jobs_done == needed


def test_a_finished_run_is_only_drawn_again(tmp_path):
    run(tmp_path)
    before = contents(tmp_path)
    (tmp_path / "report.html").unlink()
    (tmp_path / "checkpoint.sqlite").write_text("left by a kill just after the summary")
    jobs_done.clear()
    assert len(run(tmp_path, resume=True).training) and not jobs_done
    assert contents(tmp_path) == before


@pytest.mark.parametrize("learner", ["resume_plugins:Mixer", "scripted"])
@pytest.mark.parametrize("is_finished", [False, True])
def test_results_of_other_code_are_neither_given_nor_overwritten(tmp_path, monkeypatch, learner, is_finished):
    changes = {"learner.kind": learner}
    monkeypatch.setattr(checks, "code_that_ran", lambda: {"level": "one"})
    run(tmp_path, changes) if is_finished else stop(tmp_path, 0.5, changes, KeyboardInterrupt)
    before = contents(tmp_path)
    monkeypatch.setattr(checks, "code_that_ran", lambda: {"level": "another"})
    with pytest.raises(l2.BadInput, match="the code of level has changed"):
        run(tmp_path, changes, resume=True)
    assert contents(tmp_path) == before


def test_a_killed_replacement_goes_on_and_the_old_run_stays_until_then(tmp_path):
    whole, old = run(tmp_path / "whole", seed=2), run(tmp_path / "run")
    stop(tmp_path / "run", 0.9, how=KeyboardInterrupt, seed=2, force=True)
    assert l2.load(tmp_path / "run").summary == old.summary
    jobs_done.clear()
    assert_same(run(tmp_path / "run", seed=2, resume=True), whole)
    assert jobs_done.total() < whole.summary["iterations"] / 2


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"resume": True, "seed": 2}, "seed is 1 in the first and 2 in the second"),
        ({"resume": True, "force": True}, "Give one of them"),
        ({}, "Go on with --resume"),
    ],
)
def test_a_refusal_harms_nothing(tmp_path, options, problem):
    stop(tmp_path, 0.5, how=KeyboardInterrupt)
    before = contents(tmp_path)
    with pytest.raises(l2.BadInput, match=problem):
        run(tmp_path, **options)
    assert contents(tmp_path) == before


def test_resuming_needs_a_simulation_and_a_folder_that_is_not_the_users(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for options, problem in (
        ({"out": tmp_path}, "not empty"),
        ({}, "name the run's folder"),
        ({"out": tmp_path / "live", "backend": "live"}, "cannot be resumed"),
    ):
        with pytest.raises(l2.BadInput, match=problem):
            l2.run(small.settings(), resume=True, **options)
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.slow
def test_other_code_is_refused_but_the_script_may_gain_resume(tmp_path):
    shutil.copy(resume_plugins.__file__, tmp_path)
    (tmp_path / "s.yaml").write_text(to_yaml(ROUGH | {"record": {"checkpoint": "1 h"}}))
    (tmp_path / "level.py").write_text("LEVEL = 1\n")

    def script(arguments):
        (tmp_path / "go.py").write_text(
            "import signal, level, l2d2c_sim as l2\n"
            "stop = lambda part: part > 0.5 and signal.raise_signal(signal.SIGINT)\n"
            f"l2.run('s.yaml', out='run', {arguments})"
        )
        return subprocess.run([sys.executable, "go.py"], cwd=tmp_path, capture_output=True, text=True).stderr

    assert "KeyboardInterrupt" in script("progress=stop")
    before = contents(tmp_path / "run")
    (tmp_path / "level.py").write_text("LEVEL = 22\n")
    assert "the code of level has changed" in script("resume=True")
    assert contents(tmp_path / "run") == before
    (tmp_path / "level.py").write_text("LEVEL = 1\n")
    assert not script("resume=True")
    assert l2.load(tmp_path / "run").summary["status"] == "complete"


@pytest.mark.slow
@pytest.mark.parametrize("edited", [False, True])
def test_a_study_goes_on_with_its_unfinished_run_unless_the_code_has_changed(tmp_path, edited):
    plugin = tmp_path / "killing.py"
    plugin.write_text(KILLING)
    shutil.copy(resume_plugins.__file__, tmp_path)
    scenario = ROUGH | {"learner": ROUGH["learner"] | {"kind": "killing:Killing"}}
    scenario["curriculum"] = ROUGH["curriculum"] | {"slots": 3}
    (tmp_path / "study.yaml").write_text(to_yaml({"scenario": scenario, "seeds": [1]}))
    command = [
        sys.executable,
        "-m",
        "l2d2c_sim",
        "study",
        "study.yaml",
        "--out",
        "out",
        "--resume",
        "--workers=1",
    ]
    options = {"cwd": tmp_path, "capture_output": True}
    assert subprocess.run(command, env=os.environ | {"KILL_AT": "40"}, **options).returncode == -9
    (tmp_path / "jobs.txt").unlink()
    if edited:
        with (tmp_path / "resume_plugins.py").open("a") as module:
            module.write("# An edit.\n")
    subprocess.run(command, check=True, **options)
    whole, (folder,) = run(None, {"curriculum.slots": 3}), (tmp_path / "out" / "runs").iterdir()
    assert l2.load(folder).summary["fingerprint"] == whole.summary["fingerprint"]
    jobs, needed = (tmp_path / "jobs.txt").stat().st_size, whole.summary["iterations"]
    assert jobs == needed if edited else jobs <= needed - 38 + AGENTS * PER_SLOT
    assert not list(tmp_path.glob("out/**/checkpoint*")) and not (tmp_path / "out" / ".unfinished").exists()


@pytest.mark.slow
def test_a_study_keeps_the_checkpoint_of_a_run_whose_process_is_killed(tmp_path, monkeypatch):
    """As when the system runs out of memory."""
    (tmp_path / "killing.py").write_text(KILLING.replace("os.getppid()", "os.getpid()"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILL_AT", "40")
    scenario = ROUGH | {"learner": ROUGH["learner"] | {"kind": "killing:Killing"}}
    scenario["curriculum"] = ROUGH["curriculum"] | {"slots": 3}
    options = {"out": "out", "resume": True, "workers": 1, "warn": lambda text: None}
    assert l2.study({"scenario": scenario}, **options).problems
    assert list(Path("out").glob(".unfinished/*/checkpoint.sqlite"))
    assert not l2.study({"scenario": scenario}, **options).problems
    assert Path("jobs.txt").stat().st_size < 40 + AGENTS * PER_SLOT * 3
    assert not Path("out/.unfinished").exists()


def test_a_learner_that_does_not_repeat_is_caught(tmp_path, monkeypatch):
    whole = run(tmp_path / "whole")
    stop(tmp_path / "run", 0.55)
    with monkeypatch.context() as patch, pytest.raises(RunFailed, match="does not repeat"):
        patch.setitem(resume_plugins.noise, "payload", 1e-15)
        run(tmp_path / "run", resume=True)
    assert_same(run(tmp_path / "run", resume=True), whole)


def test_a_damaged_mask_is_computed_again_and_a_damaged_log_is_refused(tmp_path):
    whole = run(tmp_path / "whole")
    for table in "results", "log":
        stop(tmp_path / table, 0.7)
        with closing(sqlite3.connect(tmp_path / table / "checkpoint.sqlite")) as database, database:
            database.execute(f"UPDATE {table} SET data = zeroblob(length(data))")
    assert_same(run(tmp_path / "results", resume=True), whole)
    with pytest.raises(l2.BadInput, match="a checksum is wrong"):
        run(tmp_path / "log", resume=True)


@pytest.mark.parametrize("learner", ["resume_plugins:Mixer", "scripted"])
def test_after_ctrl_c_the_tables_so_far_open_and_say_so(tmp_path, learner):
    changes = {"learner.kind": learner, "record.checkpoint": "1 h", "expect.final_icr": {"min": -1}}
    whole = run(tmp_path / "whole", changes)
    with pytest.raises(KeyboardInterrupt):
        run(
            tmp_path / "run",
            changes,
            progress=lambda part: part == 0.5 and signal.raise_signal(signal.SIGINT),
        )
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.warns(UserWarning, match="did not finish"):
        part = l2.load(tmp_path / "run")
    assert part.training.equals(whole.training[: AGENTS * PER_SLOT * SLOTS // 2])
    assert (part.summary["status"], part.summary["expectations"]) == ("unfinished", [])
    assert "UNFINISHED RUN" in render(run_page(part)) and "UNFINISHED" not in render(run_page(whole))
    jobs_done.clear()
    assert_same(run(tmp_path / "run", changes, resume=True), whole)
    assert jobs_done.total() <= whole.summary["iterations"] / 2 + AGENTS * PER_SLOT


def test_the_command_line_reports_an_unfinished_run_and_resumes_it(cli, tmp_path):
    stop(tmp_path / "out", 0.5, how=KeyboardInterrupt, scenario="s.yaml")
    status, _, errors = cli("report out")
    assert status == 0 and errors.startswith("warning: out: the run did not finish")
    assert cli("s.yaml --out out --resume")[0] == 0
    assert l2.load("out").summary["iterations"] == 12


def test_a_run_on_another_thread_leaves_signals_alone(tmp_path):
    thread = threading.Thread(target=small.run, kwargs={"out": tmp_path})
    thread.start()
    thread.join()
    assert l2.load(tmp_path).summary["iterations"] == 12


def test_packing_keeps_types_and_refuses_what_it_would_change():
    frozen = np.arange(6, dtype=">i2").reshape(2, 3)
    frozen.flags.writeable = False
    value = [Weights(frozen, 3), (np.float32(0.1), -0.0, None, b"x"), MappingProxyType({(1, "a"): {2: True}})]
    back = unpack(pack(value))
    assert repr(back) == repr(value) and not back[0].values.flags.writeable
    for other in object(), frozen.T, np.array([None]), type("Real", (float,), {})(1), 2**70, {1}:
        assert pack([other]) is None


def test_a_run_that_sends_masks_in_parts_goes_on_exactly(tmp_path):
    save_examples("swarm.md", tmp_path)
    changes = {"protocol": f"{tmp_path / 'pieces.py'}:Pieces", "network.radio": {"area": "250 m"}}
    whole = run(tmp_path / "whole", changes)
    stop(tmp_path / "run", 0.6, changes)
    assert whole.summary["adoptions"]
    assert_same(run(tmp_path / "run", changes, resume=True), whole)
