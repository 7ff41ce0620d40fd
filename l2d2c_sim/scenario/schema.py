"""A whole scenario. docs/keys.md lists every key."""

from itertools import accumulate, chain, islice, pairwise
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.core.time import MINUTE, SECOND
from l2d2c_sim.scenario.energy import Charge, Energy, OwnEnergy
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
from l2d2c_sim.scenario.names import BEHAVIOUR, BROUGHT
from l2d2c_sim.scenario.network import Network
from l2d2c_sim.scenario.plugins import Plugins, class_of
from l2d2c_sim.scenario.protocols import AnyProtocol, ProtocolSettings, TransferSettings, beside_learner
from l2d2c_sim.scenario.tasks import SUITES, CTGraphTasks, TaskSettings
from l2d2c_sim.scenario.units import parse_probability

Group = TypeVar("Group", bound=Section)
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


AnyLearner = Annotated[SerializeAsAny[LearnerShape], LEARNERS.validator]


class AgentSettings(Section):
    """What differs for one agent."""

    learner: AnyLearner | None = None
    protocol: AnyProtocol | None = None
    iteration_time: Period | None = None
    start: Duration | None = None
    memory: Count | None = None
    battery: Charge | None = None
    energy: OwnEnergy | None = None


class AgentGroup(Section):
    """A share of the agents, and the learner that they have."""

    share: Probability
    learner: AnyLearner


class Agents(Section):
    """The keys of `agents`."""

    count: Annotated[Count, Field(le=MAX_AGENTS)] = 12
    iteration_time: Period = 5 * SECOND
    jitter: Annotated[Probability, Field(lt=1)] = 0.05
    groups: dict[str, AgentGroup] = {}
    memory: Count | None = None
    battery: Charge | None = None
    energy: Energy | None = None
    per_agent: dict[Whole, AgentSettings] = {}

    def members(self) -> dict[str, range]:
        """The groups take the last ids, in order, so that agent 0 and the hubs keep the common learner."""
        shares = accumulate((group.share for group in self.groups.values()), initial=0.0)
        edges = [int(share * self.count + 0.5) for share in shares]
        first = self.count - edges[-1]
        blocks = (range(first + low, first + high) for low, high in pairwise(edges))
        return dict(zip(self.groups, blocks, strict=True))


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
    tensorboard: bool = False


class Scenario(Section):
    """Every setting of a run, validated."""

    seed: Annotated[Whole, Field(lt=2**63)] = 1
    until: Period | None = None
    tasks: Annotated[SerializeAsAny[TaskSettings], SUITES.validator] = Field(default_factory=CTGraphTasks)
    curriculum: Curriculum = Field(default_factory=Curriculum)
    agents: Agents = Field(default_factory=Agents)
    learner: AnyLearner = Field({}, validate_default=True)
    protocol: AnyProtocol = Field({}, validate_default=True)
    adversaries: Annotated[SerializeAsAny[AdversarySettings], ADVERSARIES.validator] | None = None
    network: Network = Field(default_factory=Network)
    faults: list[Fault] = []
    churn: Churn | None = None
    evaluation: Evaluation = Field(default_factory=Evaluation)
    record: Recording = Field(default_factory=Recording)
    expect: Annotated[Expect, BeforeValidator(gather_figures)] = Field(default_factory=Expect)

    @model_validator(mode="before")
    @classmethod
    def _with_the_learners_protocol(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given

        def named(section: Any, default: Any = None) -> Any:
            protocol = section.get("protocol", default) if isinstance(section, dict) else None
            if protocol is None:
                return section
            return section | {"protocol": beside_learner(protocol, given.get("learner", {}))}

        agents = given.get("agents")
        if isinstance(agents, dict) and isinstance(agents.get("per_agent"), dict):
            by_agent = {agent: named(own) for agent, own in agents["per_agent"].items()}
            given = given | {"agents": agents | {"per_agent": by_agent}}
        return named(given, {})

    def adversary_ids(self) -> list[int]:
        return self.adversaries.among(self.agents.count, self.seed) if self.adversaries else []

    def other_learners(self) -> dict[str, LearnerShape]:
        """Give the learners of groups and of single agents, by their keys."""
        groups, single = self.agents.groups.items(), self.agents.per_agent.items()
        return {f"agents.groups.{name}.learner": group.learner for name, group in groups} | {
            f"agents.per_agent.{agent}.learner": own.learner for agent, own in single if own.learner
        }

    def with_learner(self, learner: LearnerShape) -> "Scenario":
        """Give the scenario as a learner of some of its agents sees it."""
        return self.model_copy(update={"learner": learner})

    def protocol_of(self, host: int) -> ProtocolSettings:
        own = self.agents.per_agent.get(host)
        return (own and own.protocol) or self.protocol

    def memory_of(self, host: int) -> int | None:
        """Give the most masks that a host may hold. A server has room for all."""
        own = self.agents.per_agent.get(host)
        return (own and own.memory) or self.agents.memory if host < self.agents.count else None

    def battery_of(self, agent: int) -> float | None:
        own = self.agents.per_agent.get(agent)
        return (own and own.battery) or self.agents.battery

    def energy_of(self, agent: int) -> Energy:
        own, common = self.agents.per_agent.get(agent), self.agents.energy or Energy()
        return own.energy.over(common) if own and own.energy else common

    @property
    def has_energy(self) -> bool:
        return bool(self.agents.energy or any(own.energy for own in self.agents.per_agent.values()))

    def protocol_keys(self, group: type[Group]) -> Group:
        """Give the first protocol's settings that have this group of keys, or else the group's defaults."""
        own = (each.protocol for each in self.agents.per_agent.values())
        return (
            next((each for each in chain([self.protocol], own) if isinstance(each, group)), None) or group()
        )

    def is_brought(self, settings: ProtocolSettings) -> bool:
        """Say whether these are the settings of the learner's own protocol."""
        return settings.kind == BROUGHT + self.learner.kind

    @property
    def mask_encoding(self) -> Encoding:
        return self.protocol_keys(TransferSettings).mask_encoding

    @property
    def hosts(self) -> int:
        """The machines that run a node: the agents, and after them the protocol's server if it has one."""
        return self.agents.count + (class_of(self.protocol).server is not None)

    @property
    def iterations_per_slot(self) -> int:
        return self.curriculum.steps_per_slot // self.learner.steps_per_iteration

    @property
    def iterations_per_agent(self) -> int:
        return self.curriculum.slots * self.iterations_per_slot

    @property
    def checkpoint_interval(self) -> int:
        return self.evaluation.every or 2 * self.agents.iteration_time
