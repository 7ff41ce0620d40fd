"""Mask-PPO's iterations on the triton engine, a batch of jobs at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.kernels.cpu.network import FusedNetworks
from l2d2c_sim.kernels.cuda.layout import states_on_device
from l2d2c_sim.kernels.cuda.stack import DeviceComposition, DeviceRMSprop, DeviceStack, Seat
from l2d2c_sim.kernels.cuda.tables import Seats, TableRollouts
from l2d2c_sim.learning.backbone import Backbone, softmax
from l2d2c_sim.learning.device_scores import DeviceScores
from l2d2c_sim.learning.engine import Engine, Iteration, Update
from l2d2c_sim.learning.ppo.batch import Batch, Policy
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.learning.ppo.experience import Collector
from l2d2c_sim.learning.ppo.rollout import Tabulated


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise RunFailed("the GPU ran out of memory. Lower learner.batch, or use --device cpu.") from None


class TritonEngine(Engine):
    """Environments are stepped on the host. For a small table the device says what each state's policy is.

    Other tasks ask the network at every step, which is quicker on the CPU than by a round trip to the device.
    Their rollouts use the fused kernels, and need to know which weights are on.
    """

    def __init__(
        self, backbone: Backbone, collector: Collector, masked: bool, device: str, batch: int
    ) -> None:
        super().__init__(backbone, collector, masked, device, batch)
        hyper, steps = self.hyperparameters, collector.settings.steps_per_iteration
        self._host = FusedNetworks(backbone, hyper)
        self._states = states_on_device(collector.suite)
        known = self._states or steps
        with _enough_memory():
            self._stack = DeviceStack(backbone, hyper, device, batch, steps, known, self._states)
        self._tables = TableRollouts(collector)
        self._lock = Lock()

    def optimiser(self, of_composition: DeviceRMSprop | None = None) -> DeviceRMSprop:
        return of_composition or DeviceRMSprop()

    def compose(
        self, own: Any, others: Sequence[tuple[int, Any]], own_weight: float | None
    ) -> DeviceComposition:
        with _enough_memory():
            sources = [(label, self._on_device(scores)) for label, scores in others]
            return DeviceComposition(self.backbone, self._on_device(own), sources, own_weight)

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        batches = (iterations[at : at + self.batch] for at in range(0, len(iterations), self.batch))
        with self._lock, _enough_memory():
            return [update for batch in batches for update in self._train(batch)]

    def _train(self, iterations: Sequence[Iteration]) -> Iterator[Update]:
        stack, collector, count = self._stack, self.collector, len(iterations)
        stack.load([self._seat(each) for each in iterations])
        orders = np.empty(
            (count, collector.settings.epochs, collector.settings.steps_per_iteration), np.int32
        )
        measured, rollouts = np.empty((count, 2)), {}
        left = self._roll_out_tables(iterations, orders, measured) if self._states else self._on_host()
        for seat, policy in left:
            each = iterations[seat]
            seen = collector.collect(policy, each.task, each.state.episodes, each.earlier, each.generator)
            stack.put(seat, self._compact(seen.batch, each.task))
            orders[seat], measured[seat] = collector.orders(each.generator), (seen.performance, seen.episodes)
            if each.keep_rollout:
                rollouts[seat] = seen.trajectory().rollout()
        results = zip(measured.tolist(), stack.update(orders), stack.save(), strict=True)
        for seat, ((performance, episodes), diagnostics, (tensor, is_finite)) in enumerate(results):
            scores: Any = DeviceScores(tensor)
            # The check that stops the run looks only at scores on the host.
            scores = scores if is_finite else scores.on_host()
            yield Update(scores, performance, int(episodes), diagnostics, rollouts.get(seat))

    def _seat(self, iteration: Iteration) -> Seat:
        if composition := iteration.state.composition:
            return Seat(composition, composition.optimisers[0])
        return Seat(self._on_device(iteration.scores), iteration.state.optimiser)

    def _on_device(self, scores: Any) -> Tensor:
        if isinstance(scores, DeviceComposition):  # a sum that goes into another before it is ever trained
            layers = zip(softmax(scores.logits).tolist(), self.backbone.spans, strict=True)
            terms = (
                [share * source[span] for share, source in zip(shares, scores.sources, strict=True)]
                for shares, span in layers
            )
            return torch.cat([sum(rest, first) for first, *rest in terms])
        size = self.backbone.size
        if isinstance(scores, DeviceScores) and scores.tensor.numel() == size:
            return scores.tensor
        if scores.shape != (size,) or scores.dtype != np.float32:  # the kernels check no address
            raise ValueError(f"Expected {size:,} float32 scores, not {scores.shape} of {scores.dtype}.")
        return self._stack.tensor(np.ascontiguousarray(scores))

    def _on_host(self) -> Iterable[tuple[int, Policy | Tabulated]]:
        return enumerate(self._host.network(on.astype(np.float32)) for on in self._stack.weights_on())

    def _roll_out_tables(
        self, iterations: Sequence[Iteration], orders: np.ndarray, measured: np.ndarray
    ) -> Iterable[tuple[int, Policy | Tabulated]]:
        """Gives the seats that are left to the collector: of a peer's mask, or of a rollout that is kept."""
        stack, tables = self._stack, [self._tables.shown(each.task) for each in iterations]
        heads = stack.predict([table.observations for table in tables])
        policies = distribution_of(self.backbone.choices).policy(heads.reshape(-1, heads.shape[2])[:, :-1])
        policies, values = policies.reshape(*heads.shape[:2], -1), heads[..., -1].copy()
        plain, left = {}, []
        for seat, (each, table) in enumerate(zip(iterations, tables, strict=True)):
            if each.keep_rollout or isnan(each.earlier):
                left.append((seat, Tabulated(policies[seat, table.of_state], values[seat, table.of_state])))
            else:
                plain[seat] = each
        self._tables.roll_out(plain, Seats(policies, values, stack.seen, stack.targets, orders, measured))
        return left

    def _compact(self, batch: Batch, task: int) -> Batch:
        """With no more observations than the engine has room for."""
        if self._states:
            table = self._tables.shown(task)
            return batch._replace(observations=table.observations, shown=table.of_row[batch.shown])
        rows, places = np.unique(batch.shown, return_inverse=True)
        return batch._replace(observations=batch.observations[rows], shown=places)
