"""A scenario's tasks by number, as environments and as tables."""

from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from l2d2c_sim.scenario.tasks import CTGraphTasks, MiniGridTasks, TaskSettings
from l2d2c_sim.tasks.images import draw_images, mark_goal, to_observation
from l2d2c_sim.tasks.table import Table, frozen, tabulate
from l2d2c_sim.tasks.tree import Tree

if TYPE_CHECKING:
    from gymnasium import Env

    from l2d2c_sim.tasks.ctgraph import CTGraph

_CACHE_BYTES = 128 * 2**20
_TABLE_OVERHEAD = 2048  # bytes of Python objects around a table's arrays


class Suite(Protocol):
    """Tasks that fit one backbone. Threads may share it."""

    observation_size: int
    actions: int

    def environment(self, task: int) -> "Env":
        """A new one. Its observations are the network's input, and its actions count from 0."""

    def table(self, task: int) -> Table | None:
        """None if the task can only be stepped as an environment."""

    def most_states(self) -> int | None:
        """Of the largest table. None if some task has no table."""


def make_suite(settings: TaskSettings) -> Suite:
    """Raises `BadSetting` for environments that cannot be made, or cannot be learned together."""
    if isinstance(settings, CTGraphTasks):
        return CTGraphSuite(settings)
    # These libraries are slow to import, and the CT-graph's tables need neither.
    if isinstance(settings, MiniGridTasks):
        from l2d2c_sim.tasks.grids import MiniGridSuite

        return MiniGridSuite(settings)
    from l2d2c_sim.tasks.environments import GymnasiumSuite

    return GymnasiumSuite(settings.envs)


class CTGraphSuite:
    """Builds a task's table when it is first asked for, and keeps the recent ones. Threads may share it.

    All tasks have the same tree, and those of one image seed have the same images. A task's own part is only
    where the reward is and which leaf is marked.
    """

    def __init__(self, settings: CTGraphTasks) -> None:
        self.settings = settings
        self.observation_size, self.actions = settings.observation_size, settings.actions
        self._tree = Tree(settings.depth, settings.branching, settings.wait_probability)
        self._moves = tabulate(self._tree)
        image_bytes = (self._tree.states + self._tree.leaves) * settings.observation_size * 4
        own_bytes = self._moves.reward.nbytes + self._tree.states * 8 + _TABLE_OVERHEAD
        self._observations = lru_cache(max(4, _CACHE_BYTES // image_bytes))(self._draw_observations)
        # A table keeps its images alive, so it is charged for them unless all the suite's images fit anyway.
        all_fit = image_bytes * -(-settings.total // settings.leaves) <= _CACHE_BYTES
        table_bytes = own_bytes if all_fit else own_bytes + image_bytes
        self._tables = lru_cache(max(4, _CACHE_BYTES // table_bytes))(self._build_table)

    def environment(self, task: int) -> "CTGraph":
        from l2d2c_sim.tasks.ctgraph import CTGraph

        settings = self.settings
        return CTGraph(settings.depth, settings.branching, settings.wait_probability, *self._locate(task))

    def table(self, task: int) -> Table:
        return self._tables(task)

    def most_states(self) -> int:
        return self._tree.states

    def _locate(self, task: int) -> tuple[int, int]:
        if not 0 <= task < self.settings.total:
            raise ValueError(f"The tasks are 0 to {self.settings.total - 1}, not {task}.")
        return self.settings.image_seed_and_leaf(task)

    def _build_table(self, task: int) -> Table:
        image_seed, leaf = self._locate(task)
        goal = self._tree.first_leaf + leaf
        reward = (self._moves.entered == goal).astype(np.float64)
        shows = np.arange(self._tree.states, dtype=np.int64)
        shows[goal] += self._tree.leaves
        moves = self._moves._replace(reward=frozen(reward))
        return Table(moves, self._observations(image_seed), frozen(shows))

    def _draw_observations(self, image_seed: int) -> np.ndarray:
        """Every state's plain image, then every leaf's again as a goal."""
        plain = draw_images(image_seed, self._tree.states)
        images = np.concatenate([plain, mark_goal(plain[self._tree.first_leaf :])])
        return frozen(to_observation(images).reshape(len(images), -1))
