"""The baselines that learn alone: PPO, and PPO with online EWC (Schwarz et al., 2018)."""

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.learners.backbone import Backbone, softmax
from l2d2c_sim.learners.ppo.batch import Batch
from l2d2c_sim.learners.weights import Life, Model, WeightLearner
from l2d2c_sim.scenario.learners import EWCSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.table import frozen


class PlainPPO(WeightLearner):
    def iterate(self, job: Job, life: Life) -> Outcome:
        self._begin_update(job, life, self._model(job))
        while not life.update.is_over:
            self._descend(life, life.update.gradient())
        return self._end_update(job, life, Model(frozen(life.weights)))


class OnlineEWC(WeightLearner):
    """Adds coefficient / 2 × Σ Fisher × (weight − anchor)² to the loss. A task's own heads go free."""

    def __init__(self, scenario: Scenario, settings: EWCSettings) -> None:
        super().__init__(scenario, settings)
        self._settings = settings
        self._shared = self.backbone.spans[-2].start if settings.heads == "multi" else self.backbone.size

    def iterate(self, job: Job, life: Life) -> Outcome:
        model, settings, shared = self._model(job), self._settings, self._shared
        seen = self._begin_update(job, life, model)
        stiffness = None if model.fisher is None else np.float32(settings.coefficient) * model.fisher
        while not life.update.is_over:
            gradient = life.update.gradient()
            if stiffness is not None:
                gradient[:shared] += stiffness * (life.weights[:shared] - model.anchor)
            self._descend(life, gradient)
        weights = life.weights
        model = model._replace(weights=frozen(np.concatenate([weights[:shared], model.weights[shared:]])))
        if settings.heads == "multi":
            model = model._replace(heads={**model.heads, job.task: frozen(weights[shared:].copy())})
        if (job.number + 1) % self._per_slot == 0:
            earlier = 0.0 if model.fisher is None else np.float32(settings.decay) * model.fisher
            fisher = earlier + fisher_diagonal(self.backbone, weights, seen.batch)[:shared]
            model = model._replace(anchor=model.weights[:shared], fisher=frozen(fisher))
        return self._end_update(job, life, model)


def fisher_diagonal(backbone: Backbone, weights: np.ndarray, batch: Batch) -> np.ndarray:
    """The mean over the batch's steps of Σ π(a) (∂ log π(a) / ∂ weight)², with the sum over all actions."""
    rows, counts = np.unique(batch.shown, return_counts=True)
    *hidden, policy, _ = backbone.layers(weights.astype(np.float64)).values()
    signals = [batch.observations[rows].astype(np.float64)]
    # Einsum and not BLAS, whose rounding may depend on its threads.
    for layer in hidden:
        signals.append(np.maximum(np.einsum("si,oi->so", signals[-1], layer), 0))
    chances = softmax(np.einsum("si,oi->so", signals[-1], policy))
    shares = chances * (counts / counts.sum())[:, None]

    fisher = np.zeros(backbone.size, np.float32)
    errors = np.eye(len(policy)) - chances[:, None]  # by observation, action and output
    layers = zip([*hidden, policy], signals, backbone.layers(fisher).values(), strict=False)
    for layer, signal, target in reversed(list(layers)):
        target[:] = np.einsum("so,si->oi", np.einsum("sa,sao->so", shares, errors**2), signal**2)
        errors = np.einsum("sao,oi->sai", errors, layer) * (signal > 0)[:, None]
    return fisher
