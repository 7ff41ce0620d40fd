"""Trying a scenario's environments before a run, to refuse faulty ones and to state what was left open."""

from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks, TaskSettings
from l2d2c_sim.tasks.floors import Played, with_floors


class Trials:
    """What has been found out so far. Plans that share one try each environment only once between them."""

    def __init__(self, refuse: bool = True) -> None:
        """Results that exist already must open whatever made them, and so ask not to `refuse`."""
        self._refuse = refuse
        self._played: Played = {}
        self._settled: dict[tuple[str, bool], TaskSettings] = {}

    def settled(self, tasks: TaskSettings, scaled: bool = False) -> TaskSettings:
        """The same tasks, stating floors, MiniGrid's actions and, if `scaled`, scalings."""
        if isinstance(tasks, CTGraphTasks):
            return tasks
        name = tasks.model_dump_json(), scaled
        if name not in self._settled:
            self._settled[name] = with_floors(self._tried(tasks), self._played, scaled)
        return self._settled[name]

    def _tried(self, tasks: GymnasiumTasks | MiniGridTasks) -> TaskSettings:
        # These libraries are slow to import, and the CT-graph needs neither.
        from l2d2c_sim.tasks.environments import check_environments

        if isinstance(tasks, GymnasiumTasks):
            if self._refuse:
                check_environments(tasks)
            return tasks
        from l2d2c_sim.tasks.grids import check_solvable, with_actions  # this registers MiniGrid's ids

        if self._refuse:
            check_environments(tasks)
            check_solvable(tasks)
        return with_actions(tasks)
