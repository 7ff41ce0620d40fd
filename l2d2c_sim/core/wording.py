"""Figures in words, the same on the terminal and in reports."""

import json
import re
import signal
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STAND_INS = {
    "surrogate": "surrogate (drawn from a fit: not real learning)",
    "scripted": "scripted (follows a script: not real learning)",
}


def learner_label(summary: Mapping[str, Any]) -> str:
    kind = summary["learner"]
    on = f" ({summary['engine']} engine, {summary['device']})" if summary.get("engine") else ""
    on += f" over {len(summary['backbones'])} backbones" if "backbones" in summary else ""
    return _STAND_INS.get(
        kind, f"{kind}{on}" if summary.get("learns", True) else f"{kind} (not real learning)"
    )


def watch_name(watch: str) -> str:
    return {"collective": "collective", "each": "mean of the agents"}.get(watch, f"agent {watch}")


def overrides_in_words(overrides: Iterable[Mapping[str, Any]]) -> list[str]:
    """Write them as `--set` takes them. Those of `record` change no result, and are left out."""
    changes = {str(key): value for each in overrides for key, value in each.items()}
    return [f"{key}={_as_yaml(value)}" for key, value in changes.items() if key.split(".")[0] != "record"]


def _as_yaml(value: Any) -> str:
    """An object from Python, such as a class or a graph, is only named."""
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_as_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str | int | float):
        return str(value)
    return value.name if isinstance(value, PurePath) else getattr(value, "__name__", type(value).__name__)


def adversaries_label(summary: Mapping[str, Any]) -> str | None:
    count = len(summary["adversaries"])
    return f"{count:,} of the agents, left out of the returns and ICRs" if count else None


def shown_outcomes(summary: Mapping[str, Any], *always: str) -> list[str]:
    """Name a message table's columns. Only a run that `until` cut off has any in flight."""
    return [*always, *["in_flight"] * any(total["in_flight"] for total in summary["messages"].values())]


def broken_expectations(verdicts: Iterable[Mapping[str, Any]]) -> str:
    return "\n".join(
        f"broken: {verdict['name']}\n  expected: {verdict['expected']}\n  actual:   {verdict['actual']}"
        for verdict in verdicts
    )


def printable(text: str) -> str:
    """With each character that would steer a terminal spelt out. Line ends and tabs stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def slug(text: str) -> str:
    """For a file's name: only its plain letters and digits, so that no text can leave a folder through it."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:100]


def counted(count: int, noun: str, plural: str = "") -> str:
    """A verb that must agree can go along: `counted(n, "agent has", "agents have")`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def share(part: float, whole: float) -> str:
    """Write it in per cent. Only none is 0%, and only all is 100%."""
    percent = 100 * part / whole
    if 0 < percent < 0.05 or 99.95 <= percent < 100:
        return "under 0.1%" if percent < 1 else "over 99.9%"
    return f"{percent:.1f}%" if 0 < percent < 1 or 99 < percent < 100 else f"{percent:.0f}%"


def readable_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(count) < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.2f} TB"


def readable_seconds(span: float) -> str:
    if 0 < span < 0.9995:
        return f"{span * 1000:.3g} ms"
    if span < 120:
        return f"{span:.3g} s"
    return f"{span / 60:.3g} min" if span < 7200 else f"{span / 3600:,.1f} h"


def cause_of_death(status: int) -> str:
    """Say what ended a child process that has this exit status."""
    if status >= 0:
        return f"its process ended with status {status}."
    hint = " The machine may have run out of memory: try fewer --workers." if status == -9 else ""
    return f"its process was ended by signal {-status} ({signal.strsignal(-status)}).{hint}"
