"""Where mask-PPO trains. `auto` goes by the run's size, and no GPU is used until it has passed a check."""

import math
import os
import shutil
from typing import NamedTuple

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.wording import counted, readable_bytes
from l2d2c_sim.kernels.cuda.layout import (
    MOST_HEAD_OUTPUTS,
    Layout,
    groups,
    states_on_device,
)
from l2d2c_sim.learning.network import NetworkLearner
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario

# Fewer take one core about a minute, and several cores less than it takes to start a GPU and check it.
FEW_ITERATIONS = 20_000
FEW_JOBS = 8  # in a batch; fewer leave a GPU waiting for its launches
GPU_BATCH = 256
TOLERANCE = 1e-3  # between the engines; they are usually within 1e-4

# The norm's cost grows with the square of a minibatch, and a graph with their number.
_MOST_MINIBATCH, _AUTO_MINIBATCH, _MOST_MINIBATCHES = 4096, 256, 2048
_TRAINING_COPIES = 4  # the optimiser's state, a sum's own source, the next mask, and one in transit
_SPARE_BYTES, _ROUNDING = 500e6, 1.25  # for graphs; PyTorch's allocator works in blocks


class Choice(NamedTuple):
    """A device, and why."""

    device: str
    reason: str | None = None
    is_fallback: bool = False  # the run is large enough for the GPU, which cannot be used


class Gpu(NamedTuple):
    """The one that PyTorch would use."""

    name: str
    free_bytes: int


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


def engine_on(settings: MaskPPOSettings, device: str) -> str:
    return settings.engine if settings.engine != "auto" else "triton" if device == "cuda" else "fused"


def batch_of(learner: NetworkLearner) -> int:
    """On the triton engine."""
    return int(learner.settings.batch or min(learner.scenario.agents.count, GPU_BATCH))


def choose_device(learner: NetworkLearner, device: str) -> Choice:
    """A GPU that was asked for by name is refused if it cannot be used. `auto` then takes the CPU."""
    asked, engine = asked_for(learner.scenario, device), learner.settings.engine
    if asked == "cpu":
        return Choice("cpu")
    if asked == "auto":
        return _by_size(learner)
    if engine == "fused":
        raise BadSetting(
            "learner.engine", "the fused engine runs only on a CPU. With device cuda, write auto."
        )
    if find_gpu() is None:
        remedy = "Use --device cpu" + " with learner.engine: auto" * (engine == "triton")
        raise BadInput(f"device cuda: PyTorch finds no CUDA device here. {remedy}.")
    if engine != "torch" and (problem := beyond_limits(learner) or _failed_check(learner)):
        raise BadInput(f"device cuda: {problem}. Use --device cpu, or learner.engine: torch.")
    return Choice("cuda")


def find_gpu() -> Gpu | None:
    import torch

    if not torch.cuda.is_available():
        return None
    try:
        return Gpu(torch.cuda.get_device_name(), torch.cuda.mem_get_info()[0])
    except RuntimeError as error:  # as when another program has all its memory
        raise BadInput(f"the GPU cannot be started ({_in_brief(error)}).") from None


def is_interpreted() -> bool:
    """Whether Triton runs its kernels in Python, on the CPU."""
    return os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y")


def beyond_limits(learner: NetworkLearner) -> str | None:
    """What the triton engine cannot take."""
    for what, count, most in (
        ("outputs in the two heads", learner.backbone.shapes[-2][0] + 1, MOST_HEAD_OUTPUTS),
        ("steps in a minibatch", _minibatch(learner), _MOST_MINIBATCH),
        ("minibatches", learner.settings.minibatches, _MOST_MINIBATCHES),
        ("scores", learner.backbone.size, 2**30),
    ):
        if count > most:
            return f"the triton engine takes at most {most:,} {what}, and this run has {count:,}"
    return None


def memory_needed(learner: NetworkLearner) -> int:
    """On the GPU, in bytes, if no two agents share a mask."""
    scenario, layout = learner.scenario, Layout(learner.backbone)
    slots = math.ceil(scenario.iterations_per_agent / scenario.iterations_per_slot)
    masks = scenario.agents.count * (min(scenario.tasks.total, slots) + _TRAINING_COPIES)
    rows = max(_minibatch(learner), states := states_on_device(learner.suite))
    steps = learner.settings.steps_per_iteration
    seat = 9 * layout.size + 8 * rows * layout.units + 4 * (states or steps) * layout.inputs + 36 * steps
    return int(_ROUNDING * (4 * layout.size * masks + batch_of(learner) * seat) + _SPARE_BYTES)


def _by_size(learner: NetworkLearner) -> Choice:
    scenario, engine = learner.scenario, learner.settings.engine
    if engine != "auto":
        return Choice("cpu", f"the {engine} engine was asked for")
    if not shutil.which("nvidia-smi"):  # spares the import of torch
        return Choice("cpu", "there is no GPU")
    agents, iterations = scenario.agents.count, scenario.agents.count * scenario.iterations_per_agent
    if iterations < FEW_ITERATIONS or min(agents, batch_of(learner)) < FEW_JOBS:
        return Choice("cpu", "the run is too small to gain from a GPU")
    if not states_on_device(learner.suite):
        return Choice("cpu", "these tasks' rollouts need the CPU")
    if _minibatch(learner) > _AUTO_MINIBATCH:
        return Choice("cpu", "the minibatches are too large to gain from a GPU")
    if problem := beyond_limits(learner) or _unusable(learner):
        return Choice("cpu", problem, is_fallback=True)
    size = f"{counted(iterations, 'iteration')} of {counted(agents, 'agent')}"
    return Choice("cuda", f"{size}, and the GPU passed its check")


def _unusable(learner: NetworkLearner) -> str | None:
    try:
        gpu = find_gpu()
    except BadInput as error:
        return str(error).removesuffix(".")
    if gpu is None:
        return "PyTorch cannot use the GPU"
    if (need := memory_needed(learner)) > gpu.free_bytes:
        free = readable_bytes(gpu.free_bytes)
        return f"it may need {readable_bytes(need)} of the GPU's memory, and {free} is free"
    return _failed_check(learner)


def gap_from_cpu(learner: NetworkLearner, device: str) -> float:
    """Of one update of the learner's network on the triton engine."""
    from l2d2c_sim.kernels.cuda.probe import disagreement

    return disagreement(learner.backbone, _minibatch(learner), device)


def _failed_check(learner: NetworkLearner) -> str | None:
    if is_interpreted():
        return "TRITON_INTERPRET is set, which keeps the kernels off the GPU"
    try:
        gap = gap_from_cpu(learner, "cuda")
    except Exception as error:  # Triton may be missing, or lack a C compiler, or not know the chip
        return f"the triton engine does not run on this GPU ({_in_brief(error)})"
    if gap < TOLERANCE:
        return None
    if math.isinf(gap):
        return "an update on the GPU did not repeat"
    return f"an update on the GPU differs from the CPU's by {gap:.2g}, where {TOLERANCE:g} is allowed"


def _minibatch(learner: NetworkLearner) -> int:
    return groups(learner.settings.steps_per_iteration, learner.settings.minibatches)


def _in_brief(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
