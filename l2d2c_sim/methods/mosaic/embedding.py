"""A task as a vector, made from what an agent has seen, done and earned in it."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from l2d2c_sim.seam import Rollout

RECENT_STEPS, SAMPLES, REFERENCE_POINTS = 150, 128, 50


def draw_samples(rollout: Rollout, choices: int, seed: int) -> np.ndarray:
    """A row holds the standardised observation, the action (one-hot among `choices`), and the reward."""
    envs, steps = rollout.rewards.shape
    recent = np.random.default_rng(seed).integers(max(0, envs * steps - RECENT_STEPS), envs * steps, SAMPLES)
    step, env = np.divmod(recent, envs)
    seen, actions = rollout.observations[env, step].astype(np.float64), rollout.actions[env, step]
    seen = (seen - seen.mean()) / (seen.std() or 1.0)
    is_one_choice = actions.ndim == 1 and actions.dtype.kind == "i"
    return np.column_stack(
        [seen, np.eye(choices)[actions] if is_one_choice else actions, rollout.rewards[env, step]]
    )


@cache
def transport_solver() -> Callable[..., Any]:
    """Give exact optimal transport at squared Euclidean cost. Its libraries take a second to import."""
    os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")  # This spares the import of torch.
    import ot
    from scipy.spatial.distance import cdist

    return lambda masses, others, points, targets: ot.emd(
        masses, others, cdist(points, targets, "sqeuclidean")
    )


def wasserstein(samples: np.ndarray, seed: int) -> np.ndarray:
    """List how the optimal transport to the samples moves each point of a reference that all agents share."""
    reference = _reference(seed, samples.shape[1])
    masses = (np.full(count, 1 / count) for count in (REFERENCE_POINTS, len(samples)))
    transport = transport_solver()(*masses, reference, samples)
    points, moved = transport.nonzero()  # An optimal plan has few entries, and they come by point.
    firsts = np.searchsorted(points, np.arange(REFERENCE_POINTS))
    means = REFERENCE_POINTS * np.add.reduceat(transport[points, moved, None] * samples[moved], firsts)
    return np.ravel((means - reference) / np.sqrt(REFERENCE_POINTS))


def cosine(one: np.ndarray, other: np.ndarray) -> float:
    """Give −1 if either is no embedding of these tasks, since one may come from a peer."""
    if one.shape != other.shape or not np.isfinite(other).all():
        return -1.0
    one, other = one.astype(np.float64), other.astype(np.float64)
    lengths = np.sqrt((one * one).sum() * (other * other).sum())
    return float(np.clip((one * other).sum() / lengths, -1, 1)) if lengths else -1.0


@lru_cache(maxsize=2)
def _reference(seed: int, width: int) -> np.ndarray:
    return np.random.default_rng(seed).random((REFERENCE_POINTS, width))
