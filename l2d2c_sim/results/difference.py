"""`l2d2c_sim.diff`: how two runs differ in their settings, their figures and their events."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from l2d2c_sim.core.wording import learner_label
from l2d2c_sim.results.divergence import Divergence, first_divergence
from l2d2c_sim.results.run import Run, load
from l2d2c_sim.results.verdicts import flat_figures

Pairs = dict[str, tuple[Any, Any]]

_NOT_FIGURES = ("name", "device_reason", "wall_time_s", "warnings", "expectations", "seed")
_MOST_LINES = 12


@dataclass(frozen=True)
class Difference:
    """True if the runs differ in anything. Printing it gives the text of `l2d2c-sim diff`."""

    learners: tuple[str, str]
    settings: Pairs  # by dotted key; an input file is given by its checksum
    figures: Pairs
    first: Divergence | None
    messages_compared: bool

    def __bool__(self) -> bool:
        return bool(self.settings or self.figures or self.first)

    def __str__(self) -> str:
        blocks = [[f"Learner: {' against '.join(dict.fromkeys(self.learners))}"]]
        for title, pairs in ("Settings", self.settings), ("Figures", self.figures):
            width = max(map(len, pairs), default=0)
            rows = [f"  {key:<{width}}  {' → '.join(_shown(pair))}" for key, pair in pairs.items()]
            blocks.append([f"{title} that differ", *rows] if rows else [f"{title}: the same."])
        blocks.append(self._events())
        if not self.messages_compared:
            blocks.append(["Messages were compared only as counts. For each one, set record.messages: all."])
        return "\n\n".join("\n".join(block) for block in blocks)

    def _events(self) -> list[str]:
        if self.first is None:
            unseen = "fingerprint" in self.figures and self.messages_compared
            return ["Events: the same" + (", but for what some message holds." if unseen else ".")]
        lines = ["First difference (- the first run, + the second), after what led to it"]
        lines += [f"  {happening}" for happening in self.first.lead_up]
        for sign, happenings in ("-", self.first.only_first), ("+", self.first.only_second):
            lines += [f"{sign} {happening}" for happening in happenings[:_MOST_LINES]]
            if len(happenings) > _MOST_LINES:
                lines.append(f"{sign} and {len(happenings) - _MOST_LINES:,} more at that time")
        return lines


def diff(first: Run | str | Path, second: Run | str | Path) -> Difference:
    """Compare two runs, or their folders."""
    one, other = (run if isinstance(run, Run) else load(run) for run in (first, second))
    settings = [flat_figures(run.settings) for run in (one, other)]
    if one.folder and other.folder:
        for flat, folder in zip(settings, (one.folder, other.folder), strict=True):
            flat |= {path.name: sha256(path.read_bytes()).hexdigest()[:12] for path in folder.glob("input-*")}
    figures = (
        flat_figures({key: value for key, value in run.summary.items() if key not in _NOT_FIGURES})
        for run in (one, other)
    )
    return Difference(
        learners=(learner_label(one.summary), learner_label(other.summary)),
        settings=_differing(*settings),
        figures=_differing(*figures),
        first=first_divergence(one, other),
        messages_compared=one.summary["messages_recorded"] == other.summary["messages_recorded"] == "all",
    )


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> Pairs:
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {
        key: (a, b)
        for key, (a, b) in pairs.items()
        if a != b and not all(v in (None, [], {}) for v in (a, b))
    }


def _shown(pair: tuple[Any, Any]) -> list[str]:
    short = [
        "none" if value is None else f"{value:.6g}" if type(value) is float else str(value) for value in pair
    ]
    return short if short[0] != short[1] else [repr(value) for value in pair]
