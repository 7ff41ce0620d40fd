"""DD-PPO (Wijmans et al., 2020): workers step on the mean of their gradients, at every minibatch."""

from functools import reduce

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Parcel
from l2d2c_sim.learners.weights import Life, Model, WeightLearner
from l2d2c_sim.tasks.table import frozen


class DDPPO(WeightLearner):
    """An iteration is `roll_out`, a `differentiate` for each minibatch, and `finish`.

    A job's inputs are the last minibatch's gradients. All workers list them in one order, and so round alike.
    """

    inline = True

    def roll_out(self, job: Job, life: Life) -> Outcome:
        self._begin_update(job, life, self._model(job))
        return Outcome(None, life.performance, life)

    def differentiate(self, job: Job, life: Life) -> Outcome:
        self._apply(job, life)
        gradient = frozen(life.update.gradient())
        return Outcome(None, life.performance, life, parcel=Parcel(gradient.nbytes, gradient))

    def finish(self, job: Job, life: Life) -> Outcome:
        self._apply(job, life)
        return self._end_update(job, life, Model(frozen(life.weights)))

    def _apply(self, job: Job, life: Life) -> None:
        if job.inputs:
            self._descend(life, reduce(np.add, job.inputs) / np.float32(len(job.inputs)))
