"""Jobs in batches of one fixed width, where each agent has a fixed seat.

Libraries round differently with a tensor's shape, and with a row's place in it. With both fixed, a job meets
the same arithmetic whatever is beside it.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.jobs import Rollout
from l2d2c_sim.learners.backbone import Backbone
from l2d2c_sim.learners.engines.cpu.engine import FusedEngine
from l2d2c_sim.learners.engines.iteration import Iteration, Update
from l2d2c_sim.learners.engines.reference.graphs import Replayed
from l2d2c_sim.learners.engines.reference.rollout import Played, Tables, play
from l2d2c_sim.learners.engines.reference.seats import Seats
from l2d2c_sim.learners.engines.reference.update import Definition, Samples
from l2d2c_sim.learners.ppo.batch import Diagnostics
from l2d2c_sim.learners.ppo.experience import Collector
from l2d2c_sim.learners.ppo.rollout import Episodes

# The device predicts every state of a table. With more, or with no table, the CPU acts and the device learns.
MOST_STATES = 512

Measured = list[tuple[float, int, Rollout | None]]  # each job's performance, episodes and rollout


class TorchTrainer:
    def __init__(
        self, backbone: Backbone, actor: FusedEngine, collector: Collector, device: str, width: int
    ) -> None:
        if device == "cuda":
            if not torch.cuda.is_available():
                raise BadInput("device cuda: PyTorch finds no CUDA device here. Use device cpu or auto.")
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it cuBLAS does not repeat
            torch.use_deterministic_algorithms(True)
        self._device, self._width, self._size = torch.device(device), width, backbone.size
        self._actor, self._collector = actor, collector
        self._definition = Definition(backbone, actor.rules, self._device)
        states = collector.suite.most_states()
        self._states = states if states is not None and states <= MOST_STATES else 0
        self._tables = lru_cache(max(1024, width))(self._upload_table)
        self._play, self._update = Replayed(self.play), Replayed(self.update)

    def optimiser(self, mean_squares: np.ndarray | None = None) -> Tensor:
        start = np.zeros(self._size, np.float32) if mean_squares is None else mean_squares
        return torch.tensor(start, device=self._device)

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        torch.set_num_threads(1)  # sums split over threads round differently; each thread has this setting
        batches: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)  # in each, the iteration by seat
        turns: Counter[tuple[int, int]] = Counter()
        for index, iteration in enumerate(iterations):
            sources = len(iteration.state.composition.others) if iteration.state.composition else 0
            seat = iteration.agent % self._width
            batches[sources, turns[sources, seat]][seat] = index
            turns[sources, seat] += 1
        update: dict[int, Update] = {}
        for seated in batches.values():
            update.update(
                zip(seated.values(), self._train([iterations[at] for at in seated.values()]), strict=True)
            )
        return [update[index] for index in range(len(iterations))]

    def play(self, scores: Tensor, earlier: Tensor, draws: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        """The rollout, as the flat tensors of a graph. `rest` is the episodes, then the tables."""
        settings = self._collector.settings
        played: Played = play(self._definition, settings, scores, Tables(*rest[3:]), rest[:3], earlier, draws)
        return played.performance, played.ended, *played.episodes, *played.samples

    def update(self, scores: Tensor, squares: Tensor, orders: Tensor, *samples: Tensor) -> tuple[Tensor, ...]:
        """The same for an update without a composition."""
        return scores, squares, self._definition.update([scores], [squares], Samples(*samples), orders)

    def _train(self, iterations: list[Iteration]) -> list[Update]:
        seats = Seats([iteration.agent % self._width for iteration in iterations], self._width, self._device)
        scores = seats.fill(iteration.scores for iteration in iterations)
        samples, measured = (
            self._play_tables(iterations, seats, scores)
            if self._states and not any(iteration.keep_rollout for iteration in iterations)
            else self._play_on_cpu(iterations, seats)
        )
        orders = seats.fill(self._collector.orders(iteration.generator) for iteration in iterations)
        if iterations[0].state.composition:
            scores, diagnostics = self._update_composed(iterations, seats, samples, orders)
        else:
            squares = seats.fill(iteration.state.optimiser for iteration in iterations)
            scores, squares, diagnostics = self._update(scores, squares, orders, *samples)
            for iteration, seat in zip(iterations, seats.taken, strict=True):
                iteration.state.optimiser.copy_(squares[seat])
        rows = zip(seats.read(scores), measured, seats.read(diagnostics).tolist(), strict=True)
        # A copy, or one mask that is kept would keep its whole batch.
        return [Update(own.copy(), *seen[:2], Diagnostics(*figures), seen[2]) for own, seen, figures in rows]

    def _play_tables(
        self, iterations: list[Iteration], seats: Seats, scores: Tensor
    ) -> tuple[Samples, Measured]:
        settings = self._collector.settings
        running = [each.state.episodes for each in iterations if isinstance(each.state.episodes, Episodes)]
        performance, ended, *rest = self._play(
            scores,
            seats.fill(np.array(iteration.earlier) for iteration in iterations),
            seats.fill(
                iteration.generator.random((settings.envs, settings.rollout, 2)) for iteration in iterations
            ),
            *map(seats.fill, zip(*running, strict=True)),
            *map(seats.fill, zip(*(self._tables(iteration.task) for iteration in iterations), strict=True)),
        )
        for kept, now in zip(zip(*running, strict=True), rest[:3], strict=True):
            seats.read_into(kept, now)
        measured = zip(seats.read(performance).tolist(), seats.read(ended).tolist(), strict=True)
        return Samples(*rest[3:]), [(*each, None) for each in measured]

    def _play_on_cpu(self, iterations: list[Iteration], seats: Seats) -> tuple[Samples, Measured]:
        seen = [
            self._collector.collect(self._actor.network(scores), task, state.episodes, earlier, generator)
            for _, task, scores, earlier, state, generator, _ in iterations
        ]
        columns = ((each.batch.observations[each.batch.shown], *each.batch[2:]) for each in seen)
        samples = Samples(*map(seats.fill, zip(*columns, strict=True)))
        return samples, [
            (each.performance, each.episodes, each.trajectory().rollout() if iteration.keep_rollout else None)
            for each, iteration in zip(seen, iterations, strict=True)
        ]

    def _update_composed(
        self, iterations: list[Iteration], seats: Seats, samples: Samples, orders: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Not as a graph, because each number of sources would need its own."""
        compositions = [
            iteration.state.composition for iteration in iterations if iteration.state.composition
        ]
        kept = list(zip(*((*each.parameters, *each.squares) for each in compositions), strict=True))
        own, logits, *squares = trained = [seats.fill(arrays) for arrays in kept]
        others = seats.fill(np.stack(each.others) for each in compositions)
        diagnostics = self._definition.update([own, logits], squares, samples, orders, others)
        for arrays, now in zip(kept, trained, strict=True):
            seats.read_into(arrays, now)
        return self._definition.compose(own, logits, others), diagnostics

    def _upload_table(self, task: int) -> Tables:
        table = self._collector.suite.table(task)
        assert table is not None
        return Tables.of(table, self._states, self._device)
