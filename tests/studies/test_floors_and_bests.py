"""Studies on tasks whose returns do not run from 0 to 1."""

import pandas as pd
import pytest
import small

import l2d2c_sim as l2

RETURNS = ["final_icr", "icr.each", "window.icr.each", "mean_training_return", "return_per_agent_time"]
RETURNS += ["window.mean_training_return", "window.return_per_agent_time"]


def study(folder, floors=(0, 0), spans=None, **metrics):
    """Agent 0 is 4 above the floor on task 0 and 2 on task 1. Alone, the others are 1 above it."""
    script = {
        agent: {task: [floors[task] + gain] for task, gain in enumerate(gains)}
        for agent, gains in enumerate([(4, 2), (1, 1), (1, 1)])
    }
    bests = spans and [floor + span for floor, span in zip(floors, spans, strict=True)]
    scenario = small.settings(iterations=6, script=script) | {
        "tasks": small.tasks(floors, bests),
        "evaluation": {"every": "10 s"},
        "faults": [{"at": "25 s", "crash": 2, "for": "10 s"}],
    }
    scenario["curriculum"]["order"] = [0, 1]
    scenario["protocol"]["margin"] = 0
    arms = {"alone": {"network.query_drop": 1}, "sharing": {}}
    metrics = {"watch": "each", "window": ["10 s", "55 s"], "times": ["60 s"], "levels": [0.3]} | metrics
    settings = {"scenario": scenario, "arms": arms, "baseline": "alone", "metrics": metrics}
    return l2.study(settings, out=folder, workers=1)


def of_sharing(study, table):
    return study.tables[table].query("group == 'sharing'").reset_index(drop=True)


@pytest.mark.slow
def test_pa_ta_levels_and_ratios_do_not_move_with_the_floors(tmp_path):
    plain, moved = study(tmp_path / "a", spans=(4, 4)), study(tmp_path / "b", (-8.3, 100.1), (4, 4))
    assert of_sharing(plain, "times")["performance"].item() == (4 + 2) / 8
    assert of_sharing(plain, "pa")["mean"].iloc[-1] == pytest.approx((6 + 4 / 32) / (10 / 3 + 4 / 32))
    levels = of_sharing(plain, "levels")
    assert levels["level"][levels["reached"] > 0].max() == 6 / 8
    assert levels.dropna(subset="ta")["level"].max() == 0.4  # alone, they reach 10 / 3 of 8
    for table in "pa", "peak_pa", "levels", "times":
        pd.testing.assert_frame_equal(plain.tables[table], moved.tables[table])
    before, after = (
        of_sharing(each, "comparison").set_index("metric").loc[RETURNS] for each in (plain, moved)
    )
    assert (before["ratio"][1:] > 1).all()
    assert after["ratio"].tolist() == pytest.approx(before["ratio"].tolist())
    assert after["mean"]["final_icr"] == pytest.approx(before["mean"]["final_icr"] - 8.3 + 100.1)


@pytest.mark.parametrize(
    ("metrics", "reason"), [({}, "no best return is known"), ({"best_return": -9}, "is not above the floor")]
)
@pytest.mark.slow
def test_without_a_best_return_the_figures_that_need_one_are_left_out(tmp_path, metrics, reason):
    done = study(tmp_path, (-8, -8), **metrics)
    assert not {"levels", "times"} & done.tables.keys()
    page = (tmp_path / "report.html").read_text()
    assert reason in page and "Performance advantage (PA)" in page and "Time advantage" not in page


@pytest.mark.parametrize(("unit", "best", "pa"), [(1, None, 65), (1000, None, 65), (1000, 1000, 33)])
@pytest.mark.slow
def test_pa_is_the_same_in_any_units_of_reward(tmp_path, unit, best, pa):
    """The baseline learns nothing, and the other one task of two."""
    scenario = small.settings(script={0: {0: [0]}}) | {"tasks": small.tasks([0, 0], [best] * 2)}
    arms = {"idle": {}, "sharing": {"learner.script.0.0": [unit]}}
    settings = {"scenario": scenario, "arms": arms, "baseline": "idle", "metrics": {"watch": "collective"}}
    last = of_sharing(l2.study(settings, out=tmp_path, workers=1), "pa").iloc[-1]
    assert (last["mean"], last["of_means"]) == pytest.approx((pa, pa))


@pytest.mark.slow
def test_a_studys_best_return_may_be_negative_and_stands_for_every_task(tmp_path):
    done = study(tmp_path, (-8, -8), spans=(100, 100), best_return=-2)
    assert of_sharing(done, "times")["performance"].item() == (4 + 2) / 12


@pytest.mark.slow
def test_a_baseline_that_stays_at_the_floor_gives_no_ratio(tmp_path):
    floors = [0.1, 0.2, 0.7, 1e-3]
    scenario = small.settings(script={agent: {0: [0.1]} for agent in range(3)}) | {
        "tasks": small.tasks(floors)
    }
    arms = {"idle": {}, "sharing": {"learner.script.0.0": [0.9]}}
    done = l2.study({"scenario": scenario, "arms": arms, "baseline": "idle"}, out=tmp_path, workers=1)
    rows = of_sharing(done, "comparison").set_index("metric").loc[RETURNS]
    assert (rows["difference"] > 0).all() and rows["ratio"].isna().all()
