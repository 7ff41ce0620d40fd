"""A scenario's tasks by number, as environments and as tables."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from l2d2c_sim.scenario.tasks import IMAGE_SIDE, CTGraphTasks, MiniGridTasks, TaskSettings
from l2d2c_sim.tasks.actions import ActionSpace, one_of
from l2d2c_sim.tasks.copies import Copies, SerialCopies
from l2d2c_sim.tasks.images import draw_images, mark_goal, to_observation
from l2d2c_sim.tasks.table import StateTable, frozen, tabulate
from l2d2c_sim.tasks.tree import Tree

if TYPE_CHECKING:
    from gymnasium import Env

    from l2d2c_sim.tasks.ctgraph import CTGraph

_CACHE_BYTES = 128 * 2**20
_TABLE_OVERHEAD = 2048  # bytes of Python objects around a table's arrays


class Suite(Protocol):
    """Tasks that fit one backbone. Threads may share it."""

    observation_size: int  # the network's inputs, with the constant one of a scaled task
    has_constant: bool  # a row's last input is the constant 1
    picture: tuple[int, int, int] | None  # the channels, height and width that a row holds
    channels_last: bool  # a picture's row lies as height, width, channels
    head: ActionSpace  # the widest of the tasks' spaces, which the policy head serves
    actions: int  # the outputs of the policy head

    def action_space(self, task: int) -> ActionSpace:
        """The task's own space turns the head's choice into an action."""

    def offered(self, task: int) -> np.ndarray | None:
        """Which of the head's options the task has, or which of its numbers. None if it has them all."""

    def environment(self, task: int, **kwargs: Any) -> "Env":
        """Makes one whose observations are flat, padded and unscaled. `Discrete` actions count from 0."""

    def copies(self, task: int, seeds: Sequence[int]) -> Copies:
        """Makes a copy for each seed, with rows like those of `environment`."""

    def table(self, task: int) -> StateTable | None:
        """Gives None if the task can only be stepped as an environment."""

    def most_states(self) -> int | None:
        """Counts the largest table's states, or gives None if some task has no table."""


def make_suite(settings: TaskSettings) -> Suite:
    """Raises `BadSetting` for environments that cannot be made, or cannot be learned together."""
    if isinstance(settings, CTGraphTasks):
        return CTGraphSuite(settings)
    # These libraries are slow to import, and the CT-graph's tables need neither.
    if isinstance(settings, MiniGridTasks):
        from l2d2c_sim.tasks.grids import MiniGridSuite

        return MiniGridSuite(settings)
    from l2d2c_sim.tasks.environments import GymnasiumSuite

    return GymnasiumSuite(settings)


class CTGraphSuite:
    """Builds a task's table when it is first asked for, and keeps the recent ones. Threads may share it.

    Tasks of one depth have the same tree, and for one image seed the same images. A task's own part is only
    where the reward is and which leaf is marked.
    """

    picture: tuple[int, int, int] | None = 1, IMAGE_SIDE, IMAGE_SIDE
    channels_last = has_constant = False

    def __init__(self, settings: CTGraphTasks) -> None:
        self.settings, self.head = settings, one_of(settings.actions)
        self.observation_size, self.actions = settings.observation_size, settings.actions
        self._trees = {
            depth: Tree(depth, settings.branching, settings.wait_probability) for depth in settings.depths
        }
        self._moves = {depth: tabulate(tree) for depth, tree in self._trees.items()}
        deepest = max(self._trees)
        self._largest = largest = self._trees[deepest]
        image_bytes = (largest.states + largest.leaves) * settings.observation_size * 4
        own_bytes = self._moves[deepest].reward.nbytes + largest.states * 8 + _TABLE_OVERHEAD
        self._observations = lru_cache(max(4, _CACHE_BYTES // image_bytes))(self._draw_observations)
        # A table keeps its images alive, so it is charged for them unless all the suite's images fit anyway.
        seeds = len(settings.image_seeds or ()) or settings.goal_of(settings.total - 1).image_seed
        all_fit = image_bytes * seeds * len(self._trees) <= _CACHE_BYTES
        table_bytes = own_bytes if all_fit else own_bytes + image_bytes
        self._tables = lru_cache(max(4, _CACHE_BYTES // table_bytes))(self._build_table)

    def action_space(self, task: int) -> ActionSpace:
        return self.head

    def offered(self, task: int) -> None:
        return None

    def environment(self, task: int, **kwargs: Any) -> "CTGraph":
        from l2d2c_sim.tasks.ctgraph import CTGraph

        settings = self.settings
        image_seed, depth, leaf = settings.goal_of(task)
        shape = depth, settings.branching, settings.wait_probability
        return CTGraph(*shape, image_seed, leaf, images=settings.image_rule, **kwargs)

    def copies(self, task: int, seeds: Sequence[int]) -> Copies:
        from l2d2c_sim.tasks.rows import Flat

        return SerialCopies(lambda: Flat(self.environment(task)), seeds, np.float32)

    def table(self, task: int) -> StateTable:
        return self._tables(task)

    def most_states(self) -> int:
        return int(self._largest.states)

    def _build_table(self, task: int) -> StateTable:
        image_seed, depth, leaf = self.settings.goal_of(task)
        tree, moves = self._trees[depth], self._moves[depth]
        goal = tree.first_leaf + leaf
        reward = (moves.entered == goal).astype(np.float64)
        shows = tree.image_numbers(self.settings.image_rule)
        shows[goal] += tree.leaves
        observations = self._observations(image_seed, depth)
        return StateTable(moves._replace(reward=frozen(reward)), observations, frozen(shows))

    def _draw_observations(self, image_seed: int, depth: int) -> np.ndarray:
        """Every plain image, then every leaf's again as a goal."""
        tree = self._trees[depth]
        plain = draw_images(image_seed, int(tree.image_numbers(self.settings.image_rule)[-1]) + 1)
        images = np.concatenate([plain, mark_goal(plain[-tree.leaves :])])
        return frozen(to_observation(images).reshape(len(images), -1))
