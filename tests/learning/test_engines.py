"""The fused engine against autograd.

The observations are continuous: on CT-graph images some ReLU inputs cancel to exactly 0, and rounding then
decides whether a gradient passes.
"""

import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from networks import Definition, backbone_with

from l2d2c_sim.kernels.cpu.network import FusedNetworks
from l2d2c_sim.learning import compiled
from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import Batch, Hyperparameters
from l2d2c_sim.learning.ppo.distributions import distribution_of

PAPER = [(200, 144), (200, 200), (200, 200), (3, 200), (1, 200)]
ODD = [(37, 21), (5, 37), (4, 5), (1, 5)]
MANY_ACTIONS = [(16, 32), (32, 16), (1, 16)]
NARROW = [(1, 3), (2, 1), (1, 1)]
HYPER = Hyperparameters(
    minibatches=1, learning_rate=1e-3, entropy=0.05, clip=0.1, value_weight=0.5, gradient_clip=1e3
)


class Autograd:
    """The definition, with the methods of a fused network."""

    def __init__(self, backbone, hyper):
        self.definition, self._size = Definition(backbone, hyper), backbone.size

    def optimiser(self, mean_squares=None):
        return np.zeros(self._size, np.float32) if mean_squares is None else mean_squares.copy()

    def network(self, scores):
        self._scores = scores.copy()
        return self

    def predict(self, observations):
        return self.definition.predict(self._scores, observations)

    def update(self, batch, orders, optimiser):
        return self.definition.update(self._scores, optimiser, batch, orders)

    def scores(self):
        return self._scores


class Case:
    """Both engines, with the same mask, optimiser state and batch."""

    def __init__(self, shapes, steps, distinct, hyper=HYPER, sparse=False, choices=None):
        self.random = random = np.random.default_rng(steps + distinct)
        self.backbone = backbone_with(shapes, 1, choices)
        self.scores = self.backbone.new_mask(2)
        self.fused, self.torch = FusedNetworks(self.backbone, hyper), Autograd(self.backbone, hyper)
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
    measured = Case(shapes, steps, distinct, HYPER._replace(gradient_clip=gradient_clip)).compare()
    assert 0 < measured.clip_fraction < 1
    assert 0.02 < measured.gradient_norm < 1e3


@pytest.mark.parametrize(("steps", "distinct", "minibatches"), [(50, 30, 23), (83, 14, 7), (90, 90, 4)])
@pytest.mark.parametrize("shapes", [ODD, MANY_ACTIONS])
def test_many_steps_agree(shapes, steps, distinct, minibatches):
    """Rows sit out some steps, minibatches are uneven, and only some of them spill."""
    hyper = HYPER._replace(minibatches=minibatches, gradient_clip=0.5)
    Case(shapes, steps, distinct, hyper, sparse=True).compare(epochs=2, updates=2)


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

    # A score's gradient is its weight's times the frozen weight.
    expected = (
        case.torch.definition.gradient(case.backbone.masked(case.scores), case.batch)
        * case.backbone.weights()
    )
    gradient = network.gradient(case.batch, np.arange(30), np.zeros(6))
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
        "import runpy, sys; from l2d2c_sim.learning import compiled; compiled.LANES = int(sys.argv[2]);"
        "sys.path.insert(0, sys.argv[3]); t = runpy.run_path(sys.argv[1]);"
        "[t['Case'](t[s], 20, n).compare() for s in ('PAPER', 'ODD', 'MANY_ACTIONS') for n in (6, 20)];"
        "t['test_many_steps_agree'](t['ODD'], 83, 14, 7)"
    )
    tests = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-c", program, __file__, str(24 - compiled.LANES), tests], check=True)


@pytest.mark.parametrize("shapes", [PAPER, ODD])
def test_the_update_of_a_weighted_sum_agrees(shapes):
    case = Case(shapes, steps=40, distinct=30, hyper=HYPER._replace(minibatches=2, gradient_clip=0.05))
    composition = Composition(
        case.backbone, case.scores, [(task, case.backbone.new_mask(task)) for task in (5, 7)], None
    )
    composition.logits[:] = case.random.normal(size=composition.logits.shape)
    for squares in composition.optimisers:
        squares[:] = case.mean_squares[: len(squares)]
    definition, orders = case.torch.definition, case.orders(1)
    expected = deepcopy(composition)
    parameters, squares = expected.parameters, expected.optimisers
    network = case.fused.network(composition.scores())

    before = [each.copy() for each in composition.parameters]
    measured = definition.update_composed(expected, case.batch, orders)
    assert network.update_composed(composition, case.batch, orders) == pytest.approx(measured, 1e-4, 1e-6)
    for own, theirs, old in zip(composition.parameters, parameters, before, strict=True):
        moved = np.abs(own - old).max()
        assert moved > 1e-5
        np.testing.assert_allclose(own, theirs, rtol=0, atol=1e-3 * moved + 2e-7)
    for own, theirs in zip(composition.optimisers, squares, strict=True):
        np.testing.assert_allclose(own, theirs, rtol=1e-3)
    np.testing.assert_allclose(network.scores(), composition.scores(), rtol=0, atol=1e-7)


@pytest.mark.parametrize("shapes", [PAPER, ODD, NARROW])
def test_the_gradient_of_plain_weights_agrees(shapes):
    case = Case(shapes, steps=20, distinct=13)
    weights = case.backbone.weights()
    expected = case.torch.definition.gradient(weights, case.batch)
    network = FusedNetworks(case.backbone, HYPER, masked=False).network(weights)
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
    case = Case(MANY_ACTIONS, steps=1, distinct=1, hyper=HYPER._replace(entropy=0.0, value_weight=0.0))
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
    assert moved == pytest.approx(10 * HYPER.learning_rate * learns, rel=1e-3)


def test_the_fused_engine_refuses_arrays_that_do_not_fit():
    case = Case(ODD, steps=2, distinct=2)
    with pytest.raises(ValueError, match="float32 scores"):
        case.fused.network(case.scores[1:])
    with pytest.raises(ValueError, match="rows of 21"):
        case.fused.network(case.scores).predict(np.zeros((2, 20), np.float32))
