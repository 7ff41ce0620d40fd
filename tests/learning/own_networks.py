"""Networks as users bring them, sound and faulty."""

import numpy as np
import torch
from torch import nn


def convolutional(space):
    return nn.Sequential(nn.Conv2d(space.shape[0], 3, 4, 2), nn.GroupNorm(1, 3), nn.GELU(), nn.Flatten())


def flat(space):
    return nn.Sequential(nn.Flatten(), nn.Linear(np.prod(space.shape), 24), nn.ReLU(inplace=True))


def batch_norm(space):
    return nn.Sequential(flat(space), nn.BatchNorm1d(24))


def batch_statistics(space):
    return nn.Sequential(flat(space), nn.BatchNorm1d(24, track_running_stats=False))


def dropout(space):
    return nn.Sequential(flat(space), nn.Dropout(0.1))


def unflattened(space):
    return nn.Conv2d(1, 3, 3)


def wrong_channels(space):
    return nn.Sequential(nn.Conv2d(4, 3, 3), nn.Flatten())


def no_module(space):
    return len


def unseeded(space):
    layers = flat(space)
    layers[1].bias.copy_(torch.from_numpy(np.random.default_rng().random(24)))
    return layers


class Scanning(nn.Module):
    """It reads a picture row by row, and its last two layers share their weights."""

    def __init__(self, space):
        super().__init__()
        self.rows = nn.GRU(space.shape[-1], 6, batch_first=True)
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight

    def forward(self, pictures):
        return self.second(self.first(self.rows(pictures[:, 0])[0][:, -1]).tanh())
