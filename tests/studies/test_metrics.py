"""Transfer against a case worked by hand, and the IQM against rliable's."""

import numpy as np
import pandas as pd
import pytest
import small
from rliable.metrics import aggregate_iqm

import l2d2c_sim as l2
from l2d2c_sim.report.page.latex import table_source
from l2d2c_sim.report.page.parts import Table
from l2d2c_sim.studies.api import rebuild
from l2d2c_sim.studies.statistics import bootstrap_interval, resampled_iqms, transfer


def table(page, title):
    parts = (part for section in page.sections for part in section.parts)
    return next(part for part in parts if isinstance(part, Table) and part.title.startswith(title))


def swapping(tmp_path, bests=(10, 20), **metrics):
    """Two agents meet two tasks in opposite orders, for two iterations a slot, and then the first again."""
    script = {0: {0: [-6, 2, 10], 1: [4, 8]}, 1: {0: [-10, -2], 1: [10, 16, 20]}}
    scenario = small.settings(agents=2, iterations=3, script=script)
    scenario["tasks"] = small.tasks([-10, 0], bests)
    scenario["curriculum"] |= {"steps_per_slot": 2560, "per_agent": {0: [0, 1, 0], 1: [1, 0, 1]}}
    scenario["agents"]["per_agent"][1]["start"] = "1 s"
    scenario["protocol"] = {"queries_per_slot": 2}
    arms = {"alone": {"protocol.queries_per_slot": 0}, "sharing": {}}
    settings = {"scenario": scenario, "seeds": [1], "arms": arms, "baseline": "alone", "metrics": metrics}
    return l2.study(settings, out=tmp_path / "study", workers=1)


def test_transfer_agrees_with_a_case_worked_by_hand(tmp_path):
    study = swapping(tmp_path)
    sharing = l2.load(study.folder / study.results["run"][1]).training.query("slot == 1")
    assert sharing.groupby("agent")["mean_return"].agg(list).to_dict() == {0: [4, 10], 1: [-10, 2]}
    # Alone, agent 0's first slots earn -2 and 6, and agent 1's 13 and -6: scores of 0.4, 0.3, 0.65 and 0.2.
    alone = (0.4 + 0.3 + 0.65 + 0.2) / 4
    # With sharing, the second tasks earn 7 and -4: scores of 0.35 and 0.3.
    shared = (0.4 + 0.35 + 0.65 + 0.3) / 4
    results = pd.read_csv(study.folder / "results.csv")
    assert results["first_slot_score"].tolist() == pytest.approx([alone, shared])
    assert results["transfer"].tolist() == pytest.approx([0, 3 / 49])
    assert "sharing & 1 & 0.425 & 0.061" in table_source(table(study.page, "Transfer"), "transfer", "")


def test_without_a_best_return_there_is_no_transfer_and_scores_are_returns(tmp_path):
    study = swapping(tmp_path, bests=(10, None))
    assert study.results["transfer"].isna().all()
    assert study.results["score.collective"].tolist() == [15, 15]
    assert any("transfer" in warning for warning in study.warnings)


def test_nothing_can_be_gained_on_a_baseline_that_is_at_its_best():
    assert transfer(1.0, 0.1 * 3 / 0.3) is transfer(0.5, 1 - 1e-16) is transfer(1.5, 1.2) is None
    assert transfer(0.25, 0.5) == -0.5


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (2, 3), (5, 10), (7, 3), (10, 500)])
def test_the_iqm_agrees_with_rliable(shape):
    scores = np.random.default_rng(1).lognormal(size=shape).round(1)
    assert resampled_iqms(scores)[0] == pytest.approx(aggregate_iqm(scores), abs=1e-9)


def test_the_interval_is_that_of_resampling_whole_runs():
    generator = np.random.default_rng(2)
    scores = generator.normal(size=(12, 1)) + 0.1 * generator.normal(size=(12, 20))  # a run's luck is shared
    samples = [aggregate_iqm(scores[runs]) for runs in generator.integers(12, size=(2000, 12))]
    _, low, high = bootstrap_interval(resampled_iqms(scores), 12)
    assert [low, high] == pytest.approx(np.percentile(samples, [2.5, 97.5]), abs=0.1 * (high - low))


def test_a_task_that_was_not_met_is_left_out_but_a_run_without_scores_leaves_no_iqm():
    assert resampled_iqms([[1, np.nan, 2], [4, 100, np.nan]])[0] == 3
    assert np.isnan(resampled_iqms([[1.0], [np.nan]])).all()
    np.testing.assert_equal(tuple(bootstrap_interval(resampled_iqms([[1, 2]]), 1)), (1.5, np.nan, np.nan))


def test_a_study_gives_the_iqm_of_its_runs_scores(tmp_path):
    scenario = {
        "agents": {"count": 3},
        "tasks": {"count": 5},
        "curriculum": {"slots": 3},
        "learner": "surrogate",
    }
    settings = {"scenario": scenario, "seeds": [1, 2, 3], "vary": {"network.query_drop": [0, 1]}}
    settings |= {"baseline": {"network.query_drop": 1}, "metrics": {"aggregate": "iqm", "best_return": 2}}
    study = l2.study(settings, out=tmp_path / "study", workers=1)

    def iqm(runs):
        finals = (l2.load(study.folder / run).evaluation.query("watch == 'each'").tail(5) for run in runs)
        return aggregate_iqm(np.array([final["mean_return"] / 2 for final in finals]))

    sharing, alone = study.results.groupby("network.query_drop")["run"].agg(iqm)
    rows = pd.read_csv(study.folder / "comparison.csv").set_index("metric")
    row = rows.loc["score.each"].iloc[0]
    expected = [sharing, sharing - alone, sharing / alone]
    assert [row["iqm"], row["difference"], row["ratio"]] == pytest.approx(expected, abs=1e-9)
    assert row["iqm_low"] < row["iqm"] < row["iqm_high"] and abs(row["iqm"] - row["mean"]) > 1e-3
    scores = pd.read_csv(study.folder / "figures" / "scores.csv")
    own = scores[(scores["metric"] == "score.each") & (scores["network.query_drop"] == 0)]
    assert aggregate_iqm(own["score"].to_numpy()) == pytest.approx(sharing)
    page = rebuild(study.folder).page
    assert table(page, "Interquartile").rows[0][3] == f"{sharing:.3f} [{row.iqm_low:.3f}, {row.iqm_high:.3f}]"
    assert study.figure("iqm-score-each").data[0].x == pytest.approx([sharing, alone])
    assert "too narrow" in page.findings[-1]


def test_transfer_cannot_be_shown_without_a_baseline(tmp_path):
    with pytest.raises(l2.BadInput, match="baseline"):
        l2.study({"scenario": small.settings(), "metrics": {"show": "transfer"}}, out=tmp_path / "study")
