"""Refusing, before a run, expectations that it could never test."""

from collections.abc import Sequence

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.results.metrics.lifelong import LIFELONG_FIGURES
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.expect import EventPattern, ExpectedEvents
from l2d2c_sim.scenario.schema import Scenario

_FIGURES = """
    seed agents tasks topology.nodes topology.links iterations unfinished_agents sim_time_s wall_time_s
    final_icr icr.collective mean_training_return return_per_agent_time adoptions
    queries.asked queries.unanswered queries.late_replies queries.expired_requests
    query_to_mask_s.count query_to_mask_s.median query_to_mask_s.p95
    bytes_total bytes_control bytes_masks control_messages busiest_node busiest_node_bytes
"""
_OF_MESSAGES = ("sent", "delivered", "lost", "in_flight", "cancelled", "bytes")
_OF_FAULTS = ("at_s", "fired", "ended_s", "recovery_s", "sharing_resumed_s")
_OF_CHURN = ("crashes", "recovered", "median_recovery_s")

# Which events have which fields. To ask for another would make `count: 0` a check that cannot fail.
_WITH_FIELD = {
    "task": ("adopt", "make", "reject", "expired", "compose", "skipped"),
    "performance": ("adopt", "make"),
    "peer": ("adopt", "reject", "expired", "online", "offline", "met", "table", "hub", "skipped"),
}
_WITHOUT_AGENT = ("partition", "heal", "link_down", "link_up", "degrade", "restore")


def figure_names(scenario: Scenario, kinds: Sequence[str]) -> set[str]:
    """The numbers that the summary will hold."""
    return {
        *_FIGURES.split(),
        *(f"icr.{watch}" for watch in scenario.evaluation.watch),
        *(
            f"lifelong.{watch}.{name}"
            for watch in scenario.evaluation.watch
            if watch.isdecimal()
            for name in LIFELONG_FIGURES
        ),
        *(f"messages.{kind}.{name}" for kind in kinds for name in _OF_MESSAGES),
        *(f"faults.{index}.{name}" for index in range(len(scenario.faults)) for name in _OF_FAULTS),
        *(f"churn.{name}" for name in _OF_CHURN if scenario.churn),
    }


def check_expectations(scenario: Scenario, kinds: Sequence[str]) -> None:
    expect, known = scenario.expect, figure_names(scenario, kinds)
    for name in expect.figures:
        if name not in known:
            hint = suggest(name, [*known, "fingerprint", "events", "liveness"])
            raise BadSetting(f"expect.{name}", f"this run's summary has no such figure. {hint}")
    for index, expected in enumerate(expect.events):
        _check_events(f"expect.events.{index}.{expected.kind}", expected, scenario, kinds)


def check_message_kind(key: str, kind: str | None, kinds: Sequence[str]) -> None:
    if kind and kind.upper() not in map(str.upper, kinds):
        raise BadSetting(key, f"no message is called '{kind}'. {suggest(kind, kinds)}")


def _check_events(key: str, expected: ExpectedEvents, scenario: Scenario, kinds: Sequence[str]) -> None:
    pattern = expected.pattern
    if pattern.task is not None and pattern.task >= scenario.tasks.total:
        raise BadSetting(f"{key}.task", f"the tasks are 0 to {scenario.tasks.total - 1}.")
    if isinstance(pattern, EventPattern):
        agents = pattern.agent, pattern.peer
        missing = [name for name, owners in _WITH_FIELD.items() if expected.kind not in owners]
        for name in missing + ["agent"] * (expected.kind in _WITHOUT_AGENT):
            if getattr(pattern, name) is not None:
                raise BadSetting(f"{key}.{name}", f"a `{expected.kind}` event has none. Remove it.")
    else:
        agents = pattern.sender, pattern.receiver
        check_message_kind(f"{key}.kind", pattern.kind, kinds)
        if scenario.record.messages == "counts":
            raise BadSetting(key, "this needs each message's row. Write record.messages: all.")
    check_agents(key, (agent for agent in agents if agent is not None), scenario)
