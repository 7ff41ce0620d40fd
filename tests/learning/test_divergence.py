"""A learner whose numbers stop being finite ends the run, and leaves no masks."""

import subprocess
import sys
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.scenario.documents import to_yaml

TOYS = Path(__file__).parents[1] / "tasks" / "toy_tasks.py"
LEARNERS = [{"engine": "fused"}, {"engine": "torch"}]
LEARNERS += [{"kind": kind} for kind in ("ppo", "ppo_ewc", "dd_ppo", "impala")]


def scenario(iterations=1, tasks=None, **learner):
    """With one minibatch, the first iteration's losses are all measured before its only step."""
    return {
        "tasks": tasks or {"count": 2},
        "agents": {"count": 2},
        "curriculum": {"order": [1], "slots": 1, "steps_per_slot": 128 * iterations},
        "learner": {"hidden": [16], "rollout": 32, "minibatches": 1} | learner,
    }


def toys(name, **kwargs):
    return {
        "suite": "gymnasium",
        "envs": [{"id": f"{TOYS}:{name}", "kwargs": kwargs, "floor": 0}] * 2,
        "scale": False,
    }


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
@pytest.mark.parametrize("minibatches", [1, 4])
def test_a_huge_learning_rate_stops_every_learner(tmp_path, learner, minibatches):
    iterations = 4 if learner.get("kind") == "impala" else 1  # its learner must wait for a trajectory
    settings = scenario(iterations, learning_rate=1e38, minibatches=minibatches, **learner)
    with pytest.raises(
        RunFailed, match=r"agent \d diverged on task 1 .* learner.learning_rate, which is 1e\+38"
    ):
        l2.run(settings, out=tmp_path / "run")
    assert not list(tmp_path.rglob("masks.safetensors"))


@pytest.mark.parametrize("name", ["entropy", "value_weight"])
def test_the_setting_that_is_furthest_from_its_default_is_named(name):
    with pytest.raises(RunFailed, match=f"likely cause is learner.{name}"):
        l2.run(scenario(2, learning_rate=0.01, **{name: 1e300}))


@pytest.mark.parametrize("kind", ["mask_ppo", "ppo"])
@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (toys("Guess", reward=1e30), r"diverged on task 1 .* tasks.envs.1 \(.*Guess\) are likely too large"),
        (toys("Guess", reward="inf"), r"on task 1: .*tasks.envs.1.* gave a reward that is not finite"),
        (toys("Dazzling"), r"on task 1: .*tasks.envs.1.* gave an observation that is not finite"),
    ],
)
def test_an_environment_that_is_to_blame_is_named(kind, tasks, message):
    with pytest.raises(RunFailed, match=rf"agent \d .*{message}"):
        l2.run(scenario(tasks=tasks, kind=kind))


def test_a_users_learner_is_stopped_too(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from l2d2c_sim.learning.stand_ins import Outcome, Scripted\n"
        "class Mine(Scripted):\n"
        "    def train(self, jobs): return [Outcome(0.0, float('nan'), None)]\n"
    )
    with pytest.raises(RunFailed, match=r"agent \d diverged on task 0: Mine gave a performance of nan"):
        l2.run(small.settings(), {"learner.kind": f"{tmp_path / 'mine.py'}:Mine"})


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sim", "live"])
def test_the_command_fails_with_a_message_and_no_traceback(tmp_path, backend):
    settings = scenario(learning_rate=1e38) | {"agents": {"count": 2, "iteration_time": "1 s"}}
    (tmp_path / "d.yaml").write_text(to_yaml(settings))
    line = [
        sys.executable,
        "-m",
        "l2d2c_sim",
        tmp_path / "d.yaml",
        "--backend",
        backend,
        "--out",
        tmp_path / "d",
    ]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 1 and "learner.learning_rate" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
