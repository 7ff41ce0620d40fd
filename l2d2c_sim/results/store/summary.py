"""summary.json as a type, and reading one that any release wrote. docs/outputs.md defines each figure."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import msgspec

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import read_text
from l2d2c_sim.core.version import RUN_FORMAT

SUMMARY = "summary.json"
UNFINISHED = "unfinished.json"  # in its place after Ctrl-C, so that only a whole run has a summary.json
MAX_BYTES = 64_000_000


class Verdict(TypedDict):
    """A verdict says whether one expectation or invariant held."""

    name: str
    expected: str
    actual: str
    met: bool


class TopologyFigures(TypedDict):
    """These give the kind and size of the network."""

    kind: str
    nodes: int
    links: int


class QueryCounts(TypedDict):
    """These say what became of the agents' queries."""

    asked: int
    unanswered: int
    late_replies: int
    expired_requests: int


class Waits(TypedDict):
    """These say how many waits there were, and how long they lasted in seconds."""

    count: int
    median: float | None
    p95: float | None


class MessageTotals(TypedDict):
    """These count the fates of one kind of message.

    `sent` is the sum of `delivered`, `lost` and `in_flight`.
    """

    sent: int
    delivered: int
    lost: int
    in_flight: int
    cancelled: int
    carried: int  # Those that crossed a link, in whole or in part, are traffic.
    bytes: int


class FaultFigures(TypedDict):
    """These describe one of the scenario's faults. A time that was never reached is None."""

    kind: str
    at_s: float
    fired: bool
    ended_s: float | None
    recovery_s: float | None
    sharing_resumed_s: float | None


class ChurnFigures(TypedDict):
    """These count the crashes that churn caused."""

    crashes: int
    recovered: int
    median_recovery_s: float | None


class MeasureTotals(TypedDict):
    """These cover all rows of the measures table that have one name."""

    sum: float
    mean: float
    count: int


class EnergyFigures(TypedDict):
    """These say what all agents together spent their energy on."""

    computing_j: float
    sending_j: float
    receiving_j: float
    idle_j: float


class LiveFigures(TypedDict):
    """These say how well real processes kept the pace. Only a merged run has clocks to compare."""

    late_iterations: int
    behind_s: float
    refusals: dict[str, int]
    speed: NotRequired[float]
    worst_delay_s: NotRequired[float]
    clock_ahead_s: NotRequired[dict[str, float]]


class BackboneFigures(TypedDict):
    """This is one of the backbones of unlike agents."""

    description: str  # what sets it apart
    agents: list[int]
    mask_bytes: int


class Summary(TypedDict):
    """A summary says what ran, and all that was measured of it."""

    format: int
    version: str
    status: str  # complete, or unfinished
    name: str
    overrides: list[str]  # what `--set` changed, as KEY=VALUE
    backend: str
    learner: str
    backbones: NotRequired[list[BackboneFigures]]  # if the agents have several
    learns: bool  # a stand-in does not
    protocol: str | None
    engine: str | None
    device: str
    device_reason: str | None
    batch: int
    seed: int
    agents: int
    adversaries: list[int]  # among the agents; the figures of learning leave them out
    tasks: int
    floors: list[float]  # by task
    topology: TopologyFigures
    discovery: str | None
    mask_encoding: str | None
    iterations: int
    unfinished_agents: int
    sim_time_s: float
    wall_time_s: float
    final_icr: float
    icr: dict[str, float]  # by watch
    success: float | None  # the collective's at the end, if the tasks report it
    mean_training_return: float | None
    return_per_agent_time: float | None
    lifelong: dict[str, dict[str, float | None]]  # by agent, then figure
    measures: dict[str, MeasureTotals]  # by name
    energy_j: float | None  # of all agents, if the scenario prices anything
    energy: EnergyFigures | None
    adoptions: int
    queries: QueryCounts
    query_to_mask_s: Waits
    bytes_total: int
    bytes_control: int
    bytes_masks: int
    control_messages: int
    messages: dict[str, MessageTotals]
    events: dict[str, int]  # by kind
    failures: list[str]  # which exchanges mostly failed, and why
    payload_kinds: list[str]  # the kinds of message that `bytes_masks` counts
    payload_name: str  # what those carry, in words
    messages_recorded: str
    busiest_node: int
    busiest_node_bytes: int
    faults: list[FaultFigures]
    churn: ChurnFigures | None
    fingerprint: str
    expectations: list[Verdict]
    notes: list[str]  # what was read from the input files, and what was assumed of them
    warnings: list[str]
    live: NotRequired[LiveFigures]


def as_summary(fields: dict[str, Any]) -> Summary:
    """Give back the same dict, once it is known to have each key with a value of the right type."""
    msgspec.convert(fields, Summary)
    return cast(Summary, fields)


def read_summary(path: Path) -> Summary:
    text = read_text(path, MAX_BYTES)
    try:
        fields = json.loads(text)
        if fields["format"] == 1:
            _upgrade_format_1(fields)
        if fields["format"] < 3:
            fields.setdefault("learns", fields["learner"] not in ("surrogate", "scripted"))
        if fields["format"] < 4:
            _upgrade_format_3(fields)
        if fields["format"] <= RUN_FORMAT:
            return as_summary(fields)
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise BadInput(f"{path}: this is damaged, or is not a run's summary ({cause}).") from None
    version = fields.get("version")
    raise BadInput(f"{path.parent}: this run is from the later version {version}. Upgrade l2d2c-sim.")


def _upgrade_format_3(fields: dict[str, Any]) -> None:
    """Release 0.2 had fewer figures, and counted every message as traffic."""
    fields.setdefault("measures", {})
    fields.setdefault("overrides", [])
    fields.setdefault("success", None)
    fields.setdefault("energy_j", None)
    fields.setdefault("energy", None)
    fields.setdefault("events", {})
    fields.setdefault("failures", [])
    for totals in fields["messages"].values():
        totals.setdefault("carried", totals["sent"])


def _upgrade_format_1(fields: dict[str, Any]) -> None:
    """Release 0.1 took 0 for every floor, had one protocol for masks, and let every message end."""
    learner, messages = fields["learner"], fields["messages"]
    fields.setdefault("floors", [0.0] * min(fields["tasks"], MAX_BYTES))
    fields.setdefault("protocol", learner if learner in ("ppo", "ppo_ewc", "dd_ppo", "impala") else "l2d2c")
    payloads = "MTR", "GRADIENT", "TRAJECTORY", "WEIGHTS"
    fields.setdefault("payload_kinds", [kind for kind in messages if kind in payloads])
    names = {"dd_ppo": "gradients", "impala": "trajectories and weights"}
    fields.setdefault("payload_name", names.get(learner, "masks"))
    fields.setdefault("adversaries", [])
    fields.setdefault("notes", [])
    for totals in messages.values():
        totals.setdefault("in_flight", 0)
