"""Any Gymnasium environment as a task."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.imports import import_code, import_named
from l2d2c_sim.core.wording import counted
from l2d2c_sim.scenario.tasks import Environment
from l2d2c_sim.tasks.actions import ActionSpace, one_of
from l2d2c_sim.tasks.checks import OLD_API, check_environment, with_checked_states
from l2d2c_sim.tasks.scaling import Part
from l2d2c_sim.tasks.table import Table

# For an environment that declares no limit of its own. Evaluation could otherwise last for ever.
STEP_LIMIT = 10_000
LONGEST_EPISODE = 1_000_000
# The checks' steps in one environment, and in all of a long list together.
_TRIAL_STEPS, _ALL_TRIAL_STEPS = 256, 16_384


def make_environment(named: Environment) -> gymnasium.Env:
    """The environment as its author made it."""
    where, _, name = named.id.rpartition(":")
    kwargs: dict[str, Any] = deepcopy(named.kwargs)  # an environment may change what it is given
    if where and name.isidentifier():
        made = import_named(named.id)(**kwargs)
        if not isinstance(made, gymnasium.Env):
            if any(kind.__module__.startswith("gym.") for kind in type(made).__mro__):
                raise BadInput(OLD_API)
            raise BadInput(f"it must return a gymnasium.Env, not {type(made).__name__}.")
        return made
    if where:
        import_code(where)  # Gymnasium's own `module:Name-v0`: the module registers the id
    return gymnasium.make(name, **{"disable_env_checker": True} | kwargs)


def limited(env: gymnasium.Env, declared_as: str = "_max_episode_steps") -> gymnasium.Env:
    """The environment with episodes that are sure to end: it may declare a limit and not enforce it."""
    declared = env.get_wrapper_attr(declared_as) if env.has_wrapper_attr(declared_as) else None
    if declared is None:
        declared = getattr(env.unwrapped.spec, "max_episode_steps", None)
    if not isinstance(declared, Real) or not 1 <= float(declared) < np.inf:
        return TimeLimit(env, STEP_LIMIT)
    steps = int(min(float(declared), LONGEST_EPISODE))
    inner = env
    while isinstance(inner, gymnasium.Wrapper) and not isinstance(inner, TimeLimit):
        inner = inner.env
    # A wrapper around a `TimeLimit` may join several of its episodes into one.
    return TimeLimit(env, max(steps, STEP_LIMIT) if isinstance(inner, TimeLimit) else steps)


@contextmanager
def blaming(task: int, named: Environment) -> Iterator[None]:
    """Turns whatever the user's own code raises into a message that names the setting."""
    try:
        yield
    except Exception as error:
        explained = isinstance(error, BadInput | gymnasium.error.Error)
        cause = str(error) if explained else f"it failed with {type(error).__name__}: {error}"
        raise BadSetting(f"tasks.envs.{task}", f"{named.id}: {cause}") from error


def check_environments(named: Sequence[Environment]) -> None:
    """Refuses those that would corrupt a result. One that is listed several times is tried once."""
    distinct = {each.recipe: task for task, each in reversed(list(enumerate(named)))}
    steps = min(_TRIAL_STEPS, _ALL_TRIAL_STEPS // len(distinct))
    for task in sorted(distinct.values()):
        with blaming(task, named[task]):
            check_environment(partial(make_environment, named[task]), steps)


class Flat(gymnasium.Wrapper):
    """Observations as one row of float32, with discrete parts one-hot, and `Discrete` actions from 0."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        if read_actions(env.action_space) is None:
            raise BadInput(
                f"its actions are {env.action_space}. The built-in learners need Discrete, MultiDiscrete, "
                "MultiBinary or Box. Use Gymnasium's TransformAction, or a learner of your own."
            )
        if not _flattens(env.observation_space):
            raise BadInput(
                "its observations are no fixed number of numbers. Use Box, Discrete, or a Dict or Tuple of "
                "them. For MiniGrid, write suite: minigrid."
            )
        self._seen = env.observation_space
        self._flatten = spaces.flatten.dispatch(type(self._seen))  # once, and not at every step
        self._first_action: int | None = None
        if isinstance(env.action_space, spaces.Discrete):
            self._first_action = int(env.action_space.start)
            self.action_space = spaces.Discrete(int(env.action_space.n))
        self.observation_space = spaces.Box(-np.inf, np.inf, (spaces.flatdim(self._seen),), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._row(observation), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        own = action if self._first_action is None else self._first_action + int(action)
        observation, reward, terminated, truncated, info = self.env.step(own)
        return self._row(observation), reward, terminated, truncated, info

    def _row(self, observation: Any) -> np.ndarray:
        return np.asarray(self._flatten(self._seen, observation), np.float32)


def read_actions(space: gymnasium.Space[Any]) -> ActionSpace | None:
    """None for a space that the network has no head for. A `Discrete` one counts from 0, as in `Flat`."""
    if isinstance(space, spaces.Discrete):
        return one_of(int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return ActionSpace(False, space.start, space.start + space.nvec - 1, str(space.dtype))
    if isinstance(space, spaces.MultiBinary):
        return ActionSpace(False, np.zeros(space.shape), np.ones(space.shape), str(space.dtype))
    if isinstance(space, spaces.Box):
        return ActionSpace(True, space.low, space.high, str(space.dtype))
    return None


def parts_of(space: gymnasium.Space[Any]) -> Iterator[Part]:
    """In the order in which they are flattened."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from parts_of(part)
    elif isinstance(space, spaces.Box):
        yield Part(space.low.size, (space.low.astype(float).ravel(), space.high.astype(float).ravel()))
    else:
        yield Part(spaces.flatdim(space), None)


def _flattens(space: gymnasium.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = list(space.values() if isinstance(space, spaces.Dict) else space)
        return bool(parts) and all(map(_flattens, parts))
    return isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def own_environment(named: Environment) -> gymnasium.Env[Any, Any]:
    """With its author's spaces, and episodes that are sure to end."""
    return with_checked_states(limited(make_environment(named)))


class GymnasiumSuite:
    """Making one tries each environment once, so that a bad one is refused before anything runs."""

    def __init__(self, named: Sequence[Environment], scale: bool = False) -> None:
        self._named = named
        tried = [self._try(task) for task in range(len(named))]
        self._action_spaces = [actions for _, actions in tried]
        inputs, actions = tried[0]
        for task, (own_inputs, own_actions) in enumerate(tried):
            if (own_inputs, own_actions.choices, own_actions.size) != (inputs, actions.choices, actions.size):
                problem = (
                    f"{named[task].id} has {counted(own_inputs, 'input')} and {own_actions} actions, but "
                    f"{named[0].id} has {inputs:,} and {actions}. All tasks share one backbone, so these "
                    "must be the same."
                )
                raise BadSetting(f"tasks.envs.{task}", problem)
            runs = (scaling := named[task].scaling) and scaling.inputs
            if runs and (stated := sum(run.count for run in runs)) != inputs:
                problem = f"it covers {counted(stated, 'number')}, and an observation has {inputs:,}."
                raise BadSetting(f"tasks.envs.{task}.scaling.inputs", problem)
        self.observation_size, self.actions = inputs + scale, actions.outputs

    def action_space(self, task: int) -> ActionSpace:
        return self._action_spaces[task]

    def environment(self, task: int) -> gymnasium.Env:
        return Flat(own_environment(self._named[task]))

    def table(self, task: int) -> Table | None:
        return None

    def most_states(self) -> int | None:
        return None

    def _try(self, task: int) -> tuple[int, ActionSpace]:
        with blaming(task, self._named[task]), closing(self.environment(task)) as env:
            inputs, observation = spaces.flatdim(env.observation_space), env.reset(seed=0)[0]
            if observation.shape != (inputs,):
                given = counted(observation.size, "number")
                raise BadInput(f"reset gave {given}, and its space promises {inputs}.")
            actions = read_actions(env.action_space)
            assert actions is not None
            env.step(actions.action(np.zeros(actions.size).squeeze()))
            return inputs, actions
