"""Stopping a learner whose numbers are no longer finite, and finding the setting to blame."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Job
from l2d2c_sim.learning.ppo.batch import Diagnostics
from l2d2c_sim.scenario.plugins import label
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import GymnasiumTasks

# The settings that multiply a loss or a step.
_FACTORS = "learning_rate", "entropy", "value_weight", "coefficient"
# No sound setting is this many times its default.
_FAR = 1000


def check_finite(
    scenario: Scenario, job: Job, diagnostics: Diagnostics, results: Mapping[str, ArrayLike | None]
) -> None:
    """`results` are named for the message. An update's last step shows only there, and in no diagnostic."""
    for name, numbers in {"losses": diagnostics, **results}.items():
        if numbers is not None and not np.isfinite(numbers).all():
            raise RunFailed(
                f"agent {job.agent} diverged on task {job.task} in iteration {job.number}: its {name} are no "
                f"longer finite. {_likely_cause(scenario, job.task)}"
            )


def _likely_cause(scenario: Scenario, task: int) -> str:
    settings = scenario.learner
    fields = type(settings).model_fields
    defaults = {name: fields[name].default for name in _FACTORS if name in fields}
    raised = {name: getattr(settings, name) / default for name, default in defaults.items() if default}
    name = max(raised, key=raised.__getitem__)
    if raised[name] < _FAR and isinstance(scenario.tasks, GymnasiumTasks):
        return (
            f"The rewards or observations of tasks.envs.{task} ({label(scenario.tasks.envs[task].id)}) are "
            "likely too large. Check its `scaling`, or lower learner.learning_rate."
        )
    if raised[name] <= 1:
        name = "learning_rate"
    return (
        f"The likely cause is learner.{name}, which is {getattr(settings, name):g} against a default of "
        f"{defaults[name]:g}. Lower it."
    )
