"""The learner. It has no protocol beyond following agent 0's curriculum."""

from l2d2c_sim.learning.weights import Model, WeightLearner, WeightState
from l2d2c_sim.seam import Job, OneNetwork, Outcome
from l2d2c_sim.tasks.table import frozen


class PPO(WeightLearner):
    """Trains the network's weights on one task after another, and forgets."""

    protocol = OneNetwork

    def iterate(self, job: Job, state: WeightState) -> Outcome:
        self.begin_iteration(job, state, self.model(job))
        while not state.update.is_over:
            self.descend(state, state.update.gradient())
        return self.end_update(job, state, Model(frozen(state.weights)))
