"""Success, from a learner's evaluation to the table, the summary and all that reads them."""

import pytest
import small

import l2d2c_sim as l2

SOURCE = """
from l2d2c_sim.learning.stand_ins import Scripted
from l2d2c_sim.plugins import Score

class Succeeding(Scripted):
    def score(self, payload, task, episodes, seed):
        earned = self.evaluate(payload, task, episodes, seed)
        return Score(earned, None if task == 2 else earned / 2)
"""


@pytest.fixture
def settings(tmp_path):
    """Task 2 reports no success, and task 3 is never met."""
    (tmp_path / "succeeding.py").write_text(SOURCE)
    script = {0: {0: [0.8], 1: [0.4], 2: [1.0]}, 1: {0: [0.2]}}
    settings = small.settings(agents=2, iterations=3, script=script)
    settings["learner"]["kind"] = f"{tmp_path / 'succeeding.py'}:Succeeding"
    settings["curriculum"]["order"] = [0, 1, 2]
    watch = {"watch": ["collective", "each", 1]}
    return settings | {"tasks": {"count": 4}, "protocol": {"queries_per_slot": 0}, "evaluation": watch}


def test_success_is_0_without_a_policy_and_missing_where_a_task_reports_none(settings):
    run = l2.run(settings, {"expect.success": {"min": 0.19, "max": 0.21}})
    table = run.evaluation.fillna(-1).groupby(["time_s", "watch"])["success"].agg(list)
    assert table[0, "collective"] == [0, 0, -1, 0]
    assert table[30, "collective"] == [0.4, 0.2, -1, 0]
    assert table[30, "each"] == [0.25, 0.1, -1, 0]
    assert table[30, "1"] == [0.1, 0, -1, 0]
    assert (run.summary["success"], run.broken) == (pytest.approx(0.2), [])


def test_the_summary_has_the_collectives_success_whoever_is_watched(settings):
    assert l2.run(settings, {"evaluation.watch": [1]}).summary["success"] == pytest.approx(0.2)


def test_tasks_that_report_no_success_have_none():
    run = small.run()
    assert run.summary["success"] is None
    assert run.evaluation["success"].isna().all()


def test_a_report_draws_success_and_lists_the_slots(settings):
    run = l2.run(settings)
    assert dict(run.page.headline)["Final success"] == "20.0%"
    assert [line.y[-1] for line in run.figure("success").data] == pytest.approx([0.2, 0.35 / 3, 0.1 / 3])
    *_, forgetting, slots = next(each.parts for each in run.page.sections if each.title == "Returns")
    assert forgetting.rows == [["agent 1", "0.000", "0.000", "–"]]
    assert slots.rows[1] == ["1", "1", "0.20", "0.00", "–", "–"]


def test_a_study_takes_the_iqm_of_success_over_seeds_and_tasks(settings, tmp_path):
    settings["tasks"]["count"], settings["evaluation"]["watch"] = 5, ["each"]
    settings = {"scenario": settings, "seeds": [1, 2], "metrics": {"aggregate": "iqm"}}
    study = l2.study(settings, out=tmp_path / "study", workers=1)
    assert study.results["success"].tolist() == pytest.approx([0.15, 0.15])
    assert study.figure("iqm-success").data[0].x == (0.1,)  # the middle half of 0, 0, 0.2 and 0.4, twice
