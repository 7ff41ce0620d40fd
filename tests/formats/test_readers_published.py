"""Published files, and files that are easy to misread, where a copy lies beside the checkout."""

import csv
from pathlib import Path

import networkx as nx
import pytest
import small

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.formats.graphs import read_graph
from l2d2c_sim.formats.traces import read_churn, read_rates
from l2d2c_sim.scenario.faults import Churn
from l2d2c_sim.scenario.network import RateTrace, TopologyFile

NETWORKS = Path(__file__).parents[3] / "shared" / "networks"
if not NETWORKS.is_dir():
    pytest.skip("the published networks are not here", allow_module_level=True)
INDEX = list(csv.DictReader((NETWORKS / "index.csv").read_text(encoding="utf-8").splitlines()))
CASES = NETWORKS.parent / "cases"


def read(path, **options):
    return read_graph(TopologyFile(file=path, **options))


@pytest.mark.parametrize(
    "entry", [entry for entry in INDEX if entry["edges"]], ids=lambda entry: entry["file"]
)
def test_counts(entry):
    file = read(NETWORKS / entry["file"])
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
    first, second = (nx.get_edge_attributes(read(NETWORKS / name).graph, "latency") for name in files)
    assert first and first == pytest.approx(second, rel=0.01)


def test_spot_instance_trace():
    rows = read_churn(Churn(trace=NETWORKS / "bamboo_p3-trace.csv"))[0]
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


@pytest.mark.parametrize(
    ("name", "options", "nodes", "milliseconds"),
    [
        ("rocketfuel.latencies.intra", {"header": ["source", "target", "latency"]}, 4, [3, 11, 2]),
        ("matrix-zero.txt", {"missing": 0}, 4, [12, 30, 8, 21, 15]),
        ("matrix-minus-one.txt", {}, 4, [12, 30, 8, 21, 15]),
        ("matrix-detour.csv", {}, 3, [10, 100, 10]),
        ("triangle.gexf", {}, 3, [5, 9, 7]),
        ("edges.csv.gz", {}, 4, [5, 7, 9]),
        ("caida.as-rel.txt", {"header": ["source", "target", "skip"]}, 4, [0] * 3),
        ("caida.as-rel2.txt", {"header": ["source", "target", "skip", "skip"]}, 4, [0] * 3),
        ("neighbours.adjlist", {}, 4, [0] * 6),
        ("shadow-bare-latency.gml", {}, 3, [2000, 2000]),
        ("shadow-unit-words.gml", {}, 3, [10, 10]),
    ],
)
def test_hard_topologies(name, options, nodes, milliseconds):
    graph = read(CASES / name, **options).graph
    assert len(graph) == nodes
    assert [ns / MILLISECOND for u, v, ns in graph.edges(data="latency", default=0) if u < v] == milliseconds
    if "header" in options:
        with pytest.raises(BadInput, match="nothing says what the columns"):
            read(CASES / name)


def test_shadows_rates_and_losses():
    assert read(CASES / "shadow-unit-words.gml").graph.nodes[0] == {
        "name": "0",
        "uplink": 800_000,
        "downlink": 10**9,
    }
    assert read(CASES / "shadow-packet-loss.gml").graph[0][1] == {"latency": 10**7, "packet_loss": 0.05}
    assert read(CASES / "shadow-node-loss.graphml").graph.nodes[0]["packet_loss"] == 0.5


@pytest.mark.parametrize(
    "name", ["inet.txt", "line.brite", "sndlib.txt", "square.dot", "bandwidth-trace.txt", "mahimahi.up"]
)
@pytest.mark.parametrize("options", [{}, {"latency_unit": "ms"}])
def test_other_formats_are_refused(name, options):
    with pytest.raises(BadInput, match=r"topology\.graph"):
        read(CASES / name, **options)


WINDOWS = ["source", "target", "start", "end"]
FOUR = [[10, 70, 200, 260], [40, 90], [100, 160]]


@pytest.mark.parametrize(
    ("name", "header", "times"),
    [
        ("contacts-tij.dat", ["time", "source", "target"], [[100, 140, 300, 320], [120, 140], [140, 160]]),
        ("contacts-ijt.txt", ["source", "target", "time_s"], [[0, 20, 60, 80], [20, 40, 90, 110], [40, 60]]),
        ("contact-windows.csv", None, FOUR),
        ("contact-windows-4.dat", WINDOWS, FOUR),
        ("contact-windows.dat", WINDOWS, [FOUR[0], [40, 90, 280, 300], [100, 160, 340, 400], [310, 330]]),
        ("one-events.txt", None, [[0, 60], [30, 120], [90, 150]]),
    ],
)
def test_contacts_are_read_as_such_and_refused_as_a_topology(name, header, times):
    trace = {"trace": str(CASES / name), "header": header}
    contacts = small.plan({"network.contacts": trace}, agents=4).contact_trace
    assert len(contacts.agents) == 4
    assert [
        [time / SECOND for window in own for time in window] for own in contacts.windows.values()
    ] == times
    with pytest.raises(BadInput, match=r"network\.contacts"):
        read(CASES / name)


def test_a_bandwidth_trace():
    rates = read_rates(RateTrace(trace=CASES / "bandwidth-trace.txt", header=["time", "rate"]))
    assert (rates.rates, rates.period) == ([2_500_000, 3_250_000, 750_000, 1_500_000], 4 * SECOND)


@pytest.mark.parametrize(("name", "unit"), [("churn-unix.csv", "s"), ("churn-up-down.csv", None)])
def test_hard_churn_traces(name, unit):
    events = read_churn(Churn(trace=CASES / name, time_unit=unit))[0]
    assert [f"{time // SECOND}{'+' if up else '-'}{who}" for time, up, who in events] == [
        "0+a",
        "0+b",
        "10+c",
        "20-a",
        "30+a",
    ]
