"""One group's runs over their seeds, and against the baseline's: the rows that it adds to each table."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.studies.manifest import Part
from l2d2c_sim.studies.measures import RunFigures
from l2d2c_sim.studies.statistics import (
    PA_OFFSET,
    Curve,
    Estimate,
    above_floor,
    bootstrap_interval,
    interval,
    paired_difference,
    performance_advantage,
    ratio,
    resampled_iqms,
    time_advantage,
)

Runs = Mapping[int, RunFigures]  # by seed
Table = tuple[str, pd.DataFrame]

CURVE_POINTS = 500
# The levels at which the TA figure is drawn, beside the study's own.
_LEVELS = [step / 20 for step in range(1, 20)]
# With this many slots, a training curve has a point a slot. With fewer it shows the course within them.
_MANY_SLOTS = 16
_TRAINING_POINTS = 300
_NOT_COMPARED = ("format", "seed", "wall_time_s", "busiest_node", "engine", "churn", "energy")


def compare(part: Part, runs: Runs, baseline: Runs | None) -> Iterator[Table]:
    """`baseline` is `runs` itself for a group that is the baseline, and None if the part has none."""
    paired = {} if baseline is None or baseline is runs else {s: baseline[s] for s in runs if s in baseline}
    yield "comparison", _figures(part, runs, paired)
    if part.aggregate == "iqm":
        yield "scores", _scores(runs)
    yield "training", _training(runs)
    for watch in next(iter(runs.values())).icr:
        times = max((run.icr[watch].times for run in runs.values()), key=lambda times: times[-1])
        icr = _curve("time_s", times, {seed: run.icr[watch].at(times) for seed, run in runs.items()})
        tables = [("icr", _thinned(icr))]
        if _have_levels(runs, watch):
            clocks = runs if baseline is None else baseline
            full = {seed: float(_time_to(run, watch, [part.full_level])[0]) for seed, run in clocks.items()}
            tables.append(
                ("levels", _levels(part, runs, paired if _have_levels(paired, watch) else {}, watch, full))
            )
            if part.times:
                tables.append(("times", _times(part, runs, watch, full)))
        if paired and all(watch in run.icr for run in paired.values()):
            advantage = _advantage(runs, paired, watch, times)
            if advantage["mean"].notna().any():
                peak = advantage.loc[[advantage["mean"].idxmax()], ["time_s", "seeds", "mean", "low", "high"]]
                tables += [
                    ("pa", _thinned(advantage)),
                    ("peak_pa", peak.assign(of_means=advantage["of_means"].max())),
                ]
        for name, table in tables:
            table.insert(0, "watch", watch)
            yield name, table


def _columns(name: str, estimate: Estimate) -> dict[str, Any]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _figures(part: Part, runs: Runs, paired: Runs) -> pd.DataFrame:
    def is_compared(name: str, value: Any) -> bool:
        return _is_number(value) and (name in part.show or not (name in _NOT_COMPARED or type(value) is bool))

    found = (name for run in runs.values() for name, value in run.figures.items() if is_compared(name, value))
    names = list(dict.fromkeys(found))
    every, pairs = [*runs.values()], ([runs[seed] for seed in paired], [*paired.values()])
    values = _values(every, names)
    columns = {"metric": names, "seeds": len(runs), "measured": (~np.isnan(values)).sum(axis=0)}
    columns |= interval(values)._asdict()
    if part.aggregate == "iqm":
        columns |= _columns("iqm", bootstrap_interval(_iqms(every, names), len(runs)))
        difference = bootstrap_interval(np.subtract(*(_iqms(side, names) for side in pairs)), len(paired))
        gains = (_iqms(side, names, from_floor=True) for side in pairs)
        ratios = bootstrap_interval(ratio(*gains), len(paired))
    else:
        difference = paired_difference(*(_values(side, names) for side in pairs))
        gains = (above_floor(_values(side, names), _floors(side, names)) for side in pairs)
        ratios = interval(ratio(*gains))
    columns |= {"pairs": len(paired), "aggregate": part.aggregate}
    return pd.DataFrame(columns | _columns("difference", difference) | _columns("ratio", ratios))


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, int | float)


def _values(runs: list[RunFigures], names: list[str]) -> np.ndarray:
    rows = [[value if _is_number(value := run.figures.get(name)) else None for name in names] for run in runs]
    return np.array(rows, float).reshape(len(runs), len(names))


def _floors(runs: list[RunFigures], names: list[str]) -> np.ndarray:
    rows = [[run.floors.get(name, 0.0) for name in names] for run in runs]
    return np.array(rows, float).reshape(len(runs), len(names))


def _iqms(runs: list[RunFigures], names: list[str], from_floor: bool = False) -> np.ndarray:
    """Each figure gets a row. It is over seeds and tasks where it has tasks, and otherwise over seeds."""
    rows = []
    for name, values, floors in zip(names, _values(runs, names).T, _floors(runs, names).T, strict=True):
        has_tasks = runs and all(name in run.by_task for run in runs)
        scores = np.array([run.by_task[name] for run in runs]) if has_tasks else values[:, None]
        rows.append(resampled_iqms(above_floor(scores, floors[:, None]) if from_floor else scores))
    return np.array(rows)


def _scores(runs: Runs) -> pd.DataFrame:
    """These are the numbers that an IQM over seeds and tasks is taken of."""
    rows = [
        (name, seed, task, score)
        for seed, run in runs.items()
        for name, scores in run.by_task.items()
        for task, score in enumerate(scores.tolist())
        if not math.isnan(score)
    ]
    return pd.DataFrame(rows, columns=["metric", "seed", "task", "score"])


def _curve(axis: str, positions: np.ndarray, lines: Mapping[int, np.ndarray]) -> pd.DataFrame:
    each = {f"seed_{seed}": line for seed, line in lines.items()}
    return pd.DataFrame(
        {axis: positions, "seeds": len(lines), **interval([*lines.values()])._asdict(), **each}
    )


def _training(runs: Runs) -> pd.DataFrame:
    """All seeds share the bins of the one that got furthest."""
    slots = max((run.training["slot"] for run in runs.values()), key=len)
    width = (
        (slots == 0).sum()
        if slots.nunique() >= _MANY_SLOTS
        else math.ceil(len(slots) / _TRAINING_POINTS) or 1
    )
    means = {}
    for seed, run in runs.items():
        sums = run.training.groupby((run.training.index // width + 1) * width).sum()
        means[seed] = sums["total"] / sums["count"]
    lines = pd.DataFrame(means, dtype=float).sort_index()
    return _curve("iteration", lines.index.to_numpy(), {seed: lines[seed].to_numpy() for seed in runs})


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """The last point stays, and the highest, which a table may quote."""
    peak = int(curve["mean"].fillna(-math.inf).argmax())
    kept = {*range(0, len(curve), math.ceil(len(curve) / CURVE_POINTS)), len(curve) - 1, peak}
    return curve.iloc[sorted(kept)].copy()


def _advantage(runs: Runs, paired: Runs, watch: str, times: np.ndarray) -> pd.DataFrame:
    """PA is given until the shorter of the two sides has ended."""
    times = times[times <= max(run.icr[watch].times[-1] for run in paired.values())]
    pairs = {seed: (runs[seed].gain(watch), other.gain(watch)) for seed, other in paired.items()}
    units = {seed: _unit(other, pairs[seed]) for seed, other in paired.items()}
    table = _curve(
        "time_s",
        times,
        {seed: performance_advantage(*pair, times, units[seed]) for seed, pair in pairs.items()},
    )
    means = np.mean([[curve.at(times) for curve in pair] for pair in pairs.values()], axis=0)
    means += PA_OFFSET * np.mean([*units.values()])
    table.insert(5, "of_means", ratio(*means))
    return table


def _unit(baseline: RunFigures, gains: tuple[Curve, Curve]) -> float:
    """Give what one learnt task adds to an ICR, so that PA is the same in any units of reward."""
    if not baseline.has_own_units:
        return 1.0
    span = baseline.span if baseline.span > 0 else max(np.abs(gain.values).max() for gain in gains)
    return float(span / baseline.figures["tasks"]) or 1.0


def _have_levels(runs: Runs, watch: str) -> bool:
    """A time to a level takes a scale, and checkpoints on the way."""
    return all(run.span > 0 and (watch not in run.icr or run.icr[watch].has_course) for run in runs.values())


def _time_to(run: RunFigures, watch: str, levels: list[float]) -> np.ndarray:
    """Levels run from the run's own floor to its own best ICR, so arms may differ in their tasks."""
    if watch not in run.icr or not (run.span > 0 and run.icr[watch].has_course):
        return np.full(len(levels), np.nan)
    return run.gain(watch).time_to(np.multiply(levels, run.span))


def _levels(part: Part, runs: Runs, paired: Runs, watch: str, full: Mapping[int, float]) -> pd.DataFrame:
    levels = sorted({*_LEVELS, *part.levels})
    times = {seed: _time_to(run, watch, levels) for seed, run in runs.items()}
    shape = len(paired), len(levels)
    theirs = np.reshape([_time_to(run, watch, levels) for run in paired.values()], shape)
    advantages = time_advantage(theirs, np.reshape([times[seed] for seed in paired], shape))
    return pd.DataFrame(
        {
            "level": levels,
            "seeds": len(runs),
            "reached": (~np.isnan([*times.values()])).sum(axis=0),
            **_columns("time_s", interval([*times.values()])),
            **_columns("time_part", interval([ratio(times[seed], full.get(seed, np.nan)) for seed in runs])),
            "pairs": len(paired),
            "both_reached": (~np.isnan(advantages)).sum(axis=0),
            **_columns("ta", interval(advantages)),
        }
    )


def _times(part: Part, runs: Runs, watch: str, full: Mapping[int, float]) -> pd.DataFrame:
    moments = np.array(
        [
            [amount * (full.get(seed, np.nan) if unit == "part" else 1) for amount, unit in part.times]
            for seed in runs
        ]
    )
    reached = [run.gain(watch).at(at) / run.span for run, at in zip(runs.values(), moments, strict=True)]
    ends = np.array([[run.icr[watch].times[-1]] for run in runs.values()])
    return pd.DataFrame(
        {
            "time": [
                f"{amount * 100:g}%" if unit == "part" else f"{amount:g} s" for amount, unit in part.times
            ],
            "time_s": interval(moments).mean,
            "seeds": len(runs),
            "measured": (~np.isnan(moments)).sum(axis=0),
            "ended_before": (moments > ends).sum(axis=0),
            **_columns("performance", interval(reached)),
        }
    )
