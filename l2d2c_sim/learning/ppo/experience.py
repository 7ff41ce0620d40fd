"""Collecting experience and evaluating, for any policy on any task. Nothing here knows of masks."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from l2d2c_sim.core.jobs import Rollout
from l2d2c_sim.learning.ppo import stepping
from l2d2c_sim.learning.ppo.batch import Batch, Policy
from l2d2c_sim.learning.ppo.rollout import Episodes, TableActor, Tabulated, Trace
from l2d2c_sim.learning.ppo.scaling import Scaler
from l2d2c_sim.learning.ppo.stepping import Environments, Played, Steps
from l2d2c_sim.learning.ppo.targets import make_batch, normalised, performance, targets
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.tasks.suite import Suite

_STEP_BYTES = 4 + 4 + 1  # the action's log-probability, the reward, and how the episode ended
_UNSCALED = Scaler()


class Trajectory(NamedTuple):
    """All arrays but the first are by environment and step."""

    observations: np.ndarray
    shown: np.ndarray  # the step's row of `observations`
    following: np.ndarray  # the row of where it led, before any reset
    actions: np.ndarray
    log_probabilities: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    scaled_rewards: np.ndarray  # to learn from; `rewards` are in the task's own units

    def rollout(self) -> Rollout:
        return Rollout(self.observations[self.shown], self.actions, self.rewards, self.ended)

    @property
    def encoded_size(self) -> int:
        """With a float32 observation for each step, and for each state that a value is bootstrapped from."""
        is_cut = self.ended.copy()
        is_cut[:, -1] = True
        rows = self.shown.size + int((is_cut & ~self.terminated).sum())
        return int(rows * self.observations[0].nbytes + 4 * self.actions.size + self.shown.size * _STEP_BYTES)


Running = Episodes | Environments  # a slot's episodes in progress, which a rollout changes in place


class Experience(NamedTuple):
    """One rollout, ready to learn from, and how well it went."""

    batch: Batch
    performance: float  # always finite
    episodes: int  # that ended
    trajectory: Callable[[], Trajectory]


class Collector:
    """Steps a task's table if it has one, and otherwise its environments. Threads may share it."""

    def __init__(self, suite: Suite, settings: PPOSettings, scalers: Mapping[int, Scaler]) -> None:
        self.suite, self.settings, self._scalers = suite, settings, scalers

    def begin(self, task: int, generator: np.random.Generator, agent: int | None = None) -> Running:
        """A slot's first episodes. If an environment fails, the message names the `agent`."""
        if table := self.suite.table(task):
            return Episodes.begin(table, self.settings.envs)
        return Environments(self.suite, task, self._scaler(task), self.settings.envs, generator, agent)

    def collect(
        self,
        policy: Policy | Tabulated,
        task: int,
        running: Running,
        earlier: float,
        generator: np.random.Generator,
    ) -> Experience:
        """One rollout. An environment that ends no episode counts as the `earlier` performance.

        That is NaN for a peer's mask, whose claim no figure takes on trust: whole episodes then measure it.
        """
        settings = self.settings
        if not isinstance(running, Episodes):
            assert not isinstance(policy, Tabulated)
            steps = running.act(policy, settings.rollout, generator)
            return self.experience_of(steps, policy, task, earlier, generator)
        table = self.suite.table(task)
        assert table is not None
        actor = TableActor(policy, table)
        trace = actor.act(running, settings.rollout, generator)
        batch = make_batch(actor, trace, settings.discount, settings.gae_lambda, settings.value_target)
        measured = self._performance(trace, policy, task, earlier, generator)
        return Experience(batch, *measured, partial(_of_trace, actor, trace))

    def experience_of(
        self, steps: Steps, policy: Policy, task: int, earlier: float, generator: np.random.Generator
    ) -> Experience:
        """The same for steps that have been taken in environments already."""
        scaled = self._scaler(task).rewards(
            steps.rewards, steps.terminated, self.settings.discount, self.settings.optimistic
        )
        measured = self._performance(steps, policy, task, earlier, generator)
        return Experience(self._batch(steps, scaled), *measured, partial(_of_steps, steps, scaled))

    def orders(self, generator: np.random.Generator) -> np.ndarray:
        """For each epoch, a rollout's steps in random order."""
        steps = self.settings.steps_per_iteration
        return np.array([generator.permutation(steps) for _ in range(self.settings.epochs)])

    def play(
        self, policy: Policy | Tabulated, task: int, episodes: int, generator: np.random.Generator
    ) -> Played:
        """Plays whole episodes."""
        if table := self.suite.table(task):
            return Played(*TableActor(policy, table).play(episodes, generator))
        assert not isinstance(policy, Tabulated)
        return stepping.play(policy, self.suite, task, self._scaler(task), episodes, generator)

    def _performance(
        self,
        taken: Trace | Steps,
        policy: Policy | Tabulated,
        task: int,
        earlier: float,
        generator: np.random.Generator,
    ) -> tuple[float, int]:
        if np.isnan(earlier) and not taken.ended.any(axis=1).all():
            earlier = self.play(policy, task, self.settings.envs, generator).mean_return
        return performance(taken.earned, taken.ended, earlier)

    def _scaler(self, task: int) -> Scaler:
        return self._scalers.get(task, _UNSCALED)

    def _batch(self, steps: Steps, scaled_rewards: np.ndarray) -> Batch:
        settings = self.settings
        outcomes = scaled_rewards, steps.values, steps.next_values, steps.terminated, steps.ended
        advantages, returns = targets(
            *outcomes, settings.discount, settings.gae_lambda, settings.value_target
        )
        return Batch(
            observations=steps.observations.reshape(steps.rewards.size, -1),
            shown=np.arange(steps.rewards.size, dtype=np.int64),
            actions=np.concatenate(steps.actions),
            log_probabilities=steps.log_probabilities.ravel(),
            advantages=normalised(advantages.ravel()),
            returns=returns.ravel(),
        )


def _of_trace(actor: TableActor, trace: Trace) -> Trajectory:
    rows, places = np.unique(actor.table.shows[[trace.states, trace.entered]], return_inverse=True)
    taken = actor.log_probabilities[trace.states, trace.actions]
    outcomes = trace.rewards, trace.terminated, trace.ended, trace.rewards
    return Trajectory(actor.table.observations[rows], places[0], places[1], trace.actions, taken, *outcomes)


def _of_steps(steps: Steps, scaled_rewards: np.ndarray) -> Trajectory:
    shown = np.arange(steps.rewards.size, dtype=np.int64).reshape(steps.rewards.shape)
    following = shown + 1
    following[tuple(np.array(list(steps.last_seen)).T)] = shown.size + np.arange(len(steps.last_seen))
    observations = np.vstack([steps.observations.reshape(shown.size, -1), *steps.last_seen.values()])
    outcomes = steps.rewards, steps.terminated, steps.ended, scaled_rewards
    return Trajectory(observations, shown, following, steps.actions, steps.log_probabilities, *outcomes)
