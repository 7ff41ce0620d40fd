"""The learner. It has no protocol beyond following agent 0's curriculum."""

from typing import Annotated, Literal

import numpy as np

from l2d2c_sim.seam import (
    AnyCase,
    Backbone,
    Batch,
    Job,
    Life,
    Number,
    OneNetwork,
    Outcome,
    PPOSettings,
    Probability,
    WeightLearner,
    distribution_of,
    frozen,
)


class EWCSettings(PPOSettings):
    """The keys of `learner`. docs/baselines.md explains them."""

    heads: Annotated[Literal["single", "multi"], AnyCase] = "single"
    coefficient: Number = 100.0
    decay: Probability = 0.5


class OnlineEWC(WeightLearner):
    """Adds coefficient / 2 × Σ Fisher × (weight − anchor)² to the loss. A task's own heads go free."""

    protocol = OneNetwork
    takes_other_protocols = False  # its payload is more than the arrays that they would exchange

    Settings = EWCSettings

    def iterate(self, job: Job, life: Life) -> Outcome:
        model, settings = self.model(job), self.settings
        shared = self.backbone.spans[-2].start if settings.heads == "multi" else self.backbone.size
        batch = self.begin_iteration(job, life, model)
        stiffness = None if model.importance is None else np.float32(settings.coefficient) * model.importance
        while not life.update.is_over:
            gradient = life.update.gradient()
            if stiffness is not None:
                gradient[:shared] += stiffness * (life.weights[:shared] - model.anchor)
            self.descend(life, gradient)
        weights = life.weights
        model = model._replace(weights=frozen(np.concatenate([weights[:shared], model.weights[shared:]])))
        if settings.heads == "multi":
            model = model._replace(heads={**model.heads, job.task: frozen(weights[shared:].copy())})
        if (job.number + 1) % self.scenario.iterations_per_slot == 0:
            earlier = 0.0 if model.importance is None else np.float32(settings.decay) * model.importance
            fisher = earlier + fisher_diagonal(self.backbone, weights, batch)[:shared]
            model = model._replace(anchor=model.weights[:shared], importance=frozen(fisher))
        return self.end_update(job, life, model)


def fisher_diagonal(backbone: Backbone, weights: np.ndarray, batch: Batch) -> np.ndarray:
    """The mean over the batch's steps of (∂ log π(a) / ∂ weight)², in exact expectation over all actions."""
    rows, counts = np.unique(batch.shown, return_counts=True)
    *hidden, policy, _ = backbone.layers(weights.astype(np.float64)).values()
    signals = [batch.observations[rows].astype(np.float64)]
    # Einsum and not BLAS, whose rounding may depend on its threads.
    for layer in hidden:
        signals.append(np.maximum(np.einsum("si,oi->so", signals[-1], layer), 0))
    head = np.einsum("si,oi->so", signals[-1], policy)
    shares, errors = distribution_of(backbone.choices).fisher_factors(head)
    shares = shares * (counts / counts.sum())[:, None]

    fisher = np.zeros(backbone.size, np.float32)
    layers = zip([*hidden, policy], signals, backbone.layers(fisher).values(), strict=False)
    for layer, signal, target in reversed(list(layers)):
        target[:] = np.einsum("so,si->oi", np.einsum("sa,sao->so", shares, errors**2), signal**2)
        errors = np.einsum("sao,oi->sai", errors, layer) * (signal > 0)[:, None]
    return fisher
