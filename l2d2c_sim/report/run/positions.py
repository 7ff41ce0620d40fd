"""Where a topology's nodes are drawn."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd


def on_circle(count: int) -> np.ndarray:
    angles = 2 * math.pi * np.arange(count) / count
    return np.column_stack([np.sin(angles), np.cos(angles)])


def by_hops(count: int, links: Sequence[tuple[int, int]]) -> np.ndarray:
    """Distances in the drawing follow those in the graph. It has no randomness."""
    if count < 3 or not links:
        return on_circle(count)
    import networkx as nx

    graph = nx.empty_graph(count)
    graph.add_edges_from(links)
    hops = nx.floyd_warshall_numpy(graph)
    apart = np.isinf(hops)
    hops[apart] = hops[~apart].max() + 1
    start = dict(enumerate(on_circle(count) * hops.max() / 2))
    places = nx.kamada_kawai_layout(graph, dict(enumerate(dict(enumerate(row)) for row in hops)), start)
    points = np.array([places[node] for node in range(count)])
    if np.ptp(points[:, 1]) > 1.2 * np.ptp(points[:, 0]):  # figures are wider than high
        points = points[:, ::-1]
    return points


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
