"""Small scripted scenarios whose times can be worked out by hand."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

import l2d2c_sim as l2
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.loading import read_layers
from l2d2c_sim.scenario.schema import Scenario

MASK_BYTES = 4 * 109_600


def needs(*packages):
    """Skips a test where an extra is missing, as after the README's install. CI must have them all."""
    if not os.environ.get("CI") and (missing := [name for name in packages if not find_spec(name)]):
        pytest.skip(f"not installed: {', '.join(missing)}")


def settings(agents=3, iterations=4, script=None):
    """All start at 0 on task 0. Each slot is one iteration of exactly 10 s, with a query before it."""
    return {
        "tasks": {"count": 2},
        "agents": {"count": agents, "iteration_time": "10 s", "jitter": 0}
        | {"per_agent": {agent: {"start": 0} for agent in range(agents)}},
        "curriculum": {"order": [0], "slots": iterations, "steps_per_slot": 1280},
        "protocol": {"queries_per_slot": 1},
        "network": {"transport": "ideal"},
        "learner": {
            "kind": "scripted",
            "rollout": 320,
            "script": {0: {0: [0.9]}} if script is None else script,
        },
    }


def run(changes=None, out=None, **shape):
    """Unless the script says otherwise, agent 0 performs at 0.9 and the others at 0."""
    result = l2.run(settings(**shape), changes, out=out)
    assert not result.broken
    return result


def mask_ppo(settings, tasks, device="cpu"):
    return MaskPPO(Scenario(learner=settings, tasks=tasks), device)


def plan(changes=None, **shape):
    return make_plan(read_layers(settings(**shape)).overridden(changes or {}, "a test", Path()))


def tasks(floors, bests=None):
    """Tasks for a stand-in learner, with stated floors."""
    stated = zip(floors, bests or [None] * len(floors), strict=True)
    return {"suite": "gymnasium", "envs": [{"id": "CartPole-v1", "floor": f, "best": b} for f, b in stated]}
