"""A surrogate's fit: transitions of performance seen in real runs, and the settings that they hold for."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.files import read_text
from l2d2c_sim.scenario.code import labelled
from l2d2c_sim.scenario.learners import PAPERS_NETWORK, MaskSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import CTGraphTasks

FIT_FORMAT = 2
MAX_BYTES = 64_000_000

# Where the mask that an iteration starts from comes from.
Origin = Literal["new", "own", "adopted"]
Index = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


class Scale(msgspec.Struct, frozen=True):
    """Puts one task's returns on the scale of all, where the floor is 0 and the best is 1."""

    floor: float = 0.0
    span: Annotated[float, msgspec.Meta(gt=0)] = 1.0

    def level_of(self, performance: float) -> float:
        return (performance - self.floor) / self.span

    def performance_at(self, level: float) -> float:
        return self.floor + level * self.span


_AS_IT_IS = Scale()


class Situation(msgspec.Struct, frozen=True):
    """What real learners did next in one situation. Performances are levels of a `Scale`."""

    origin: Origin
    position: Index  # iterations since the optimiser was reset
    band: Index  # how many of the fit's `edges` the performance has reached
    seen: int
    following: Annotated[list[float], msgspec.Meta(min_length=1)]  # equally likely next performances


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    """The content of a fit's file."""

    format: int = FIT_FORMAT
    version: str
    bound_to: dict[str, Any]
    fitted_on: dict[str, Any]
    iterations_per_slot: Annotated[int, msgspec.Meta(ge=1)]
    mask_encoding: str
    scales: list[Scale] = []  # by task; none where returns run from 0 to 1, and in format 1
    edges: list[float]
    cells: Annotated[list[Situation], msgspec.Meta(min_length=1)]

    def scale(self, task: int) -> Scale:
        return self.scales[task] if task < len(self.scales) else _AS_IT_IS

    def learner(self) -> dict[str, Any]:
        """The settings of the learner that it was fitted to."""
        bound = self._bound().items()
        return {key.removeprefix("learner."): value for key, value in bound if key.startswith("learner.")}

    def check_bound(self, scenario: Scenario) -> None:
        wanted = labelled(bound_settings(scenario))
        for key, fitted in self._bound().items():
            if wanted.get(key) != fitted:
                problem = (
                    f"the surrogate was fitted with {fitted}, and says nothing of {wanted.get(key)}. "
                    "Make a fit for these settings with `l2d2c-sim fit`, and name it in learner.fit."
                )
                raise BadSetting(key, problem)

    def _bound(self) -> dict[str, Any]:
        """A fit also holds for a copy of the code, such as that in a run's folder."""
        bound: dict[str, Any] = labelled(self.bound_to | _unless_stated(self.bound_to))
        return bound


def bound_settings(scenario: Scenario) -> dict[str, Any]:
    """All that shapes learning on one task. The number of tasks does not, nor what is stated of them."""
    learner = scenario.learner.model_dump(mode="json", include=MaskSettings.model_fields.keys() - {"kind"})
    free: Any = {
        "count": True,
        "image_seeds": True,
        "envs": {"__all__": {"floor", "best", "scaling", "measured"}},
    }
    tasks = scenario.tasks.model_dump(mode="json", exclude=free)
    if isinstance(scenario.tasks, CTGraphTasks):
        tasks["images"] = scenario.tasks.image_rule
    return {f"learner.{name}": value for name, value in learner.items()} | {
        f"tasks.{name}": value for name, value in tasks.items()
    }


def _unless_stated(bound_to: dict[str, Any]) -> dict[str, Any]:
    """A fit that was made before a setting existed holds only for how things were then."""
    trees = {"tasks.images": "by_state", "tasks.paths": None, "tasks.leaves": None}
    earlier: dict[str, Any] = trees if "tasks.depth" in bound_to else {}
    earlier |= {f"learner.{key}": value for key, value in PAPERS_NETWORK.items()}
    if bound_to.get("tasks.suite") == "gymnasium":
        earlier["tasks.scale"] = False
    return {key: value for key, value in earlier.items() if key not in bound_to}


def read_fit(path: Path) -> Fit:
    try:
        fit = msgspec.json.decode(read_text(path, MAX_BYTES), type=Fit)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path}: this is not a fit as `l2d2c-sim fit` writes it: {error}.") from None
    if fit.format > FIT_FORMAT:
        raise BadInput(f"{path}: this fit is from the later version {fit.version}. Upgrade l2d2c-sim.")
    return fit
