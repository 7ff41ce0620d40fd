"""Policy distillation (Rusu et al., 2016): a student's mask learns to act as a teacher does.

Only the teacher's answers are needed, so the two may differ in every way and be trained by any engine.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.pytorch.network import MaskedNetwork

UPDATES = 300  # These follow each rollout, unless the student matches sooner.
MINIBATCH = 256
# A score's first steps are this part of the range in which it was drawn, so the rate suits any width.
RATE = 0.05
VALUE_WEIGHT = 0.5
CLOSE_ENOUGH = 1e-3  # of the loss
_DECAYS, _EPSILON = (0.9, 0.99), 1e-8


class Examples(NamedTuple):
    """What the teacher says of some observations."""

    observations: np.ndarray
    policies: np.ndarray  # as in `Policy.predict`
    values: np.ndarray
    visits: np.ndarray  # This counts the steps that saw each.


def imitate(
    network: MaskedNetwork,
    scores: np.ndarray,
    examples: Examples,
    offered: np.ndarray | None,
    generator: np.random.Generator,
) -> np.ndarray:
    """Train these scores with Adam, at a rate that falls to 0 so that a binary mask stops flickering.

    loss = mean(KL(teacher ‖ student)) + VALUE_WEIGHT × mean((V − teacher's V)²) / max(1, mean(teacher's V²))
    """
    torch.set_num_threads(1)  # Sums that are split over threads round differently.
    backbone, has_actions = network.backbone, network.offered([offered])
    trained, frozen, reach = map(network.tensor, (scores, backbone.weights(), _reach(backbone)))
    observations, policies, values = map(network.tensor, examples[:3])
    shares = examples.visits / examples.visits.sum()
    value_weight = VALUE_WEIGHT / max(1.0, float(shares @ examples.values**2))
    divergence = categorical_kl if backbone.choices else gaussian_kl
    means, squares = torch.zeros_like(trained), torch.zeros_like(trained)
    for update in range(UPDATES):
        rows, weight_of_row = map(network.tensor, _minibatch(shares, generator))
        gates = network.gates(trained)
        with torch.enable_grad():
            weights = gates.mul_(frozen)[None].requires_grad_()
            own, own_values = network(network.layers(weights), observations[rows][None], has_actions)
            errors = (own_values[0] - values[rows]).square()
            loss = (divergence(policies[rows], own[0]) + value_weight * errors) @ weight_of_row
            if loss < CLOSE_ENOUGH:
                break
            # As in PPO, the gradient passes straight through the gates.
            gradient = torch.autograd.grad(loss, weights)[0][0].mul_(frozen)
        means.lerp_(gradient, 1 - _DECAYS[0])
        squares.mul_(_DECAYS[1]).addcmul_(gradient, gradient, value=1 - _DECAYS[1])
        correction = (1 - _DECAYS[1] ** (update + 1)) ** 0.5 / (1 - _DECAYS[0] ** (update + 1))
        rate = RATE * (1 - update / UPDATES) * correction
        trained.addcdiv_(means * reach, squares.sqrt().add_(_EPSILON), value=-rate)
    return trained.numpy()


def categorical_kl(teacher: Tensor, student: Tensor) -> Tensor:
    """Σ p (log p − log q), for rows of the log-probabilities of independent choices."""
    return (teacher.exp() * (teacher - student)).sum(dim=1)


def gaussian_kl(teacher: Tensor, student: Tensor) -> Tensor:
    """Σ log(t / s) + (s² + (m − n)²) / 2t² − ½, for the teacher's N(m, s²) and the student's N(n, t²)."""
    (means, log_deviations), (own_means, own_log_deviations) = teacher.chunk(2, 1), student.chunk(2, 1)
    log_ratios = log_deviations - own_log_deviations
    distances = (means - own_means) * own_log_deviations.neg().exp()
    return (((2 * log_ratios).exp() + distances.square() - 1) / 2 - log_ratios).sum(dim=1)


def _reach(backbone: Backbone) -> np.ndarray:
    """A continuous mask's policy head lies on tiny weights, so its scores must take longer steps."""
    if backbone.is_binary:
        return backbone.initial_range
    magnitudes = np.abs(backbone.weights())
    magnitudes[backbone.free] = magnitudes.max()
    return np.asarray(backbone.initial_range * magnitudes.max() / magnitudes)


def _minibatch(shares: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Give some rows and their weights in a mean. A task with few states is learnt whole."""
    if len(shares) <= MINIBATCH:
        return np.arange(len(shares)), shares.astype(np.float32)
    return generator.choice(len(shares), MINIBATCH, p=shares), np.full(MINIBATCH, 1 / MINIBATCH, np.float32)
