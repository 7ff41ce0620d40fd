"""Times an iteration of each engine against Stable-Baselines3's PPO, in one process and on one core.

    pip install -e '.[benchmark]'
    python tests/benchmarks/learner_speed.py

All use the same task, layer sizes, rollout, minibatches and epochs, and learn from scratch. They take turns,
so that a change in the machine's speed meets them all. The exit code is 1 if the fused engine misses
`--target`.
"""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable
from statistics import median

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import DummyVecEnv

from l2d2c_sim.core.jobs import Job
from l2d2c_sim.core.masks import Handle, Mask
from l2d2c_sim.learning.compiled import LANES
from l2d2c_sim.learning.engine import RMS_DECAY, RMS_EPSILON
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.learning.sizes import layer_shapes, score_count
from l2d2c_sim.scenario.learning import CTGraphTasks, MaskPPOSettings
from l2d2c_sim.tasks.suite import CTGraphSuite

SETTINGS, TASKS = MaskPPOSettings(), CTGraphTasks()
BASELINE = "Stable-Baselines3"

Practice = Callable[[int, int], None]  # trains a task from scratch for some iterations


class SharedBody(BaseFeaturesExtractor):
    """One body under both heads. With `net_arch`, each head would get its own, at twice the cost."""

    def __init__(self, observation_space) -> None:
        super().__init__(observation_space, SETTINGS.hidden[-1])
        layers = create_mlp(TASKS.observation_size, -1, SETTINGS.hidden, with_bias=False)
        self.body = torch.nn.Sequential(torch.nn.Flatten(), *layers)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.body(observations)


def stable_baselines(task: int, iterations: int) -> None:
    suite = CTGraphSuite(TASKS)
    model = PPO(
        ActorCriticPolicy,
        DummyVecEnv([lambda: suite.environment(task)] * SETTINGS.envs),
        n_steps=SETTINGS.rollout,
        batch_size=SETTINGS.steps_per_iteration // SETTINGS.minibatches,
        n_epochs=SETTINGS.epochs,
        learning_rate=SETTINGS.learning_rate,
        gamma=SETTINGS.discount,
        gae_lambda=SETTINGS.gae_lambda,
        clip_range=SETTINGS.clip,
        ent_coef=SETTINGS.entropy,
        vf_coef=SETTINGS.value_weight,
        max_grad_norm=SETTINGS.gradient_clip,
        policy_kwargs={
            "features_extractor_class": SharedBody,
            "net_arch": [],
            "ortho_init": False,
            "optimizer_class": torch.optim.RMSprop,
            "optimizer_kwargs": {"alpha": RMS_DECAY, "eps": RMS_EPSILON},
        },
        device="cpu",
        seed=task,
    )
    weights = sum(each.numel() for each in model.policy.parameters() if each.ndim == 2)
    assert weights == score_count(layer_shapes(TASKS, SETTINGS.hidden))
    model.learn(iterations * SETTINGS.steps_per_iteration)


def ours(engine: str) -> Practice:
    learner = MaskPPO(SETTINGS.model_copy(update={"engine": engine}), TASKS, "cpu")

    def practise(task: int, iterations: int) -> None:
        mask = state = None
        for number in range(iterations):
            seed = (task + 1) * iterations + number
            job = Job(agent=0, number=number, task=task, mask=mask, state=state, seed=seed, mask_seed=task)
            (outcome,) = learner.train([job])
            mask, state = Mask(Handle(0, number), outcome.performance, outcome.payload), outcome.state

    return practise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each, on a new task every time")
    parser.add_argument("--iterations", type=int, default=20, help="iterations in a turn")
    parser.add_argument("--target", type=float, default=60, help="times as fast as the baseline")
    options = parser.parse_args()

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    contenders = {BASELINE: stable_baselines, "torch": ours("torch"), "fused": ours("fused")}
    for practise in contenders.values():
        practise(0, 1)  # compiling and lazy imports

    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(options.rounds):
        for name, practise in contenders.items():
            began = time.process_time()
            practise(turn % TASKS.total, options.iterations)
            seconds[name].append((time.process_time() - began) / options.iterations)

    print(f"{platform.machine()}, {LANES} lanes, torch {torch.__version__}; CPU time of one iteration")
    speedups = {name: median(seconds[BASELINE]) / median(times) for name, times in seconds.items()}
    for name, times in seconds.items():
        spread = f"({min(times) * 1e3:.1f} to {max(times) * 1e3:.1f})"
        print(f"{name:18} {median(times) * 1e3:7.1f} ms {spread:20} {speedups[name]:6.1f}×")
    return int(speedups["fused"] < options.target)


if __name__ == "__main__":
    sys.exit(main())
