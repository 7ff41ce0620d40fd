"""Which engine trains, and on which device. `auto` takes the quickest that supports the learner.

No GPU is given to the kernels until it has passed a check.
"""

import shutil
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.wording import counted, readable_bytes
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario

# Fewer take one core about a minute, and several cores less than it takes to start a GPU and check it.
FEW_ITERATIONS = 20_000
FEW_JOBS = 8  # in a batch; fewer leave a GPU waiting for its launches
# The jobs that are trained together by default. The fused engine takes one at a time.
BATCHES = {("triton", "cuda"): 256, ("triton", "cpu"): 256, ("torch", "cuda"): 16, ("torch", "cpu"): 4}

_TORCH = "l2d2c_sim.learning.pytorch.engine:TorchEngine"
_KERNELS = "l2d2c_sim.kernels"


class DeviceChoice(NamedTuple):
    """A device, and why."""

    device: str
    reason: str | None = None
    is_fallback: bool = False  # the run is large enough for the GPU, which cannot be used


class Gpu(NamedTuple):
    """The one that PyTorch would use."""

    name: str
    free_bytes: int


def kernels() -> Any:
    """What the kernels say of themselves, or None. They only accelerate, so their folder may be absent."""
    has_kernels = find_spec(_KERNELS) and find_spec(f"{_KERNELS}.support")
    return import_module(f"{_KERNELS}.support") if has_kernels else None


def engine_class(engine: str) -> Any:
    return resolve_name(_TORCH if engine == "torch" else kernels().ENGINES[engine])


def quickest_engine(learner: Learner, device: str) -> tuple[str, str | None]:
    """The engine for that device, and what keeps the learner from a quicker one."""
    fast = "triton" if device == "cuda" else "fused"
    problem = _obstacle(learner, fast)
    return ("torch", problem) if problem else (fast, None)


def engine_on(learner: Learner, device: str) -> tuple[str, str | None]:
    """The same, unless the scenario names an engine. One that cannot train this learner is refused."""
    engine = learner.settings.engine
    if engine == "auto":
        return quickest_engine(learner, device)
    if engine != "torch" and (problem := _obstacle(learner, engine)):
        raise BadSetting("learner.engine", f"{problem}. Write auto.")
    return engine, None


def _obstacle(learner: Learner, engine: str) -> str | None:
    problem = kernels().obstacle(learner, engine) if kernels() else "is not installed"
    return problem and f"the {engine} engine {problem}"


def batch_of(learner: Learner, engine: str, device: str) -> int:
    if engine == "fused":
        return 1
    # On a CPU a stack makes convolutions no quicker, and a user's module may not stack at all.
    network = learner.settings.network
    stacks = network == "mlp" or (network, device) == ("conv", "cuda")
    return int(
        learner.settings.batch or min(learner.scenario.agents.count, BATCHES[engine, device] if stacks else 1)
    )


def asked_for(scenario: Scenario, device: str) -> str:
    """`--device`, or where that is auto, what the scenario says."""
    settings = scenario.learner
    if device != "auto" or not isinstance(settings, MaskPPOSettings):
        return device
    return "cuda" if (settings.device, settings.engine) == ("auto", "triton") else settings.device


def with_device(scenario: Scenario, device: str) -> Scenario:
    """The scenario as it is saved, so that it does not choose again."""
    if not isinstance(scenario.learner, MaskPPOSettings):
        return scenario
    return scenario.model_copy(update={"learner": scenario.learner.model_copy(update={"device": device})})


def choose_device(learner: Learner, device: str) -> DeviceChoice:
    """A GPU that was asked for by name is refused if it cannot be used. `auto` then takes the CPU."""
    asked, engine = asked_for(learner.scenario, device), learner.settings.engine
    if asked == "cpu":
        return DeviceChoice("cpu")
    if asked == "auto":
        return _by_size(learner)
    if engine == "fused":
        raise BadSetting(
            "learner.engine", "the fused engine runs only on a CPU. With device cuda, write auto."
        )
    if find_gpu() is None:
        remedy = "Use --device cpu" + " with learner.engine: auto" * (engine == "triton")
        raise BadInput(f"device cuda: PyTorch finds no CUDA device here. {remedy}.")
    if engine_on(learner, "cuda")[0] == "triton" and (problem := kernels().failed_check(learner)):
        raise BadInput(f"device cuda: {problem}. Use --device cpu, or learner.engine: torch.")
    return DeviceChoice("cuda")


def find_gpu() -> Gpu | None:
    import torch

    if not torch.cuda.is_available():
        return None
    try:
        return Gpu(torch.cuda.get_device_name(), torch.cuda.mem_get_info()[0])
    except RuntimeError as error:  # as when another program has all its memory
        first_line = str(error).strip().partition("\n")[0]
        raise BadInput(f"the GPU cannot be started (RuntimeError: {first_line[:200]}).") from None


def _by_size(learner: Learner) -> DeviceChoice:
    scenario, engine = learner.scenario, learner.settings.engine
    if engine != "auto":
        return DeviceChoice("cpu", f"the {engine} engine was asked for")
    if not shutil.which("nvidia-smi"):  # spares the import of torch
        return DeviceChoice("cpu", "there is no GPU")
    if _obstacle(learner, "fused"):
        return DeviceChoice("cpu", "the torch engine takes a GPU only with --device cuda")
    agents, iterations = scenario.agents.count, scenario.agents.count * scenario.iterations_per_agent
    if iterations < FEW_ITERATIONS or min(agents, batch_of(learner, "triton", "cuda")) < FEW_JOBS:
        return DeviceChoice("cpu", "the run is too small to gain from a GPU")
    if reason := kernels().why_no_gain(learner):
        return DeviceChoice("cpu", reason)
    if problem := _obstacle(learner, "triton") or _unusable(learner):
        return DeviceChoice("cpu", problem, is_fallback=True)
    size = f"{counted(iterations, 'iteration')} of {counted(agents, 'agent')}"
    return DeviceChoice("cuda", f"{size}, and the GPU passed its check")


def _unusable(learner: Learner) -> str | None:
    try:
        gpu = find_gpu()
    except BadInput as error:
        return str(error).removesuffix(".")
    if gpu is None:
        return "PyTorch cannot use the GPU"
    if (need := kernels().memory_needed(learner, batch_of(learner, "triton", "cuda"))) > gpu.free_bytes:
        free = readable_bytes(gpu.free_bytes)
        return f"it may need {readable_bytes(need)} of the GPU's memory, and {free} is free"
    problem: str | None = kernels().failed_check(learner)
    return problem
