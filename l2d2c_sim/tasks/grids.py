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
from l2d2c_sim.scenario.tasks import MiniGridTasks
from l2d2c_sim.tasks.environments import LONGEST_EPISODE, GymnasiumSuite, blaming, limited, make_environment
from l2d2c_sim.tasks.floors import with_measured
from l2d2c_sim.tasks.random_play import STEPS, mean_return, random_steps
from l2d2c_sim.tasks.rows import Flat
from l2d2c_sim.tasks.table import StateTable, Transition, frozen, tabulate

_IMAGE_SCALE = np.float32(0.1)
_MOVES = 3  # left, right and forward: the actions that leave the grid as it is
_ALL_BUT_DONE = 6  # under MiniGrid's own rules the seventh action does nothing
_SCENERY = frozenset({"wall", "floor", "lava", "goal"})  # what cannot be picked up or opened
_LAYOUTS_SEEN = 8  # of random ones, to tell what they hold
_LATENESS_COST = 0.9  # in MiniGridEnv's reward

Pose = tuple[int, int, int]  # x, y, direction


class FixedMiniGrid(gymnasium.Wrapper):
    """The scaled image, the first few actions, and the same layout at every reset."""

    def __init__(self, env: gymnasium.Env, actions: int, layout_seed: int | None) -> None:
        super().__init__(env)
        _bare(env)
        seen = env.observation_space
        shape = (seen["image"] if isinstance(seen, spaces.Dict) else seen).shape
        self.observation_space = spaces.Box(0.0, np.inf, shape, np.float32)
        self.action_space = spaces.Discrete(min(actions, spaces.flatdim(env.action_space)))
        self._layout_seed = layout_seed

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        seed = seed if self._layout_seed is None else self._layout_seed
        observation, info = self.env.reset(seed=seed, options=options)
        return _image(observation), info

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(int(action))
        return _image(observation), reward, terminated, truncated, info


def _image(observation: Any) -> np.ndarray:
    image = observation["image"] if isinstance(observation, dict) else observation
    return np.asarray(image.astype(np.float32) * _IMAGE_SCALE)


def _bare(env: gymnasium.Env) -> MiniGridEnv:
    if not isinstance(env.unwrapped, MiniGridEnv):
        raise BadInput("this is no MiniGrid environment. For others, write suite: gymnasium.")
    return env.unwrapped


def with_actions(settings: MiniGridTasks) -> MiniGridTasks:
    """Unless their number is stated, the tasks get as many actions as any of them can use."""
    if settings.actions is not None:
        return settings
    needs = []
    for task in settings.distinct().values():
        with blaming(task, settings.envs[task]), closing(make_environment(settings, task)) as env:
            needs.append(_actions_needed(env, settings.layout_of(task)))
    return settings.model_copy(update={"actions": max(needs)})


def _actions_needed(env: gymnasium.Env, layout_seed: int | None) -> int:
    bare, offered = _bare(env), spaces.flatdim(env.action_space)
    if type(bare).step is not MiniGridEnv.step:  # rules of its own may pay for any action
        return max(_MOVES, min(offered, len(bare.actions)))
    for seed in range(_LAYOUTS_SEEN) if layout_seed is None else [layout_seed]:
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


def with_punishing_floors(settings: MiniGridTasks) -> MiniGridTasks:
    """The paper's floor of 0 is for tasks that never pay less. For the others, random play's is stated."""
    floors: dict[str, float | None] = {}
    envs = list(settings.envs)
    for task, named in enumerate(settings.envs):
        if named.floor is None:
            if (recipe := settings.recipe(task)) not in floors:
                with blaming(task, named):
                    floors[recipe] = _punishing_floor(settings, task)
            if (floor := floors[recipe]) is not None:
                envs[task] = with_measured(named, floor)
    return settings.model_copy(update={"envs": envs})


def _punishing_floor(settings: MiniGridTasks, task: int) -> float | None:
    with closing(make_environment(settings, task)) as env:
        if _has_plain_rules(env):
            return None
        # Most episodes end early in a crash, so it takes many to meet the few that reach the goal.
        played = random_steps(_grid(settings, task, limited(env, "max_steps")), episodes=STEPS)
        rewards, ends = zip(*((step.reward, step.ended) for step in played), strict=True)
    return mean_return(rewards, sum(ends)) if min(rewards) < 0 else None


def _grid(settings: MiniGridTasks, task: int, env: gymnasium.Env) -> FixedMiniGrid:
    return FixedMiniGrid(env, settings.actions or _MOVES, settings.layout_of(task))


class MiniGridSuite(GymnasiumSuite):
    """A task has a table if its layout is fixed, and no action can change its grid."""

    def __init__(self, settings: MiniGridTasks) -> None:
        self._settings = with_actions(settings)
        self._tables = cache(self._build_table)
        super().__init__(self._settings)

    def table(self, task: int) -> StateTable | None:
        return self._tables(task)

    def most_states(self) -> int | None:
        tables = [table for table in map(self.table, range(self._settings.total)) if table]
        return max(len(table.shows) for table in tables) if len(tables) == self._settings.total else None

    def _unflattened(self, task: int, **kwargs: Any) -> FixedMiniGrid:
        return _grid(
            self._settings, task, limited(make_environment(self._settings, task, **kwargs), "max_steps")
        )

    def _build_table(self, task: int) -> StateTable | None:
        if (layout_seed := self._settings.layout_of(task)) is None or self.offered(task) is not None:
            return None
        with closing(make_environment(self._settings, task)) as env:
            if not _has_plain_rules(env) or not 1 <= env.get_wrapper_attr("max_steps") <= LONGEST_EPISODE:
                return None
            if self.actions > _MOVES and _actions_needed(env, layout_seed) > _MOVES:
                return None
            survey = _Survey(Flat(_grid(self._settings, task, env), self.row), self.actions)
        observations, shows = np.unique(survey.observations, axis=0, return_inverse=True)
        moves = tabulate(survey)._replace(lateness_cost=_LATENESS_COST)
        return StateTable(moves, frozen(observations), frozen(shows.ravel().astype(np.int64)))


def _has_plain_rules(env: gymnasium.Env) -> bool:
    """Whether nothing but the agent's pose and the step count can decide what a move does."""
    bare = env.env if type(env) is OrderEnforcing else env
    rules = "step", "_reward", "gen_obs", "gen_obs_grid"
    own = type(bare).__module__.startswith("minigrid.envs.")  # another's reset might ignore the seed
    return own and all(getattr(type(bare), rule) is getattr(MiniGridEnv, rule) for rule in rules)


class _Survey:
    """`Dynamics` found by trying each move from each pose that can be reached, in the real environment."""

    start = 0

    def __init__(self, env: Flat, actions: int) -> None:
        self.actions = actions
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
        if action >= _MOVES:  # there is nothing to pick up, drop or open
            return (Transition(1.0, state, 0.0, (state, 0) not in self._found),)
        # No move is ever made from the goal or from lava.
        return (self._found.get((state, action), Transition(1.0, state, 0.0, True)),)


def _pose(grid: Any) -> Pose:
    return int(grid.agent_pos[0]), int(grid.agent_pos[1]), int(grid.agent_dir)
