"""The learner: an actor's rollout, and the central learner's update on one."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from l2d2c_sim.learning.compiled import kernel
from l2d2c_sim.learning.ppo.batch import Batch, Policy
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.learning.weights import Model, WeightLearner, WeightState
from l2d2c_sim.methods.impala.protocol import Actor
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.seam import Attachment, Job, Outcome, Probability
from l2d2c_sim.tasks.table import frozen


class ImpalaSettings(PPOSettings):
    """The keys of `learner`. docs/keys.md lists them."""

    update_share: Annotated[Probability, Field(gt=0, lt=1)] = 0.25

    @field_validator("value_target")
    @classmethod
    def _is_left_alone(cls, target: str) -> str:
        if target == "gae":
            raise ValueError("IMPALA's value head learns from V-trace. Leave this out.")
        return target


class Impala(WeightLearner):
    """Its operations are `play_newest` for the actors and `learn` for the central learner."""

    statistics = ("episodes",)  # the actors have the rows of the training table, and they learn nothing
    protocol = Actor
    takes_other_protocols = False

    Settings = ImpalaSettings

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {key: value for key, value in super().defaults(scenario).items() if key != "value_target"}

    def play_newest(self, job: Job, state: WeightState) -> Outcome:
        model = job.inputs[0] if job.inputs else self.model(job)
        seen = self.act(job, state, self.policy(model, job.task), np.random.default_rng(job.seed))
        trajectory = seen.trajectory()
        attachment = Attachment(trajectory.encoded_size, trajectory)
        return Outcome(model, state.performance, state, (float(state.episodes),), attachment)

    def learn(self, job: Job, state: WeightState) -> Outcome:
        state.weights = self.model(job).weights.copy()
        network = self.host.network(state.weights, job.task)
        self.begin_update(
            state, network, self._corrected(network, job.inputs[0]), np.random.default_rng(job.seed)
        )
        while not state.update.is_over:
            self.descend(state, state.update.gradient())
        model = self.end_update(job, state, Model(frozen(state.weights))).payload
        return Outcome(model, 0.0, state, attachment=Attachment(model.weights.nbytes, model))

    def _corrected(self, policy: Policy, trajectory: Any) -> Batch:
        """PPO's ratios start from the learner's own policy, so the first gradient is IMPALA's.

        The advantages are not normalised: off the policy, taking their mean away would bias the gradient.
        """
        settings, shown, actions = self.collector.settings, trajectory.shown, trajectory.actions
        policies, values = policy.predict(trajectory.observations)
        own = distribution_of(self.backbone.choices).log_probabilities(policies[shown], actions)
        ratios = np.exp(own.astype(np.float64) - trajectory.log_probabilities)
        outcomes = trajectory.scaled_rewards, trajectory.terminated, trajectory.ended
        advantages, targets = v_trace(
            ratios,
            values[shown],
            values[trajectory.following],
            *outcomes,
            settings.discount,
            settings.gae_lambda,
        )
        by_step = shown.ravel(), np.concatenate(actions), own.ravel(), advantages.ravel(), targets.ravel()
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
