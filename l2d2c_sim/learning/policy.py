"""A run's saved masks, as policies that act in the real environment."""

import json
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted
from l2d2c_sim.learning.backbone import masked_weights, policy_head
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.scenario.tasks import SUITES, Scaling
from l2d2c_sim.tasks.actions import ActionSpace, one_of
from l2d2c_sim.tasks.scaling import Scaler
from l2d2c_sim.tasks.suite import make_suite

if TYPE_CHECKING:
    from gymnasium import Env

_FILE = "masks.safetensors"


class MaskPolicy:
    """Call it with an observation of `make_env()` to get an action. Both are in the task's own units."""

    def __init__(
        self,
        weights: list[np.ndarray],
        scaler: Scaler,
        actions: ActionSpace,
        tasks: dict[str, Any],
        task: int,
        performance: float,
        seed: int | None,
    ) -> None:
        self.task = task
        self.performance = performance  # what the mask's holder claimed
        self._weights, self._tasks = weights, tasks
        self._scaler, self._actions, self._distribution = scaler, actions, distribution_of(actions.choices)
        self._generator = np.random.default_rng(seed)

    def __call__(self, observation: Any, greedy: bool = False) -> Any:
        """A sampled action, as in training and evaluation, or else the likeliest."""
        policy, distribution = self._policy(observation), self._distribution
        chosen = distribution.likeliest(policy) if greedy else distribution.sample(policy, self._generator)
        return self._actions.action(chosen[0])

    def probabilities(self, observation: Any) -> np.ndarray:
        """Of each action. For `MultiDiscrete` actions, of each part's options in turn."""
        if self._actions.continuous:
            raise ValueError(
                "Continuous actions have no list of probabilities. Call the policy for an action."
            )
        return np.asarray(np.exp(self._policy(observation))[0])

    def make_env(self) -> "Env":
        """The task as the run saw it. For a `module:factory` task, this runs that code."""
        settings: Any = SUITES.sections[self._tasks["suite"]].model_validate(self._tasks)
        return make_suite(settings).environment(self.task)

    def _policy(self, observation: Any) -> np.ndarray:
        numbers = self._weights[0].shape[1] - self._scaler.constant_inputs
        if isinstance(observation, dict) or np.size(observation) != numbers:
            raise ValueError(
                f"Expected an observation of {counted(numbers, 'number')}, as policy.make_env() gives."
            )
        inputs = self._scaler.inputs(np.asarray(observation, np.float32).reshape(1, -1))
        return self._distribution.policy(policy_head(self._weights, inputs))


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
        # Masks of release 0.1.0 have neither a scaling nor a saved action space.
        about, saved = held[str(task)], tasks["envs"][task].get("scaling") if "envs" in tasks else None
        scaling = Scaling.model_validate(saved) if saved else None
        actions = ActionSpace(**about["actions"]) if "actions" in about else one_of(len(weights[-1]))
        if any(layer.shape[1] != len(before) for before, layer in pairwise(weights)):
            raise ValueError("its layers do not fit together")
        if actions.outputs != len(weights[-1]):
            raise ValueError("its actions do not fit its policy head")
        if scaling and sum(run.count for run in scaling.inputs or ()) + 1 != weights[0].shape[1]:
            raise ValueError("its scaling does not fit its first layer")
        return MaskPolicy(weights, Scaler(scaling), actions, tasks, task, float(about["performance"]), seed)
    except BadInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{path}: this is damaged ({error}).") from None


def _beside(folder: Path, reference: str) -> str:
    """A run folder holds its own copy of the file that makes an environment."""
    where, _, name = reference.rpartition(":")
    copy = folder.absolute() / (Path(where).name if where.endswith(".py") else f"{where}.py")
    return f"{copy}:{name}" if where and copy.is_file() else reference
