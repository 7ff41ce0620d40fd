"""The CT-graph's rules: a tree of decisions, with a wait before and after each, and one paying leaf."""

import numpy as np

from l2d2c_sim.scenario.tasks import Images
from l2d2c_sim.tasks.table import Transition

HOME, FAIL, FIRST_WAIT = 0, 1, 2

_FAILURE = (Transition(1.0, FAIL, 0.0, True),)


class Tree:
    """The rules of one task, whose goal is at `leaf`.

    The states are numbered: home, fail, then the waits, the decisions and the leaves, each breadth
    first. Node n of the tree has the children n × branching + 1 and onwards. Every node has a wait
    state, followed by a decision or, on the last level, by a leaf.
    """

    def __init__(
        self,
        depth: int = 2,
        branching: int = 2,
        wait_probability: float = 0.0,
        leaf: int = 0,
        step_limit: int | None = None,
    ) -> None:
        if depth < 1 or branching < 2:
            raise ValueError("A CT-graph needs a depth of at least 1 and a branching of at least 2.")
        if not 0 <= wait_probability < 1:
            raise ValueError(f"wait_probability must be at least 0 and below 1, not {wait_probability}.")
        self.leaves = branching**depth
        if not 0 <= leaf < self.leaves:
            raise ValueError(f"leaf must be from 0 to {self.leaves - 1}, not {leaf}.")
        if step_limit is not None and step_limit < 1:
            raise ValueError(f"step_limit must be at least 1, not {step_limit}.")
        self.branching = branching
        self.wait_probability = wait_probability
        self.step_limit = step_limit

        self._nodes = (self.leaves * branching - 1) // (branching - 1)
        self.states = FIRST_WAIT + 2 * self._nodes
        self.first_leaf = self.states - self.leaves
        self.goal = self.first_leaf + leaf
        self.start = HOME
        self.actions = branching + 1

    def image_numbers(self, rule: Images) -> np.ndarray:
        """Which of a seed's images each state shows. Under either rule the leaves show the last ones."""
        states = np.arange(self.states, dtype=np.int64)
        if rule == "by_state":
            return states
        # All waits share one image, so a node's own does not depend on how deep the tree is.
        return np.where(states < FIRST_WAIT, states, np.maximum(FIRST_WAIT, states - self._nodes + 1))

    def outcomes(self, state: int, action: int) -> tuple[Transition, ...]:
        """All the rules of the game. Both `step` and the transition table come from here."""
        if state == HOME:
            return (Transition(1.0, FIRST_WAIT, 0.0, False),)
        if state == FAIL or state >= self.first_leaf:
            return (Transition(1.0, HOME, 0.0, True),)
        if state < FIRST_WAIT + self._nodes:
            return self._wait(state) if action == 0 else _FAILURE
        if action == 0:
            return _FAILURE
        node = state - FIRST_WAIT - self._nodes
        return (Transition(1.0, FIRST_WAIT + node * self.branching + action, 0.0, False),)

    def _wait(self, state: int) -> tuple[Transition, ...]:
        after = state + self._nodes
        onwards = Transition(1 - self.wait_probability, after, float(after == self.goal), False)
        if not self.wait_probability:
            return (onwards,)
        return (Transition(self.wait_probability, state, 0.0, False), onwards)
