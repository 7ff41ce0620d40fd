"""Acting in a task's table."""

from typing import NamedTuple

import numpy as np

from l2d2c_sim.learning.compiled import kernel
from l2d2c_sim.learning.ppo.batch import Policy
from l2d2c_sim.learning.ppo.sampling import choose
from l2d2c_sim.tasks.table import Moves, StateTable

# Up to this many states, predicting them all is cheaper than stopping for each one that is reached.
_FEW_STATES = 200


class Episodes(NamedTuple):
    """The episode in progress in each environment."""

    state: np.ndarray
    steps: np.ndarray
    earned: np.ndarray

    @classmethod
    def begin(cls, table: StateTable, envs: int) -> "Episodes":
        return cls(np.full(envs, table.moves.start, np.int64), np.zeros(envs, np.int64), np.zeros(envs))


class Trace(NamedTuple):
    """What happened, by environment and step."""

    states: np.ndarray
    actions: np.ndarray
    entered: np.ndarray  # where the action led, before any reset
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated
    earned: np.ndarray  # the episode's return so far


_TRACE_TYPES = (np.int64, np.int64, np.int64, np.float64, np.bool_, np.bool_, np.float64)


class Tabulated(NamedTuple):
    """A policy that has been worked out already, for every state of a table."""

    log_probabilities: np.ndarray
    values: np.ndarray


class TableActor:
    """A fixed policy in one task. It asks the network about each state at most once."""

    def __init__(self, network: Policy | Tabulated, table: StateTable) -> None:
        self.table = table
        self._network = network
        states, actions, _ = table.moves.entered.shape
        self._knows_all = states <= _FEW_STATES or isinstance(network, Tabulated)
        self._known = np.full(states, self._knows_all)
        if isinstance(network, Tabulated):
            self.log_probabilities, self.values = network
        elif self._knows_all:
            self.log_probabilities, self.values = network.predict(table.observations[table.shows])
        else:
            self.log_probabilities = np.zeros((states, actions), np.float32)
            self.values = np.zeros(states, np.float32)

    def consider(self, states: np.ndarray) -> None:
        """Makes sure that `log_probabilities` and `values` are filled in for these states."""
        if self._knows_all:
            return
        new = np.unique(states[~self._known[states]])
        if len(new):
            assert not isinstance(self._network, Tabulated)
            observations = self.table.observations[self.table.shows[new]]
            self.log_probabilities[new], self.values[new] = self._network.predict(observations)
            self._known[new] = True

    def act(self, episodes: Episodes, steps: int, generator: np.random.Generator) -> Trace:
        """Takes `steps` steps in each environment. An episode that ends is followed at once by a new one."""
        envs = len(episodes.state)
        draws = generator.random((envs, steps, 2))
        trace = Trace(*(np.empty((envs, steps), dtype) for dtype in _TRACE_TYPES))
        taken = np.zeros(envs, np.int64)
        while not walk(self.table.moves, self.log_probabilities, self._known, draws, episodes, taken, trace):
            self.consider(episodes.state)
        return trace

    def play(self, count: int, generator: np.random.Generator) -> tuple[float, int]:
        """Plays `count` whole episodes side by side. Stopping at the first to end would favour short ones."""
        episodes = Episodes.begin(self.table, count)
        total, played, steps = 0.0, 0, 8
        while len(episodes.state):
            trace = self.act(episodes, steps, generator)
            over = trace.ended.any(axis=1)
            total += trace.earned[over, trace.ended.argmax(axis=1)[over]].sum()
            played += int(np.where(over, trace.ended.argmax(axis=1) + 1, steps).sum())
            episodes = Episodes(*(column[~over] for column in episodes))
            steps = min(2 * steps, 512)
        return float(total / count), played


@kernel
def walk(
    moves: Moves,
    log_probabilities: np.ndarray,
    known: np.ndarray,
    draws: np.ndarray,
    episodes: Episodes,
    taken: np.ndarray,
    trace: Trace,
) -> bool:
    """Advances each environment to its last step or to a state that is not known. True if all are through."""
    envs, steps, _ = draws.shape
    through = True
    for env in range(envs):
        for step in range(taken[env], steps):
            state = episodes.state[env]
            if not known[state]:
                through = False
                break
            action = choose(log_probabilities[state], draws[env, step, 0])
            outcome = 0
            while draws[env, step, 1] >= moves.threshold[state, action, outcome]:
                outcome += 1
            move = state, action, outcome

            episodes.state[env] = moves.entered[move]
            episodes.steps[env] += 1
            reward = moves.reward[move]
            if moves.lateness_cost:
                reward *= 1 - moves.lateness_cost * (episodes.steps[env] / moves.step_limit)
            episodes.earned[env] += reward
            ended = moves.terminated[move] or episodes.steps[env] == moves.step_limit
            trace.states[env, step] = state
            trace.actions[env, step] = action
            trace.entered[env, step] = moves.entered[move]
            trace.rewards[env, step] = reward
            trace.terminated[env, step] = moves.terminated[move]
            trace.ended[env, step] = ended
            trace.earned[env, step] = episodes.earned[env]
            if ended:
                episodes.state[env] = moves.start
                episodes.steps[env] = 0
                episodes.earned[env] = 0.0
            taken[env] = step + 1
    return through
