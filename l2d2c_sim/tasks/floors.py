"""What random play says of each task: its floor and its scaling. Also its best return, if that is known."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple
from weakref import finalize

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.tasks import (
    CTGraphTasks,
    Environment,
    GymnasiumTasks,
    MiniGridTasks,
    Scaling,
    TaskSettings,
    checksum_of,
)

# A saved scenario states them all, and must stay small enough to be read again.
MAX_SCALING_ROWS = 25_000


class Measured(NamedTuple):
    """The results of one task's random play."""

    floor: float
    scaling: Scaling | None


Played = dict[tuple[str, bool], Measured]  # by environment, and by whether its scaling was asked for

# By the identity of the settings, not by their value: equal settings that are loaded again may meet
# other code or data, and nothing short of playing again can tell.
_measured: dict[int, tuple[float, ...]] = {}


def floors_of(tasks: TaskSettings) -> Sequence[float]:
    """As stated; otherwise 0 on the CT-graph and MiniGrid, as in the paper, and measured on the rest."""
    if isinstance(tasks, CTGraphTasks):
        return (0.0,) * tasks.total
    if id(tasks) not in _measured:
        _measured[id(tasks)] = tuple(env.floor or 0.0 for env in _completed(tasks, {}, scaled=False))
        finalize(tasks, _measured.pop, id(tasks), None)
    return _measured[id(tasks)]


def bests_of(tasks: TaskSettings) -> Sequence[float | None]:
    """As stated; otherwise 1 on the CT-graph and MiniGrid, and unknown on the rest."""
    if isinstance(tasks, CTGraphTasks):
        return (1.0,) * tasks.total
    known = None if isinstance(tasks, GymnasiumTasks) else 1.0
    return tuple(known if env.best is None else env.best for env in tasks.envs)


def with_floors(tasks: TaskSettings, played: Played | None = None, scaled: bool = False) -> TaskSettings:
    """The same tasks with their measured floors stated, so that these travel with the settings.

    If `scaled`, so are their scalings. Calls that share one `played` play each environment only once.
    """
    if not isinstance(tasks, GymnasiumTasks):
        return tasks
    envs = _completed(tasks, {} if played is None else played, scaled and bool(tasks.scale))
    return tasks.model_copy(update={"envs": envs})


def _completed(tasks: GymnasiumTasks | MiniGridTasks, played: Played, scaled: bool) -> list[Environment]:
    envs, rows = [], 0
    for task, (env, best) in enumerate(zip(tasks.envs, bests_of(tasks), strict=True)):
        stated = {key: value for key, value in env.scaling or () if value is not None}
        lacks_scaling = scaled and len(stated) < len(Scaling.model_fields)
        if isinstance(tasks, GymnasiumTasks) and (env.floor is None or lacks_scaling):
            name = tasks.recipe(task), lacks_scaling
            if name not in played:
                played[name] = _measure(tasks, task, lacks_scaling)
            env = _with_measured(env, played[name], stated)
        if best is not None and best <= (env.floor or 0.0):
            problem = f"{env.id}: its best return, {best:g}, must be above its floor, {env.floor or 0:g}."
            raise BadSetting(f"tasks.envs.{task}", problem)
        rows += len(env.scaling.inputs or ()) if env.scaling else 0
        if rows > MAX_SCALING_ROWS:
            problem = (
                f"their scalings have over {MAX_SCALING_ROWS:,} rows together, the limit. List fewer "
                "tasks, or state shorter `scaling.inputs` with `count`."
            )
            raise BadSetting("tasks.envs", problem)
        envs.append(env)
    return envs


def _with_measured(env: Environment, measured: Measured, stated: dict[str, Any]) -> Environment:
    """It gains what it does not state, marked so that a new run does not take it for stated."""
    floor, scaling = measured
    gained = {"floor": floor} if env.floor is None else {}
    if scaling:
        gained |= scaling.model_dump(mode="json", exclude=set(stated))
    found = {
        "floor": gained.get("floor", env.floor),
        "scaling": scaling.model_copy(update=stated) if scaling else env.scaling,
        "measured": (env.measured or {}) | {key: checksum_of(value) for key, value in gained.items()},
    }
    return env.model_copy(update=found)


def _measure(tasks: GymnasiumTasks, task: int, scaled: bool) -> Measured:
    # Gymnasium is slow to import, and the CT-graph does not need it.
    from l2d2c_sim.tasks.environments import blaming, own_environment
    from l2d2c_sim.tasks.random_play import mean_random_return
    from l2d2c_sim.tasks.rows import Flat, parts_of
    from l2d2c_sim.tasks.scaling import Tally

    with blaming(task, tasks.envs[task]), closing(own_environment(tasks, task)) as env:
        if not scaled:  # a user's learner may have spaces that cannot be flattened
            return Measured(mean_random_return(env), None)
        flat = Flat(env)
        tally = Tally(list(parts_of(env.observation_space)))
        return Measured(mean_random_return(flat, tally), tally.scaling())
