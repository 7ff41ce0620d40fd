"""Settings of the task suites."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, model_serializer, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.fields import (
    MAX_TASKS,
    AnyCase,
    Count,
    OneOrMany,
    Probability,
    Return,
    Section,
    Seed32,
)
from l2d2c_sim.scenario.kinds import Kinds

IMAGE_SIDE = 12
MAX_ENVIRONMENTS = 4096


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

    def image_seed_and_leaf(self, task: int) -> tuple[int, int]:
        index, leaf = divmod(task, self.leaves)
        return (self.image_seeds[index] if self.image_seeds else index + 1), leaf


class Environment(Section):
    """One task. `floor` and `best` are its returns under random actions and under the best policy."""

    id: Annotated[str, Field(min_length=1)]  # a Gymnasium id, `module:factory` or `file.py:factory`
    kwargs: dict[str, JsonValue] = {}
    floor: Return | None = None
    best: Return | None = None

    @model_validator(mode="after")
    def _best_above_floor(self) -> "Environment":
        if self.floor is not None and self.best is not None and self.best <= self.floor:
            raise BadSetting("best", f"{self.best:g} must be above the floor, {self.floor:g}.")
        return self

    @model_serializer(mode="wrap")
    def _only_what_is_stated(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}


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


TaskSettings = CTGraphTasks | MiniGridTasks | GymnasiumTasks
SUITES = Kinds("suite", CTGraphTasks, MiniGridTasks, GymnasiumTasks)
