"""A whole scenario. docs/scenarios.md explains every key."""

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.core.time import MILLISECOND, MINUTE, SECOND
from l2d2c_sim.scenario.expect import Expect, gather_figures
from l2d2c_sim.scenario.faults import Churn, Fault
from l2d2c_sim.scenario.fields import (
    MAX_AGENTS,
    AnyCase,
    Count,
    Duration,
    Ids,
    OneOrMany,
    Period,
    Probability,
    Section,
    Whole,
    lower_case,
)
from l2d2c_sim.scenario.learners import LEARNERS, LearnerShape
from l2d2c_sim.scenario.names import BEHAVIOUR, DISCOVERY, PROTOCOL
from l2d2c_sim.scenario.network import Network
from l2d2c_sim.scenario.plugins import Plugins, class_of
from l2d2c_sim.scenario.tasks import SUITES, CTGraphTasks, TaskSettings
from l2d2c_sim.scenario.units import parse_probability

Order = Annotated[Literal["random", "shuffled", "sequential", "by_agent"] | Ids, AnyCase]


def _watch_name(value: Any) -> str:
    name = str(lower_case(value))
    if name.isdecimal():
        return str(int(name))
    if name not in ("collective", "each"):
        raise ValueError(f"'{value}' cannot be watched. Write collective, each or an agent's id.")
    return name


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


Watch = Annotated[str, BeforeValidator(_watch_name)]


class Curriculum(Section):
    """The keys of `curriculum`: which task each agent trains in each slot."""

    order: Order = "random"
    slots: Annotated[Count, Field(le=1_000_000)] = 64
    steps_per_slot: Count = 12_800
    tasks_per_agent: Count | None = None
    per_agent: dict[Whole, Order] = {}


class ProtocolSettings(Section):
    """The keys of discovery, queries and membership, which any protocol may use."""

    kind: str = PROTOCOL.default
    discovery: str = DISCOVERY.default
    hubs: Count | Annotated[list[Whole], Field(min_length=1), AfterValidator(_distinct)] | None = None
    fanout: Count = 3
    queries_per_slot: Whole = 5
    margin: Probability = 0.1
    reply_window: Period = 200 * MILLISECOND
    transfer_timeout: Period = 60 * SECOND
    mask_encoding: Annotated[Encoding, AnyCase] = "scores"
    bootstrap: Ids | None = None
    probe_interval: Period | None = None  # by default, each query has probes of its own
    connect_timeout: Period = 3 * SECOND
    report_interval: Period = 5 * MINUTE

    @property
    def probe_period(self) -> int:
        """The time between the probes that go out whether or not the agent asks for anything."""
        return self.probe_interval or 30 * SECOND


PROTOCOLS = Plugins(ProtocolSettings, PROTOCOL, DISCOVERY)
AnyProtocol = Annotated[SerializeAsAny[ProtocolSettings], PROTOCOLS.validator]


class AgentSettings(Section):
    """What differs for one agent."""

    protocol: AnyProtocol | None = None
    iteration_time: Period | None = None
    start: Duration | None = None


class Agents(Section):
    """The keys of `agents`."""

    count: Annotated[Count, Field(le=MAX_AGENTS)] = 12
    iteration_time: Period = 5 * SECOND
    jitter: Annotated[Probability, Field(lt=1)] = 0.05
    per_agent: dict[Whole, AgentSettings] = {}


def _share_or_ids(value: Any) -> Any:
    if isinstance(value, int) and value:
        raise ValueError(f"write a share such as 25%, or a list of ids such as [{value}].")
    return value if isinstance(value, list) else parse_probability(value)


class AdversarySettings(Section):
    """The agents that do not play fair, as a share of all or by id, and what they do."""

    agents: Annotated[float | list[Whole], BeforeValidator(_share_or_ids)]
    behaviour: str = BEHAVIOUR.default

    def among(self, agents: int, seed: int) -> list[int]:
        """A share is rounded to whole agents and drawn from the seed. It spares agent 0, which is watched."""
        if isinstance(self.agents, list):
            return sorted(set(self.agents))
        drawn = (agent for agent in Draws(seed, "adversaries").shuffled(agents) if agent)
        return sorted(islice(drawn, int(self.agents * agents + 0.5)))


ADVERSARIES = Plugins(AdversarySettings, BEHAVIOUR)


class Evaluation(Section):
    """The keys of `evaluation`."""

    every: Period | None = None
    episodes: Annotated[Count, Field(le=100_000)] = 25
    watch: Annotated[list[Watch], OneOrMany, AfterValidator(_distinct)] = ["collective", "0"]


class Recording(Section):
    """The keys of `record`."""

    messages: Annotated[Literal["all", "counts", "auto"], AnyCase] = "auto"
    checkpoint: Period | None = MINUTE  # of wall time


class Scenario(Section):
    """Every setting of a run, validated."""

    seed: Annotated[Whole, Field(lt=2**63)] = 1
    until: Period | None = None
    tasks: Annotated[SerializeAsAny[TaskSettings], SUITES.validator] = Field(default_factory=CTGraphTasks)
    curriculum: Curriculum = Field(default_factory=Curriculum)
    agents: Agents = Field(default_factory=Agents)
    learner: Annotated[SerializeAsAny[LearnerShape], LEARNERS.validator] = Field({}, validate_default=True)
    protocol: AnyProtocol = Field({}, validate_default=True)
    adversaries: Annotated[SerializeAsAny[AdversarySettings], ADVERSARIES.validator] | None = None
    network: Network = Field(default_factory=Network)
    faults: list[Fault] = []
    churn: Churn | None = None
    evaluation: Evaluation = Field(default_factory=Evaluation)
    record: Recording = Field(default_factory=Recording)
    expect: Annotated[Expect, BeforeValidator(gather_figures)] = Field(default_factory=Expect)

    def adversary_ids(self) -> list[int]:
        return self.adversaries.among(self.agents.count, self.seed) if self.adversaries else []

    def protocol_of(self, host: int) -> ProtocolSettings:
        own = self.agents.per_agent.get(host)
        return (own and own.protocol) or self.protocol

    def protocol_class(self, settings: ProtocolSettings) -> Any:
        """The class that these settings name. A learner's own protocol takes the default one's place."""
        return (self.is_brought(settings) and class_of(self.learner).protocol) or class_of(settings)

    def is_brought(self, settings: ProtocolSettings) -> bool:
        return settings.kind == PROTOCOL.default and class_of(self.learner).protocol is not None

    @property
    def hosts(self) -> int:
        """The machines that run a node: the agents, and after them the protocol's server if it has one."""
        return self.agents.count + (self.protocol_class(self.protocol).server is not None)

    @property
    def iterations_per_slot(self) -> int:
        return self.curriculum.steps_per_slot // self.learner.steps_per_iteration

    @property
    def iterations_per_agent(self) -> int:
        return self.curriculum.slots * self.iterations_per_slot

    @property
    def checkpoint_interval(self) -> int:
        return self.evaluation.every or 2 * self.agents.iteration_time
