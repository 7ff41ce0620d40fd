"""What random play says of each task: its floor and its scaling. Also its best return, if that is known."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import finalize

import numpy as np

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.tasks import (
    CTGraphTasks,
    Environment,
    GymnasiumTasks,
    InputScaling,
    Scaling,
    TaskSettings,
    checksum_of,
)
from l2d2c_sim.tasks.measuring import Inputs, Tally, as_runs, centres_and_spreads

if TYPE_CHECKING:
    from l2d2c_sim.tasks.rows import RowShape

# A saved scenario states them all, and must stay small enough to be read again.
MAX_SCALING_ROWS = 25_000
_Entry = TypeVar("_Entry", bound=Environment)
_MEASURED = {"inputs", "reward", "mean_reward", "termination"}


class _Play(NamedTuple):
    """The results of one environment's random play. The last three are there if it was to be scaled."""

    floor: float
    rewards: dict[str, float] | None = None
    inputs: Inputs | None = None
    shape: "RowShape | None" = None


Played = dict[tuple[str, bool], _Play]  # by environment, and by whether its scaling was asked for

# By the identity of the settings, not by their value: equal settings that are loaded again may meet
# other code or data, and nothing short of playing again can tell.
_measured: dict[int, tuple[float, ...]] = {}


def floors_of(tasks: TaskSettings) -> Sequence[float]:
    """A floor that is not stated is 0 on the CT-graph and MiniGrid, and is measured on the rest.

    A plan states the floor of any MiniGrid task that punishes.
    """
    if isinstance(tasks, CTGraphTasks):
        return (0.0,) * tasks.total
    if id(tasks) not in _measured:
        envs = _completed(tasks, {}, scaled=False) if isinstance(tasks, GymnasiumTasks) else tasks.envs
        _check_bests(envs, bests_of(tasks))
        _measured[id(tasks)] = tuple(env.floor or 0.0 for env in envs)
        finalize(tasks, _measured.pop, id(tasks), None)
    return _measured[id(tasks)]


def bests_of(tasks: TaskSettings) -> Sequence[float | None]:
    """A best that is not stated is 1 on the CT-graph and MiniGrid, and is unknown on the rest."""
    if isinstance(tasks, CTGraphTasks):
        return (1.0,) * tasks.total
    known = None if isinstance(tasks, GymnasiumTasks) else 1.0
    return tuple(known if env.best is None else env.best for env in tasks.envs)


def with_floors(tasks: TaskSettings, played: Played | None = None, scaled: bool = False) -> TaskSettings:
    """States the measured floors, so that they travel with the settings.

    If `scaled`, so are their scalings. Calls that share one `played` play each environment only once.
    """
    if not isinstance(tasks, GymnasiumTasks):
        return tasks
    envs = _completed(tasks, {} if played is None else played, scaled and bool(tasks.scale))
    _check_bests(envs, bests_of(tasks))
    return tasks.model_copy(update={"envs": envs})


def with_measured(env: _Entry, floor: float, scaling: dict[str, Any] | None = None) -> _Entry:
    """It gains what it does not state, marked so that a new run does not take it for stated."""
    gained: dict[str, Any] = {"floor": floor} if env.floor is None else {}
    found = {"floor": gained.get("floor", env.floor), "scaling": env.scaling}
    if scaling:
        stated = _stated(env)
        found["scaling"] = whole = Scaling.model_validate(scaling | stated)
        gained |= whole.model_dump(mode="json", include=scaling.keys() - stated.keys())
    marks = (env.measured or {}) | {key: checksum_of(value) for key, value in gained.items()}
    return env.model_copy(update=found | {"measured": marks or None})


def _stated(env: Environment) -> dict[str, Any]:
    return {key: value for key, value in env.scaling or () if value is not None}


def _check_bests(envs: Sequence[Environment], bests: Sequence[float | None]) -> None:
    for task, (env, best) in enumerate(zip(envs, bests, strict=True)):
        if best is not None and best <= (env.floor or 0.0):
            problem = f"{env.id}: its best return, {best:g}, must be above its floor, {env.floor or 0:g}."
            raise BadSetting(f"tasks.envs.{task}", problem)


def _completed(tasks: GymnasiumTasks, played: Played, scaled: bool) -> list[Environment]:
    plays: dict[int, _Play] = {}
    lacks_scaling = scaled and any(not _stated(env).keys() >= _MEASURED for env in tasks.envs)
    for task, env in enumerate(tasks.envs):
        if env.floor is None or lacks_scaling:
            name = tasks.recipe(task), lacks_scaling
            if name not in played:
                played[name] = _play(tasks, task, lacks_scaling)
            plays[task] = played[name]
    if not lacks_scaling:
        return [
            with_measured(env, plays[task].floor) if task in plays else env
            for task, env in enumerate(tasks.envs)
        ]
    envs, rows = [], 0
    for env, play, inputs in zip(
        tasks.envs, plays.values(), _inputs(tasks, list(plays.values())), strict=True
    ):
        # Inputs that are stated are cut off, unless that is stated too.
        tails = {} if "inputs" in _stated(env) else {"tails": "soft"}
        envs.append(with_measured(env, play.floor, {"inputs": inputs} | tails | (play.rewards or {})))
        rows += len(_stated(envs[-1])["inputs"])
        if rows > MAX_SCALING_ROWS:
            problem = (
                f"their scalings have over {MAX_SCALING_ROWS:,} rows together, the limit. List fewer "
                "tasks, or state shorter `scaling.inputs` with `count`."
            )
            raise BadSetting("tasks.envs", problem)
    return envs


def _inputs(tasks: GymnasiumTasks, plays: Sequence[_Play]) -> list[list[InputScaling]]:
    """Gives each task's scaling of its padded row. Tasks that are the same environment count once."""
    from l2d2c_sim.tasks.rows import widest_row

    distinct = {id(play): (play.inputs, play.shape) for play in plays if play.inputs and play.shape}
    row = widest_row([shape for _, shape in distinct.values()])
    placed = {key: seen.placed(shape.places_in(row), row.size) for key, (seen, shape) in distinct.items()}
    shared = None if tasks.scale == "per_task" else centres_and_spreads(list(placed.values()))
    runs = {
        key: as_runs(centres_and_spreads([seen]) if shared is None else shared, np.isnan(seen.mean))
        for key, seen in placed.items()
    }
    return [runs[id(play)] for play in plays]


def _play(tasks: GymnasiumTasks, task: int, scaled: bool) -> _Play:
    # Gymnasium is slow to import, and the CT-graph does not need it.
    from l2d2c_sim.tasks.environments import blaming, is_plain_meta_world
    from l2d2c_sim.tasks.kept_plays import kept
    from l2d2c_sim.tasks.rows import RowShape

    play = partial(_play_anew, tasks, task, scaled)
    with blaming(task, tasks.envs[task]):
        found = kept(f"{tasks.recipe(task)} {scaled}", play) if is_plain_meta_world(tasks, task) else play()
    if not scaled:
        return _Play(found["floor"])
    shape = RowShape(tuple(found["axes"]), found["channels_last"])
    return _Play(found["floor"], found["rewards"], Inputs(*np.array(found["inputs"])), shape)


def _play_anew(tasks: GymnasiumTasks, task: int, scaled: bool) -> dict[str, Any]:
    from l2d2c_sim.tasks.environments import own_environment
    from l2d2c_sim.tasks.random_play import mean_random_return
    from l2d2c_sim.tasks.rows import Flat, parts_of

    with closing(own_environment(tasks, task)) as env:
        if not scaled:  # A user's learner may have spaces that cannot be flattened.
            return {"floor": mean_random_return(env)}
        flat = Flat(env)
        tally = Tally(list(parts_of(env.observation_space)))
        floor = mean_random_return(flat, tally)
        inputs = [column.tolist() for column in tally.inputs()]
        return {"floor": floor, "rewards": tally.rewards(), "inputs": inputs} | flat.shape._asdict()
