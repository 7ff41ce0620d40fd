"""Mask-PPO with its defaults beside Stable-Baselines3's PPO with its own, on the same steps.

    pip install -e '.[benchmark,metaworld,minatar]'
    python tests/benchmarks/returns.py [TASK...]

Stable-Baselines3's figures take an hour of one core, so they are kept in returns.json and only the missing
ones are measured. `--peer-only` stops after them. Mask-PPO's are always measured anew.
"""

import json
import sys
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from filelock import FileLock

KEPT = Path(__file__).with_suffix(".json")
EPISODES = 20  # of the last policy, with sampled actions


class Task(NamedTuple):
    suite: str
    steps: int
    seeds: int
    target: float  # our share of the peer's gain over the floor
    peer: dict[str, Any] = {}  # noqa: RUF012


TASKS = {
    "Hopper-v5": Task("gymnasium", 307_200, 3, 1.0),
    "HalfCheetah-v5": Task("gymnasium", 307_200, 3, 1.0),
    "Walker2d-v5": Task("gymnasium", 307_200, 3, 1.0),
    "Ant-v5": Task("gymnasium", 307_200, 3, 1.0),
    # With its defaults the peer hardly learns Pendulum in so few steps, so it gets RL Zoo's settings.
    "Pendulum-v1": Task("gymnasium", 102_400, 5, 0.95, {"gamma": 0.9, "learning_rate": 1e-3}),
    "Acrobot-v1": Task("gymnasium", 61_440, 5, 0.95),
    "CartPole-v1": Task("gymnasium", 40_960, 5, 0.95),
    "breakout": Task("minatar", 102_400, 3, 0.8),
    "window-close-v3": Task("metaworld", 102_400, 5, 1.0),
    "drawer-close-v3": Task("metaworld", 102_400, 5, 1.0),
}


def scenario(name: str, seed: int) -> dict[str, Any]:
    return {
        "seed": seed,
        "tasks": {"suite": TASKS[name].suite, "envs": [name]},
        "agents": {"count": 1},
        "curriculum": {"slots": 1, "steps_per_slot": TASKS[name].steps},
        "evaluation": {"every": "24 h", "episodes": EPISODES},
    }


def ours(name: str, seed: int) -> dict[str, float]:
    import l2d2c_sim as l2

    run = l2.run(scenario(name, seed), workers=1, device="cpu")
    floor = run.settings["tasks"]["envs"][0]["floor"]
    return {"return": run.summary["final_icr"], "success": run.summary["success"] or 0.0, "floor": floor}


def peers_environment(name: str) -> gymnasium.Env:
    if TASKS[name].suite == "gymnasium":
        return gymnasium.make(name)
    from l2d2c_sim.plugins import CustomLearner
    from l2d2c_sim.scenario.loading import read_layers, resolve

    # Both sides play the same environment, as the suite's adapter makes it.
    holder: Any = type("Holder", (), {"scenario": resolve(read_layers(scenario(name, 0)))})
    return CustomLearner.make_env(holder, 0)


def peers_network(name: str) -> dict[str, Any]:
    """For pictures it is the network of `learner.network: conv`, under both heads."""
    if TASKS[name].suite != "minatar":
        return {}
    from peers import shared_network

    return shared_network([128], conv=True)


def theirs(name: str, seed: int) -> dict[str, float]:
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # it is quicker, with the same numbers
    task, env = TASKS[name], peers_environment(name)
    model = PPO("MlpPolicy", env, policy_kwargs=peers_network(name), seed=seed, device="cpu", **task.peer)
    model.learn(task.steps)
    returns, successes = np.zeros(EPISODES), np.zeros(EPISODES)
    for episode in range(EPISODES):
        (observation, _), has_ended = env.reset(seed=1000 * seed + episode), False
        while not has_ended:
            action = model.predict(observation, deterministic=False)[0]
            observation, reward, terminated, truncated, info = env.step(action)
            returns[episode] += reward
            successes[episode] = max(successes[episode], info.get("success", 0))
            has_ended = terminated or truncated
    return {"return": float(returns.mean()), "success": float(successes.mean())}


def kept() -> dict[str, Any]:
    return json.loads(KEPT.read_text(encoding="utf-8")) if KEPT.exists() else {}


def peers_figures(name: str) -> list[dict[str, float]]:
    labels = [f"{name}, {TASKS[name].steps} steps, seed {seed}" for seed in range(1, TASKS[name].seeds + 1)]
    for seed, label in enumerate(labels, 1):
        if label not in kept():
            from stable_baselines3 import __version__

            figures = theirs(name, seed) | {"version": __version__}
            with FileLock(KEPT.with_suffix(".lock")):  # tasks may be measured side by side
                KEPT.write_text(
                    json.dumps(dict(sorted((kept() | {label: figures}).items())), indent=1) + "\n"
                )
    return [kept()[label] for label in labels]


def main(names: list[str], peer_only: bool) -> None:
    for name in names:
        task, peer = TASKS[name], peers_figures(name)
        if peer_only:
            continue
        own = [ours(name, seed) for seed in range(1, task.seeds + 1)]
        figure = "success" if task.suite == "metaworld" else "return"
        floor = 0.0 if figure == "success" else own[0]["floor"]
        print(f"{name}: {figure} after {task.steps:,} steps; the floor is {floor:.4g}")
        gains = []
        for learner, runs in (("mask_ppo", own), ("Stable-Baselines3", peer)):
            values = [run[figure] for run in runs]
            gains.append(mean(values) - floor)
            print(
                f"  {learner}: {mean(values):.4g} ± {stdev(values):.3g}", [round(each, 2) for each in values]
            )
        verdict = "met" if gains[0] >= task.target * gains[1] else "MISSED"
        share = f"{gains[0] / gains[1]:.0%}" if gains[1] else "all"
        print(f"  mask_ppo has {share} of its gain (target {task.target:.0%}: {verdict})", flush=True)


if __name__ == "__main__":
    main([each for each in sys.argv[1:] if each != "--peer-only"] or list(TASKS), "--peer-only" in sys.argv)
