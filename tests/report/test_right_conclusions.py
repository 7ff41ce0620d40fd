"""Pages from which a reader could draw a wrong conclusion. What each says or draws is held to the tables."""

import re
from pathlib import Path

import numpy as np
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.learning.stand_ins import Scripted
from l2d2c_sim.plugins import Score
from l2d2c_sim.report.page.parts import Table

# The second partition has other sides than the first, and neither begins or ends on a round time.
SIDES = [[0, 1, 2], [3, 4, 5]], [[0, 2, 4], [1, 3, 5]]
CUT_TWICE = {
    "agents": {"count": 6},
    "tasks": {"count": 6},
    "curriculum": {"slots": 8},
    "learner": {"kind": "surrogate"},
    "evaluation": {"watch": ["collective", "each", 1]},
    "faults": [
        {"at": "57 s", "partition": SIDES[0], "for": "101 s"},
        {"at": "207 s", "partition": SIDES[1], "for": "101 s"},
        {"at": "330 s", "crash": [5], "for": "2 min"},
    ],
}


@pytest.fixture(scope="module")
def run():
    return l2.run(CUT_TWICE)


def said(run):
    return " ".join(run.page.findings)


def table(run, title):
    parts = (part for section in run.page.sections for part in section.parts)
    return next(part for part in parts if isinstance(part, Table) and part.title == title)


def spans(bars):
    middles, widths = np.array(bars["x"]), np.array(bars["width"])
    return middles - widths / 2, middles + widths / 2


def test_agents_that_finish_long_before_the_end_are_marked_and_named(run):
    times = run.events.query("kind == 'finish'").set_index("agent")["time_s"]
    first, last = times.drop(5).agg(["min", "max"])
    assert f"5 agents finished their curricula between {first / 60:.3g} min and {last / 60:.3g} min" in said(
        run
    )
    assert f"Agent 5 finished its curriculum at {times[5] / 60:.3g} min" in said(run)
    for name in "icr", "sharing-over-time", "knowledge", "load":
        layout = run.page.figures[name].layout
        (label,) = (note for note in layout["annotations"] if "finish" in note["text"])
        (band,) = (shape["path"] for shape in layout["shapes"] if shape["type"] == "path")
        assert (label["text"], label["x"]) == ("5 agents finish", pytest.approx(first))
        assert list(map(float, re.findall(r"\d+\.\d+", band)[:2])) == pytest.approx([first, last])


def test_an_agents_icr_stands_beside_the_tasks_that_it_met(run):
    met = run.training.groupby("agent")["task"].nunique()
    assert met[1] < 6 and met.mean() % 1
    assert f"Agent 1 ended at {run.summary['icr']['1']:.2f}".removesuffix(".00") in said(run)
    for text in said(run), str(run.page.headline), run.page.figures["icr"].caption:
        assert f"met {met[1]} of 6 tasks" in text and f"met {met.mean():.1f} of 6 tasks" in text


def test_learning_is_judged_by_the_tasks_that_were_trained():
    run = small.run({"tasks.count": 200, "curriculum.order": [77]}, script={0: {77: [1]}})
    run.summary["learns"] = True
    assert "learned the task that they met" in said(run) and "199 were never trained" in said(run)
    assert run.page.figures["icr"].layout["yaxis"]["range"][1] < 2
    (cells,) = run.page.figures["knowledge"].chosen(agent="collective").data
    assert [(tasks[-1], row[-1]) for tasks, row in zip(cells["customdata"], cells["z"], strict=True)] == [
        (77, 100)
    ]


def test_each_partition_is_counted_by_its_own_sides_and_its_own_time(run):
    adopted, rows = run.events.query("kind == 'adopt'"), table(run, "What crossed each partition").rows
    within = []
    for row, (one, _), began in zip(rows, SIDES, (57, 207), strict=False):
        across, times = adopted["agent"].isin(one) != adopted["peer"].isin(one), adopted["time_s"]
        during = times.between(began, began + 101, inclusive="left")
        counts = 0, sum(during & ~across), sum(during & across), sum(across & (times >= began + 101))
        assert row[2:] == list(map(str, counts))
        within.append(counts[1])
    assert re.findall(r"No mask crossed the cut while it lasted, and (\d+)", said(run)) == list(
        map(str, within)
    )
    drawn = {bars["name"]: sum(bars["y"]) for bars in run.page.figures["sharing-over-time"].data}
    assert drawn["adopted within a side"] == sum(within) and min(within) > 0
    assert sum(drawn.values()) == len(adopted) and not any("across" in name for name in drawn)


def test_no_bin_holds_adoptions_from_both_sides_of_a_faults_edge(run):
    drawn, times = run.page.figures["sharing-over-time"].data, run.events.query("kind == 'adopt'")["time_s"]
    left, right = spans(drawn[0])
    assert {57, 158, 207, 308} <= set(left)
    heights = np.sum([bars["y"] for bars in drawn], axis=0)
    assert heights.tolist() == np.histogram(times, [*left, right[-1]])[0].tolist()


def test_a_mask_that_came_just_before_the_cut_is_not_said_to_cross_it():
    run = small.run({"faults": [{"at": "15 s", "partition": [[0]]}]})
    assert run.messages.query("kind == 'MTR'")["arrived_s"].max() < 15
    assert run.events.query("kind == 'adopt'")["time_s"].tolist() == [20, 20]
    assert table(run, "What crossed each partition").rows[0][2:] == ["0", "0", "2", "0"]
    assert [bars["name"] for bars in run.page.figures["sharing-over-time"].data] == ["came before the cut"]


def test_a_server_is_on_the_side_of_the_first_group():
    fedavg = {"kind": "fedavg", "round": 1, "deadline": "1 s", "queries_per_slot": None}
    run = small.run({"protocol": fedavg, "faults": [{"at": 0, "partition": [[0, 1], [2]]}]})
    (row,) = table(run, "What crossed each partition").rows
    assert row[1:4] == ["agents 0, 1 cut from agent 2 to the end", "0", str(run.summary["adoptions"])]
    assert run.summary["adoptions"] > 0


@pytest.mark.parametrize("dropped", [0, 0.3])
def test_lost_queries_are_counted_and_never_denied(dropped):
    run = small.run({"network.loss": 0.5, "network.query_drop": dropped}, iterations=8)
    fates = run.messages.query("kind == 'IDQ' and outcome != 'cancelled'")["outcome"]
    assert f"{(fates == 'lost').mean():.0%} of all IDQ" in said(run) and "No query" not in said(run)
    assert (f"Of the others, {sum(fates == 'lost')} were lost" in said(run)) == bool(dropped)


def test_the_fooled_are_named_and_each_count_says_whose_it_is():
    run = small.run({"adversaries": {"agents": [1], "behaviour": "inflate"}}, agents=4)
    adopted = run.events.query("kind == 'adopt' and agent != 1")
    fooled = adopted.query("peer == 1")["agent"]
    assert sorted(set(fooled)) == [2, 3]  # Agent 0 is too close to the claim to ask.
    assert f"Agents 2, 3 were fooled, and adopted {len(fooled)} masks" in said(run)
    assert f"{len(adopted)} masks were adopted by honest agents" in said(run)
    assert "counting those to adversaries" in said(run) and "adversaries’ messages are among" in said(run)
    assert f"4 agents (3 honest), 2 tasks, {len(run.training)} iterations of honest" in str(run.page.headline)


def test_a_collective_that_scores_below_an_agent_is_explained(run):
    class Lucky(Scripted):
        def evaluate(self, payload, task, episodes, seed):
            return 1 - super().evaluate(payload, task, episodes, seed)

    lucky = small.run({"learner.kind": Lucky, "network.query_drop": 1}, script={0: {0: [0.2]}, 1: {0: [0.9]}})
    assert lucky.icr["collective"].iloc[-1] < lucky.icr["0"].iloc[-1]
    for text in said(lucky), lucky.page.figures["icr"].caption:
        assert "can score above the collective" in text
    assert "above the collective" not in said(run)


def test_the_head_gives_the_rate_of_success():
    class Succeeding(Scripted):
        def score(self, payload, task, episodes, seed):
            return Score(0.9, 0.5)

    run = small.run({"learner.kind": Succeeding})
    assert run.summary["success"] == 0.25 and "success was 25%" in said(run)


def test_a_mask_for_another_task_is_not_drawn_as_one_for_the_task_in_training():
    changes = {"protocol": {"kind": "relay", "queries_per_slot": None}, "curriculum.per_agent": {1: [1]}}
    run = small.run(changes)
    for agent, name in (1, "adopted one for another task"), (2, "adopted a peer’s mask"):
        _, marks = run.page.figures["training"].chosen(agent=agent).data
        times = run.events.query("kind == 'adopt' and agent == @agent and task == 0")["time_s"]
        assert (marks["name"], marks["x"]) == (name, times.tolist())


def test_a_map_of_one_load_does_not_deny_the_other():
    run = small.run(script={})
    assert run.loads["control_bytes"].all() and not run.loads["mask_bytes"].any()
    shown = run.page.figures["load-map"].chosen(load="mask")
    assert not np.any(np.array(shown.data[0]["z"], bool)) and shown.caption.startswith(
        "Blank means no masks."
    )


def test_a_tooltip_names_the_whole_agents_and_tasks_that_its_cell_sums():
    hubs = {"protocol.discovery": "hub", "tasks.count": 131}
    run = small.run(hubs, agents=67, iterations=3)
    cells, counts = (run.page.figures[name].data[0] for name in ("sharing", "task-counts"))
    assert [row[0] for row in cells["customdata"]][-2:] == [
        "agents 0–1 to agents 64–65",
        "agents 0–1 to agent 66",
    ]
    assert (
        cells["z"][-2][0] == len(run.events.query("kind == 'adopt' and peer < 2 and agent in (64, 65)")) > 0
    )
    assert counts["customdata"][-2:] == ["tasks 128–129", "task 130"]
    assert not re.search(r"(agent|task|around|to) %\{[xy]", cells["hovertemplate"] + counts["hovertemplate"])


def test_the_title_shows_what_was_changed_also_when_the_report_is_drawn_again(cli):
    assert cli("s.yaml --out run --set network.loss=1% evaluation.watch=[each,1]")[0] == 0
    assert cli("report run")[0] == 0
    assert (
        "<h1>s, with network.loss=1%, evaluation.watch=[each, 1]</h1>" in Path("run/report.html").read_text()
    )
