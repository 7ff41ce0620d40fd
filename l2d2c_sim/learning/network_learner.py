"""What the learners that really train the shared network have in common."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from l2d2c_sim.core.jobs import Encoding, Score
from l2d2c_sim.learning import devices
from l2d2c_sim.learning.backbone import Backbone, Spaces
from l2d2c_sim.learning.encodings import encoded_size
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.ppo.batch import Diagnostics, Policy
from l2d2c_sim.learning.recipes import recipe_for
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.floors import with_floors
from l2d2c_sim.tasks.suite import Suite, make_suite

if TYPE_CHECKING:
    from l2d2c_sim.learning.engine import HostEngine
    from l2d2c_sim.learning.ppo.experience import Collector
    from l2d2c_sim.learning.ppo.stepping import Played


class NetworkLearner(Learner):
    """The tasks, the backbone and the CPU engine, each made on first use: `check` needs no Numba."""

    Settings = PPOSettings
    statistics: tuple[str, ...] = (*Diagnostics._fields, "episodes")
    scales_tasks = True

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return recipe_for(scenario)

    @cached_property
    def suite(self) -> Suite:
        return make_suite(self.scenario.tasks)

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone(Spaces.of(self.suite), self.settings)

    @cached_property
    def collector(self) -> "Collector":
        from l2d2c_sim.learning.ppo.experience import Collector
        from l2d2c_sim.learning.ppo.scaling import Scaler

        tasks = with_floors(self.scenario.tasks, scaled=True)  # a plan's have their scalings already
        envs = tasks.envs if isinstance(tasks, GymnasiumTasks) else []
        return Collector(
            self.suite, self.settings, {task: Scaler(env.scaling) for task, env in enumerate(envs)}
        )

    @cached_property
    def host(self) -> "HostEngine":
        """The quickest engine on the CPU."""
        engine = devices.engine_class(devices.quickest_engine(self, "cpu")[0])
        host: HostEngine = engine(self.backbone, self.collector, not self.one_network)
        return host

    def policy(self, payload: Any, task: int) -> Policy:
        """It acts on the CPU, so that a mask's return does not depend on what trained it."""
        return self.host.network(payload, task)

    def play(self, payload: Any, task: int, episodes: int, seed: int) -> tuple[float, int]:
        return self._played(payload, task, episodes, seed)[:2]

    def score(self, payload: Any, task: int, episodes: int, seed: int) -> Score:
        if any(
            getattr(type(self), name) is not getattr(NetworkLearner, name) for name in ("evaluate", "play")
        ):
            return super().score(payload, task, episodes, seed)  # a subclass evaluates in its own way
        played = self._played(payload, task, episodes, seed)
        return Score(played.mean_return, played.success)

    def _played(self, payload: Any, task: int, episodes: int, seed: int) -> "Played":
        return self.collector.play(self.policy(payload, task), task, episodes, np.random.default_rng(seed))

    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        return self.play(payload, task, episodes, seed)[0]

    def holds_the_gil(self) -> bool:
        return self.device == "cpu" and (self.engine == "torch" or self.suite.most_states() is None)

    def size(self, encoding: Encoding) -> int:
        return encoded_size(self.backbone, encoding)

    def saved_with_masks(self, task: int) -> dict[str, Any]:
        offered = self.suite.offered(task)
        return {
            "actions": self.suite.action_space(task).saved(),
            "spaces": self.backbone.spaces._asdict(),
            "offered": None if offered is None else offered.tolist(),
        }

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> Any:
        return self.backbone.flat(tensors)
