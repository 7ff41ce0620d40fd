"""PPO on a stack of jobs. This is the definition, which the kernels are tested against.

Every tensor has the jobs along its first axis, and nothing is ever summed across it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import (
    CLIP_EPSILON,
    LOG_ROOT_TWO_PI,
    RMS_DECAY,
    RMS_EPSILON,
    Batch,
    Diagnostics,
    Hyperparameters,
)
from l2d2c_sim.learning.pytorch.network import MaskedNetwork, padded

# These are PyTorch's defaults. Its fused form takes a step in one pass over the parameters.
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
_NEGLIGIBLE = 1e-30


@dataclass(slots=True)
class Moments:
    """An optimiser's state for one array of parameters."""

    squares: np.ndarray
    means: np.ndarray | None = None  # Adam has them, and RMSprop does not
    steps: int = 0


class Lesson(NamedTuple):
    """One job of an update. Its parameters and moments are changed in place."""

    scores: np.ndarray  # with a composition, its own source
    moments: Moments
    batch: Batch
    orders: np.ndarray  # for each epoch, the steps in the order in which they are taken
    offered: np.ndarray | None = None
    composition: Composition | None = None


class Minibatch(NamedTuple):
    """All are (jobs, steps), with one more axis for observations and actions."""

    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    shares: Tensor  # each step's weight in a mean, which is 0 for padding


class Terms(NamedTuple):
    """What a minibatch's loss was made of. All are (jobs, steps)."""

    objectives: Tensor
    squared_errors: Tensor
    entropies: Tensor
    log_ratios: Tensor
    shares: Tensor


def update(network: MaskedNetwork, lessons: Sequence[Lesson], hyper: Hyperparameters) -> list[Diagnostics]:
    """Trains each lesson's mask over the frozen backbone."""
    backbone = network.backbone
    frozen = network.frozen
    scores = Optimiser(network, [each.scores for each in lessons], [each.moments for each in lessons])
    sums = {job: Sum(network, each.composition) for job, each in enumerate(lessons) if each.composition}
    offered = network.offered([each.offered for each in lessons])
    seen, norms = [], []
    for minibatch in minibatches(network, [each.batch for each in lessons], _cut(lessons, hyper)):
        # Eq. 1: a composed job's mask is a weighted sum of its own scores and other masks.
        masks = scores.parameters.clone() if sums else scores.parameters
        for job, each in sums.items():
            masks[job, : backbone.size] = each.forward(scores.parameters[job])

        weights = network.gates(masks).mul_(frozen)
        gradients, terms = differentiate(network, weights, minibatch, offered, hyper)
        # The gradient passes straight through the gates, so a weight that is off can come on again.
        gradients.mul_(frozen)

        others = {job: each.backward(gradients[job, : backbone.size]) for job, each in sums.items()}
        norm = torch.linalg.vector_norm(gradients, dim=1, keepdim=True)
        for job, other in others.items():
            norm[job] = (norm[job].square() + other).sqrt()
        scales = clipping(norm, hyper)
        scores.step(gradients.mul_(scales), hyper)
        for job, each in sums.items():
            each.logits.step(each.gradient * scales[job], hyper)
        seen.append(terms)
        norms.append(norm)

    for optimiser in (scores, *(each.logits for each in sums.values())):
        optimiser.save()
    by_job = torch.cat([diagnostics(seen, hyper), torch.cat(norms, dim=1).mean(dim=1, keepdim=True)], dim=1)
    return [Diagnostics(*row) for row in by_job.tolist()]


def differentiate(
    network: MaskedNetwork,
    weights: Tensor,
    minibatch: Minibatch,
    offered: Tensor | None,
    hyper: Hyperparameters,
) -> tuple[Tensor, Terms]:
    """The gradient of PPO's loss (Schulman et al., 2017, Eq. 9).

    loss = −mean(min(r A, clip(r) A)) + value_weight × mean((V − R)²) − entropy × mean(H), where r is an
    action's probability now over that in the rollout.
    """
    with torch.enable_grad():
        weights = weights.detach().requires_grad_()
        policies, values = network(network.layers(weights), minibatch.observations, offered)
        choices = network.backbone.choices
        log_probabilities, entropies = (categorical if choices else gaussian)(policies, minibatch.actions)
        log_ratios = log_probabilities - minibatch.log_probabilities
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - hyper.clip, 1 + hyper.clip)
        objectives = torch.minimum(ratios * minibatch.advantages, clipped * minibatch.advantages)
        squared_errors = (values - minibatch.returns).square()
        losses = hyper.value_weight * squared_errors - objectives
        if hyper.entropy:
            losses = losses - hyper.entropy * entropies
        (gradients,) = torch.autograd.grad((losses * minibatch.shares).sum(), weights)
    terms = objectives, squared_errors, entropies, log_ratios, minibatch.shares
    return gradients, Terms(*(each.detach() for each in terms))


def diagnostics(seen: Sequence[Terms], hyper: Hyperparameters) -> Tensor:
    """Each job's `Diagnostics` but for the norm, as means over the minibatches."""
    terms = Terms(*(torch.cat(parts, dim=1) for parts in zip(*seen, strict=True)))
    ratios = terms.log_ratios.exp()
    is_clipped = ratios != ratios.clamp(1 - hyper.clip, 1 + hyper.clip)
    figures = (
        -terms.objectives,
        terms.squared_errors,
        terms.entropies,
        ratios - 1 - terms.log_ratios,
        is_clipped,
    )
    return torch.stack([(each * terms.shares).sum(dim=1) for each in figures], dim=1) / len(seen)


def categorical(policies: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probabilities and entropies of independent choices. `options` index the policy's last axis."""
    return policies.gather(2, options).sum(dim=2), -(policies.exp() * policies).sum(dim=2)


def gaussian(policies: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probabilities and entropies of independent normal numbers."""
    means, log_deviations = policies.chunk(2, dim=2)
    normaliser = log_deviations.sum(dim=2) + actions.shape[2] * LOG_ROOT_TWO_PI
    distances = ((actions - means) * log_deviations.neg().exp()).square().sum(dim=2)
    return -0.5 * distances - normaliser, normaliser + actions.shape[2] / 2


def clipping(norms: Tensor, hyper: Hyperparameters) -> Tensor:
    """The factor that limits each gradient's norm."""
    return (hyper.gradient_clip / (norms + CLIP_EPSILON)).clamp_(max=1.0)


class Optimiser:
    """RMSprop or Adam for a stack, in which each job has its own count of steps and keeps plain arrays."""

    def __init__(
        self, network: MaskedNetwork, arrays: Sequence[np.ndarray], moments: Sequence[Moments]
    ) -> None:
        self._network, self._arrays, self._moments = network, arrays, moments
        self.parameters = network.stacked(arrays)
        self._squares = network.stacked([each.squares for each in moments])
        means = [each.means for each in moments if each.means is not None]
        self._means = network.stacked(means) if means else None
        self._steps = [network.tensor(np.array(each.steps, np.float32)) for each in moments]
        self._taken = 0
        self._rows = [
            list(each) for each in (self.parameters, self._means, self._squares) if each is not None
        ]

    def step(self, gradients: Tensor, hyper: Hyperparameters) -> None:
        self._taken += 1
        if self._means is None:
            self._squares.mul_(RMS_DECAY).addcmul_(gradients, gradients, value=1 - RMS_DECAY)
            roots = self._squares.sqrt().add_(RMS_EPSILON)
            self.parameters.addcdiv_(gradients, roots, value=-hyper.learning_rate)
        else:
            parameters, means, squares = self._rows
            adam(
                parameters, list(gradients), means, squares, [], self._steps, lr=hyper.learning_rate, **_ADAM
            )

    def save(self) -> None:
        for job, (array, moments) in enumerate(zip(self._arrays, self._moments, strict=True)):
            array[:] = self.parameters[job, : len(array)].cpu().numpy()
            moments.squares[:] = self._squares[job, : len(array)].cpu().numpy()
            if self._means is not None:
                # An idle weight's mean would decay into denormal numbers, which are slow on many processors.
                means = self._means[job, : len(array)].cpu().numpy()
                moments.means = np.where(np.abs(means) < _NEGLIGIBLE, np.float32(0), means)
            moments.steps += self._taken


class Sum:
    """One job's Eq. 1: each layer is a softmax-weighted sum of the job's own scores and other masks."""

    def __init__(self, network: MaskedNetwork, composition: Composition) -> None:
        self._spans, self._shape = network.backbone.spans, composition.logits.shape
        self._sources = network.tensor(np.stack([composition.own, *composition.others]))
        self.logits = Optimiser(network, [composition.logits.ravel()], [composition.optimisers[1]])
        self.gradient = torch.zeros_like(self.logits.parameters)

    def forward(self, own: Tensor) -> Tensor:
        self._sources[0] = own[: self._sources.shape[1]]
        self._shares = self._by_layer(self.logits.parameters).softmax(dim=1)
        layers = zip(self._shares, self._spans, strict=True)
        return torch.cat([shares @ self._sources[:, span] for shares, span in layers])

    def backward(self, gradient: Tensor) -> Tensor:
        """Turns the sum's gradient into that of the own scores, and gives the squared norm of the logits'."""
        shares = self._shares
        slopes = torch.stack([self._sources[:, span] @ gradient[span] for span in self._spans])
        self._by_layer(self.gradient)[:] = shares * (slopes - (shares * slopes).sum(dim=1, keepdim=True))
        for share, span in zip(shares[:, 0], self._spans, strict=True):
            gradient[span] *= share
        return self.gradient.square().sum()

    def _by_layer(self, padded: Tensor) -> Tensor:
        return padded[0, : self._shape[0] * self._shape[1]].view(self._shape)


def minibatches(
    network: MaskedNetwork, batches: Sequence[Batch], cuts: Sequence[np.ndarray]
) -> Iterator[Minibatch]:
    """One for each of the `cuts`, which are (jobs, steps) numbers of steps in the jobs' own batches."""
    firsts = np.cumsum([0, *(len(batch.observations) for batch in batches[:-1])])
    observations = network.tensor(np.concatenate([batch.observations for batch in batches]))
    shown = np.concatenate([batch.shown + first for batch, first in zip(batches, firsts, strict=True)])
    actions = np.concatenate([batch.actions.reshape(len(batch.shown), -1) for batch in batches])
    if choices := network.backbone.choices:
        actions = actions + np.cumsum([0, *choices[:-1]])
    targets = np.concatenate([batch[3:] for batch in batches], axis=1).astype(np.float32)
    jobs = len(batches)
    rows, taken, columns = map(network.tensor, (shown, actions, targets))
    starts = np.arange(jobs)[:, None] * len(batches[0].shown)
    shares = {count: _shares(network, jobs, count) for count in {steps.shape[1] for steps in cuts}}
    for steps in cuts:
        count = steps.shape[1]
        chosen = network.tensor((steps[:, np.arange(padded(count)) % count] + starts).ravel())
        log_probabilities, advantages, returns = columns.index_select(1, chosen).view(3, jobs, -1).unbind()
        yield Minibatch(
            observations.index_select(0, rows.index_select(0, chosen)).view(jobs, padded(count), -1),
            taken.index_select(0, chosen).view(jobs, padded(count), -1),
            log_probabilities,
            advantages,
            returns,
            shares[count],
        )


def _shares(network: MaskedNetwork, jobs: int, count: int) -> Tensor:
    return network.tensor((np.arange(padded(count)) < count).astype(np.float32) / count).expand(jobs, -1)


def _cut(lessons: Sequence[Lesson], hyper: Hyperparameters) -> list[np.ndarray]:
    orders = np.stack([each.orders for each in lessons], axis=1)
    return [order[:, first:last] for order in orders for first, last in pairwise(hyper.cuts(order.shape[1]))]
