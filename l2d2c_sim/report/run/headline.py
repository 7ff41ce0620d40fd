"""The head of a run's report: its label, its main figures and its checks."""

from collections.abc import Mapping
from typing import Any

from l2d2c_sim.core.wording import counted, learner_label, readable_bytes, readable_seconds
from l2d2c_sim.report.page.glossary import metric_name
from l2d2c_sim.report.page.parts import TITLE_LETTERS, Block, Remark, Table
from l2d2c_sim.report.run.facts import RunFacts

Summary = Mapping[str, Any]

MAX_WATCHES = 14


def run_label(summary: Summary) -> str:
    live = "Live run. " if summary["backend"] == "live" else ""
    unfinished = "" if summary["status"] == "complete" else "UNFINISHED RUN. "
    return f"{unfinished}{live}Learner: {learner_label(summary)}"


def absent(total: int | None, thing: str, if_none: str) -> Remark:
    """Explain a table without rows. Only the summary can tell whether there was nothing to record."""
    return Remark(f"The tables hold none of this run’s {counted(total, thing)}." if total else if_none)


def headline(facts: RunFacts) -> list[tuple[str, str]]:
    """A figure that the run did not measure gets no row. Nor does the wall time, which would never repeat."""
    summary: Summary = facts.summary
    changes = ", ".join(summary["overrides"])
    is_live, network, waits = summary["backend"] == "live", summary["topology"], summary["query_to_mask_s"]
    size = f"{counted(network['nodes'], 'node')}, {counted(network['links'], 'link')}"
    agents, iterations = counted(summary["agents"], "agent"), counted(summary["iterations"], "iteration")
    if facts.adversaries:
        agents, iterations = f"{agents} ({facts.honest:,} honest)", f"{iterations} of honest agents"
    rows: dict[str, str | None] = {
        "Changed with --set": changes if len(changes) > TITLE_LETTERS else None,
        "Backend": "live: real processes and sockets" if is_live else "simulated",
        "Size": f"{agents}, {counted(summary['tasks'], 'task')}, {iterations}",
        "Topology": f"{network['kind']}: {size}",
        "Protocol": summary["protocol"],
        "Discovery": summary["discovery"],
        "Mask encoding": summary["mask_encoding"],
        "Seed": str(summary["seed"]),
        "Scenario time" if is_live else "Simulated time": readable_seconds(summary["sim_time_s"]),
        "Fingerprint": summary["fingerprint"],
    }
    for watch, icr in list(summary["icr"].items())[:MAX_WATCHES]:
        rows[metric_name(f"icr.{watch}")] = f"{icr:,.2f}" + (
            "" if watch == "collective" else f", having met {facts.met_by(watch)}"
        )
    rows["Final success"] = _shown(summary["success"], ".1%")
    rows["Mean training return"] = _shown(summary["mean_training_return"], ".3f")
    if summary["faults"] or summary["churn"] or summary["events"].get("depleted"):
        rows["Return per agent-time"] = _shown(summary["return_per_agent_time"], ".3f")
    if waits["count"]:
        rows["Query to mask"] = ", ".join(f"{at} {readable_seconds(waits[at])}" for at in ("median", "p95"))
    rows[f"Bytes of {summary['payload_name']}"] = readable_bytes(summary["bytes_masks"])
    rows["Control bytes"] = readable_bytes(summary["bytes_control"])
    return [(name, value) for name, value in rows.items() if value is not None]


def expectations(summary: Summary) -> list[Block]:
    if not (checks := summary["expectations"]):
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


def _shown(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)
