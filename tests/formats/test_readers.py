"""Topology files in each format, as people save them."""

import gzip
import json
from datetime import timedelta

import networkx as nx
import numpy as np
import pytest

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.formats.graphs import read_graph
from l2d2c_sim.formats.listing import MAX_BYTES, MAX_NODES, MAX_RECORDS
from l2d2c_sim.formats.node_link import to_node_link
from l2d2c_sim.scenario.network import TopologyFile

EDGES = "source,target,latency_ms,loss\nZürich,Paris,12.5,0.01\nParis,New York,40.25,0\nNew York,Oslo,50,0\n"
BARE_EDGES = "a,b,12.5\nb,c,40.25\nc,d,50\nd,a,7\n"
LATENCIES = ["source", "target", "latency"]
MATRIX = "from/to,Zürich,Paris,Oslo\nZürich,0,12.5,7\nParis,13,0,9.25\nOslo,7,9.25,0\n"
BARE_MATRIX = "0,12.5,30,7\n12.5,0,40,9.25\n30,41,0,50\n7,9.25,50,0\n"
GML = """graph [
  node [ id 7 label "São Paulo" host_bandwidth_up "1 Gbit" host_bandwidth_down "2 Kibit" ]
  node [ id 3 label "São Paulo" ]
  edge [ source 7 target 3 latency "20 ms" packet_loss 1e-4 ]
  edge [ source 7 target 3 latency "30 ms" ]
  edge [ source 3 target 3 latency "1 ms" ]
]
"""
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="x" for="node" attr.name="Longitude" attr.type="double"/>
<key id="y" for="node" attr.name="Latitude" attr.type="double"/>
<key id="s" for="edge" attr.name="LinkSpeedRaw" attr.type="double"><default>1e9</default></key>
<graph edgedefault="undirected">
<node id="a"><data key="x">0</data><data key="y">0</data></node>
<node id="b"><data key="x">90</data><data key="y">0</data></node>
<node id="c"/>
<edge source="a" target="b"/>
<edge source="b" target="c"><data key="s">5000.0</data></edge>
</graph></graphml>
"""
JSON = '{"nodes": [{"id": "a"}, {"id": "b"}],\n"links": [{"source": "a", "target": "b", "dist": 400}]}\n'


@pytest.fixture
def read(tmp_path):
    def read(text, name="net.txt", **options):
        path = tmp_path / name
        path.write_bytes(text.encode())
        return read_graph(TopologyFile(file=path, **options))

    return read


def contents(file):
    return list(file.graph.nodes(data=True)), nx.to_dict_of_dicts(file.graph)


def names(file):
    return [name for _, name in file.graph.nodes(data="name")]


def milliseconds(file):
    return {(u, v): latency / MILLISECOND for u, v, latency in file.graph.edges(data="latency")}


def says(file, words):
    return any(words in note for note in file.notes)


def test_gml_with_shadow_units_repeated_labels_and_undeclared_parallel_links(read):
    file = read(GML)
    link = {"latency": 20 * MILLISECOND, "packet_loss": 1e-4}
    assert contents(file) == (
        [
            (0, {"name": "7", "label": "São Paulo", "uplink": 10**9, "downlink": 2048}),
            (1, {"name": "3", "label": "São Paulo"}),
        ],
        {0: {1: link}, 1: {0: link, 1: {"latency": MILLISECOND}}},
    )
    assert says(file, "2 nodes and 1 link") and says(file, "Merged 1 parallel link")


def test_graphml_takes_defaults_and_derives_latency_from_coordinates(read):
    file = read(GRAPHML)
    assert file.graph.nodes[1]["position"] == (90, 0)
    assert file.graph[1][0] == {"bandwidth": 10**9, "latency": pytest.approx(50.04 * MILLISECOND, rel=1e-3)}
    assert file.graph[1][2] == {"bandwidth": 5000}
    assert says(file, "from coordinates at 200 km per ms for 1 link, and is not known for 1 link")


@pytest.mark.parametrize("key", ["links", "edges"])
def test_json_derives_latency_from_distance(read, key):
    file = read(JSON.replace("links", key))
    assert milliseconds(file) == {(0, 1): 2, (1, 0): 2}
    assert says(file, "assumed to be km")


@pytest.mark.parametrize(
    ("positions", "kept"),
    [
        ([[8, 47], [2, 49]], 2),
        ([[8, 47], [None, None]], 1),
        ([[0.1, 0.5], [1, 0]], 0),
        ([[8, 47], [9, 600]], 0),
    ],
)
def test_positions_of_a_drawing_are_not_coordinates(read, positions, kept):
    nodes = [{"id": index, "pos": position} for index, position in enumerate(positions)]
    file = read(json.dumps({"nodes": nodes, "edges": []}))
    assert len(nx.get_node_attributes(file.graph, "position")) == kept


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml, nx.write_edgelist])
def test_what_networkx_writes(tmp_path, write):
    graph = nx.path_graph(3)
    nx.set_edge_attributes(graph, 2.5, "latency")
    nx.set_edge_attributes(graph, "10 Mbit/s", "bandwidth")
    write(graph, tmp_path / "net")
    links = list(read_graph(TopologyFile(file=tmp_path / "net")).graph.edges(data=True))
    link = {"latency": 2_500_000, "bandwidth": 10**7}
    assert links == [(0, 1, link), (1, 0, link), (1, 2, link), (2, 1, link)]


def test_a_python_graph_is_saved_and_read_back(read):
    graph = nx.DiGraph()
    graph.add_edge((0, 1), "hub", latency=np.float64(1.5), bandwidth="1 Gbit/s")
    graph.add_edge("hub", 5, latency=timedelta(milliseconds=3))
    file = read(to_node_link(graph))
    assert names(file) == ["(0, 1)", "hub", "5"]
    assert milliseconds(file) == {(0, 1): 1.5, (1, 0): 1.5, (1, 2): 3, (2, 1): 3}
    assert says(file, "Mirrored 2 links")
    with pytest.raises(BadInput, match="read the same as text"):
        to_node_link(nx.Graph([(1, "1")]))


def test_a_node_count_declares_unlinked_nodes_and_the_notes_say_disconnected(read):
    file = read("4\n0 1\n1 2")
    assert names(file) == ["0", "1", "2", "3"]
    assert says(file, "disconnected: it has 2 components, the largest with 3 nodes")


@pytest.mark.parametrize(
    "text",
    [
        "# from to delay (us)\na b 20000\n",
        "rtt_ms,dst,src\n40,b,a\n",
        "SOURCE,TARGET,DELAY_US\na,b,20000\n",
        "city1,city2,owner,latency\na,b,x,20\n",
        "Our measured link latency\nsource target latency\na b 20\n",
        "u\tv\tdistance\na\tb\t4000\n",
    ],
)
def test_ways_to_state_a_latency(read, text):
    file = read(text)
    assert names(file) == ["a", "b"]
    assert milliseconds(file) == {(0, 1): 20, (1, 0): 20}


@pytest.mark.parametrize(
    ("name", "rate"),
    [("BANDWIDTH_MBPS", 5e6), ("Data Rate (KBPS)", 5e3), ("BW_GBIT_S", 5e9), ("bandwidth (MB/s)", 4e7)],
)
def test_a_rates_unit_in_capitals(read, name, rate):
    assert read(f"source,target,{name}\na,b,5\n").graph[0][1] == {"bandwidth": rate}


@pytest.mark.parametrize("name", ["BANDWIDTH (MB/S)", "BANDWIDTH_KB_S", "bandwidth_mb"])
def test_bits_and_bytes_that_differ_only_by_case_are_not_guessed(read, name):
    with pytest.raises(BadInput, match="Set `bandwidth_unit`"):
        read(f"source,target,{name}\na,b,5\n")


def test_words_above_numbered_nodes_are_no_link(read):
    assert names(read("node1,node2\n1,2\n2,3\n3,1\n")) == ["1", "2", "3"]


def test_a_column_that_is_not_used_is_named(read):
    assert says(read("from,to,owner,delay,jitter\na,b,us,5,1\n"), "not used: 'owner', 'jitter'")


def test_units_and_round_trips(read):
    text = "source target latency bandwidth\na b 500 10\n"
    file = read(text, latency_unit="us", bandwidth_unit="Mbit/s", round_trip=True)
    assert file.graph[0][1] == {"latency": 250_000, "bandwidth": 10**7}
    assert says(read("a b 5", "net.edges"), "assumed to be ms")
    assert says(read("a b 5ms", latency_unit="ns"), "`latency_unit` had no effect")


def test_a_weight_is_a_latency_only_when_given_a_unit(read):
    text = "source,target,weight\na,b,3\n"
    assert read(text).graph[0][1] == {}
    assert read(text, latency_unit="ms").graph[0][1] == {"latency": 3 * MILLISECOND}


def test_a_matrix_is_directed_and_has_no_self_loops(read):
    file = read(MATRIX.replace("13,0", "13,2"))
    assert says(file, "diagonal were not used")
    assert names(file) == ["Zürich", "Paris", "Oslo"]
    assert milliseconds(file) == {(0, 1): 12.5, (1, 0): 13, (0, 2): 7, (2, 0): 7, (1, 2): 9.25, (2, 1): 9.25}


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,1.5,2\nb,1.5,0,3\nc,2,3,0\n",
        ",0,1,2\n0,0,1.5,2\n1,1.5,0,3\n2,2,3,0\n",
        "FROM/TO,C,A,B\na,2,0,1.5\nb,3,1.5,0\nc,0,2,3\n",
        "a,b,c\n0,1.5,2\n1.5,0,3\n2,3,0\n",
        ",a,b,c\na,,1.5,2\nb,,,3\nc,,,\n",
        "0 1.5 2\n1.5 0 3\n2 3 0\n",
        "n/a,1.5,2\n1.5,0,3\n2,3,0\n",
        "10.0.0.1,0,1.5,2\n10.0.0.2,1.5,0,3\n10.0.0.3,2,3,0\n",
    ],
)
def test_matrix_layouts(read, text):
    expected = {(0, 1): 1.5, (1, 0): 1.5, (0, 2): 2, (2, 0): 2, (1, 2): 3, (2, 1): 3}
    assert milliseconds(read(text, format="matrix")) == milliseconds(read(text)) == expected


SAVINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "title": lambda text: "Measured in March 2024\n" + text,
    "padded title": lambda text: "Our network,,,\n,,,\n" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "decomposed accents": lambda text: text.replace("ü", "u\u0308", 1),
}


@pytest.mark.parametrize("text", [EDGES, BARE_EDGES, MATRIX, BARE_MATRIX])
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_table_reads_the_same_however_it_was_saved(read, text, saving):
    options = {"header": LATENCIES} if text is BARE_EDGES else {}
    assert contents(read(SAVINGS[saving](text), **options)) == contents(read(text, **options))


@pytest.mark.parametrize("text", [GML, GRAPHML, JSON])
@pytest.mark.parametrize("saving", ["blank lines", "BOM and CRLF"])
def test_a_document_reads_the_same_however_it_was_saved(read, text, saving):
    assert contents(read(SAVINGS[saving](text))) == contents(read(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the file is empty"),
        ("Our network\na b\nb c\nc a\n", ", line 1: .* could be a link or a remark"),
        ("0 1\n1 2\n2 0\nthe end\n", ", line 4: .* could be a link or a remark"),
        ("4 3\n0 1\n1 2\n2 3\n", ", line 1: .* the numbers of nodes and links"),
        ("2\n0 1\n1 2\n", ", line 1: this line counts 2 nodes"),
        ("source,target,bandwidth\na,b,10\n", ", line 2: .*Set `bandwidth_unit`"),
        ("source,target,loss\na,b,5\n", ", line 2: .*at most 1"),
        ("target,latency,loss\na,5,0\nb,6,0\n", ", line 1: .*nothing says what the columns"),
        ("0 1\n1 0\n", ": this could be a matrix or an edge list"),
        (MATRIX.replace("13", "0"), ", line 3: .*no link or no delay"),
        (MATRIX.replace("\nOslo", "\nRome"), ", line 4: no column is named 'Rome'"),
        (BARE_MATRIX.replace("30,41", "#N/A,41"), ", line 3: .*'#N/A' is not a finite number"),
        (GML.replace('"30 ms"', "30 ms"), ", line 5: 'ms' has no value"),
        (GML.replace("source 3", "source 4"), ", line 6: this link ends at '4'"),
        (GML.replace("id 3", "id 7"), ", line 3: a second node is named '7'"),
        (GML[:-2], ", line 1: .*never closed"),
        (GRAPHML.replace(">90<", ">900<"), ", line 7: .*no place on Earth"),
        (GRAPHML.replace('"c"/>', '"c">'), ", line 11: this is not well-formed XML"),
        ('<!DOCTYPE g [<!ENTITY a "b">]>\n' + GRAPHML, ", line 1: XML entity"),
        (JSON.replace("400}", "400,}"), ", line 2: this is not valid JSON"),
        (JSON.replace('"source"', '"from"'), r", links\[0\]: 'source' is missing"),
    ],
)
def test_errors_name_the_file_the_place_and_the_cause(read, text, message):
    with pytest.raises(BadInput, match=r"net\.txt" + message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b;1,250\nb;c;3\n", ", line 1: '1,250' is ambiguous"),
        ("a b 1\nb c -2\n", ", line 2: .* is negative"),
        ("a b 1\nb c NaN\n", ", line 2: .* not a finite number"),
        ("a b 1\nb\nb c 2\n", ", line 2: 'b' has 1 cell where 3"),
        ("Delays in microseconds\na,b,5\nb,c,6\n", ", line 2: .*Set `latency_unit`"),
        ("1 2 1700000000\n2 3 1700000020\n", ", line 1: .*over a day.*network.contacts"),
        ("3 2\n0 10 40\n1 20 70\n2 90 15\n0 1 50\n1 2 40\n", ", line 1: .*numbers of nodes.*topology.graph"),
        ("1 2 5 9\n2 3 6 8\n", ", line 1: "),
    ],
)
@pytest.mark.parametrize("options", [{"format": "edges"}, {"header": LATENCIES}])
def test_errors_in_a_stated_edge_list(read, text, message, options):
    with pytest.raises(BadInput, match=r"net\.txt" + message):
        read(text, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"name": "net.edges"},
        {"format": "edges"},
        {"latency_unit": "ms"},
        {"header": LATENCIES},
    ],
)
@pytest.mark.parametrize("text", ["a b 20\n", "a b 20 ms\n", "Ash,+UK1 Elm,+UK2 20\n"])
def test_a_third_column_is_a_latency_only_when_something_says_so(read, text, options):
    assert milliseconds(read(text, **options)) == {(0, 1): 20, (1, 0): 20}
    with pytest.raises(BadInput, match="nothing says what the columns"):
        read(text)


@pytest.mark.parametrize(
    ("text", "pointer"),
    [
        ("40 7 8\n60 7 8\n60 8 9\n80 7 9\n", "network.contacts"),
        ("7 8 5 50\n8 9 20 70\n9 6 80 90\n7 8 95 99\n", "network.contacts"),
        ("from,to,start_s,end_s,bandwidth\na,b,5,50,1 Mbit/s\n", "network.contacts"),
        ("time,source,target\n5,a,b\n", "network.contacts"),
        ("5 CONN 7 8 up\n9 CONN 7 8 down\n", "network.contacts"),
        ("0 1.5\n1 2\n2 4\n", "network.uplink"),
        ("time,rate\n0,15\n1,20\n2,40\n", "network.uplink"),
        ("1 40 75\n40 1 90\n75 90 1\n", "format: matrix"),
        ("a b c\nb c\nc d\n", "format: adjlist"),
        ("7|8|0\n8|9|-1\n", "give one as `header`"),
        ("graph g {\n a -- b;\n b -- c;\n}\n", "topology.graph"),
        ('<gexf><graph><edges><edge source="a" target="b" start="1"/></edges></graph></gexf>', "contacts"),
    ],
)
def test_another_kind_of_file_is_refused_with_the_way_to_read_it(read, text, pointer):
    with pytest.raises(BadInput, match=pointer):
        read(text)


def test_a_header_in_the_scenario_orders_and_skips_columns(read):
    file = read("x 9 b a\ny 4 c b\n", header=["skip", "rtt_ms", "target", "source"])
    assert names(file) == ["a", "b", "c"]
    assert milliseconds(file) == {(0, 1): 4.5, (1, 0): 4.5, (1, 2): 2, (2, 1): 2}


def test_a_files_own_header_keeps_its_unit_beside_the_scenarios(read):
    assert milliseconds(read("from,to,delay_us\na,b,500\n", header=LATENCIES))[0, 1] == 0.5


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a b 1\n", {"header": ["source", "target", "latncy"]}, "'latncy', but must name"),
        ("a b 1\n", {"header": ["source", "skip", "latency"]}, r"must name \[source, target\]"),
        ("a b 1\n", {"header": ["source", "target", "time"]}, "network.contacts"),
        ("source,target,loss\na,b,0\n", {"header": LATENCIES}, "the file calls a column 'loss'"),
        (GML, {"header": LATENCIES}, "`header` is for an edge list"),
        (EDGES, {"missing": 0}, "`missing` is for a matrix"),
    ],
)
def test_a_setting_that_does_not_fit_the_file_is_refused(read, text, options, message):
    with pytest.raises(BadInput, match=message):
        read(text, **options)


@pytest.mark.parametrize(("gap", "options"), [(-1, {}), (0, {"missing": 0}), (9999, {"missing": 9999})])
def test_a_pair_that_was_not_measured_has_no_link(read, gap, options):
    file = read(f"0 4 {gap}\n4 0 6\n{gap} 6 0\n", **options)
    assert milliseconds(file) == {(0, 1): 4, (1, 0): 4, (1, 2): 6, (2, 1): 6}


def test_an_adjacency_list_gives_neighbours_and_no_latency(read):
    file = read("# three in a row\na b c\n\nb\nd\n", "net.adjlist")
    assert names(file) == ["a", "b", "c", "d"]
    assert contents(file)[1] == {0: {1: {}, 2: {}}, 1: {0: {}}, 2: {0: {}}, 3: {}}


def test_a_packed_file_is_read_by_its_inner_suffix(tmp_path, monkeypatch):
    settings = TopologyFile(file=tmp_path / "net.edges.gz")
    settings.file.write_bytes(gzip.compress(b"a b 7\r\n"))
    assert milliseconds(read_graph(settings)) == {(0, 1): 7, (1, 0): 7}
    monkeypatch.setattr("l2d2c_sim.formats.listing.MAX_BYTES", 3)
    with pytest.raises(BadInput, match="unpacked, it is over the limit"):
        read_graph(settings)
    settings.file.write_bytes(b"a b 7\n")
    with pytest.raises(BadInput, match="cannot be unpacked"):
        read_graph(settings)


@pytest.mark.parametrize(("directed", "back"), [(0, 20), (1, 30)])
def test_the_way_back_is_a_parallel_link_unless_the_graph_is_directed(read, directed, back):
    text = GML.replace('source 7 target 3 latency "30', 'source 3 target 7 latency "30')
    latencies = milliseconds(read(text.replace("graph [", f"graph [ directed {directed}")))
    assert (latencies[0, 1], latencies[1, 0]) == (20, back)


def test_an_empty_graphml_default_states_nothing(read):
    key = '<key id="n" for="node" attr.name="label" attr.type="string"><default/></key>\n<key '
    assert not nx.get_node_attributes(read(GRAPHML.replace("<key ", key, 1)).graph, "label")


def test_shadows_units(read):
    text = GML.replace('"20 ms"', '"0.02"').replace("1 Gbit", "3 megabits").replace("2 Kibit", "2 kibibit")
    assert milliseconds(read(text))[0, 1] == 20
    assert [read(text).graph.nodes[0][key] for key in ("uplink", "downlink")] == [3_000_000, 2048]
    assert milliseconds(read(text.replace("host_bandwidth", "other")))[0, 1] == 0.02


def test_shadows_graphml_has_kibibytes_and_loss_at_nodes(read):
    text = GRAPHML.replace("Longitude", "bandwidthup").replace("Latitude", "packetloss")
    node = read(text.replace('"x">0<', '"x">1<').replace('"y">0<', '"y">0.25<')).graph.nodes[1]
    assert node == {"name": "b", "uplink": 90 * 8192, "packet_loss": 0.25}


@pytest.mark.parametrize(
    ("start", "piece", "count"),
    [
        ("", "0 1\n", MAX_RECORDS + 1),
        ("graph [", "node [ id 0 ]", MAX_NODES + 1),
        ("<graphml>", '<node id="0"/>', MAX_NODES + 1),
        ("", "1,2,3,4\n", 1001),
        ("", "[", 100_000),
        ("graph [", "a [ ", 100),
        ("999999999\n", "0 1\n", 1),
    ],
)
def test_a_file_past_a_limit_is_refused(read, start, piece, count):
    with pytest.raises(BadInput, match="limit"):
        read(start + piece * count, format="matrix" if "," in piece else None)


def test_an_edge_list_with_too_many_nodes_is_refused(read):
    with pytest.raises(BadInput, match="limit is 100,000"):
        read("".join(f"{node} {node + 1}\n" for node in range(0, MAX_NODES + 100, 2)))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "net.gml").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(BadInput, match="the limit is 64,000,000"):
        read_graph(TopologyFile(file=tmp_path / "net.gml"))
