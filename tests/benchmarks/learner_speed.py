"""Times an iteration of each engine against Stable-Baselines3's PPO and one in JAX, on one core.

    pip install -e '.[benchmark]'
    python tests/benchmarks/learner_speed.py

All use the same task, layer sizes, rollout, minibatches and epochs, and learn from scratch. They take turns,
so that a change in the machine's speed meets them all. A gain is the median of the turns' ratios.
"""

import os
import platform
import sys
import time
from collections.abc import Callable
from functools import partial
from operator import truediv
from statistics import median

import torch
from gymnasium.spaces import flatdim
from jax_ppo import compiled_ppo
from measuring import verdicts
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import DummyVecEnv

from l2d2c_sim.core.jobs import Handle, Job, Mask
from l2d2c_sim.learning.backbone import backbone_of
from l2d2c_sim.learning.compiled import LANES
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.learning.ppo.batch import RMS_DECAY, RMS_EPSILON
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks
from l2d2c_sim.tasks.suite import make_suite

ROUNDS, TASKS = 6, 3
BASELINE, JAX = "Stable-Baselines3", "JAX, compiled whole"
# Each with the iterations of a turn, and the fused engine's target over each peer.
SUITES = {
    "CT-graph": (MaskPPOSettings(), CTGraphTasks(), 20, {BASELINE: 90 if LANES == 16 else 65, JAX: 7}),
    "MiniGrid": (MaskPPOSettings(rollout=128, entropy=0.1), MiniGridTasks(), 20, {BASELINE: 40}),
    "CartPole": (
        MaskPPOSettings(rollout=128, entropy=0.01),
        GymnasiumTasks(envs=["CartPole-v1"] * TASKS),
        10,
        {BASELINE: 20},
    ),
}

Practice = Callable[[int, int], None]  # trains a task from scratch for some iterations


class SharedBody(BaseFeaturesExtractor):
    """One body under both heads. With `net_arch`, each head would get its own, at twice the cost."""

    def __init__(self, observation_space, hidden) -> None:
        super().__init__(observation_space, hidden[-1])
        layers = create_mlp(flatdim(observation_space), -1, hidden, with_bias=False)
        self.body = torch.nn.Sequential(torch.nn.Flatten(), *layers)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.body(observations)


def stable_baselines(settings, tasks, task: int, iterations: int) -> None:
    suite = make_suite(tasks)
    model = PPO(
        ActorCriticPolicy,
        DummyVecEnv([lambda: suite.environment(task)] * settings.envs),
        n_steps=settings.rollout,
        batch_size=settings.steps_per_iteration // settings.minibatches,
        n_epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        gamma=settings.discount,
        gae_lambda=settings.gae_lambda,
        clip_range=settings.clip,
        ent_coef=settings.entropy,
        vf_coef=settings.value_weight,
        max_grad_norm=settings.gradient_clip,
        policy_kwargs={
            "features_extractor_class": SharedBody,
            "features_extractor_kwargs": {"hidden": settings.hidden},
            "net_arch": [],
            "ortho_init": False,
            "optimizer_class": torch.optim.RMSprop,
            "optimizer_kwargs": {"alpha": RMS_DECAY, "eps": RMS_EPSILON},
        },
        device="cpu",
        seed=task,
    )
    weights = sum(each.numel() for each in model.policy.parameters() if each.ndim == 2)
    constant_input = isinstance(tasks, GymnasiumTasks)  # ours has one in place of biases
    assert weights + constant_input * settings.hidden[0] == backbone_of(tasks, settings).size
    model.learn(iterations * settings.steps_per_iteration)


def ours(settings, tasks, engine: str) -> Practice:
    learner = MaskPPO(Scenario(learner=settings.model_copy(update={"engine": engine}), tasks=tasks), "cpu")

    def practise(task: int, iterations: int) -> None:
        mask = state = None
        for number in range(iterations):
            seed = (task + 1) * iterations + number
            job = Job(agent=0, number=number, task=task, mask=mask, state=state, seed=seed, mask_seed=task)
            (outcome,) = learner.train([job])
            mask, state = Mask(Handle(0, number), outcome.performance, outcome.payload), outcome.state

    return practise


def gains(suite: str, settings, tasks, iterations: int, targets: dict[str, float]) -> list[tuple]:
    contenders = {BASELINE: partial(stable_baselines, settings, tasks)}
    if JAX in targets:
        contenders[JAX] = compiled_ppo(settings, make_suite(tasks))
    contenders |= {engine: ours(settings, tasks, engine) for engine in ("torch", "fused")}
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for task in (turn % TASKS for turn in range(ROUNDS)):
        for name, practise in contenders.items():
            practise(task, 1)  # compiling, lazy imports and the task's table
            began = time.process_time()
            practise(task, iterations)
            seconds[name].append((time.process_time() - began) / iterations)
    for name, times in seconds.items():
        print(
            f"{suite:9}{name:20} {median(times) * 1e3:7.1f} ms",
            f"({min(times) * 1e3:.1f} to {max(times) * 1e3:.1f})",
        )
    return [
        (f"{suite}: fused over {peer}", median(map(truediv, seconds[peer], seconds["fused"])), ">=", target)
        for peer, target in targets.items()
    ]


if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
torch.set_num_threads(1)
print(f"{platform.machine()}, {LANES} lanes, torch {torch.__version__}; CPU time of one iteration")
sys.exit(verdicts(*(check for name, rest in SUITES.items() for check in gains(name, *rest))))
