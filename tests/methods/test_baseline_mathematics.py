import numpy as np
import pytest
import torch
from msgspec.structs import replace
from networks import backbone_with

from l2d2c_sim.core.jobs import Job
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.learning.ppo.batch import Batch
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.learning.ppo.targets import advantages_and_returns, normalised
from l2d2c_sim.learning.pytorch.fisher import fisher_diagonal
from l2d2c_sim.methods.impala.learner import v_trace
from l2d2c_sim.scenario.loading import read_layers, resolve

FIRST = Job(agent=0, number=0, task=0, mask=None, state=None, seed=1, mask_seed=2)
CARTPOLE = {"suite": "gymnasium", "envs": [{"id": "CartPole-v1", "kwargs": {"max_episode_steps": 12}}]}
PENDULUM = {"suite": "gymnasium", "envs": [{"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 12}}]}


def make(kind, tasks=CARTPOLE, **settings):
    learner = {"kind": kind, "hidden": [20, 20], "rollout": 32, "minibatches": 1} | settings
    return make_learner(resolve(read_layers({"tasks": tasks, "learner": learner})), "cpu")


def test_on_policy_v_trace_is_the_n_step_return():
    random = np.random.default_rng(0)
    rewards, values = random.normal(size=(3, 40)), random.normal(size=(3, 41)).astype(np.float32)
    ended = random.random((3, 40)) < 0.2
    terminated = ended & (random.random((3, 40)) < 0.5)
    values, following = values[:, :-1].copy(), np.where(ended, np.float32(0.3), values[:, 1:])
    _, returns = advantages_and_returns(rewards, values, following, terminated, ended, 0.9, 1.0)
    advantages, targets = v_trace(np.ones((3, 40)), values, following, rewards, terminated, ended, 0.9, 1.0)
    np.testing.assert_allclose(targets, returns, atol=1e-5)
    np.testing.assert_allclose(advantages, returns - values, atol=1e-5)


def test_off_policy_v_trace_by_arithmetic():
    """With discount 1/2, the surprises r + V'/2 − V are 1, 0 and 1, and the cut ratios 1/2, 1/4 and 1.

    The corrections, from the last: 1; (0 + 1/2) / 4 = 1/8; (1 + 1/16) / 2 = 17/32.
    """
    ratios, rewards = np.array([[0.5, 0.25, 3.0]]), np.array([[1.0, 0, 2]])
    values, following = np.array([[[1, 2, 4]], [[2, 4, 6]]], np.float32)
    never = np.zeros((1, 3), bool)
    advantages, targets = v_trace(ratios, values, following, rewards, never, never, 0.5, 1.0)
    assert advantages.tolist() == [[17 / 32, 1 / 8, 1]]
    assert targets.tolist() == [[1 + 17 / 32, 2 + 1 / 8, 5]]


@pytest.mark.parametrize("tasks", [CARTPOLE, PENDULUM, {"depth": 1}])
def test_a_trajectory_holds_all_that_its_own_actor_would_learn_from(tasks):
    learner = make("impala", tasks, gae_lambda=1)
    network, generator = learner.policy(learner.model(FIRST), 0), np.random.default_rng(0)
    seen = learner.collector.collect(network, 0, learner.collector.begin(0, generator), 0.0, generator)
    corrected = learner._corrected(network, seen.trajectory())
    assert np.array_equal(corrected.observations[corrected.shown], seen.batch.observations[seen.batch.shown])
    corrected = corrected._replace(advantages=normalised(corrected.advantages.astype(float)))
    for ours, theirs in zip(corrected[2:], seen.batch[2:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_two_dd_ppo_workers_equal_one_learner_on_the_joined_minibatch():
    learner, jobs = make("dd_ppo", gradient_clip=0.5), [replace(FIRST, seed=seed) for seed in (1, 2)]
    states = [each.state for each in learner.train([replace(job, operation="roll_out") for job in jobs])]
    one, other = (state.update._batch for state in states)
    for state in states:
        state.optimiser[:] = 1e-4

    def both(**changes):
        return learner.train(
            [replace(job, state=state, **changes) for job, state in zip(jobs, states, strict=True)]
        )

    gradients = tuple(each.attachment.content for each in both(operation="differentiate"))
    first, second = (each.payload.weights for each in both(operation="finish", inputs=gradients))
    assert np.array_equal(first, second)

    joined = Batch(*map(np.concatenate, zip(one, other._replace(shown=other.shown + 128), strict=True)))
    weights = learner.model(FIRST).weights.copy()
    gradient = learner.host.network(weights, 0).gradient(joined, np.arange(256), np.zeros(6))
    learner.host.descend(weights, np.full_like(weights, 1e-4), gradient)
    assert np.abs(weights - learner.model(FIRST).weights).max() > 1e-4
    np.testing.assert_allclose(first, weights, rtol=0, atol=1e-7)


@pytest.mark.parametrize("choices", [(), (2, 2)])
def test_the_fisher_estimate_of_other_heads_is_the_mean_squared_score_of_sampled_actions(choices):
    random, backbone = np.random.default_rng(0), backbone_with([(6, 3), (4, 6), (1, 6)], 0, choices)
    weights, observation = (
        random.normal(0, 0.7, size).astype(np.float32) for size in (backbone.size, (1, 3))
    )
    hidden, head, _ = backbone.layers(weights).values()
    signal, distribution = np.maximum(observation @ hidden.T, 0), distribution_of(choices)
    outputs = np.repeat(signal @ head.T, 50_000, axis=0).astype(float)
    actions = distribution.sample(distribution.policy(outputs), random)

    def slope(nudge):
        above, below = (
            distribution.log_probabilities(distribution.policy(outputs + each), actions)
            for each in (nudge, -nudge)
        )
        return (above - below) / 0.02

    at_head = np.stack([slope(0.01 * unit) for unit in np.eye(4)], axis=1)
    found = backbone.layers(
        fisher_diagonal(backbone, weights, Batch(observation, np.array([0]), *[None] * 4))
    )
    assert found["policy"].max() > 0.01
    np.testing.assert_allclose(found["policy"], np.outer((at_head**2).mean(axis=0), signal**2), rtol=0.06)
    below = ((at_head @ head * (signal > 0)) ** 2).mean(axis=0)
    np.testing.assert_allclose(found["hidden_0"], np.outer(below, observation**2), rtol=0.06)


def test_the_fisher_estimate_is_the_direct_sum():
    random, backbone = np.random.default_rng(0), backbone_with([(7, 5), (6, 7), (3, 6), (1, 6)], 0)
    weights, observations = (random.normal(size=size).astype(np.float32) for size in (backbone.size, (4, 5)))
    shown, expected = np.array([0, 3, 3, 1, 3]), np.zeros(backbone.size)
    flat = torch.tensor(weights, dtype=torch.float64, requires_grad=True)
    for signal in torch.tensor(observations[shown], dtype=torch.float64):
        first, second, policy, _ = backbone.layers(flat).values()
        for log_chance in torch.log_softmax(policy @ torch.relu(second @ torch.relu(first @ signal)), 0):
            (slope,) = torch.autograd.grad(log_chance, flat, retain_graph=True)
            expected += (log_chance.exp() * slope**2).detach().numpy() / len(shown)
    assert expected.max() > 0.01
    np.testing.assert_allclose(
        fisher_diagonal(backbone, weights, Batch(observations, shown, *[None] * 4)), expected, 1e-5
    )
