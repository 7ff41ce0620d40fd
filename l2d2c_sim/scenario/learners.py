"""The settings that several learners share. Each learner's own are its inner `Settings`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.fields import (
    AnyCase,
    Count,
    Number,
    Positive,
    Probability,
    Section,
    Seed32,
    snake_case,
)
from l2d2c_sim.scenario.names import LEARNER
from l2d2c_sim.scenario.plugins import Plugins


class LearnerShape(Section):
    """What fixes the steps of an iteration and the size of a mask, for stand-ins too."""

    kind: str = LEARNER.default
    rollout: Annotated[Count, Field(le=100_000)] = 320
    envs: Annotated[Count, Field(le=1024)] = 4
    hidden: Annotated[list[Annotated[Count, Field(le=4096)]], Field(min_length=1, max_length=8)] = [200] * 3

    @property
    def steps_per_iteration(self) -> int:
        return self.rollout * self.envs


class PPOSettings(LearnerShape):
    """Of every learner that trains by PPO."""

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
    """All that shapes how a mask is learnt, which is what a surrogate's fit is bound to."""

    new_mask: Annotated[Literal["random", "linear_combination", "balanced"], BeforeValidator(snake_case)] = (
        "random"
    )


class MaskPPOSettings(MaskSettings):
    """The same, and how the work is done."""

    engine: Annotated[Literal["auto", "fused", "triton", "torch"], AnyCase] = "auto"
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"  # a run saves the one that it used
    batch: Annotated[Count, Field(le=4096)] | None = None

    @model_validator(mode="after")
    def _fused_takes_no_batch(self) -> Self:
        if self.batch and self.engine == "fused":
            raise BadSetting("batch", "only the triton engine trains jobs in batches. Write engine: auto.")
        return self


LEARNERS = Plugins(LearnerShape, LEARNER)
