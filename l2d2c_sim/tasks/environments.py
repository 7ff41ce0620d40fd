"""Any Gymnasium environment as a task."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.imports import import_code, import_named
from l2d2c_sim.core.wording import counted
from l2d2c_sim.scenario.plugins import label
from l2d2c_sim.scenario.tasks import (
    Environment,
    EnvPoolTasks,
    GymnasiumTasks,
    ListedTasks,
    MetaWorldTasks,
    MinAtarTasks,
    MiniGridTasks,
)
from l2d2c_sim.tasks.actions import ActionSpace, widest
from l2d2c_sim.tasks.checks import OLD_API, check_environment, with_checked_states
from l2d2c_sim.tasks.copies import Copies, SerialCopies
from l2d2c_sim.tasks.rows import Flat, RowShape, read_actions, widest_row
from l2d2c_sim.tasks.table import StateTable

# For an environment that declares no limit of its own. Evaluation could otherwise last for ever.
STEP_LIMIT = 10_000
LONGEST_EPISODE = 1_000_000
# The checks' steps in one environment, and in all of a long list together.
_TRIAL_STEPS, _ALL_TRIAL_STEPS = 256, 16_384
_EXTRAS = "metaworld", "minatar", "envpool"  # each is named as its package

# A Meta-World task takes a third of a second to make, and one plan asks for its spaces several times.
_known_spaces: dict[str, tuple[RowShape, ActionSpace]] = {}


def make_environment(tasks: ListedTasks, task: int, **kwargs: Any) -> gymnasium.Env:
    """The environment as its author or its suite makes it, inside the task's wrappers."""
    named = tasks.envs[task]
    env = _unwrapped(tasks, named.id, deepcopy(named.kwargs) | kwargs)  # it may change what it is given
    for wrapper in named.wrappers:
        env = import_named(wrapper.id)(env, **deepcopy(wrapper.kwargs))
        if not isinstance(env, gymnasium.Env):
            raise BadInput(f"its wrapper {wrapper.id} must give a gymnasium.Env, not {type(env).__name__}.")
    return env


def _unwrapped(tasks: ListedTasks, reference: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    if isinstance(tasks, MetaWorldTasks):
        from l2d2c_sim.tasks.meta_world import MetaWorld

        return MetaWorld(reference, None if tasks.goal_seed == "random" else tasks.goal_seed, **kwargs)
    if isinstance(tasks, MinAtarTasks):
        from l2d2c_sim.tasks.min_atar import MinAtar

        return MinAtar(reference, **kwargs)
    if isinstance(tasks, EnvPoolTasks):
        from l2d2c_sim.tasks.env_pool import PoolEnv

        return PoolEnv(reference, STEP_LIMIT, kwargs)
    env = _by_reference(reference, kwargs)
    return Reseeded(env) if callable(getattr(env.unwrapped, "seed", None)) else env


def _by_reference(reference: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    where, _, name = reference.rpartition(":")
    if where and name.isidentifier():
        made = import_named(reference)(**kwargs)
        if not isinstance(made, gymnasium.Env):
            if any(kind.__module__.startswith("gym.") for kind in type(made).__mro__):
                raise BadInput(OLD_API)
            raise BadInput(f"it must return a gymnasium.Env, not {type(made).__name__}.")
        return made
    if where:
        import_code(where)  # Gymnasium's own `module:Name-v0`: the module registers the id
    return gymnasium.make(name, **{"disable_env_checker": True} | kwargs)


class Reseeded(gymnasium.Wrapper):
    """An environment with a `seed` method, as in the old Gym, may well ignore the seed of `reset`."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            with suppress(NotImplementedError, TypeError):  # the checks will show whether it was needed
                self.unwrapped.seed(seed)  # type: ignore[attr-defined]
        return self.env.reset(seed=seed, options=options)


def limited(env: gymnasium.Env, declared_as: str = "_max_episode_steps") -> gymnasium.Env:
    """Makes sure that episodes end, because an environment may declare a limit and not enforce it."""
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
        if isinstance(error, ModuleNotFoundError) and (extra := str(error.name).partition(".")[0]) in _EXTRAS:
            raise BadSetting(
                "tasks.suite", f"{extra} is not installed. Run: pip install 'l2d2c-sim[{extra}]'"
            ) from None
        explained = isinstance(error, BadInput | gymnasium.error.Error)
        cause = str(error) if explained else f"it failed with {type(error).__name__}: {error}"
        raise BadSetting(f"tasks.envs.{task}", f"{named.id}: {cause}") from error


def check_environments(tasks: ListedTasks) -> list[str]:
    """Refuses those that would corrupt a result, and gives warnings. One listed twice is tried once."""
    distinct, warnings = tasks.distinct().values(), []
    steps = min(_TRIAL_STEPS, _ALL_TRIAL_STEPS // len(distinct))
    for task in distinct:
        named = tasks.envs[task]
        if tasks.suite in _EXTRAS and not named.wrappers:
            continue  # no code of the user's is in it
        draws = not isinstance(tasks, MiniGridTasks) or tasks.layout_of(task) is None
        with blaming(task, named):
            if warning := check_environment(partial(make_environment, tasks, task), steps, draws):
                warnings.append(f"tasks.envs.{task} ({label(named.id)}) {warning}")
    return warnings


def is_plain_meta_world(tasks: ListedTasks, task: int) -> bool:
    """Such a task has no code or data of the user's in it, and so is the same whenever it is made."""
    return isinstance(tasks, MetaWorldTasks) and not (tasks.envs[task].kwargs or tasks.envs[task].wrappers)


def own_environment(tasks: ListedTasks, task: int, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """It keeps its author's spaces, and its episodes are sure to end."""
    return with_checked_states(limited(make_environment(tasks, task, **kwargs)))


class GymnasiumSuite:
    """Making one tries each environment once, so that a bad one is refused before anything runs."""

    def __init__(self, tasks: ListedTasks) -> None:
        self._tasks, named = tasks, tasks.envs
        tried = {}
        for recipe, task in tasks.distinct().items():
            tried[recipe] = _known_spaces.get(recipe) or self._try(task)
            if is_plain_meta_world(tasks, task):
                _known_spaces[recipe] = tried[recipe]
        shapes, self._action_spaces = zip(
            *(tried[tasks.recipe(task)] for task in range(tasks.total)), strict=True
        )
        self.row = widest_row(shapes)
        first = self._action_spaces[0]
        for task, actions in enumerate(self._action_spaces):
            if actions.continuous != first.continuous:
                problem = (
                    f"{named[task].id} has {actions} actions, but {named[0].id} has {first}. "
                    "All tasks share one policy head, so their actions must be all discrete or all "
                    "continuous. Gymnasium's DiscretizeAction can go under `wrappers`."
                )
                raise BadSetting(f"tasks.envs.{task}", problem)
            runs, inputs = (scaling := named[task].scaling) and scaling.inputs, self.row.size
            if runs and (stated := sum(run.count for run in runs)) != inputs:
                padded = " once it is padded" * (shapes[task].size < inputs)
                problem = f"it covers {counted(stated, 'number')}, and an observation has {inputs:,}{padded}."
                raise BadSetting(f"tasks.envs.{task}.scaling.inputs", problem)
        self.picture, self.channels_last = self.row.picture, self.row.channels_last
        self.has_constant = isinstance(tasks, GymnasiumTasks) and bool(tasks.scale)
        self.head = widest(self._action_spaces)
        self.observation_size, self.actions = self.row.size + self.has_constant, self.head.outputs

    def action_space(self, task: int) -> ActionSpace:
        space: ActionSpace = self._action_spaces[task]
        return space

    def offered(self, task: int) -> np.ndarray | None:
        return self.action_space(task).within(self.head)

    def environment(self, task: int, **kwargs: Any) -> gymnasium.Env:
        return Flat(self._unflattened(task, **kwargs), self.row)

    def copies(self, task: int, seeds: Sequence[int]) -> Copies:
        named = self._tasks.envs[task]
        if isinstance(self._tasks, EnvPoolTasks) and not named.wrappers:
            from l2d2c_sim.tasks.env_pool import PoolCopies

            return PoolCopies(named.id, STEP_LIMIT, named.kwargs, seeds, self.row)
        return SerialCopies(partial(self.environment, task), seeds, self.row.precision)

    def table(self, task: int) -> StateTable | None:
        return None

    def most_states(self) -> int | None:
        return None

    def _unflattened(self, task: int, **kwargs: Any) -> gymnasium.Env:
        return own_environment(self._tasks, task, **kwargs)

    def _try(self, task: int) -> tuple[RowShape, ActionSpace]:
        with blaming(task, self._tasks.envs[task]), closing(Flat(self._unflattened(task))) as env:
            observation = env.reset(seed=0)[0]
            if observation.size != env.shape.size:
                given = counted(observation.size, "number")
                raise BadInput(f"reset gave {given}, and its space promises {env.shape.size}.")
            actions = read_actions(env.action_space)
            assert actions is not None
            env.step(actions.action(np.zeros(actions.size)))
            return env.shape, actions
