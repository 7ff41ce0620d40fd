"""Meta-World's tasks for a robot arm, with their goals in view and drawn from the seed."""

from typing import Any

import gymnasium
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from l2d2c_sim.core.errors import BadInput, suggest


class MetaWorld(gymnasium.Wrapper):
    """Each episode has a new goal and new places for the objects, unless a `goal_seed` fixes them."""

    def __init__(self, name: str, goal_seed: int | None, **kwargs: Any) -> None:
        if name not in ALL_V3_ENVIRONMENTS:
            raise BadInput(f"Meta-World has no such task. {suggest(name, ALL_V3_ENVIRONMENTS)}")
        arm = ALL_V3_ENVIRONMENTS[name](**kwargs)
        # The package's own benchmarks set these too, but draw their 50 goals from NumPy's global generator.
        arm._set_task_called, arm.seeded_rand_vec = True, True
        arm._freeze_rand_vec, arm._partially_observable = False, False
        del arm.sawyer_observation_space  # as cached, it would clip the goal to 0
        super().__init__(arm)
        self._arm, self._goal_seed = arm, goal_seed
        self._max_episode_steps = arm.max_path_length
        # Some tasks show a goal outside the bounds that they declare for it.
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, arm.observation_space.shape, np.float64
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        seed = seed if self._goal_seed is None else self._goal_seed
        if seed is not None:
            self._arm.seed(seed)  # its own reset ignores the seed
        return self.env.reset()
