"""What a run's report takes from the summary alone: the headline, and the tables of faults and checks."""

from collections.abc import Callable, Mapping
from typing import Any

from l2d2c_sim.core.wording import adversaries_label, counted, learner_label, readable_bytes, readable_seconds
from l2d2c_sim.report.page import MISSING, Note, Part, Table

Summary = Mapping[str, Any]

MAX_WATCHES = 14


def run_label(summary: Summary) -> str:
    live = "Live run. " if summary["backend"] == "live" else ""
    unfinished = "" if summary["status"] == "complete" else "UNFINISHED RUN. "
    return f"{unfinished}{live}Learner: {learner_label(summary)}"


def watch_name(watch: str) -> str:
    return {"collective": "collective", "each": "mean of the agents"}.get(watch, f"agent {watch}")


def absent(total: int | None, things: str, if_none: str) -> Note:
    """For a table without rows. Only the summary can tell whether there was nothing to record."""
    return Note(f"The tables hold none of this run’s {total:,} {things}." if total else if_none)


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
    if any(summary["floors"]):
        rows["ICR of random actions"] = f"{sum(summary['floors']):,.2f}"
    rows["Mean training return"] = _shown(summary.get("mean_training_return"), "{:.3f}".format)
    if summary.get("faults") or summary.get("churn"):
        rows["Return per agent-time"] = _shown(summary.get("return_per_agent_time"), "{:.3f}".format)
    rows["Unfinished agents"] = _shown(summary.get("unfinished_agents") or None, "{:,}".format)
    rows["Adversaries"] = adversaries_label(summary)
    carried = sum(summary["messages"][kind]["delivered"] for kind in summary["payload_kinds"])
    if summary["adoptions"] or not carried:  # some methods use what they get without adopting it
        rows["Masks adopted"] = f"{summary['adoptions']:,}"
    if summary["queries"]["asked"]:
        rows["Unanswered queries"] = "{0[unanswered]:,} of {0[asked]:,}".format(summary["queries"])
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


def recovery(summary: Summary) -> list[Part]:
    parts: list[Part] = []
    if faults := summary.get("faults"):
        header = ["Fault", "Kind", "At (s)", "Ended (s)", "Recovery (s)", "Sharing resumed (s)"]
        caption = (
            "Recovery is the time from the fault until the masks of online agents are, in sum, as good as "
            "just before it. Sharing resumed is the time from the fault’s end (or, if it has none, its "
            "start) to the next adoption that involves the agents that it hit."
        )
        rows = [[str(index), fault["kind"], *_times(fault)] for index, fault in enumerate(faults)]
        parts.append(Table("Recovery times", header, rows, caption, text_columns=2))
    if churn := summary.get("churn"):
        median = _shown(churn["median_recovery_s"], _seconds) or (
            "not reached" if churn["crashes"] else MISSING
        )
        header = ["Crashes", "Recovered from", "Median recovery (s)"]
        row = [f"{churn['crashes']:,}", f"{churn['recovered']:,}", median]
        caption = "A crash is recovered from once the masks of online agents are, in sum, as good as before."
        parts.append(Table("Churn", header, [row], caption, text_columns=3))
    return parts


def warnings(summary: Summary) -> list[Part]:
    return [Note(warning, warning=True) for warning in summary.get("warnings") or ()]


def _times(fault: Summary) -> list[str]:
    if not fault["fired"]:
        return ["never fired", MISSING, MISSING, MISSING]
    never = MISSING if fault["kind"] in _UNMEASURED else "not reached"
    ended = _shown(fault["ended_s"], _seconds) or MISSING
    spans = (_shown(fault[key], _seconds) or never for key in ("recovery_s", "sharing_resumed_s"))
    return [_seconds(fault["at_s"]), ended, *spans]


# A dropped message and the end of another fault have no recovery of their own.
_UNMEASURED = ("drop", "restart", "heal", "link_up")


def _seconds(span: float) -> str:
    return f"{span:,.1f}"


def _topology(topology: Summary) -> str:
    size = f"{counted(topology['nodes'], 'node')}, {counted(topology['links'], 'link')}"
    return f"{topology['kind']}: {size}" if topology.get("kind") else size


def _shown(value: Any, show: Callable[[Any], str]) -> str | None:
    return None if value is None else show(value)
