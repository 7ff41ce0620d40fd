"""The manual lists the keys, defaults, columns and figures that the product has, and no others."""

import re
from importlib import import_module

import pytest
from manual import PAGES, blocks_of, spans_in, tables_of, text_of

import l2d2c_sim as l2
from l2d2c_sim.core.records import EVENT_KINDS
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.results.checks.expectations import flat_figures
from l2d2c_sim.results.store.summary import Summary
from l2d2c_sim.results.store.tables import COLUMNS
from l2d2c_sim.scenario import names
from l2d2c_sim.scenario.documents import parse_value
from l2d2c_sim.scenario.fields import Section
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.scenario.network import TOPOLOGIES
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.studies.schema import Metrics, StudySettings


def scenario(settings):
    return resolve(read_layers(settings))


def further(section, key="kind"):
    """A table for one kind lists only the keys that the default kind lacks."""
    return lambda kind: (
        lambda given: getattr(scenario({section: {key: kind} | given}), section),
        {key} if section == "tasks" else set(type(getattr(Scenario(), section)).model_fields),
    )


def task(given):
    return scenario({"tasks": {"suite": "gymnasium", "envs": [{"id": "CartPole-v1"} | given]}}).tasks.envs[0]


learner, protocol, suite = further("learner"), further("protocol"), further("tasks", "suite")

# By a table's first heading: how to make its section from some keys, and the keys that it leaves out.
TABLES = {
    "Key of a study": (StudySettings.model_validate, set()),
    "Key of `metrics`": (Metrics.model_validate, set()),
    "Key of `tasks`, with `suite: minigrid`": suite("minigrid"),
    "Key of an entry of `tasks.envs`": (task, set()),
    "Key of an entry of `scaling.inputs`": (
        lambda given: task({"scaling": {"inputs": [given]}}).scaling.inputs[0],
        set(),
    ),
    "Key of `learner`, with `kind: ppo_ewc`": learner("ppo_ewc"),
    "Key of `learner`, with `kind: dd_ppo` or `kind: impala`": learner("dd_ppo"),
    "Key of `protocol`, with `kind: relay`": protocol("relay"),
    "Key of `network.radio`": (lambda given: scenario({"network": {"radio": given}}).network.radio, set()),
    "Key of `protocol`, with `kind: mosaic`": protocol("mosaic"),
    "Key of `protocol`, with `kind: fedavg`": protocol("fedavg"),
    "Key of `protocol`, with `discovery: hub`": further("protocol", "discovery")("hub"),
    "Key of `protocol.verify`": (
        lambda given: scenario({"protocol": {"verify": given}}).protocol.verify,
        set(),
    ),
    "Key of `protocol.distil`": (
        lambda given: scenario({"protocol": {"distil": given}}).protocol.distil,
        set(),
    ),
    "Key of `network.topology`, for a file": (
        lambda given: TOPOLOGIES.sections["file"].model_validate({"file": "x"} | given),
        {"kind"},
    ),
}
IN_THE_MANUAL = {header[0]: (header, rows) for page in PAGES for header, rows in tables_of(page)}


def test_the_list_of_a_scenarios_keys_has_them_all_with_their_defaults():
    listed = {}
    for block in blocks_of("keys.md"):
        if block.heading != "Faults":
            listed |= parse_value(block.code, "keys.md")
    assert scenario(listed) == Scenario()
    every = Scenario().model_dump() | {"expect": {}}
    every["network"]["topology"] = "mesh"
    assert flat_figures(listed).keys() == flat_figures(every).keys()
    assert listed.keys() == every.keys()


def test_every_table_of_defaults_is_checked():
    with_defaults = {name for name, (header, _) in IN_THE_MANUAL.items() if header[1:2] == ["Default"]}
    assert with_defaults == TABLES.keys()


@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_the_keys_and_defaults_of_its_section(name):
    (make, elsewhere), (_, rows) = TABLES[name], IN_THE_MANUAL[name]
    defaults, plain = {row[0].strip("`"): row[1] for row in rows}, make({})
    fields = type(plain).model_fields
    assert defaults.keys() == fields.keys() - elsewhere
    for key, default in defaults.items():
        if re.fullmatch(r"`[^`]+`", default):
            assert make({key: parse_value(default.strip("`"), key)}) == plain, key
        else:  # words stand only for a key without a default value
            assert fields[key].is_required() or fields[key].default is None, key


def test_the_table_of_topologies_has_each_kind_with_its_defaults():
    _, rows = IN_THE_MANUAL["`kind`"]
    assert {row[0].strip("`") for row in rows} == TOPOLOGIES.sections.keys() - {"file"}
    for kind, _, keys in rows:
        section = TOPOLOGIES.sections[kind.strip("`")]
        listed = parse_value(f"{{{', '.join(spans_in(keys))}}}", kind)
        assert listed.keys() == section.model_fields.keys() - {"kind"}
        assert section.model_validate(listed).model_dump() == section().model_dump()


def test_the_other_suites_have_the_defaults_in_their_table():
    header, rows = IN_THE_MANUAL["`suite`"]
    for name, *values in rows:
        made = scenario({"tasks": {"suite": name.strip("`"), "envs": ["MiniGrid-Empty-5x5-v0"]}})
        figures = flat_figures(made.model_dump())
        assert [figures[key.strip("`")] for key in header[1:]] == list(map(float, values))


def test_no_key_of_any_section_goes_unmentioned():
    for role in names.LEARNER, names.PROTOCOL, names.DISCOVERY, names.BEHAVIOUR:
        for reference in role.built_in.values():
            import_module(reference.partition(":")[0])
    sections = [Section]
    for section in sections:
        sections += (each for each in section.__subclasses__() if each.__module__.startswith("l2d2c_sim."))
    keys = {
        field.alias or name
        for section in sections
        for name, field in section.model_fields.items()
        if section.__module__ != "l2d2c_sim.scenario.plugins"  # those are joined from others, and from tests'
    }
    pages = PAGES.keys() - {"CHANGELOG.md", "api.md"}
    code = " ".join(span for page in pages for span in spans_in(text_of(page).replace("```", "`")))
    assert len(keys) > 100
    assert keys - set(re.findall(r"\w+", code)) <= {"figures", "pattern"}  # users write neither


def test_the_example_faults_all_fire():
    (example,) = (parse_value(block.code, "faults") for block in blocks_of("keys.md", "Faults"))
    assert make_plan(read_layers(example)).scenario.churn
    run = l2.run(example, {"learner.kind": "surrogate", "curriculum.slots": 12, "churn": None})
    assert all(fault["fired"] for fault in run.summary["faults"] if fault["kind"] != "drop")


def test_the_outputs_page_has_every_column_event_and_figure():
    def names_in(*tables):
        return {span for table in tables for row in IN_THE_MANUAL[table][1] for span in spans_in(row[0])}

    assert {row[0].strip("`"): spans_in(row[2]) for row in IN_THE_MANUAL["Table"][1]} == {
        name: list(columns) for name, columns in COLUMNS.items()
    }
    assert names_in("Kind of event") == set(EVENT_KINDS)
    figures = names_in("Learning", "Sharing and traffic", "Faults", "About the run")
    assert {name.partition(".")[0] for name in figures} | {"payload_kinds", "payload_name"} == set(
        Summary.__annotations__
    )
