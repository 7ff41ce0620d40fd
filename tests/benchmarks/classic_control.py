"""Mask-PPO beside Stable-Baselines3's PPO on the same steps, and on one task in other units.

    pip install stable-baselines3
    python tests/benchmarks/classic_control.py [RETURNS.json]

It takes about 25 minutes on one core, most of them Stable-Baselines3's. Returns are kept in RETURNS.json as
they come, and those that it holds are not measured again.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import gymnasium
from gymnasium.wrappers import TransformObservation, TransformReward

import l2d2c_sim as l2
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.floors import floors_of

SEEDS = range(1, 6)
EPISODES = 20  # of the last policy, with sampled actions
TARGET = 0.8
STEPS = {"Pendulum-v1": 102_400, "Acrobot-v1": 61_440, "CartPole-v1": 40_960}
# Chosen on seeds 101 to 104. The rest are the suite's defaults.
OURS: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"discount": 0.9, "gae_lambda": 0.95, "entropy": 0}
    | {"rollout": 512, "epochs": 4, "minibatches": 16, "clip": 0.2},
    "Acrobot-v1": {"gae_lambda": 0.95, "entropy": 0},
    "CartPole-v1": {},
}
# Pendulum's are RL Zoo's, without state-dependent noise. The others keep the default 2,048 steps an update.
THEIRS: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3},
    "Acrobot-v1": {"n_steps": 512},
    "CartPole-v1": {"n_steps": 512},
}
UNITS = {
    "observations × 255": {"times": 255},
    "observations + 400": {"plus": 400},
    "rewards × 1,000": {"pay": 1000},
}


def in_other_units(name: str, times: float = 1, plus: float = 0, pay: float = 1) -> gymnasium.Env:
    env = gymnasium.make(name)
    space: Any = env.observation_space
    moved = gymnasium.spaces.Box(space.low * times + plus, space.high * times + plus)
    env = TransformObservation(env, lambda seen: seen * times + plus, moved)
    return TransformReward(env, lambda reward: pay * float(reward))


def ours(name: str, seed: int, units: dict[str, int] | None = None) -> float:
    env = (
        {"id": f"{Path(__file__).absolute()}:in_other_units", "kwargs": {"name": name} | units}
        if units
        else name
    )
    scenario = {
        "seed": seed,
        "tasks": {"suite": "gymnasium", "envs": [env]},
        "agents": {"count": 1},
        "curriculum": {"slots": 1, "steps_per_slot": STEPS[name]},
        "learner": OURS[name],
        "evaluation": {"every": "24 h", "episodes": EPISODES},
    }
    return float(l2.run(scenario, workers=1, device="cpu").summary["final_icr"]) / (units or {}).get("pay", 1)


def theirs(name: str, seed: int) -> float:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    model = PPO("MlpPolicy", make_vec_env(name, 4, seed), seed=seed, device="cpu", **THEIRS[name])
    model.learn(STEPS[name])
    fresh = make_vec_env(name, EPISODES, 1000 * seed)
    return float(evaluate_policy(model, fresh, EPISODES, deterministic=False)[0])


def main(path: Path | None) -> None:
    kept = json.loads(path.read_text(encoding="utf-8")) if path and path.exists() else {}

    def measured(label: str, learn: Callable[[int], float]) -> float:
        for seed in SEEDS:
            if f"{label} {seed}" not in kept:
                kept[f"{label} {seed}"] = learn(seed)
                if path:
                    path.write_text(json.dumps(kept, indent=1), encoding="utf-8")
        returns = [kept[f"{label} {seed}"] for seed in SEEDS]
        print(f"{label}: {mean(returns):.0f} ± {stdev(returns):.0f}", list(map(round, returns)), flush=True)
        return float(mean(returns))

    own = {name: measured(f"mask_ppo {name}", partial(ours, name)) for name in STEPS}
    for label, units in UNITS.items():
        measured(f"mask_ppo CartPole-v1, {label}", partial(ours, "CartPole-v1", units=units))
    for name in STEPS:
        other = measured(f"Stable-Baselines3 {name}", partial(theirs, name))
        (floor,) = floors_of(GymnasiumTasks(envs=name))
        share = (own[name] - floor) / (other - floor)
        print(f"  mask_ppo has {share:.0%} of its gain over the floor of {floor:.0f} (target {TARGET:.0%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
