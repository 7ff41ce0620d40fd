"""Each task's floor, which is the mean return of uniformly random actions, and its best return if known."""

from collections.abc import Sequence
from contextlib import closing
from weakref import finalize

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks, TaskSettings

# By the identity of the settings, not by their value: equal settings that are loaded again may meet
# other code or data, and nothing short of playing again can tell.
_measured: dict[int, tuple[float, ...]] = {}


def floors_of(tasks: TaskSettings) -> Sequence[float]:
    """As stated; otherwise 0 on the CT-graph and MiniGrid, as in the paper, and measured on the rest."""
    if isinstance(tasks, CTGraphTasks):
        return (0.0,) * tasks.total
    if id(tasks) not in _measured:
        _measured[id(tasks)] = _find_floors(tasks, {})
        finalize(tasks, _measured.pop, id(tasks), None)
    return _measured[id(tasks)]


def bests_of(tasks: TaskSettings) -> Sequence[float | None]:
    """As stated; otherwise 1 on the CT-graph and MiniGrid, and unknown on the rest."""
    if isinstance(tasks, CTGraphTasks):
        return (1.0,) * tasks.total
    known = None if isinstance(tasks, GymnasiumTasks) else 1.0
    return tuple(known if env.best is None else env.best for env in tasks.envs)


def with_floors(tasks: TaskSettings, played: dict[str, float] | None = None) -> TaskSettings:
    """The same tasks with their measured floors stated, so that these travel with the settings.

    Calls that share one `played` measure each environment once between them.
    """
    if not isinstance(tasks, GymnasiumTasks):
        return tasks
    floors = _find_floors(tasks, {} if played is None else played)
    envs = [env.model_copy(update={"floor": floor}) for env, floor in zip(tasks.envs, floors, strict=True)]
    return tasks.model_copy(update={"envs": envs})


def _find_floors(tasks: GymnasiumTasks | MiniGridTasks, played: dict[str, float]) -> tuple[float, ...]:
    floors = []
    for task, (env, best) in enumerate(zip(tasks.envs, bests_of(tasks), strict=True)):
        floor = env.floor
        if floor is None and isinstance(tasks, GymnasiumTasks):
            name = env.recipe
            if name not in played:
                played[name] = _measure(tasks, task)
            floor = played[name]
        floors.append(floor or 0.0)
        if best is not None and best <= floors[-1]:
            problem = f"{env.id}: its best return, {best:g}, must be above its floor, {floors[-1]:g}."
            raise BadSetting(f"tasks.envs.{task}", problem)
    return tuple(floors)


def _measure(tasks: GymnasiumTasks, task: int) -> float:
    # Gymnasium is slow to import, and the CT-graph does not need it.
    from l2d2c_sim.tasks.environments import blaming, flat_environment
    from l2d2c_sim.tasks.random_play import mean_random_return

    with blaming(task, tasks.envs[task]), closing(flat_environment(tasks.envs[task])) as env:
        return mean_random_return(env)
