"""Scenario files: layers, spellings, and what bad ones are told."""

from pathlib import Path

import pytest
import small

from l2d2c_sim import BadInput
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.bundled import bundled
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import read_layers, settings_of


@pytest.fixture
def load(tmp_path):
    def load(text, **changes):
        (tmp_path / "s.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return make_plan(read_layers(tmp_path / "s.yaml").overridden(changes, "--set", Path())).scenario

    return load


def test_no_key_is_needed(load):
    scenario = load("{}")
    assert (scenario.agents.count, scenario.tasks.total, scenario.iterations_per_agent) == (12, 16, 640)


def test_a_byte_order_mark_crlf_exponents_and_percentages(load):
    scenario = load("\ufeffnetwork:\r\n  loss: 1e-4\r\n  query_drop: 95%\r\n  topology: Small-World\r\n")
    assert (scenario.network.loss, scenario.network.query_drop) == (1e-4, 0.95)
    assert scenario.network.topology.kind == "small_world"


def test_mappings_merge_lists_are_replaced_and_null_clears(load, tmp_path):
    (tmp_path / "base.yaml").write_text(
        "until: 1 h\nevaluation: {episodes: 3, watch: [0, 1]}\nagents: {count: 5, jitter: 0}"
    )
    scenario = load("extends: base.yaml\nuntil: null\nevaluation: {watch: [2]}", **{"agents.count": 6})
    assert (scenario.until, scenario.evaluation.episodes, scenario.evaluation.watch) == (None, 3, ["2"])
    assert (scenario.agents.count, scenario.agents.jitter) == (6, 0)


def test_a_change_of_kind_keeps_the_keys_that_both_kinds_accept(load):
    scenario = load("learner: {rollout: 160, engine: fused}", **{"learner.kind": "scripted"})
    assert (scenario.learner.kind, scenario.learner.rollout) == ("scripted", 160)


def test_a_path_is_relative_to_the_file_that_names_it(load, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/net.csv").write_text("a,b\nb,c\n")
    (tmp_path / "deep/base.yaml").write_text("network: {topology: {file: net.csv}}")
    assert load("extends: deep/base.yaml").network.topology.file == tmp_path / "deep/net.csv"


SLOW_TO_PLAN = dict.fromkeys(("cw10", "mujoco", "minatar"), pytest.mark.slow)  # their floors are measured


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=SLOW_TO_PLAN.get(each, ())) for each in bundled("scenario")]
)
def test_each_bundled_scenario_resolves_to_a_file_that_resolves_to_itself(load, name):
    if name in SLOW_TO_PLAN:
        small.needs("metaworld" if name == "cw10" else name)
    settings = settings_of(load(f"extends: {name}"))
    assert settings_of(load(to_yaml(settings))) == settings


BOMB = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nnetwork:\n  latncy: 1 ms", ["line 3", "network.latncy", "'latency'"]),
        ("seed: 1\nseed: 2", ["line 2", "'seed' is repeated"]),
        ("network:\n  latency: 20", ["line 2", "network.latency", "'20 ms'"]),
        ("network: {query_drop: 95}", ["line 1", "network.query_drop", "0.95 or 95%"]),
        ("curriculum: {steps_per_slot: 13000}", ["curriculum.steps_per_slot", "12800 or 14080"]),
        ("learner: {minibatches: 60}", ["learner.minibatches", "Write 64"]),
        ("protocol: {queries_per_slot: 11}", ["protocol.queries_per_slot", "Write 10"]),
        ("agents: {iteration_time: 0 s}", ["agents.iteration_time", "cannot be zero"]),
        ("agents: {count: 1000000000}", ["agents.count", "at most 100000"]),
        ("agents: {count: true}", ["agents.count", "not true"]),
        ("agents: {per_agent: {12: {start: 1 s}}}", ["agents.per_agent", "no agent 12"]),
        ("curriculum: {order: [0, 16]}", ["curriculum.order", "no task 16"]),
        ("extends: s.yaml", ["cycle", "s.yaml → s.yaml"]),
        ("extends: gone.yaml", ["line 1", "gone.yaml", "no such file"]),
        ("extends: drop59", ["no bundled scenario", "drop"]),
        ("network: {topology: {file: gone.gml}}", ["line 1", "network.topology.file", "no such file"]),
        ("network: {placement: [0, 1]}", ["network.placement", "file"]),
        ("network.loss: 0.1", ["network.loss", "Nest the keys"]),
        ("agents:\n\tcount: 3", ["line 2", "not tabs"]),
        ("seed: !!python/object/apply:os.getpid []", ["line 1", "tags"]),
        ("faults:\n  - {crash: [1]}", ["line 2", "say when"]),
        ("churn: {up: 1 min}", ["churn", "both means"]),
        ("learner: {kind: surrogate, learning_rate: 1e-3}", ["learner.learning_rate", "fitted with 0.00015"]),
        ("learner: {kind: surrogate}\ntasks: {depth: 3}", ["line 2", "tasks.depth", "fitted with 2"]),
        pytest.param(BOMB, ["aliases", "limit"], id="alias bomb"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, ["nested", "limit"], id="nesting"),
        pytest.param("#" * 3_000_000, ["limit"], id="size"),
        pytest.param("seed: 1".encode("utf-16"), ["UTF-8"], id="UTF-16"),
    ],
)
def test_bad_input_is_told_the_place_and_the_cause(load, text, words):
    with pytest.raises(BadInput) as refusal:
        load(text)
    assert [word for word in ["s.yaml", *words] if word not in str(refusal.value)] == []
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"), [("# nothing\n", "is empty"), ("seed:\xa01\nuntil: 1 s", "no-break")]
)
def test_an_empty_file_and_a_pasted_space_are_named(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(BadInput, match=message):
        read_layers(tmp_path / "s.yaml")
