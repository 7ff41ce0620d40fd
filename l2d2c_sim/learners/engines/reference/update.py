"""The definition of the update. Every tensor's first axis is the job, and no job reads another's numbers."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from l2d2c_sim.learners.backbone import Backbone
from l2d2c_sim.learners.ppo.batch import CLIP_EPSILON, RMS_DECAY, RMS_EPSILON, Rules


class Samples(NamedTuple):
    """By job and step."""

    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor  # of the action, when it was taken
    advantages: Tensor
    returns: Tensor


class Definition:
    """Nothing here reads a number back, so a GPU is never waited for."""

    def __init__(self, backbone: Backbone, rules: Rules, device: torch.device) -> None:
        self._rules, self._shapes = rules, backbone.shapes
        self._sizes = [outputs * inputs for outputs, inputs in backbone.shapes]
        self._weights = torch.tensor(backbone.weights(), device=device)
        self._actions = torch.arange(backbone.shapes[-2][0], device=device)

    def predict(self, scores: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log-probability, and the value."""
        # The bracket is exactly 0 or 1 going forward, and passes the gradient straight through going back.
        masked = self._weights * ((scores > 0) + (scores - scores.detach()))
        layers = zip(masked.split(self._sizes, dim=1), self._shapes, strict=True)
        *hidden, policy, value = (layer.unflatten(1, shape).contiguous().mT for layer, shape in layers)
        for layer in hidden:
            signal = torch.relu(signal @ layer)
        return torch.log_softmax(signal @ policy, dim=2), (signal * value.mT).sum(dim=2)

    def loss(self, scores: Tensor, samples: Samples) -> tuple[Tensor, list[Tensor]]:
        """Each job's loss, and its diagnostics but for the gradient's norm."""
        rules, (observations, actions, before, advantages, returns) = self._rules, samples
        log_policy, values = self.predict(scores, observations)
        # Not a gather, whose backward pass repeats on a GPU only at the price of a sort.
        log_ratio = (log_policy * (actions[..., None] == self._actions)).sum(dim=2) - before
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - rules.clip, 1 + rules.clip)

        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean(dim=1)
        value_loss = (values - returns).square().mean(dim=1)
        entropy = -(log_policy.exp() * log_policy).sum(dim=2).mean(dim=1)
        approx_kl = (ratio - 1 - log_ratio).mean(dim=1)
        clip_fraction = (ratio != clipped).float().mean(dim=1)
        loss = policy_loss - rules.entropy * entropy + rules.value_weight * value_loss
        return loss, [policy_loss, value_loss, entropy, approx_kl, clip_fraction]

    def compose(self, own: Tensor, logits: Tensor, others: Tensor) -> Tensor:
        """Eq. 1. `others` is by job, source and score; `logits` by job, then layer and source."""
        weights = logits.unflatten(1, (len(self._sizes), -1)).softmax(dim=2)
        layers = torch.cat([own[:, None], others], dim=1).split(self._sizes, dim=2)
        return torch.cat(
            [(weights[:, at, :, None] * layer).sum(dim=1) for at, layer in enumerate(layers)], dim=1
        )

    def update(
        self,
        parameters: list[Tensor],
        squares: list[Tensor],
        samples: Samples,
        orders: Tensor,
        others: Tensor | None = None,
    ) -> Tensor:
        """Changes `parameters` and `squares` in place, and gives each job's diagnostics.

        The parameters are the scores alone, or with `others`, Eq. 1's new mask and logits.
        """
        jobs, measured = torch.arange(len(orders), device=orders.device)[:, None], []
        for order in orders.unbind(dim=1):
            for first, last in pairwise(self._rules.cuts(order.shape[1])):
                leaves = [each.detach().requires_grad_() for each in parameters]
                scores = leaves[0] if others is None else self.compose(leaves[0], leaves[1], others)
                loss, diagnostics = self.loss(
                    scores, Samples(*(each[jobs, order[:, first:last]] for each in samples))
                )
                norm = self.step(parameters, squares, torch.autograd.grad(loss.sum(), leaves))
                measured.append(torch.stack([*diagnostics, norm], dim=1).detach())
        return torch.stack(measured, dim=2).double().mean(dim=2)

    def step(self, parameters: list[Tensor], squares: list[Tensor], gradients: tuple[Tensor, ...]) -> Tensor:
        """clip_grad_norm_ and RMSprop's step, for each job apart. Gives the norms before clipping."""
        norm = torch.stack([gradient.square().sum(dim=1) for gradient in gradients], dim=1).sum(dim=1).sqrt()
        scale = (self._rules.gradient_clip / (norm + CLIP_EPSILON)).clamp(max=1)[:, None]
        for own, mean_square, gradient in zip(parameters, squares, gradients, strict=True):
            gradient = gradient * scale
            mean_square.mul_(RMS_DECAY).addcmul_(gradient, gradient, value=1 - RMS_DECAY)
            own.addcdiv_(gradient, mean_square.sqrt().add_(RMS_EPSILON), value=-self._rules.learning_rate)
        return norm
