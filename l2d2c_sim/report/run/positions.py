"""Where a topology's nodes are drawn."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

_ROUNDS = 300


def on_circle(count: int) -> np.ndarray:
    angles = 2 * math.pi * np.arange(count) / count
    return np.column_stack([np.sin(angles), np.cos(angles)])


def by_hops(count: int, links: Sequence[tuple[int, int]]) -> np.ndarray:
    """Distances in the drawing follow those in the graph. It has no randomness."""
    if count < 3 or not links:
        return on_circle(count)
    hops = np.where(np.eye(count), 0, np.inf)
    one, other = np.array(links).T
    hops[one, other] = hops[other, one] = one != other
    for via in range(count):  # This is Floyd and Warshall's algorithm.
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    apart = np.isinf(hops)
    hops[apart] = hops[~apart].max() + 1
    points = _least_stress(hops)
    if np.ptp(points[:, 1]) > 1.2 * np.ptp(points[:, 0]):  # figures are wider than high
        points = points[:, ::-1]
    return points


def _least_stress(wanted: np.ndarray) -> np.ndarray:
    """Minimise Kamada and Kawai's stress by majorisation (Gansner et al., 2004).

    NetworkX's layout has the same aim, but takes a second, which would be a third of a large report's time.
    """
    weights = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1)  # The 1 pins the centre.
    points, pulls = on_circle(len(wanted)) @ [1, 1j], weights * wanted
    for _ in range(_ROUNDS):
        gaps = points[:, None] - points
        moves = (gaps * (pulls / np.maximum(np.abs(gaps), 1e-9))).sum(axis=1)
        points = (inverse * moves).sum(axis=1)
    return np.asarray(np.column_stack([points.real, points.imag]) / np.abs(points).max())


def on_map(nodes: pd.DataFrame, links: Sequence[tuple[int, int]]) -> np.ndarray:
    """A node without coordinates goes to the middle of its placed neighbours, or else of all nodes, and
    then a little aside: with one neighbour it would hide that one."""
    points = nodes[["longitude", "latitude"]].to_numpy(float, copy=True)
    one, other = np.array([*links, *(link[::-1] for link in links)], int).reshape(-1, 2).T
    guessed = np.isnan(points).any(axis=1)
    while True:
        unplaced = np.isnan(points).any(axis=1)
        helps = unplaced[one] & ~unplaced[other]
        if not helps.any():
            points[unplaced] = points[~unplaced].mean(axis=0)
            points[guessed] += on_circle(int(guessed.sum())) * np.ptp(points, axis=0).max() / 25
            return np.asarray(points)
        middles = pd.DataFrame(points[other[helps]]).groupby(one[helps]).mean()
        points[middles.index] = middles.to_numpy()
