"""Studies whose runs differ in length, lack a baseline, or are set or run in overlapping pieces."""

import pandas as pd
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.studies.design import Design
from l2d2c_sim.studies.folder import latest_folder

PACES = {
    "scenario": small.settings(),
    "arms": {"quick": {}, "slow": {"agents.iteration_time": "40 s"}},
    "baseline": "quick",
}


@pytest.mark.slow
def test_mean_icr_covers_the_whole_window_although_a_run_ends_before(tmp_path):
    """The collective holds 0.9 from the first iteration's end: at 10 s, or at 40 s."""
    metrics = {"window": ["0 s", "200 s"], "watch": "collective"}
    study = l2.study(
        PACES | {"scenario": small.settings() | {"evaluation.every": "10 s"}, "metrics": metrics},
        out=tmp_path,
        workers=1,
    )
    assert study.results["window.icr.collective"].tolist() == pytest.approx(
        [0.9 * 190 / 200, 0.9 * 160 / 200]
    )
    assert not study.warnings
    assert "Control messages a query, whole run" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_unequal_lengths_and_a_missing_baseline_are_named(tmp_path):
    more = {
        "vary": {"agents.count": [3, 4]},
        "exclude": [{"agents.count": 4, "arm": "quick"}],
        "metrics": {"watch": "collective", "levels": [0.1], "full_level": 0.1},
    }
    study = l2.study(PACES | more, out=tmp_path, workers=1)
    lengths, unpaired = study.warnings
    assert lengths.startswith("agents.count=3, slow: its runs and the baseline's differ in length")
    assert unpaired.startswith("agents.count=4, slow: its baseline is excluded")
    assert study.tables["levels"].query("level == 0.1")["time_part"].isna().tolist() == [False, False, True]


def test_returns_above_the_assumed_best_are_named(tmp_path):
    metrics = {"watch": "collective", "best_return": 0.25}
    study = l2.study({"scenario": small.settings(), "metrics": metrics}, out=tmp_path, workers=1)
    (warning,) = study.warnings
    assert "reaches 0.45" in warning and "0.25 as the best" in warning


@pytest.mark.slow
def test_seeds_share_the_training_curves_bins_when_only_some_reach_the_16th_slot(tmp_path):
    scenario = {
        "learner.kind": "surrogate",
        "agents.count": 1,
        "curriculum.slots": 30,
        "until": "757 s",
    }
    study = l2.study({"scenario": scenario, "seeds": [1, 2, 3, 4]}, out=tmp_path, workers=1)
    assert set(study.results["iterations"]) == {150, 151}
    assert study.tables["training"].dropna(subset="mean")["iteration"].tolist() == list(range(10, 151, 10))


def test_a_label_never_names_a_value_that_did_not_run():
    def labels(**settings):
        made = Design({"scenario": "explore"} | settings, [], None, (), "cpu", lambda cell: {})
        return [group.label for group in made.manifest.parts[0].groups]

    arms = {"a": {"network.topology": {"kind": "star"}}, "b": {"network.topology.hubs": 2}}
    assert labels(vary={"network.topology": ["hubs"]}, arms=arms) == [
        "network.topology=hubs (the arm sets {network.topology.kind: star}), a",
        "network.topology=hubs, b",
    ]
    with pytest.raises(l2.BadInput, match=r"size sets agents\.count, which vary\.agents\.count has set"):
        labels(vary={"agents.count": [4, 6], "size": {"small": {"agents.count": 5}}})


@pytest.mark.slow
def test_parts_that_are_run_one_by_one_end_in_one_table(cli, tmp_path):
    parts = {name: {"scenario": "s.yaml", "seeds": [seed]} for seed, name in enumerate("ab")}
    (tmp_path / "t.yaml").write_text(to_yaml({"parts": parts}))
    cli("study t.yaml --out t --workers 1 --part b")
    cli("study t.yaml --out t --workers 1 --part a --resume")
    assert pd.read_csv("t/results.csv")[["part", "status"]].values.tolist() == [
        ["a", "complete"],
        ["b", "complete"],
    ]
    assert "leave out b" in cli("study t.yaml --out t --workers 1 --part a --resume --set agents.count=4")[2]


def test_resuming_takes_no_folder_of_a_study_with_a_longer_name(tmp_path):
    for name in "loss-20300101-120000", "loss-25-20300101-130000":
        (tmp_path / name).mkdir()
        (tmp_path / name / "study.json").touch()
    assert latest_folder("loss", tmp_path).name == "loss-20300101-120000"


def test_a_long_pa_curve_is_thinned_without_losing_its_peak(tmp_path):
    scenario = small.settings(agents=1, iterations=600, script={0: {0: [0.1]}}) | {"evaluation.every": "10 s"}
    arms = {"even": {}, "spike": {"learner.script": {0: {0: [0.1, 0.1, 0.9, 0.1]}}}}
    settings = {"scenario": scenario, "arms": arms, "baseline": "even", "metrics": {"watch": 0}}
    tables = l2.study(settings, out=tmp_path, workers=1).tables
    assert len(tables["pa"]) < 500
    assert tables["pa"]["mean"].max() == tables["peak_pa"]["mean"].item() > 7


def test_control_per_query_is_left_out_where_adversaries_queries_are_not_counted(tmp_path):
    arms = {"honest": {}, "lying": {"adversaries.agents": [1]}}
    study = l2.study({"scenario": small.settings(), "arms": arms}, out=tmp_path, workers=1)
    assert study.results["control_per_query"].isna().tolist() == [False, True]
