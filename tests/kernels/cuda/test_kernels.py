"""The Triton kernels: in the interpreter against the definition, and compiled for real chips."""

import json
import os
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from networks import Definition, backbone_with

from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import Batch, Hyperparameters
from l2d2c_sim.learning.ppo.distributions import distribution_of

pytestmark = pytest.mark.slow

TILED = [(37, 70), (66, 37), (4, 66), (1, 66)]  # no edge is a tile's
TINY = [(9, 5), (3, 9), (1, 9)]
HYPER = Hyperparameters(
    minibatches=1, learning_rate=1e-3, entropy=0.05, clip=0.1, value_weight=0.5, gradient_clip=1e3
)


class Job:
    """A mask or a sum of them, an optimiser that has been used, and a batch of continuous observations."""

    def __init__(self, backbone, steps, distinct, sources=1, epochs=1, seed=0):
        random, distribution = np.random.default_rng(seed), distribution_of(backbone.choices)
        own, *others = (backbone.new_mask(100 * seed + source) for source in range(sources))
        self.sum = Composition(backbone, own, list(enumerate(others)), None)
        self.sum.logits[:] = random.normal(size=self.sum.logits.shape)
        for squares in self.sum.optimisers:
            squares[:] = 10 ** random.uniform(-7, -3, len(squares))
        observations = random.standard_normal((distinct, backbone.shapes[0][1]), np.float32)
        shown = random.permutation(np.arange(steps) % distinct)
        policies = Definition(backbone, HYPER).predict(self.sum.scores(), observations)[0][shown]
        actions = distribution.sample(policies, random)
        noise, advantages, returns = random.standard_normal((3, steps), np.float32)
        before = distribution.log_probabilities(policies, actions) + 0.15 * noise
        self.batch = Batch(observations, shown, actions, before, advantages, returns)
        self.orders = np.array([random.permutation(steps) for _ in range(epochs)])

    def by_definition(self, hyper, updates=1):
        result = deepcopy(self.sum)
        for _ in range(updates):
            measured = Definition(result.backbone, hyper).update_composed(result, self.batch, self.orders)
        return measured, result


def engine_for(jobs, hyper):
    from l2d2c_sim.kernels.cuda.stack import DeviceStack

    steps = len(jobs[0].batch.shown)
    return DeviceStack(jobs[0].sum.backbone, hyper, "cuda", len(jobs), steps, steps)


def train(engine, jobs, updates=1):
    """For each job: its diagnostics, scores, mean squares, and a sum's logits and their mean squares."""
    from l2d2c_sim.kernels.cuda.stack import DeviceComposition, DeviceRMSprop, Seat

    seats = []
    for job in jobs:
        scores, others = engine.tensor(job.sum.own), [(0, engine.tensor(each)) for each in job.sum.others]
        if others:
            scores = DeviceComposition(job.sum.backbone, scores, others, None)
            scores.logits[:], scores.optimisers[1].flat = job.sum.logits, job.sum.optimisers[1]
        seats.append(Seat(scores, DeviceRMSprop(engine.tensor(job.sum.optimisers[0]))))
    for _ in range(updates):
        engine.load(seats)
        for seat, job in enumerate(jobs):
            engine.put(seat, job.batch)
        measured = engine.update(np.array([job.orders for job in jobs]))
        saved = [scores for scores, is_finite in engine.save() if is_finite]
        seats = [
            seat if job.sum.others else seat._replace(scores=scores)
            for job, seat, scores in zip(jobs, seats, saved, strict=True)
        ]
    return [
        [figures, scores.numpy(), seat.optimiser.squares.numpy()]
        + ([seat.scores.logits, seat.scores.optimisers[1].ravel()] if job.sum.others else [])
        for job, figures, scores, seat in zip(jobs, measured, saved, seats, strict=True)
    ]


def compare(job, hyper, updates=1):
    (measured, scores, squares, *of_logits), *_ = train(engine_for([job], hyper), [job], updates)
    expected, result = job.by_definition(hyper, updates)
    assert measured == pytest.approx(expected, 2e-5, 1e-6)
    moved = np.abs(result.scores() - job.sum.scores()).max()
    assert moved > 1e-4
    # The last term is the rounding of a score itself.
    np.testing.assert_allclose(scores, result.scores(), rtol=0, atol=1e-4 * moved + 1e-7)
    np.testing.assert_allclose(squares, result.optimisers[0], rtol=1e-4)
    if of_logits:
        moved = np.abs(result.logits - job.sum.logits).max()
        assert moved > 1e-4
        # A logit's gradient is the difference of sums that nearly cancel.
        np.testing.assert_allclose(of_logits[0], result.logits, rtol=0, atol=1e-3 * moved + 2e-7)
        np.testing.assert_allclose(of_logits[1], result.optimisers[1], rtol=1e-3)
    return expected, result


@pytest.mark.parametrize(
    ("shapes", "choices", "distinct", "sources", "gradient_clip"),
    [
        (TILED, None, 35, 1, 0.02),
        (TILED, None, 5, 3, 0.02),
        (TINY, None, 17, 1, 1e3),
        ([(9, 5), (2, 9), (1, 9)], (), 9, 1, 1e3),
        ([(9, 5), (18, 9), (1, 9)], (), 40, 2, 1e3),
        ([(9, 5), (21, 9), (1, 9)], (2, 1, 18), 9, 1, 1e3),
    ],
)
def test_one_minibatch_agrees_with_the_definition(gpu, shapes, choices, distinct, sources, gradient_clip):
    job = Job(backbone_with(shapes, 1, choices), 40, distinct, sources)
    measured, _ = compare(job, HYPER._replace(gradient_clip=gradient_clip))
    assert 0 < measured.clip_fraction < 1
    assert 0.02 < measured.gradient_norm < 1e3


@pytest.mark.parametrize("sources", [1, 2])
def test_short_iterations_agree_while_weights_turn_on_and_off(gpu, sources):
    job = Job(backbone_with(TINY, 1), 23, 14, sources, epochs=2)
    _, result = compare(job, HYPER._replace(minibatches=2, learning_rate=0.02, gradient_clip=0.5), updates=2)
    assert ((result.scores() > 0) != (job.sum.scores() > 0)).sum() > 5
    assert gpu.replays == 3


def test_a_jobs_result_is_the_same_whatever_shares_its_batch(gpu):
    """The last job needs more room than the engine began with, so the first graphs must be dropped."""
    backbone, hyper = backbone_with(TINY, 1), HYPER._replace(minibatches=2, gradient_clip=0.5)
    jobs = [Job(backbone, 36, *kind, seed=n) for n, kind in enumerate([(2, 1), (36, 1), (7, 2), (3, 17)])]
    engine = engine_for(jobs, hyper)

    def results(*chosen):
        found = train(engine, [jobs[n] for n in chosen])
        return {n: [np.array(part).tobytes() for part in each] for n, each in zip(chosen, found, strict=True)}

    first = results(0, 1, 2)
    second = results(3, 2, 0)
    assert first[0] == second[0]
    assert first[2] == second[2]
    assert first[1] == results(1)[1] != first[0]
    assert second[3] == results(3)[3]


def test_the_check_of_a_gpu_passes_sound_kernels_and_sees_faults(gpu, monkeypatch):
    from l2d2c_sim.kernels.cuda import descent, probe

    monkeypatch.setattr(probe, "_SOURCES", (1, 2))

    def gap():
        return probe.disagreement(backbone_with(TINY, 1), 8, "cuda")

    assert gap() < 2e-5
    with monkeypatch.context() as patch:
        patch.setattr(descent, "GROWTH", descent.tl.constexpr(0.0102))
        assert 1e-3 < gap() < 0.1
    monkeypatch.setattr(gpu, "replay", lambda self: None)
    assert gap() == np.inf


def test_the_kernels_compile_for_the_a100_and_the_h100_and_fit_them(tmp_path):
    pytest.importorskip("triton")
    printed = subprocess.run(
        [sys.executable, Path(__file__).with_name("compile_kernels.py"), "80", "90"],
        env=os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    kernels = [json.loads(line) for line in printed.splitlines()]
    names = {"forward", "backward", "loss", "gram", "project", "limit", "step_logits", "softmax", "step"}
    assert {(each["target"], each["kernel"]) for each in kernels} == {
        (target, name) for target in ("sm_80", "sm_90") for name in names | {"load", "save"}
    }
    for each in kernels:
        assert each["registers"] * each["threads"] <= 65_536, each
        assert each["shared_bytes"] <= 48 * 1024, each  # what every chip gives a program
        assert each["spilled_bytes"] <= 16, each
        assert each["barred"] == [], each  # atomics, and the matrix units with their TF32
        # These write where they read. A load that the compiler made twice could see another thread's store.
        assert each["repeated_loads"] <= 0 or each["kernel"] not in ("step", "step_logits"), each
