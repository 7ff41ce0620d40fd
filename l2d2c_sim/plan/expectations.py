"""Refusing, before a run, expectations that it could never test."""

from collections.abc import Collection, Iterator, Sequence
from typing import get_type_hints, is_typeddict

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.core.records import EVENT_KINDS, Spent
from l2d2c_sim.results.checks.own_invariants import invariants_of
from l2d2c_sim.results.metrics.lifelong import LIFELONG_FIGURES
from l2d2c_sim.results.store.summary import MeasureTotals, Summary
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.expect import EventPattern, ExpectedEvents
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.schema import Scenario


def _numbers_in(fields: type, prefix: str = "") -> Iterator[str]:
    """Give the dotted names of the numbers that every summary has."""
    for name, kind in get_type_hints(fields, include_extras=True).items():
        if kind in (int, float, float | None):
            yield prefix + name
        elif is_typeddict(kind):
            yield from _numbers_in(kind, f"{prefix}{name}.")


_FIGURES = (*_numbers_in(Summary), "icr.collective")
_OF_MEASURES = tuple(MeasureTotals.__annotations__)
_OF_MESSAGES = ("sent", "delivered", "lost", "in_flight", "cancelled", "carried", "bytes")
_OF_FAULTS = ("at_s", "fired", "ended_s", "recovery_s", "sharing_resumed_s")
_OF_CHURN = ("crashes", "recovered", "median_recovery_s")

# Which events have which fields. To ask for another would make `count: 0` a check that cannot fail.
_WITH_FIELD = {
    "task": ("adopt", "make", "forget", "reject", "expired", "compose", "skipped", "unprotected"),
    "performance": ("adopt", "make"),
    "peer": ("adopt", "reject", "expired", "online", "offline", "met", "table", "hub", "skipped"),
}
_WITHOUT_AGENT = ("partition", "heal", "link_down", "link_up", "degrade", "restore")


def figure_names(scenario: Scenario, kinds: Sequence[str]) -> set[str]:
    """Name the numbers that the summary will hold, apart from those that a protocol measures for itself."""
    return {
        *_FIGURES,
        *(f"icr.{watch}" for watch in scenario.evaluation.watch),
        *(
            f"lifelong.{watch}.{name}"
            for watch in scenario.evaluation.watch
            if watch.isdecimal()
            for name in LIFELONG_FIGURES
        ),
        *(f"messages.{kind}.{name}" for kind in kinds for name in _OF_MESSAGES),
        *(f"faults.{index}.{name}" for index in range(len(scenario.faults)) for name in _OF_FAULTS),
        *(f"energy.{use}_j" for use in Spent._fields if scenario.has_energy),
        *(f"churn.{name}" for name in _OF_CHURN if scenario.churn),
    }


def runs_own_code(scenario: Scenario) -> bool:
    """Say whether an agent runs a class of the user's. Only a run can show what that notes and measures."""
    classes = [class_of(scenario.adversaries, "behaviour")] if scenario.adversaries else []
    own = (each.protocol for each in scenario.agents.per_agent.values() if each.protocol)
    for settings in scenario.protocol, *own:
        classes.append(class_of(settings))
        if classes[-1].uses_discovery:
            classes.append(class_of(settings, "discovery"))
    return not all(each.__module__.startswith("l2d2c_sim.") for each in classes)


def why_no_figure(
    name: str, known: Collection[str], has_own_code: bool, other_keys: Collection[str] = ()
) -> str | None:
    """Say what to write instead, or give None if a run can have a figure of this name."""
    family, _, rest = name.partition(".")
    if family != "measures":
        return None if name in known else suggest(name, [*known, *other_keys])
    if not has_own_code:
        return "Only a protocol of your own gives `Measured`, and no agent runs one."
    measure, _, total = rest.rpartition(".")
    if measure and total in _OF_MEASURES:
        return None
    return f"Write measures.{measure or total or 'NAME'}.sum, .mean or .count."


def check_expectations(scenario: Scenario, kinds: Sequence[str]) -> None:
    invariants_of(class_of(scenario.protocol))
    expect, known = scenario.expect, figure_names(scenario, kinds)
    for name in expect.figures:
        if hint := why_no_figure(name, known, runs_own_code(scenario), ("fingerprint", "events", "liveness")):
            raise BadSetting(f"expect.{name}", f"this run's summary has no such figure. {hint}")
    for index, expected in enumerate(expect.events):
        _check_events(f"expect.events.{index}.{expected.kind}", expected, scenario, kinds)


def check_message_kind(key: str, kind: str | None, kinds: Sequence[str]) -> None:
    if kind and kind.upper() not in map(str.upper, kinds):
        raise BadSetting(key, f"no message is called '{kind}'. {suggest(kind, kinds)}")


def _check_events(key: str, expected: ExpectedEvents, scenario: Scenario, kinds: Sequence[str]) -> None:
    pattern, built_in = expected.pattern, ("message", *EVENT_KINDS)
    is_own = expected.kind not in built_in
    if is_own and not runs_own_code(scenario):
        raise BadSetting(key, f"unknown key. {suggest(expected.kind, built_in)}")
    if pattern.task is not None and pattern.task >= scenario.tasks.total:
        raise BadSetting(f"{key}.task", f"the tasks are 0 to {scenario.tasks.total - 1}.")
    if isinstance(pattern, EventPattern):
        agents = pattern.agent, pattern.peer
        missing = [name for name, owners in _WITH_FIELD.items() if expected.kind not in owners]
        missing = ["performance"] if is_own else missing
        for name in missing + ["agent"] * (expected.kind in _WITHOUT_AGENT):
            if getattr(pattern, name) is not None:
                raise BadSetting(f"{key}.{name}", f"a `{expected.kind}` event has none. Remove it.")
    else:
        agents = pattern.sender, pattern.receiver
        check_message_kind(f"{key}.kind", pattern.kind, kinds)
        if scenario.record.messages == "counts":
            raise BadSetting(key, "this needs each message's row. Write record.messages: all.")
    check_agents(key, (agent for agent in agents if agent is not None), scenario)
