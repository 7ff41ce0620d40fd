"""The CPU time of one agent's step, learning included, beside other PPO libraries' on one core.

    pip install -e '.[benchmark,mujoco,minatar,envpool]'
    python tests/benchmarks/learner_speed.py [CASE...]

All have the same layers, rollout, minibatches and epochs, unless a name says otherwise. They take turns, so
that a change in the machine's speed meets them all. A gain is the median of the turns' ratios.
RLtools is timed if it is installed, which needs a C++ compiler and OpenBLAS.
"""

import os
import platform
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import count, cycle
from operator import truediv
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import peers
import torch
from measuring import verdicts
from peers import Practice

from l2d2c_sim.core.jobs import Handle, Job, Mask
from l2d2c_sim.learning.compiled import LANES
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.loading import read_layers
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.environments import make_environment

TURNS, TABLES = 6, 3
OURS, POOLED, TORCH, ALONE = "mask_ppo", "mask_ppo on EnvPool", "mask_ppo, engine torch", "environment alone"
SB3, SB3_DEFAULTS, SBX, JAX = "Stable-Baselines3", "the same with its defaults", "SBX", "JAX, compiled whole"
STACKED = "the same with batch 8"
DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
PAPERS = {"engine": "fused", "rollout": 128, "entropy": 0.01}


class Case(NamedTuple):
    """`targets` has the gain over each peer, of the contender that is named first."""

    tasks: dict[str, Any]
    learner: dict[str, Any]
    agents: int
    iterations: int  # of each agent in a turn
    targets: dict[tuple[str, str], float]


def listed(suite: str, name: str) -> dict[str, Any]:
    return {"suite": suite, "envs": [name]}


CASES = {
    "ctgraph": Case({}, {}, 1, 20, {(OURS, SB3): 95 if LANES == 16 else 75, (OURS, JAX): 2, (TORCH, SB3): 2}),
    "minigrid": Case({"suite": "minigrid"}, {}, 1, 20, {(OURS, SB3): 40}),
    "cartpole": Case(listed("gymnasium", "CartPole-v1"), PAPERS, 8, 5, {(OURS, SB3): 20}),
    "cartpole-defaults": Case(
        listed("gymnasium", "CartPole-v1"),
        {},
        8,
        1,
        {(OURS, SB3): 2, (OURS, SBX): 2, (OURS, SB3_DEFAULTS): 20},
    ),
    "hopper": Case(
        listed("gymnasium", "Hopper-v5"),
        {},
        8,
        1,
        {(own, peer): gain for own in (STACKED, POOLED, OURS) for peer, gain in ((SBX, 2), (SB3, 3))}
        | {(OURS, SB3_DEFAULTS): 4},
    ),
    "minatar": Case(listed("minatar", "breakout"), {}, 8, 1, {(OURS, SB3): 2.5}),
    "doorkey": Case(listed("envpool", DOOR_KEY), PAPERS, 8, 2, {(OURS, SB3): 10}),
    "doorkey-defaults": Case(
        listed("envpool", DOOR_KEY), {}, 8, 1, {(OURS, SB3): 10, (OURS, SB3_DEFAULTS): 10}
    ),
}


def learner_of(case: Case, tasks: dict[str, Any] | None = None, **learner: Any) -> MaskPPO:
    settings = {
        "tasks": tasks or case.tasks,
        "learner": case.learner | learner,
        "agents": {"count": case.agents},
        "curriculum": {"steps_per_slot": 20_480},  # The default sizes of an iteration all divide it.
    }
    return MaskPPO(make_plan(read_layers(settings)).scenario, "cpu")


def ours(learner: MaskPPO) -> Practice:
    """On a table each turn learns from scratch, because a learnt mask meets fewer states and is quicker."""
    agents, seeds = range(learner.scenario.agents.count), count()
    latest: dict[int, dict[str, Any]] = {}
    tasks = cycle(range(TABLES if learner.suite.table(0) else 1))

    def practise(iterations: int) -> int:
        if learner.suite.table(task := next(tasks)) or not latest:
            latest.update(dict.fromkeys(agents, {"mask": None, "state": None}))  # noqa: RUF024
        for number in range(iterations):
            job = partial(Job, number=number, task=task, mask_seed=next(seeds))
            jobs = [job(agent=agent, seed=next(seeds), **latest[agent]) for agent in agents]
            for agent, done in enumerate(learner.train(jobs)):
                mask = Mask(Handle(agent, number), done.performance, done.payload)
                latest[agent] = {"mask": mask, "state": done.state}
        return iterations * len(agents) * learner.settings.steps_per_iteration

    return practise


def alone(learner: MaskPPO) -> Practice:
    """Random actions in as many copies as one agent has."""
    settings, actions = learner.settings, learner.suite.action_space(0)
    every = range(settings.envs)
    copies, shape = learner.suite.copies(0, every), (settings.rollout, settings.envs, actions.size)
    draws = np.random.default_rng(0).random(shape)
    chosen = [
        actions.actions(each)
        for each in (2 * draws - 1 if actions.continuous else draws * actions.choices // 1)
    ]

    def practise(iterations: int) -> int:
        for each in chosen * iterations:
            copies.step(each, every)
        return iterations * settings.steps_per_iteration

    return practise


def in_jax(learner: MaskPPO) -> Practice:
    from jax_ppo import compiled_ppo

    train, tasks = compiled_ppo(learner.settings, learner.suite), cycle(range(TABLES))
    return lambda iterations: len(train(next(tasks), iterations)) * learner.settings.steps_per_iteration


def contenders_in(case: Case) -> dict[str, Practice]:
    learner = learner_of(case)
    tasks, settings = learner.scenario.tasks, learner.settings
    make_env = partial(learner.suite.environment, 0)
    if isinstance(tasks, GymnasiumTasks):
        make_env = (
            peers.minigrid(DOOR_KEY) if tasks.suite == "envpool" else partial(make_environment, tasks, 0)
        )
    makers: dict[str, Callable[[], Practice]] = {
        OURS: lambda: ours(learner),
        POOLED: lambda: ours(learner_of(case, case.tasks | {"suite": "envpool"})),
        STACKED: lambda: ours(learner_of(case, case.tasks | {"suite": "envpool"}, batch=8)),
        TORCH: lambda: ours(learner_of(case._replace(agents=8), engine="torch")),
        SB3: lambda: peers.stable_baselines(make_env, settings),
        SB3_DEFAULTS: lambda: peers.stable_baselines_defaults(make_env, settings),
        SBX: lambda: peers.sbx(make_env, settings),
        JAX: lambda: in_jax(learner),
    }
    named = {name for pair in case.targets for name in pair}
    contenders = {name: make() for name, make in makers.items() if name in named}
    if POOLED in named:
        contenders["EnvPool alone"] = alone(learner_of(case, case.tasks | {"suite": "envpool"}))
        if find_spec("rltools"):
            contenders["RLtools"] = peers.rltools(make_env, settings)
    return contenders | ({ALONE: alone(learner)} if isinstance(tasks, GymnasiumTasks) else {})


def gains(name: str, case: Case) -> list[tuple[str, float, str, float]]:
    contenders = contenders_in(case)
    seconds: dict[str, list[float]] = {each: [] for each in contenders}
    for turn in range(-1, TURNS):  # The first compiles and imports.
        for each, practise in contenders.items():
            is_slow = each in (SB3, SB3_DEFAULTS, TORCH)
            began = time.process_time()
            steps = practise(-(-case.iterations // 5) if is_slow else case.iterations)
            seconds[each] += [(time.process_time() - began) / steps] * (turn >= 0)
    for each, times in seconds.items():
        spread = f"({min(times) * 1e6:.1f} to {max(times) * 1e6:.1f})"
        print(f"{name:18}{each:28}{median(times) * 1e6:7.1f} µs", spread, flush=True)
    return [
        (f"{name}: {own} over {peer}", median(map(truediv, seconds[peer], seconds[own])), ">=", target)
        for (own, peer), target in case.targets.items()
    ]


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"{platform.machine()}, {LANES} lanes, torch {torch.__version__}")
    sys.exit(verdicts(*(check for name in sys.argv[1:] or CASES for check in gains(name, CASES[name]))))
