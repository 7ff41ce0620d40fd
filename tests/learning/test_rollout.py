"""Acting and targets, with networks and tasks so simple that the answers are known."""

import numpy as np
import pytest

from l2d2c_sim.learning.ppo import rollout
from l2d2c_sim.learning.ppo.rollout import Episodes, TableActor
from l2d2c_sim.learning.ppo.targets import advantages_and_returns, make_batch, normalised, performance
from l2d2c_sim.tasks.ctgraph import CTGraph
from l2d2c_sim.tasks.table import StateTable, frozen, tabulate


class Player:
    """Heads for leaf 0, and slips with some probability at every step. A state's value is its number."""

    def __init__(self, slip=0.0):
        self.slip = slip
        self.asked = []

    def predict(self, observations):
        states = observations[:, 0].astype(int)
        self.asked += states.tolist()
        policies = np.tile([1 - self.slip, self.slip, 0], (len(states), 1))
        policies[np.isin(states, [9, 10, 11])] = [0, 1 - self.slip, self.slip]
        return np.log(policies + 1e-300).astype(np.float32), states.astype(np.float32)


def actor(player=None, **graph):
    states = frozen(np.arange(16, dtype=np.int64))
    return TableActor(player or Player(), StateTable(tabulate(CTGraph(**graph)), states[:, None], states))


def act(actor, steps, envs=1):
    return actor.act(Episodes.begin(actor.table, envs), steps, np.random.default_rng(0))


def targets(terminated, ended):
    rewards = np.array([[1.0, 2, 4]])
    values, next_values = np.array([[[1, 2, 3]], [[2, 8, 16]]], np.float32)
    flags = np.array([[terminated], [ended]], bool)
    found = advantages_and_returns(rewards, values, next_values, *flags, 0.5, 0.25)
    return [column[0].tolist() for column in found]


def test_the_rollouts_end_is_bootstrapped():
    assert targets([0, 0, 0], [0, 0, 0]) == [[1 + 5.125 / 8, 4 + 9 / 8, 9], [5, 8, 12]]


def test_nothing_follows_termination():
    assert targets([0, 1, 0], [0, 1, 0]) == [[1, 0, 9], [2, 2, 12]]
    assert targets([0, 1, 1], [0, 1, 1]) == [[1, 0, 1], [2, 2, 4]]


def test_truncation_is_bootstrapped_and_cuts_the_sum():
    assert targets([0, 0, 0], [0, 1, 0]) == [[1.5, 4, 9], [4, 6, 12]]


def test_truncation_bootstraps_from_the_final_state_and_not_from_home():
    limited = actor(step_limit=2)
    trace = act(limited, 5)
    assert trace.states.tolist() == [[0, 2, 0, 2, 0]]
    assert not trace.terminated.any()
    assert make_batch(limited, trace, 0.5, 1.0).returns.tolist() == [9 / 4, 9 / 2, 9 / 4, 9 / 2, 1]


def test_advantages_are_normalised():
    assert normalised(np.array([1.0, 3, 5])) == pytest.approx([-1, 0, 1])
    assert normalised(np.array([2.0, 2])).tolist() == [0, 0]
    assert normalised(np.array([2.0])).tolist() == [0]


def test_performance_is_a_mean_over_environments():
    earned = np.array([[1.0, 0, 0, 0], [0, 0, 1, 1], [5, 5, 5, 5]])
    ended = np.array([[1, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]], bool)
    assert performance(earned, ended, 0.4) == (pytest.approx((0.25 + 1 + 0.4) / 3), 5)
    assert performance(earned, np.zeros_like(ended), 0.1) == (0.1, 0)


def test_episodes_carry_on_between_rollouts_and_restart_at_once():
    perfect, random = actor(), np.random.default_rng(0)
    episodes = Episodes.begin(perfect.table, 1)
    assert perfect.act(episodes, 6, random).states.tolist() == [[0, 2, 9, 3, 10, 5]]
    trace = perfect.act(episodes, 3, random)
    assert trace.states.tolist() == [[12, 0, 2]]
    assert trace.ended.tolist() == [[True, False, False]]
    assert trace.earned.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(("wait", "expected"), [(0.0, 0.9**5), (0.75, (0.225 / 0.325) ** 3 * 0.81)])
def test_evaluation_finds_the_exact_return(wait, expected):
    slippery = actor(Player(slip=0.1), wait_probability=wait)
    assert slippery.play(20_000, np.random.default_rng(1))[0] == pytest.approx(expected, abs=0.012)


def test_evaluation_plays_long_episodes_to_their_end():
    assert actor(wait_probability=0.999).play(5, np.random.default_rng(1))[0] == 1
    assert actor().play(5, np.random.default_rng(1)) == (1, 35)


@pytest.mark.parametrize("limit", [None, 3])
def test_predicting_states_as_they_are_reached_changes_nothing(monkeypatch, limit):
    def batch(player):
        chosen = actor(player, wait_probability=0.3, step_limit=limit)
        return make_batch(chosen, act(chosen, 40, envs=3), 0.9, 0.9)

    at_once, lazy = batch(Player(0.1)), Player(0.1)
    monkeypatch.setattr(rollout, "_FEW_STATES", 0)
    assert all(map(np.array_equal, batch(lazy), at_once))
    assert len(set(lazy.asked)) == len(lazy.asked) < 16
