"""A run's saved masks, as policies that act in the real environment."""

import json
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.learners.backbone import masked_weights, probabilities_under
from l2d2c_sim.scenario.tasks import SUITES
from l2d2c_sim.tasks.suite import make_suite

if TYPE_CHECKING:
    from gymnasium import Env

_FILE = "masks.safetensors"


class MaskPolicy:
    """Call it with an observation of `make_env()` to get an action."""

    def __init__(
        self,
        weights: list[np.ndarray],
        tasks: dict[str, Any],
        task: int,
        performance: float,
        seed: int | None,
    ) -> None:
        self.task = task
        self.performance = performance  # what the mask's holder claimed
        self._weights, self._tasks = weights, tasks
        self._generator = np.random.default_rng(seed)

    def __call__(self, observation: Any, greedy: bool = False) -> int:
        """A sampled action, as in training and evaluation, or else the likeliest."""
        chances = self.probabilities(observation)
        return int(chances.argmax() if greedy else self._generator.choice(len(chances), p=chances))

    def probabilities(self, observation: Any) -> np.ndarray:
        inputs = self._weights[0].shape[1]
        if isinstance(observation, dict) or np.size(observation) != inputs:
            raise ValueError(f"Expected an observation of {inputs} numbers, as those of policy.make_env().")
        return probabilities_under(self._weights, observation)[0]

    def make_env(self) -> "Env":
        """The task as the run saw it. For a `module:factory` task, this runs that code."""
        settings: Any = SUITES.sections[self._tasks["suite"]].model_validate(self._tasks)
        return make_suite(settings).environment(self.task)


def load_policy(folder: str | Path, task: int, *, seed: int | None = 0) -> MaskPolicy:
    """The best mask for `task` in a run's folder or masks file. `seed` is for its sampled actions."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / _FILE
    if not path.is_file():
        raise BadInput(f"{folder}: there is no {_FILE} here. Give the folder of a finished run.")
    try:
        with safe_open(path, "numpy") as file:
            learner, tasks, held = (json.loads(file.metadata()[key]) for key in ("learner", "tasks", "masks"))
            names = [name for name in file.keys() if name.startswith(f"task_{task}/")]  # noqa: SIM118
            tensors = {name.partition("/")[2]: file.get_tensor(name) for name in names}
    except (SafetensorError, RecursionError, KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{path}: this is not the masks file of a run ({error}).") from None
    try:
        if not learner.keys() >= {"backbone_seed", "new_mask", "engine"}:  # mask_ppo's, and a subclass's
            raise BadInput(f"{path}: the learner was {learner['kind']}. Only mask_ppo's masks are policies.")
        if not tensors:
            raise BadInput(f"{path}: there is no mask for task {task}. It has: {', '.join(held) or 'none'}.")
        if not all(np.isfinite(scores).all() for scores in tensors.values()):
            raise ValueError("some scores are not finite")
        if tasks["suite"] not in SUITES.sections:
            raise ValueError(f"no suite is called {tasks['suite']}")
        for named in tasks.get("envs", ()):
            named["id"] = _beside(path.parent, named["id"])
        weights = masked_weights(tensors, learner["backbone_seed"])
        if any(layer.shape[1] != len(before) for before, layer in pairwise(weights)):
            raise ValueError("its layers do not fit together")
        return MaskPolicy(weights, tasks, task, float(held[str(task)]["performance"]), seed)
    except BadInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{path}: this is damaged ({error}).") from None


def _beside(folder: Path, reference: str) -> str:
    """A run folder holds its own copy of the file that makes an environment."""
    where, _, name = reference.rpartition(":")
    copy = folder.absolute() / (Path(where).name if where.endswith(".py") else f"{where}.py")
    return f"{copy}:{name}" if where and copy.is_file() else reference
