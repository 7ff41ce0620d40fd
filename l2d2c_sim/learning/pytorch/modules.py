"""A user's own module as the body of a backbone."""

from threading import Lock
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.func import functional_call, vmap

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.imports import import_named
from l2d2c_sim.scenario.plugins import label

_PREFIX = "body."
_TRIAL_ROWS = 5
# PyTorch draws from one generator for the whole process.
_DRAWING = Lock()


class OwnModule:
    """The module as drawn from the seed, frozen. Its weights of two or more dimensions are masked."""

    def __init__(self, reference: str, shape: tuple[int, ...], seed: int, device: str = "cpu") -> None:
        try:
            with _DRAWING, torch.random.fork_rng(devices=[]), torch.no_grad():
                module, features = _drawn(reference, shape, seed)
                if not _are_alike(module, _drawn(reference, shape, seed)[0], shape):
                    raise BadInput(
                        "it gives another module each time, so a mask would act differently wherever it is "
                        "used. Draw its random numbers with torch, which learner.backbone_seed seeds."
                    )
        except Exception as error:
            cause = (
                error if isinstance(error, BadInput) else f"it failed with {type(error).__name__}: {error}"
            )
            raise BadSetting("learner.network", f"{label(reference)}: {cause}") from error
        self._module, self.features = module.requires_grad_(False).to(device), features
        parameters = module.named_parameters()
        self.shapes = {_PREFIX + name: tuple(each.shape) for name, each in parameters if each.ndim >= 2}
        self._calling = Lock()  # a call swaps the module's weights

    def __call__(self, weights: list[Tensor], observations: Tensor) -> Tensor:
        """All have a stack's jobs along their first axis. The weights are in the order of `shapes`."""
        with self._calling:
            if len(observations) == 1:  # not every operation can be stacked
                return self._alone([each[0] for each in weights], observations[0])[None]
            try:
                features: Tensor = vmap(self._alone)(weights, observations)
            except RuntimeError as error:
                cause = str(error).partition("\n")[0].rstrip(".")
                problem = f"PyTorch cannot run copies of your network as one stack ({cause}). Write 1."
                raise BadSetting("learner.batch", problem) from error
            return features

    def _alone(self, weights: list[Tensor], observations: Tensor) -> Tensor:
        named = {name.removeprefix(_PREFIX): each for name, each in zip(self.shapes, weights, strict=True)}
        features: Tensor = functional_call(self._module, named, (observations,))
        return features


def _drawn(reference: str, shape: tuple[int, ...], seed: int) -> tuple[nn.Module, int]:
    """A new module, and the number of its features."""
    torch.default_generator.manual_seed(seed)
    module = import_named(reference)(Box(-np.inf, np.inf, shape, np.float32))
    return module, _features_of(module, shape)


def _are_alike(one: nn.Module, other: nn.Module, shape: tuple[int, ...]) -> bool:
    """Whether they act alike under one mask, which replaces their weights."""
    weights: dict[str, Tensor] = {name: each for name, each in one.named_parameters() if each.ndim >= 2}
    return torch.equal(one(_trial_rows(shape)), functional_call(other, weights, (_trial_rows(shape),)))


def _trial_rows(shape: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal((_TRIAL_ROWS, *shape), np.float32))


def _features_of(module: Any, shape: tuple[int, ...]) -> int:
    """Tries the module. A policy must depend on nothing but its mask and one observation."""
    if not isinstance(module, nn.Module):
        raise BadInput(f"it must return a torch.nn.Module, not {type(module).__name__}.")
    for layer in module.modules():
        kind = type(layer).__name__
        if getattr(layer, "track_running_stats", False):
            raise BadInput(f"{kind} keeps running statistics, which a mask cannot carry. Use LayerNorm.")
        if "Dropout" in kind and getattr(layer, "p", True):
            raise BadInput(f"{kind} would make the policy random beyond its actions. Leave it out.")
    rows = _trial_rows(shape)
    features = module.train()(rows.clone())
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != _TRIAL_ROWS:
        given = tuple(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise BadInput(
            f"observations of shape {tuple(rows.shape)} gave {given}, and must give one row of features "
            "each. End it with torch.nn.Flatten()."
        )
    if features.dtype != torch.float32:
        raise BadInput(f"its features are {features.dtype}, and must be float32.")
    if not torch.equal(module(rows.clone()), features):
        raise BadInput("the same observations gave other features. Leave out dropout and any running state.")
    if not torch.equal(module(torch.cat([rows[:1], -2 * rows[1:]]))[0], features[0]):
        raise BadInput("an observation's features depend on the others in its batch. Use LayerNorm.")
    return features.shape[1]
