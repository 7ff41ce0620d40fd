"""Whether a GPU trains rightly and repeats itself."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from l2d2c_sim.core.jobs import Job
from l2d2c_sim.learners.mask_ppo import MaskPPO
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.runs.runner import Runner
from l2d2c_sim.scenario.layers import Layers

# Rounding decides the ReLU inputs that cancel to 0 on CT-graph images, so gradients are not compared there.
TOLERANCE = 1e-3


def check_device(layers: Layers, device: str) -> Iterator[Verdict]:
    def learner(on: str, changes: dict[str, object]) -> MaskPPO:
        scenario = make_plan(layers.overridden(changes, "the check", Path())).scenario
        return MaskPPO(scenario, on)

    one_step = {"learner.minibatches": 1}
    for name, tasks in (
        ("a table", {}),
        ("continuous observations", {"tasks": {"suite": "gymnasium", "envs": "CartPole-v1"}}),
    ):
        reference = learner("cpu", one_step | tasks | {"learner.engine": "fused", "learner.batch": None})
        gap = _gap(
            reference,
            learner(device, {**one_step, **tasks, "learner.engine": "torch"}),
            with_gradient=bool(tasks),
        )
        yield Verdict(
            name=f"agreement with the CPU on {name}",
            expected=f"within {TOLERANCE:g}",
            actual=f"{gap:.2g}",
            met=gap < TOLERANCE,
        )

    plan = make_plan(layers)
    first, second = (Runner(plan, "check", device=device).run(None).summary for _ in range(2))
    actual = f"{first['fingerprint']} and {second['fingerprint']}, final ICR {first['final_icr']:.2f}"
    yield Verdict(
        name="two runs",
        expected="one fingerprint",
        actual=actual,
        met=first["fingerprint"] == second["fingerprint"],
    )


def _gap(reference: MaskPPO, other: MaskPPO, with_gradient: bool) -> float:
    """The largest difference in performance and diagnostics, over two rounds."""
    gaps = []
    for seed in 0, 10:
        jobs = [
            Job(agent=n, number=0, task=0, mask=None, state=None, seed=seed + n, mask_seed=seed + n)
            for n in range(2)
        ]
        expected, found = (
            np.array([(outcome.performance, *outcome.statistics) for outcome in each.train(jobs)])
            for each in (reference, other)
        )
        gap = np.abs(found - expected) / (np.abs(expected) + 0.01)
        gaps.append(
            gap if with_gradient else np.delete(gap, 1 + MaskPPO.statistics.index("gradient_norm"), axis=1)
        )
    return float(np.max(gaps))
