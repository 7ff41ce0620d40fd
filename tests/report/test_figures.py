"""The numbers that the figures draw, against known answers and against the tables."""

import numpy as np
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.report.run.report import run_page

# Agent 1 knows task 0 at once, and agent 0 meets that task in its second slot.
PAIR = {
    "agents": {"count": 2, "jitter": 0, "per_agent": {0: {"start": "0 s"}, 1: {"start": "0 s"}}},
    "tasks": {"count": 2},
    "curriculum": {"slots": 2, "per_agent": {0: [1, 0], 1: [0, 0]}},
    "learner": {"kind": "scripted", "script": {0: {1: [0.25, 0.5]}, 1: {0: [0.75]}}},
}
BUSY = {
    "agents": {"count": 7},
    "tasks": {"count": 4},
    "curriculum": {"slots": 4},
    "learner": {"kind": "surrogate"},
    "network": {"topology": {"kind": "hubs", "hubs": 2}, "loss": 0.05, "query_drop": 0.2},
    "churn": {"up": "3 min", "down": "20 s"},
}


@pytest.fixture(scope="module")
def pair():
    return run_page(l2.run(PAIR)).figures


@pytest.fixture(scope="module")
def busy():
    return l2.run(BUSY)


@pytest.fixture(scope="module")
def figures(busy):
    return run_page(busy).figures


def test_icr_sums_over_tasks(pair):
    assert {line["name"]: line["y"][-1] for line in pair["icr"].data} == {"collective": 1.25, "agent 0": 1.25}
    assert pair["icr"].layout["xaxis"]["title"]["text"] == "Simulated time (s)"


def test_training_curve_breaks_between_slots_and_marks_the_adoption(pair):
    curve, adoptions = pair["training"].chosen().data
    assert curve["y"] == [0.25, *[0.5] * 9, None, 0, *[0.75] * 9]
    assert (adoptions["x"], adoptions["y"]) == ([55], [0.75])
    assert adoptions["hovertext"] == ["adopted for task 0 from agent 1<br>claimed 0.75, in place of 0"]


def test_training_curve_is_not_drawn_while_the_agent_is_down():
    run = l2.run(PAIR, {"faults": [{"at": "12 s", "crash": [0], "for": "30 s"}]})
    figure = run_page(run).figures["training"]
    assert figure.chosen().data[0]["x"][:4] == [5, 10, None, 47]
    assert figure.chosen(agent=1).data[0]["x"][:4] == [5, 10, 15, 20]


def test_curriculum_map_and_task_counts(pair):
    assert pair["curriculum"].data[0]["z"] == [[1, 0], [0, 0]]
    assert pair["task-counts"].data[0]["y"] == [3, 1]


def test_sharing_has_a_row_for_each_receiver(pair):
    assert pair["sharing"].data[0]["z"] == [[0, 1], [0, 0]]


def test_timeline_marks_each_send_in_its_lane(pair):
    lanes = {lane["name"]: lane for lane in pair["message-timeline"].data}
    assert {kind: len(lane["x"]) for kind, lane in lanes.items()} == {"IDQ": 20, "QR": 1, "MR": 1, "MTR": 1}
    assert (lanes["MR"]["x"], lanes["MR"]["customdata"]) == ([50.2], [[0, 1, 0]])


@pytest.mark.parametrize(
    ("fault", "bands"),
    [
        ({"crash": [1], "for": "10 s"}, [(20, 30)]),
        ({"partition": [[0], [1]]}, [(20, 100)]),
        ({"loss": 0.5}, [(20, 100)]),
        ({"latency": "2 ms"}, [(20, 100)]),
        ({"crash": [1], "at": "1 h"}, []),
    ],
)
def test_faults_are_shaded_on_every_time_axis_for_as_long_as_they_last(fault, bands):
    drawn = run_page(l2.run(PAIR, {"faults": [{"at": "20 s"} | fault], "until": "100 s"})).figures
    for name in ("icr", "training", "knowledge", "message-timeline", "message-counts", "load"):
        shapes = drawn[name].layout["shapes"]
        assert [(shape["x0"], shape["x1"]) for shape in shapes if shape["type"] == "rect"] == bands


def test_churn_gets_a_tick_for_each_crash(busy, figures):
    ticks = figures["icr"].layout["shapes"][-3]  # before the lines of the floor and the best return
    assert ticks["path"].count("M") == busy.summary["churn"]["crashes"] > 0


def test_counts_over_time_add_up_to_the_totals(busy, figures):
    drawn = {bars["name"]: sum(bars["y"]) for bars in figures["message-counts"].data}
    assert drawn == {
        f"{kind} {outcome}": total[outcome]
        for kind, total in busy.summary["messages"].items()
        for outcome in ("delivered", "lost")
        if total[outcome]
    }
    assert sum(figures["bytes-by-kind"].data[0]["x"]) == busy.summary["bytes_total"]


def test_node_loads_are_in_the_unit_of_their_axis(busy, figures):
    for kind, unit, size in (("mask", "MB", 1e6), ("control", "kB", 1e3)):
        figure = figures[f"node-{kind}"]
        assert figure.layout["yaxis"]["title"]["text"].endswith(f"({unit})")
        assert np.array(figure.data[0]["y"]) * size == pytest.approx(busy.nodes[f"{kind}_bytes"].to_numpy())


def test_every_link_and_node_is_drawn_once(busy, figures):
    traces = figures["topology-mask"].data
    assert sum(trace["x"].count(None) for trace in traces) == busy.summary["topology"]["links"]
    assert {trace["name"]: len(trace["x"]) for trace in traces if "marker" in trace} == {"agent": 5, "hub": 2}


def test_the_size_of_a_batch_changes_nothing(busy, figures):
    class InSmallBatches(l2.Run):
        def batches(self, name, columns, rows):
            return super().batches(name, columns, min(rows, 37))

    assert run_page(InSmallBatches.of(busy)).figures == figures


def test_a_long_runs_figures_keep_their_totals_and_say_what_they_left_out():
    script = {0: {0: [n / 4000 for n in range(4000)]}}
    run = small.run({"protocol.queries_per_slot": 0}, agents=1, iterations=4000, script=script)
    icr, training, curriculum = (
        run.page.figures[name].chosen() for name in ("icr", "training", "curriculum")
    )
    assert len(icr.data[0]["y"]) == 1000 and "sample of 1,000" in icr.caption
    assert icr.data[0]["y"][-1] == pytest.approx(run.summary["final_icr"])
    pairs = run.training["mean_return"].to_numpy().reshape(-1, 2)
    assert (
        training.data[0]["y"] == pytest.approx(pairs.mean(axis=1)) and "of 2 iterations" in training.caption
    )
    assert "128 of 4,000 slots" in curriculum.caption


@pytest.mark.slow
def test_a_wide_runs_figures_keep_their_totals_and_say_what_they_left_out():
    script = {agent: {0: [agent / 700]} for agent in range(700)}
    changes = {"tasks.count": 200, "network.topology": "ring", "protocol.discovery": "gossip"}
    run = small.run(changes | {"protocol.margin": 0}, agents=700, iterations=3, script=script)
    cut = {name: figure.chosen() for name, figure in run.page.figures.items()}
    assert sum(cut["task-counts"].data[0]["y"]) * 2 == 700 * 3
    assert np.sum(cut["sharing"].data[0]["z"]) == run.summary["adoptions"] > 600
    assert cut["node-mask"].data[0]["y"][0] * 1e6 == pytest.approx(run.nodes["mask_bytes"].max())
    for name, words in {
        "curriculum": "48 of 700 agents",
        "exchanges": "sample of 600",
        "load-map": "48 of the 700 nodes",
        "sharing": "11 consecutive agents",
        "topology-mask": "120 of 700 nodes",
    }.items():
        assert words in cut[name].caption


def test_the_load_keeps_its_total_in_a_run_that_goes_on_long_after_its_last_message():
    late = {"start": "100 h", "protocol": {"queries_per_slot": 0}}
    run = small.run({"agents.per_agent.2": late, "network.topology": "ring"})
    bars = run.page.figures["load"].chosen(node=0).data[0]
    assert len(bars["y"]) <= 512
    assert sum(bars["y"]) * bars["dx"] * 3600 / 8 == pytest.approx(run.nodes["mask_bytes"][0], rel=1e-3)
