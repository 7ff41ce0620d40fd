"""A protocol has the keys that it reads, and no others."""

from pathlib import Path

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.plugins import Discovery, Protocol, QuerySettings
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import read_layers, resolve, settings_of

MEMBERSHIP = {"bootstrap", "probe_interval", "connect_timeout"}
MASKS = {"mask_encoding", "verify"}
ASKING = MEMBERSHIP | MASKS | {"discovery", "reply_window", "transfer_timeout"}
PAPERS = ASKING | {"distil", "queries_per_slot", "margin"}


class Quiet(Protocol):
    pass


class Asker(Protocol):
    Settings, uses_discovery = QuerySettings, True


def resolved(settings):
    return resolve(read_layers(settings))


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({}, PAPERS),
        ({"protocol": "neighbours"}, PAPERS),
        ({"protocol": "gossip"}, PAPERS | {"fanout"}),
        ({"protocol.discovery": Discovery}, PAPERS | {"fanout"}),
        ({"protocol": "hub"}, PAPERS | {"fanout", "hubs", "report_interval"}),
        ({"protocol": "mosaic"}, ASKING | {"embedding", "similarity", "only_better", "top", "round"}),
        (
            {"protocol": "fedavg"},
            MEMBERSHIP | MASKS | {"transfer_timeout", "round", "aggregate", "trim", "deadline"},
        ),
        ({"protocol": "gossip_averaging"}, MEMBERSHIP | MASKS | {"round"}),
        ({"protocol.kind": Quiet}, MEMBERSHIP),
        ({"protocol.kind": Asker}, ASKING - MASKS),
        ({"learner": "ppo"}, set()),
        ({"learner": "dd_ppo"}, {"connect_timeout", "transfer_timeout"}),
        ({"learner": "impala"}, set()),
    ],
)
def test_the_keys_of_each_protocol(settings, keys):
    assert dict(resolved(settings).protocol).keys() - {"kind"} == keys


@pytest.mark.parametrize("section", ["protocol", "agents.per_agent.1.protocol"])
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(("key", "value"), [("margin", 0.5), ("discovery", "hub"), ("verify", {})])
def test_a_key_that_is_not_read_is_refused_by_name(section, order, key, value):
    changes = dict(order([(f"{section}.kind", Quiet), (f"{section}.{key}", value)]))
    with pytest.raises(l2.BadInput, match=f"{section}.{key}: .*Quiet has no such setting"):
        small.plan(changes)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"protocol.fanout": 2}, "protocol.fanout"),
        ({"protocol.discovery": "gossip", "protocol.hubs": 2}, "protocol.hubs"),
        ({"protocol.mask_encoding": "bits", "learner.kind": "ppo"}, "protocol.mask_encoding"),
        ({"learner.kind": "ppo", "agents.per_agent.1.protocol.margin": 0}, "1.protocol.margin"),
        ({"protocol": {"kind": "fedavg", "verify": {"pass_over": "1 s"}}}, "protocol.verify.pass_over"),
        ({"protocol.kind": "fedavg", "network.query_drop": 1}, "network.query_drop"),
        ({"learner.kind": "dd_ppo", "network.query_drop": 1}, "network.query_drop"),
        (
            {"learner": "mask_ppo", "protocol": "hub", "agents.per_agent.1.protocol.kind": "mosaic"}
            | {"curriculum.steps_per_slot": 2560},
            "1.protocol.discovery",
        ),
    ],
)
def test_what_a_built_in_method_would_ignore_is_refused(changes, key):
    with pytest.raises(l2.BadInput, match=f"{key}: "):
        small.plan(changes)


def test_dropping_the_queries_of_a_protocol_that_sends_nothing_is_warned_of():
    (warning,) = small.run({"protocol.kind": Quiet, "network.query_drop": 1}).summary["warnings"]
    assert "network.query_drop" in warning


def test_a_hub_that_keeps_no_directory_is_warned_of():
    (warning,) = small.run({"protocol": "hub", "agents.per_agent.1.protocol.kind": Quiet}).summary["warnings"]
    assert "no directory: agent 1" in warning


def test_agents_with_a_protocol_of_their_own_have_keys_that_the_scenarios_lacks():
    own = {"kind": "l2d2c", "mask_encoding": "bits", "discovery": "hub", "hubs": [0], "queries_per_slot": 1}
    run = small.run(
        {"protocol.kind": Quiet} | {f"agents.per_agent.{agent}.protocol": own for agent in (0, 1)}
    )
    assert run.summary["adoptions"] == 1
    assert run.summary["bytes_masks"] == pytest.approx(small.MASK_BYTES / 32, rel=0.01)


# Every protocol had all these keys until 0.3.0, and a run saved them in this order.
EARLIER = {"discovery": "broadcast", "hubs": [2, 1], "fanout": 7, "queries_per_slot": 1, "margin": 0.3}
EARLIER |= {"reply_window": "1 s", "transfer_timeout": "9 s", "report_interval": "5 min"}


def earlier(folder, protocol, **sections):
    settings = small.settings() | sections | {"protocol": EARLIER | protocol}
    (folder / "scenario.yaml").write_text(to_yaml(settings))
    return resolved(folder / "scenario.yaml")


def test_a_scenario_of_an_earlier_release_keeps_what_was_read(tmp_path):
    verify = {"episodes": 3, "pass_over": "1 min"}
    scenario = earlier(tmp_path, {"kind": "fedavg", "verify": verify}, network={"query_drop": 1})
    assert (scenario.protocol.transfer_timeout, scenario.protocol.verify.episodes) == (9 * 10**9, 3)
    assert not l2.run(tmp_path / "scenario.yaml").broken

    agents = {"count": 3, "per_agent": {1: {"protocol": {"discovery": "gossip"}}}}
    faults = [{"at": "1 s", "crash": {"hubs": 1}}]
    scenario = earlier(tmp_path, {}, agents=agents, faults=faults, network={"query_drop": 1})
    assert (scenario.protocol_of(1).fanout, scenario.protocol_of(1).margin) == (7, 0.3)
    assert (scenario.faults[0].crash, scenario.network.query_drop) == ([2], 1)


def test_a_scenario_that_is_saved_today_is_not_taken_for_an_earlier_one(tmp_path):
    settings = settings_of(resolved({"protocol": "hub"}))
    settings["protocol"]["kind"] = "fedavg"
    (tmp_path / "edited.yaml").write_text(to_yaml(settings))
    with pytest.raises(l2.BadInput, match="no such setting"):
        resolved(tmp_path / "edited.yaml")


def test_a_key_before_its_class_is_refused_on_the_command_line_and_in_an_arm(cli, tmp_path):
    assert cli("check quick --set learner=surrogate protocol.margin=0.5 protocol.kind=fedavg")[0] == 2
    study = {
        "scenario": small.settings(),
        "arms": {"quiet": {"protocol.margin": 0.5, "protocol.kind": Quiet}},
    }
    with pytest.raises(l2.BadInput, match=r"protocol.margin: .*Quiet has no such setting"):
        l2.study(study, out=tmp_path / "study")


@pytest.mark.parametrize(
    "steps",
    [
        [{"protocol.hubs": 3}, {"protocol.kind": Asker}, {"protocol.discovery": "hub"}],
        [{"protocol": {"discovery": "hub", "hubs": 3}}, {"protocol.kind": Quiet}, {"protocol.kind": Asker}],
        [{"protocol": {"discovery": "hub", "hubs": 3}}, {"learner": "ppo"}, {"learner": "surrogate"}],
    ],
)
def test_a_key_outlasts_the_classes_that_are_named_on_the_way_to_its_own(steps):
    layers = read_layers({})
    for step in steps:
        layers = layers.overridden(step, "a test", Path())
    assert resolve(layers).protocol.hubs == 3
