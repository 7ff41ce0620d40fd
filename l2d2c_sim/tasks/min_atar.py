"""MinAtar's five games, each with only the actions that do something in it."""

from typing import Any

import gymnasium
import numpy as np
from minatar.gym import BaseEnv

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.scenario.fields import snake_case

GAMES = "asterix", "breakout", "freeway", "seaquest", "space_invaders"
_CELL_PIXELS = 24


class MinAtar(gymnasium.Wrapper):
    """A game whose episode follows from its seed alone, and whose frames a video can hold."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        if snake_case(name) not in GAMES:
            raise BadInput(f"MinAtar has no such game. {suggest(name, GAMES)}")
        made = BaseEnv(snake_case(name), **{"use_minimal_action_set": True} | kwargs)
        super().__init__(made)
        self._game = made.game
        self.metadata = made.metadata | {"render_fps": 10}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self._game.last_action = 0  # a sticky action would otherwise come from the episode before
        return self.env.reset(seed=seed)

    def render(self) -> Any:
        frame: Any = self.env.render()
        if self.render_mode != "rgb_array":
            return frame
        return (255 * frame).astype(np.uint8).repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
