"""The manual's five ideas do what it says: simulated, live and under explore."""

import re

import pytest
import small
from manual import save_examples

import l2d2c_sim as l2
from l2d2c_sim.core.jobs import Handle, Job, Mask
from l2d2c_sim.learning.learner import make_learner

PROTOCOLS = ["nearest:Nearest", "sceptic:Sceptic", "pusher:Pusher", "averager:Averager"]
WARM = {"learner.kind": "warm_start:WarmStart", "learner.hidden": [16]}
DRIVERS = [{}, pytest.param({"backend": "live", "speed": 10}, marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_examples("protocols.md", tmp_path)
    save_examples("plugins.md", tmp_path)


def story(driver, kinds, changes, script, agents):
    """Agent 0 starts once the others hold their masks."""
    late = {"agents.per_agent.0.start": "14 s", "protocol.reply_window": "6 s", "learner.hidden": [16]}
    run = l2.run(small.settings(agents, 2, script), late | changes, **driver)
    assert not run.broken
    return run, [line.partition(" ")[2] for line in run.log(*kinds) if re.search(r"agent 0|0->|->0", line)]


def test_each_is_short_and_needs_only_the_public_names(tmp_path):
    for name in [*PROTOCOLS, WARM["learner.kind"]]:
        source = (tmp_path / f"{name.partition(':')[0]}.py").read_text()
        assert len(source.splitlines()) <= 40
        assert set(re.findall(r"l2d2c_sim\S*", source)) == {"l2d2c_sim.plugins"}


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(("slack", "provider"), [(0.05, 1), (0.01, 2)])
def test_the_nearest_good_provider_is_asked(driver, slack, provider):
    sites = {"kind": "sites", "sizes": [2, 1], "between": {"latency": "500 ms"}}
    changes = {"protocol.kind": "nearest:Nearest", "protocol.slack": slack, "network.topology": sites}
    _, lines = story(driver, ["MR"], changes, {1: {0: [0.88]}, 2: {0: [0.9]}}, 3)
    assert lines[0] == f"MR 0->{provider} task 0"


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_mask_is_tried_first_and_that_takes_time(driver):
    steps = {"learner.rollout": 70, "learner.envs": 1, "curriculum.steps_per_slot": 70}
    run, lines = story(
        driver, ["make", "adopt"], steps | {"protocol.kind": "sceptic:Sceptic"}, {1: {0: [0.9]}}, 2
    )
    assert lines == [
        "make agent 0 task 0 at 0.9 (from masks of agents 1)",
        "adopt agent 0 task 0 from 1 at 0.9",
    ]
    ends = run.training.query("agent == 0")["time_s"].tolist()
    # Five episodes of seven steps are half an iteration.
    assert ends == [24, 39] if not driver else ends[1] - ends[0] > 12


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_pushed_mask_has_its_real_size_and_is_adopted_unasked(driver):
    changes = {"protocol.kind": "pusher:Pusher", "protocol.queries_per_slot": 0, "network.topology": "star"}
    run, lines = story(driver, ["adopt"], changes, {1: {0: [0.9]}}, 3)
    assert lines == ["adopt agent 0 task 0 from 1 at 0.9"]
    pushes = run.messages.query("kind == 'PUSH'")
    assert set(zip(pushes["sender"], pushes["receiver"], strict=True)) == {(1, 0), (0, 1), (0, 2)}
    assert set(pushes["bytes"]) == {4 * (144 * 16 + 4 * 16) + 30}
    assert run.summary["bytes_masks"] == pushes["bytes"].sum()


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_best_three_offers_are_averaged(driver):
    script = {1: {0: [0.9]}, 2: {0: [0.5]}, 3: {0: [0.8]}, 4: {0: [0.7]}}
    run, lines = story(
        driver,
        ["adopt"],
        {"agents.per_agent.0.protocol.kind": "averager:Averager", "protocol.reply_window": "3 s"},
        script,
        5,
    )
    assert lines[0] == "adopt agent 0 task 0 from 0 at 0.8"
    assert run.training.query("agent == 0")["mean_return"].tolist() == [0, pytest.approx(0.8)]
    assert run.events.query("kind == 'make'")["agent"].unique().tolist() == [0]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_warm_start_tries_each_mask_at_the_cost_of_time(driver):
    alone = {
        "agents": {"count": 1, "jitter": 0},
        "curriculum": {"order": [0, 1], "slots": 2, "steps_per_slot": 2560},
    }
    run = l2.run(alone, WARM | {"learner.trial_episodes": 200}, out="warm", **driver)
    waits = run.training["time_s"].diff().tolist()
    assert (
        waits[2] > waits[1] + 2 * 200 * 2 / 1280 * 5 - 1
    )  # two candidates, and two steps an episode at least
    assert l2.load_policy("warm", 1).task == 1


def test_a_warm_start_begins_with_the_mask_that_does_best():
    learner = make_learner(small.plan(WARM).scenario, "cpu")
    held = {task: Mask(Handle(0, task), 0.0, learner.backbone.new_mask(task)) for task in (1, 2)}
    learner.play = lambda payload, *_: (float(payload is held[2].payload), 7)
    job = Job(agent=0, number=0, task=0, mask=None, state=None, seed=0, mask_seed=9, held=held)
    assert learner.new_mask(job) is held[2].payload


@pytest.mark.parametrize("setting", [*(f"protocol.kind={kind}" for kind in PROTOCOLS), "learner"])
def test_each_passes_explore(cli, setting):
    line = f"explore explore --schedules 8 --set {setting}"
    if setting == "learner":
        line = "explore s.yaml --schedules 3 --set learner.kind=warm_start:WarmStart learner.hidden=[8]"
    status, out, err = cli(line)
    assert status == 0, out + err
