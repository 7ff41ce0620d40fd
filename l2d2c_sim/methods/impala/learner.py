"""IMPALA (Espeholt et al., 2018): actors play slightly old weights, and a learner corrects with V-trace."""

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Parcel
from l2d2c_sim.learners.compiled import kernel
from l2d2c_sim.learners.engines.cpu.stepwise import Stepwise
from l2d2c_sim.learners.ppo.batch import Batch, Policy, check_finite
from l2d2c_sim.learners.ppo.experience import Trajectory
from l2d2c_sim.learners.weights import Life, Model, WeightLearner
from l2d2c_sim.tasks.table import frozen


class Impala(WeightLearner):
    statistics = ("episodes",)  # the actors have the rows of the training table, and they learn nothing

    def act(self, job: Job, life: Life) -> Outcome:
        model = self._model(job)
        seen = self._act(job, life, self.networks.network(model.weights), np.random.default_rng(job.seed))
        trajectory = seen.trajectory()
        parcel = Parcel(trajectory.encoded_size, trajectory)
        return Outcome(model, life.performance, life, (float(life.episodes),), parcel)

    def learn(self, job: Job, life: Life) -> Outcome:
        life.weights = self._model(job).weights.copy()
        network, orders = (
            self.networks.network(life.weights),
            self.collector.orders(np.random.default_rng(job.seed)),
        )
        life.update = Stepwise(network, self._corrected(network, job.inputs[0]), orders)
        while not life.update.is_over:
            self._descend(life, life.update.gradient())
        check_finite(life.update.diagnostics(), job)
        model = Model(frozen(life.weights))
        return Outcome(model, 0.0, life, parcel=Parcel(model.weights.nbytes, model))

    def _corrected(self, policy: Policy, trajectory: Trajectory) -> Batch:
        """PPO's ratios start from the learner's own policy, so the first gradient is IMPALA's.

        The advantages are not normalised: off the policy, taking their mean away would bias the gradient.
        """
        settings, shown, actions = self.collector.settings, trajectory.shown, trajectory.actions
        log_policy, values = policy.predict(trajectory.observations)
        own = log_policy[shown, actions]
        ratios = np.exp(own.astype(np.float64) - trajectory.log_probabilities)
        outcomes = trajectory.rewards, trajectory.terminated, trajectory.ended
        advantages, targets = v_trace(
            ratios,
            values[shown],
            values[trajectory.following],
            *outcomes,
            settings.discount,
            settings.gae_lambda,
        )
        by_step = shown.ravel(), actions.ravel(), own.ravel(), advantages.ravel(), targets.ravel()
        return Batch(trajectory.observations, *by_step)


@kernel
def v_trace(
    ratios: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    discount: float,
    trace_decay: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The policy's advantages and the value's targets, by environment and step. Ratios are cut at 1."""
    envs, steps = rewards.shape
    advantages, targets = np.empty((envs, steps), np.float32), np.empty((envs, steps), np.float32)
    for env in range(envs):
        correction = 0.0  # the next step's target less its value
        for step in range(steps - 1, -1, -1):
            weight = min(1.0, ratios[env, step])
            next_value = 0.0 if terminated[env, step] else next_values[env, step]
            onwards = 0.0 if ended[env, step] else discount * correction
            td_error = rewards[env, step] + discount * next_value - values[env, step]
            advantages[env, step] = weight * (td_error + onwards)
            correction = weight * (td_error + trace_decay * onwards)
            targets[env, step] = values[env, step] + correction
    return advantages, targets
