"""Settings of the tasks and the learners."""

from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.bundled import BUNDLED_FIT
from l2d2c_sim.scenario.fields import (
    MAX_TASKS,
    AnyCase,
    Count,
    Number,
    OneOrMany,
    Positive,
    Probability,
    Section,
    Whole,
    snake_case,
)
from l2d2c_sim.scenario.kinds import Kinds

IMAGE_SIDE = 12
MAX_ENVIRONMENTS = 4096
Seed32 = Annotated[Whole, Field(lt=2**32)]


class CTGraphTasks(Section):
    suite: Literal["ctgraph"] = "ctgraph"
    depth: Annotated[Count, Field(le=12)] = 2
    branching: Annotated[Count, Field(ge=2, le=64)] = 2
    wait_probability: Annotated[Probability, Field(le=0.999)] = 0.0
    image_seeds: Annotated[list[Seed32], Field(min_length=1), OneOrMany] | None = None
    count: Annotated[Count, Field(le=MAX_TASKS)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_images(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("image_seeds") is None and given.get("count") is None:
            return given | {"image_seeds": [1, 2, 3, 4]}
        return given

    @property
    def leaves(self) -> int:
        return self.branching**self.depth

    @property
    def total(self) -> int:
        return self.count or len(self.image_seeds or ()) * self.leaves

    @property
    def observation_size(self) -> int:
        return IMAGE_SIDE**2

    @property
    def actions(self) -> int:
        return self.branching + 1

    @property
    def lowest_return(self) -> float:
        return 0.0

    def image_seed_and_leaf(self, task: int) -> tuple[int, int]:
        index, leaf = divmod(task, self.leaves)
        return (self.image_seeds[index] if self.image_seeds else index + 1), leaf


class Environment(Section):
    id: Annotated[str, Field(min_length=1)]  # a Gymnasium id, `module:factory` or `file.py:factory`
    kwargs: dict[str, JsonValue] = {}


def _spelt_out(given: Any) -> Any:
    listed = [given] if isinstance(given, str | dict) else given
    if not isinstance(listed, list):
        return given
    return [{"id": each.strip()} if isinstance(each, str) else each for each in listed]


Environments = Annotated[
    list[Environment], Field(min_length=1, max_length=MAX_ENVIRONMENTS), BeforeValidator(_spelt_out)
]


class GymnasiumTasks(Section):
    suite: Literal["gymnasium"] = "gymnasium"
    envs: Environments

    @property
    def total(self) -> int:
        return len(self.envs)

    @property
    def lowest_return(self) -> float:
        return -inf


class MiniGridTasks(Section):
    suite: Literal["minigrid"] = "minigrid"
    envs: Environments = Field(
        [f"MiniGrid-SimpleCrossingS9N{n}-v0" for n in (1, 2, 3)], validate_default=True
    )
    layout_seed: Annotated[Seed32 | Literal["random"], AnyCase] = 860
    actions: Annotated[Count, Field(ge=3, le=7)] = 3

    @property
    def total(self) -> int:
        return len(self.envs)

    @property
    def lowest_return(self) -> float:
        return 0.0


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
TaskSettings = CTGraphTasks | MiniGridTasks | GymnasiumTasks
SUITES = Kinds("suite", CTGraphTasks, MiniGridTasks, GymnasiumTasks)
