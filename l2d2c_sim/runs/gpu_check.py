"""Whether a GPU agrees with the CPU, learns and repeats itself, and how fast it is."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.jobs import Handle, Job
from l2d2c_sim.learning import devices
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.runs.runner import Runner, count_workers
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.sim.jobs import JobPool

LEAST_ICR = 15.0  # of drop95, whose 16 tasks each pay at most 1
TARGETS = {12: 2500, 256: 8000}  # iterations a second on an H100, by the number of agents
CONVOLUTIONS_GAIN = 10  # the target over all the machine's cores
TIMED_S = 3.0

_TASKS: dict[str, dict[str, object]] = {
    "a table": {},
    "CartPole": {"tasks": {"suite": "gymnasium", "envs": "CartPole-v1"}, "curriculum.per_agent": {}},
    "Pendulum": {"tasks": {"suite": "gymnasium", "envs": "Pendulum-v1"}, "curriculum.per_agent": {}},
}
_ONE_STEP: dict[str, object] = {"learner.minibatches": 1}
# With tanh no unit is at an edge where rounding would decide its gradient.
_CONVOLUTIONS: dict[str, object] = {
    "learner": {"network": "conv", "hidden": [64], "mask": "continuous", "activation": "tanh", "batch": 4}
}
# These are the shapes that pictures get by default.
TIMED_CONVOLUTIONS: dict[str, object] = {
    "network": "conv",
    "hidden": [128],
    "mask": "continuous",
    "optimiser": "adam",
    "envs": 8,
    "rollout": 128,
    "epochs": 4,
    "minibatches": 8,
}


class Speed(NamedTuple):
    """The learner's iterations a second, while each of so many agents always has a job pending."""

    learner: str
    agents: int
    gpu: float
    cpu: float
    cores: int
    target: float


def check_gpu(layers: Layers) -> Iterator[Verdict]:
    try:
        yield from _checks(layers)
    except (BadInput, RunFailed) as error:  # as when the check that precedes every run refuses the GPU
        yield Verdict(name="training", expected="no error", actual=str(error), met=False)


def _checks(layers: Layers) -> Iterator[Verdict]:
    for name, tasks in _TASKS.items():
        on_gpu, on_cpu = (tasks | {"learner.engine": engine} for engine in ("triton", "fused"))
        learner = _learner(layers, on_gpu, "cuda")
        yield _within(f"an update of the network for {name}", devices.kernels().gap_from_cpu(learner, "cuda"))
        pair = _learner(layers, on_cpu | _ONE_STEP, "cpu"), _learner(layers, on_gpu | _ONE_STEP, "cuda")
        yield _within(f"a whole iteration on {name}", _gap(*pair, bool(tasks)))
    yield _alone_and_together("jobs", _learner(layers, {}, "cuda"))

    reference, other = (_learner(layers, _CONVOLUTIONS | _ONE_STEP, device) for device in ("cpu", "cuda"))
    yield _within("a whole iteration of convolutions, on the torch engine", _gap(reference, other, True))
    yield _alone_and_together("convolutions", _learner(layers, _CONVOLUTIONS, "cuda"))

    first, second = (Runner(make_plan(layers), "check", device="cuda").run(None).summary for _ in range(2))
    icr, prints = first["final_icr"], (first["fingerprint"], second["fingerprint"])
    yield Verdict(
        name="learning", expected=f"above {LEAST_ICR:g}", actual=f"final ICR {icr:.2f}", met=icr > LEAST_ICR
    )
    actual = f"{' and '.join(prints)}, the second in {second['wall_time_s']:.1f} s"
    yield Verdict(name="two runs", expected="one fingerprint", actual=actual, met=prints[0] == prints[1])


def time_gpu(layers: Layers) -> Iterator[Speed]:
    cores = count_workers(None)

    def speeds(changes: Mapping[str, object]) -> list[float]:
        return [_speed(_learner(layers, changes, device), cores) for device in ("cuda", "cpu")]

    for agents, target in TARGETS.items():
        gpu, cpu = speeds({"agents.count": agents})
        yield Speed("the paper's learner", agents, gpu, cpu, cores, target)
    agents = max(devices.BATCHES["torch", "cuda"], cores)  # so that no core and no place in a stack is idle
    gpu, cpu = speeds({"agents.count": agents, "learner": TIMED_CONVOLUTIONS})
    yield Speed("convolutions on the torch engine", agents, gpu, cpu, cores, CONVOLUTIONS_GAIN * cpu)


def _learner(layers: Layers, changes: Mapping[str, object], device: str) -> MaskPPO:
    plan = make_plan(layers.overridden(dict(changes), "the check", Path()))
    return MaskPPO(plan.scenario, device)


def _first_jobs(count: int, tasks: int = 1) -> list[Job]:
    first = Job(agent=0, number=0, task=0, mask=None, state=None, seed=0, mask_seed=0)
    return [replace(first, agent=n, task=n % tasks, seed=n, mask_seed=n) for n in range(count)]


def _alone_and_together(name: str, learner: MaskPPO) -> Verdict:
    jobs = _first_jobs(3)
    together, alone = learner.train(jobs), [learner.train([job])[0] for job in jobs]
    is_same = all(np.array_equal(a.payload, b.payload) for a, b in zip(together, alone, strict=True))
    actual = "the same masks" if is_same else "different masks"
    return Verdict(name=f"{name} alone and in a batch", expected="the same masks", actual=actual, met=is_same)


def _within(name: str, gap: float) -> Verdict:
    expected = f"within {devices.kernels().TOLERANCE:g} of the CPU"
    return Verdict(name=name, expected=expected, actual=f"{gap:.2g}", met=gap < devices.kernels().TOLERANCE)


def _gap(reference: MaskPPO, other: MaskPPO, with_gradient: bool) -> float:
    """Give the largest relative difference in performance, diagnostics and the change of scores.

    Rounding decides the ReLU inputs that cancel to 0 on CT-graph images, so gradients are not compared there.
    """
    jobs, gaps = _first_jobs(2), []
    for job, ours, theirs in zip(jobs, reference.train(jobs), other.train(jobs), strict=True):
        expected, found = (np.array([each.performance, *each.statistics]) for each in (ours, theirs))
        gap = np.abs(found - expected) / (np.abs(expected) + 0.01)
        if with_gradient:
            moved = np.abs(ours.payload - reference.new_mask(job)).sum()
            gaps += [*gap, np.abs(theirs.payload - ours.payload).sum() / moved]
        else:
            gaps += [*np.delete(gap, 1 + MaskPPO.statistics.index("gradient_norm"))]
    return float(np.max(gaps))


def _speed(learner: MaskPPO, cores: int) -> float:
    """Through the simulator's own pool of jobs, after two rounds that compile and capture."""
    pool, jobs = (
        JobPool(learner, cores),
        _first_jobs(learner.scenario.agents.count, learner.scenario.tasks.total),
    )

    def one_round() -> None:
        for agent, job in enumerate(jobs):
            outcome = pool.collect(agent)
            mask = outcome.as_mask(Handle(agent, 0))
            jobs[agent] = replace(job, mask=mask, state=outcome.state, seed=job.seed + len(jobs))
            pool.submit(jobs[agent])

    try:
        for job in jobs:
            pool.submit(job)
        one_round()
        one_round()
        began, rounds = time.perf_counter(), 0
        while not rounds or time.perf_counter() - began < TIMED_S:
            one_round()
            rounds += 1
        return rounds * len(jobs) / (time.perf_counter() - began)
    finally:
        pool.close(True)
