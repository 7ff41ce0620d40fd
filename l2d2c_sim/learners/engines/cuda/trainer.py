"""Mask-PPO's iterations on the triton engine, a batch of jobs at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.learners.backbone import Backbone, softmax
from l2d2c_sim.learners.engines.cpu.engine import FusedEngine
from l2d2c_sim.learners.engines.cuda.engine import DeviceComposition, Optimiser, Seat, TritonEngine
from l2d2c_sim.learners.engines.cuda.layout import states_on_device
from l2d2c_sim.learners.engines.cuda.scores import DeviceScores
from l2d2c_sim.learners.engines.iteration import Iteration, Update
from l2d2c_sim.learners.ppo.batch import Batch, Policy, Rules
from l2d2c_sim.learners.ppo.distributions import distribution_of
from l2d2c_sim.learners.ppo.experience import Collector
from l2d2c_sim.learners.ppo.rollout import Tabulated


class _Shown(NamedTuple):
    """The distinct observations of a task's table."""

    observations: np.ndarray
    of_state: np.ndarray
    of_row: np.ndarray  # for each of the table's rows, which tasks may share


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise RunFailed("the GPU ran out of memory. Lower learner.batch, or use --device cpu.") from None


class TritonTrainer:
    """Environments are stepped on the host. For a small table the device says what each state's policy is.

    Other tasks ask the network at every step, which is quicker on the CPU than by a round trip to the device.
    Their rollouts use the `host` engine, and need to know which weights are on.
    """

    def __init__(
        self, backbone: Backbone, collector: Collector, host: FusedEngine, device: str, batch: int
    ) -> None:
        self._backbone, self._collector, self._host, self._batch = backbone, collector, host, batch
        rules, steps = Rules.of(collector.settings), collector.settings.steps_per_iteration
        self._states = states_on_device(collector.suite)
        known = self._states or steps
        with _enough_memory():
            self._engine = TritonEngine(backbone, rules, device, batch, steps, known, self._states)
        self._shown = lru_cache(1024)(self._find_shown)
        self._lock = Lock()

    def optimiser(self, mean_squares: Optimiser | None = None) -> Optimiser:
        return mean_squares or Optimiser()

    def compose(
        self, own: Any, others: Sequence[tuple[int, Any]], own_weight: float | None
    ) -> DeviceComposition:
        with _enough_memory():
            sources = [(label, self._on_device(scores)) for label, scores in others]
            return DeviceComposition(self._backbone, self._on_device(own), sources, own_weight)

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        batches = (iterations[at : at + self._batch] for at in range(0, len(iterations), self._batch))
        with self._lock, _enough_memory():
            return [update for batch in batches for update in self._train(batch)]

    def _train(self, iterations: Sequence[Iteration]) -> Iterator[Update]:
        engine, collector = self._engine, self._collector
        engine.load([self._seat(each) for each in iterations])
        experiences, batches, orders = [], [], []
        for each, policy in zip(iterations, self._policies(iterations), strict=True):
            seen = collector.collect(policy, each.task, each.state.episodes, each.earlier, each.generator)
            experiences.append(seen)
            batches.append(self._compact(seen.batch, each.task))
            orders.append(collector.orders(each.generator))
        measured = engine.update(batches, orders)
        results = zip(iterations, experiences, measured, engine.save(), strict=True)
        for each, seen, diagnostics, (tensor, is_finite) in results:
            scores: Any = DeviceScores(tensor)
            rollout = seen.trajectory().rollout() if each.keep_rollout else None
            # The check that stops the run looks only at scores on the host.
            scores = scores if is_finite else scores.on_host()
            yield Update(scores, seen.performance, seen.episodes, diagnostics, rollout)

    def _seat(self, iteration: Iteration) -> Seat:
        if composition := iteration.state.composition:
            return Seat(composition, composition.squares[0])
        return Seat(self._on_device(iteration.scores), iteration.state.optimiser)

    def _on_device(self, scores: Any) -> Tensor:
        if isinstance(scores, DeviceComposition):  # a sum that goes into another before it is ever trained
            layers = zip(softmax(scores.logits).tolist(), self._backbone.spans, strict=True)
            terms = (
                [share * source[span] for share, source in zip(shares, scores.sources, strict=True)]
                for shares, span in layers
            )
            return torch.cat([sum(rest, first) for first, *rest in terms])
        size = self._backbone.size
        if isinstance(scores, DeviceScores) and len(scores) == size:
            return scores.tensor
        if scores.shape != (size,) or scores.dtype != np.float32:  # the kernels check no address
            raise ValueError(f"Expected {size:,} float32 scores, not {scores.shape} of {scores.dtype}.")
        return self._engine.tensor(np.ascontiguousarray(scores))

    def _policies(self, iterations: Sequence[Iteration]) -> Iterator[Policy | Tabulated]:
        if not self._states:
            yield from (self._host.network(on.astype(np.float32)) for on in self._engine.weights_on())
            return
        tables = [self._shown(each.task) for each in iterations]
        heads = self._engine.predict([table.observations for table in tables])
        policies = distribution_of(self._backbone.choices).policy(heads.reshape(-1, heads.shape[2])[:, :-1])
        by_seat = zip(tables, policies.reshape(*heads.shape[:2], -1), heads[..., -1], strict=True)
        for table, policy, values in by_seat:
            yield Tabulated(policy[table.of_state], values[table.of_state])

    def _compact(self, batch: Batch, task: int) -> Batch:
        """With no more observations than the engine has room for."""
        if self._states:
            table = self._shown(task)
            return batch._replace(observations=table.observations, shown=table.of_row[batch.shown])
        rows, places = np.unique(batch.shown, return_inverse=True)
        return batch._replace(observations=batch.observations[rows], shown=places)

    def _find_shown(self, task: int) -> _Shown:
        table = self._collector.suite.table(task)
        assert table is not None
        rows, of_state = np.unique(table.shows, return_inverse=True)
        return _Shown(table.observations[rows], of_state, np.searchsorted(rows, np.arange(rows[-1] + 1)))
