"""Training on worker processes, which Python environments need."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.plugins import CustomLearner, MaskPPO, Outcome

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")


def scenario(env="CartPole-v1", **learner):
    return {
        "tasks": {"suite": "gymnasium", "envs": [{"id": env, "floor": 0}] * 2},
        "agents": {"count": 3},
        "curriculum": {"slots": 3, "steps_per_slot": 192},
        "learner": {"hidden": [16], "rollout": 16, "envs": 4, "minibatches": 2} | learner,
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


def workers_of(pid):
    """Loky's trackers of semaphores are not counted: they stay until their parent ends."""
    found = set()
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            found |= {child.pid} if "--process-name" in child.cmdline() else set()
    return found


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    yield
    assert not workers_of(os.getpid())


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
    assert not l2.diff(one, two)


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_run_on_another_thread_has_workers_too(tmp_path):
    settings = scenario(in_workers((tmp_path / "used").touch))
    with ThreadPoolExecutor(1) as host:
        run = host.submit(l2.run, settings, workers=2).result()
    assert (tmp_path / "used").exists()
    assert not l2.diff(run, l2.run(settings, workers=1))


def test_a_short_run_starts_no_process_unless_it_is_told_to(tmp_path):
    l2.run(scenario(), {"agents.count": 2, "curriculum.slots": 1}, workers=1)  # This compiles the kernels.
    l2.run(scenario(in_workers((tmp_path / "used").touch)))
    assert not (tmp_path / "used").exists()


def stacking(log, processes):
    """A learner that writes down who was asked for what."""

    class Stacking(CustomLearner):
        batch = 3

        def holds_the_gil(self):
            return processes

        def note(self, what):
            with log.open("a") as file:
                file.write(f"{os.getpid()} {what}\n")

        def train(self, jobs):
            self.note(len(jobs))
            sums = [(job.state or 0) + job.seed % 100 / 1000 for job in jobs]
            return [Outcome(total, total, total) for total in sums]

        def evaluate(self, payload, task, episodes, seed):
            self.note("evaluation")
            return payload + seed % 7

        def encode(self, payload, encoding):
            return np.float64(payload).tobytes()

        def decode(self, data, encoding):
            return float(np.frombuffer(data)[0])

        def size(self, encoding):
            return 8

    return Stacking


@pytest.mark.parametrize("processes", [False, True])
def test_workers_get_whole_stacks_and_the_evaluations(tmp_path, processes):
    log = tmp_path / "log"
    settings = small.settings(agents=6, iterations=2) | {
        "learner": {"kind": stacking(log, processes), "rollout": 32},
        "evaluation": {"watch": ["collective", "each", 1]},
    }
    two = l2.run(settings, workers=2)
    calls = Counter(tuple(line.split()) for line in log.read_text().splitlines())
    trials = sum(count for (_, what), count in calls.items() if what == "1")  # of the first job
    assert {what for _, what in calls} - {"1"} == {"3", "evaluation"} and trials <= 3 * processes
    if processes:
        evaluations = {pid: count for (pid, what), count in calls.items() if what == "evaluation"}
        assert len(evaluations) == 3 and evaluations[str(os.getpid())] == min(evaluations.values())
    faults = {"faults": [{"at": "25 s", "crash": 1, "for": "12 s"}], "agents.jitter": 0.3}
    assert not l2.diff(two, l2.run(settings, workers=1))
    if not processes:
        assert not l2.diff(*(l2.run(settings, faults, workers=workers) for workers in (1, 3)))


OPEN_MP = """
import gymnasium, numba, numpy

@numba.njit(parallel=True)
def total(numbers):
    result = 0.0
    for index in numba.prange(len(numbers)):
        result += numbers[index]
    return result

class Threaded(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, total(numpy.sin(numpy.arange(999) * float(observation[0]))), *rest
"""


@pytest.mark.slow
def test_an_environment_whose_threads_add_up_its_reward_gives_the_same_tables(tmp_path):
    (tmp_path / "threaded.py").write_text(OPEN_MP)
    settings = scenario(f"{tmp_path}/threaded.py:Threaded") | {"faults": []}
    short = {"tasks.scale": False, "curriculum.slots": 1, "agents.count": 2}
    one, two = (l2.run(settings, short, workers=workers) for workers in (1, 2))
    assert one.training.equals(two.training) and one.evaluation.equals(two.evaluation)
    assert one.summary["warnings"] == two.summary["warnings"]


@pytest.mark.slow
def test_live_agents_can_step_such_an_environment(tmp_path):
    (tmp_path / "threaded.py").write_text(OPEN_MP)
    settings = scenario(f"{tmp_path}/threaded.py:Threaded") | {"faults": []}
    short = {"tasks.scale": False, "curriculum.slots": 1, "agents.count": 2}
    assert set(l2.run(settings, short, backend="live", speed=5).training["agent"]) == {0, 1}


@pytest.mark.slow
def test_what_a_script_has_changed_in_a_module_is_not_lost_to_the_workers(monkeypatch):
    from gymnasium.envs.classic_control import CartPoleEnv

    step = CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: step(env, 1 - action))
    one, two = (l2.run(scenario(), workers=workers) for workers in (1, 2))
    assert one.training.equals(two.training)
    assert "trained on one core" in two.summary["warnings"][-1]


NOTEBOOK = """
import sys, gymnasium, l2d2c_sim as l2
from gymnasium.envs.classic_control import CartPoleEnv
from l2d2c_sim.plugins import L2D2C, Count, Message, Send, Settings

class Short(CartPoleEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, PAY * reward, *rest

class HELLO_THERE(Message, frozen=True, tag=70):
    number: int = 1

class Greeting(L2D2C):
    messages = (*L2D2C.messages, HELLO_THERE)

    class Settings(Settings):
        greetings: Count = 1

    def iteration_ended(self, now, task, outcome):
        greetings = [Send(HELLO_THERE(), [1 - self.standing.place.agent])] * self.settings.greetings
        return [*super().iteration_ended(now, task, outcome), *greetings]

    def receive(self, now, sender, message):
        return [] if isinstance(message, HELLO_THERE) else super().receive(now, sender, message)

PAY = float(sys.argv[1])
gymnasium.register("Short-v0", Short, max_episode_steps=5)
scenario = {
    "tasks": {"suite": "gymnasium", "envs": [{"id": "Short-v0", "floor": 0}]},
    "agents": {"count": 2},
    "curriculum": {"slots": 1, "steps_per_slot": 128},
    "learner": {"hidden": [8], "rollout": 16, "envs": 4, "minibatches": 2},
    "protocol": {"kind": Greeting, "greetings": 2},
}
begin = lambda folder, runs, finished: print(finished)
study = l2.study({"scenario": scenario}, out="out", resume=True, begin=begin, warn=lambda text: None)
assert not study.problems, study.problems
run = l2.run(scenario, workers=2).summary
assert not [warning for warning in run["warnings"] if "one core" in warning], run["warnings"]
print(run["fingerprint"], run["final_icr"], run["messages"]["HELLO_THERE"]["sent"])
"""


@pytest.mark.slow
def test_a_scripts_own_classes_work_in_a_run_and_in_a_study_that_follows_their_changes(tmp_path):
    def script(pay):
        done = subprocess.run(
            [sys.executable, "-c", NOTEBOOK, pay], cwd=tmp_path, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        return done.stdout.split()

    first, again, other = script("1"), script("1"), script("2")
    assert [each[0] for each in (first, again, other)] == ["0", "1", "0"]
    assert (first[2:], other[2:]) == (["5.0", "8"], ["10.0", "8"])
    studied = {l2.load(folder).summary["fingerprint"] for folder in (tmp_path / "out" / "runs").iterdir()}
    assert studied == {first[1], other[1]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: 1 / 0, r"agent \d failed on task \d: its environment, .* raised ZeroDivisionError"),
        (lambda: os._exit(3), "a worker was lost: its process ended with status 3"),
    ],
)
def test_a_failure_in_a_worker_ends_the_run_with_a_message(act, message):
    steps = []
    with pytest.raises(RunFailed, match=message):
        l2.run(scenario(in_workers(lambda: steps.append(1) or (len(steps) > 300 and act()))), workers=2)


@pytest.mark.slow
def test_what_only_a_worker_imports_counts_as_code_that_ran(tmp_path):
    (tmp_path / "imported_late.py").write_text("")
    stuck = UNGUARDED.partition("            os.write")[0]
    script = f"""{stuck}            import imported_late
        return super().step(action)
tasks = {{"suite": "gymnasium", "envs": ["__main__:make"]}}
make = lambda: Stuck(gymnasium.make("CartPole-v1"))
small = {{"agents.count": 2, "curriculum.slots": 1, "curriculum.steps_per_slot": 512}}
l2d2c_sim.run({{"tasks": tasks}}, small, workers=2, out="run", resume=True)
"""
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    assert not subprocess.run([sys.executable, "-c", script], **options).stderr
    (tmp_path / "imported_late.py").write_text("EDITED = True")
    assert "imported_late has changed" in subprocess.run([sys.executable, "-c", script], **options).stderr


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
        workers = workers_of(script.pid)
        (os.killpg if ending == signal.SIGINT else os.kill)(script.pid, ending)
        errors = script.communicate(timeout=30)[1]
    deadline = time.monotonic() + 10
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(workers) == 2
    assert not any(map(is_alive, workers))
    assert errors.count(b"Traceback") == (ending == signal.SIGINT)
    assert b"leaked" not in errors or ending == signal.SIGKILL
