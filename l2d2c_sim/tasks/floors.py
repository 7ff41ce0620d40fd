"""Each task's floor: the mean return of uniformly random actions."""

from collections.abc import Sequence

from l2d2c_sim.scenario.tasks import TaskSettings


def floors_of(tasks: TaskSettings) -> Sequence[float]:
    return (tasks.lowest_return,) * tasks.total
