"""Acting in environments that have no table, one Python call a step."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.learning.ppo.batch import Policy
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.tasks.scaling import Scaler
from l2d2c_sim.tasks.suite import Suite

# The most episodes that an evaluation plays at once.
_SIDE_BY_SIDE = 8


class Steps(NamedTuple):
    """What happened, by environment and step."""

    observations: np.ndarray  # as the network's inputs
    actions: np.ndarray
    log_probabilities: np.ndarray  # of the action
    values: np.ndarray
    next_values: np.ndarray  # of where the action led, before any reset
    rewards: np.ndarray  # in the task's own units
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated
    earned: np.ndarray  # the episode's return so far
    last_seen: dict[tuple[int, int], np.ndarray]  # where a truncated step, or the rollout's last, led


class Environments:
    """Copies of one task, each with an episode in progress. They are closed with the last reference."""

    def __init__(
        self,
        suite: Suite,
        task: int,
        scaler: Scaler,
        count: int,
        generator: np.random.Generator,
        agent: int | None = None,
    ) -> None:
        who = "an evaluation" if agent is None else f"agent {agent}"
        self._blame = f"{who} failed on task {task}: its environment, tasks.envs.{task},"
        self._earned = [0.0] * count
        self._scaler, self._actions = scaler, suite.action_space(task)
        self._distribution = distribution_of(self._actions.choices)
        self._seen = np.empty((count, suite.observation_size - scaler.constant_inputs), np.float32)
        try:
            self._envs = [suite.environment(task) for _ in range(count)]
            finalize(self, _close, self._envs)
            for index, seed in enumerate(generator.integers(2**31, size=count).tolist()):
                self._seen[index] = self._envs[index].reset(seed=seed)[0].ravel()
        except Exception as error:
            raise self._failure(error) from error

    def act(self, policy: Policy, steps: int, generator: np.random.Generator) -> Steps:
        """Takes `steps` steps in each environment. An episode that ends is followed at once by a new one."""
        count = len(self._envs)
        seen, policies, values, actions = [], [], [], []
        rows: list[list[tuple[float, bool, bool, float]]] = [[] for _ in range(count)]
        cut_short: dict[tuple[int, int], np.ndarray] = {}
        for step in range(steps):
            seen.append(self._inputs(self._seen))
            own_policies, own_values = policy.predict(seen[-1])
            policies.append(own_policies)
            values.append(own_values)
            actions.append(self._distribution.sample(own_policies, generator))
            for index, action in enumerate(actions[-1]):
                reward, terminated, earned, final = self._step(index, action)
                rows[index].append((reward, terminated, final is not None, earned))
                if final is not None and not terminated:
                    cut_short[index, step] = self._inputs(final[None])[0]
        last = self._inputs(self._seen)
        next_values = np.stack([*values[1:], policy.predict(last)[1]], axis=1)
        if cut_short:
            _, last_values = policy.predict(np.array([*cut_short.values()]))
            next_values[tuple(np.array(list(cut_short)).T)] = last_values
        rewards, terminations, ends, returns = np.array(rows).transpose(2, 0, 1).copy()
        self._require_finite("a reward", returns)
        taken = np.stack(actions, axis=1)
        return Steps(
            np.stack(seen, axis=1),
            taken,
            self._distribution.log_probabilities(np.stack(policies, axis=1), taken),
            np.stack(values, axis=1),
            next_values,
            rewards,
            terminations > 0,
            ends > 0,
            returns,
            {(index, steps - 1): row for index, row in enumerate(last)} | cut_short,
        )

    def play(self, policy: Policy, episodes: int, generator: np.random.Generator) -> tuple[float, int]:
        """The mean return and the steps. All episodes that begin are played out, or short ones would win."""
        playing = list(range(min(episodes, len(self._envs))))
        unbegun, total, steps = episodes - len(playing), 0.0, 0
        while playing:
            steps += len(playing)
            policies, _ = policy.predict(self._inputs(self._seen[playing]))
            for index, action in zip(playing[:], self._distribution.sample(policies, generator), strict=True):
                *_, earned, final = self._step(index, action)
                if final is not None:
                    total += earned
                    if unbegun:
                        unbegun -= 1
                    else:
                        playing.remove(index)
        self._require_finite("a reward", np.array(total))
        return total / episodes, steps

    def _inputs(self, observations: np.ndarray) -> np.ndarray:
        self._require_finite("an observation", observations)  # scaling would hide an infinite one
        return self._scaler.inputs(observations)

    def _step(self, index: int, chosen: Any) -> tuple[float, bool, float, np.ndarray | None]:
        """The reward, whether it terminated, the return so far, and the last observation if it has ended."""
        env, final = self._envs[index], None
        try:
            observation, paid, terminated, truncated, _ = env.step(self._actions.action(chosen))
            reward = float(paid)
            earned = self._earned[index] = self._earned[index] + reward
            if terminated or truncated:
                final, self._earned[index] = observation.flatten(), 0.0
                observation = env.reset()[0]
            self._seen[index] = observation.ravel()
        except Exception as error:
            raise self._failure(error) from error
        return reward, bool(terminated), earned, final

    def _failure(self, error: Exception) -> RunFailed:
        return RunFailed(f"{self._blame} raised {type(error).__name__}: {error}")

    def _require_finite(self, what: str, numbers: np.ndarray) -> None:
        if np.count_nonzero(np.isfinite(numbers)) < numbers.size:
            raise RunFailed(f"{self._blame} gave {what} that is not finite: NaN, or too large.")


def play(
    policy: Policy, suite: Suite, task: int, scaler: Scaler, episodes: int, generator: np.random.Generator
) -> tuple[float, int]:
    return Environments(suite, task, scaler, min(episodes, _SIDE_BY_SIDE), generator).play(
        policy, episodes, generator
    )


def _close(envs: Sequence[Any]) -> None:
    for env in envs:
        env.close()
