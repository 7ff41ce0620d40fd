"""A scenario resolved into its graph, timetable, hubs and fault schedule. Nothing here runs or learns."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.learners.backbone import encoded_size
from l2d2c_sim.learners.fit import Fit, read_fit
from l2d2c_sim.network.faults.churn import replay_trace
from l2d2c_sim.network.faults.schedule import build_schedule
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.peers.discovery import Neighbours
from l2d2c_sim.peers.hubs import HubDiscovery
from l2d2c_sim.peers.membership import Membership, Roster
from l2d2c_sim.peers.parcels import BASELINE_KINDS
from l2d2c_sim.peers.peer import strategy_of
from l2d2c_sim.peers.standing import Place
from l2d2c_sim.plan import plugins
from l2d2c_sim.plan.expectations import check_expectations, check_message_kind, why_no_liveness
from l2d2c_sim.plan.timetable import Timetable
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.learners import DDPPOSettings, SurrogateSettings
from l2d2c_sim.scenario.loading import resolve
from l2d2c_sim.scenario.network import Mesh, TopologyFile
from l2d2c_sim.scenario.plugins import plugin_of
from l2d2c_sim.scenario.schema import Scenario

MAX_PERIODS = 2_000_000
MAX_WEIGHTS = 50_000_000


class Plan:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.timetable = Timetable(scenario)
        self.mask_bytes = _mask_bytes(scenario)
        self.strategy = strategy_of(scenario.protocol)
        self.message_kinds = plugins.message_kinds(self.strategy) + BASELINE_KINDS.get(
            scenario.learner.kind, ()
        )
        self.uses_hubs = issubclass(self.strategy, HubDiscovery)
        self.fit: Fit | None = None
        if isinstance(scenario.learner, SurrogateSettings):
            self.fit = read_fit(scenario.learner.fit)
            self.fit.check_bound(scenario)
        self.layout = _layout(scenario)
        self.hubs = _hubs(scenario, self.layout)
        self._hub_set = frozenset(self.hubs)
        self._turns: dict[int, Sequence[int]] = {}  # shared, or n agents would hold n lists of √n hubs
        trace, trace_notes = replay_trace(scenario)
        self.schedule = build_schedule(scenario, self.layout, self.hubs, trace)
        self.notes = [*self.layout.notes, *trace_notes]
        agents = range(scenario.hosts)
        self.founders = Roster(agent for agent in agents if agent not in self.schedule.joins)
        self._check_names()
        self._check_limits()

    @property
    def plugin_sources(self) -> list[Path]:
        return plugins.plugin_sources(self.scenario)

    @property
    def why_no_liveness(self) -> str | None:
        specs = (spec for targets in self.layout.links or () for spec in targets.values())
        return why_no_liveness(self.scenario, any(spec.loss for spec in (self.layout.default_link, *specs)))

    def start(self, agent: int) -> int:
        """When the agent is meant to begin training."""
        return max(self.timetable.start(agent), self.schedule.joins.get(agent, 0))

    @cached_property
    def duration(self) -> int:
        """About how long the run lasts, if no agent is ever down."""
        timetable, agents = self.timetable, range(self.scenario.agents.count)
        end = max(
            self.start(agent) + timetable.iterations * timetable.iteration_time(agent) for agent in agents
        )
        return min(end, self.scenario.until or end)

    @cached_property
    def iterations(self) -> int:
        """About how many iterations all agents train, if none is ever down."""
        timetable, agents = self.timetable, range(self.scenario.agents.count)
        fitting = ((self.duration - self.start(agent)) // timetable.iteration_time(agent) for agent in agents)
        return sum(max(0, min(timetable.iterations, count)) for count in fitting)

    @cached_property
    def queries(self) -> int:
        """About how many IDQs they send or cancel."""
        if self.scenario.is_baseline:
            return 0
        protocol, agents = self.scenario.protocol, self.scenario.agents.count
        reached: float = {"gossip": protocol.fanout, "hub": 1}.get(protocol.discovery, agents)
        if protocol.discovery == "neighbours" and self.layout.links is not None:
            reached = sum(len(self.layout.neighbours(agent) or ()) for agent in range(agents)) / agents
        rounds = self.iterations * protocol.queries_per_slot / self.timetable.per_slot
        return round(rounds * min(reached, agents - 1))

    @property
    def messages(self) -> int:
        """About how many there are of the most frequent kind."""
        learner, agents = self.scenario.learner, self.scenario.agents.count
        if isinstance(learner, DDPPOSettings):
            return self.iterations * learner.epochs * learner.minibatches * (agents - 1)
        return self.iterations if learner.kind == "impala" else self.queries

    def place(self, agent: int) -> Place:
        scenario = self.scenario
        reads_neighbours = self.strategy is Neighbours or plugin_of(scenario.protocol)
        neighbours = self.layout.neighbours(agent) if reads_neighbours else None
        own_hubs = self._own_hubs(agent) if self.uses_hubs else ()
        lowest = scenario.tasks.lowest_return
        return Place(agent, scenario.seed, scenario.protocol, lowest, neighbours, self.hubs, own_hubs)

    def membership(self, agent: int, via: Sequence[int] = ()) -> Membership:
        """What the agent knows when it first comes up. A newcomer knows only `via`."""
        bootstrap = via or self.scenario.protocol.bootstrap
        if bootstrap or agent in self.schedule.joins:
            return Membership(agent, Roster(), [peer for peer in bootstrap or () if peer != agent])
        return Membership(agent, self.founders)

    def _own_hubs(self, agent: int) -> Sequence[int]:
        if agent in self._hub_set:
            return (agent,)
        if self.layout.links is not None and self.hubs is self.layout.hubs:
            return tuple(self.layout.links[agent])  # a leaf reaches the others only through its own
        turn = agent % len(self.hubs)
        if turn not in self._turns:
            self._turns[turn] = (*self.hubs[turn:], *self.hubs[:turn])
        in_turn = self._turns[turn]
        adjacent = self._hub_set.intersection(self.layout.neighbours(agent) or ())
        return sorted(in_turn, key=lambda hub: hub not in adjacent) if adjacent else in_turn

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

    def _check_limits(self) -> None:
        scenario, protocol, churn = self.scenario, self.scenario.protocol, self.scenario.churn
        periods = {"evaluation.every": scenario.checkpoint_interval}
        if self.uses_hubs:
            periods["protocol.report_interval"] = protocol.report_interval
        if scenario.faults or churn or protocol.bootstrap:
            periods["protocol.probe_interval"] = protocol.probe_interval
            periods["protocol.connect_timeout"] = protocol.connect_timeout
        for key, period in periods.items():
            if (count := self.duration // period) > MAX_PERIODS:
                raise BadSetting(key, f"the run has {count:,} of these, past the limit of {MAX_PERIODS:,}.")
        slowest = max(map(self.timetable.iteration_time, range(scenario.agents.count)))
        if churn and churn.up and 5 * churn.up < slowest and scenario.until is None:
            problem = "agents would hardly ever stay up for a whole iteration. Raise it, or set `until`."
            raise BadSetting("churn.up", problem)
        if encoded_size(scenario.tasks, scenario.learner.hidden, "scores") > 4 * MAX_WEIGHTS:
            raise BadSetting("learner.hidden", f"the network is past the limit of {MAX_WEIGHTS:,} weights.")


def make_plan(layers: Layers) -> Plan:
    scenario = resolve(layers)
    try:
        return Plan(scenario)
    except BadSetting as error:
        raise layers.locate(error) from None


def _mask_bytes(scenario: Scenario) -> int:
    if plugin := plugin_of(scenario.learner):
        return plugins.plugin_mask_size(plugin, scenario)
    return encoded_size(scenario.tasks, scenario.learner.hidden, scenario.protocol.mask_encoding)


def _layout(scenario: Scenario) -> Layout:
    network, agents = scenario.network, scenario.hosts
    link = LinkSpec(network.latency, network.bandwidth, network.loss)
    # NetworkX is imported only where it is needed, to keep `check` quick.
    if isinstance(network.topology, TopologyFile):
        from l2d2c_sim.network.topology.placement import place

        return place(network.topology, network.placement, agents, link, scenario.seed)
    if network.placement != "auto":
        raise BadSetting("network.placement", "this is for a topology file. Here each agent is a node.")
    if isinstance(network.topology, Mesh):
        return Layout(agents, None, link, range(agents))
    from l2d2c_sim.network.topology.generators import generate

    return generate(network.topology, agents, link, scenario.seed)


def _hubs(scenario: Scenario, layout: Layout) -> Sequence[int]:
    named = scenario.protocol.hubs
    hubs = range(named) if isinstance(named, int) else named
    if layout.hubs and (hubs is None or list(hubs) == list(layout.hubs)):
        return layout.hubs
    return hubs or range(math.ceil(math.sqrt(scenario.agents.count)))
