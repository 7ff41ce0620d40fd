"""Continuous and several discrete actions, and tasks in any units, from the scenario to the saved policy."""

import json
from pathlib import Path

import numpy as np
import pytest
from networks import action_probabilities
from safetensors import safe_open
from safetensors.numpy import save_file

import l2d2c_sim as l2

CUED = f"{Path(__file__).with_name('cued_tasks.py')}:Cued"


def scenario(learner=None, iterations=20, **kwargs):
    return {
        "tasks": {"suite": "gymnasium", "envs": [{"id": CUED, "kwargs": kwargs}]},
        "agents": {"count": 1},
        "curriculum": {"slots": 1, "steps_per_slot": 128 * iterations},
        "evaluation": {"every": "1 h", "episodes": 40},
        "learner": {
            "hidden": [64, 64],
            "rollout": 32,
            "minibatches": 8,
            "learning_rate": 0.002,
            "discount": 0.5,
        }
        | (learner or {}),
    }


def greedy_return(policy):
    env = policy.make_env()
    observation, total = env.reset(seed=3)[0], 0.0
    for _ in range(4):
        assert env.action_space.contains(policy(observation))
        observation, reward, *_ = env.step(policy(observation, greedy=True))
        total += reward
    return total


@pytest.mark.parametrize("engine", ["fused", pytest.param("torch", marks=pytest.mark.slow)])
@pytest.mark.parametrize("actions", ["box", "multi", "binary"])
def test_each_kind_of_action_is_learnt_and_its_saved_mask_acts(tmp_path, actions, engine):
    summary = l2.run(scenario({"engine": engine}, actions=actions), out=tmp_path).summary
    assert summary["floors"][0] < 1.3 < 3.5 < summary["final_icr"]
    assert greedy_return(l2.load_policy(tmp_path, 0)) == 4


@pytest.mark.parametrize("actions", ["box", "multi"])
@pytest.mark.parametrize("kind", ["ppo", "ppo_ewc", "dd_ppo", "impala"])
def test_the_baselines_learn_them_in_any_units(kind, actions):
    settings = scenario({"kind": kind, "learning_rate": 0.001}, actions=actions, plus=400, pay=1000)
    assert l2.run(settings).summary["final_icr"] > 3000


@pytest.mark.parametrize(
    "units",
    [{"times": 255}, {"plus": 400}, {"pay": 1000}, {"pay": 1e-3}, {"times": 127, "plus": 128, "width": 600}],
    ids=str,
)
def test_units_do_not_matter_and_returns_keep_them(tmp_path, units):
    run, best = l2.run(scenario(**units), out=tmp_path), 4 * units.get("pay", 1)
    assert 0.9 * best < run.summary["final_icr"] <= best * (1 + 1e-9)
    assert 0.9 * best < run.training["mean_return"].iloc[-1]
    assert greedy_return(l2.load_policy(tmp_path, 0)) == pytest.approx(best)


@pytest.mark.slow
def test_live_agents_learn_continuous_actions_and_share_them(tmp_path):
    # The late agent is slow, or it would have learnt the task itself before its window closed.
    late = {"start": "4 s", "iteration_time": "2 s"}
    agents = {"count": 2, "iteration_time": "100 ms", "per_agent": {1: late}}
    settings = scenario(iterations=40, actions="box", plus=400) | {"agents": agents}
    settings["evaluation"] = {"episodes": 10}
    changes = {"protocol.reply_window": "1 s", "until": "10 s"}
    assert l2.run(settings, changes, out=tmp_path, backend="live").summary["adoptions"] > 0
    assert greedy_return(l2.load_policy(tmp_path, 0)) == 4


def test_without_scaling_readings_near_400_stay_at_chance():
    assert l2.run(scenario(plus=400), {"tasks.scale": False}).summary["final_icr"] < 2.6


def test_a_saved_scenario_states_the_scaling_and_a_stated_one_is_used(tmp_path):
    run = l2.run(scenario(iterations=2, plus=400), out=tmp_path)
    scaling = l2.load(tmp_path).settings["tasks"]["envs"][0]["scaling"]
    assert scaling["inputs"] == [pytest.approx({"centre": 400.5, "spread": 0.5, "count": 1}, abs=0.05)]
    assert not l2.diff(run, l2.run(tmp_path / "scenario.yaml"))
    for stated in ({"reward": 50}, {"inputs": [{"centre": 399}]}, {"mean_reward": 9}, {"termination": 1}):
        settings = scenario(iterations=2, plus=400)
        settings["tasks"]["envs"][0]["scaling"] = stated
        assert l2.run(settings).training["value_loss"][0] != run.training["value_loss"][0]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (
            {"envs": {"id": "CartPole-v1", "scaling": {"inputs": [{"count": 3}]}}},
            "covers 3 numbers, .* has 4",
        ),
        ({"envs": {"id": "CartPole-v1", "scaling": {"reward": 2}}, "scale": False}, "has no effect"),
        ({"suite": "minigrid", "envs": {"id": "MiniGrid-Empty-5x5-v0", "scaling": {}}}, "keeps the paper's"),
        ({"envs": {"id": CUED, "kwargs": {"actions": "dict"}}}, "The built-in learners need Discrete"),
    ],
)
def test_what_cannot_be_used_is_refused(tasks, message):
    with pytest.raises(l2.BadInput, match=message):
        l2.run({"tasks": {"suite": "gymnasium"} | tasks})


def test_a_mask_of_the_first_release_acts_on_the_raw_observation(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"hidden_0": (30, 4), "policy": (2, 30), "value": (1, 30)}
    layers = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    about = {
        "learner": {
            "kind": "mask_ppo",
            "hidden": [30],
            "backbone_seed": 5,
            "new_mask": "random",
            "engine": "auto",
        },
        "tasks": {"suite": "gymnasium", "envs": [{"id": "CartPole-v1", "kwargs": {}}]},
        "masks": {"0": {"performance": 9}},
    }
    tensors = {f"task_0/{name}": layer for name, layer in layers.items()}
    save_file(tensors, tmp_path / "masks.safetensors", {key: json.dumps(each) for key, each in about.items()})
    policy = l2.load_policy(tmp_path, 0)
    observation = 30 * policy.make_env().reset(seed=1)[0]
    assert policy.probabilities(observation) == pytest.approx(
        action_probabilities(layers, observation, 5)[0], abs=1e-5
    )


def test_a_saved_mask_acts_without_its_environments_code(tmp_path):
    l2.run(scenario(iterations=1, actions="box"), out=tmp_path / "run")
    alone = (tmp_path / "run" / "masks.safetensors").rename(tmp_path / "masks.safetensors")
    action = l2.load_policy(alone, 0)([1.0])
    assert (action.shape, action.dtype, 10 <= action[0, 0] <= 20) == ((1, 2), np.float32, True)
    with safe_open(alone, "numpy") as file:
        assert file.get_tensor("task_0/hidden_0").shape == (64, 2)  # the cue, and the constant input


def test_a_users_learner_gets_any_space(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from l2d2c_sim.plugins import CustomLearner, Outcome\n"
        "class Mine(CustomLearner):\n"
        "    def train(self, jobs): return [Outcome(b'', 4.0, None) for job in jobs]\n"
        "    def evaluate(self, payload, task, episodes, seed):\n"
        "        env = self.make_env(task)\n"
        "        return env.step({'answer': int(env.reset(seed=seed)[0][0])})[1]\n"
        "    def encode(self, payload, encoding): return payload\n"
        "    def decode(self, data, encoding): return data\n"
        "    def size(self, encoding): return 1\n"
    )
    settings = scenario(actions="dict") | {"learner": {"kind": f"{tmp_path}/mine.py:Mine"}}
    summary = l2.run(settings).summary
    assert (summary["floors"][0], summary["final_icr"]) == (pytest.approx(2, abs=0.3), 1)
