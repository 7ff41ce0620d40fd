"""Knowledge, sharing, load, faults, contacts and weights over time, against known answers."""

import json
from bisect import bisect_right
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.report.page.parts import Table
from l2d2c_sim.report.run.report import run_page

ALONE = {"network.query_drop": 1}


def figures(changes=None, **shape):
    return run_page(small.run(changes, **shape)).figures


def at(cells, row, *times):
    """`x` holds the columns' edges."""
    assert len(cells["x"]) == len(cells["z"][row]) + 1
    return [cells["z"][row][bisect_right(cells["x"], time) - 1] for time in times]


def test_knowledge_is_the_latest_return_and_is_blank_before_while_down_and_after_amnesia():
    faults = [
        {"at": "22 s", "crash": [1], "for": "6 s"},
        {"at": "22 s", "crash": [2], "for": "6 s", "amnesia": True},
    ]
    drawn = figures(ALONE | {"faults": faults}, script={1: {0: [0.2, 0.4, 0.6]}, 2: {0: [0.5]}})
    times = 8, 10, 20, 24, 30, 38
    own, wiped = (drawn["knowledge"].chosen(agent=agent).data[0] for agent in (1, 2))
    assert at(own, 0, *times) == [None, 20, 40, None, 40, 60]
    assert at(wiped, 0, *times) == [None, 50, 50, None, None, 50]
    assert at(own, 1, *times) == [None] * 6
    assert drawn["task-knowledge"].chosen(task=0).data[0]["z"][1:] == [own["z"][0], wiped["z"][0]]


def test_knowledge_is_blank_from_the_very_crash_to_the_very_return():
    fault = {"at": "22.7 s", "crash": [1], "for": "6.6 s"}
    run = small.run(ALONE | {"faults": [fault]}, script={1: {0: [0.4]}})
    down, up = run.events.query("kind in ('crash', 'restart')")["time_s"]
    times = 9.99, 10.01, down - 0.01, down + 0.01, up - 0.01, up + 0.01
    for name, choice, row in ("knowledge", {"agent": 1}, 0), ("task-knowledge", {"task": 0}, 1):
        assert at(run.page.figures[name].chosen(**choice).data[0], row, *times) == [
            None,
            40,
            40,
            None,
            None,
            40,
        ]


def test_a_watched_agents_knowledge_is_its_evaluation_from_floor_to_best():
    run = l2.run(small.settings(script={0: {0: [-300]}}) | {"tasks": small.tasks([-500, 5], [-100, 9])})
    figure = run_page(run).figures["knowledge"]
    for who in 0, "collective":
        assert figure.chosen(agent=who).title.endswith("evaluated")
        assert [row[-1] for row in figure.chosen(agent=who).data[0]["z"]] == [50, 0]


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """It has more agents than a menu holds, and more tasks than a map has rows."""
    settings = small.settings(agents=510, iterations=2, script={2: {2: [0.5], 6: [0.75]}})
    settings["curriculum"]["per_agent"] = {n: [n % 70, (n + 4) % 70] for n in range(510)}
    changes = {"tasks.count": 70, "protocol.queries_per_slot": 0}
    return l2.run(settings, changes, out=tmp_path_factory.mktemp("crowd"))


def last_column(figure):
    cells = figure.data[0]
    return {ids[-1]: row[-1] for ids, row in zip(cells["customdata"], cells["z"], strict=True)}


def test_maps_with_too_many_rows_keep_the_rows_that_hold_something(crowd):
    figures = run_page(crowd, {"agent": 2, "task": 2}).figures
    by_agent, by_task = figures["knowledge"].chosen(), figures["task-knowledge"].chosen()
    assert last_column(by_agent) == {2: 50, 6: 75}
    assert last_column(by_task) == {n: 50 * (n == 2) for n in range(510) if n % 70 in (2, 68)}
    assert "2 of the 70 tasks" in by_agent.caption
    assert "15 of the 510 agents" in by_task.caption


def test_the_command_and_the_notebook_reach_an_agent_that_the_menu_lacks(cli, crowd):
    training = crowd.page.figures["training"]
    lacking = min(set(range(510)) - set(training.menus[0].options))
    assert "500 of 510 agents" in training.chosen().caption
    assert crowd.figure("training", agent=lacking).data[0].name == f"agent {lacking}"
    small.run(ALONE, out="run", iterations=1)
    assert cli("report run --agent 2 --task 0 --node 2")[0] == 0
    assert "<h3>Training of agent 2</h3>" in Path("run/report.html").read_text()
    status, _, error = cli("report run --task 2")
    assert status == 2 and "no task 2" in error


def test_nothing_crosses_a_partition_while_it_lasts():
    drawn = figures({"faults": [{"at": 0, "partition": [[0, 1]], "for": "25 s"}]}, iterations=8)
    within, across = drawn["sharing-over-time"].data
    assert (within["name"], across["name"]) == (
        "adopted within a side",
        "adopted between the sides, while not cut",
    )
    when = [bars["x0"] + bars["dx"] * np.flatnonzero(bars["y"]) for bars in (within, across)]
    assert when[0].tolist() == [20.5] and len(when[1]) == 1 and when[1][0] > 25
    lines, marks = drawn["exchanges"].chosen(agent=1).data
    assert (lines["x"], lines["y"], marks["customdata"]) == ([20, 20, None], [0, 1, None], [[0, 0, 0, 0.9]])
    _, cut, one, other, _ = drawn["topology-faults"].data
    assert (cut["x"].count(None), len(one["x"]), len(other["x"])) == (2, 2, 1)


def test_a_saturated_node_shows_its_rate_and_its_slow_transfers(tmp_path):
    """Agent 0 sends two masks at once through 320 kbit/s, which takes 22 s."""
    run = small.run({"network.per_node": {0: {"uplink": "320 kbit/s"}}}, out=tmp_path, iterations=6)
    drawn = run_page(l2.load(tmp_path)).figures
    masks, control, limit = drawn["load"].chosen().data
    assert (limit["name"], limit["y"]) == ("its uplink, 320 kbit/s", [320_000] * 2)
    assert (masks["x0"], masks["dx"]) == (5, 10)
    assert masks["y"][2] == pytest.approx(320_000, rel=0.01)
    assert sum(control["y"]) * 10 / 8 == pytest.approx(run.nodes["control_bytes"][0], rel=1e-3)
    assert drawn["load-map"].chosen(load="mask").data[0]["z"][1][2] == pytest.approx(160_000, rel=0.01)
    assert drawn["transfer-times"].data[0]["y"][0] == pytest.approx(2 * small.MASK_BYTES / 40_000, rel=0.01)


@pytest.mark.parametrize(
    ("fault", "label", "story"),
    [
        ({"crash": [3], "for": "5 s", "amnesia": True}, "agent 3 down for 5 s", "agent 3 down, with all"),
        ({"crash": {"hubs": 2}, "for": "5 s"}, "hubs 0, 1 down for 5 s", "hubs 0, 1 down"),
        ({"leave": [2, 3, 4]}, "agents 2–4 away to the end", "agents 2–4 away"),
        ({"join": [4]}, "agent 4 joining", "agent 4 joining"),
        ({"partition": [[0, 2]], "for": "9 s"}, "agents 0, 2 cut from the rest for 9 s", None),
        (
            {"partition": [[0], [1], [2]]},
            "partition into 4 sides to the end",
            "hub 0 cut from hub 1 and from",
        ),
        ({"link_down": [0, 1], "for": "5 s"}, "link 0 – 1 down for 5 s", None),
        ({"loss": 0.5, "for": "5 s"}, "50% loss for 5 s", "50% loss, at least, on every link"),
        ({"drop": {"kind": "IDQ", "from": 2}}, "one IDQ from 2 dropped", None),
    ],
)
def test_a_fault_is_named_on_the_time_axis_and_in_the_table(fault, label, story):
    changes = {"network.topology": {"kind": "hubs", "hubs": 2}, "faults": [{"at": "10 s"} | fault]}
    page = run_page(small.run(changes, agents=5, iterations=2))
    assert page.figures["icr"].layout["annotations"][-1]["text"] == label
    table = next(part for section in page.sections for part in section.parts if isinstance(part, Table))
    assert table.rows[0][1].startswith(story or label.partition(" for ")[0])


@pytest.mark.parametrize(
    ("fault", "ending"),
    [({"crash": [1, 2]}, {"restart": [1]}), ({"link_down": [[0, 1], [0, 2]]}, {"link_up": [0, 1]})],
)
def test_a_fault_that_ends_only_in_part_is_not_said_to_be_over(fault, ending):
    page = run_page(small.run({"faults": [{"at": "5 s"} | fault, {"at": "15 s"} | ending]}))
    assert "down for at least 10 s." in page.findings[-1]


def test_faults_stand_on_the_graph_where_they_struck():
    graph = nx.path_graph(["a", "b", "c"])
    graph.add_nodes_from((name, {"Longitude": x, "Latitude": 2 * x}) for x, name in enumerate("abc"))
    faults = [{"at": "5 s", "link_down": ["b", "c"]}, {"at": "15 s", "crash": [0], "for": "10 s"}]
    changes = {"network.topology": graph, "network.placement": ["c", "b", "a"], "faults": faults}
    figure = figures(changes)["topology-faults"]
    link, node = (figure.chosen(fault=index).data[1] for index in (0, 1))
    assert (link["name"], link["x"], link["y"]) == ("link down", [1, 2, None], [2, 4, None])
    assert (node["name"], node["x"], node["y"]) == ("agent 0 down", [2], [4])


def test_outages_are_drawn_and_counted():
    faults = [{"at": "5 s", "crash": [2], "for": "10 s"}, {"at": "10 s", "crash": [1]}]
    drawn = figures({"faults": faults, "until": "30 s"})
    bars, count = drawn["outages"].data[0], drawn["agents-down"].data[0]
    assert (bars["base"], bars["x"], bars["y"]) == ([5, 10], [10, 20], [1, 0])
    assert drawn["outages"].layout["yaxis"]["ticktext"] == ["1", "2"]
    assert [count["y"][int(time / count["dx"])] for time in (2, 7, 12, 20)] == [0, 1, 2, 1]


def test_contacts_are_drawn_with_what_came_over_them(tmp_path):
    (tmp_path / "contacts.csv").write_text("start,end,source,target\n0,25,0,1\n30,35,0,1\n32,36,1,2\n")
    contacts = {"trace": tmp_path / "contacts.csv", "time_unit": "s"}
    page = run_page(small.run({"network.contacts": contacts, "network.forwarding": False}))
    figure = page.figures["contacts"].chosen(node=1)
    bars, anyone, marks = figure.data
    assert figure.layout["yaxis"]["ticktext"] == ["any peer", "0", "2"]
    assert (bars["base"], bars["x"], bars["y"]) == ([0, 30, 32], [25, 5, 4], [1, 1, 2])
    assert (anyone["base"], anyone["x"], anyone["y"]) == ([0, 30], [25, 6], [0, 0])
    assert bars["hovertext"][2] == "agent 2: 32 s to 36 s, 4 s"
    assert (marks["x"], marks["y"]) == ([20, 20], [1, 0]) and "forward" not in figure.caption
    assert page.findings[-1].startswith("Links came and went: 3 contacts, with a mean length of 11.3 s.")
    count = page.figures["links-up"].data[0]
    assert sum(count["y"]) * count["dx"] == pytest.approx(34)


def test_a_forwarded_mask_is_marked_although_its_provider_was_never_met(tmp_path):
    (tmp_path / "contacts.csv").write_text("start,end,source,target\n0,35,0,1\n0,35,1,2\n")
    run = small.run({"network.contacts": {"trace": tmp_path / "contacts.csv", "time_unit": "s"}})
    figure, adopted = (
        run.page.figures["contacts"].chosen(node=2),
        run.events.query("kind == 'adopt' and agent == 2"),
    )
    assert adopted["peer"].tolist() == [0] and figure.layout["yaxis"]["ticktext"] == ["any peer", "1"]
    marks = figure.data[-1]
    assert (marks["x"], marks["y"], marks["customdata"]) == (adopted["time_s"].tolist(), [0], ["agent 0"])
    assert "forward" in figure.caption and "1 mark is from peers without a row" in figure.caption


@pytest.mark.parametrize(("new_mask", "source"), [("random", "agent"), ("balanced", "task")])
def test_weights_are_the_mean_over_layers(tmp_path, new_mask, source):
    run = small.run(out=tmp_path)
    run.settings["learner"]["new_mask"] = new_mask
    details = [
        {"sources": [None, 2], "first": [0.5, 0.5], "second": [0.7, 0.3]},
        {"sources": [None, 2, 0], "first": [0.2, 0.2, 0.6], "second": [0.2, 0.4, 0.4]},
    ]
    added = {
        "time_s": [10.0, 20.0],
        "kind": "compose",
        "agent": 1,
        "task": 0,
        "detail": map(json.dumps, details),
    }
    pd.concat([run.table("events"), pd.DataFrame(added)]).to_parquet(tmp_path / "events.parquet")
    drawn = {bars["name"]: bars["y"] for bars in run_page(run).figures["weights"].chosen().data}
    assert drawn == {"its own": [0.6, 0.2], f"{source} 0": [0, 0.5], f"{source} 2": [0.4, 0.3]}


def test_a_crowded_timeline_samples_all_senders_alike_and_says_so():
    changes = {"protocol.discovery": "gossip", "protocol.fanout": 2, "agents.iteration_time": "2 s"}
    figure = run_page(small.run(changes, agents=40, iterations=50, script={})).figures["message-timeline"]
    senders, sizes, _ = np.array(figure.data[0]["customdata"]).T
    assert np.bincount(senders // 10).min() >= 330 and set(sizes) == {2}
    assert "a sample" in figure.title
    assert "3,000 of 4,000 IDQ" in figure.caption
    assert figure.layout["yaxis"]["ticktext"] == ["IDQ<br>75% drawn"]
