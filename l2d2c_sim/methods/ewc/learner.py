"""The learner. It has no protocol beyond following agent 0's curriculum."""

from typing import Annotated, Literal

import numpy as np

from l2d2c_sim.learning.weights import WeightLearner, WeightState
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.seam import AnyCase, Job, Number, OneNetwork, Outcome, Probability
from l2d2c_sim.tasks.table import frozen


class EWCSettings(PPOSettings):
    """The keys of `learner`. docs/keys.md lists them."""

    heads: Annotated[Literal["single", "multi"], AnyCase] = "single"
    coefficient: Number = 100.0
    decay: Probability = 0.5


class OnlineEWC(WeightLearner):
    """Adds coefficient / 2 × Σ Fisher × (weight − anchor)² to the loss. A task's own heads go free."""

    protocol = OneNetwork
    takes_other_protocols = False  # its payload is more than the arrays that they would exchange

    Settings = EWCSettings

    def iterate(self, job: Job, state: WeightState) -> Outcome:
        model, settings = self.model(job), self.settings
        shared = self.backbone.heads_start if settings.heads == "multi" else self.backbone.size
        batch = self.begin_iteration(job, state, model)
        stiffness = None if model.importance is None else np.float32(settings.coefficient) * model.importance
        while not state.update.is_over:
            gradient = state.update.gradient()
            if stiffness is not None:
                gradient[:shared] += stiffness * (state.weights[:shared] - model.anchor)
            self.descend(state, gradient)
        weights = state.weights
        model = model._replace(weights=frozen(np.concatenate([weights[:shared], model.weights[shared:]])))
        if settings.heads == "multi":
            model = model._replace(heads={**model.heads, job.task: frozen(weights[shared:].copy())})
        if (job.number + 1) % self.scenario.iterations_per_slot == 0:
            earlier = 0.0 if model.importance is None else np.float32(settings.decay) * model.importance
            fisher = earlier + self.fisher_diagonal(weights, batch, job.task)[:shared]
            model = model._replace(anchor=model.weights[:shared], importance=frozen(fisher))
        return self.end_update(job, state, model)
