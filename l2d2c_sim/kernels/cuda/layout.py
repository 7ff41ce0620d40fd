"""How the network is cut up for the kernels. This needs neither Triton nor PyTorch.

Scores lie as in the backbone. A *part* is a hidden layer or one of the two heads, and a *tile* is a piece of
a part's scores. A *row* is one observation's activations, or deltas, at all units: the inputs, each hidden
layer, and the heads. Rows pass through the kernels a *group* at a time.
"""

from itertools import accumulate
from math import gcd
from typing import NamedTuple

import numpy as np

from l2d2c_sim.learning.backbone import Backbone, weight_magnitude
from l2d2c_sim.tasks.suite import Suite

GROUP = 16  # the least size of Triton's matrix product
BLOCK = 32  # units that a pass takes at once
TILE_OUTPUTS, TILE_INPUTS = 32, 64
MOST_PARTS = 16
FIGURES = 8  # room for the diagnostics
MOST_HEAD_OUTPUTS = 128  # the loss holds a group's in registers
MOST_STATES = 1024  # of a table whose every state the device predicts before a rollout


class ScoreMatrix(NamedTuple):
    """A matrix of scores, and the units on its two sides."""

    start: int
    outputs: int
    inputs: int
    first_output: int
    first_input: int


class DeviceLayout:
    """The parts, and tables that describe them to kernels that cover all in one launch."""

    def __init__(self, backbone: Backbone) -> None:
        # A task's space may give NumPy's integers, which Triton does not compile.
        *hidden, (policy_outputs, last), _ = (
            (int(outputs), int(inputs)) for outputs, inputs in backbone.shapes
        )
        self.size, self.inputs, self.policy_outputs = int(backbone.size), hidden[0][1], policy_outputs
        widths = [self.inputs, *(outputs for outputs, _ in hidden), policy_outputs + 1]
        *firsts, self.units = accumulate((GROUP * groups(width) for width in widths), initial=0)
        starts = [int(span.start) for span in backbone.spans]
        # The two heads lie together, and go forward and back as one layer.
        self.layers = [
            ScoreMatrix(starts[index], widths[index + 1], widths[index], firsts[index + 1], firsts[index])
            for index in range(len(hidden) + 1)
        ]
        self.heads = heads = self.layers[-1]
        self.parts = [
            *self.layers[:-1],
            heads._replace(outputs=policy_outputs),
            ScoreMatrix(starts[-1], 1, last, heads.first_output + policy_outputs, heads.first_input),
        ]
        self.alignment = gcd(GROUP, *widths[:-1])
        self.magnitudes = np.array([weight_magnitude(part.inputs) for part in self.parts])
        self.part_table = np.array([self._entry(part) for part in self.parts], np.int32)
        self.tile_table = np.array(
            [
                (*self._entry(part), index, down, across)
                for index, part in enumerate(self.parts)
                for down in range(groups(part.outputs, TILE_OUTPUTS))
                for across in range(groups(part.inputs, TILE_INPUTS))
            ],
            np.int32,
        )

    def _entry(self, part: ScoreMatrix) -> ScoreMatrix:
        """A kernel multiplies these out again, which shows the compiler that it may use wide loads."""
        return part._replace(
            start=part.start // self.alignment,
            inputs=part.inputs // self.alignment,
            first_input=part.first_input // GROUP,
        )


def states_on_device(suite: Suite) -> int:
    """Those of the largest table, or 0 if the tasks' rollouts need the network on the host."""
    states = suite.most_states() or 0
    return states if states <= MOST_STATES else 0


def groups(count: int, size: int = GROUP) -> int:
    return -(-count // size)
