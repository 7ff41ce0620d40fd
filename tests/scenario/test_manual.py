"""The manual's scenarios are what the product reads."""

import re
from pathlib import Path

import l2d2c_sim as l2
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.results.checks.expectations import flat_figures
from l2d2c_sim.scenario.documents import parse_value
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.scenario.schema import Scenario


def examples(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return [parse_value(block, page) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]


def test_the_reference_lists_every_key_with_its_default():
    listed = examples("scenarios.md")[0]
    assert resolve(read_layers(listed)) == Scenario()
    every = flat_figures(
        Scenario().model_dump(exclude={"expect": True, "network": {"topology"}, "tasks": {"count"}})
    )
    assert every.keys() <= flat_figures(listed).keys()


def test_the_example_faults_all_fire():
    settings = examples("scenarios.md")[1] | {
        "learner.kind": "surrogate",
        "curriculum.slots": 12,
        "churn": None,
    }
    assert make_plan(read_layers(examples("scenarios.md")[1])).scenario.churn
    assert all(fault["fired"] for fault in l2.run(settings).summary["faults"] if fault["kind"] != "drop")


def test_the_example_expectations_hold():
    assert [each["met"] for each in l2.run(examples("testing.md")[0]).summary["expectations"]] == [True] * 6
