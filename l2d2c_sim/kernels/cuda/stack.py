"""What a batch needs on the device, and the order of the launches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.kernels.cuda import descent, passes, seating
from l2d2c_sim.kernels.cuda.launching import Launcher
from l2d2c_sim.kernels.cuda.layout import BLOCK, FIGURES, GROUP, MOST_PARTS, DeviceLayout, groups
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.compiled import kernel
from l2d2c_sim.learning.composition import Shares
from l2d2c_sim.learning.ppo.batch import Batch, Diagnostics, Hyperparameters


@dataclass(slots=True)
class DeviceRMSprop:
    """RMSprop's mean squares, or None while they are all 0."""

    squares: Tensor | None = None


class DeviceComposition(Shares):
    """A weighted sum whose sources lie on the device. The logits are few, and go with each batch."""

    def __init__(
        self, backbone: Backbone, own: Tensor, others: Sequence[tuple[int, Tensor]], own_weight: float | None
    ) -> None:
        super().__init__(backbone, [label for label, _ in others], own_weight)
        self.sources = [own, *(scores for _, scores in others)]
        self.optimisers: list[Any] = [DeviceRMSprop(), np.zeros_like(self.logits)]

    def scores(self) -> "DeviceComposition":
        """It stands for its sum, which the kernels form."""
        return self


class Seat(NamedTuple):
    """A job in a batch. An update changes the optimiser and a composition, and never a tensor of scores."""

    scores: Tensor | DeviceComposition
    optimiser: DeviceRMSprop


class _Result(NamedTuple):
    squares: Tensor
    scores: Tensor
    trained: Tensor  # the scores again, or a sum's own source


class DeviceStack:
    """Trains up to `seats` jobs together: `load` them, `put` each one's rollout, `update`, and `save`.

    A rollout has `steps` steps and at most `known` distinct observations. `predict` takes `asked` of them.
    """

    def __init__(
        self,
        backbone: Backbone,
        hyper: Hyperparameters,
        device: str,
        seats: int,
        steps: int,
        known: int,
        asked: int = 0,
    ) -> None:
        layout = self._layout = DeviceLayout(backbone)
        gpu = self._gpu = Launcher(device, seats)
        self._cuts, self._tiles = np.array(hyper.cuts(steps)), len(layout.tile_table)
        self._groups = groups(min(groups(steps, hyper.minibatches), known))
        height, length = GROUP * max(self._groups, groups(asked)), max(steps, asked)
        targets = 3 + (len(backbone.choices) or layout.policy_outputs // 2)
        gpu.values |= {
            "signs": self.tensor(backbone.signs),
            "part_table": self.tensor(layout.part_table),
            "tile_table": self.tensor(layout.tile_table),
            "magnitudes": self.tensor(layout.magnitudes),
            "choice_edges": self.tensor(np.array([*accumulate(backbone.choices, initial=0)], np.int32)),
            "rate": float(hyper.learning_rate),
            "clip": float(hyper.clip),
            "entropy_weight": float(hyper.entropy),
            "value_weight": float(hyper.value_weight),
            "gradient_clip": float(hyper.gradient_clip),
            "minibatches": hyper.minibatches,
            "length": length,
            "height": height,
            "known": known,
            "SIZE": layout.size,
            "UNITS": layout.units,
            "ALIGNMENT": layout.alignment,
            "PARTS": len(layout.parts),
            "TILES": self._tiles,
            "HEADS": layout.heads.first_output,
            "POLICY": layout.policy_outputs,
            "WIDTH": max(GROUP, _power_of_two(layout.heads.outputs)),
            "CHOICES": len(backbone.choices),
            "TARGETS": targets,
        }
        gpu.allocate(torch.int8, weights=[layout.size])  # under the mask, and without their magnitude
        gpu.allocate(torch.float32, scores=[layout.size], squares=[layout.size], scales=[])
        gpu.allocate(torch.float32, activations=[height, layout.units], deltas=[height, layout.units])
        gpu.allocate(torch.float32, group_figures=[height // GROUP, FIGURES], factors=[MOST_PARTS])
        gpu.allocate(torch.float32, group_norms=[height // GROUP, MOST_PARTS])
        gpu.stage(torch.float32, observations=[known, layout.inputs], targets=[length, targets])
        gpu.stage(torch.float32, figures=[hyper.minibatches, FIGURES])
        gpu.stage(torch.int32, order=[length], shown=[length], step_rows=[length], counts=[hyper.minibatches])
        gpu.stage(torch.int32, source_counts=[], unsound=[self._tiles])
        gpu.stage(torch.int64, homes=[4])
        self._make_room(GROUP)
        # By seat and step: the row of its observation, and what the loss is told of it.
        self.seen, self.targets = np.zeros((seats, steps), np.int32), gpu.host["targets"]
        self._seated: list[Seat] = []
        self._results: list[_Result] = []
        self._sums: dict[int, DeviceComposition] = {}

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._gpu.device)

    def load(self, seats: Sequence[Seat]) -> None:
        gpu, count = self._gpu, len(seats)
        self._seated, self._results = list(seats), []
        self._sums = {at: each for at, (each, _) in enumerate(seats) if isinstance(each, DeviceComposition)}
        if (most := max((len(each.sources) for each in self._sums.values()), default=1)) > gpu.values["room"]:
            self._make_room(_power_of_two(most))
        addresses, homes, source_counts = gpu.host["addresses"], gpu.host["homes"], gpu.host["source_counts"]
        source_counts[:count], source_counts[count:] = 1, 0
        for index, (scores, optimiser) in enumerate(seats):
            kept, new = optimiser.squares, self._new_scores()
            if isinstance(scores, DeviceComposition):
                source_counts[index], trained = len(scores.sources), self._new_scores()
                addresses[index, : len(scores.sources)] = [each.data_ptr() for each in scores.sources]
            else:
                addresses[index, 0], trained = scores.data_ptr(), new
            self._results.append(
                result := _Result(self._new_scores() if kept is None else kept, new, trained)
            )
            homes[index] = 0 if kept is None else kept.data_ptr(), *map(Tensor.data_ptr, result)
        gpu.send(gpu.seats, "source_counts")
        gpu.send(count, "addresses", "homes")
        if self._sums:
            logits, squares = gpu.host["logits"], gpu.host["logit_squares"]
            logits[:count] = squares[:count] = 0
            for index, each in self._sums.items():
                place = _place_of(index, each)
                logits[place], squares[place] = each.logits.T, each.optimisers[1].T
            gpu.send(count, "logits", "logit_squares")
            gpu.launch(descent.softmax, (count,))
        gpu.launch(seating.load, (self._tiles, count))

    def predict(self, observations: Sequence[np.ndarray]) -> np.ndarray:
        """The policy head's outputs and then the value, by seat and row. Rows past a seat's own are 0.

        The observations stay in their seats for the update.
        """
        gpu, heads = self._gpu, self._layout.heads
        count, most, counts = len(observations), max(map(len, observations)), gpu.host["counts"]
        gpu.host["shown"][:count, :most] = np.arange(most)
        for index, rows in enumerate(observations):
            gpu.host["observations"][index, : len(rows)], counts[index, 0] = rows, len(rows)
        gpu.send(count, "observations", "shown", "counts")
        self._forward(groups(most), count, minibatch=0, first=0)
        outputs = gpu.values["activations"][:count, :most, heads.first_output :][..., : heads.outputs].cpu()
        return np.where((np.arange(most) < counts[:count, :1])[..., None], outputs.numpy(), np.float32(0))

    def weights_on(self) -> np.ndarray:
        """Whether each weight counts, by seat, for a rollout on the host."""
        return np.asarray((self._gpu.values["weights"][: len(self._seated)] != 0).cpu().numpy())

    def put(self, seat: int, batch: Batch) -> None:
        self._gpu.host["observations"][seat, : len(batch.observations)] = batch.observations
        self.seen[seat] = batch.shown
        columns = batch.log_probabilities, batch.advantages, batch.returns, batch.actions
        self.targets[seat, : len(batch.shown)] = np.column_stack(columns)

    def update(self, orders: np.ndarray) -> list[Diagnostics]:
        """`orders` are the steps in random order, by seat and epoch."""
        gpu, (count, epochs, steps), is_mixed = self._gpu, orders.shape, bool(self._sums)
        width = min(_power_of_two(count), gpu.seats)  # so that a few graphs serve all sizes of batch
        order, shown, rows, counts = (gpu.host[name] for name in ("order", "shown", "step_rows", "counts"))
        gpu.send(count, "observations", "targets")
        counts[count:], totals = 0, np.zeros((count, FIGURES))
        for epoch in range(epochs):
            order[:count, :steps] = orders[:, epoch]
            _find_distinct(self.seen[:count], gpu.values["known"], order, self._cuts, shown, rows, counts)
            gpu.send(width, "order", "shown", "step_rows", "counts")
            gpu.repeat((width, is_mixed), partial(self._epoch, width, is_mixed))
            totals += gpu.fetch(count, "figures").sum(axis=1, dtype=np.float64)
        means = totals[:, : len(Diagnostics._fields)] / (epochs * counts.shape[1])
        return [Diagnostics(*row) for row in means.tolist()]

    def save(self) -> list[tuple[Tensor, bool]]:
        """Each job's new scores, and whether they are finite."""
        gpu, seated, results = self._gpu, self._seated, self._results
        gpu.launch(seating.save, (self._tiles, len(seated)))
        are_finite = (gpu.fetch(len(seated), "unsound").sum(axis=1) == 0).tolist()
        if self._sums:
            logits, squares = (gpu.fetch(len(seated), name) for name in ("logits", "logit_squares"))
            for index, each in self._sums.items():
                place = _place_of(index, each)
                each.logits[:], each.optimisers[1][:] = logits[place].T, squares[place].T
                each.sources[0] = results[index].trained
        for seat, result in zip(seated, results, strict=True):
            seat.optimiser.squares = result.squares
        self._seated, self._results, self._sums = [], [], {}
        return [(result.scores, is_finite) for result, is_finite in zip(results, are_finite, strict=True)]

    def _epoch(self, width: int, is_mixed: bool) -> None:
        layout, rows = self._layout, self._groups
        for minibatch, (first, last) in enumerate(pairwise(self._cuts.tolist())):
            launch = partial(self._gpu.launch, minibatch=minibatch, first=first, steps=last - first)
            self._forward(rows, width, minibatch=minibatch, first=first)
            launch(passes.loss, (rows, width))
            for index in range(len(layout.layers) - 1, 0, -1):
                grid = groups(layout.layers[index].inputs, BLOCK), rows, width
                launch(passes.backward, grid, **self._layer(index))
            launch(descent.gram, (len(layout.parts), rows, width))
            if is_mixed:
                launch(descent.project, (self._tiles, width))
            launch(descent.limit, (width,))
            if is_mixed:
                launch(descent.step_logits, (groups(self._gpu.values["room"]), width))
                launch(descent.softmax, (width,))
            launch(descent.step, (self._tiles, width))

    def _forward(self, rows: int, width: int, **place: int) -> None:
        for index, layer in enumerate(self._layout.layers):
            grid = groups(layer.outputs, BLOCK), rows, width
            self._gpu.launch(passes.forward, grid, **place, **self._layer(index))

    def _layer(self, index: int) -> dict[str, Any]:
        shape = {name.upper(): value for name, value in self._layout.layers[index]._asdict().items()}
        return shape | {"magnitude": float(self._layout.magnitudes[index])}

    def _make_room(self, sources: int) -> None:
        """For so many sources of a sum."""
        gpu, by_part = self._gpu, [sources, MOST_PARTS]
        gpu.values["room"] = sources
        gpu.allocate(torch.float32, shares=by_part, slopes=by_part, tile_slopes=[sources, self._tiles])
        gpu.stage(torch.float32, logits=by_part, logit_squares=by_part)
        gpu.stage(torch.int64, addresses=[sources])

    def _new_scores(self) -> Tensor:
        """Not a view of one array for the batch, or each mask that is kept would keep them all."""
        return torch.empty(self._layout.size, dtype=torch.float32, device=self._gpu.device)


def _place_of(seat: int, composition: Shares) -> tuple[int, slice, slice]:
    parts, sources = composition.logits.shape
    return seat, slice(sources), slice(parts)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@kernel
def _find_distinct(
    seen: np.ndarray,
    known: int,
    order: np.ndarray,
    cuts: np.ndarray,
    shown: np.ndarray,
    step_rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Gives each minibatch a row for each of its distinct observations, and each step its row."""
    row_of = np.full(known, -1, np.int32)
    for seat in range(len(seen)):
        for minibatch in range(len(cuts) - 1):
            first, count = cuts[minibatch], 0
            for place in range(first, cuts[minibatch + 1]):
                observation = seen[seat, order[seat, place]]
                if row_of[observation] < 0:
                    row_of[observation], shown[seat, first + count] = count, observation
                    count += 1
                step_rows[seat, place] = row_of[observation]
            counts[seat, minibatch] = count
            for row in range(count):
                row_of[shown[seat, first + row]] = -1
