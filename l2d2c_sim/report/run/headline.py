"""What a run's report takes from the summary alone: the headline, the warnings and the checks."""

from collections.abc import Callable, Mapping
from typing import Any

from l2d2c_sim.core.wording import counted, learner_label, readable_bytes, readable_seconds
from l2d2c_sim.report.page.parts import Note, Part, Table

Summary = Mapping[str, Any]

MAX_WATCHES = 14


def run_label(summary: Summary) -> str:
    live = "Live run. " if summary["backend"] == "live" else ""
    unfinished = "" if summary["status"] == "complete" else "UNFINISHED RUN. "
    return f"{unfinished}{live}Learner: {learner_label(summary)}"


def watch_name(watch: str) -> str:
    return {"collective": "collective", "each": "mean of the agents"}.get(watch, f"agent {watch}")


def absent(total: int | None, thing: str, if_none: str) -> Note:
    """For a table without rows. Only the summary can tell whether there was nothing to record."""
    return Note(f"The tables hold none of this run’s {counted(total, thing)}." if total else if_none)


def headline(summary: Summary) -> list[tuple[str, str]]:
    """A figure that the run did not measure gets no row. Nor does the wall time, which would never repeat."""
    rows: dict[str, str | None] = {
        "Backend": "live: real processes and sockets" if summary["backend"] == "live" else "simulated",
        "Size": ", ".join(counted(summary[f"{noun}s"], noun) for noun in ("agent", "task", "iteration")),
        "Topology": _shown(summary.get("topology"), _topology),
        "Protocol": summary.get("protocol"),
        "Discovery": summary.get("discovery"),
        "Mask encoding": summary.get("mask_encoding"),
        "Seed": str(summary["seed"]),
        "Scenario time" if summary["backend"] == "live" else "Simulated time": readable_seconds(
            summary["sim_time_s"]
        ),
        "Fingerprint": summary.get("fingerprint"),
    }
    for watch, icr in list((summary.get("icr") or {}).items())[:MAX_WATCHES]:
        rows[f"Final ICR, {watch_name(watch)}"] = _shown(icr, "{:,.2f}".format)
    rows["Final success"] = _shown(summary["success"], "{:.1%}".format)
    rows["Mean training return"] = _shown(summary.get("mean_training_return"), "{:.3f}".format)
    if summary.get("faults") or summary.get("churn"):
        rows["Return per agent-time"] = _shown(summary.get("return_per_agent_time"), "{:.3f}".format)
    waits = summary.get("query_to_mask_s") or {}
    if waits.get("count"):
        rows["Query to mask"] = ", ".join(
            f"{key} {readable_seconds(waits[key])}" for key in ("median", "p95")
        )
    rows[f"Bytes of {summary['payload_name']}"] = _shown(summary.get("bytes_masks"), readable_bytes)
    rows["Control bytes"] = _shown(summary.get("bytes_control"), readable_bytes)
    return [(name, value) for name, value in rows.items() if value is not None]


def expectations(summary: Summary) -> list[Part]:
    checks = summary.get("expectations")
    if not checks:
        return []
    rows = [
        [check["name"], check["expected"], check["actual"], "met" if check["met"] else "NOT MET"]
        for check in checks
    ]
    broken = [index for index, check in enumerate(checks) if not check["met"]]
    title = f"{len(checks) - len(broken):,} of {len(checks):,} met"
    return [
        Table(title, ["Expectation", "Expected", "Actual", "Result"], rows, text_columns=4, marked=broken)
    ]


def warnings(summary: Summary) -> list[Part]:
    return [Note(warning, warning=True) for warning in summary.get("warnings") or ()]


def _topology(topology: Summary) -> str:
    size = f"{counted(topology['nodes'], 'node')}, {counted(topology['links'], 'link')}"
    return f"{topology['kind']}: {size}" if topology.get("kind") else size


def _shown(value: Any, show: Callable[[Any], str]) -> str | None:
    return None if value is None else show(value)
