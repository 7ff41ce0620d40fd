"""The learner, which takes an iteration in parts so that gradients can be exchanged between them."""

from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field

from l2d2c_sim.learning.weights import Model, WeightLearner, WeightState
from l2d2c_sim.methods.dd_ppo.protocol import Worker
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.seam import Attachment, Job, Outcome, Probability
from l2d2c_sim.tasks.table import frozen


class DDPPOSettings(PPOSettings):
    """The keys of `learner`. docs/keys.md lists them."""

    update_share: Annotated[Probability, Field(gt=0, lt=1)] = 0.25


class DDPPO(WeightLearner):
    """An iteration is `roll_out`, a `differentiate` for each minibatch, and `finish`.

    A job's inputs are the last minibatch's gradients. All workers list them in one order, and so round alike.
    """

    inline = True
    protocol = Worker
    takes_other_protocols = False

    Settings = DDPPOSettings

    def roll_out(self, job: Job, state: WeightState) -> Outcome:
        self.begin_iteration(job, state, self.model(job))
        return Outcome(None, state.performance, state)

    def differentiate(self, job: Job, state: WeightState) -> Outcome:
        self._apply(job, state)
        gradient = frozen(state.update.gradient())
        return Outcome(None, state.performance, state, attachment=Attachment(gradient.nbytes, gradient))

    def finish(self, job: Job, state: WeightState) -> Outcome:
        self._apply(job, state)
        return self.end_update(job, state, Model(frozen(state.weights)))

    def _apply(self, job: Job, state: WeightState) -> None:
        if job.inputs:
            self.descend(state, reduce(np.add, job.inputs) / np.float32(len(job.inputs)))
