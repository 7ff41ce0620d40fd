"""Where a run's time and memory go: the learner's kernels, the invariants, and the masks."""

import sys
import time
import tracemalloc
from contextlib import ExitStack
from functools import wraps
from tempfile import TemporaryDirectory
from unittest.mock import patch

from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.kernels.cpu import masks, passes, ppo
from l2d2c_sim.learning.ppo import rollout, targets
from l2d2c_sim.results.checks.invariants import Invariants

MASK_MB = 0.4384


def share_of_kernels() -> float:
    """Of the process's CPU time from its start, with the report."""
    inside = 0.0

    def timed(kernel):
        @wraps(kernel)
        def call(*arguments):
            nonlocal inside
            began = time.thread_time()
            result = kernel(*arguments)
            inside += time.thread_time() - began
            return result

        return call

    l2.run("quick", {"until": "10 s"})  # loading the compiled code is no kernel's work
    named = {
        ppo: ["update"],
        passes: ["predict"],
        masks: ["load", "save"],
        rollout: ["walk"],
        targets: ["advantages_and_returns", "normalised"],
    }
    with ExitStack() as stack:
        for module, names in named.items():
            for name in names:
                stack.enter_context(patch.object(module, name, timed(getattr(module, name))))
        l2.run("drop95", out=stack.enter_context(TemporaryDirectory()), workers=1)
    return inside / time.process_time()


def cost_of_invariants() -> float:
    def seconds() -> float:
        began = time.process_time()
        l2.run(
            "drop0",
            {
                "learner.kind": "surrogate",
                "protocol.discovery": "hub",
                "agents.count": 48,
                "curriculum.slots": 16,
            },
        )
        return time.process_time() - began

    def without() -> float:
        with patch.multiple(Invariants, **dict.fromkeys(("record", "sends", "holds"), lambda *_: None)):
            return seconds()

    with_them, bare = map(min, zip(*((seconds(), without()) for _ in range(15)), strict=True))
    return with_them / bare - 1


def masks_an_agent(agents: int) -> float:
    """The peak of NumPy's and Python's memory beyond the masks that are held, in masks for each agent."""
    changes = {"agents.count": agents, "curriculum.slots": 6, "record.messages": "counts"}
    tracemalloc.start()
    run = l2.run("drop95", changes)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    held = len(run.training[["agent", "task"]].drop_duplicates())
    print(f"{agents:3} agents: {peak:5.0f} MB at the peak; their {held} masks are {held * MASK_MB:.0f} MB")
    return (peak / MASK_MB - held) / agents


sys.exit(
    verdicts(
        ("drop95: share of CPU time in the kernels", share_of_kernels(), ">=", 0.8),
        ("a surrogate run: what the invariants add", cost_of_invariants(), "<=", 0.1),
        *(
            (f"{agents} agents: further masks' worth for each", masks_an_agent(agents), "<=", 5)
            for agents in (12, 120)
        ),
    )
)
