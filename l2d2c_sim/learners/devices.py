"""What `--device auto` comes to: the faster of the GPU and the CPU for a run."""

import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.jobs import Job
from l2d2c_sim.core.version import VERSION
from l2d2c_sim.learners.network import NetworkLearner
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario

# Fewer take one core about a minute, and several cores less than it takes to start a GPU and time it.
FEW_ITERATIONS = 20_000


def choose_device(scenario: Scenario, make: Callable[[str], NetworkLearner]) -> tuple[str, str]:
    """The device, and the reason for it. `make` gives the learner on a device."""
    settings = scenario.learner
    assert isinstance(settings, MaskPPOSettings)
    if settings.engine == "fused":
        return "cpu", "the fused engine was asked for"
    if not shutil.which("nvidia-smi"):  # spares the import of torch
        return "cpu", "there is no GPU"
    if settings.engine == "auto" and scenario.agents.count * scenario.iterations_per_agent < FEW_ITERATIONS:
        return "cpu", "the run is too short to gain from a GPU"
    if (gpu := gpu_name()) is None:
        return "cpu", "PyTorch cannot use the GPU"
    speeds = _remembered_speeds(scenario, make, gpu)
    reason = f"iterations a second: {speeds['cuda']:,.0f} on {gpu}, about {speeds['cpu']:,.0f} on the CPU"
    return max(speeds, key=lambda device: speeds[device]), reason


def gpu_name() -> str | None:
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def iterations_per_second(learner: NetworkLearner, agents: int, rounds: int = 3) -> float:
    """With so many agents' jobs pending, after a first round that compiles."""
    jobs = [Job(agent=n, number=0, task=0, mask=None, state=None, seed=n, mask_seed=n) for n in range(agents)]
    learner.train(jobs[: learner.batch])
    began = time.perf_counter()
    for _ in range(rounds):
        learner.train(jobs)
    return rounds * agents / (time.perf_counter() - began)


def _remembered_speeds(
    scenario: Scenario, make: Callable[[str], NetworkLearner], gpu: str
) -> dict[str, float]:
    """Timed only once, because the device decides the fingerprint, and a close race must not change that."""
    agents, settings = scenario.agents.count, scenario.learner
    about = VERSION, gpu, os.cpu_count(), agents, settings.model_dump_json(), scenario.tasks.model_dump_json()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "l2d2c-sim"
    path = folder / f"speeds-{sha256(repr(about).encode()).hexdigest()[:16]}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_text(encoding="utf-8")))
    on_cpu, on_gpu = make("cpu"), make("cuda")
    # Environments without a table step in Python, where threads gain little.
    cores = min(agents, os.cpu_count() or 1) if on_cpu.suite.most_states() and on_cpu.batch == 1 else 1
    speeds = {
        "cpu": cores * iterations_per_second(on_cpu, on_cpu.batch),
        "cuda": iterations_per_second(on_gpu, on_gpu.batch),
    }
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(speeds))
    return speeds
