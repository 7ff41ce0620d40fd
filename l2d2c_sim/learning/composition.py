"""A mask as a trainable weighted sum of the agent's own scores and other masks, as in the paper's Eq. 1."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from l2d2c_sim.learning.backbone import Backbone, softmax

_LEAST_WEIGHT = 1e-6


class Shares:
    """Each layer's weights for the sources of a sum, as logits. The agent's own source comes first."""

    def __init__(self, backbone: Backbone, labels: Sequence[int], own_weight: float | None) -> None:
        """The `labels` are the other sources'. Without `own_weight` all sources begin equal."""
        self.backbone, self._labels = backbone, labels
        self.logits = np.zeros((len(backbone.names), 1 + len(labels)), np.float32)  # by layer and source
        if own_weight is not None:
            self.logits[:, 0] = math.log(len(labels) * own_weight / max(1 - own_weight, _LEAST_WEIGHT))

    def describe(self) -> str:
        """JSON: the sources' labels, with null for the agent's own, and each layer's weights for them."""
        weights = softmax(self.logits.astype(np.float64)).round(6).tolist()
        return json.dumps(
            {"sources": [None, *self._labels], **dict(zip(self.backbone.names, weights, strict=True))}
        )


class Composition(Shares):
    """A sum on the host. `own` and `logits` are trained, in place."""

    def __init__(
        self,
        backbone: Backbone,
        own: np.ndarray,
        others: Sequence[tuple[int, np.ndarray]],
        own_weight: float | None,
    ) -> None:
        """`others` are scores with a label each."""
        super().__init__(backbone, [label for label, _ in others], own_weight)
        self.others = [scores for _, scores in others]
        self.own = own.copy()
        # Each of the `parameters` has RMSprop's mean squares, unless an engine sets a state of its own.
        self.optimisers: list[Any] = [np.zeros(each.size, np.float32) for each in self.parameters]
        self.by_row: np.ndarray | None = None  # the CPU engine's copy of the sources, in its own layout

    @property
    def parameters(self) -> list[np.ndarray]:
        return [self.own, self.logits.ravel()]

    def scores(self) -> np.ndarray:
        total, weights = np.zeros_like(self.own), softmax(self.logits)
        for layer, span in enumerate(self.backbone.spans):
            for source, weight in zip((self.own, *self.others), weights[layer].tolist(), strict=True):
                total[span] += np.float32(weight) * source[span]
        return total
