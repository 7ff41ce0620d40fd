"""Every built-in method runs on every bundled topology and scenario, or is refused for a true reason."""

import pytest

import l2d2c_sim as l2

pytestmark = pytest.mark.slow

METHODS = {
    **{kind: {"protocol.kind": kind} for kind in ("l2d2c", "relay", "mosaic", "fedavg", "gossip_averaging")},
    **{kind: {"learner.kind": kind} for kind in ("ppo", "ppo_ewc", "dd_ppo", "impala")},
}
GENERATED = "star", "ring", "hubs", "grid", "sparse", "small_world", "scale_free", "sites"
FILES = "europe", "office_and_cloud", "three_regions", "two_countries"
BRIEF = {
    "learner.hidden": [8],
    "learner.rollout": 16,
    "learner.envs": 1,
    "learner.minibatches": 1,
    "learner.epochs": 1,
    "curriculum.slots": 1,
    "curriculum.steps_per_slot": 5 * 16,
    "evaluation": {"episodes": 1, "watch": ["collective"]},
}


def run(scenario, changes):
    result = l2.run(scenario, BRIEF | changes, workers=1)
    assert not result.broken and not result.summary["unfinished_agents"]
    return result.summary


@pytest.mark.parametrize("topology", GENERATED + FILES)
@pytest.mark.parametrize("method", [method for method in METHODS if not method.startswith("ppo")])
def test_on_every_topology_each_method_exchanges_and_always_finds_a_route(method, topology):
    summary = run("quick", METHODS[method] | {"agents.count": 6, "network.topology": topology})
    totals = summary["messages"].values()
    assert sum(total["carried"] for total in totals) == sum(total["sent"] for total in totals) > 0
    assert not summary["failures"]


@pytest.mark.parametrize("scenario", ["churn", "hubs", "moving", "partition", "sparse", "two_sites"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_runs_in_every_scenario_of_a_network(method, scenario):
    assert run(scenario, METHODS[method])["protocol"] == method


@pytest.mark.parametrize("method", METHODS)
def test_each_method_runs_among_agents_that_move(method):
    radio = {"area": "250 m", "speed": "10 m/s"}
    summary = run("quick", METHODS[method] | {"agents.count": 6, "network.radio": radio})
    assert summary["events"]["link_down"] and (summary["bytes_total"] or method.startswith("ppo"))


@pytest.mark.parametrize("method", ["fedavg", "gossip_averaging", "dd_ppo", "impala"])
def test_a_method_without_queries_is_refused_a_scenario_that_drops_them(method):
    with pytest.raises(l2.BadInput, match="makes no queries"):
        run("drop95", METHODS[method])
