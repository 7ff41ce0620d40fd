"""The Fisher information of a policy, for any network."""

import numpy as np
import torch
from torch import Tensor
from torch.autograd.functional import jacobian

from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.ppo.batch import Batch
from l2d2c_sim.learning.pytorch.network import MaskedNetwork, TorchPolicy

_MOST_SLOPES = 2**22  # in memory at once


def fisher_diagonal(
    backbone: Backbone, weights: np.ndarray, batch: Batch, offered: np.ndarray | None = None
) -> np.ndarray:
    """The mean over the batch's steps of (∂ log π(a) / ∂ weight)², in exact expectation over all actions.

    That is a weighted sum of the squared slopes of a policy's numbers. An option's log-probability weighs its
    probability, a Gaussian's mean 1 / deviation², and the log of its deviation 2.
    """
    torch.set_num_threads(1)
    policy = TorchPolicy(MaskedNetwork(backbone), weights, offered)
    network, (rows, counts) = policy.network, np.unique(batch.shown, return_counts=True)
    # Not every operation of a user's module can be vectorised, so its rows are taken one at a time.
    is_users = ":" in backbone.settings.network

    def weighted_squares(row: Tensor) -> Tensor:
        def numbers(flat: Tensor) -> Tensor:
            return network(network.layers(flat[None]), row[None, None], policy.offered)[0][0, 0]

        flat = policy.weights[0]
        own = numbers(flat)
        slopes = jacobian(numbers, flat) if is_users else torch.func.jacrev(numbers)(flat)
        precisions = (-2 * own.chunk(2)[-1]).exp()
        shares = own.exp() if backbone.choices else torch.cat([precisions, torch.full_like(precisions, 2)])
        squares: Tensor = shares @ slopes.square()
        return squares

    total = torch.zeros(backbone.size)
    size = max(1, _MOST_SLOPES // (backbone.size * backbone.spaces.policy_size))
    observations = network.tensor(batch.observations[rows]).split(size)
    frequencies = network.tensor((counts / counts.sum()).astype(np.float32)).split(size)
    for seen, frequency in zip(observations, frequencies, strict=True):
        if is_users:
            total += frequency @ torch.stack([weighted_squares(row) for row in seen])
        else:
            total += frequency @ torch.func.vmap(weighted_squares)(seen)
    return total.numpy()
