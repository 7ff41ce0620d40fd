"""Progress and warnings on standard error, results on standard output."""

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TextIO, cast

from l2d2c_sim.core.wording import (
    adversaries_label,
    counted,
    learner_label,
    printable,
    readable_bytes,
    readable_seconds,
    shown_outcomes,
    watch_name,
)

# Without a terminal, as in a batch job's log, lines come after these waits, and then after the last again.
LOG_WAITS_S = (10.0, 20.0, 30.0)
_LEAST_PACE_S = 2  # iterations end in bursts, so a shorter time says little
_STARTING = "starting (a first run may compile)"


class _PlainStream:
    """Users' names and files are printed in many places, so they are made harmless in this one."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return self.stream.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def plain_output() -> Iterator[None]:
    out, err = (cast(TextIO, _PlainStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def note(notes: Iterable[str]) -> None:
    for text in notes:
        print(f"note: {text}", file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


class TimeLeft:
    """Goes by the pace in the later half of the time so far, so that a compilation or a replay drops out."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._recent: deque[tuple[float, float]] = deque()  # when, and the part done

    def seconds(self, now: float, part: float) -> float | None:
        """This is None until there is a pace to go by."""
        if not part:
            return None
        self._first = now if self._first is None else self._first
        self._recent.append((now, part))
        while self._recent[0][0] < min((self._first + now) / 2, now - 2 * _LEAST_PACE_S):
            self._recent.popleft()
        then, before = self._recent[0]
        if now - then < _LEAST_PACE_S or part <= before:
            return None
        return (now - then) * (1 - part) / (part - before)

    def words(self, now: float, part: float) -> str:
        left = self.seconds(now, part)
        if left is None:
            return ""
        return f"about {readable_seconds(math.ceil(left) if left < 120 else round(left / 60) * 60)} left"


@contextmanager
def progress_bar(
    title: str, quiet: bool, starting: str = _STARTING
) -> Iterator[Callable[[float], None] | None]:
    if quiet:
        yield None
        return
    with (_terminal_bar if sys.stderr.isatty() else _log_lines)(title, starting) as show:
        yield show


@contextmanager
def _terminal_bar(title: str, starting: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    label, left = TextColumn("{task.description}", markup=False), TimeLeft()
    columns = label, BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[state]}")
    console = Console(file=getattr(sys.stderr, "stream", sys.stderr))  # the bar itself does steer it
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar, plain_output():
        task = bar.add_task(printable(title), total=None, state=starting)

        def show(part: float) -> None:
            if part:
                state = left.words(time.monotonic(), part) if part < 1 else "saving"
                bar.update(task, total=1.0, completed=part, state=state)

        yield show


@contextmanager
def _log_lines(title: str, starting: str) -> Iterator[Callable[[float], None]]:
    """A thread keeps the time, for a run is silent while it compiles, evaluates or awaits a long job."""
    began, left, ended, state = time.monotonic(), TimeLeft(), threading.Event(), starting

    def show(part: float) -> None:
        nonlocal state
        if part:
            words = left.words(time.monotonic(), part) if part < 1 else "saving"
            state = f"{part:.0%}{words and ', '}{words}"

    def write() -> None:
        for wait in chain(LOG_WAITS_S, repeat(LOG_WAITS_S[-1])):
            if ended.wait(wait):
                return
            spent = readable_seconds(round(time.monotonic() - began))
            print(f"{title}, after {spent}: {state}", file=sys.stderr, flush=True)

    writer = threading.Thread(target=write, name="progress", daemon=True)
    writer.start()
    try:
        yield show
    finally:
        ended.set()
        writer.join()


def show_run(summary: Mapping[str, Any], folder: Path) -> None:
    rows = {"Learner": learner_label(summary)}
    if summary["device_reason"]:
        rows["Device"] = f"{summary['device']} ({summary['device_reason']})"
    rows["Protocol"] = summary["protocol"]
    if adversaries := adversaries_label(summary):
        rows["Adversaries"] = adversaries
    size = counted(summary["agents"], "agent"), counted(summary["iterations"], "iteration")
    rows["Run"] = f"{', '.join(size)}, seed {summary['seed']}"
    how = "live" if summary["backend"] == "live" else "simulated"
    rows["Time"] = (
        f"{readable_seconds(summary['sim_time_s'])} {how} in {readable_seconds(summary['wall_time_s'])}"
    )
    for watch, icr in summary["icr"].items():
        rows[f"Final ICR, {watch_name(watch)}"] = f"{icr:.2f} over {counted(summary['tasks'], 'task')}"
    if summary["iterations"]:
        rows["Mean training return"] = f"{summary['mean_training_return']:.3f}"
    if summary["iterations"] and (summary["faults"] or summary["churn"] or summary["events"].get("depleted")):
        rows["Return per agent-time"] = f"{summary['return_per_agent_time']:.3f}"
    if summary["unfinished_agents"]:
        rows["Unfinished agents"] = f"{summary['unfinished_agents']:,}"
    if (waits := summary["query_to_mask_s"])["count"]:
        rows["Query to mask"] = (
            f"median {readable_seconds(waits['median'])}, p95 {readable_seconds(waits['p95'])}"
        )
    masks, control = readable_bytes(summary["bytes_masks"]), readable_bytes(summary["bytes_control"])
    rows["Bytes"] = f"{masks} of {summary['payload_name']}, {control} of control"
    if summary["energy_j"] is not None:
        depleted = summary["events"].get("depleted", 0)
        joules = summary["energy_j"]
        rows["Energy"] = f"{joules:,.0f} J" if joules >= 1000 else f"{joules:.4g} J"
        rows["Energy"] += f", {counted(depleted, 'agent')} depleted" * bool(depleted)
    rows["Fingerprint"] = summary["fingerprint"]
    rows["Report"] = str(folder / "report.html")
    outcomes = shown_outcomes(summary, "sent", "lost", "cancelled")
    counts = [["Message", *(outcome.replace("_", " ") for outcome in outcomes)]] + [
        [kind, *(f"{total[outcome]:,}" for outcome in outcomes)]
        for kind, total in summary["messages"].items()
        if total["sent"] or total["cancelled"]
    ]
    if len(counts) > 1:
        print(
            "\n".join(f"{kind:<10}" + "".join(f"{cell:>12}" for cell in cells) for kind, *cells in counts),
            end="\n\n",
        )
    width = max(map(len, rows))
    print("\n".join(f"{label:<{width}}  {value}" for label, value in rows.items()))
