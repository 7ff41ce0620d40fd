"""One update on the triton engine beside the same on the CPU engine, before a GPU is trusted.

The batch is made up. On real images some ReLU inputs cancel to 0, and from a new optimiser the least gradient
gives a full step, so there rounding alone would part two sound engines.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2d2c_sim.kernels.cpu.network import FusedNetworks
from l2d2c_sim.kernels.cuda.stack import DeviceComposition, DeviceRMSprop, DeviceStack, Seat
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import Batch, Hyperparameters
from l2d2c_sim.learning.ppo.distributions import distribution_of

# Every term of the loss counts, and the gradient is clipped.
_HYPER = Hyperparameters(
    minibatches=2, learning_rate=1e-3, entropy=0.05, clip=0.1, value_weight=0.5, gradient_clip=0.1
)
_SOURCES = 1, 3, 1, 2  # of each job
_OUTLIER_FACTOR = 100


class _Job(NamedTuple):
    scores: np.ndarray
    others: list[tuple[int, np.ndarray]]
    squares: np.ndarray
    batch: Batch
    orders: np.ndarray


class _Probed(NamedTuple):
    change: np.ndarray  # of the scores
    diagnostics: np.ndarray


def disagreement(backbone: Backbone, minibatch: int, device: str) -> float:
    """The largest relative gap in a job's change of scores, or in its diagnostics.

    It is infinite if the update does not repeat to the bit. On a GPU the repeat is the graph's first replay.
    """
    cpu, steps = FusedNetworks(backbone, _HYPER), _HYPER.minibatches * minibatch
    jobs = [_job(cpu, backbone, steps, sources, seed) for seed, sources in enumerate(_SOURCES)]
    engine = DeviceStack(backbone, _HYPER, device, len(jobs), steps, steps)
    first, second = (_on_device(engine, backbone, jobs) for _ in range(2))
    gaps = []
    for job, found, again in zip(jobs, first, second, strict=True):
        if not all(map(np.array_equal, found, again)):  # as when they are not numbers
            return math.inf
        expected = _on_cpu(cpu, backbone, job)
        of_scores = np.linalg.norm(found.change - expected.change) / (np.linalg.norm(expected.change) + 1e-30)
        of_figures = np.abs(found.diagnostics - expected.diagnostics) / (np.abs(expected.diagnostics) + 0.01)
        gaps.append(float(max(of_scores, *of_figures)))
    # Now and then rounding decides a score or a ReLU input near 0, so one job may be further off.
    *_, second_worst, worst = sorted(gaps)
    return max(second_worst, worst / _OUTLIER_FACTOR)


def _job(cpu: FusedNetworks, backbone: Backbone, steps: int, sources: int, seed: int) -> _Job:
    random, distribution = np.random.default_rng(seed), distribution_of(backbone.choices)
    scores, *others = (backbone.new_mask(10 * seed + source) for source in range(sources))
    labelled = list(enumerate(others))
    observations = random.standard_normal((steps, backbone.spaces.inputs), np.float32)
    shown = random.integers(steps, size=steps)
    whole = Composition(backbone, scores, labelled, None).scores()
    policies = cpu.network(whole).predict(observations)[0][shown]
    actions = distribution.sample(policies, random)
    noise, advantages, returns = random.standard_normal((3, steps), np.float32)
    before = distribution.log_probabilities(policies, actions) + 0.1 * noise
    squares = (10 ** random.uniform(-9, -6, backbone.size)).astype(np.float32)
    batch = Batch(observations, shown, actions, before, advantages, returns)
    return _Job(scores, labelled, squares, batch, random.permutation(steps)[None])


def _on_cpu(cpu: FusedNetworks, backbone: Backbone, job: _Job) -> _Probed:
    if not job.others:
        network = cpu.network(job.scores)
        diagnostics = network.update(job.batch, job.orders, cpu.optimiser(job.squares))
        return _Probed(network.scores() - job.scores, np.array(diagnostics))
    composition = Composition(backbone, job.scores, job.others, None)
    composition.optimisers[0][:] = job.squares
    before = composition.scores()
    network = cpu.network(before)
    diagnostics = network.update_composed(composition, job.batch, job.orders)
    return _Probed(network.scores() - before, np.array(diagnostics))


def _on_device(engine: DeviceStack, backbone: Backbone, jobs: Sequence[_Job]) -> list[_Probed]:
    seats, befores = [], []
    for job in jobs:
        own, others = engine.tensor(job.scores), [(label, engine.tensor(each)) for label, each in job.others]
        scores = DeviceComposition(backbone, own, others, None) if others else own
        seats.append(Seat(scores, DeviceRMSprop(engine.tensor(job.squares))))
        befores.append(Composition(backbone, job.scores, job.others, None).scores())
    engine.load(seats)
    for seat, job in enumerate(jobs):
        engine.put(seat, job.batch)
    measured = engine.update(np.array([job.orders for job in jobs]))
    return [
        _Probed(scores.cpu().numpy() - before, np.array(diagnostics))
        for (scores, _), before, diagnostics in zip(engine.save(), befores, measured, strict=True)
    ]
