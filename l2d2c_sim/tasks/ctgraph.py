"""The CT-graph as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from l2d2c_sim.scenario.tasks import IMAGE_SIDE, Images
from l2d2c_sim.tasks.images import draw_images, mark_goal, to_observation
from l2d2c_sim.tasks.tree import Tree

_CELL_PIXELS = 20


class CTGraph(Tree, gymnasium.Env[np.ndarray, np.int64]):
    """One task: the images of `image_seed`, and a goal at `leaf`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012 (Gymnasium's own)

    def __init__(
        self,
        depth: int = 2,
        branching: int = 2,
        wait_probability: float = 0.0,
        image_seed: int = 1,
        leaf: int = 0,
        step_limit: int | None = None,
        images: Images = "by_state",
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"The CT-graph's only render_mode is 'rgb_array', not {render_mode!r}.")
        super().__init__(depth, branching, wait_probability, leaf, step_limit)
        self.image_seed, self.render_mode = image_seed, render_mode
        self._shows = self.image_numbers(images)
        self.action_space = gymnasium.spaces.Discrete(self.actions)
        self.observation_space = gymnasium.spaces.Box(0.0, 1.0, (IMAGE_SIDE, IMAGE_SIDE), np.float32)
        self.state = self.start
        self._steps = 0

    def observation(self, state: int) -> np.ndarray:
        image = draw_images(self.image_seed, self.states)[self._shows[state]]
        return to_observation(mark_goal(image) if state == self.goal else image)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._steps = self.start, 0
        return self.observation(self.state), {}

    def step(self, action: int | np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"The actions are 0 to {self.branching}, not {action!r}.")
        draw = self.np_random.random()
        for outcome in self.outcomes(self.state, int(action)):
            draw -= outcome.probability
            if draw < 0:
                break
        self.state = outcome.state
        self._steps += 1
        truncated = self._steps == self.step_limit and not outcome.terminated
        return self.observation(self.state), outcome.reward, outcome.terminated, truncated, {}

    def render(self) -> Any:
        """The image that the agent sees, enlarged."""
        grey = np.rint(255 * self.observation(self.state)).astype(np.uint8)
        frame = np.kron(grey[:, :, None], np.ones((_CELL_PIXELS, _CELL_PIXELS, 3), np.uint8))
        return frame if self.render_mode else None
