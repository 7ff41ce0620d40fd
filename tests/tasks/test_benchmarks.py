"""The bundled benchmarks have the tasks that their papers name."""

import pytest

from l2d2c_sim.plan.timetable import Timetable
from l2d2c_sim.scenario.loading import read_layers, resolve

BY_DEPTH_AND_LEAF = {
    "ct8": [(3, leaf) for leaf in range(8)],
    "ct12": [(depth, leaf) for leaf in range(8) for depth in (2, 3) if leaf < 2**depth],
    "ct8md": [(depth, leaf) for depth in (2, 3, 4, 5) for leaf in (0, 1)],
}


@pytest.mark.parametrize("name", BY_DEPTH_AND_LEAF)
def test_the_one_agent_meets_each_tree_once_in_the_papers_order(name):
    scenario = resolve(read_layers(name))
    met = [Timetable(scenario).task(0, slot) for slot in range(scenario.curriculum.slots)]
    assert [scenario.tasks.goal_of(task)[1:] for task in met] == BY_DEPTH_AND_LEAF[name]
    assert (scenario.tasks.total, scenario.iterations_per_slot) == (len(met), 200)


@pytest.mark.parametrize(("name", "tasks"), [("mg10", 10), ("mosaic_minigrid", 14), ("mosaic_9x9", 14)])
def test_the_grids_all_differ_and_have_500_iterations_each(name, tasks):
    scenario = resolve(read_layers(name))
    assert (len(scenario.tasks.distinct()), scenario.iterations_per_slot) == (tasks, 500)
