"""The forward pass of every backbone. Each tensor has a stack's jobs along its first axis."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad, unfold

from l2d2c_sim.learning.backbone import CRITIC, DEVIATION, Backbone, convolutions
from l2d2c_sim.learning.ppo.batch import LOG_DEVIATION_MIDDLE, LOG_DEVIATION_REACH, LOG_ROOT_TWO_PI
from l2d2c_sim.learning.pytorch.modules import OwnModule

Layers = dict[str, Tensor]

# PyTorch rounds the tail of an array differently from its vectorised part. A job's share of each array is
# padded to a multiple of this, so that no place in the stack is in the tail.
_ALIGNMENT = 32
_FLOATS_IN_A_LINE = 16  # of the processor's cache
# Its exponential is exactly 0. Minus infinity would make the entropy NaN.
_IMPOSSIBLE = -1e9
# A Gaussian with this log deviation adds no entropy.
_NO_ENTROPY = -0.5 - LOG_ROOT_TWO_PI

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise every minibatch would
# get its tensors as fresh pages from the system. The block is never touched, so it takes no memory.
torch.empty(30 * 2**20, dtype=torch.uint8)


class MaskedNetwork:
    """It holds no weights, so one serves all masks."""

    def __init__(self, backbone: Backbone, device: str = "cpu") -> None:
        self.backbone, self.device = backbone, device
        self._spaces, self._settings = backbone.spaces, backbone.settings
        self._sizes = [prod(shape) for shape in backbone.shapes]
        self._activation = torch.tanh if self._settings.activation == "tanh" else torch.relu
        self._hidden = [f"hidden_{index}" for index in range(len(self._settings.hidden))]
        self._module = None
        if self._settings.network not in ("mlp", "conv"):
            seed = self._settings.backbone_seed
            self._module = OwnModule(self._settings.network, backbone.observed_shape, seed, device)

    def tensor(self, array: np.ndarray) -> Tensor:
        """A copy, so that its place in memory cannot change how a product is rounded."""
        return torch.tensor(array, device=self.device)

    @cached_property
    def frozen(self) -> Tensor:
        """The backbone's weights, as a stack of one."""
        return self.stacked([self.backbone.weights()])

    def gates(self, scores: Tensor) -> Tensor:
        """What multiplies each frozen weight under these scores, which lie along the last axis."""
        free = self.backbone.free
        gates = (scores > 0).float() if self.backbone.is_binary else scores.relu()
        if free.stop > free.start:
            gates[..., free] = scores[..., free]
        return gates

    def stacked(self, arrays: Sequence[np.ndarray]) -> Tensor:
        """A padded row for each job's flat array."""
        rows = np.zeros((len(arrays), padded(len(arrays[0]))), np.float32)
        rows[:, : len(arrays[0])] = arrays
        return self.tensor(rows)

    def offered(self, by_job: Sequence[np.ndarray | None]) -> Tensor | None:
        """Stacks what `Suite.offered` gives for each job's task."""
        some = next((each for each in by_job if each is not None), None)
        if some is None:
            return None
        return self.tensor(
            np.stack([np.ones_like(some) if each is None else each for each in by_job])[:, None]
        )

    def layers(self, weights: Tensor) -> Layers:
        """Views of flat weights, which may end in padding."""
        parts = weights.split([*self._sizes, weights.shape[1] - self.backbone.size], dim=1)
        named = zip(self.backbone.names, parts, self.backbone.shapes, strict=False)
        return {name: part.view(-1, *shape) for name, part, shape in named}

    def __call__(self, layers: Layers, rows: Tensor, offered: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """For rows of (jobs, steps, inputs): the policies, as in `Policy.predict`, and the values.

        `offered` is (jobs, 1, options or numbers), and says which actions each job's task has.
        """
        features = self._features(layers, rows, "")
        judged = self._features(layers, rows, CRITIC) if self._settings.critic == "separate" else features
        head, values = _linear(features, layers["policy"]), _linear(judged, layers["value"])
        return self._policies(layers, head, offered), values.squeeze(2)

    def _policies(self, layers: Layers, head: Tensor, offered: Tensor | None) -> Tensor:
        if choices := self._spaces.choices:
            logits = head if offered is None else head.where(offered, _IMPOSSIBLE)
            if len(choices) == 1:
                return logits.log_softmax(dim=2)
            return torch.cat([part.log_softmax(dim=2) for part in logits.split(choices, dim=2)], dim=2)
        if DEVIATION in layers:
            means, log_deviations = head, layers[DEVIATION][:, None].expand_as(head)
        else:
            means, outputs = head.chunk(2, dim=2)
            log_deviations = (
                LOG_DEVIATION_MIDDLE + LOG_DEVIATION_REACH * (outputs / LOG_DEVIATION_REACH).tanh()
            )
        if offered is not None:  # the numbers that no environment reads are constant, and so teach nothing
            means, log_deviations = means.where(offered, 0.0), log_deviations.where(offered, _NO_ENTROPY)
        return torch.cat([means, log_deviations], dim=2)

    def _features(self, layers: Layers, rows: Tensor, prefix: str) -> Tensor:
        if self._module:
            own = [layers[prefix + name] for name in self._module.shapes]
            rows = self._module(own, self._observations(rows).clone())  # a module may work in place
        elif self._patches is not None:
            rows = self._convolved_once(layers[f"{prefix}conv_0"], rows)
        elif self._settings.network == "conv":
            rows = self._convolved(layers, self._pictures(rows), prefix)
        for name in self._hidden:
            rows = self._activation(_linear(rows, layers[prefix + name]))
        return rows

    def _observations(self, rows: Tensor) -> Tensor:
        """Drops the constant input, and gives a picture its shape."""
        spaces = self._spaces
        rows = rows[:, :, : spaces.inputs - spaces.has_constant]
        if spaces.picture is None:
            return rows
        if spaces.channels_last:
            return torch.unflatten(rows, 2, (*spaces.picture[1:], spaces.picture[0])).movedim(4, 2)
        return torch.unflatten(rows, 2, spaces.picture)

    def _pictures(self, rows: Tensor) -> Tensor:
        """The constant input becomes a last plane."""
        pictures = self._observations(rows)
        if not self._spaces.has_constant:
            return pictures
        constant = rows[:, :, -1, None, None, None].expand(-1, -1, 1, *pictures.shape[3:])
        return torch.cat([pictures, constant], dim=2)

    @cached_property
    def _patches(self) -> Tensor | None:
        """For a small picture: which input each weight of a filter meets, at each of its positions."""
        if self._settings.network != "conv" or self._spaces.picture is None:
            return None
        first, *others = convolutions(*self._spaces.picture[1:])
        if others:
            return None
        places = self._pictures(self.tensor(np.arange(self._spaces.inputs, dtype=np.float32)[None, None]))
        return unfold(places[0], first.side, stride=first.stride).long().flatten()

    def _convolved_once(self, filters: Tensor, rows: Tensor) -> Tensor:
        """One product with all patches is some three times as quick as `conv2d` on so small a picture."""
        (jobs, steps, _), filters = rows.shape, filters.flatten(2)
        assert self._patches is not None
        patches = rows.mT.contiguous().index_select(1, self._patches).view(jobs, filters.shape[2], -1)
        return self._activation(torch.bmm(filters, patches)).view(jobs, -1, steps).mT

    def _convolved(self, layers: Layers, pictures: Tensor, prefix: str) -> Tensor:
        """Each job's channels are one group of a grouped convolution."""
        jobs, steps, _, height, width = pictures.shape
        planes = pictures.transpose(0, 1).flatten(1, 2)
        for index, layer in enumerate(convolutions(height, width)):
            filters = layers[f"{prefix}conv_{index}"].flatten(0, 1)
            planes = self._activation(conv2d(planes, filters, stride=layer.stride, groups=jobs))
        return planes.reshape(steps, jobs, -1).transpose(0, 1)


def padded(count: int, multiple: int = _ALIGNMENT) -> int:
    return -(-count // multiple) * multiple


def _linear(rows: Tensor, weights: Tensor) -> Tensor:
    """A product's rounding depends on where it lies in memory, so each job's gradient must begin alike."""
    jobs, outputs, inputs = weights.shape
    if not weights.requires_grad:
        return torch.bmm(rows, weights.mT)
    # In this order the gradient comes out as the weights lie, and needs no transposing.
    if jobs == 1 or outputs * inputs % _FLOATS_IN_A_LINE == 0:
        return torch.bmm(weights, rows.mT).mT
    weights = pad(weights, (0, 0, 0, -outputs % _FLOATS_IN_A_LINE))
    return torch.bmm(weights, rows.mT)[:, :outputs].contiguous().mT


class TorchPolicy:
    """The network under one set of weights."""

    def __init__(
        self, network: MaskedNetwork, weights: np.ndarray, offered: np.ndarray | None = None
    ) -> None:
        self.network, self.task_offers = network, offered
        self.offered = network.offered([offered])
        self.load(weights)

    def load(self, weights: np.ndarray) -> None:
        self.weights = self.network.tensor(weights[None])
        self._layers = self.network.layers(self.weights)

    @torch.inference_mode()
    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        policies, values = self.network(self._layers, self.network.tensor(observations[None]), self.offered)
        return policies.cpu().numpy()[0], values.cpu().numpy()[0]


class StackedPolicies:
    """Several policies that act at once. The stack has `size` places, so that it always rounds alike."""

    def __init__(self, policies: Sequence[TorchPolicy], size: int) -> None:
        self._network, self._size = policies[0].network, size
        policies = [*policies, *[policies[0]] * (size - len(policies))]
        weights = self._network.stacked([each.weights[0].cpu().numpy() for each in policies])
        self._layers = self._network.layers(weights)
        self._offered = self._network.offered([each.task_offers for each in policies])
        settings = self._network.backbone.settings
        is_plain = settings.network == "mlp" and (
            settings.deviation == "free" or self._network.backbone.choices
        )
        # Half as many rows do where every layer that is rounded has an even width.
        is_even = is_plain and not any(units % 2 for units in settings.hidden)
        self._multiple = _ALIGNMENT // 2 if is_even else _ALIGNMENT

    @torch.inference_mode()
    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All arrays lie by policy, and then by row."""
        jobs, count, inputs = observations.shape
        rows = np.zeros((self._size, padded(count, self._multiple), inputs), np.float32)
        rows[:jobs, :count] = observations
        policies, values = self._network(self._layers, self._network.tensor(rows), self._offered)
        return policies.cpu().numpy()[:jobs, :count].copy(), values.cpu().numpy()[:jobs, :count].copy()
