"""The kernels as an engine: a batch's arrays on the device, and the launches that work on them."""

import gc
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.learners.backbone import Backbone
from l2d2c_sim.learners.compiled import kernel
from l2d2c_sim.learners.engines.composition import Shares
from l2d2c_sim.learners.engines.cuda import descent, passes
from l2d2c_sim.learners.engines.cuda.layout import FIGURES, GROUP, MOST_PARTS, Layout, Part, groups
from l2d2c_sim.learners.ppo.batch import Batch, Diagnostics, Rules


@dataclass(slots=True)
class Optimiser:
    """RMSprop's mean squares, or None while they are all 0."""

    squares: Tensor | None = None


class DeviceComposition(Shares):
    """A weighted sum whose sources lie on the device. The logits are few, and go with each batch."""

    def __init__(
        self, backbone: Backbone, own: Tensor, others: Sequence[tuple[int, Tensor]], own_weight: float | None
    ) -> None:
        super().__init__(backbone, [label for label, _ in others], own_weight)
        self.sources = [own, *(scores for _, scores in others)]
        self.squares: list[Any] = [Optimiser(), np.zeros_like(self.logits)]

    def scores(self) -> "DeviceComposition":
        """It stands for its sum, which the kernels form."""
        return self


class Seat(NamedTuple):
    """A job in a batch. An update changes the optimiser and a composition, and never a tensor of scores."""

    scores: Tensor | DeviceComposition
    optimiser: Optimiser


class _Staged:
    """An array on the device, and one on the host to fill or to read. Each copy waits until it is done."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, device: str) -> None:
        self.tensor = torch.empty(shape, dtype=dtype, device=device)
        self._pinned = torch.zeros(shape, dtype=dtype, pin_memory=self.tensor.is_cuda)
        self.host = self._pinned.numpy()

    def send(self, seats: int) -> None:
        self.tensor[:seats].copy_(self._pinned[:seats])

    def fetch(self, seats: int) -> np.ndarray:
        self._pinned[:seats].copy_(self.tensor[:seats])
        return self.host[:seats]


class TritonEngine:
    """Trains up to `seats` jobs together: `load` them, `predict` for their rollouts, `update`, and `save`.

    A rollout has `steps` steps and at most `known` distinct observations. `predict` takes `asked` of them.
    """

    def __init__(
        self,
        backbone: Backbone,
        rules: Rules,
        device: str,
        seats: int,
        steps: int,
        known: int,
        asked: int = 0,
    ) -> None:
        layout = self.layout = Layout(backbone)
        self.device, self._seats, self._cuts = device, seats, np.array(rules.cuts(steps))
        self._groups = groups(min(groups(steps, rules.minibatches), known))
        height, length = GROUP * max(self._groups, groups(asked)), max(steps, asked)
        targets = 3 + (len(backbone.choices) or layout.policy_outputs // 2)
        tiles = self._tiles = len(layout.tile_table)
        self._staged: dict[str, _Staged] = {}
        # Each kernel takes those of these that its parameters name.
        self._values: dict[str, Any] = {
            "signs": self.tensor(backbone.signs),
            "part_table": self.tensor(layout.part_table),
            "tile_table": self.tensor(layout.tile_table),
            "magnitudes": self.tensor(layout.magnitudes),
            "choice_edges": self.tensor(np.array([*accumulate(backbone.choices, initial=0)], np.int32)),
            "rate": float(rules.learning_rate),
            "clip": float(rules.clip),
            "entropy_weight": float(rules.entropy),
            "value_weight": float(rules.value_weight),
            "gradient_clip": float(rules.gradient_clip),
            "minibatches": rules.minibatches,
            "length": length,
            "height": height,
            "known": known,
            "SIZE": layout.size,
            "UNITS": layout.units,
            "ALIGNMENT": layout.alignment,
            "PARTS": len(layout.parts),
            "TILES": tiles,
            "HEADS": layout.heads.first_output,
            "POLICY": layout.policy_outputs,
            "WIDTH": max(GROUP, _power_of_two(layout.heads.outputs)),
            "CHOICES": len(backbone.choices),
            "TARGETS": targets,
        }
        self._allocate(torch.int8, weights=[layout.size])
        self._allocate(torch.float32, scores=[layout.size], squares=[layout.size], scales=[])
        self._allocate(torch.float32, signals=[height, layout.units], errors=[height, layout.units])
        self._allocate(torch.float32, group_figures=[height // GROUP, FIGURES], factors=[MOST_PARTS])
        self._allocate(torch.float32, group_norms=[height // GROUP, MOST_PARTS])
        self._stage(torch.float32, observations=[known, layout.inputs], targets=[length, targets])
        self._stage(torch.float32, figures=[rules.minibatches, FIGURES])
        self._stage(torch.int32, shown=[length], step_rows=[length], counts=[rules.minibatches])
        self._stage(torch.int32, source_counts=[], unsound=[tiles])
        self._stage(torch.int64, homes=[4])
        self._make_room(GROUP)
        self._seated: list[Seat] = []
        self._results: list[tuple[Tensor, Tensor, Tensor]] = []

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def load(self, seats: Sequence[Seat]) -> None:
        self._seated, count = list(seats), len(seats)
        sources = [
            scores.sources if isinstance(scores, DeviceComposition) else [scores] for scores, _ in seats
        ]
        if (most := max(map(len, sources))) > self._values["room"]:
            self._make_room(_power_of_two(most))
        addresses, homes, source_counts = self._hosts("addresses", "homes", "source_counts")
        source_counts[:], self._results = 0, []
        for index, ((_, optimiser), own) in enumerate(zip(seats, sources, strict=True)):
            source_counts[index] = len(own)
            addresses[index, : len(own)] = [each.data_ptr() for each in own]
            kept, scores = optimiser.squares, self._new_scores()
            result = (
                self._new_scores() if kept is None else kept,
                scores,
                self._new_scores() if own[1:] else scores,
            )
            homes[index] = 0 if kept is None else kept.data_ptr(), *(each.data_ptr() for each in result)
            self._results.append(result)
        self._send(self._seats, "source_counts")
        self._send(count, "addresses", "homes")
        if compositions := self._compositions():
            for name, arrays in self._logits(compositions):
                self._staged[name].host[:count] = 0
                for index, array in arrays:
                    self._staged[name].host[index, : array.shape[1], : len(array)] = array.T
                self._send(count, name)
            self._launch(descent.softmax, (count,))
        self._launch(descent.load, (self._tiles, count))

    def predict(self, observations: Sequence[np.ndarray]) -> np.ndarray:
        """The policy head's outputs and then the value, by seat and row. Rows past a seat's own are 0."""
        count, most, heads = len(observations), max(map(len, observations)), self.layout.heads
        known, shown, counts = self._hosts("observations", "shown", "counts")
        shown[:count, :most] = np.arange(most)
        for index, rows in enumerate(observations):
            known[index, : len(rows)], counts[index, 0] = rows, len(rows)
        self._send(count, "observations", "shown", "counts")
        self._forward(groups(most), count, minibatch=0, first=0)
        outputs = self._values["signals"][:count, :most, heads.first_output :][..., : heads.outputs].cpu()
        return np.where((np.arange(most) < counts[:count, :1])[..., None], outputs.numpy(), np.float32(0))

    def weights_on(self) -> np.ndarray:
        """Whether each weight counts, by seat, for a rollout on the host."""
        return np.asarray((self._values["weights"][: len(self._seated)] != 0).cpu().numpy())

    def update(self, batches: Sequence[Batch], orders: Sequence[np.ndarray]) -> list[Diagnostics]:
        """Each row of a job's `orders` is an epoch's steps."""
        count, is_mixed = len(batches), bool(self._compositions())
        width = min(_power_of_two(count), self._seats)  # so that a few graphs serve all sizes of batch
        known, *arranged, counts = self._hosts("observations", "targets", "shown", "step_rows", "counts")
        for index, batch in enumerate(batches):
            known[index, : len(batch.observations)] = batch.observations
        self._send(count, "observations")
        counts[count:width] = 0
        totals = np.zeros((count, FIGURES))
        for epoch in range(len(orders[0])):
            for index, (batch, order) in enumerate(zip(batches, orders, strict=True)):
                actions = batch.actions.reshape(len(batch.shown), -1)
                columns = batch.shown, batch.log_probabilities, batch.advantages, batch.returns, actions
                _arrange(*columns, order[epoch], self._cuts, index, known.shape[1], *arranged, counts)
            self._send(width, "targets", "shown", "step_rows", "counts")
            if replay := self._graphs.get((width, is_mixed)):
                replay()
            else:
                epoch_of_launches = partial(self._epoch, width, is_mixed)
                epoch_of_launches()  # this compiles, which a capture must not
                self._graphs[width, is_mixed] = _captured(epoch_of_launches, self.device)
            totals += self._staged["figures"].fetch(count).sum(axis=1, dtype=np.float64)
        means = totals[:, : len(Diagnostics._fields)] / (len(orders[0]) * counts.shape[1])
        return [Diagnostics(*row) for row in means.tolist()]

    def save(self) -> list[tuple[Tensor, bool]]:
        """Each job's new scores, and whether they are finite."""
        count = len(self._seated)
        self._launch(descent.save, (self._tiles, count))
        is_finite = ~self._staged["unsound"].fetch(count).any(axis=1)
        if compositions := self._compositions():
            for name, arrays in self._logits(compositions):
                fetched = self._staged[name].fetch(count)
                for index, array in arrays:
                    array[:] = fetched[index, : array.shape[1], : len(array)].T
        for index, composition in compositions.items():
            composition.sources[0] = self._results[index][2]
        for seat, (squares, _, _) in zip(self._seated, self._results, strict=True):
            seat.optimiser.squares = squares
        saved = [
            (scores, bool(finite)) for (_, scores, _), finite in zip(self._results, is_finite, strict=True)
        ]
        self._seated, self._results = [], []
        return saved

    def _epoch(self, width: int, is_mixed: bool) -> None:
        layout, rows = self.layout, self._groups
        for minibatch, (first, last) in enumerate(pairwise(self._cuts.tolist())):
            launch = partial(self._launch, minibatch=minibatch, first=first, steps=last - first)
            self._forward(rows, width, minibatch=minibatch, first=first)
            launch(passes.loss, (rows, width))
            for index, layer in reversed(list(enumerate(layout.layers))[1:]):
                grid = groups(layer.inputs, passes.BLOCK.value), rows, width
                launch(passes.backward, grid, **self._constants(index, layer))
            launch(descent.gram, (len(layout.parts), rows, width))
            if is_mixed:
                launch(descent.project, (self._tiles, width))
            launch(descent.limit, (width,))
            if is_mixed:
                launch(descent.step_logits, (groups(self._values["room"]), width))
                launch(descent.softmax, (width,))
            launch(descent.step, (self._tiles, width))

    def _forward(self, rows: int, width: int, **place: int) -> None:
        for index, layer in enumerate(self.layout.layers):
            grid = groups(layer.outputs, passes.BLOCK.value), rows, width
            self._launch(passes.forward, grid, **place, **self._constants(index, layer))

    def _constants(self, index: int, layer: Part) -> dict[str, Any]:
        shape = {name.upper(): value for name, value in layer._asdict().items()}
        return shape | {"magnitude": float(self.layout.magnitudes[index])}

    def _launch(self, program: Any, grid: tuple[int, ...], **more: Any) -> None:
        values = self._values | more
        program[grid](*(values[name] for name in _parameters(program.fn)), num_warps=4)

    def _make_room(self, sources: int) -> None:
        """For so many sources of a sum. Graphs hold the addresses of the arrays that this replaces."""
        self._graphs: dict[tuple[int, bool], Callable[[], None]] = {}
        self._values["room"], by_part = sources, [sources, MOST_PARTS]
        self._allocate(torch.float32, shares=by_part, slopes=by_part, tile_slopes=[sources, self._tiles])
        self._stage(torch.float32, logits=by_part, logit_squares=by_part)
        self._stage(torch.int64, addresses=[sources])

    def _allocate(self, dtype: torch.dtype, **shapes: list[int]) -> None:
        for name, shape in shapes.items():
            self._values[name] = torch.empty((self._seats, *shape), dtype=dtype, device=self.device)

    def _stage(self, dtype: torch.dtype, **shapes: list[int]) -> None:
        for name, shape in shapes.items():
            self._staged[name] = _Staged((self._seats, *shape), dtype, self.device)
            self._values[name] = self._staged[name].tensor

    def _hosts(self, *names: str) -> list[np.ndarray]:
        return [self._staged[name].host for name in names]

    def _send(self, seats: int, *names: str) -> None:
        for name in names:
            self._staged[name].send(seats)

    def _new_scores(self) -> Tensor:
        """Not a view of the batch's, or each mask that is kept would keep them all."""
        return torch.empty(self.layout.size, dtype=torch.float32, device=self.device)

    def _compositions(self) -> dict[int, DeviceComposition]:
        seated = enumerate(seat.scores for seat in self._seated)
        return {index: scores for index, scores in seated if isinstance(scores, DeviceComposition)}

    @staticmethod
    def _logits(compositions: dict[int, DeviceComposition]) -> list[tuple[str, list[tuple[int, np.ndarray]]]]:
        return [
            ("logits", [(index, each.logits) for index, each in compositions.items()]),
            ("logit_squares", [(index, each.squares[1]) for index, each in compositions.items()]),
        ]


def _captured(launches: Callable[[], None], device: str) -> Callable[[], None]:
    """What repeats the launches. Capturing them does not run them."""
    if device != "cuda":
        return launches
    graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    gc.disable()  # freeing a graph or device memory would break the capture
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            launches()
    finally:
        if was_collecting:
            gc.enable()
    return graph.replay


@cache
def _parameters(function: Callable[..., None]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@kernel
def _arrange(
    seen: np.ndarray,
    log_probabilities: np.ndarray,
    advantages: np.ndarray,
    returns: np.ndarray,
    actions: np.ndarray,
    order: np.ndarray,
    cuts: np.ndarray,
    seat: int,
    known: int,
    targets: np.ndarray,
    shown: np.ndarray,
    step_rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Lays out a job's epoch in its order. A minibatch gets a row for each distinct observation."""
    row_of = np.full(known, -1, np.int32)
    for minibatch in range(len(cuts) - 1):
        first, count = cuts[minibatch], 0
        for place in range(first, cuts[minibatch + 1]):
            step = order[place]
            if row_of[seen[step]] < 0:
                row_of[seen[step]], shown[seat, first + count] = count, seen[step]
                count += 1
            step_rows[seat, place] = row_of[seen[step]]
            targets[seat, place, 0] = log_probabilities[step]
            targets[seat, place, 1] = advantages[step]
            targets[seat, place, 2] = returns[step]
            for part in range(actions.shape[1]):
                targets[seat, place, 3 + part] = actions[step, part]
        counts[seat, minibatch] = count
        for row in range(count):
            row_of[shown[seat, first + row]] = -1
