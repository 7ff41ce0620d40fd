"""What a rollout teaches, and how well it went."""

import numpy as np

from l2d2c_sim.learning.compiled import kernel
from l2d2c_sim.learning.ppo.batch import NORMALISING_EPSILON, Batch
from l2d2c_sim.learning.ppo.rollout import TableActor, Trace


def make_batch(
    actor: TableActor, trace: Trace, discount: float, gae_lambda: float, value_target: str = "discounted"
) -> Batch:
    actor.consider(trace.entered)
    values, next_values = actor.values[trace.states], actor.values[trace.entered]
    advantages, returns = targets(
        trace.rewards, values, next_values, trace.terminated, trace.ended, discount, gae_lambda, value_target
    )
    states, actions = trace.states.ravel(), trace.actions.ravel()
    return Batch(
        observations=actor.table.observations,
        shown=actor.table.shows[states],
        actions=actions,
        log_probabilities=actor.log_probabilities[states, actions],
        advantages=normalised(advantages.ravel()),
        returns=returns.ravel(),
    )


def targets(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    discount: float,
    gae_lambda: float,
    value_target: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The advantages, and what the value head should have said: the discounted return, or the λ-return."""
    advantages, returns = advantages_and_returns(
        rewards, values, next_values, terminated, ended, discount, gae_lambda
    )
    return advantages, (advantages + values).astype(np.float32) if value_target == "gae" else returns


@kernel
def advantages_and_returns(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    discount: float,
    gae_lambda: float,
) -> tuple[np.ndarray, np.ndarray]:
    """GAE and discounted returns, by environment and step. `next_values` are taken before any reset."""
    envs, steps = rewards.shape
    advantages = np.empty((envs, steps), np.float64)
    returns = np.empty((envs, steps), np.float32)
    for env in range(envs):
        advantage = onwards = 0.0
        for step in range(steps - 1, -1, -1):
            # A truncated episode would have gone on, so its last state still has a value.
            next_value = 0.0 if terminated[env, step] else next_values[env, step]
            if ended[env, step] or step == steps - 1:
                advantage, onwards = 0.0, next_value
            td_error = rewards[env, step] + discount * next_value - values[env, step]
            advantage = td_error + discount * gae_lambda * advantage
            onwards = rewards[env, step] + discount * onwards
            advantages[env, step], returns[env, step] = advantage, onwards
    return advantages, returns


@kernel
def normalised(advantages: np.ndarray) -> np.ndarray:
    """Mean 0 and sample standard deviation 1, or all zero if they are all alike."""
    count = len(advantages)
    mean = squares = 0.0
    for advantage in advantages:
        mean += advantage
    mean /= count
    for advantage in advantages:
        squares += (advantage - mean) ** 2
    deviation = (squares / max(count - 1, 1)) ** 0.5 + NORMALISING_EPSILON
    result = np.empty(count, np.float32)
    for index in range(count):
        result[index] = (advantages[index] - mean) / deviation
    return result


@kernel
def performance(earned: np.ndarray, ended: np.ndarray, earlier: float) -> tuple[float, int]:
    """The mean over environments of their ended episodes' mean return, and the number of those episodes.

    An environment that ended none counts as `earlier`. Pooling all episodes would favour the short ones.
    """
    envs, steps = earned.shape
    total, episodes = 0.0, 0
    for env in range(envs):
        returns, count = 0.0, 0
        for step in range(steps):
            if ended[env, step]:
                returns += earned[env, step]
                count += 1
        total += returns / count if count else earlier
        episodes += count
    return (total / envs if episodes else earlier), episodes
