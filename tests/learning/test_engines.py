"""The fused engine against autograd.

The observations are continuous: on CT-graph images some ReLU inputs cancel to exactly 0, and rounding then
decides whether a gradient passes.
"""

import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch

from l2d2c_sim.kernels import compiled
from l2d2c_sim.kernels.cpu.engine import FusedEngine
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import Batch, Rules
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.learning.reference import Definition

PAPER = [(200, 144), (200, 200), (200, 200), (3, 200), (1, 200)]
ODD = [(37, 21), (5, 37), (4, 5), (1, 5)]
MANY_ACTIONS = [(16, 32), (32, 16), (1, 16)]
NARROW = [(1, 3), (2, 1), (1, 1)]
RULES = Rules(minibatches=1, learning_rate=1e-3, entropy=0.05, clip=0.1, value_weight=0.5, gradient_clip=1e3)


class Autograd:
    """The definition, with the methods of a fused network."""

    def __init__(self, backbone, rules):
        self.definition, self._size = Definition(backbone, rules, "cpu"), backbone.size

    def optimiser(self, mean_squares=None):
        return np.zeros(self._size, np.float32) if mean_squares is None else mean_squares.copy()

    def network(self, scores):
        self._scores = scores.copy()
        return self

    def predict(self, observations):
        return self.definition.network(torch.tensor(self._scores)).predict(observations)

    def update(self, batch, orders, optimiser):
        return self.definition.update([self._scores], [optimiser], batch, orders)

    def scores(self):
        return self._scores


class Case:
    """Both engines, with the same mask, optimiser state and batch."""

    def __init__(self, shapes, steps, distinct, rules=RULES, sparse=False, choices=None):
        self.random = random = np.random.default_rng(steps + distinct)
        self.backbone = Backbone(shapes, 1, choices)
        self.scores = self.backbone.new_mask(2)
        self.fused, self.torch = FusedEngine(self.backbone, rules), Autograd(self.backbone, rules)
        self.mean_squares = (10 ** random.uniform(-7, -3, self.backbone.size)).astype(np.float32)

        observations = random.normal(size=(distinct, shapes[0][1])).astype(np.float32)
        if sparse:  # only some inputs: with few left, units would be alike and cancel in the next layer
            observations[:, :6] *= random.random((distinct, 6)) < 0.1
        shown = random.permutation(np.arange(steps) % distinct)
        actions = random.integers(shapes[-2][0], size=steps)
        log_policies, _ = self.torch.network(self.scores).predict(observations)
        noise, advantages, returns = random.normal(size=(3, steps)).astype(np.float32)
        distribution = distribution_of(self.backbone.choices)
        if choices is not None:
            actions = distribution.sample(log_policies[shown], random)
        before = distribution.log_probabilities(log_policies[shown], actions) + 0.15 * noise
        self.batch = Batch(observations, shown, actions, before, advantages, returns)

    def orders(self, epochs):
        return np.array([self.random.permutation(len(self.batch.shown)) for _ in range(epochs)])

    def compare(self, epochs=1, updates=1):
        fused_state, torch_state = (each.optimiser(self.mean_squares) for each in (self.fused, self.torch))
        fused, autograd = self.fused.network(self.scores), self.torch.network(self.scores)
        for _ in range(updates):
            orders = self.orders(epochs)
            expected = autograd.update(self.batch, orders, torch_state)
            assert fused.update(self.batch, orders, fused_state) == pytest.approx(expected, 2e-5, 1e-6)
        moved = np.abs(autograd.scores() - self.scores).max()
        assert moved > 0
        # The last term is the rounding of a score itself.
        np.testing.assert_allclose(fused.scores(), autograd.scores(), rtol=0, atol=1e-4 * moved + 6e-8)
        return expected


@pytest.mark.parametrize("shapes", [PAPER, ODD, MANY_ACTIONS, NARROW])
def test_predictions_agree(shapes):
    case = Case(shapes, steps=19, distinct=19)
    fused = case.fused.network(case.scores).predict(case.batch.observations)
    autograd = case.torch.network(case.scores).predict(case.batch.observations)
    for ours, theirs in zip(fused, autograd, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-6)


@pytest.mark.parametrize("gradient_clip", [1e3, 0.02])
@pytest.mark.parametrize(
    ("steps", "distinct"), [*((20, n) for n in (1, 4, 5, 6, 7, 8, 9, 13, 15, 20)), (300, 70)]
)
@pytest.mark.parametrize("shapes", [PAPER, ODD, MANY_ACTIONS])
def test_one_minibatch_agrees(shapes, steps, distinct, gradient_clip):
    measured = Case(shapes, steps, distinct, RULES._replace(gradient_clip=gradient_clip)).compare()
    assert 0 < measured.clip_fraction < 1
    assert 0.02 < measured.gradient_norm < 1e3


@pytest.mark.parametrize(("steps", "distinct", "minibatches"), [(50, 30, 23), (83, 14, 7), (90, 90, 4)])
@pytest.mark.parametrize("shapes", [ODD, MANY_ACTIONS])
def test_many_steps_agree(shapes, steps, distinct, minibatches):
    """Rows sit out some steps, minibatches are uneven, and only some of them spill."""
    rules = RULES._replace(minibatches=minibatches, gradient_clip=0.5)
    Case(shapes, steps, distinct, rules, sparse=True).compare(epochs=2, updates=2)


OTHER_HEADS = pytest.mark.parametrize(
    ("outputs", "choices"), [(2, ()), (34, ()), (9, (2, 4, 3)), (21, (1, 20))], ids=str
)


@OTHER_HEADS
@pytest.mark.parametrize("distinct", [5, 40])
def test_a_minibatch_of_continuous_or_several_actions_agrees(outputs, choices, distinct):
    case = Case([(37, 21), (19, 37), (outputs, 19), (1, 19)], 40, distinct, choices=choices)
    assert 0 < case.compare().clip_fraction < 1


@OTHER_HEADS
def test_their_policies_and_gradients_agree_with_autograd(outputs, choices):
    case = Case([(37, 21), (outputs, 37), (1, 37)], 30, 30, choices=choices)
    network, observations = case.fused.network(case.scores), 3 * case.batch.observations
    hidden, head, _ = case.backbone.layers(case.backbone.weights() * (case.scores > 0)).values()
    saved = distribution_of(choices).policy(np.maximum(observations @ hidden.T, 0) @ head.T)
    for engine in (network, case.torch.network(case.scores)):
        np.testing.assert_allclose(engine.predict(observations)[0], saved, atol=1e-5)

    scores, steps = torch.tensor(case.scores, requires_grad=True), np.arange(30)
    expected = torch.autograd.grad(case.torch.definition.loss(scores, case.batch, steps)[0], scores)[
        0
    ].numpy()
    gradient = network.gradient(case.batch, steps, np.zeros(6))
    np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_a_blank_observation_teaches_nothing():
    case = Case(ODD, steps=4, distinct=2)
    network = case.fused.network(case.scores)
    network.predict(case.batch.observations)
    blank = case.batch._replace(observations=np.zeros_like(case.batch.observations))
    measured = network.update(blank, case.orders(1), case.fused.optimiser())
    assert (measured.gradient_norm, measured.entropy) == pytest.approx((0, np.log(4)))
    assert np.array_equal(network.scores(), case.scores)


@pytest.mark.slow
def test_the_other_vector_width_agrees_too():
    program = (
        "import runpy, sys; from l2d2c_sim.kernels import compiled; compiled.LANES = int(sys.argv[2]);"
        "t = runpy.run_path(sys.argv[1]);"
        "[t['Case'](t[s], 20, n).compare() for s in ('PAPER', 'ODD', 'MANY_ACTIONS') for n in (6, 20)];"
        "t['test_many_steps_agree'](t['ODD'], 83, 14, 7)"
    )
    subprocess.run([sys.executable, "-c", program, __file__, str(24 - compiled.LANES)], check=True)


def test_the_definitions_step_is_pytorchs_rmsprop():
    case = Case(ODD, steps=20, distinct=20)
    scores, copy, squares = (
        torch.tensor(case.scores),
        torch.tensor(case.scores),
        torch.zeros(len(case.scores)),
    )
    reference = torch.optim.RMSprop([copy], lr=RULES.learning_rate, alpha=0.99, eps=1e-8)
    for size in (1e-8, 1.0, 0.1):
        scores.grad = copy.grad = torch.tensor(case.random.normal(0, size, copy.shape), dtype=torch.float32)
        case.torch.definition.step([scores], [squares])
        reference.step()
    torch.testing.assert_close(scores, copy, rtol=0, atol=1e-7)


@pytest.mark.parametrize("shapes", [PAPER, ODD])
def test_the_update_of_a_weighted_sum_agrees(shapes):
    case = Case(shapes, steps=40, distinct=30, rules=RULES._replace(minibatches=2, gradient_clip=0.05))
    composition = Composition(
        case.backbone, case.scores, [(task, case.backbone.new_mask(task)) for task in (5, 7)], None
    )
    composition.logits[:] = case.random.normal(size=composition.logits.shape)
    for squares in composition.squares:
        squares[:] = case.mean_squares[: len(squares)]
    definition, orders = case.torch.definition, case.orders(1)
    parameters, squares = deepcopy((composition.parameters, composition.squares))
    network = case.fused.network(composition.scores())

    before = [each.copy() for each in composition.parameters]
    measured = definition.update(parameters, squares, case.batch, orders, composition.others)
    assert network.update_composed(composition, case.batch, orders) == pytest.approx(measured, 1e-4, 1e-6)
    for own, theirs, old in zip(composition.parameters, parameters, before, strict=True):
        moved = np.abs(own - old).max()
        assert moved > 1e-5
        np.testing.assert_allclose(own, theirs, rtol=0, atol=1e-3 * moved + 2e-7)
    for own, theirs in zip(composition.squares, squares, strict=True):
        np.testing.assert_allclose(own, theirs, rtol=1e-3)
    np.testing.assert_allclose(network.scores(), composition.scores(), rtol=0, atol=1e-7)


@pytest.mark.parametrize("shapes", [PAPER, ODD, NARROW])
def test_the_gradient_of_plain_weights_agrees(shapes):
    """A mask that is all on leaves the backbone, and a score's gradient is its weight's times the weight."""
    case = Case(shapes, steps=20, distinct=13)
    weights, scores = case.backbone.weights(), torch.ones(len(case.scores), requires_grad=True)
    loss, _ = case.torch.definition.loss(scores, case.batch, np.arange(20))
    expected = torch.autograd.grad(loss, scores)[0].numpy() / weights
    network = FusedEngine(case.backbone, RULES, masked=False).network(weights)
    gradient = network.gradient(case.batch, case.orders(1)[0], np.zeros(6))
    np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("engine", ["fused", "torch"])
@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "learns"),
    [
        (1.05, 2, -2.1, True),
        (1.5, 2, -2.2, False),
        (1.5, -2, 3, True),
        (0.5, 2, -1, True),
        (0.5, -2, 1.8, False),
    ],
)
def test_clipping_has_known_answers(engine, ratio, advantage, loss, learns):
    case = Case(MANY_ACTIONS, steps=1, distinct=1, rules=RULES._replace(entropy=0.0, value_weight=0.0))
    chosen = getattr(case, engine)
    network = chosen.network(case.scores)
    log_policies, values = network.predict(case.batch.observations)
    batch = case.batch._replace(
        log_probabilities=log_policies[0, case.batch.actions] - np.float32(np.log(ratio)),
        advantages=np.array([advantage], np.float32),
        returns=values + 3,
    )
    measured = network.update(batch, case.orders(1), chosen.optimiser())
    assert (measured.policy_loss, measured.value_loss) == pytest.approx((loss, 9), rel=1e-5)
    assert measured.approx_kl == pytest.approx(ratio - 1 - np.log(ratio), abs=1e-6)
    assert measured.clip_fraction == (ratio != 1.05)
    # From a state of zero, RMSprop's first step is the learning rate over sqrt(1 - 0.99).
    moved = np.abs(network.scores() - case.scores).max()
    assert moved == pytest.approx(10 * RULES.learning_rate * learns, rel=1e-3)


def test_the_fused_engine_refuses_arrays_that_do_not_fit():
    case = Case(ODD, steps=2, distinct=2)
    with pytest.raises(ValueError, match="float32 scores"):
        case.fused.network(case.scores[1:])
    with pytest.raises(ValueError, match="rows of 21"):
        case.fused.network(case.scores).predict(np.zeros((2, 20), np.float32))
