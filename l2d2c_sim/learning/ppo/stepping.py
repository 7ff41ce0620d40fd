"""Acting in environments that have no table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.learning.ppo.batch import Policy
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.learning.ppo.scaling import LARGEST, Scaler
from l2d2c_sim.tasks.copies import Stepped
from l2d2c_sim.tasks.suite import Suite

# The most episodes that an evaluation plays at once.
_SIDE_BY_SIDE = 8

# As `Policy.predict`, for several agents at once. Every array lies by agent, and then by environment.
PredictStack = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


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


class Played(NamedTuple):
    """How whole episodes went."""

    mean_return: float
    steps: int  # of all the episodes together
    success: float | None = None  # the share of episodes with one, if the task tells of success at all


class Environments:
    """Copies of one task, each with an episode in progress."""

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
        self._every, self._earned = range(count), np.zeros(count)
        self._scaler, self._actions = scaler, suite.action_space(task)
        self._distribution, self._outputs = distribution_of(suite.head.choices), suite.head.outputs
        with self._blaming():
            self._copies = suite.copies(task, generator.integers(2**31, size=count).tolist())

    def act(self, policy: Policy, steps: int, generator: np.random.Generator) -> Steps:
        """Takes `steps` steps in each environment. An episode that ends is followed at once by a new one."""

        def predict(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            policies, values = policy.predict(inputs[0])
            return policies[None], values[None]

        return act_together([self], predict, steps, [generator])[0]

    def play(self, policy: Policy, episodes: int, generator: np.random.Generator) -> Played:
        """All episodes that begin are played out, or short ones would win."""
        playing, earned = list(self._every), [0.0 for _ in self._every]
        unbegun, total, steps = episodes - len(playing), 0.0, 0
        succeeded: set[int] = set()  # the copies whose episode in progress has
        successes, tells_success = 0, False
        while playing:
            steps += len(playing)
            policies, _ = policy.predict(self._inputs(self._copies.seen[playing]))
            stepped = self._step(self._distribution.sample(policies, generator), playing)
            outcomes = zip(playing[:], *stepped[:3], self._copies.successes(), strict=True)
            for copy, reward, terminated, truncated, success in outcomes:
                earned[copy] += reward
                tells_success |= success is not None
                if success:
                    succeeded.add(copy)
                if terminated or truncated:
                    total, earned[copy] = total + earned[copy], 0.0
                    successes += copy in succeeded
                    succeeded.discard(copy)
                    if unbegun:
                        unbegun -= 1
                    else:
                        playing.remove(copy)
        self._require_finite("a reward", abs(total) < LARGEST)
        return Played(total / episodes, steps, successes / episodes if tells_success else None)

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        inputs = np.empty((len(rows), rows.shape[1] + self._scaler.constant_inputs), np.float32)
        self._require_finite("an observation", self._scaler.write(rows, inputs))
        return inputs

    def _step(self, chosen: np.ndarray, which: Sequence[int]) -> Stepped:
        try:
            return self._copies.step(self._actions.actions(chosen), which)
        except Exception:
            with self._blaming():  # entered only now, since this runs at every step
                raise

    def _recorded(
        self,
        inputs: np.ndarray,
        policies: np.ndarray,
        values: np.ndarray,
        taken: list[tuple[np.ndarray, Stepped]],
    ) -> Steps:
        """The arrays lie by environment and step. Those of inputs and values have one step more."""
        actions = np.array([chosen for chosen, _ in taken]).swapaxes(0, 1).copy()
        rewards, terminations, truncations = (
            np.array([stepped[:3] for _, stepped in taken]).transpose(1, 2, 0).copy()
        )
        terminated, ended = terminations > 0, terminations + truncations > 0
        earned = np.empty_like(rewards)
        for copy in self._every:
            first = 0
            for end in [*(np.flatnonzero(ended[copy]) + 1).tolist(), None]:
                sums = np.cumsum([self._earned[copy], *rewards[copy, first:end].tolist()])
                earned[copy, first:end] = sums[1:]
                first, self._earned[copy] = end or 0, 0.0 if end else sums[-1]
        self._require_finite("a reward", (np.abs(earned) < LARGEST).all())
        last_seen = {(copy, len(taken) - 1): inputs[copy, -1].copy() for copy in self._every}
        for step, (_, stepped) in enumerate(taken):
            for copy, row in stepped.cut_short.items():
                last_seen[copy, step] = self._inputs(row.reshape(1, -1))[0]
        chances = self._distribution.log_probabilities(policies, actions)
        outcomes = values[:, :-1].copy(), values[:, 1:].copy(), rewards, terminated, ended, earned
        return Steps(np.ascontiguousarray(inputs[:, :-1]), actions, chances, *outcomes, last_seen)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise RunFailed(f"{self._blame} raised {type(error).__name__}: {error}") from error

    def _require_finite(self, what: str, is_finite: bool | np.bool_) -> None:
        if not is_finite:
            raise RunFailed(f"{self._blame} gave {what} that is not finite: NaN, or too large.")


def act_together(
    stack: Sequence[Environments],
    predict: PredictStack,
    steps: int,
    generators: Sequence[np.random.Generator],
) -> list[Steps]:
    """Several agents' rollouts, with one call of the network for a step of them all.

    Every call has the same shape, and each agent draws only from its own generator. So what an agent sees
    does not depend on the others.
    """
    count, width = stack[0]._inputs(stack[0]._copies.seen).shape
    inputs = np.empty((steps + 1, len(stack), count, width), np.float32)
    taken: list[list[tuple[np.ndarray, Stepped]]] = [[] for _ in stack]
    distribution = stack[0]._distribution
    by_agent = [distribution.draws(each, steps * count, stack[0]._outputs) for each in generators]
    draws = np.concatenate([each.reshape(steps, count, -1) for each in by_agent], axis=1)
    shares = [(own, slice(at * count, (at + 1) * count), taken[at]) for at, own in enumerate(stack)]
    predicted = []
    for step, rows in enumerate(inputs):
        for at, own in enumerate(stack):
            if not own._scaler.write(own._copies.seen, rows[at]):
                own._require_finite("an observation", False)
        predicted.append(predict(rows))
        if step < steps:
            chosen = distribution.actions(predicted[-1][0].reshape(len(stack) * count, -1), draws[step])
            for own, share, record in shares:
                record.append((chosen[share], own._step(chosen[share], own._every)))
    every_policy, values = (np.moveaxis(np.array(column), 0, 2) for column in zip(*predicted, strict=True))
    rollouts = [
        own._recorded(inputs[:, at].swapaxes(0, 1), every_policy[at, :, :-1], values[at], taken[at])
        for at, own in enumerate(stack)
    ]
    _value_truncations(rollouts, predict, inputs[0].shape)
    return rollouts


def _value_truncations(rollouts: Sequence[Steps], predict: PredictStack, shape: tuple[int, ...]) -> None:
    """A truncated episode would have gone on, so its last state still has a value."""
    cuts = [
        [(copy, step) for copy, step in np.argwhere(each.ended & ~each.terminated).tolist()]
        for each in rollouts
    ]
    for first in range(0, max(map(len, cuts)), shape[1]):
        inputs = np.zeros(shape, np.float32)
        places = [
            (at, row, cut)
            for at, own in enumerate(cuts)
            for row, cut in enumerate(own[first : first + shape[1]])
        ]
        for at, row, cut in places:
            inputs[at, row] = rollouts[at].last_seen[cut]
        values = predict(inputs)[1]
        for at, row, cut in places:
            rollouts[at].next_values[cut] = values[at, row]


def play(
    policy: Policy, suite: Suite, task: int, scaler: Scaler, episodes: int, generator: np.random.Generator
) -> Played:
    copies = Environments(suite, task, scaler, min(episodes, _SIDE_BY_SIDE), generator)
    return copies.play(policy, episodes, generator)
