"""Mask-PPO's update as autograd states it. This is the definition that the fused engine must match."""

import os
from itertools import pairwise

import numpy as np
import torch

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.engine import RMS_DECAY, RMS_EPSILON, Batch, Diagnostics, Rules


class TorchEngine:
    def __init__(self, backbone: Backbone, rules: Rules, device: str) -> None:
        if device == "cuda":
            if not torch.cuda.is_available():
                raise BadInput("device cuda: PyTorch finds no CUDA device here. Use device cpu or auto.")
            # cuBLAS repeats its results only with a fixed workspace.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        self.rules = rules
        self.device = torch.device(device)
        self.weights = [self.tensor(layer) for layer in backbone.layers(backbone.weights()).values()]
        self._backbone = backbone

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self.device)

    def network(self, scores: np.ndarray) -> "TorchNetwork":
        # Sums split over threads round differently. OpenMP keeps this setting for each calling thread.
        torch.set_num_threads(1)
        layers = self._backbone.layers(scores).values()
        return TorchNetwork(self, [self.tensor(layer).requires_grad_() for layer in layers])

    def optimiser(self) -> list[torch.Tensor]:
        """The running mean of each score's squared gradient."""
        return [torch.zeros_like(layer) for layer in self.weights]


class TorchNetwork:
    def __init__(self, engine: TorchEngine, scores: list[torch.Tensor]) -> None:
        self._engine = engine
        self._scores = scores

    def _forward(self, signal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # The bracket is exactly 0 or 1 going forward, and passes the gradient straight through going back.
        *hidden, policy, value = (
            weights * ((scores > 0) + (scores - scores.detach()))
            for weights, scores in zip(self._engine.weights, self._scores, strict=True)
        )
        for layer in hidden:
            signal = torch.relu(signal @ layer.T)
        return torch.log_softmax(signal @ policy.T, dim=1), (signal @ value.T).squeeze(1)

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.no_grad():
            log_policy, values = self._forward(self._engine.tensor(observations))
        return log_policy.cpu().numpy(), values.cpu().numpy()

    def update(self, batch: Batch, orders: np.ndarray, optimiser: list[torch.Tensor]) -> Diagnostics:
        rules, tensor = self._engine.rules, self._engine.tensor
        observations = tensor(batch.observations[batch.shown])
        actions, before = tensor(batch.actions), tensor(batch.log_probabilities)
        advantages, returns = tensor(batch.advantages), tensor(batch.returns)
        cuts = [index * orders.shape[1] // rules.minibatches for index in range(rules.minibatches + 1)]
        measured = []
        for steps in (order[first:last] for order in tensor(orders) for first, last in pairwise(cuts)):
            log_policy, values = self._forward(observations[steps])
            log_ratio = log_policy.gather(1, actions[steps, None]).squeeze(1) - before[steps]
            ratio = log_ratio.exp()
            clipped = ratio.clamp(1 - rules.clip, 1 + rules.clip)

            policy_loss = -torch.minimum(ratio * advantages[steps], clipped * advantages[steps]).mean()
            value_loss = (values - returns[steps]).square().mean()
            entropy = -(log_policy.exp() * log_policy).sum(dim=1).mean()
            (policy_loss - rules.entropy * entropy + rules.value_weight * value_loss).backward()

            with torch.no_grad():
                norm = torch.nn.utils.clip_grad_norm_(self._scores, rules.gradient_clip)
                self._step(optimiser)
                approx_kl = (ratio - 1 - log_ratio).mean()
                clip_fraction = (ratio != clipped).float().mean()
                row = [policy_loss, value_loss, entropy, approx_kl, clip_fraction, norm]
                measured.append(torch.stack(row))
        return Diagnostics(*torch.stack(measured).double().mean(dim=0).tolist())

    def _step(self, mean_squares: list[torch.Tensor]) -> None:
        """torch.optim.RMSprop's step, with a state that is not tied to one mask's tensors."""
        for scores, mean_square in zip(self._scores, mean_squares, strict=True):
            gradient, scores.grad = scores.grad, None
            assert gradient is not None
            mean_square.mul_(RMS_DECAY).addcmul_(gradient, gradient, value=1 - RMS_DECAY)
            root = mean_square.sqrt().add_(RMS_EPSILON)
            scores.addcdiv_(gradient, root, value=-self._engine.rules.learning_rate)

    def scores(self) -> np.ndarray:
        return np.concatenate([layer.detach().cpu().numpy().ravel() for layer in self._scores])
