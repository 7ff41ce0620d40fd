"""A study's metrics, which are the columns of results.csv, in plain words."""

import re
from collections.abc import Callable

from l2d2c_sim.core.wording import readable_bytes
from l2d2c_sim.report.page.style import significant
from l2d2c_sim.report.run.headline import watch_name

_NAMES = {
    "window.mean_training_return": "Training return",
    "window.return_per_agent_time": "Return per agent-time",
    "window.control_bytes_per_agent": "Control bytes an agent",
    "window.bytes_per_agent": "All bytes an agent",
    "window.start_s": "Start of the window (s)",
    "window.end_s": "End of the window (s)",
    "mean_training_return": "Training return",
    "return_per_agent_time": "Return per agent-time",
    "window.training_score": "Training score",
    "first_slot_score": "Score in the first slot",
    "success": "Final success",
    "final_icr": "Final ICR",
    "adoptions": "Masks adopted",
    "batch": "Agents trained at once",
    "sim_time_s": "Simulated time (s)",
    "control_per_query": "Control messages a query",
    "bytes_control": "Control bytes",
    "bytes_masks": "Mask bytes",
    "bytes_total": "All bytes",
    "busiest_node_bytes": "Bytes of the busiest node",
    "queries.asked": "Queries asked",
    "queries.unanswered": "Unanswered queries",
    "queries.late_replies": "Late replies",
    "queries.expired_requests": "Expired requests",
    "query_to_mask_s.count": "Queries that led to a mask",
    "query_to_mask_s.median": "Query to mask, median (s)",
    "query_to_mask_s.p95": "Query to mask, p95 (s)",
    "topology.nodes": "Nodes",
    "topology.links": "Links",
    "churn.crashes": "Crashes from churn",
    "churn.recovered": "Crashes recovered from",
    "churn.median_recovery_s": "Median recovery from a crash (s)",
}
_FAMILIES = {
    r"window\.icr\.(?P<watch>.+)": "Mean ICR, {watch}",
    r"icr\.(?P<watch>.+)": "Final ICR, {watch}",
    r"score\.(?P<watch>.+)": "Final score, {watch}",
    r"lifelong\.(?P<watch>\d+)\.forward_transfer": "Zero-shot forward transfer, {watch}",
    r"lifelong\.(?P<watch>\d+)\.(?P<words>.+)": "{words}, {watch}",
    r"measures\.(?P<kind>.+)\.(?P<words>\w+)": "{kind}, {words}",
    r"window\.per_agent\.(?P<kind>.+)": "{kind} sent an agent",
    r"messages\.(?P<kind>.+)\.(?P<words>\w+)": "{kind} {words}",
    r"faults\.(?P<number>\d+)\.at_s": "Start of fault {number} (s)",
    r"faults\.(?P<number>\d+)\.ended_s": "End of fault {number} (s)",
    r"faults\.(?P<number>\d+)\.(?P<words>.+)_s": "{words} after fault {number} (s)",
    r"adversaries\.(?P<number>\d+)": "Id of adversary {number}",
    r"(?P<words>.+)_s": "{words} (s)",
    r"(?s:(?P<words>.*))": "{words}",
}


def metric_name(metric: str) -> str:
    if metric in _NAMES:
        return _NAMES[metric]
    found = next(found for pattern in _FAMILIES if (found := re.fullmatch(pattern, metric)))
    parts = found.groupdict()
    parts |= {
        "watch": watch_name(parts.get("watch", "")),
        "words": re.sub("[._]", " ", parts.get("words", "")),
    }
    name = _FAMILIES[found.re.pattern].format(**parts)
    return name if "kind" in parts else name[:1].upper() + name[1:]


def metric_format(metric: str) -> Callable[[float], str]:
    if metric.startswith("measures."):  # its unit is not known
        return significant
    if "bytes" in metric:
        return readable_bytes
    return "{:.3f}".format if re.search("return|score|success|^transfer", metric) else plain


def plain(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
