"""The learner's defaults for Gymnasium tasks, by their spaces. docs/learner.md says how they were chosen."""

from typing import Any

from l2d2c_sim.learning.backbone import Spaces, convolutions
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.suite import make_suite

_COMMON = {
    "mask": "continuous",
    "hidden": [64, 64],
    "activation": "tanh",
    "critic": "separate",
    "optimiser": "adam",
    "learning_rate": 3e-4,
    "envs": 8,
    "rollout": 256,
    "epochs": 10,
    "minibatches": 16,
    "clip": 0.2,
    "gae_lambda": 0.95,
    "value_target": "gae",
    "entropy": 0.0,
    "gradient_clip": 0.5,
}
_CONTINUOUS = {"deviation": "free"}
_DISCRETE = {"learning_rate": 1e-3, "rollout": 128, "minibatches": 8}
_PICTURES = {
    "network": "conv",
    "hidden": [128],
    "activation": "relu",
    "critic": "shared",
    "entropy": 0.01,
    "epochs": 4,
}
# A user's module has its own layers and activations.
_OWN_MODULE = {"hidden": [], "activation": "relu"}


def _names_a_kernel(settings: Any) -> bool:
    return getattr(settings, "engine", None) in ("fused", "triton")


def is_papers_for_bits(scenario: Scenario) -> bool:
    """Whether the encoding alone chooses the learner. With `mask` written, every encoding gets the same."""
    settings = scenario.learner
    is_chosen = "mask" in settings.model_fields_set or _names_a_kernel(settings)
    return scenario.mask_encoding == "bits" and not is_chosen


def recipe_for(scenario: Scenario) -> dict[str, Any]:
    """There is none for a scenario that asks for what only the paper's learner has."""
    settings: Any = scenario.learner
    if _names_a_kernel(settings) or is_papers_for_bits(scenario):
        return {}
    spaces = Spaces.of(make_suite(scenario.tasks))
    network = settings.network if "network" in settings.model_fields_set else None
    recipe = _COMMON | (_DISCRETE | {"optimistic": spaces.has_constant} if spaces.choices else _CONTINUOUS)
    if scenario.tasks.suite == "metaworld":
        recipe["learning_rate"] = 1e-3
    if spaces.picture and network != "mlp":
        recipe |= _PICTURES
        if spaces.choices and len(convolutions(*spaces.picture[1:])) == 1:
            recipe["learning_rate"] = 3e-3
    if ":" in settings.network:
        recipe |= _OWN_MODULE
    # A subclass's `Settings` may have defaults of its own.
    own, papers = type(settings).model_fields, PPOSettings.model_fields
    return recipe | {key: own[key].default for key in recipe if own[key].default != papers[key].default}
