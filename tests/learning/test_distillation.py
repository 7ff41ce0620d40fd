"""A student learns to act as its teacher does, whatever their masks and actions."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal, kl_divergence

from l2d2c_sim.core.jobs import DISTIL, Handle, Job, Mask
from l2d2c_sim.learning.learner import make_learner, perform
from l2d2c_sim.learning.pytorch.distillation import categorical_kl, gaussian_kl
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.loading import read_layers

TREE = {"count": 1, "depth": 1}
CARTPOLE, PENDULUM = ({"suite": "gymnasium", "envs": name} for name in ("CartPole-v1", "Pendulum-v1"))


def test_the_divergences_are_pytorchs():
    first, second = torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0))
    expected = kl_divergence(Categorical(logits=first), Categorical(logits=second))
    torch.testing.assert_close(categorical_kl(first.log_softmax(1), second.log_softmax(1)), expected)
    expected = kl_divergence(*(Normal(each[:, :2], each[:, 2:].exp()) for each in (first, second)))
    torch.testing.assert_close(gaussian_kl(first, second), expected.sum(1))


def pair(tasks, teacher, student):
    common = {"hidden": [16], "rollout": 64, "envs": 4, "minibatches": 4, "mask": teacher}
    own = {"hidden": [64, 64], "mask": student}
    settings = {"tasks": tasks, "learner": common, "agents": {"count": 2, "per_agent": {1: {"learner": own}}}}
    return make_learner(make_plan(read_layers(settings)).scenario, "cpu")


def distil(learners, payload):
    lesson = {"inputs": (Mask(Handle(0, 0), 0, payload), 1), "operation": DISTIL, "seed": 1, "mask_seed": 2}
    return perform(learners, Job(agent=1, number=0, task=0, mask=None, state=None, **lesson)).payload


@pytest.mark.parametrize(
    ("tasks", "teacher", "student"),
    [
        (TREE, "binary", "continuous"),
        (TREE, "continuous", "binary"),
        pytest.param(PENDULUM, "binary", "continuous", marks=pytest.mark.slow),
        pytest.param(PENDULUM, "continuous", "binary", marks=pytest.mark.slow),
        pytest.param(CARTPOLE, "binary", "continuous", marks=pytest.mark.slow),
    ],
)
def test_the_students_actions_and_values_come_near_the_teachers(tasks, teacher, student):
    learners, generator = pair(tasks, teacher, student), np.random.default_rng(0)
    expert, pupil = learners.members
    payload = expert.backbone.new_mask(5) * 3
    policy, collector = expert.policy(payload, 0), expert.collector
    batch = collector.collect(policy, 0, collector.begin(0, generator), 0, generator).batch
    seen = batch.observations[batch.shown]
    divergence = categorical_kl if expert.backbone.choices else gaussian_kl

    def errors(scores):
        (theirs, their_values), (own, values) = policy.predict(seen), pupil.policy(scores, 0).predict(seen)
        return np.array(
            [divergence(*map(torch.tensor, (theirs, own))).mean(), np.mean((values - their_values) ** 2)]
        )

    assert (errors(distil(learners, payload)) < errors(pupil.backbone.new_mask(2)) / 4).all()


def test_a_teacher_whose_numbers_overflow_teaches_nothing():
    learners = pair(TREE, "continuous", "binary")
    expert, pupil = learners.members
    with np.errstate(all="ignore"):
        student = distil(learners, np.full(expert.backbone.size, 1e30, np.float32))
    assert np.array_equal(student, pupil.backbone.new_mask(2))
