"""The learner, which takes an iteration in parts so that gradients can be exchanged between them."""

from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field

from l2d2c_sim.methods.dd_ppo.protocol import Worker
from l2d2c_sim.seam import (
    Attachment,
    Job,
    Life,
    Model,
    Outcome,
    PPOSettings,
    Probability,
    WeightLearner,
    frozen,
)


class DDPPOSettings(PPOSettings):
    """The keys of `learner`. docs/baselines.md explains them."""

    update_share: Annotated[Probability, Field(gt=0, lt=1)] = 0.25


class DDPPO(WeightLearner):
    """An iteration is `roll_out`, a `differentiate` for each minibatch, and `finish`.

    A job's inputs are the last minibatch's gradients. All workers list them in one order, and so round alike.
    """

    inline = True
    protocol = Worker
    takes_other_protocols = False

    Settings = DDPPOSettings

    def roll_out(self, job: Job, life: Life) -> Outcome:
        self.begin_iteration(job, life, self.model(job))
        return Outcome(None, life.performance, life)

    def differentiate(self, job: Job, life: Life) -> Outcome:
        self._apply(job, life)
        gradient = frozen(life.update.gradient())
        return Outcome(None, life.performance, life, attachment=Attachment(gradient.nbytes, gradient))

    def finish(self, job: Job, life: Life) -> Outcome:
        self._apply(job, life)
        return self.end_update(job, life, Model(frozen(life.weights)))

    def _apply(self, job: Job, life: Life) -> None:
        if job.inputs:
            self.descend(life, reduce(np.add, job.inputs) / np.float32(len(job.inputs)))
