"""The torch engine: one iteration of mask-PPO as autograd states it, on any device.

This is the definition. The other engines are quicker, and are tested against it.
"""

import os
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Normal

from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.iteration import Iteration, Update
from l2d2c_sim.learning.ppo.batch import (
    LOG_DEVIATION_MIDDLE,
    LOG_DEVIATION_REACH,
    RMS_DECAY,
    RMS_EPSILON,
    Batch,
    Diagnostics,
    Rules,
)
from l2d2c_sim.learning.ppo.experience import Collector


class TorchNetwork:
    """The backbone under one mask."""

    def __init__(self, backbone: Backbone, weights: Tensor, scores: Tensor) -> None:
        # The bracket is exactly 0 or 1 going forward, and passes the gradient straight through going back.
        masked = weights * ((scores > 0) + (scores - scores.detach()))
        layers = zip(backbone.spans, backbone.shapes, strict=True)
        *self._hidden, self._policy, self._value = (masked[span].view(shape) for span, shape in layers)
        self._choices = list(backbone.choices)

    def forward(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """The policy, as in `Policy.predict`, and the value."""
        for layer in self._hidden:
            signal = torch.relu(signal @ layer.T)
        head, values = signal @ self._policy.T, signal @ self._value[0]
        if self._choices:
            parts = [logits.log_softmax(dim=1) for logits in head.split(self._choices, dim=1)]
        else:
            means, outputs = head.chunk(2, dim=1)
            parts = [
                means,
                LOG_DEVIATION_MIDDLE + LOG_DEVIATION_REACH * (outputs / LOG_DEVIATION_REACH).tanh(),
            ]
        return torch.cat(parts, dim=1), values

    def judge(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each step: the action's log-probability, the policy's entropy, and the value."""
        policy, values = self.forward(observations)
        actions = actions.view(len(observations), -1)
        # Without validation a diverged policy gets as far as the check that names the cause.
        if self._choices:
            parts = [
                Categorical(logits=each, validate_args=False) for each in policy.split(self._choices, dim=1)
            ]
            taken = [part.log_prob(action) for part, action in zip(parts, actions.T, strict=True)]
            return (
                torch.stack(taken).sum(dim=0),
                torch.stack([part.entropy() for part in parts]).sum(dim=0),
                values,
            )
        means, log_deviations = policy.chunk(2, dim=1)
        normal = Normal(means, log_deviations.exp(), validate_args=False)
        return normal.log_prob(actions).sum(dim=1), normal.entropy().sum(dim=1), values

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        policy, values = self.forward(torch.tensor(observations, device=self._policy.device))
        return policy.cpu().numpy(), values.cpu().numpy()


class Definition:
    """Mask-PPO's loss and update."""

    def __init__(self, backbone: Backbone, rules: Rules, device: str) -> None:
        self._backbone, self._rules, self._device = backbone, rules, device
        self._weights = self.tensor(backbone.weights())

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._device)

    def network(self, scores: Tensor) -> TorchNetwork:
        return TorchNetwork(self._backbone, self._weights, scores)

    def compose(self, own: Tensor, logits: Tensor, others: Tensor) -> Tensor:
        """Eq. 1. `others` has a row for each earlier mask, and `logits` lie by layer, then by source."""
        spans, sources = self._backbone.spans, torch.cat([own[None], others])
        shares = logits.view(len(spans), -1).softmax(dim=1)
        return torch.cat([share @ sources[:, span] for share, span in zip(shares, spans, strict=True)])

    def loss(self, scores: Tensor, batch: Batch, steps: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        """The loss on these steps, and their diagnostics but for the gradient's norm."""
        rules = self._rules
        observations = self.tensor(batch.observations[batch.shown[steps]])
        actions, before, advantages, returns = (self.tensor(column[steps]) for column in batch[2:])

        log_probabilities, entropies, values = self.network(scores).judge(observations, actions)
        log_ratio = log_probabilities - before
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - rules.clip, 1 + rules.clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = (values - returns).square().mean()
        entropy = entropies.mean()
        loss = policy_loss - rules.entropy * entropy + rules.value_weight * value_loss

        approx_kl = (ratio - 1 - log_ratio).mean()
        clip_fraction = (ratio != clipped).float().mean()
        return loss, [policy_loss, value_loss, entropy, approx_kl, clip_fraction]

    def update(
        self,
        parameters: Sequence[np.ndarray],
        mean_squares: Sequence[np.ndarray],
        batch: Batch,
        orders: np.ndarray,
        others: Sequence[np.ndarray] = (),
    ) -> Diagnostics:
        """Changes the parameters and RMSprop's mean squares in place. Each row of `orders` is an epoch.

        The parameters are the scores alone, or with `others`, Eq. 1's new mask and logits.
        """
        leaves = [self.tensor(each).requires_grad_() for each in parameters]
        squares = [self.tensor(each) for each in mean_squares]
        sources = self.tensor(np.stack(others)) if others else None
        measured = []
        for order in orders:
            for first, last in pairwise(self._rules.cuts(len(order))):
                scores = leaves[0] if sources is None else self.compose(leaves[0], leaves[1], sources)
                loss, diagnostics = self.loss(scores, batch, order[first:last])
                loss.backward()
                norm = torch.nn.utils.clip_grad_norm_(leaves, self._rules.gradient_clip)
                self.step(leaves, squares)
                measured.append(torch.stack([*diagnostics, norm]).detach())
        for array, tensor in zip([*parameters, *mean_squares], [*leaves, *squares], strict=True):
            array[:] = tensor.detach().cpu().numpy()
        return Diagnostics(*torch.stack(measured).double().mean(dim=0).tolist())

    @torch.no_grad()
    def step(self, leaves: Sequence[Tensor], squares: Sequence[Tensor]) -> None:
        """RMSprop. It is spelt out because its state outlives an update, and must be a plain array."""
        for leaf, mean_square in zip(leaves, squares, strict=True):
            gradient, leaf.grad = leaf.grad, None
            assert gradient is not None
            mean_square.mul_(RMS_DECAY).addcmul_(gradient, gradient, value=1 - RMS_DECAY)
            leaf.addcdiv_(gradient, mean_square.sqrt() + RMS_EPSILON, value=-self._rules.learning_rate)


class TorchTrainer:
    """Mask-PPO's iterations by the definition, one job after another."""

    def __init__(self, backbone: Backbone, collector: Collector, device: str) -> None:
        if device == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it cuBLAS does not repeat
            torch.use_deterministic_algorithms(True)
        self._size, self._collector = backbone.size, collector
        self._definition = Definition(backbone, Rules.of(collector.settings), device)

    def optimiser(self, mean_squares: np.ndarray | None = None) -> np.ndarray:
        return np.zeros(self._size, np.float32) if mean_squares is None else mean_squares.copy()

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        torch.set_num_threads(1)  # sums split over threads round differently; each thread has this setting
        torch.set_float32_matmul_precision("highest")  # a user's code may have allowed TF32
        return [self._iterate(iteration) for iteration in iterations]

    def _iterate(self, iteration: Iteration) -> Update:
        _, task, scores, earlier, state, generator, keep_rollout = iteration
        definition, composition = self._definition, state.composition
        network = definition.network(definition.tensor(scores))
        seen = self._collector.collect(network, task, state.episodes, earlier, generator)
        orders = self._collector.orders(generator)
        if composition:
            diagnostics = definition.update(
                composition.parameters, composition.squares, seen.batch, orders, composition.others
            )
            scores = composition.scores()
        else:
            scores = scores.copy()
            diagnostics = definition.update([scores], [state.optimiser], seen.batch, orders)
        rollout = seen.trajectory().rollout() if keep_rollout else None
        return Update(scores, seen.performance, seen.episodes, diagnostics, rollout)
