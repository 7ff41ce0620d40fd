"""Settings of the task suites."""

import json
from collections.abc import Sequence
from hashlib import blake2b
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_serializer, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.code import Code
from l2d2c_sim.scenario.fields import (
    MAX_TASKS,
    AnyCase,
    Count,
    Ids,
    OneOrMany,
    Positive,
    Probability,
    Return,
    Section,
    Seed32,
    lower_case,
    snake_case,
)
from l2d2c_sim.scenario.kinds import Kinds

IMAGE_SIDE = 12
MAX_ENVIRONMENTS = 4096
MAX_INPUTS = 10**8
# The sequence of Continual World (Wołczyk et al., 2021).
CW10 = (
    "hammer-v3", "push-wall-v3", "faucet-close-v3", "push-back-v3", "stick-pull-v3",
    "handle-press-side-v3", "push-v3", "shelf-place-v3", "window-close-v3", "peg-unplug-side-v3",
)  # fmt: skip

Depth = Annotated[Count, Field(le=12)]
SeedOrRandom = Annotated[Seed32 | Literal["random"], AnyCase]
Images = Literal["by_state", "by_node"]


class Goal(NamedTuple):
    """What sets one CT-graph task apart from the others."""

    image_seed: int
    depth: int
    leaf: int


def _usual_images(depth: Any) -> Images:
    return "by_node" if isinstance(depth, list | tuple) else "by_state"


class CTGraphTasks(Section):
    """CT-graphs, numbered by image seed, then depth, then leaf."""

    suite: Literal["ctgraph"] = "ctgraph"
    depth: Depth | Annotated[list[Depth], Field(min_length=1)] = 2
    branching: Annotated[Count, Field(ge=2, le=64)] = 2
    wait_probability: Annotated[Probability, Field(le=0.999)] = 0.0
    image_seeds: Annotated[list[Seed32], Field(min_length=1), OneOrMany] | None = None
    count: Annotated[Count, Field(le=MAX_TASKS)] | None = None
    images: Annotated[Images, AnyCase] | None = None
    paths: dict[Seed32, Ids] | None = None
    leaves: Count | None = None  # only so many of each depth's first leaves are tasks

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("image_seeds") is None and given.get("count") is None:
            given = given | {"image_seeds": [1, 2, 3, 4]}
        # Equal tasks have equal settings, which is how live agents and fits compare them.
        if lower_case(given.get("images")) == _usual_images(given.get("depth")):
            given = given | {"images": None}
        return given | {"paths": None} if given.get("paths") == {} else given

    @property
    def depths(self) -> list[int]:
        return self.depth if isinstance(self.depth, list) else [self.depth]

    @property
    def image_rule(self) -> Images:
        return self.images or _usual_images(self.depth)

    @property
    def total(self) -> int:
        if self.count:
            return self.count
        along_paths = len(self.paths or ())
        return (len(self.image_seeds or ()) - along_paths) * self._leaves + along_paths * len(self.depths)

    @property
    def observation_size(self) -> int:
        return IMAGE_SIDE**2

    @property
    def actions(self) -> int:
        return self.branching + 1

    @property
    def _leaves(self) -> int:
        return sum(map(self._leaves_at, self.depths))

    def _leaves_at(self, depth: int) -> int:
        every: int = self.branching**depth
        return min(every, self.leaves or every)

    def goal_of(self, task: int) -> Goal:
        if not 0 <= task < self.total:
            raise ValueError(f"The tasks are 0 to {self.total - 1}, not {task}.")
        image_seed, place = self._seed_and_place(task)
        if path := (self.paths or {}).get(image_seed):
            depth = self.depths[place]
            leaf = sum(turn * self.branching ** (depth - 1 - at) for at, turn in enumerate(path[:depth]))
            return Goal(image_seed, depth, leaf)
        for depth in self.depths:
            if place < self._leaves_at(depth):
                break
            place -= self._leaves_at(depth)
        return Goal(image_seed, depth, place)

    def _seed_and_place(self, task: int) -> tuple[int, int]:
        """Give the task's image seed, and its number among that seed's tasks."""
        seeds, leaves = self.image_seeds or range(1, MAX_TASKS + 1), self._leaves
        if not self.paths:
            return seeds[task // leaves], task % leaves
        for seed in seeds:
            own = len(self.depths) if seed in self.paths else leaves
            if task < own:
                break
            task -= own
        return seed, task


class InputScaling(Section):
    """The next `count` numbers of the flat observation become (number − `centre`) / `spread`."""

    centre: Return = 0.0
    spread: Positive = 1.0
    count: Annotated[Count, Field(le=MAX_INPUTS)] = 1


class Scaling(Section):
    """How the network sees one task. What is not stated is measured before the run."""

    inputs: Annotated[list[InputScaling], Field(min_length=1)] | None = None
    # Far from the centre an input is `cut` off, or grows ever more slowly. Measured inputs have `soft` tails.
    tails: Annotated[Literal["cut", "soft"], AnyCase] | None = None
    reward: Positive | None = None  # rewards are divided by this for learning
    # Under random actions, for each step. Together they give the value from which the value head counts.
    mean_reward: Return | None = None
    termination: Probability | None = None

    @model_serializer(mode="wrap")
    def _only_what_is_stated(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}


def _spelt_out(given: Any) -> Any:
    listed = [given] if isinstance(given, str | dict) else given
    if not isinstance(listed, list):
        return given
    return [{"id": each} if isinstance(each, str) else each for each in listed]


class Wrapper(Section):
    """A class or function that is called with the environment and the `kwargs`, and gives another."""

    id: Code
    kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def _names_code(self) -> "Wrapper":
        if ":" not in self.id:
            name = self.id.rpartition(".")[2] or "ClipAction"
            raise BadSetting("id", f"write module:Class, such as gymnasium.wrappers:{name}.")
        return self


class Environment(Section):
    """One task. `floor` and `best` are its returns under random actions and under the best policy."""

    id: Annotated[Code, Field(min_length=1)]  # a Gymnasium id, `module:factory` or `file.py:factory`
    kwargs: dict[str, JsonValue] = {}
    wrappers: Annotated[list[Wrapper], BeforeValidator(_spelt_out)] = []  # the first is the innermost
    floor: Return | None = None
    best: Return | None = None
    scaling: Scaling | None = None
    # The floor and the parts of the scaling that were measured and not stated, each with its checksum.
    measured: dict[str, str] | None = None

    @model_validator(mode="after")
    def _best_above_floor(self) -> "Environment":
        if self.floor is not None and self.best is not None and self.best <= self.floor:
            raise BadSetting("best", f"{self.best:g} must be above the floor, {self.floor:g}.")
        return self

    @model_serializer(mode="wrap")
    def _only_what_is_stated(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None and value != []}


class GridEnvironment(Environment):
    """One task of MiniGrid, which may have a layout of its own."""

    layout_seed: SeedOrRandom | None = None


def checksum_of(value: Any) -> str:
    """It goes by the value as a file holds it, since an editor may write 8.0 as 8."""
    plain = json.loads(json.dumps(value, default=str), parse_int=float)
    return blake2b(json.dumps(plain, sort_keys=True).encode(), digest_size=4).hexdigest()


def without_measured(env: Any) -> Any:
    """An environment as it is written, less what a run measured. A value that was edited since is stated."""
    if not isinstance(env, dict) or not isinstance(marks := env.get("measured"), dict):
        return env

    def stated(section: dict[Any, Any]) -> dict[Any, Any]:
        kept = ((key, value) for key, value in section.items() if key != "measured")
        return {key: value for key, value in kept if key not in marks or marks[key] != checksum_of(value)}

    scaling = env.get("scaling")
    return stated(env) | ({"scaling": stated(scaling) or None} if isinstance(scaling, dict) else {})


_Entry = TypeVar("_Entry")
Listed = Annotated[
    list[_Entry], Field(min_length=1, max_length=MAX_ENVIRONMENTS), BeforeValidator(_spelt_out)
]


def _refuse_scaling(envs: Sequence[Environment], problem: str) -> None:
    for task, env in enumerate(envs):
        if env.scaling:
            raise BadSetting(f"envs.{task}.scaling", problem)


class ListedTasks(Section):
    """A suite that lists one environment for each task."""

    suite: str
    envs: Listed[Environment]

    @property
    def total(self) -> int:
        return len(self.envs)

    def recipe(self, task: int) -> str:
        """Tasks that are the same environment have the same recipe."""
        own = self.envs[task].model_dump_json(exclude={"floor", "best", "scaling", "measured"})
        return self.model_dump_json(exclude={"envs", "scale"}) + own

    def distinct(self) -> dict[str, int]:
        """Give the first task of each recipe."""
        firsts: dict[str, int] = {}
        for task in range(self.total):
            firsts.setdefault(self.recipe(task), task)
        return firsts


class GymnasiumTasks(ListedTasks):
    """Any Gymnasium environments. These, and those of its subclasses, have units of their own."""

    suite: str = "gymnasium"
    scale: bool | Literal["per_task"] = True  # true gives the inputs of all tasks one scaling

    @field_validator("scale", mode="wrap")
    @classmethod
    def _known_scale(cls, given: Any, validate: Any) -> Any:
        try:
            return validate(snake_case(given))
        except ValueError:
            raise ValueError(f"write true, per_task or false, not {given}.") from None

    @model_validator(mode="after")
    def _scaling_is_used(self) -> "GymnasiumTasks":
        if not self.scale:
            _refuse_scaling(self.envs, "it has no effect with `scale: false`. Remove one of the two.")
        return self


class MetaWorldTasks(GymnasiumTasks):
    """Tasks of the `metaworld` package, such as window-close-v3. CW10 stands for ten of them."""

    suite: str = "metaworld"
    goal_seed: SeedOrRandom = "random"

    @field_validator("envs", mode="before")
    @classmethod
    def _with_sequences(cls, given: Any) -> Any:
        listed = [given] if isinstance(given, str) else given
        if not isinstance(listed, list):
            return given
        return [task for each in listed for task in (CW10 if lower_case(each) == "cw10" else [each])]


class MinAtarTasks(GymnasiumTasks):
    """Games of the `minatar` package, such as breakout."""

    suite: str = "minatar"


class EnvPoolTasks(GymnasiumTasks):
    """Environments of the `envpool` package, such as Hopper-v5."""

    suite: str = "envpool"


class MiniGridTasks(ListedTasks):
    """Environments of the `minigrid` package, as the paper sets them up."""

    suite: str = "minigrid"
    envs: Listed[GridEnvironment] = Field(  # type: ignore[assignment]
        [f"MiniGrid-SimpleCrossingS9N{n}-v0" for n in (1, 2, 3)], validate_default=True
    )
    layout_seed: SeedOrRandom = 860
    actions: Annotated[Count, Field(ge=3, le=7)] | None = None  # by default, as many as the tasks need

    def layout_of(self, task: int) -> int | None:
        """Give the seed of every episode's layout, or None if each episode has a new one."""
        own = self.envs[task].layout_seed
        seed = self.layout_seed if own is None else own
        return None if seed == "random" else seed

    @model_validator(mode="after")
    def _is_not_scaled(self) -> "MiniGridTasks":
        _refuse_scaling(self.envs, "MiniGrid keeps the paper's inputs and rewards. Remove it.")
        return self


TaskSettings = CTGraphTasks | MiniGridTasks | GymnasiumTasks
SUITES = Kinds(
    "suite", CTGraphTasks, MiniGridTasks, GymnasiumTasks, MetaWorldTasks, MinAtarTasks, EnvPoolTasks
)
