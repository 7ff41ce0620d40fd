"""A scenario's tasks by number, as environments and as tables."""

from functools import lru_cache

import numpy as np

from l2d2c_sim.scenario.learning import CTGraphTasks
from l2d2c_sim.tasks.ctgraph import CTGraph
from l2d2c_sim.tasks.images import draw_images, mark_goal, to_observation
from l2d2c_sim.tasks.table import Table, frozen, tabulate

_CACHE_BYTES = 128 * 2**20
_TABLE_OVERHEAD = 2048  # bytes of Python objects around a table's arrays


class CTGraphSuite:
    """Builds a task's table when it is first asked for, and keeps the recent ones. Threads may share it.

    All tasks have the same tree, and those of one image seed have the same images. A task's own part is only
    where the reward is and which leaf is marked.
    """

    def __init__(self, settings: CTGraphTasks) -> None:
        self.settings = settings
        self._tree = self.environment(0)
        self._moves = tabulate(self._tree)
        image_bytes = (self._tree.states + self._tree.leaves) * settings.observation_size * 4
        own_bytes = self._moves.reward.nbytes + self._tree.states * 8 + _TABLE_OVERHEAD
        self._observations = lru_cache(max(4, _CACHE_BYTES // image_bytes))(self._draw_observations)
        # A table keeps its images alive, so it is charged for them unless all the suite's images fit anyway.
        all_fit = image_bytes * -(-settings.total // settings.leaves) <= _CACHE_BYTES
        table_bytes = own_bytes if all_fit else own_bytes + image_bytes
        self.table = lru_cache(max(4, _CACHE_BYTES // table_bytes))(self._build_table)

    def environment(self, task: int) -> CTGraph:
        settings = self.settings
        if not 0 <= task < settings.total:
            raise ValueError(f"The tasks are 0 to {settings.total - 1}, not {task}.")
        image_seed, leaf = settings.image_seed_and_leaf(task)
        return CTGraph(settings.depth, settings.branching, settings.wait_probability, image_seed, leaf)

    def _build_table(self, task: int) -> Table:
        environment = self.environment(task)
        reward = (self._moves.entered == environment.goal).astype(np.float64)
        shows = np.arange(environment.states, dtype=np.int64)
        shows[environment.goal] += environment.leaves
        moves = self._moves._replace(reward=frozen(reward))
        return Table(moves, self._observations(environment.image_seed), frozen(shows))

    def _draw_observations(self, image_seed: int) -> np.ndarray:
        """Every state's plain image, then every leaf's again as a goal."""
        plain = draw_images(image_seed, self._tree.states)
        images = np.concatenate([plain, mark_goal(plain[self._tree.first_leaf :])])
        return frozen(to_observation(images).reshape(len(images), -1))
