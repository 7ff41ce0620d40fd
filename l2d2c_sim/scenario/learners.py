"""Settings of the learners."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.bundled import BUNDLED_FIT
from l2d2c_sim.scenario.fields import (
    AnyCase,
    Count,
    Number,
    Positive,
    Probability,
    Section,
    Seed32,
    Whole,
    snake_case,
)
from l2d2c_sim.scenario.kinds import Kinds


class LearnerShape(Section):
    """What fixes the steps of an iteration and the size of a mask, for stand-ins too."""

    kind: str
    rollout: Annotated[Count, Field(le=100_000)] = 320
    envs: Annotated[Count, Field(le=1024)] = 4
    hidden: Annotated[list[Annotated[Count, Field(le=4096)]], Field(min_length=1, max_length=8)] = [200] * 3

    @property
    def steps_per_iteration(self) -> int:
        return self.rollout * self.envs


class PPOSettings(LearnerShape):
    epochs: Annotated[Count, Field(le=1000)] = 1
    minibatches: Count = 64
    learning_rate: Positive = 1.5e-4
    entropy: Number = 1.5e-4
    clip: Positive = 0.1
    value_weight: Number = 0.5
    gradient_clip: Positive = 5.0
    discount: Probability = 0.99
    gae_lambda: Probability = 0.99
    backbone_seed: Seed32 = 9157


class MaskSettings(PPOSettings):
    new_mask: Annotated[Literal["random", "linear_combination"], BeforeValidator(snake_case)] = "random"


class MaskPPOSettings(MaskSettings):
    kind: Literal["mask_ppo"] = "mask_ppo"
    engine: Annotated[Literal["auto", "fused", "torch"], AnyCase] = "auto"
    batch: Annotated[Count, Field(le=4096)] | None = None

    @model_validator(mode="after")
    def _only_torch_batches(self) -> Self:
        if self.batch and self.engine != "torch":
            raise BadSetting("batch", "only the torch engine trains jobs in batches. Write engine: torch.")
        return self


class SurrogateSettings(MaskSettings):
    kind: Literal["surrogate"] = "surrogate"
    fit: Path = BUNDLED_FIT


class BaselineSettings(PPOSettings):
    """Of the learners that train the network's weights."""


class PlainPPOSettings(BaselineSettings):
    kind: Literal["ppo"] = "ppo"


class EWCSettings(BaselineSettings):
    kind: Literal["ppo_ewc"] = "ppo_ewc"
    heads: Annotated[Literal["single", "multi"], AnyCase] = "single"
    coefficient: Number = 100.0
    decay: Probability = 0.5


UpdateShare = Annotated[Probability, Field(gt=0, lt=1)]


class DDPPOSettings(BaselineSettings):
    kind: Literal["dd_ppo"] = "dd_ppo"
    update_share: UpdateShare = 0.25


class ImpalaSettings(BaselineSettings):
    kind: Literal["impala"] = "impala"
    update_share: UpdateShare = 0.25


class ScriptedSettings(LearnerShape):
    kind: Literal["scripted"] = "scripted"
    script: dict[Whole, dict[Whole, Annotated[list[float], Field(min_length=1)]]] = {}


LEARNERS = Kinds(
    "kind",
    MaskPPOSettings,
    SurrogateSettings,
    ScriptedSettings,
    PlainPPOSettings,
    EWCSettings,
    DDPPOSettings,
    ImpalaSettings,
)
