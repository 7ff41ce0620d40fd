"""A learner for collectives too large to train: it draws each performance from what real learners did."""

from bisect import bisect_right
from collections.abc import Sequence

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.learning.fit_file import Cell, Fit
from l2d2c_sim.learning.stand_in import StandIn
from l2d2c_sim.scenario.schema import Scenario


class Surrogate(StandIn):
    """A job's state is the number of iterations since the optimiser would have been reset."""

    def __init__(self, scenario: Scenario, fit: Fit) -> None:
        super().__init__(scenario)
        self._fit = fit
        self._following: dict[tuple[str, int, int], list[float]] = {}

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [self._iterate(job) for job in jobs]

    def _iterate(self, job: Job) -> Outcome:
        position = job.state or 0
        if job.mask is None:
            key = "new", position, 0
        else:
            key = (
                "adopted" if job.adopted else "own",
                position,
                bisect_right(self._fit.edges, job.mask.performance),
            )
        following = self._following.get(key)
        if following is None:
            following = self._following[key] = self._nearest(*key).following
        performance = following[job.seed * len(following) >> 64]
        return Outcome(performance, performance, min(position + 1, self._fit.iterations_per_slot - 1))

    def _nearest(self, origin: str, position: int, band: int) -> Cell:
        """The cell itself, or the most alike if the real runs never came there."""

        def distance(cell: Cell) -> tuple[int, int]:
            steps = 3 * abs(cell.band - band) + abs(cell.position - position) + 2 * (cell.origin != origin)
            # Nothing else is like a new mask, or like the first iteration after a reset.
            unlike = (cell.origin == "new") != (origin == "new") or (cell.position == 0) != (position == 0)
            return steps + 100 * unlike, -cell.seen

        return min(self._fit.cells, key=distance)
