"""A batch's rollouts in small tables, a task at a time and on several threads.

The steps are those of `Collector.collect`, which for one job after another would outlast the GPU's update.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.learning.compiled import kernel
from l2d2c_sim.learning.engine import Iteration
from l2d2c_sim.learning.ppo.experience import Collector
from l2d2c_sim.learning.ppo.rollout import Episodes, Trace, walk
from l2d2c_sim.learning.ppo.targets import advantages_and_returns, normalised, performance
from l2d2c_sim.tasks.table import Moves

_THREADS = 4  # they keep up with the one that draws the random numbers
_SHARE = 16  # the most jobs that a thread takes at once


class Shown(NamedTuple):
    """The distinct observations of a task's table."""

    observations: np.ndarray
    of_state: np.ndarray
    of_row: np.ndarray  # for each of the table's rows, which tasks may share


class Seats(NamedTuple):
    """What the rollouts read and write. Each is by seat."""

    policies: np.ndarray  # by distinct observation, as are the values
    values: np.ndarray
    seen: np.ndarray  # these two are the engine's
    targets: np.ndarray
    orders: np.ndarray
    measured: np.ndarray  # the performance, and the episodes that ended


class TableRollouts:
    """Rolls out jobs whose policy is known for every state."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._threads = ThreadPoolExecutor(_THREADS, "rollouts")
        self.shown = lru_cache(1024)(self._find_shown)

    def roll_out(self, iterations: Mapping[int, Iteration], seats: Seats) -> None:
        """`iterations` are by seat. Each must know its earlier performance."""
        by_task = defaultdict(list)
        for seat, each in iterations.items():
            by_task[each.task].append(seat)
        shares = [each[at : at + _SHARE] for each in by_task.values() for at in range(0, len(each), _SHARE)]
        # A lone job needs no thread, which matters to a live agent that was forked.
        run = self._threads.map if len(shares) > 1 else map
        work = (self._prepared(chosen, [iterations[seat] for seat in chosen], seats) for chosen in shares)
        for chosen, ends in zip(shares, run(call, work), strict=True):
            for seat, *columns in zip(chosen, *ends, strict=True):
                running = iterations[seat].state.episodes
                assert isinstance(running, Episodes)
                running.state[:], running.steps[:], running.earned[:] = columns

    def _prepared(self, chosen: list[int], jobs: list[Iteration], seats: Seats) -> Callable[[], Episodes]:
        collector, settings, task = self._collector, self._collector.settings, jobs[0].task
        table, draws = collector.suite.table(task), np.empty((len(jobs), settings.envs, settings.rollout, 2))
        assert table is not None
        for seat, job, own in zip(chosen, jobs, draws, strict=True):
            job.generator.random(out=own)
            seats.orders[seat] = collector.orders(job.generator)
        running: list[Any] = [job.state.episodes for job in jobs]
        episodes = Episodes(*map(np.array, zip(*running, strict=True)))
        own_arrays = np.array(chosen), np.array([job.earlier for job in jobs]), draws, episodes
        rates = float(settings.discount), float(settings.gae_lambda)
        return partial(_roll_out, table.moves, self.shown(task).of_state, seats, *own_arrays, *rates)

    def _find_shown(self, task: int) -> Shown:
        table = self._collector.suite.table(task)
        assert table is not None
        rows, of_state = np.unique(table.shows, return_inverse=True)
        return Shown(table.observations[rows], of_state, np.searchsorted(rows, np.arange(rows[-1] + 1)))


@kernel
def _roll_out(
    moves: Moves,
    of_state: np.ndarray,
    seats: Seats,
    chosen: np.ndarray,
    earlier: np.ndarray,
    draws: np.ndarray,
    episodes: Episodes,
    discount: float,
    gae_lambda: float,
) -> Episodes:
    """The arrays from `chosen` on have an entry for each job of this task. Gives the episodes as they end."""
    shape = envs, steps = draws.shape[1], draws.shape[2]
    states, actions, entered = np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(shape, np.int64)
    terminated, ended = np.empty(shape, np.bool_), np.empty(shape, np.bool_)
    trace = Trace(states, actions, entered, np.empty(shape), terminated, ended, np.empty(shape))
    known, here, there = (
        np.ones(len(of_state), np.bool_),
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
    )
    for job, seat in enumerate(chosen):
        policy, values = seats.policies[seat][of_state], seats.values[seat][of_state]
        own = Episodes(episodes.state[job], episodes.steps[job], episodes.earned[job])
        walk(moves, policy, known, draws[job], own, np.zeros(envs, np.int64), trace)
        for env in range(envs):
            for step in range(steps):
                here[env, step], there[env, step] = values[states[env, step]], values[entered[env, step]]
        raw, returns = advantages_and_returns(
            trace.rewards, here, there, terminated, ended, discount, gae_lambda
        )
        advantages, targets = normalised(raw.ravel()), seats.targets[seat]
        for env in range(envs):
            for step in range(steps):
                at, state, action = env * steps + step, states[env, step], actions[env, step]
                seats.seen[seat, at] = of_state[state]
                targets[at, 0], targets[at, 1] = policy[state, action], advantages[at]
                targets[at, 2], targets[at, 3] = returns[env, step], action
        seats.measured[seat, 0], seats.measured[seat, 1] = performance(trace.earned, ended, earlier[job])
    return episodes
