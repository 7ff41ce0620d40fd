"""The parts of summary.json that are not plain measurements: what ran, each fault's story, and warnings."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.core.version import RUN_FORMAT, VERSION
from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.network.faults.schedule import CHURN
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.metrics.recovery import Recovery
from l2d2c_sim.scenario.plugins import label
from l2d2c_sim.tasks.floors import floors_of

_NOT_MEASURED = dict.fromkeys(("ended_s", "recovery_s", "sharing_resumed_s"))


def heading(plan: Plan, learner: Learner, name: str) -> dict[str, Any]:
    scenario, layout, payloads = plan.scenario, plan.layout, plan.protocol.payload_name
    return {
        "format": RUN_FORMAT,
        "version": VERSION,
        "status": "complete",
        "name": name,
        "overrides": [],
        "backend": "sim",
        "learner": plan.fleet.name,
        **({"backbones": plan.backbones()} if plan.fleet.is_unlike else {}),
        "learns": learner.learns,
        "engine": learner.engine,
        "device": learner.device,
        "device_reason": learner.device_reason,
        "batch": learner.batch,
        "seed": scenario.seed,
        "agents": scenario.agents.count,
        "adversaries": sorted(plan.adversaries),
        "tasks": scenario.tasks.total,
        "floors": list(floors_of(scenario.tasks)),
        "topology": {
            "kind": scenario.network.topology.kind,
            "nodes": layout.nodes,
            "links": layout.link_count,
        },
        "protocol": plan.protocol_name,
        "discovery": label(plan.settings.discovery) if plan.discovery else None,
        "mask_encoding": getattr(plan.settings, "mask_encoding", None),
        "notes": list(plan.notes),
        "payload_name": "weights" if learner.one_network and payloads == "masks" else payloads,
    }


def fault_figures(
    plan: Plan, recovery: Recovery, end_s: float, fired: Collection[int | None], drops: Mapping[int, int]
) -> list[dict[str, Any]]:
    measured = {
        index: own for index, own in recovery.of_faults(round(end_s * SECOND)).items() if index in fired
    }
    return [
        {
            "kind": fault.verb,
            "at_s": seconds(drops.get(index, fault.at or 0)),
            "fired": index in fired or index in drops,
            **measured.get(index, _NOT_MEASURED),
        }
        for index, fault in enumerate(plan.scenario.faults)
    ]


def unfinished(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Give what marks the summary of a run that was stopped. Its fingerprint would match nothing."""
    warning = (
        f"This run is unfinished: it was stopped at {readable_seconds(summary['sim_time_s'])} of simulated "
        "time. Every figure is as of then, messages still on their way are left out, and `expect` was not "
        "checked."
    ) + ("" if summary["backend"] == "live" else " Go on with --resume.")
    warnings = [warning, *summary["warnings"], *summary["failures"]]
    return {"status": "unfinished", "fingerprint": "unfinished", "warnings": warnings}


def run_warnings(plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
    """Warn of what only the run could show."""
    for index, fault in enumerate(summary["faults"]):
        if not fault["fired"]:
            reason = "no message matched it" if fault["kind"] == "drop" else "it had nothing to change"
            reason = "the run ended before it" if fault["at_s"] > summary["sim_time_s"] else reason
            yield f"Fault {index} ({fault['kind']}) never fired: {reason}."
    rows = [change.time for change in plan.schedule.changes if change.cause == CHURN]
    if late := sum(seconds(time) > summary["sim_time_s"] for time in rows):
        yield f"{late:,} of the churn trace's rows never fired: the run ended before them."
    if summary["churn"] and not summary["churn"]["crashes"]:
        yield "Churn never crashed an agent: the run ended before it did."
    if plan.contact_trace.windows:
        starts = [start for own in plan.contact_trace.windows.values() for start, _ in own]
        if late := sum(seconds(start) > summary["sim_time_s"] for start in starts):
            yield f"The run ended before {late:,} of the trace's {counted(len(starts), 'contact')} began."
    yield from exchange_warnings(plan, summary)


def exchange_warnings(plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
    """Say what went wrong between the agents. This holds on a real network too."""
    yield from summary["failures"]
    if summary["events"].get("unjudged"):
        yield (
            f"A protocol has edited masks, and the learner {summary['learner']} cannot tell what that "
            "does: each of its masks is one number. Use a real learner to see what the edited masks earn."
        )
    messages = summary["messages"]
    requests = [kind.__name__ for kind in plan.message_kinds if kind.is_request]
    sent = sum(messages[kind]["sent"] for kind in requests)
    lost = sum(messages[kind]["lost"] for kind in {*requests, *summary["payload_kinds"]})
    unexplained = summary["queries"]["expired_requests"] - lost
    if unexplained > 0 and sent and not (plan.adversaries or summary["failures"]):
        yield (
            f"At least {unexplained:,} of {counted(sent, 'request')} expired without being lost: the answer "
            "took longer than the agent would wait, or was never sent."
        )
    for protocol in dict.fromkeys(protocol for protocol, _ in plan.protocols.values()):
        yield from protocol.run_warnings(plan, summary)
