"""Other PPO libraries, set up with the shapes of one of our scenarios. They train weights, not masks.

Each function gives another, which trains for about so many iterations and returns the steps that it took.
"""

import os
from collections.abc import Callable
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from l2d2c_sim.learning.ppo.batch import RMS_DECAY, RMS_EPSILON

Practice = Callable[[int], int]
MakeEnv = Callable[[], gymnasium.Env]

torch.set_num_threads(1)


class SharedBody(BaseFeaturesExtractor):
    """One body under both heads. With `net_arch`, each head would get its own, at twice the cost."""

    def __init__(self, space: gymnasium.spaces.Box, hidden: list[int], conv: bool) -> None:
        super().__init__(space, hidden[-1])
        self.conv, features, layers = conv, gymnasium.spaces.flatdim(space), []
        if conv:  # as `learner.network: conv` is for a small picture
            height, width, channels = space.shape
            features, layers = 16 * (height - 2) * (width - 2), [nn.Conv2d(channels, 16, 3), nn.ReLU()]
        self.body = nn.Sequential(*layers, nn.Flatten(), *create_mlp(features, -1, hidden, with_bias=conv))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.body(observations.permute(0, 3, 1, 2) if self.conv else observations)


def shared_network(hidden: list[int], conv: bool) -> dict[str, Any]:
    """Stable-Baselines3's `policy_kwargs`."""
    body = {
        "features_extractor_class": SharedBody,
        "features_extractor_kwargs": {"hidden": hidden, "conv": conv},
    }
    return body | {"net_arch": [], "normalize_images": False}


def _shapes(settings: Any) -> dict[str, Any]:
    return {
        "n_steps": settings.rollout,
        "batch_size": settings.steps_per_iteration // settings.minibatches,
        "n_epochs": settings.epochs,
        "learning_rate": settings.learning_rate,
        "gamma": settings.discount,
        "gae_lambda": settings.gae_lambda,
        "clip_range": settings.clip,
        "ent_coef": settings.entropy,
        "vf_coef": settings.value_weight,
        "max_grad_norm": settings.gradient_clip,
    }


def _learning(model: Any, settings: Any) -> Practice:
    def practise(iterations: int) -> int:
        before = model.num_timesteps
        model.learn(iterations * settings.steps_per_iteration, reset_num_timesteps=False)
        return model.num_timesteps - before

    return practise


def stable_baselines(make_env: MakeEnv, settings: Any) -> Practice:
    network: dict[str, Any] = {"net_arch": list(settings.hidden)}
    if settings.critic == "shared":
        network = shared_network(settings.hidden, settings.network == "conv")
    if settings.optimiser == "rmsprop":
        rmsprop = {"alpha": RMS_DECAY, "eps": RMS_EPSILON}
        network |= {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": rmsprop, "ortho_init": False}
    envs = DummyVecEnv([make_env] * settings.envs)
    model = PPO(ActorCriticPolicy, envs, policy_kwargs=network, device="cpu", seed=1, **_shapes(settings))
    return _learning(model, settings)


def stable_baselines_defaults(make_env: MakeEnv, settings: Any) -> Practice:
    return _learning(PPO("MlpPolicy", make_env(), device="cpu", seed=1), settings)


def sbx(make_env: MakeEnv, settings: Any) -> Practice:
    from sbx import PPO as JaxPPO

    envs, network = DummyVecEnv([make_env] * settings.envs), {"net_arch": list(settings.hidden)}
    return _learning(JaxPPO("MlpPolicy", envs, policy_kwargs=network, seed=1, **_shapes(settings)), settings)


def rltools(make_env: MakeEnv, settings: Any) -> Practice:
    """It compiles C++ for the shapes when it is made. Beside PyTorch it must use OpenBLAS, not MKL."""
    os.environ.update(RL_TOOLS_DISABLE_MKL="1", OPENBLAS_NUM_THREADS="1")
    from rltools import PPO as CompiledPPO

    layers = {"HIDDEN_DIM": settings.hidden[0], "NUM_LAYERS": len(settings.hidden) + 1}
    layers["ACTIVATION_FUNCTION"] = "FAST_TANH"
    state = CompiledPPO(
        make_env,
        enable_evaluation=False,
        N_ENVIRONMENTS=settings.envs,
        ON_POLICY_RUNNER_STEPS_PER_ENV=settings.rollout,
        BATCH_SIZE=settings.steps_per_iteration // settings.minibatches,
        N_EPOCHS=settings.epochs,
        OPTIMIZER_ALPHA=settings.learning_rate,
        STEP_LIMIT=10**6,
        **{f"{part}_{key}": value for part in ("ACTOR", "CRITIC") for key, value in layers.items()},
    ).State(1)

    def practise(iterations: int) -> int:
        for _ in range(iterations):
            state.step()
        return iterations * settings.steps_per_iteration

    return practise


def minigrid(name: str) -> MakeEnv:
    """The original package, with the picture that EnvPool's version shows."""
    from minigrid.wrappers import ImgObsWrapper

    return lambda: ImgObsWrapper(gymnasium.make(name))
