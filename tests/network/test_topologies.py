"""Generated topologies, and agents placed on a file's."""

import gzip

import networkx as nx
import pytest
import small

from l2d2c_sim import BadInput
from l2d2c_sim.scenario.bundled import bundled


def graph(topology, agents=12, seed=1):
    layout = small.plan({"network.topology": topology, "seed": seed}, agents=agents).layout
    return nx.Graph({node: list(targets) for node, targets in enumerate(layout.links)})


def degrees(topology, agents=12):
    return [degree for _, degree in sorted(graph(topology, agents).degree)]


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ("star", [5, 1, 1, 1, 1, 1]),
        ("ring", [2] * 6),
        ("hubs", [3, 3, 3, 1, 1, 1]),
        ({"kind": "hubs", "hubs": 2}, [3, 3, 1, 1, 1, 1]),
        ({"kind": "hubs", "hubs": 2, "hubs_per_leaf": 2}, [5, 5, 2, 2, 2, 2]),
        ("grid", [2, 3, 2, 2, 3, 2]),
        ({"kind": "grid", "columns": 2}, [2, 2, 3, 3, 2, 2]),
        ({"kind": "sparse", "degree": 3}, [3] * 6),
        ({"kind": "sparse", "degree": 5}, [5] * 6),
        ({"kind": "small_world", "degree": 2, "rewire": 0}, [2] * 6),
        ("sites", [3, 2, 2, 3, 2, 2]),
        ({"kind": "sites", "sizes": [1, 2, 3]}, [2, 3, 1, 4, 2, 2]),
    ],
)
def test_degrees(topology, expected):
    assert degrees(topology, 6) == expected


def test_a_mesh_has_every_link_without_listing_them():
    layout = small.plan({"agents.count": 10_000}).layout
    assert (layout.links, layout.link_count) == (None, 49_995_000)


@pytest.mark.parametrize(
    ("topology", "links"),
    [
        ({"kind": "sparse", "degree": 2}, 30),
        ({"kind": "sparse", "degree": 3}, 45),
        ({"kind": "small_world", "degree": 4, "rewire": 0.5}, 60),
        ({"kind": "scale_free", "attach": 3}, 81),
    ],
)
def test_random_graphs_are_connected_and_follow_the_seed(topology, links):
    one, again, other = (graph(topology, 30, seed) for seed in (1, 1, 2))
    assert nx.is_connected(one)
    assert one.number_of_edges() == links
    assert one.edges == again.edges != other.edges


def test_the_link_between_sites_has_its_own_loss():
    run = small.run({"network.topology": {"kind": "sites", "between": {"loss": 1}}}, agents=4)
    table = run.messages
    assert ((table["sender"] // 2 != table["receiver"] // 2) == (table["outcome"] == "lost")).all()


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        ({"kind": "sparse", "degree": 3}, "Write 2"),
        ({"kind": "hubs", "hubs": 9}, "at most 5"),
        ({"kind": "hubs", "hubs": 2, "hubs_per_leaf": 3}, "at most 2"),
        ({"kind": "small_world", "degree": 3}, "must be even"),
        ({"kind": "scale_free", "attach": 5}, "at most 4"),
        ({"kind": "sites", "sizes": [2, 2]}, "agents.count: 4"),
        ({"kind": "ring", "degree": 3}, "belongs to kind: sparse"),
    ],
)
def test_an_impossible_topology_is_refused_with_a_value_that_fits(topology, message):
    with pytest.raises(BadInput, match=message):
        small.plan({"network.topology": topology}, agents=5)


@pytest.fixture
def triangle(tmp_path):
    path = tmp_path / "links.csv"
    path.write_text("source,target,latency\nOslo,Rome,50\nOslo,Bern,10\nBern,Rome,20\nLima,Quito,5\n")
    return {"network.topology": {"file": str(path)}}


def first_delay(run):
    return round(run.messages.query("sender == 0 and receiver == 1")["arrived_s"].iloc[0], 4)


def test_messages_take_the_least_latency_over_nodes_without_agents(triangle):
    run = small.run(triangle | {"network.placement": ["Oslo", "rome"]}, agents=2)
    assert first_delay(run) == 0.03
    assert run.nodes.set_index("name")["bytes"]["Bern"] == run.summary["bytes_total"]


def test_a_measured_pair_takes_a_detour_only_while_its_link_is_down(tmp_path):
    (tmp_path / "pings.csv").write_text(",x,y,z\nx,0,90,20\ny,90,0,30\nz,20,30,0\n")
    changes = {"network.topology.file": str(tmp_path / "pings.csv"), "network.placement": ["x", "y"]}
    assert first_delay(small.run(changes, agents=2)) == 0.09
    changes["faults"] = [{"at": 0, "link_down": [["x", "y"]]}]
    assert first_delay(small.run(changes, agents=2)) == 0.05


def test_a_files_node_forwards_when_its_agent_is_dead(triangle):
    changes = {"network.placement": ["Oslo", "Rome", "Bern"], "faults": [{"at": 0, "crash": [2]}]}
    assert first_delay(small.run(triangle | changes)) == 0.03


def test_a_files_link_is_named_by_its_nodes(triangle):
    changes = {"network.placement": ["Oslo", "Rome"], "faults": [{"at": 0, "link_down": [["Bern", "Rome"]]}]}
    assert first_delay(small.run(triangle | changes, agents=2)) == 0.05


def test_agents_on_one_node_talk_over_a_default_link(triangle):
    changes = {"network.placement": ["Oslo", "Oslo"], "network.latency": "7 ms"}
    assert first_delay(small.run(triangle | changes, agents=2)) == 0.007


def test_automatic_placement_deals_agents_over_the_largest_component(triangle):
    nodes = small.run(triangle, agents=7).nodes.set_index("name")["agents"].map(len)
    assert sorted(nodes[["Oslo", "Rome", "Bern"]]) == [2, 2, 3]


def test_agents_that_cannot_reach_each_other_are_warned_of(triangle):
    run = small.run(triangle | {"network.placement": ["Oslo", "Lima"]}, agents=2)
    assert "agent 1 cannot reach agent 0" in run.summary["warnings"][0]


def test_a_networkx_graph_is_a_topology_and_is_saved_with_the_run(tmp_path):
    pair = nx.Graph([("a", "b", {"latency": "40 ms"})])
    run = small.run({"network.topology": pair}, agents=2, out=tmp_path)
    assert first_delay(run) == 0.04
    assert small.l2.run(tmp_path / "scenario.yaml").summary["fingerprint"] == run.summary["fingerprint"]


MINE = """import networkx as nx
def load():
    return nx.Graph([("a", "b", {"weight": 40})])
def wrong():
    return []
def broken():
    raise OSError("no such data")
"""


def test_a_function_builds_the_topology_and_its_file_is_saved_with_the_run(tmp_path, triangle, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    changes = {"network.topology.graph": "mine:load", "network.topology.latency_unit": "ms"}
    run = small.run(triangle | changes, agents=2, out=tmp_path / "out")
    assert first_delay(run) == 0.04
    (tmp_path / "mine.py").unlink()
    assert small.l2.run(tmp_path / "out/scenario.yaml").summary["fingerprint"] == run.summary["fingerprint"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wrong", "a networkx.Graph, not list"),
        ("broken", "OSError: no such data"),
        ("lod", "Did you mean 'load'"),
    ],
)
def test_a_function_that_gives_no_graph_is_refused(tmp_path, name, message):
    (tmp_path / "mine.py").write_text(MINE)
    with pytest.raises(BadInput, match=f"network.topology.graph: .*{message}"):
        small.plan({"network.topology": {"graph": f"{tmp_path / 'mine.py'}:{name}"}})


def test_the_saved_copy_of_a_packed_file_keeps_the_suffix_that_gives_its_format(tmp_path):
    (tmp_path / "pair.edges.gz").write_bytes(gzip.compress(b"a b 40\n"))
    small.run({"network.topology.file": str(tmp_path / "pair.edges.gz")}, agents=2, out=tmp_path / "out")
    assert first_delay(small.l2.run(tmp_path / "out/scenario.yaml")) == 0.04


@pytest.mark.parametrize("name", bundled("topology"))
def test_masks_flow_over_each_bundled_topology(name):
    summary = small.run({"network.topology": name}, agents=4).summary
    assert summary["adoptions"] == 3
    assert not summary["warnings"]
