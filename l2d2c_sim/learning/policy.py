"""A run's saved masks, as policies that act in the real environment."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted
from l2d2c_sim.learning.backbone import HEADS, Backbone, Spaces
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.scenario.code import located
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.scenario.tasks import SUITES, Scaling
from l2d2c_sim.tasks.actions import ActionSpace, one_of
from l2d2c_sim.tasks.suite import make_suite

if TYPE_CHECKING:
    from gymnasium import Env

    from l2d2c_sim.learning.ppo.scaling import Scaler
    from l2d2c_sim.learning.pytorch.network import TorchPolicy

_FILE = "masks.safetensors"


class MaskPolicy:
    """Call it with an observation of `make_env()` to get an action. Both are in the task's own units."""

    def __init__(
        self,
        network: "TorchPolicy",
        scaler: "Scaler",
        actions: ActionSpace,
        tasks: dict[str, Any],
        task: int,
        performance: float,
        seed: int | None,
    ) -> None:
        self.task = task
        """The mask was trained for this task."""
        self.performance = performance
        """The mask's holder claimed this training return."""
        self._network, self._tasks, self._spaces = network, tasks, network.network.backbone.spaces
        self._scaler, self._actions = scaler, actions
        self._distribution = distribution_of(self._spaces.choices)
        self._generator = np.random.default_rng(seed)

    def __call__(self, observation: Any, greedy: bool = False) -> Any:
        """Give a sampled action, as in training and evaluation, or with `greedy` the likeliest."""
        policy, distribution = self._policy(observation), self._distribution
        chosen = distribution.likeliest(policy) if greedy else distribution.sample(policy, self._generator)
        return self._actions.action(chosen[0])

    def probabilities(self, observation: Any) -> np.ndarray:
        """Give each action's probability, or for `MultiDiscrete` that of each part's options in turn."""
        if self._actions.continuous:
            raise ValueError(
                "Continuous actions have no list of probabilities. Call the policy for an action."
            )
        return np.asarray(np.exp(self._policy(observation))[0])

    def make_env(self, **kwargs: Any) -> "Env":
        """Make the task's environment, with more arguments such as `render_mode`. This runs its code."""
        settings: Any = SUITES.sections[self._tasks["suite"]].model_validate(self._tasks)
        return make_suite(settings).environment(self.task, **kwargs)

    def _policy(self, observation: Any) -> np.ndarray:
        numbers = self._spaces.inputs - self._spaces.has_constant
        if isinstance(observation, dict) or np.size(observation) != numbers:
            raise ValueError(
                f"Expected an observation of {counted(numbers, 'number')}, as policy.make_env() gives."
            )
        inputs = self._scaler.inputs(np.asarray(observation, np.float64).reshape(1, -1))
        return self._network.predict(inputs)[0]


def load_policy(folder: str | Path, task: int, *, seed: int | None = 0) -> MaskPolicy:
    """Load the best mask for `task` from a run's folder or masks file. `seed` is for its sampled actions.

    It works for the baselines too. If the run had a network of the user's own, this runs that code.
    """
    from l2d2c_sim.learning.ppo.scaling import Scaler
    from l2d2c_sim.learning.pytorch.network import MaskedNetwork, TorchPolicy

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
        learner = held.get(str(task), {}).get("learner", learner)
        if "backbone_seed" not in learner or (tensors and "policy" not in tensors):
            raise BadInput(f"{path}: the learner was {learner['kind']}, whose payloads are no policies.")
        if not tensors:
            raise BadInput(f"{path}: there is no mask for task {task}. It has: {', '.join(held) or 'none'}.")
        if tasks["suite"] not in SUITES.sections:
            raise ValueError(f"no suite is called {tasks['suite']}")
        for named in tasks.get("envs", ()):
            for each in (named, *named.get("wrappers", ())):
                each["id"] = located(each["id"], path.parent)
        # Masks of release 0.1.0 have neither a scaling nor a saved action space.
        about, saved = held[str(task)], tasks["envs"][task].get("scaling") if "envs" in tasks else None
        scaling = Scaling.model_validate(saved) if saved else None
        actions = ActionSpace(**about["actions"]) if "actions" in about else one_of(len(tensors["policy"]))
        settings = {key: learner[key] for key in PPOSettings.model_fields if key in learner}
        settings["network"] = located(settings.get("network", "mlp"), path.parent)
        spaces = _spaces(about, tensors, actions, scaling)
        backbone = Backbone(spaces, PPOSettings.model_validate(settings))
        # A baseline may have heads for each task.
        own = {name: tensors[key] for name in HEADS if (key := f"{name}_of_task_{task}") in tensors}
        flat = backbone.flat({name: each for name, each in tensors.items() if "_of_task_" not in name} | own)
        weights = backbone.masked(flat) if "new_mask" in learner else flat
        offered = np.array(about["offered"], bool) if about.get("offered") else None
        network = TorchPolicy(MaskedNetwork(backbone), weights, offered)
        return MaskPolicy(network, Scaler(scaling), actions, tasks, task, float(about["performance"]), seed)
    except BadInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{path}: this is damaged ({error}).") from None


def _spaces(
    about: dict[str, Any], tensors: dict[str, np.ndarray], actions: ActionSpace, scaling: Scaling | None
) -> Spaces:
    """Before release 0.3.0 none were saved, and every network began with a flat layer."""
    if "spaces" in about:
        spaces = msgspec.convert(list(map(about["spaces"].__getitem__, Spaces._fields)), Spaces)
    else:
        spaces = Spaces(tensors["hidden_0"].shape[1], actions.choices, actions.size, scaling is not None)
    if scaling and sum(run.count for run in scaling.inputs or ()) + 1 != spaces.inputs:
        raise ValueError("its scaling does not fit its first layer")
    return spaces
