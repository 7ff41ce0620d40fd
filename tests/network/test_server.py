"""A protocol's server has a link of its own to every agent, and is no member of the topology."""

import pytest
import small

import l2d2c_sim as l2

FEDAVG = {"protocol": {"kind": "fedavg", "round": 1, "queries_per_slot": None}, "learner.hidden": [8]}
TOPOLOGIES = {
    "mesh": {},
    "star": {"topology": "star"},
    "ring without forwarding": {"topology": "ring", "forwarding": False},
    "sparse": {"topology": {"kind": "sparse", "degree": 3}},
    "sites": {"topology": {"kind": "sites", "sizes": [2, 2], "between": {"latency": "1 s"}}},
    "file": {"topology": "two_countries", "placement": ["home-0", "home-0", "abroad-0", "abroad-1"]},
    "contacts": {"contacts": {"up": "1 s", "down": "1000 s"}},
}


def run(changes, iterations=2):
    return small.run(FEDAVG | changes, agents=4, iterations=iterations)


def answered(result):
    return set(result.messages.query("kind == 'AGGREGATE' and outcome == 'delivered'")["receiver"])


@pytest.mark.parametrize("network", TOPOLOGIES.values(), ids=TOPOLOGIES)
def test_every_message_to_or_from_the_server_crosses_one_link_of_its_own(network):
    result = run({f"network.{key}": value for key, value in network.items()})
    assert set(result.messages["outcome"]) == {"delivered"} and result.summary["adoptions"] == 8
    server, used = len(result.nodes) - 1, result.links.query("bytes > 0")
    assert list(result.nodes["agents"].iat[server]) == [4]
    assert ((used["source"] == server) | (used["target"] == server)).all()
    assert used["messages"].sum() == len(result.messages)


@pytest.mark.parametrize("topology", ["ring", "hubs", "grid", "scale_free", "small_world", "europe"])
def test_agents_have_the_same_links_and_places_with_a_server_as_without(topology):
    plain, served = (small.plan(each | {"network.topology": topology}, agents=9) for each in ({}, FEDAVG))
    assert served.layout.topology.links == plain.layout.links
    assert list(served.layout.homes[:9]) == list(plain.layout.homes)
    assert list(served.hubs) == list(plain.hubs)


@pytest.mark.parametrize(("topology", "peers"), [("mesh", [0, 2, 3]), ("star", [0])])
def test_the_server_forwards_nothing_and_has_no_detour(topology, peers):
    cut = {"at": 0, "link_down": [[0, 4], *([1, peer] for peer in peers)]}
    result = run({"network.topology": topology, "faults": [cut, {"at": "15 s", "leave": [1]}]})
    goodbyes = result.messages.query("kind == 'BYE' and outcome == 'delivered'")
    assert set(goodbyes["receiver"]) == {4}
    assert answered(result) == {2, 3}


@pytest.mark.parametrize(
    ("groups", "served"),
    [([[0, 1], [2, 3]], {0, 1}), ([[3]], {3}), ([[0, 1], [2, 4]], {2}), ([[4]], set())],
)
def test_a_partition_that_does_not_list_the_server_leaves_it_with_the_first_group(groups, served):
    assert answered(run({"faults": [{"at": 0, "partition": groups}]})) == served


def test_a_partition_that_then_cuts_nothing_is_refused_with_advice_that_works():
    with pytest.raises(l2.BadInput, match=r"\[\[4\]\]"):
        run({"faults": [{"at": 0, "partition": [[0, 1, 2, 3]]}]})


def test_a_files_own_server_stays_another_node(tmp_path):
    (tmp_path / "net.csv").write_text("source,target\nserver,robot\n")
    result = run({"network.topology": str(tmp_path / "net.csv")})
    assert result.nodes["name"].tolist() == ["server", "robot", "the server"]


def test_a_contact_trace_moves_the_servers_links_only_if_it_names_the_server(tmp_path):
    (tmp_path / "met.csv").write_text("source,target,start,end\np,q,0,99\nq,base,0,99\n")
    contacts = {"trace": str(tmp_path / "met.csv")}
    steady = run({"network.contacts": contacts})
    assert answered(steady) == {0, 1, 2, 3} and "do not come and go" in steady.summary["warnings"][0]
    assert answered(run({"network.contacts": contacts | {"names": {"base": 4}}})) == {0, 1}


@pytest.mark.slow
def test_live_agents_on_a_star_reach_the_server_without_its_centre():
    changes = FEDAVG | {"network.topology": "star", "faults": [{"at": 0, "partition": [[1, 2], [0]]}]}
    result = l2.run(small.settings(3, 2), changes, backend="live", speed=10)
    assert answered(result) == {1, 2} and not result.broken
    used = result.links.query("bytes > 0")
    assert ((used["source"] == 3) | (used["target"] == 3)).all()
