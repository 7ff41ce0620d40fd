"""Training on worker processes, which Python environments need."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import l2d2c_sim as l2
from l2d2c_sim.core import code
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.plugins import MaskPPO

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are threads")


def scenario(env="CartPole-v1", **learner):
    return {
        "tasks": {"suite": "gymnasium", "envs": [{"id": env, "floor": 0}] * 2},
        "agents": {"count": 3},
        "curriculum": {"slots": 3, "steps_per_slot": 192},
        "learner": {"hidden": [16], "rollout": 16, "minibatches": 2} | learner,
        "evaluation": {"episodes": 1},
        "faults": [{"at": "12 s", "crash": 1, "for": "3 s"}],
    }


def in_workers(act):
    """An environment that does not pickle, and calls `act` at each step that a worker takes."""
    parent = os.getpid()

    class Pole(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(gymnasium.make("CartPole-v1"))
            self.lock = threading.Lock()

        def step(self, action):
            if os.getpid() != parent:
                act()
            return super().step(action)

    return Pole


def children(pid):
    return {
        int(each)
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for each in file.read_text().split()
    }


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = children(os.getpid())
    yield
    assert children(os.getpid()) <= before


@pytest.mark.parametrize(
    "learner",
    [{}, {"kind": "ppo_ewc", "heads": "multi"}] + [{"kind": kind} for kind in ("ppo", "impala")],
    ids=str,
)
@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_run(tmp_path, learner):
    settings = scenario(in_workers(lambda: (tmp_path / str(os.getpid())).touch()), **learner)
    one, two = (l2.run(settings, workers=workers) for workers in (1, 2))
    assert len(list(tmp_path.iterdir())) == 2
    assert one.summary["fingerprint"] == two.summary["fingerprint"]
    assert not l2.diff(one, l2.run(settings, workers=5))


def test_a_subclass_that_a_function_defined_trains_in_workers_on_masks_that_it_cannot_change():
    parent = os.getpid()

    class Scores(np.ndarray):
        pass

    class Mine(MaskPPO):
        def new_mask(self, job):
            assert not any(mask.payload.flags.writeable for mask in job.held.values())
            if job.held and os.getpid() != parent:
                raise ValueError(Scores)
            return super().new_mask(job)

    settings = scenario(kind=Mine) | {"protocol": {"queries_per_slot": 0}}
    with pytest.raises(ValueError) as caught:
        l2.run(settings, {"curriculum.order": "sequential"}, workers=2)
    assert caught.value.args == (Scores,)
    assert "in new_mask" in caught.value.__notes__[0]


def test_a_run_on_another_thread_forks_nothing_and_gives_the_same():
    settings = scenario(in_workers(lambda: 1 / 0))
    with ThreadPoolExecutor(1) as host:
        run = host.submit(l2.run, settings, workers=2).result()
    assert not l2.diff(run, l2.run(settings, workers=1))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: 1 / 0, r"agent \d failed on task \d: its environment, .* raised ZeroDivisionError"),
        (lambda: os._exit(3), "a worker was lost: its process ended with status 3"),
    ],
)
def test_a_failure_in_a_worker_ends_the_run_with_a_message(act, message):
    with pytest.raises(RunFailed, match=message):
        l2.run(scenario(in_workers(act)), workers=2)


def test_what_only_a_worker_imports_counts_as_code_that_ran(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    for name, empty in {"_of_workers": {}, "_ran": {}, "_seen": set(sys.modules)}.items():
        monkeypatch.setattr(code, name, empty)
    l2.run(scenario(in_workers(lambda: __import__("imported_late"))), workers=2)
    assert "imported_late" not in sys.modules
    assert str(tmp_path / "imported_late.py") in code.code_that_ran()


UNGUARDED = """
import os, time, gymnasium, l2d2c_sim
parent = os.getpid()
class Stuck(gymnasium.Wrapper):
    def step(self, action):
        if os.getpid() != parent:
            os.write(1, b"stuck\\n")
            time.sleep(600)
        return super().step(action)
tasks = {"suite": "gymnasium", "envs": [lambda: Stuck(gymnasium.make("CartPole-v1"))]}
l2d2c_sim.run({"tasks": tasks, "agents": {"count": 2}}, workers=2)
"""


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_workers_of_a_script_end_with_it(ending):
    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    command = [
        sys.executable,
        "-c",
        "import signal; signal.signal(2, signal.default_int_handler)" + UNGUARDED,
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as script:
        assert [script.stdout.readline() for _ in range(2)] == [b"stuck\n"] * 2
        workers = children(script.pid)
        (os.killpg if ending == signal.SIGINT else os.kill)(script.pid, ending)
        errors = script.communicate(timeout=30)[1]
    deadline = time.monotonic() + 10
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(workers) == 2
    assert not any(map(is_alive, workers))
    assert errors.count(b"Traceback") == (ending == signal.SIGINT)
