"""From a study's settings to its tables and report."""

import csv
import math

import pandas as pd
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.scenario.bundled import bundled
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.studies.design import Design

STUDY = {
    "scenario": small.settings(),
    "seeds": [1, 2],
    "arms": {
        "=1+1": {"network.query_drop": 1},
        "<script>alert(1)</script>": {},
        "../x": {"network.query_drop": 1.0},
    },
    "baseline": "=1+1",
    "metrics": {
        "window": ["10 s", "3 slots"],
        "watch": [1],
        "levels": ["50%", "95%"],
        "best_return": 0.5,
        "full_level": 0.5,
        "times": ["25 s"],
        "agent": 1,
        "show": ["adoptions"],
        "run_figures": ["sharing", "message-timeline", "trainig"],
    },
}
SHARING = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return l2.study(STUDY, out=tmp_path_factory.mktemp("parent") / "study", workers=1)


def design(settings, *overrides):
    return Design(settings, overrides, None, (), "cpu", lambda cell: {})


def test_figures_in_a_window_and_their_paired_differences(study):
    """Agents 1 and 2 adopt 0.9 at 20 s, so it shows in the iterations that end at 30 s."""
    rows = study.comparison.set_index(["group", "metric"])
    earned = rows.loc[SHARING, "window.mean_training_return"]
    assert (earned["mean"], earned["difference"], earned["ratio"]) == pytest.approx((0.6, 0.3, 2))
    assert rows.loc[(SHARING, "window.per_agent.IDQ"), "mean"] == 4
    assert rows.loc[(SHARING, "window.icr.1"), "mean"] == 0.45


def test_a_run_figure_is_missed_only_if_no_group_has_it(study):
    (warning,) = (text for text in study.warnings if "run_figures" in text)
    assert "'trainig'" in warning and "training" in warning


def test_identical_arms_differ_by_exactly_zero(study):
    same = study.comparison.query("group == '../x'")[
        ["difference", "difference_low", "difference_high"]
    ].dropna()
    assert len(same) > 50 and (same == 0).all(axis=None)


def test_levels_times_and_the_watched_agents_curve(study):
    def rows(table):
        return study.tables[table].query("group == @SHARING")

    levels = rows("levels").set_index("level")
    assert (levels.loc[0.5, "time_s"], levels.loc[0.95, "reached"]) == (20, 0)
    assert math.isnan(levels.loc[0.5, "ta"])
    assert rows("peak_pa")["mean"].item() == pytest.approx(0.9 * 32 + 1)
    assert rows("times")["performance"].item() == 0.9
    assert rows("training")["mean"].tolist() == [0, 0, 0.9, 0.9]
    page = (study.folder / "report.html").read_text()
    assert all(
        words in page for words in ("not reached", "not real learning", "Masks adopted", "run-sharing")
    )


def test_names_stay_text_and_inside_the_folder(study):
    assert [path.name for path in study.folder.parent.iterdir()] == ["study"]
    for path in study.folder.rglob("*.csv"):
        with path.open(newline="") as file:
            header, *rows = csv.reader(file)
        assert "learner" in header
        assert not any(cell.startswith("=") for row in rows for cell in row)
    assert "'=1+1" in set(pd.read_csv(study.folder / "results.csv")["arm"])
    assert "<script>alert" not in (study.folder / "report.html").read_text()


def test_the_report_is_rebuilt_from_the_folder_alone(study, cli):
    before = (study.folder / "report.html").read_bytes()
    (study.folder / "report.html").unlink()
    assert cli(f"report {study.folder}")[0] == 0
    assert (study.folder / "report.html").read_bytes() == before


def test_a_grid_is_crossed_with_arms_and_compared_with_the_baseline_that_shares_its_values():
    settings = {
        "scenario": "explore",
        "vary": {"network.loss": [0, 0.5], "size": {"small": {}, "large": {"agents.count": 6}}},
        "arms": {"a": {}, "b": {"network.loss": 0.1}},
        "exclude": [{"size": "large", "network.loss": 0.5}],
        "baseline": "a",
    }
    made = design(settings)
    assert [(group.label, group.baseline) for group in made.manifest.parts[0].groups] == [
        ("network.loss=0, small, a", 0),
        ("network.loss=0 (the arm sets 0.1), small, b", 0),
        ("network.loss=0, large, a", 2),
        ("network.loss=0 (the arm sets 0.1), large, b", 2),
        ("network.loss=0.5, small, a", 4),
        ("network.loss=0.5 (the arm sets 0.1), small, b", 4),
    ]
    assert len(made.cells) == 5


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"vary": {"agents.count": [3, 0]}}, "s2.yaml.*agents.count.*at least 1"),
        ({"arms": {"a": {"network.los": 0}}}, "Did you mean 'loss'"),
        ({"arms": {"mesh": {}}, "baseline": "mess"}, "Did you mean 'mesh'"),
        ({"seeds": [1, 1]}, "twice"),
        ({"metrics": {"window": ["2 min", "1 min"]}}, "must end after"),
        ({"vary": {f"k{n}": [1, 2, 3] for n in range(30)}}, "past the limit"),
    ],
)
def test_every_cell_is_checked_before_any_runs(tmp_path, more, message):
    (tmp_path / "s2.yaml").write_text(to_yaml({"scenario": "quick"} | more))
    with pytest.raises(l2.BadInput, match=message):
        l2.study(tmp_path / "s2.yaml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", bundled("study"))
def test_each_bundled_study_is_valid(name):
    if name == "benchmarks":
        small.needs("mujoco", "minatar")
    made = Design(name, [], [1], (), "cpu", lambda cell: {})
    assert made.cells and not made.manifest.warnings


@pytest.mark.slow
def test_a_failed_cell_spoils_no_other_and_a_part_runs_alone(cli, tmp_path):
    (tmp_path / "bad.py").write_text(
        "import os\nfrom l2d2c_sim.plugins import Discovery\n"
        "class Fatal(Discovery):\n    def targets(self, query): os._exit(3)\n"
    )
    arms = {"bad": {"protocol.discovery": "bad:Fatal"}, "good": {}}
    parts = {"one": {"scenario": "s.yaml", "arms": arms}, "other": {"scenario": "drop0"}}
    (tmp_path / "t.yaml").write_text(to_yaml({"parts": parts}))
    status, _, err = cli("study t.yaml --out t --workers 1 --part one --seeds 7 --set agents.count=4")
    assert (status, "ended with status 3" in err) == (1, True)
    results = pd.read_csv("t/results.csv")
    assert (results["status"].tolist(), results["agents"][1], results["seed"][1]) == (
        ["failed", "complete"],
        4,
        7,
    )


@pytest.mark.parametrize("agents", [16, 64])
def test_control_messages_follow_the_manuals_formula(agents):
    """With one better mask for all, every other agent is answered and asks for it once."""
    hubs, queries = math.isqrt(agents), 4 * agents

    def sent(discovery):
        rarely = {"protocol.report_interval": "300 d"} if discovery == "hub" else {}
        summary = small.run({"protocol.discovery": discovery} | rarely, agents=agents).summary
        return {kind: counts["sent"] for kind, counts in summary["messages"].items() if counts["sent"]}

    assert sent("broadcast") == {
        "IDQ": queries * (agents - 1),
        **dict.fromkeys(("QR", "MR", "MTR"), agents - 1),
    }
    through_hubs = sent("hub")
    assert through_hubs["IDQ"] == queries * (1 - hubs / agents)
    assert through_hubs["CLAIM"] == 4 * (agents - hubs)
    assert through_hubs["DIRECTORY"] == hubs - 1
