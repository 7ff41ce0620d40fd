"""What the kernels can train. Asking needs none of Numba, Triton and PyTorch."""

import math
import os

from l2d2c_sim.kernels.cuda.layout import MOST_HEAD_OUTPUTS, DeviceLayout, groups, states_on_device
from l2d2c_sim.learning.network_learner import NetworkLearner
from l2d2c_sim.scenario.learners import PAPERS_NETWORK

ENGINES = {
    "fused": "l2d2c_sim.kernels.cpu.engine:FusedEngine",
    "triton": "l2d2c_sim.kernels.cuda.engine:TritonEngine",
}
TOLERANCE = 1e-3  # between the engines; they are usually within 1e-4

# The norm's cost grows with the square of a minibatch, and a graph with their number.
_MOST_MINIBATCH, _AUTO_MINIBATCH, _MOST_MINIBATCHES = 4096, 256, 2048
_TRAINING_COPIES = 4  # the optimiser's state, a sum's own source, the next mask, and one in transit
_SPARE_BYTES, _ROUNDING = 500e6, 1.25  # for graphs; PyTorch's allocator works in blocks


def obstacle(learner: NetworkLearner, engine: str) -> str | None:
    """Why that engine cannot train this learner, if it cannot."""
    settings, suite = learner.settings, learner.suite
    keys = [key for key in PAPERS_NETWORK if key != "mask" or not learner.one_network]
    if unlike := [key for key in keys if getattr(settings, key) != PAPERS_NETWORK[key]]:
        return "needs " + ", ".join(f"learner.{key}: {str(PAPERS_NETWORK[key]).lower()}" for key in unlike)
    if any(
        suite.offered(task) is not None for task in range(len(getattr(learner.scenario.tasks, "envs", ())))
    ):
        return "needs tasks.envs that have the same actions"
    if engine == "triton":
        for what, count, most in (
            ("outputs in the two heads", learner.backbone.shapes[-2][0] + 1, MOST_HEAD_OUTPUTS),
            ("steps in a minibatch", _minibatch(learner), _MOST_MINIBATCH),
            ("minibatches", settings.minibatches, _MOST_MINIBATCHES),
        ):
            if count > most:
                return f"takes at most {most:,} {what}, and this run has {count:,}"
    return None


def why_no_gain(learner: NetworkLearner) -> str | None:
    """Why the triton engine would be no quicker than the CPU."""
    if not states_on_device(learner.suite):
        return "these tasks' rollouts need the CPU"
    if _minibatch(learner) > _AUTO_MINIBATCH:
        return "the minibatches are too large to gain from a GPU"
    return None


def memory_needed(learner: NetworkLearner, batch: int) -> int:
    """The bytes that the triton engine takes on the GPU, if no two agents share a mask."""
    scenario, layout = learner.scenario, DeviceLayout(learner.backbone)
    slots = math.ceil(scenario.iterations_per_agent / scenario.iterations_per_slot)
    masks = scenario.agents.count * (min(scenario.tasks.total, slots) + _TRAINING_COPIES)
    rows = max(_minibatch(learner), states := states_on_device(learner.suite))
    steps = learner.settings.steps_per_iteration
    seat = 9 * layout.size + 8 * rows * layout.units + 4 * (states or steps) * layout.inputs + 36 * steps
    return int(_ROUNDING * (4 * layout.size * masks + batch * seat) + _SPARE_BYTES)


def is_interpreted() -> bool:
    """Whether Triton runs its kernels in Python, on the CPU."""
    return os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y")


def gap_from_cpu(learner: NetworkLearner, device: str) -> float:
    """How far one update of the learner's network on the triton engine is from the fused engine's."""
    from l2d2c_sim.kernels.cuda.probe import disagreement

    return disagreement(learner.backbone, _minibatch(learner), device)


def failed_check(learner: NetworkLearner) -> str | None:
    """Why the triton engine is not to be trusted on this GPU."""
    if is_interpreted():
        return "TRITON_INTERPRET is set, which keeps the kernels off the GPU"
    try:
        gap = gap_from_cpu(learner, "cuda")
    except Exception as error:  # Triton may be missing, or lack a C compiler, or not know the chip
        first_line = str(error).strip().partition("\n")[0]
        return f"the triton engine does not run on this GPU ({type(error).__name__}: {first_line[:200]})"
    if gap < TOLERANCE:
        return None
    if math.isinf(gap):
        return "an update on the GPU did not repeat"
    return f"an update on the GPU differs from the CPU's by {gap:.2g}, where {TOLERANCE:g} is allowed"


def _minibatch(learner: NetworkLearner) -> int:
    return groups(learner.settings.steps_per_iteration, learner.settings.minibatches)
