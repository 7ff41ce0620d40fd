"""A scenario resolved into its graph, timetable, hubs and fault schedule. Nothing here runs or learns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.learning.codec import MaskCodec
from l2d2c_sim.learning.fleet import Fleet
from l2d2c_sim.learning.learner import Learner, unprepared_learner
from l2d2c_sim.network.faults.churn import replay_trace
from l2d2c_sim.network.faults.contacts import ContactTrace, check_random_contacts, contact_trace
from l2d2c_sim.network.faults.schedule import CHURN, build_schedule
from l2d2c_sim.network.limits import limits_of
from l2d2c_sim.network.mobility.radio import check_radio, links_at_once, movement_of
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.plan.expectations import check_expectations, check_message_kind
from l2d2c_sim.plan.timetable import Timetable
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.loading import as_stated, resolve, with_learner_defaults
from l2d2c_sim.scenario.names import BROUGHT
from l2d2c_sim.scenario.network import Mesh, TopologyFile
from l2d2c_sim.scenario.plugins import class_of, declared, label
from l2d2c_sim.scenario.protocols import HubSettings, MembershipSettings, ProtocolSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.floors import bests_of, floors_of
from l2d2c_sim.tasks.trials import Trials

MAX_PERIODS = 2_000_000


class Roster:
    """The founders. They share this one list, so that n agents do not cost n² entries."""

    def __init__(self, agents: Iterable[int] = ()) -> None:
        self.ordered = tuple(agents)
        self.members = frozenset(self.ordered)


@dataclass(frozen=True, slots=True)
class Place:
    """An agent's place in the collective, which is fixed for the whole run."""

    agent: int
    seed: int
    scenario: Scenario
    settings: ProtocolSettings
    floors: Sequence[float]  # by task
    bests: Sequence[float | None]  # None where it is not known
    hubs: Sequence[int]
    own_hubs: Sequence[int]  # those that this agent may use, its first choice first
    layout: Layout
    message_kinds: Sequence[type]
    fleet: Fleet

    def distils(self, agent: int) -> bool:
        """Say whether that agent learns from masks over other backbones."""
        return getattr(self.scenario.protocol_of(agent), "distil", None) is not None

    @property
    def neighbours(self) -> Sequence[int] | None:
        """The topology puts these agents one link away. It is None on a mesh, and where links come and go.

        `Standing.neighbours` has those of the moment.
        """
        return None if self.scenario.network.moves else self.layout.neighbours(self.agent)


class Plan:
    """All that follows from a scenario before it runs. Making one refuses what could not run."""

    def __init__(self, scenario: Scenario, task_warnings: Sequence[str] = ()) -> None:
        self.scenario = scenario
        self.timetable = Timetable(scenario)
        self.floors = floors_of(scenario.tasks)
        self.bests = bests_of(scenario.tasks)
        self.adversaries = frozenset(scenario.adversary_ids())
        self.floors_differ = min(self.floors) != max(self.floors)
        self.learner_class: type[Learner] = class_of(scenario.learner)
        self.fleet = fleet = Fleet(scenario)
        self.learner_classes: list[type[Learner]] = [*dict.fromkeys(map(class_of, fleet.learners.values()))]
        learner = _trial_learner(fleet, scenario)
        codec, firsts = MaskCodec(learner), map(fleet.backbone_of.index, range(len(fleet.backbones)))
        self._bytes_by_backbone = [codec.typical_bytes(agent) for agent in firsts]  # of a mask
        self.mask_bytes = max(self._bytes_by_backbone)
        self.engine, self.engine_reason = learner.engine, learner.engine_reason  # on a CPU
        self.learner_warnings = [*task_warnings, *learner.warnings()]  # of the learner, and of what it learns
        # Each is a subclass of `agent.protocol.Protocol`, which builds on plans.
        self.protocol: Any = class_of(scenario.protocol)
        self.settings: Any = scenario.protocol  # Only its class knows which keys these have.
        self.discovery: Any = strategy_of(scenario.protocol)
        own = {agent: each.protocol for agent, each in scenario.agents.per_agent.items() if each.protocol}
        self.protocols: dict[int | None, tuple[Any, ProtocolSettings]] = {  # by agent, and None for the rest
            agent: (class_of(settings), settings)
            for agent, settings in ({None: scenario.protocol} | own).items()
        }
        self.message_kinds: list[Any] = []
        for protocol, settings in self.protocols.values():
            self.message_kinds = protocol.message_kinds(settings, self.message_kinds)
        self.uses_hubs = any(isinstance(settings, HubSettings) for _, settings in self.protocols.values())
        self.contact_trace = contact_trace(scenario)
        self.movement, moving_names, movement_notes = movement_of(scenario)
        self.layout = _layout(scenario, self.contact_trace)
        self.limits = limits_of(self.layout, scenario.network, scenario.seed)
        self.hubs = _hubs(scenario, self.layout)
        self._hub_set = frozenset(self.hubs)
        self._turns: dict[int, Sequence[int]] = {}  # shared, or n agents would hold n lists of √n hubs
        trace, trace_notes = replay_trace(scenario, moving_names or self.contact_trace.agents)
        self.schedule = build_schedule(scenario, self.layout, self.hubs, trace)
        self.notes = [*movement_notes, *self.layout.notes, *self.limits.notes, *trace_notes]
        agents = range(scenario.hosts)
        self.founders = Roster(agent for agent in agents if agent not in self.schedule.joins)
        self._check_protocols()
        self._check_names()
        self._check_limits()

    @property
    def protocol_name(self) -> str:
        """One that a learner brings goes by the learner's name."""
        return label(self.scenario.protocol.kind.removeprefix(BROUGHT))

    @property
    def has_queries(self) -> bool:
        return any(kind.is_query for kind in self.message_kinds)

    @property
    def why_no_liveness(self) -> str | None:
        reason: str | None = self.protocol.why_no_liveness(self)
        return reason

    @property
    def loses_messages_for_ever(self) -> bool:
        scenario, layout = self.scenario, self.layout
        specs = (spec for targets in layout.links or () for spec in targets.values())
        lossy = any(spec.loss for spec in (layout.default_link, *specs))
        return bool(lossy or scenario.network.query_drop or (scenario.churn and not scenario.churn.trace))

    def backbones(self) -> list[dict[str, Any]]:
        """Describe each for the summary."""
        described = zip(self.fleet.descriptions(), self._bytes_by_backbone, strict=True)
        return [
            {"description": text, "agents": self.fleet.agents_over(number), "mask_bytes": size}
            for number, (text, size) in enumerate(described)
        ]

    def start(self, agent: int) -> int:
        """Say when the agent is meant to begin training."""
        return max(self.timetable.start(agent), self.schedule.joins.get(agent, 0))

    @cached_property
    def duration(self) -> int:
        """Estimate how long the run lasts, if no agent is ever down."""
        timetable, agents = self.timetable, range(self.scenario.agents.count)
        end = max(
            self.start(agent) + timetable.iterations * timetable.iteration_time(agent) for agent in agents
        )
        return min(end, self.scenario.until or end)

    @cached_property
    def iterations(self) -> int:
        """Estimate how many iterations all agents train, if none is ever down."""
        timetable, agents = self.timetable, range(self.scenario.agents.count)
        fitting = ((self.duration - self.start(agent)) // timetable.iteration_time(agent) for agent in agents)
        return sum(max(0, min(timetable.iterations, count)) for count in fitting)

    @cached_property
    def messages(self) -> int:
        """Estimate how many there are of the most frequent kind."""
        agents = self.scenario.agents.count
        shares = {
            agent: 1 if agent is not None else agents + 1 - len(self.protocols) for agent in self.protocols
        }
        counts = (
            protocol.count_messages(self, settings) * shares[agent]
            for agent, (protocol, settings) in self.protocols.items()
        )
        return int(sum(counts)) // agents

    @cached_property
    def mean_neighbours(self) -> float:
        """Estimate how many peers are one link away from an agent at a time."""
        network, layout, agents = self.scenario.network, self.layout, self.scenario.agents.count
        if network.radio and self.movement:
            return 2 * links_at_once(network.radio, self.movement) / agents
        up, down = (network.contacts.up, network.contacts.down) if network.contacts else (None, None)
        share = up / (up + down) if up and down else 1
        if layout.links is None:
            return share * (agents - 1)
        return share * sum(len(layout.neighbours(agent) or ()) for agent in range(agents)) / agents

    def reach(self, settings: ProtocolSettings) -> float:
        """Estimate how many peers a query goes to."""
        reach: float = class_of(settings, "discovery").reach(self, settings)
        return min(reach, self.scenario.agents.count - 1)

    def place(self, agent: int) -> Place:
        scenario, own_hubs = self.scenario, self._own_hubs(agent) if self.uses_hubs else ()
        settings = scenario.protocol_of(agent)
        return Place(
            agent,
            scenario.seed,
            scenario,
            settings,
            self.floors,
            self.bests,
            self.hubs,
            own_hubs,
            self.layout,
            self.message_kinds,
            self.fleet,
        )

    def _own_hubs(self, agent: int) -> Sequence[int]:
        if agent in self._hub_set:
            return (agent,)
        if self.layout.links is not None and self.hubs is self.layout.hubs:
            # A leaf reaches the other hubs only through its own.
            return tuple(hub for hub in self.layout.links[agent] if hub in self._hub_set)
        turn = agent % len(self.hubs)
        if turn not in self._turns:
            self._turns[turn] = (*self.hubs[turn:], *self.hubs[:turn])
        in_turn = self._turns[turn]
        adjacent = self._hub_set.intersection(self.layout.neighbours(agent) or ())
        return sorted(in_turn, key=lambda hub: hub not in adjacent) if adjacent else in_turn

    def learner_class_of(self, agent: int) -> type[Learner]:
        kind: type[Learner] = class_of(self.fleet.learners[self.fleet.key_of(agent)])
        return kind

    def need_bests(self, key: str, who: str) -> None:
        """Refuse the scenario for a method that cannot work without each task's best return."""
        if None in self.bests:
            raise BadSetting(
                key, f"{who} needs each task's best return. State it: tasks.envs: [{{id: …, best: …}}]."
            )

    def _check_protocols(self) -> None:
        if self.scenario.adversaries and self.adversaries:
            class_of(self.scenario.adversaries, "behaviour").check(self)
        talks = any(declared(protocol) for protocol, _ in self.protocols.values())
        if self.scenario.network.query_drop and talks and not self.has_queries:
            problem = f"{self.protocol_name} makes no queries, so it would share as before. Use network.loss."
            raise BadSetting("network.query_drop", problem)
        catalogues = [
            kind.Catalogue for kind, settings in self.protocols.values() if isinstance(settings, HubSettings)
        ]
        for agent, (protocol, settings) in self.protocols.items():
            try:
                for learner in self.fleet.learners.values():
                    kind, name = class_of(learner), label(learner.kind)
                    if protocol is not kind.protocol and not kind.takes_other_protocols:
                        problem = f"the learner {name} brings its own. Leave this out."
                        raise BadSetting("protocol.kind", problem)
                if protocol.server not in (None, self.protocol.server):
                    raise BadSetting(
                        "protocol.kind", "this has a server, so it must be the scenario's protocol."
                    )
                if settings.kind.startswith(BROUGHT) and not self.scenario.is_brought(settings):
                    raise BadSetting("protocol.kind", "name a learner as learner.kind.")
                if isinstance(settings, HubSettings) and protocol.Catalogue is not catalogues[0]:
                    raise BadSetting(
                        "protocol.discovery", "the hubs list masks in another protocol's way. Use gossip."
                    )
                if getattr(settings, "distil", None):
                    self._check_distillation()
                protocol.check(self, settings)
            except BadSetting as error:
                if agent is None or not error.key.startswith("protocol."):
                    raise
                raise BadSetting(f"agents.per_agent.{agent}.{error.key}", error.problem) from None

    def _check_distillation(self) -> None:
        for settings in self.fleet.learners.values():
            kind, name = class_of(settings), label(settings.kind)
            if not kind.has("distil"):
                why = (
                    "cannot distil a policy" if kind.learns else "is a stand-in, and has no policy to distil"
                )
                raise BadSetting("protocol.distil", f"the learner {name} {why}. Use mask_ppo.")
        if not self.fleet.is_unlike:
            self.learner_warnings.append("protocol.distil has no effect: all agents have the same backbone.")

    def _check_names(self) -> None:
        kinds = [kind.__name__ for kind in self.message_kinds]
        for index, fault in enumerate(self.scenario.faults):
            if drop := fault.drop:
                ends = [agent for agent in (drop.sender, drop.receiver) if agent is not None]
                check_agents(f"faults.{index}.drop", ends, self.scenario)
                check_message_kind(f"faults.{index}.drop.kind", drop.kind, kinds)
        check_expectations(self.scenario, kinds)
        if self.scenario.expect.liveness and self.why_no_liveness:
            raise BadSetting("expect.liveness", f"this cannot be expected here: {self.why_no_liveness}.")

    def _distant_times(self) -> Iterator[tuple[str, int]]:
        """Give each fault's time, and those at which an unfinished agent comes back."""
        down: dict[int, int] = dict.fromkeys(self.schedule.joins, 0)
        for change in self.schedule.changes:
            key = "churn.trace" if change.cause == CHURN else f"faults.{change.cause}"
            if change.verb in ("crash", "leave"):
                down |= {agent: change.time for agent in change.agents if agent not in down}
            returning = change.agents if change.verb in ("restart", "join") else ()
            since = [down.pop(agent) for agent in returning if agent in down]
            is_awaited = min(since, default=self.duration) < self.duration
            if is_awaited or not (change.cause == CHURN or change.own_end):
                yield key, change.time

    def _check_limits(self) -> None:
        scenario, churn = self.scenario, self.scenario.churn
        protocol = scenario.protocol_keys(MembershipSettings)
        periods = {"evaluation.every": scenario.checkpoint_interval}
        if self.uses_hubs:
            periods["protocol.report_interval"] = scenario.protocol_keys(HubSettings).report_interval
        if scenario.faults or churn or protocol.bootstrap or scenario.network.moves:
            periods["protocol.probe_interval"] = protocol.probe_period
            periods["protocol.connect_timeout"] = protocol.connect_timeout
        for key, time in self._distant_times():
            if (count := min(time, scenario.until or time) // min(periods.values())) > MAX_PERIODS:
                raise BadSetting(
                    key,
                    f"a run that lasts to {readable_seconds(seconds(time))} has {count:,} checkpoints or "
                    f"probes, past the limit of {MAX_PERIODS:,}. Write an earlier time, or set `until`.",
                )
        for key, period in periods.items():
            if (count := self.duration // period) > MAX_PERIODS:
                raise BadSetting(key, f"the run has {count:,} of these, past the limit of {MAX_PERIODS:,}.")
        check_random_contacts(scenario, self.layout, self.duration)
        if scenario.network.radio and self.movement:
            last = max([self.duration, *(time for _, time in self._distant_times())])
            check_radio(scenario.network.radio, self.movement, min(last, scenario.until or last))
        slowest = max(map(self.timetable.iteration_time, range(scenario.agents.count)))
        if churn and churn.up and 5 * churn.up < slowest and scenario.until is None:
            problem = "agents would hardly ever stay up for a whole iteration. Raise it, or set `until`."
            raise BadSetting("churn.up", problem)


def strategy_of(settings: ProtocolSettings) -> Any:
    """Give the class of the discovery strategy, or None for a protocol that uses none."""
    return class_of(settings, "discovery") if class_of(settings).uses_discovery else None


def make_plan(layers: Layers, trials: Trials | None = None, as_saved: bool = False) -> Plan:
    """Its scenario states what trying the environments showed, such as their floors.

    They are measured anew, unless the settings are a plan's own, to be taken `as_saved`.
    """
    scenario = resolve(layers) if as_saved else resolve_anew(layers)
    try:
        learners = scenario.learner, *scenario.other_learners().values()
        is_scaled = any(class_of(each).scales_tasks for each in learners)
        tasks, warnings = (trials or Trials()).settled(scenario.tasks, is_scaled)
        plan = Plan(scenario.model_copy(update={"tasks": tasks}), warnings)
        plan.notes += layers.unused_learner_keys(scenario)
        return plan
    except BadSetting as error:
        raise layers.locate(error) from None


def resolve_anew(layers: Layers) -> Scenario:
    """Resolve it without what an earlier run measured, and with the learner's defaults for its tasks."""
    return resolve(with_learner_defaults(as_stated(layers)))


def _trial_learner(fleet: Fleet, scenario: Scenario) -> Learner:
    for key, settings in fleet.learners.items():
        if missing := sorted((kind := class_of(settings)).__abstractmethods__):
            problem = f"{kind.__name__} lacks {', '.join(missing)}. See l2d2c_sim.plugins.CustomLearner."
            raise BadSetting(f"{key}.kind", problem)
    return unprepared_learner(scenario, "cpu")


def _layout(scenario: Scenario, contacts: ContactTrace) -> Layout:
    """A server is no member of the topology, unless the user has given it a name in a contact trace."""
    members = scenario.agents.count + (scenario.agents.count in contacts.agents.values())
    topology = _topology(scenario, members, contacts)
    if members == scenario.hosts:
        return topology
    note = (
        "The server has a steady link of its own to every agent, with network.latency and network.bandwidth. "
        "Its messages cross no other link."
    )
    is_plain = topology.links is None and not scenario.network.moves
    return replace(topology, notes=[*topology.notes, *[note] * (not is_plain)]).with_server()


def _topology(scenario: Scenario, agents: int, contacts: ContactTrace) -> Layout:
    network = scenario.network
    link = LinkSpec(network.latency, network.bandwidth, network.loss, network.packet_loss)
    # NetworkX is imported only where it is needed, to keep `check` quick.
    if isinstance(network.topology, TopologyFile):
        from l2d2c_sim.network.topology.placement import place

        return place(network.topology, network.placement, agents, link, scenario.seed)
    if network.placement != "auto":
        raise BadSetting("network.placement", "this is for a topology file. Here each agent is a node.")
    if contacts.windows:
        return contacts.layout(agents, link)
    if isinstance(network.topology, Mesh):
        return Layout(agents, None, link, range(agents))
    from l2d2c_sim.network.topology.generators import generate

    return generate(network.topology, agents, link, scenario.seed)


def _hubs(scenario: Scenario, layout: Layout) -> Sequence[int]:
    named = scenario.protocol_keys(HubSettings).hubs
    hubs = range(named) if isinstance(named, int) else named
    if layout.hubs and (hubs is None or list(hubs) == list(layout.hubs)):
        return layout.hubs
    return hubs or range(math.ceil(math.sqrt(scenario.agents.count)))
