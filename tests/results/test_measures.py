"""Figures and notes of a protocol's own, from the hook that gives them to all that reads them."""

import numpy as np
import pandas as pd
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput, ExpectationWarning, RunFailed
from l2d2c_sim.plugins import Measured, Note
from l2d2c_sim.report.page.latex import table_source
from l2d2c_sim.report.page.parts import Table

SOURCE = """
import numpy as np
from l2d2c_sim.plugins import L2D2C, Measured, Note, Settings

class Meter(L2D2C):
    class Settings(Settings):
        watts: float = 1

    def slot_ended(self, now, task):
        heat = np.float32(self.settings.watts * now / 1e9)
        return [Measured("heat", heat), Note("cooled", np.int64(task), detail=0.25), Note("queries")]

class OnOddSeeds(L2D2C):
    def start(self, now):
        return [Measured("a_b & c", 2e-5)] * (self.standing.place.seed % 2)

class Careless(L2D2C):
    def start(self, now):
        return [Measured("heat", "warm")]
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "meters.py").write_text(SOURCE)
    return lambda name="Meter": {"protocol.kind": f"{tmp_path / 'meters.py'}:{name}"}


def tables_of(page):
    return {
        part.title: part for section in page.sections for part in section.parts if isinstance(part, Table)
    }


def test_a_measure_reaches_the_table_the_summary_and_the_report(own, tmp_path):
    small.run(own(), tmp_path / "run", agents=2, iterations=2)
    run = l2.load(tmp_path / "run")
    assert run.measures.to_numpy().tolist() == [
        [at, agent, "heat", at] for at in (10, 20) for agent in (0, 1)
    ]
    assert run.summary["measures"] == {"heat": {"sum": 60, "mean": 15, "count": 4}}
    assert tables_of(run.page)["Measures"].rows == [["heat", "4", "60", "15"]]
    assert run.figure("measures", measure="heat").data[0].y == (10, 20)


def test_a_note_is_kept_whatever_its_detail_and_changes_no_count_of_the_summary(own):
    run = small.run(own(), agents=1, iterations=1)
    assert run.log("cooled") == ["10.000 cooled agent 0 task 0 (0.25)"]
    assert run.summary["queries"] == small.run(agents=1, iterations=1).summary["queries"]


def test_diff_finds_the_first_measure_that_differs_and_the_fingerprint_ignores_it(own):
    difference = l2.diff(small.run(own(), agents=1), small.run(own() | {"protocol.watts": 2}, agents=1))
    assert difference.figures == {"measures.heat.sum": (100, 200), "measures.heat.mean": (25, 50)}
    assert [each.text for each in difference.first.only_second] == ["measure agent 0 heat 20"]
    assert difference.files == ["measures.parquet"]


def test_measures_and_notes_can_be_expected(own):
    events = [
        {"cooled": {"agent": 1, "task": 0}, "count": 2},
        {"cooled": {}, "after": "1 min"},
        {"colled": {}},
    ]
    expect = {
        "measures": {"heat": {"sum": 60, "mean": {"max": 14}}},
        "measures.haet.count": 0,
        "events": events,
    }
    with pytest.warns(ExpectationWarning):
        run = l2.run(small.settings(agents=2, iterations=2), own() | {"expect": expect})
    broken = {verdict["name"]: verdict["actual"] for verdict in run.broken}
    assert list(broken) == ["measures.heat.mean", "measures.haet.count", "events.1", "events.2"]
    assert "measures.heat.count" in broken["measures.haet.count"]
    assert "nothing in the run" in broken["events.2"]


@pytest.mark.parametrize(
    ("is_own", "expect", "words"),
    [
        (False, {"measures.heat.sum": 1}, "protocol of your own"),
        (False, {"events": [{"adoptt": {}, "count": 0}]}, "'adopt'"),
        (True, {"measures.heat": 1}, "measures.heat.sum"),
        (True, {"measures.heat.median": 1}, "measures.heat.sum"),
        (True, {"events": [{"cooled": {"performance": 1}, "count": 0}]}, "performance"),
        (True, {"events": [{"cooled": {}, "befor": "1 s"}]}, "'before'"),
    ],
)
def test_what_no_run_could_meet_is_refused(own, is_own, expect, words):
    with pytest.raises(BadInput, match=words):
        small.plan((own() if is_own else {}) | {"expect": expect})


@pytest.mark.parametrize(
    "make",
    [
        *(
            lambda value=value: Measured("heat", value)
            for value in ("7", None, np.nan, np.inf, [1, 2], 10**400)
        ),
        *(lambda name=name: Measured(name, 1) for name in ("", 7, "two\nlines", "x" * 201, "\ud800")),
        *(lambda task=task: Note("cooled", task) for task in (3.5, "why", 2**40)),
        lambda: Note(["cooled"]),
        lambda: Note("cooled", peer=[1]),
    ],
)
def test_what_no_table_could_hold_is_refused_when_it_is_made(make):
    with pytest.raises(RunFailed, match="must be"):
        make()


def test_a_bad_measure_stops_the_run_with_its_name(own):
    with pytest.raises(RunFailed, match=r"'heat'.*'warm'"):
        small.run(own("Careless"))


def study(tmp_path, arms, show):
    settings = {"scenario": small.settings(agents=1, iterations=2), "seeds": [1, 2], "arms": arms}
    settings |= {"baseline": next(iter(arms)), "metrics": {"show": show}}
    return l2.study(settings, out=tmp_path / "study", workers=1)


def test_a_study_compares_measures(own, tmp_path):
    arms = {"cool": own(), "hot": own() | {"protocol.watts": 3}, "odd": own("OnOddSeeds")}
    done = study(tmp_path, arms, ["events.cooled", "measures.heat.sum", "measures.a_b & c.sum"])
    assert done.results["events.cooled"].tolist() == [2, 2, 2, 2, 0, 0]
    results = pd.read_csv(done.folder / "results.csv")
    assert results["measures.heat.sum"].fillna(-1).tolist() == [30, 30, 90, 90, -1, -1]
    assert results["measures.a_b & c.count"].fillna(-1).tolist() == [-1, -1, -1, -1, 1, 0]
    tables = tables_of(done.page)
    assert tables["Difference from “cool”"].rows[0][-2] == "+60 ± 0"
    assert tables["Means"].rows[2][-1].startswith("1e-05 ± ")
    assert r"a\_b \& c, sum" in table_source(tables["Means"], "means", "")


@pytest.mark.parametrize(
    "name", ["final_ICR", "measures.heat.sum", "window.icr.7", "learner", "faults.0.at_s"]
)
def test_a_study_refuses_to_show_what_no_run_can_have(tmp_path, name):
    with pytest.raises(BadInput, match=f"metrics.show.*{name}"):
        study(tmp_path, {"plain": {}}, [name])
    assert not (tmp_path / "study").exists()


def test_a_study_can_show_every_number_of_its_results(tmp_path):
    faulty = {"faults": [{"at": "5 s", "crash": 0, "for": "1 s"}], "evaluation.watch": ["collective", 0]}
    results = study(tmp_path / "first", {"faulty": faulty}, []).results
    numbers = list(results.select_dtypes(["number", "bool"]))
    done = study(tmp_path / "second", {"faulty": faulty}, numbers)
    assert len(numbers) > 50
    assert set(numbers) <= set(done.comparison["metric"])
