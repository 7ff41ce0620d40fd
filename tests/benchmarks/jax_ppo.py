"""The fastest kind of peer: PPO with its environment, rollout and update compiled as one JAX function.

It trains weights, as Stable-Baselines3 does, and steps a task's table. Run alone, it prints a learning curve.
"""

from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from l2d2c_sim.learning.ppo.batch import CLIP_EPSILON, NORMALISING_EPSILON, RMS_DECAY, RMS_EPSILON


def heads(weights, observations):
    """The log-probabilities of the actions, and the value."""
    for layer in weights[:-1]:
        observations = jax.nn.relu(observations @ layer)
    outputs = observations @ weights[-1]
    return jax.nn.log_softmax(outputs[:, :-1]), outputs[:, -1]


def compiled_ppo(settings, suite) -> Callable[[int, int], list[float]]:
    """Gives a function that trains a task from scratch, and returns each iteration's mean return."""
    envs, steps = settings.envs, settings.steps_per_iteration

    def roll_out(weights, table, states, key):
        images, start, threshold, entered, reward, terminated = table

        def step(states, key):
            for_action, for_outcome = jax.random.split(key)
            policies, values = heads(weights, images[states])
            actions = jax.random.categorical(for_action, policies)
            draws = jax.random.uniform(for_outcome, (envs, 1))
            move = states, actions, (draws >= threshold[states, actions]).sum(axis=1)
            taken = (
                states,
                actions,
                policies[jnp.arange(envs), actions],
                values,
                reward[move],
                terminated[move],
            )
            return jnp.where(terminated[move], start, entered[move]), taken

        return jax.lax.scan(step, states, jax.random.split(key, settings.rollout))

    def look_back(later, now):
        (advantage, onwards, next_value), (value, reward, ended) = later, now
        discount = settings.discount * ~ended
        advantage = reward + discount * (next_value + settings.gae_lambda * advantage) - value
        onwards = reward + discount * onwards
        return (advantage, onwards, value), (advantage, onwards)

    def loss(weights, observations, actions, before, advantages, returns):
        policies, values = heads(weights, observations)
        ratios = jnp.exp(policies[jnp.arange(len(actions)), actions] - before)
        clipped = ratios.clip(1 - settings.clip, 1 + settings.clip)
        objective = jnp.minimum(ratios * advantages, clipped * advantages)
        entropy = -(jnp.exp(policies) * policies).sum(axis=1)
        return (
            settings.value_weight * (values - returns) ** 2 - objective - settings.entropy * entropy
        ).mean()

    def descend(learner, minibatch):
        weights, squares = learner
        slopes = jax.grad(loss)(weights, *minibatch)
        norm = jnp.sqrt(sum((slope**2).sum() for slope in slopes))
        slopes = [slope * jnp.minimum(1, settings.gradient_clip / (norm + CLIP_EPSILON)) for slope in slopes]
        squares = jax.tree.map(
            lambda old, slope: RMS_DECAY * old + (1 - RMS_DECAY) * slope**2, squares, slopes
        )
        moves = jax.tree.map(lambda slope, square: slope / (jnp.sqrt(square) + RMS_EPSILON), slopes, squares)
        return (
            jax.tree.map(lambda old, move: old - settings.learning_rate * move, weights, moves),
            squares,
        ), None

    @jax.jit
    def iterate(learner, states, key, table):
        key, for_rollout, for_order = jax.random.split(key, 3)
        states, (seen, actions, before, values, rewards, ended) = roll_out(
            learner[0], table, states, for_rollout
        )
        last = heads(learner[0], table[0][states])[1]
        _, (advantages, returns) = jax.lax.scan(
            look_back, (jnp.zeros(envs), last, last), (values, rewards, ended), reverse=True
        )
        advantages = (advantages - advantages.mean()) / (advantages.std() + NORMALISING_EPSILON)
        orders = [
            jax.random.permutation(each, steps) for each in jax.random.split(for_order, settings.epochs)
        ]
        order = jnp.stack(orders).reshape(-1, steps // settings.minibatches)
        shown, *rest = (each.ravel()[order] for each in (seen, actions, before, advantages, returns))
        learner, _ = jax.lax.scan(descend, learner, (table[0][shown], *rest))
        return learner, states, key, rewards.sum() / ended.sum()

    def practise(task: int, iterations: int) -> list[float]:
        own, generator = suite.table(task), np.random.default_rng(task)
        moves = own.moves
        arrays = own.observations[own.shows], moves.start, moves.threshold, moves.entered, moves.reward
        table = jax.device_put((*arrays, moves.terminated))
        sizes = [suite.observation_size, *settings.hidden, suite.actions + 1]
        weights = [
            (generator.uniform(-1, 1, shape) / shape[0] ** 0.5).astype(np.float32)
            for shape in pairwise(sizes)
        ]
        learner = jax.device_put((weights, [np.zeros_like(layer) for layer in weights]))
        states, key, curve = jax.device_put(np.full(envs, moves.start, np.int32)), jax.random.key(task), []
        for _ in range(iterations):
            learner, states, key, mean_return = iterate(learner, states, key, table)
            curve.append(float(mean_return))
        assert iterate._cache_size() == 1, "a compilation would be timed"
        return curve

    return practise


if __name__ == "__main__":
    from l2d2c_sim.scenario.learners import MaskPPOSettings
    from l2d2c_sim.scenario.tasks import CTGraphTasks
    from l2d2c_sim.tasks.suite import make_suite

    print(np.round(compiled_ppo(MaskPPOSettings(), make_suite(CTGraphTasks()))(0, 30), 2))
