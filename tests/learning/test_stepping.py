"""Rollouts and evaluations in environments without a table."""

import numpy as np
import pytest
from tasks.toy_tasks import toy

from l2d2c_sim.learning.ppo.scaling import Scaler
from l2d2c_sim.learning.ppo.stepping import Environments, act_together, play
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.suite import make_suite


class Coin:
    """Takes action 1 with this chance. A state's value is ten times its first input."""

    def __init__(self, chance=0.5):
        self._policy = np.log(np.float32([1 - chance, chance]))

    def predict(self, inputs):
        return np.tile(self._policy, (*inputs.shape[:-1], 1)), 10 * inputs[..., 0]


def suite_of(*envs):
    return make_suite(GymnasiumTasks(envs=list(envs), scale=False))


def begun(suite, task, seed):
    generator = np.random.default_rng(seed)
    return Environments(suite, task, Scaler(), 2, generator), generator


def test_a_truncated_episode_keeps_its_last_value_and_a_return_goes_on_into_the_next_rollout():
    envs, generator = begun(suite_of(toy("Count")), 0, 0)
    first, second = (envs.act(Coin(), steps, generator) for steps in (8, 2))
    assert first.observations[1, :, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert first.next_values[1].tolist() == [10, 20, 30, 10, 20, 30, 10, 20]
    assert first.earned[1].tolist() == [1, 3, 6, 1, 3, 6, 1, 3]
    assert first.ended[1].nonzero()[0].tolist() == [2, 5] and not first.terminated.any()
    assert [first.last_seen[1, step].tolist() for step in (2, 5, 7)] == [[3], [3], [2]]
    assert second.earned[1].tolist() == [6, 1]


def test_agents_that_act_together_see_what_each_would_alone():
    suite = suite_of(toy("Count", length=2), toy("Count", length=4, terminates=True), toy("Cue"))
    stack, generators = zip(*(begun(suite, task, task) for task in range(3)), strict=True)
    for task, together in enumerate(act_together(stack, Coin().predict, 9, generators)):
        envs, generator = begun(suite, task, task)
        np.testing.assert_equal(tuple(together), tuple(envs.act(Coin(), 9, generator)))


def test_an_episode_is_a_success_if_any_of_its_steps_said_so():
    suite, generator = (
        suite_of(toy("Count"), toy("Cue", tells="is_success"), toy("Cue")),
        np.random.default_rng(0),
    )
    played = [play(Coin(0.25), suite, task, Scaler(), 400, generator) for task in range(3)]
    assert played[0] == (6, 1200, pytest.approx(0.25, abs=0.07))
    assert played[1].success == played[1].mean_return == pytest.approx(0.5, abs=0.08)
    assert played[2].success is None
