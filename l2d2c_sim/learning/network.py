"""What the learners that really train the shared network have in common."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.learning.backbone import Backbone, encoded_size, shapes_between
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.ppo.batch import Diagnostics, Policy, Rules
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.floors import with_floors
from l2d2c_sim.tasks.scaling import Scaler
from l2d2c_sim.tasks.suite import Suite, make_suite
from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from l2d2c_sim.kernels.cpu.engine import FusedEngine
    from l2d2c_sim.learning.ppo.experience import Collector


class NetworkLearner(Learner):
    """The tasks, the backbone and the CPU engine, each made on first use: `check` needs no Numba."""

    Settings = PPOSettings
    statistics: tuple[str, ...] = (*Diagnostics._fields, "episodes")
    scales_tasks = True

    @cached_property
    def suite(self) -> Suite:
        return make_suite(self.scenario.tasks)

    @cached_property
    def backbone(self) -> Backbone:
        shapes = shapes_between(self.suite.observation_size, self.settings.hidden, self.suite.actions)
        return Backbone(shapes, self.settings.backbone_seed, self.suite.action_space(0).choices)

    @cached_property
    def collector(self) -> "Collector":
        from l2d2c_sim.learning.ppo.experience import Collector

        tasks = with_floors(self.scenario.tasks, scaled=True)  # a plan's have their scalings already
        envs = tasks.envs if isinstance(tasks, GymnasiumTasks) else []
        return Collector(
            self.suite, self.settings, {task: Scaler(env.scaling) for task, env in enumerate(envs)}
        )

    @cached_property
    def networks(self) -> "FusedEngine":
        from l2d2c_sim.kernels.cpu.engine import FusedEngine

        return FusedEngine(self.backbone, Rules.of(self.settings), masked=not self.one_network)

    def policy(self, payload: Any, task: int) -> Policy:
        """Always on the CPU engine, so that a mask's score does not depend on what trained it."""
        return self.networks.network(payload)

    def play(self, payload: Any, task: int, episodes: int, seed: int) -> tuple[float, int]:
        return self.collector.play(self.policy(payload, task), task, episodes, np.random.default_rng(seed))

    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        return self.play(payload, task, episodes, seed)[0]

    def holds_the_gil(self) -> bool:
        return self.device == "cpu" and self.suite.most_states() is None

    def size(self, encoding: Encoding) -> int:
        return encoded_size(self.scenario.tasks, self.settings.hidden, encoding)

    def saved_with_masks(self, task: int) -> dict[str, Any]:
        return {"actions": self.suite.action_space(task).saved()}

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> Any:
        shapes = dict(zip(self.backbone.names, self.backbone.shapes, strict=True))
        if {name: np.shape(tensor) for name, tensor in tensors.items()} != shapes:
            raise ValueError(f"Expected arrays of these names and shapes: {shapes}.")
        flat = np.concatenate([np.ravel(tensors[name]) for name in shapes], dtype=np.float32)
        if not np.isfinite(flat).all():
            raise ValueError("The arrays hold numbers that are not finite.")
        return frozen(flat)
