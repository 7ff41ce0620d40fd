"""The learner. It has no protocol beyond following agent 0's curriculum."""

from l2d2c_sim.seam import Job, Life, Model, OneNetwork, Outcome, WeightLearner, frozen


class PPO(WeightLearner):
    """Trains the network's weights on one task after another, and forgets."""

    protocol = OneNetwork

    def iterate(self, job: Job, life: Life) -> Outcome:
        self.begin_iteration(job, life, self.model(job))
        while not life.update.is_over:
            self.descend(life, life.update.gradient())
        return self.end_update(job, life, Model(frozen(life.weights)))
