"""EnvPool's compiled environments: one alone as a Gymnasium environment, or many in one call.

EnvPool would spend the step after an episode's end on the reset. Here a copy is reset as soon as it ends, so
no such step is ever taken.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import envpool
import gymnasium
import numpy as np
from gymnasium import spaces

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.tasks.copies import Stepped, success_in
from l2d2c_sim.tasks.rows import RowShape, flattener, shape_of

_OURS = "seed", "env_seed", "num_envs", "batch_size", "env_type"
_NO_LIMIT = 2**31 - 1  # EnvPool's `max_episode_steps`, where an environment has none


class _Pool:
    """A pool whose episodes are sure to end. Only a new pool can be given new seeds."""

    def __init__(self, name: str, seeds: Sequence[int], step_limit: int, kwargs: dict[str, Any]) -> None:
        if name not in (known := envpool.list_all_envs()):
            raise BadInput(f"EnvPool has no such environment. {suggest(name, known)}")
        if taken := [key for key in _OURS if key in kwargs]:
            raise BadInput(f"the simulator sets {taken[0]} itself. Remove it from kwargs.")
        # A run's cores go to its workers, so each pool has one thread.
        given = {
            "num_threads": 1,
            "num_envs": len(seeds),
            "seed": [seed % _NO_LIMIT for seed in seeds],
        } | kwargs
        self.pool = envpool.make_gymnasium(name, **given)
        if self.pool.config["max_episode_steps"] == _NO_LIMIT:
            self.pool = envpool.make_gymnasium(name, **given | {"max_episode_steps": step_limit})
        if self.pool.config["max_num_players"] > 1:
            raise BadInput("it is a game for several players, and an agent here plays alone.")
        with warnings.catch_warnings(action="ignore"):  # of the precision of its own bounds
            self.observation_space, self.action_space = self.pool.observation_space, self.pool.action_space
        # As in the MiniGrid suite, the agent sees the grid and not the mission's text.
        self._key = "image" if name.startswith("MiniGrid-") else None
        if self._key:
            self.observation_space = self.observation_space[self._key]

    def reset(self, copies: np.ndarray) -> Any:
        return self._shown(self.pool.reset(copies)[0])

    def step(self, actions: np.ndarray, copies: np.ndarray) -> tuple[Any, Any, Any, Any, Any]:
        observations, rewards, terminated, truncated, infos = self.pool.step(actions, copies)
        return self._shown(observations), rewards, terminated, truncated, infos

    def _shown(self, observations: Any) -> Any:
        return observations[self._key] if self._key else observations


def _of_copy(batch: Any, at: int) -> Any:
    if isinstance(batch, dict):
        return {key: _of_copy(part, at) for key, part in batch.items()}
    return tuple(_of_copy(part, at) for part in batch) if isinstance(batch, tuple) else batch[at]


class PoolEnv(gymnasium.Env[Any, Any]):
    """A pool of one, for random play, wrappers, saved policies and learners of one's own."""

    _ONLY = np.zeros(1, np.int32)

    def __init__(self, name: str, step_limit: int, kwargs: dict[str, Any]) -> None:
        self._name, self._step_limit, self._kwargs = name, step_limit, kwargs
        self._pool = _Pool(name, [0], step_limit, kwargs)
        self.observation_space, self.action_space = self._pool.observation_space, self._pool.action_space
        self._max_episode_steps = self._pool.pool.config["max_episode_steps"]
        self.metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 30}
        self.render_mode = kwargs.get("render_mode")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._pool = _Pool(self._name, [seed], self._step_limit, self._kwargs)
        return _of_copy(self._pool.reset(self._ONLY), 0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = np.asarray(action, self.action_space.dtype)[None]
        observation, reward, terminated, truncated, info = _of_copy(self._pool.step(actions, self._ONLY), 0)
        return observation, float(reward), bool(terminated), bool(truncated), info

    def render(self) -> Any:
        frames = self._pool.pool.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._pool.pool.close()


class PoolCopies:
    """`Copies` that take a step in one call."""

    def __init__(
        self, name: str, step_limit: int, kwargs: dict[str, Any], seeds: Sequence[int], row: RowShape
    ) -> None:
        self._pool = _Pool(name, seeds, step_limit, kwargs)
        space, actions = self._pool.observation_space, self._pool.action_space
        self._flatten = None if isinstance(space, spaces.Box) else flattener(space)
        self._first_action = int(actions.start) if isinstance(actions, spaces.Discrete) else 0
        self._padded = shape_of(space).size < row.size
        self._places = shape_of(space).places_in(row)
        self.seen: np.ndarray = np.zeros((len(seeds), row.size), row.precision)
        self._all = np.arange(len(seeds), dtype=np.int32)
        self._infos: dict[str, Any] = {}
        self._show(self._all, self._pool.reset(self._all))

    def step(self, actions: np.ndarray, which: Sequence[int]) -> Stepped:
        copies = self._all if len(which) == len(self._all) else np.array(which, np.int32)
        own = actions + self._first_action if self._first_action else actions
        observations, rewards, terminated, truncated, self._infos = self._pool.step(own, copies)
        self._show(copies, observations)
        cut_short = {}
        if (ended := copies[terminated | truncated]).size:
            cut_short = {copy: self.seen[copy].copy() for copy in copies[truncated & ~terminated].tolist()}
            self._show(ended, self._pool.reset(ended))
        return Stepped(rewards.tolist(), terminated.tolist(), truncated.tolist(), cut_short)

    def successes(self) -> list[bool | None]:
        said = success_in(self._infos)
        return [None] * len(self._infos["env_id"]) if said is None else [bool(np.all(each)) for each in said]

    def _show(self, copies: np.ndarray, observations: Any) -> None:
        if self._flatten:
            rows = np.array([self._flatten(_of_copy(observations, at)) for at in range(len(copies))])
        else:
            rows = observations.reshape(len(copies), -1)
        self.seen[(copies[:, None], self._places) if self._padded else copies] = rows
