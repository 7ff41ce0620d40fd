"""A finished run held against its scenario's expectations."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from l2d2c_sim.core.errors import suggest
from l2d2c_sim.core.records import EVENT_KINDS
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.results.store.run import RunData
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.scenario.expect import Bounds, Expect, ExpectedEvents

_SHOWN_TIMES = 3


def flat_figures(summary: Any, prefix: str = "") -> dict[str, Any]:
    """Put the values of nested mappings and lists under dotted names."""
    if not isinstance(summary, Mapping | list) or (prefix and not summary):
        return {prefix: summary}
    items = summary.items() if isinstance(summary, Mapping) else enumerate(summary)
    named = ((f"{prefix}.{key}" if prefix else str(key), inner) for key, inner in items)
    return {name: value for key, inner in named for name, value in flat_figures(inner, key).items()}


def judge(run: RunData, expect: Expect) -> Iterator[Verdict]:
    figures = flat_figures(run.summary) if expect.figures else {}
    for name, bounds in expect.figures.items():
        value = figures.get(name)
        actual = "not measured" if value is None else f"{value:.12g}"
        if name not in figures and (own := [each for each in figures if each.startswith("measures.")]):
            actual += f". {suggest(name, own)}" * name.startswith("measures.")
        met = value is not None and bounds.admit(value)
        yield Verdict(name=name, expected=str(bounds), actual=actual, met=met)
    for index, expected in enumerate(expect.events):
        yield _judge_events(f"events.{index}", run, expected)
    if expect.fingerprint and run.summary["backend"] == "sim":  # a live run never repeats
        yield _judge_fingerprint(expect.fingerprint, run.summary["fingerprint"])


def _judge_fingerprint(pinned: str, actual: str) -> Verdict:
    version, dash, _ = pinned.partition("-")
    if pinned == actual:
        remark = ""
    elif not dash:
        remark = " (nothing is pinned yet)"
    elif not actual.startswith(f"{version}-"):
        remark = " (the pin is outdated: it is from another model version, and says nothing of the protocol)"
    else:
        remark = " (the run's events have changed)"
    return Verdict(name="fingerprint", expected=pinned, actual=actual + remark, met=pinned == actual)


def _judge_events(name: str, run: RunData, expected: ExpectedEvents) -> Verdict:
    times, window = _matching_times(run, expected), expected.window
    after = -np.inf if window.after is None else window.after / SECOND
    before = np.inf if window.before is None else window.before / SECOND
    is_inside = (times >= after) & (times <= before)
    inside, outside = times[is_inside], times[~is_inside]
    actual = f"{len(inside)}{_at(inside)}"
    if len(outside):
        actual += f"; {len(outside)} outside that time{_at(outside)}"
    if expected.kind not in ("message", *EVENT_KINDS):  # a misspelt name would meet `count: 0` unnoticed
        noted = run.arrow("events", ["kind"])["kind"].unique().to_pylist()
        actual += "" if expected.kind in noted else f" (nothing in the run is called '{expected.kind}')"
    fields = expected.pattern.model_dump(exclude_none=True) | {
        key: value for key, value in expected.pattern if isinstance(value, Bounds)
    }
    words = [
        f"{window.count} × {expected.kind}",
        *(f"{key} {value}" for key, value in fields.items()),
        *(
            f"{key} {limit:g} s"
            for key, limit in (("after", after), ("before", before))
            if np.isfinite(limit)
        ),
    ]
    return Verdict(name=name, expected=", ".join(words), actual=actual, met=window.count.admit(len(inside)))


def _matching_times(run: RunData, expected: ExpectedEvents) -> np.ndarray:
    wanted = {key: value for key, value in expected.pattern if value is not None}
    if expected.kind == "message":
        table, time = run.arrow("messages"), "sent_s"
        if "kind" in wanted:
            wanted["kind"] = next(
                kind for kind in run.summary["messages"] if kind.upper() == wanted["kind"].upper()
            )
    else:
        table, time, wanted["kind"] = run.arrow("events"), "time_s", expected.kind
    times = []
    for batch in table.select([time, *wanted]).to_batches():
        rows = zip(*batch.to_pydict().values(), strict=True)
        times += [at for at, *values in rows if all(map(_matches, wanted.values(), values))]
    return np.sort(np.array(times, dtype=float))


def _matches(wanted: Any, value: Any) -> bool:
    return value is not None and wanted.admit(value) if isinstance(wanted, Bounds) else wanted == value


def _at(times: np.ndarray) -> str:
    shown = ", ".join(f"{time:.6g} s" for time in times[:_SHOWN_TIMES])
    return f" (at {shown}{', …' * (len(times) > _SHOWN_TIMES)})" if shown else ""
