"""A study's report: its headline, its links, what it draws, and its figures in a notebook."""

import re
import shutil
from copy import deepcopy
from types import SimpleNamespace

import pandas as pd
import plotly.graph_objects as go
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.report.page.glossary import metric_name
from l2d2c_sim.report.page.parts import Strong, Table
from l2d2c_sim.report.study.headline import differences
from l2d2c_sim.report.study.part import StudyPart
from l2d2c_sim.report.study.tables import difference
from l2d2c_sim.studies.api import rebuild

# Agents 1 and 2 adopt 0.9 at 20 s if they may ask, and so earn it in two of their four iterations.
STUDY = {
    "scenario": small.settings(),
    "seeds": [1, 2],
    "arms": {
        "alone": {"network.query_drop": 1},
        "<i>sharing</i>": {},
        "also alone": {"network.query_drop": 1.0},
    },
    "baseline": "alone",
    "metrics": {"watch": ["each"], "show": ["adoptions"], "best_return": 0.9},
}
NOISY = {
    "scenario": {"agents": {"count": 3}, "tasks": {"count": 2}, "curriculum": {"slots": 3}}
    | {"learner": {"kind": "surrogate"}},
    "seeds": [1, 2, 3],
    "vary": {"network.query_drop": [0, 0.5, 1]},
    "baseline": {"network.query_drop": 0},
    "metrics": {"watch": ["each"], "run_figures": ["training"]},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return l2.study(STUDY, out=tmp_path_factory.mktemp("parent") / "a study #1", workers=1)


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study.folder, tmp_path / "moved")


def table(page, title):
    parts = (part for section in page.sections for part in section.parts)
    return next(part for part in parts if isinstance(part, Table) and part.title.startswith(title))


def test_the_headline_says_what_each_arm_is_and_which_is_the_baseline(study):
    rows = dict(study.page.headline)
    assert rows["Arm “alone” (the baseline)"] == "network.query_drop: 1"
    assert rows["Arm “<i>sharing</i>”"] == "the scenario as it is"
    assert rows["Seeds"] == "1, 2"


def test_the_headline_names_the_differences_that_are_bold_in_the_table(study):
    verdict, earned, *others, adopted, chance = study.page.findings
    assert "“alone”" in verdict and re.findall(r"\d+", verdict)[:3] == ["12", "2", "6"]
    assert all(words in earned for words in ("Training return", "higher", "<i>sharing</i>", "+0.300 ± 0.000"))
    assert len(others) == 4 and "+2.00 ± 0.00" in adopted
    assert "12 comparisons" in chance
    bold = [[isinstance(cell, Strong) for cell in row[2:]] for row in table(study.page, "Difference").rows]
    assert bold == [[True] * 6, [False] * 6]


@pytest.mark.parametrize(
    ("mean", "half", "text", "is_bold"),
    [
        (0.2, 0.3, "+0.200 ± 0.300", False),
        (-0.2, 0.1, "-0.200 ± 0.100", True),
        (0.0002, 0.0001, "+0.0002 ± 0.0001", True),
        (1e-16, 0, "+0.000 ± 0.000", False),
        (0.2, float("nan"), "+0.200", False),
    ],
)
def test_a_difference_is_bold_only_outside_its_interval(mean, half, text, is_bold):
    limits = {"difference": mean, "difference_low": mean - half, "difference_high": mean + half}
    cell = difference(SimpleNamespace(metric="mean_training_return", aggregate="mean", mean=0.5, **limits))
    assert (cell, isinstance(cell, Strong)) == (text, is_bold)


def test_many_groups_that_differ_are_counted_and_a_few_are_named(study):
    gains = {"a": 0.2, "b": 0.4, "c": 0.1, "d": 0.3, "e": -0.5, "f": 0.01}
    rows = pd.DataFrame({"group": list(gains), "difference": gains.values(), "mean": 1, "part": "study"})
    rows = rows.assign(aggregate="mean", measured=2)
    rows = rows.assign(metric="window.mean_training_return", difference_low=rows["difference"] - 0.05)
    settings = study.about["parts"][0]
    settings["groups"] = [settings["groups"][0] | {"label": label} for label in gains]
    tables = study.tables | {"comparison": rows.assign(difference_high=rows["difference"] + 0.05)}
    (sentence,) = differences(StudyPart("", settings, tables))
    assert re.search(r"higher in 4 of 6.*\+0.100.*\+0.400.*“b”.*lower in “e”.*-0.500", sentence)


def test_groups_that_coincide_differ_in_more_than_colour_and_the_caption_names_them(study):
    icr = study.tables["icr"].pivot(index="time_s", columns="group", values="mean")
    assert icr["alone"].equals(icr["also alone"]) and not icr["alone"].equals(icr["<i>sharing</i>"])
    assert study.page.figures["icr-each"].caption.endswith("curves of “alone” and “also alone” coincide.")
    for name in "icr-each", "training", "bytes":
        named = [trace for trace in study.page.figures[name].data if "name" in trace]
        dashes = [trace["line"]["dash"] for trace in named if "line" in trace]
        assert (
            len({trace["marker"]["symbol"] for trace in named}) == 3 and len(set(dashes)) == len(dashes) > 1
        )


def test_each_data_file_is_a_link_that_leads_to_it(study):
    html = (study.folder / "report.html").read_text().partition("<footer>")[0]
    links = re.findall(r'Data: <a href="([^"]+)"', html)
    assert len(links) == html.count("Data:") > 10 and "figures/icr.csv" in links
    assert all((study.folder / link).is_file() for link in links)


def test_runs_evaluated_only_at_their_ends_get_no_mean_icr_no_levels_and_no_line(tmp_path):
    study = l2.study(STUDY, {"evaluation.every": "1 h"}, out=tmp_path, seeds=[1], workers=1)
    assert study.page.title == "study, with evaluation.every=1 h"
    assert study.results["window.icr.each"].isna().all() and "levels" not in study.tables
    means = table(study.page, "Means")
    assert means.header[3].startswith("Final ICR") and "Mean ICR" not in " ".join(means.header)
    assert [float(row[3]) for row in means.rows] == pytest.approx(study.results["icr.each"].tolist())
    assert {trace["mode"] for trace in study.page.figures["icr-each"].data} == {"markers"}
    run = l2.load(tmp_path / study.results["run"][0])
    assert {trace["mode"] for trace in run.page.figures["icr"].data} == {"markers"}


def test_every_metric_has_a_plain_name(study):
    assert not [name for name in map(metric_name, study.comparison["metric"]) if re.search("[._]", name)]
    assert metric_name("faults.0.sharing_resumed_s") == "Sharing resumed after fault 0 (s)"
    assert metric_name("messages.my_kind.in_flight") == "my_kind in flight"
    assert metric_name("lifelong.3.forward_transfer") == "Zero-shot forward transfer, agent 3"


def test_each_groups_first_run_gets_a_small_report_and_the_others_on_request(study, copy, cli):
    def linked():
        return set(re.findall(r'href="(runs/[^"]+)"', (copy / "report.html").read_text()))

    assert len(linked()) == 2  # two of the arms are the same runs
    assert cli(["report", str(copy), "--all-runs"])[0] == 0
    assert linked() == {path.relative_to(copy).as_posix() for path in copy.glob("runs/*/report.html")}
    assert len(linked()) == 4
    assert all((copy / address).stat().st_size < 300_000 for address in linked())


@pytest.mark.slow
def test_only_so_many_runs_get_a_report_unasked(tmp_path):
    settings = {"scenario": small.settings(agents=1, iterations=1), "metrics": {"watch": ["each"]}}
    study = l2.study(
        settings | {"vary": {"network.latency": [f"{n} ms" for n in range(61)]}}, out=tmp_path / "s"
    )
    assert [row[2] for row in table(study.page, "Runs").rows] == ["seed 1"] * 60 + ["–"]


def test_an_unfinished_study_says_so_everywhere_and_claims_no_difference(copy):
    for path in [*copy.glob("runs/*seed2*"), *copy.glob("runs/*sharing*seed1*")]:
        shutil.rmtree(path)
    page = rebuild(copy).page
    assert "of 4 runs, 3 unfinished" in page.findings[0]
    assert "No difference from it has an interval" in page.findings[1]
    assert [row[1] for row in table(page, "Runs").rows] == ["1 of 2", "0 of 2", "1 of 2"]
    labelled = [page, table(page, "Means"), *page.figures.values()]
    assert all(each.label.startswith("UNFINISHED STUDY") and each.caution for each in labelled)
    shutil.rmtree(copy / "runs")
    assert rebuild(copy).figure_names == []


def test_a_notebook_gets_the_pages_figures_by_name(study):
    assert study.figure_names[:2] == ["icr-each", "training"]
    figure = study.figure("training")
    assert (figure.data[-2].name, figure.data[-2].y) == ("&lt;i&gt;sharing&lt;/i&gt;", (0.3, 0.3, 0.9, 0.9))
    assert re.search("Training return: all agents.*not real learning", figure.layout.title.text)
    with pytest.raises(l2.BadInput, match=r"no figure 'trainig'.*training"):
        study.figure("trainig")


def test_a_study_can_be_copied_with_its_links(study):
    links = table(deepcopy(study).page, "Runs").rows[0][2]
    assert links == "seed 1" and (study.folder / links.addresses["seed 1"]).is_file()


def test_a_keyword_chooses_whose_curve_a_runs_figure_has():
    run = small.run()
    for agent in 0, 2:
        drawn = [y for y in run.figure("training", agent=agent).data[0].y if y is not None]
        assert drawn == run.training.query("agent == @agent")["mean_return"].tolist()


def test_plotly_takes_every_figure_of_a_run_and_a_study_whole(study, tmp_path):
    run = l2.run(NOISY["scenario"], out=tmp_path)
    assert isinstance(run, l2.Run) and l2.load(tmp_path).figure("icr") == run.figure("icr")
    for owner in run, study:
        for name, figure in owner.page.figures.items():
            strict = go.Figure(list(figure.chosen().data), figure.chosen().layout)
            assert owner.figure(name).data == strict.data


def test_the_links_lead_to_a_run_and_back_after_the_folder_has_moved(copy, browse):
    report = browse(copy / "report.html")
    report.tab.get_by_role("row").filter(has_text="<i>sharing</i>").get_by_role("link").click()
    report.tab.wait_for_url("**/i-sharing-i-seed1-*/report.html")
    assert report.drawn("icr")
    report.tab.get_by_role("link", name="The study’s report").click()
    report.tab.wait_for_url((copy / "report.html").as_uri())
    assert report.errors == []
    (copy / "plotly.min.js").unlink()
    parted = browse(next(copy.glob("runs/*/report.html")))
    parted.tab.locator("#icr").scroll_into_view_if_needed()
    parted.tab.locator("#icr", has_text="l2d2c-sim report DIR").wait_for()


def test_what_is_drawn_and_shown_equals_the_csv_files(browse, tmp_path):
    folder = l2.study(NOISY, out=tmp_path / "study", workers=1).folder
    report = browse(folder / "report.html")
    report.check()
    for id, name, x in (
        ("icr-each", "icr", "time_s"),
        ("pa-each", "pa", "time_s"),
        ("training", "training", "iteration"),
    ):
        drawn, rows = report.drawn(id), pd.read_csv(folder / "figures" / f"{name}.csv")
        assert [trace["name"] for trace in drawn if "name" in trace] == list(rows["group"].unique())
        for mean in (trace for trace in drawn if "name" in trace):
            own = rows[rows["group"] == mean["name"]]
            *faint, _ = (trace["y"] for trace in drawn if trace["legendgroup"] == mean["legendgroup"])
            columns = ["low", "high", *["seed_1", "seed_2", "seed_3"] * (name != "pa")]
            assert faint == [pytest.approx(own[column].tolist(), rel=1e-3) for column in columns]
            assert mean["x"] == pytest.approx(own[x].tolist(), rel=1e-5)
            assert mean["y"] == pytest.approx(own["mean"].tolist(), rel=1e-4)
    comparison = pd.read_csv(folder / "comparison.csv").set_index(["metric", "group"]).sort_index()
    earned, sent = (comparison.loc[f"window.{name}"] for name in ("mean_training_return", "bytes_per_agent"))
    points = report.drawn("bytes")
    assert [trace["y"][0] for trace in points] == pytest.approx(earned["mean"].tolist())
    assert [trace["x"][0] for trace in points[:2]] == pytest.approx(sent["mean"].tolist()[:2])
    assert [row[2] for row in report.table("Means")[1:]] == [
        f"{row.mean:.3f} ± {row.high - row.mean:.3f}" for row in earned.itertuples()
    ]
