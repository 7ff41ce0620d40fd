"""The settings that several learners share. Each learner's own are its inner `Settings`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.code import Code
from l2d2c_sim.scenario.fields import (
    AnyCase,
    Count,
    Number,
    Positive,
    Probability,
    Section,
    Seed32,
    lower_case,
    snake_case,
)
from l2d2c_sim.scenario.names import LEARNER
from l2d2c_sim.scenario.plugins import Plugins

# This is the learner that the kernels accelerate, and the only one before release 0.3.0.
PAPERS_NETWORK: dict[str, Any] = {
    "mask": "binary",
    "network": "mlp",
    "activation": "relu",
    "critic": "shared",
    "deviation": "head",
    "optimiser": "rmsprop",
    "value_target": "discounted",
    "optimistic": False,
}
# These keys decide how a mask acts. Learners that agree on them can use each other's masks.
BACKBONE_KEYS = "hidden", "mask", "network", "activation", "critic", "deviation", "backbone_seed"


def _network(given: Any) -> Any:
    if lower_case(given) in ("mlp", "conv"):
        return lower_case(given)
    if ":" not in str(given):
        raise ValueError(f"write mlp, conv, or a function of your own as module:function, not '{given}'.")
    return given


class LearnerShape(Section):
    """What fixes the steps of an iteration and the size of a mask, for stand-ins too."""

    kind: str = LEARNER.default
    rollout: Annotated[Count, Field(le=100_000)] = 320
    envs: Annotated[Count, Field(le=1024)] = 4
    hidden: Annotated[list[Annotated[Count, Field(le=4096)]], Field(max_length=8)] = [200] * 3

    @property
    def steps_per_iteration(self) -> int:
        return self.rollout * self.envs


class PPOSettings(LearnerShape):
    """Of every learner that trains by PPO."""

    mask: Annotated[Literal["binary", "continuous"], AnyCase] = "binary"
    network: Annotated[Code, BeforeValidator(_network)] = "mlp"
    activation: Annotated[Literal["relu", "tanh"], AnyCase] = "relu"
    critic: Annotated[Literal["shared", "separate"], AnyCase] = "shared"
    deviation: Annotated[Literal["head", "free"], AnyCase] = "head"
    optimiser: Annotated[Literal["rmsprop", "adam"], AnyCase] = "rmsprop"
    epochs: Annotated[Count, Field(le=1000)] = 1
    minibatches: Count = 64
    learning_rate: Positive = 1.5e-4
    entropy: Number = 1.5e-4
    clip: Positive = 0.1
    value_weight: Number = 0.5
    gradient_clip: Positive = 5.0
    discount: Probability = 0.99
    gae_lambda: Probability = 0.99
    value_target: Annotated[Literal["discounted", "gae"], AnyCase] = "discounted"
    optimistic: bool = False
    backbone_seed: Seed32 = 9157

    @model_validator(mode="before")
    @classmethod
    def _heads_follow_a_users_module(cls, given: Any) -> Any:
        is_own = isinstance(given, dict) and ":" in str(given.get("network"))
        return {"hidden": []} | given if is_own else given

    @model_validator(mode="after")
    def _has_layers(self) -> Self:
        if not self.hidden and self.network == "mlp":
            raise BadSetting("hidden", "the network mlp needs at least one layer, such as [64].")
        if not self.hidden and self.network != "conv" and self.activation != "relu":
            raise BadSetting("activation", "it follows the layers of learner.hidden, and there are none.")
        return self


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
            raise BadSetting("batch", "the fused engine trains jobs singly. Write engine: auto.")
        return self


LEARNERS = Plugins(LearnerShape, LEARNER)


def with_other_learners(
    settings: dict[Any, Any], change: Callable[[str, dict[Any, Any]], Any]
) -> dict[Any, Any]:
    """Copy plain settings, in which the learner of each group and single agent has been through `change`.

    That gets the learner's dotted key, and its settings. What is malformed is left for validation.
    """

    def changed(key: str, holder: Any) -> Any:
        own = LEARNERS.spelt_out(holder.get("learner")) if isinstance(holder, dict) else None
        return holder | {"learner": change(key, own)} if isinstance(own, dict) else holder

    if not isinstance(agents := settings.get("agents"), dict):
        return settings
    parts = {
        part: {name: changed(f"agents.{part}.{name}.learner", each) for name, each in agents[part].items()}
        for part in ("groups", "per_agent")
        if isinstance(agents.get(part), dict)
    }
    return settings | {"agents": agents | parts}


def inherited(common: Any, own: dict[Any, Any]) -> dict[Any, Any]:
    """Give a learner all the keys of the scenario's that it accepts."""
    common = common.model_dump() if isinstance(common, Section) else LEARNERS.spelt_out(common)
    if not isinstance(common, dict):
        return own
    accepted = LEARNERS.keys_of(common | own)
    return {key: value for key, value in common.items() if key in accepted} | own


@contextmanager
def written_at(key: str) -> Iterator[None]:
    """A problem with one of `learner`'s settings is then reported under this key."""
    try:
        yield
    except BadSetting as error:
        if error.key.partition(".")[0] != "learner":
            raise
        raise BadSetting(key + error.key.removeprefix("learner"), error.problem) from None
