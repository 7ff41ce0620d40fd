import json
import re
from pathlib import Path

import numpy as np
import pytest

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.scenario.documents import to_yaml

GUESS = f"{Path(__file__).with_name('toy_tasks.py')}:Guess"
SHIFTED = GUESS.replace(":Guess", ":Shifted")


def scenario(*envs):
    return {
        "tasks": {"suite": "gymnasium", "envs": list(envs)},
        "agents": {"count": 2},
        "curriculum": {
            "slots": 2,
            "steps_per_slot": 1280,
            "per_agent": {0: [0, 1 % len(envs)], 1: [1 % len(envs), 0]},
        },
        "learner": {
            "hidden": [128, 128],
            "discount": 0.5,
            "envs": 4,
            "epochs": 2,
            "rollout": 32,
            "minibatches": 8,
            "learning_rate": 0.003,
        },
    }


def mean_return(policy, episodes):
    env, total = policy.make_env(), 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.slow
def test_with_negative_returns_a_collective_learns_shares_and_adopts_only_better_masks(tmp_path, nested):
    envs = [{"id": GUESS, "kwargs": {"contrary": contrary, "nested": nested}} for contrary in (False, True)]
    run = l2.run(scenario(*envs), out=tmp_path)
    by_iteration = run.training.groupby("iteration")["mean_return"].mean()
    assert by_iteration[0] < -7 < -4.5 < by_iteration[9]  # chance is -8, and the best is -4
    adopted = run.events.query("kind == 'adopt'")
    assert set(adopted["agent"]) == {0, 1}
    assert (adopted["performance"] * 1.1 > adopted["previous"]).all()
    assert by_iteration[11] > -4.5
    assert mean_return(l2.load_policy(tmp_path, 1), 50) > -4.5
    assert not l2.diff(run, l2.run(tmp_path / "scenario.yaml"))


@pytest.mark.slow
def test_minigrid_is_learnt_and_the_saved_mask_earns_its_recorded_return_in_the_real_environment(tmp_path):
    changes = {"agents.count": 1, "curriculum.slots": 1, "evaluation": {"every": "1 h", "episodes": 200}}
    recorded = l2.run("minigrid", changes, out=tmp_path).summary["final_icr"]
    assert recorded > 0.8
    assert mean_return(l2.load_policy(tmp_path, 0), 30) == pytest.approx(recorded, abs=0.03)
    with pytest.raises(l2.BadInput, match="no mask for task 2"):
        l2.load_policy(tmp_path, 2)


def test_minigrid_without_a_table_takes_the_general_path():
    changes = {
        "agents.count": 1,
        "curriculum": {"slots": 1, "steps_per_slot": 512},
        "protocol.queries_per_slot": 1,
    }
    tasks = {"envs": [{"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"max_steps": 20}}], "layout_seed": "random"}
    assert l2.run("minigrid", changes | {"tasks": tasks}).training["episodes"][0] >= 4 * (128 // 20)


@pytest.mark.parametrize(
    ("envs", "message"),
    [
        (["Pendulum-v1", "CartPole-v1"], "has 2 actions, but Pendulum-v1 has 1 continuous"),
        ([{"id": "CartPole-v1", "wrappers": ["ClipAction"]}], "gymnasium.wrappers:ClipAction"),
        ([{"id": "CartPole-v1", "wrappers": ["builtins:str"]}], "its wrapper builtins:str must give"),
        (["CartPol-v1"], "Did you mean"),
        ([{"id": "CartPole-v1", "kwargs": {"weight": 2}}], "weight"),
        (["os:getcwd"], "must return a gymnasium.Env"),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_the_reason(envs, message):
    with pytest.raises(l2.BadInput, match=message):
        l2.run(scenario(*envs))


def test_a_reward_that_is_not_finite_fails_the_run():
    with pytest.raises(RunFailed, match="NaN"):
        l2.run(scenario({"id": GUESS, "kwargs": {"reward": str(np.nan)}, "floor": 0}), {"tasks.scale": False})


def test_the_terminal_does_not_take_the_number_of_tasks_for_the_best_icr(cli):
    Path("g.yaml").write_text(to_yaml(scenario({"id": GUESS, "kwargs": {"reward": 10}})))
    assert re.search(r"Final ICR, collective +[\d.]+ over 1 task\n", cli("g.yaml")[1])


def shifted(shift, count=2):
    return [{"id": SHIFTED, "kwargs": {"shift": shift, "contrary": task == 1}} for task in range(count)]


@pytest.mark.parametrize("shift", [-12, 12])
def test_on_shifted_tasks_sharing_goes_on_and_an_untrained_task_scores_its_floor(tmp_path, shift):
    run = l2.run(scenario(*shifted(shift, 3)), out=tmp_path)
    floors = run.summary["floors"]
    assert floors == pytest.approx([shift - 8] * 3, abs=0.5)
    assert run.summary["adoptions"] > 0
    assert set(run.evaluation.query("task == 2")["mean_return"]) == {floors[2]}
    assert run.summary["final_icr"] > sum(floors) + 2
    assert [env["floor"] for env in l2.load(tmp_path).settings["tasks"]["envs"]] == floors


@pytest.mark.slow
def test_a_surrogate_learns_a_shifted_task_as_real_learners_do_whatever_is_stated_of_it(cli):
    envs = [*shifted(-12, 1), {"id": SHIFTED, "kwargs": {"shift": 4}}]
    Path("g.yaml").write_text(to_yaml(scenario(*envs)))
    assert cli("fit g.yaml --runs 2 --out fit.json")[0] == 0
    assert len({cell["band"] for cell in json.loads(Path("fit.json").read_text())["cells"]}) > 5
    surrogate = {"learner.kind": "surrogate", "learner.fit": "fit.json"}
    drawn = l2.run("g.yaml", surrogate).training["mean_return"]
    envs[0] = envs[0] | {"floor": -20, "best": -16}
    assert l2.run(scenario(*envs), surrogate).training["mean_return"].tolist() == pytest.approx(list(drawn))
    # A fit pools its tasks, so it is right for their mean. That is -12 at their floors and -8 at best.
    assert drawn.mean() == pytest.approx(l2.run("g.yaml").training["mean_return"].mean(), abs=0.7)
