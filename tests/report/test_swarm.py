"""The field, a mask's spread and the batteries, on three robots whose paths are known."""

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.report.run.report import run_page

# Agent 1 waits beside agent 0, and then drives at 10 m/s past agent 2, whose range it enters at 45 s.
POSITIONS = "time,node,x,y\n0,0,0,0\n0,1,-50,30\n10,1,-50,30\n12,1,170,30\n100,1,1050,30\n0,2,600,30\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swarm")
    (folder / "paths.csv").write_text(POSITIONS)
    changes = {"network.radio": {"range": "100 m", "positions": str(folder / "paths.csv")}}
    changes |= {"network.forwarding": False, "curriculum.per_agent": {1: [1]}, "protocol": "relay"}
    changes |= {"agents.energy": {"idle": "1 W"}, "agents.per_agent.1.battery": "75 J"}
    return l2.run(small.settings(iterations=10) | {"protocol": {}}, changes, out=folder / "run")


@pytest.fixture(scope="module")
def page(run):
    return run_page(run)


def test_the_slider_moves_the_agents_and_shows_contacts_and_the_depleted(page):
    steps = page.figures["field"].layout["sliders"][0]["steps"]
    x = {step["label"]: step["args"][0]["x"] for step in steps}
    assert x["30 s"][1:] == [[], [0, 350, 600], [None] * 3]
    assert x["50 s"][1:3] == [[550, 600, None], [0, 550, 600]]
    assert x["80 s"][2:] == [[0, None, 600], [None, 850, None]]


def test_a_mask_is_followed_from_its_trainer_through_a_carrier(page):
    figure = page.figures["mask-spread"].chosen(task=0)
    traces = {trace["name"]: trace for trace in figure.data}
    assert figure.layout["yaxis"]["ticktext"] == ["0", "1", "2"]
    assert traces["held"]["x"] == [20, 75, None, 50, 100, None]
    assert traces["taken to carry"]["text"] == ["agent 1 from agent 0"]
    assert traces["taken to train"]["text"] == ["agent 2 from agent 1"]


def test_the_battery_runs_down_and_is_not_called_churn(page):
    (line,) = page.figures["batteries"].data
    assert line["y"] == [max(0, 75 - time) for time in line["x"]] and line["x"][-1] == 100
    assert "275 J" in page.findings[-1] and "churn" not in page.figures["batteries"].caption


def test_a_forgotten_mask_leaves_the_map_of_knowledge():
    changes = {"agents.memory": 1, "curriculum.order": [0, 1, 1, 1]}
    (cells,) = run_page(small.run(changes, agents=1)).figures["task-knowledge"].chosen(task=0).data
    held = [time for time, cell in zip(cells["x"][:-1], cells["z"][0], strict=True) if cell]
    assert min(held) == 10 and 16 <= max(held) < 20


def test_a_study_gives_the_return_above_the_floor_for_each_joule(tmp_path):
    scenario = small.settings(agents=1, script={0: {0: [-2]}}) | {"tasks": small.tasks([-5])}
    scenario["agents"]["energy"] = {"iteration": "10 J", "idle": "1 W"}
    study = l2.study({"scenario": scenario}, out=tmp_path / "study")
    assert study.results["return_per_joule"].tolist() == [4 * 3 / 80]
    assert "Return for each joule" in (tmp_path / "study" / "report.html").read_text()


def test_an_adversary_s_joules_do_not_count_against_the_honest(tmp_path):
    scenario = small.settings(agents=2, script={0: {0: [0.9]}}) | {
        "adversaries": {"agents": [1], "behaviour": "withhold"}
    }
    scenario["agents"]["energy"] = {"iteration": "10 J"}
    (row,) = l2.study({"scenario": scenario}, out=tmp_path / "study").results.itertuples()
    assert (row.energy_j, row.return_per_joule) == (80, pytest.approx(4 * 0.9 / 40))


@pytest.mark.parametrize(("window", "share"), [(None, 0.2), (["10 s", "50 s"], 0.25), (["30 s", "50 s"], 0)])
def test_a_study_scores_a_depleted_swarm_over_the_whole_window(tmp_path, window, share):
    scenario = small.settings(agents=1, iterations=10)
    scenario["agents"] |= {"energy": {"iteration": "1 J"}, "battery": "2 J"}
    study = l2.study({"scenario": scenario, "metrics": {"window": window}}, out=tmp_path / "study")
    assert study.results["window.return_per_agent_time"].tolist() == [pytest.approx(0.9 * share)]


def test_the_page_fits_every_screen_and_its_slider_works(browse, run):
    report = browse(run.folder / "report.html")
    report.check()
    report.tab.set_viewport_size({"width": 1200, "height": 900})
    report.tab.emulate_media(media="screen")
    report.show("field").locator(".slider-rail-touch-rect").click(position={"x": 1, "y": 10})
    report.tab.wait_for_function("document.getElementById('field').data[2].x[1] == -50")
