"""A run's rows as lines of text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.core.records import EVENT_KINDS
from l2d2c_sim.results.store.summary import Summary

Row = Mapping[str, Any]

_PEER_WORDS = dict.fromkeys(("adopt", "distil", "expired", "reject", "table", "unusable"), "from") | {
    "hub": "is"
}


def message_line(row: Row) -> str:
    task = "" if row["task"] is None else f" task {row['task']}"
    fate = {"delivered": "", "cancelled": " cancelled", "in_flight": " in flight"}.get(
        row["outcome"], f" lost ({row['cause']})"
    )
    return f"{row['kind']} {row['sender']}->{row['receiver']}{task}{fate}"


def event_line(row: Row) -> str:
    words = [row["kind"]]
    if row["agent"] is not None:
        words.append(f"agent {row['agent']}")
    if row["task"] is not None:
        words.append(f"task {row['task']}")
    if row["peer"] is not None or row["kind"] == "hub":
        words.append(
            f"{_PEER_WORDS.get(row['kind'], 'peer')} {'none' if row['peer'] is None else row['peer']}"
        )
    if row["performance"] is not None:
        words.append(f"at {row['performance']:.6g}")
    return " ".join([*words, f"({row['detail']})"] if row["detail"] else words)


def training_line(row: Row) -> str:
    return f"train agent {row['agent']} task {row['task']} at {row['mean_return']:.6g}"


def measure_line(row: Row) -> str:
    return f"measure agent {row['agent']} {row['name']} {row['value']:.6g}"


def log_lines(summary: Summary, table: Callable[[str], pa.Table], kinds: Sequence[str]) -> list[str]:
    """A message stands at the time of its sending. `train` lines come only when they are asked for."""
    events = table("events").to_pylist()
    own = sorted({row["kind"] for row in events}.difference(EVENT_KINDS))  # a user's protocol may note any
    known = [*summary["messages"], *EVENT_KINDS, *own, "train"]
    for kind in kinds:
        if kind not in known:
            raise BadInput(f"no message or event is called '{kind}'. {suggest(kind, known)}")
    wanted = set(kinds or known[:-1])
    lines = []
    if "train" in wanted:
        lines += [(row["time_s"], training_line(row)) for row in table("training").to_pylist()]
    lines += [(row["time_s"], event_line(row)) for row in events if row["kind"] in wanted]
    if wanted & summary["messages"].keys():
        if summary["messages_recorded"] != "all":
            raise BadInput("this run kept only counts of its messages. Run it with record.messages: all.")
        rows = sorted(table("messages").to_pylist(), key=lambda row: (row["sender"], row["receiver"]))
        lines += [(row["sent_s"], message_line(row)) for row in rows if row["kind"] in wanted]
    return [f"{time:.3f} {line}" for time, line in sorted(lines, key=lambda line: line[0])]
