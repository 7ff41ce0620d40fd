"""Tasks from the `minigrid` package, as the paper sets them up."""

from contextlib import closing
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing
from minigrid.minigrid_env import MiniGridEnv

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.wording import counted
from l2d2c_sim.scenario.tasks import Environment, MiniGridTasks
from l2d2c_sim.tasks.environments import LONGEST_EPISODE, GymnasiumSuite, blaming, limited, make_environment
from l2d2c_sim.tasks.table import Table, Transition, frozen, tabulate

_IMAGE_SCALE = np.float32(0.1)
_MOVES = 3  # left, right and forward: the actions that leave the grid as it is
_ALL_BUT_DONE = 6  # under MiniGrid's own rules the seventh action does nothing
_SCENERY = frozenset({"wall", "floor", "lava", "goal"})  # what cannot be picked up or opened
_LAYOUTS_SEEN = 8  # of random ones, to tell what they hold
_LATENESS_COST = 0.9  # in MiniGridEnv's reward

Pose = tuple[int, int, int]  # x, y, direction


class Grid(gymnasium.Wrapper):
    """The scaled image as one row, the first few actions, and the same layout at every reset."""

    def __init__(self, env: gymnasium.Env, settings: MiniGridTasks) -> None:
        super().__init__(env)
        seen, offered = env.observation_space, spaces.flatdim(env.action_space)
        _bare(env)
        assert settings.actions is not None
        if offered < settings.actions:
            own = counted(offered, "action")
            raise BadInput(f"it has {own}, and all tasks must have the same {settings.actions}.")
        self._layout_seed = None if settings.layout_seed == "random" else settings.layout_seed
        inputs = spaces.flatdim(seen["image"] if isinstance(seen, spaces.Dict) else seen)
        self.observation_space = spaces.Box(0.0, np.inf, (inputs,), np.float32)
        self.action_space = spaces.Discrete(settings.actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        seed = seed if self._layout_seed is None else self._layout_seed
        observation, info = self.env.reset(seed=seed, options=options)
        return _row(observation), info

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(int(action))
        return _row(observation), reward, terminated, truncated, info


def _row(observation: Any) -> np.ndarray:
    image = observation["image"] if isinstance(observation, dict) else observation
    return np.asarray(image.ravel().astype(np.float32) * _IMAGE_SCALE)


def _bare(env: gymnasium.Env) -> MiniGridEnv:
    if not isinstance(env.unwrapped, MiniGridEnv):
        raise BadInput("this is no MiniGrid environment. For others, write suite: gymnasium.")
    return env.unwrapped


def with_actions(settings: MiniGridTasks) -> MiniGridTasks:
    """The same tasks, which unless it is stated have as many actions as any of them can use."""
    if settings.actions is not None:
        return settings
    needs: dict[str, int] = {}
    for task, named in enumerate(settings.envs):
        if named.recipe not in needs:
            with blaming(task, named):
                needs[named.recipe] = _actions_needed(named, settings)
    return settings.model_copy(update={"actions": max(needs.values())})


def _actions_needed(named: Environment, settings: MiniGridTasks) -> int:
    with closing(make_environment(named)) as env:
        bare, offered = _bare(env), spaces.flatdim(env.action_space)
        if type(bare).step is not MiniGridEnv.step:  # rules of its own may pay for any action
            return max(_MOVES, min(offered, len(bare.actions)))
        for seed in range(_LAYOUTS_SEEN) if settings.layout_seed == "random" else [settings.layout_seed]:
            env.reset(seed=seed)
            if any(cell is not None and cell.type not in _SCENERY for cell in bare.grid.grid):
                return max(_MOVES, min(offered, _ALL_BUT_DONE))
        return _MOVES


def check_solvable(settings: MiniGridTasks) -> None:
    """Refuses a stated number of actions where a task's table proves that nothing can be earned."""
    if settings.actions != _MOVES:
        return
    needed = with_actions(settings.model_copy(update={"actions": None})).actions
    if needed == _MOVES:
        return
    suite = MiniGridSuite(settings)
    for task, named in enumerate(settings.envs):
        if (table := suite.table(task)) and not table.moves.reward.any():
            problem = f"with 3, {named.id} cannot be solved. Write {needed}, or leave the key out."
            raise BadSetting("tasks.actions", problem)


class MiniGridSuite(GymnasiumSuite):
    """Tasks with a fixed layout and three actions have tables."""

    def __init__(self, settings: MiniGridTasks) -> None:
        self._settings = with_actions(settings)
        self._tables = cache(self._build_table)
        super().__init__(settings.envs)

    def environment(self, task: int) -> Grid:
        return Grid(limited(make_environment(self._named[task]), "max_steps"), self._settings)

    def table(self, task: int) -> Table | None:
        return self._tables(task)

    def most_states(self) -> int | None:
        tables = [table for table in map(self.table, range(len(self._named))) if table]
        return max(len(table.shows) for table in tables) if len(tables) == len(self._named) else None

    def _build_table(self, task: int) -> Table | None:
        if self._settings.layout_seed == "random" or self._settings.actions != _MOVES:
            return None
        with Grid(make_environment(self._named[task]), self._settings) as env:
            if not _has_plain_rules(env.env) or not 1 <= env.get_wrapper_attr("max_steps") <= LONGEST_EPISODE:
                return None
            survey = _Survey(env)
        observations, shows = np.unique(survey.observations, axis=0, return_inverse=True)
        moves = tabulate(survey)._replace(lateness_cost=_LATENESS_COST)
        return Table(moves, frozen(observations), frozen(shows.ravel().astype(np.int64)))


def _has_plain_rules(env: gymnasium.Env) -> bool:
    """Whether nothing but the agent's pose and the step count can decide what a move does."""
    bare = env.env if type(env) is OrderEnforcing else env
    rules = "step", "_reward", "gen_obs", "gen_obs_grid"
    own = type(bare).__module__.startswith("minigrid.envs.")  # another's reset might ignore the seed
    return own and all(getattr(type(bare), rule) is getattr(MiniGridEnv, rule) for rule in rules)


class _Survey:
    """`Dynamics` found by trying each move from each pose that can be reached, in the real environment."""

    actions = _MOVES
    start = 0

    def __init__(self, env: Grid) -> None:
        grid: Any = env.unwrapped
        self.observations = [env.reset()[0]]
        self.step_limit: int | None = grid.max_steps
        self._found: dict[tuple[int, int], Transition] = {}
        numbers = {_pose(grid): self.start}
        waiting = list(numbers)
        for pose in waiting:
            for action in range(_MOVES):
                # The step brings the count to 0, at which a reward is whole.
                grid.agent_pos, grid.agent_dir, grid.step_count = pose[:2], pose[2], -1
                observation, reward, terminated, _, _ = env.step(action)
                if (entered := _pose(grid)) not in numbers:
                    numbers[entered] = len(numbers)
                    self.observations.append(observation)
                    waiting += [] if terminated else [entered]
                self._found[numbers[pose], action] = Transition(1.0, numbers[entered], reward, terminated)
        self.states = len(numbers)

    def outcomes(self, state: int, action: int) -> tuple[Transition]:
        # No move is ever made from the goal or from lava.
        return (self._found.get((state, action), Transition(1.0, state, 0.0, True)),)


def _pose(grid: Any) -> Pose:
    return int(grid.agent_pos[0]), int(grid.agent_pos[1]), int(grid.agent_dir)
