"""Published topologies and a published trace, where a copy lies beside the checkout."""

import csv
from pathlib import Path

import networkx as nx
import pytest
import small

from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.network.topology.readers.graphs import read_graph
from l2d2c_sim.network.topology.readers.trace import read_trace

NETWORKS = Path(__file__).parents[3] / "shared" / "networks"
if not NETWORKS.is_dir():
    pytest.skip("the published networks are not here", allow_module_level=True)
INDEX = list(csv.DictReader((NETWORKS / "index.csv").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize(
    "entry", [entry for entry in INDEX if entry["edges"]], ids=lambda entry: entry["file"]
)
def test_counts(entry):
    file = read_graph(NETWORKS / entry["file"])
    graph = file.graph
    links = (graph.number_of_edges() - nx.number_of_selfloops(graph)) / 2
    components = nx.number_strongly_connected_components(graph)
    assert [len(graph), links, components] == [int(entry[key]) for key in ("nodes", "edges", "components")]
    assert any("disconnected" in note for note in file.notes) == (components > 1)


@pytest.mark.parametrize(
    "files",
    [
        ("zoo_Abilene.gml", "zoo_Abilene.graphml"),
        ("zoo_Abilene.gml", "topohub_Abilene_links.json"),
        ("topohub_south_america_nosc.gml", "topohub_south_america_nosc.json"),
    ],
)
def test_formats_agree_on_latency(files):
    first, second = (nx.get_edge_attributes(read_graph(NETWORKS / name).graph, "latency") for name in files)
    assert first and first == pytest.approx(second, rel=0.01)


def test_spot_instance_trace():
    rows = read_trace(NETWORKS / "bamboo_p3-trace.csv", MILLISECOND)
    assert len(rows) == 344
    assert len({row.name for row in rows}) == 177
    assert len({row.time for row in rows}) == 163


@pytest.mark.parametrize("entry", INDEX, ids=lambda entry: entry["file"])
def test_a_scenario_runs_to_its_end_on_each(entry):
    path = str(NETWORKS / entry["file"])
    changes = {"network.topology.file": path} if entry["edges"] else {"churn": {"trace": path, "speed": 200}}
    summary = small.run(changes, agents=8, iterations=6).summary
    assert summary["adoptions"]
    assert summary["iterations"] == 48 or summary["churn"]["crashes"]
