"""Defaults that depend on the task suite. The schema's own are CT-graph's."""

from typing import Any

from l2d2c_sim.scenario.learners import LEARNERS
from l2d2c_sim.scenario.tasks import SUITES

_DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "minigrid": {
        "learner": {"rollout": 128, "entropy": 0.1},
        "curriculum": {"slots": 12, "steps_per_slot": 102_400},
        "evaluation": {"episodes": 5},
    },
    "gymnasium": {
        "learner": {"rollout": 128, "entropy": 0.01},
        "curriculum": {"slots": 12, "steps_per_slot": 12_800},
        "evaluation": {"episodes": 5},
    },
}


def with_suite_defaults(settings: dict[Any, Any]) -> dict[Any, Any]:
    """The settings as written, not yet validated, and under them what their suite implies."""
    tasks = SUITES.spelt_out(settings.get("tasks"))
    if not isinstance(tasks, dict):
        return settings
    filled = dict(settings)
    for name, defaults in _DEFAULTS.get(SUITES.name_in(tasks), {}).items():
        written = settings.get(name, {})
        written = LEARNERS.spelt_out(written) if name == "learner" else written
        if not isinstance(written, dict):
            continue  # validation will say what is wrong with it
        if name == "learner" and "entropy" not in LEARNERS.keys_of(LEARNERS.name_in(written)):
            defaults = {"rollout": defaults["rollout"]}
        filled[name] = defaults | written
    return filled
