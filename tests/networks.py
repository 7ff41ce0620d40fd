"""The paper's kind of network in any size, on the torch engine and by hand, for the kernels to agree with."""

import numpy as np
from scipy.special import softmax

from l2d2c_sim.learning.backbone import Backbone, Spaces
from l2d2c_sim.scenario.learners import PPOSettings


def backbone_with(shapes, seed, choices=None):
    """`shapes` are (outputs, inputs), and end with the two heads. By default there is one choice."""
    *hidden, (outputs, _), _ = shapes
    choices = (outputs,) if choices is None else choices
    spaces = Spaces(shapes[0][1], choices, len(choices) or outputs // 2)
    return Backbone(spaces, PPOSettings(hidden=[units for units, _ in hidden], backbone_seed=seed))


def action_probabilities(layers, observations, backbone_seed):
    """A saved binary mask's policy, from nothing but what the manual says of the file."""
    names = [*sorted(name for name in layers if name.startswith("hidden_")), "policy", "value"]
    size = sum(layers[name].size for name in names)
    signs = 2 * np.random.RandomState(backbone_seed).randint(0, 2, size, dtype="int32") - 1
    rows = np.reshape(observations, (-1, layers["hidden_0"].shape[1]))
    for name in names[:-1]:
        own, signs = np.split(signs, [layers[name].size])
        weights = own.reshape(layers[name].shape) * np.sqrt(2 / rows.shape[1]) * (layers[name] > 0)
        rows = rows @ weights.T if name == "policy" else np.maximum(rows @ weights.T, 0)
    return softmax(rows, axis=1)


class Definition:
    """The torch engine's PPO, for one job whose optimiser's state is RMSprop's mean squares."""

    def __init__(self, backbone, hyper):
        from l2d2c_sim.learning.pytorch.network import MaskedNetwork

        self.backbone, self.hyper, self._network = backbone, hyper, MaskedNetwork(backbone)

    def predict(self, scores, observations):
        from l2d2c_sim.learning.pytorch.network import TorchPolicy

        return TorchPolicy(self._network, self.backbone.masked(scores)).predict(observations)

    def gradient(self, weights, batch):
        from l2d2c_sim.learning.pytorch import ppo

        (whole,) = ppo.minibatches(self._network, [batch], [np.arange(len(batch.shown))[None]])
        tensor = self._network.tensor(weights[None])
        return ppo.differentiate(self._network, tensor, whole, None, self.hyper)[0][0].numpy()

    def update(self, scores, squares, batch, orders):
        from l2d2c_sim.learning.pytorch import ppo

        return ppo.update(
            self._network, [ppo.Lesson(scores, ppo.Moments(squares), batch, orders)], self.hyper
        )[0]

    def update_composed(self, composition, batch, orders):
        from l2d2c_sim.learning.pytorch import ppo

        if not composition.others:
            return self.update(composition.own, composition.optimisers[0], batch, orders)
        squares = composition.optimisers
        composition.optimisers = moments = list(map(ppo.Moments, squares))
        lesson = ppo.Lesson(composition.own, moments[0], batch, orders, None, composition)
        (measured,) = ppo.update(self._network, [lesson], self.hyper)
        composition.optimisers = squares
        return measured
