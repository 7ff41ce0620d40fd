"""Trying a scenario's environments before a run, to refuse faulty ones and to state what was left open."""

from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks, TaskSettings
from l2d2c_sim.tasks.floors import Played, with_floors


class Trials:
    """What has been found out so far. Plans that share one try each environment only once between them."""

    def __init__(self, refuse: bool = True) -> None:
        """Results that exist already must open whatever made them, and so ask not to `refuse`."""
        self._refuse = refuse
        self._played: Played = {}
        self._settled: dict[tuple[str, bool], tuple[TaskSettings, list[str]]] = {}

    def settled(self, tasks: TaskSettings, scaled: bool = False) -> tuple[TaskSettings, list[str]]:
        """States the floors, MiniGrid's actions and, if `scaled`, the scalings. It also gives warnings."""
        if isinstance(tasks, CTGraphTasks):
            return tasks, []
        name = tasks.model_dump_json(), scaled
        if name not in self._settled:
            tried, warnings = self._tried(tasks)
            self._settled[name] = with_floors(tried, self._played, scaled), warnings
        return self._settled[name]

    def _tried(self, tasks: GymnasiumTasks | MiniGridTasks) -> tuple[TaskSettings, list[str]]:
        # These libraries are slow to import, and the CT-graph needs neither.
        from l2d2c_sim.tasks.environments import check_environments

        if isinstance(tasks, GymnasiumTasks):
            return tasks, check_environments(tasks) if self._refuse else []
        from l2d2c_sim.tasks import grids  # this registers MiniGrid's ids

        if not self._refuse:
            return grids.with_actions(tasks), []
        warnings = check_environments(tasks)
        grids.check_solvable(tasks)
        return grids.with_punishing_floors(grids.with_actions(tasks)), warnings
