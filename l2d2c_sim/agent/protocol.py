"""What every protocol is: it says what agents send each other, and what they do with it."""

import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from l2d2c_sim.agent.discovery import Discovery
from l2d2c_sim.agent.membership import Handler
from l2d2c_sim.agent.messages import KINDS, Message
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Mask, Outcome
from l2d2c_sim.core.node import Action
from l2d2c_sim.core.records import Record
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.checks.invariants import AdoptionRule
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.schema import ProtocolSettings

# Lower tags are those of `agent`. The built-in methods keep below 64, which leaves the rest to users.
FIRST_METHOD_TAG = 32

Actions = list["Action | Adopt | Train | Evaluate"]


class Adopt(Struct, frozen=True, gc=False):
    """Take this mask for the task once no job is running, if the protocol's `accept` then agrees.

    Of several that wait for one task, the best that is accepted is taken.
    """

    task: int
    mask: Mask
    provider: int | None = None  # by default, the agent itself


class Train(Struct, frozen=True, gc=False):
    """Train the current iteration, once the jobs before this one are done. The job gets `inputs`.

    With `then` it is only a part of the iteration, which takes this `share` of its time and hands its outcome
    to `then(now, outcome)`. A server has no curriculum, and names the `task`.
    """

    inputs: tuple[Any, ...] = ()
    operation: str = "iterate"
    share: float = 1.0
    then: Callable[[int, Outcome], Any] | None = None
    task: int | None = None


class Evaluate(Struct, frozen=True, gc=False):
    """Play a mask between two iterations, and call `then(now, mean_return)`. Its steps take time."""

    task: int
    mask: Mask
    episodes: int
    then: Callable[[int, float], Any]


class World(typing.Protocol):
    """What only a simulation can see, for a check of liveness."""

    def connected(self, one: int, other: int) -> bool:
        """Whether both are up, with a route each way."""

    def knows(self, agent: int, peer: int) -> bool: ...

    def last_drop(self) -> int:
        """When a `drop` fault last took a message."""

    def last_cut(self, agent: int) -> int:
        """When a message to or from the agent was last lost, other than a refused query or probe."""


class Check(typing.Protocol):
    """An observer with a verdict at the end."""

    def record(self, now: int, agent: int | None, record: Record) -> None: ...

    def verdict(self) -> Verdict: ...


class Protocol:
    """One agent's part in a method, made anew at each restart. By itself it trains, and says nothing.

    A hook does no I/O. It takes the time in nanoseconds, and returns a list of actions: `Send`, `SetTimer`,
    `Adopt`, `Evaluate`, `Train` and `Note`.
    """

    messages: tuple[type[Message], ...] = ()  # kinds of its own, which come to `receive`
    server: ClassVar["type[Protocol] | None"] = None  # what one more node runs, whose id is `agents.count`
    uses_discovery: ClassVar[bool] = False  # it has a `discovery`, as `protocol.discovery` says
    uses_membership: ClassVar[bool] = True  # joins, goodbyes and probes keep `standing.members` true
    one_curriculum: ClassVar[bool] = False  # all agents follow agent 0's
    common_start: ClassVar[bool] = False  # all agents begin a task from the same payload
    keeps_rollouts: ClassVar[bool] = False  # each outcome comes with its `rollout`
    runs_live: ClassVar[bool] = True
    payload_name: ClassVar[str] = "masks"  # what its mask bytes are, in reports
    ignores: ClassVar[tuple[str, ...]] = ()  # dotted keys that have no effect under it, to be warned of

    discovery: Discovery

    def __init__(self, standing: Standing) -> None:
        self.standing, self.learner = standing, standing.learner
        self.settings: Any = standing.place.settings
        self.queries_made = 0
        if self.uses_discovery:
            self.discovery = class_of(self.settings, "discovery")(standing)

    def make_mask(self, task: int, payload: Any, performance: float, sources: Sequence[Mask]) -> Mask:
        """A mask that comes from `sources` and not from training. The events table records that."""
        return self.standing.make_mask(task, payload, performance, sources)

    def query_id(self) -> tuple[int, int]:
        """The first two fields of a new `Query`. No other query of this agent has the same."""
        self.queries_made += 1
        return self.standing.incarnation, self.queries_made - 1

    @property
    def is_waiting(self) -> bool:
        """Whether the agent, if it has finished, still waits for an answer. Timers go on while any does."""
        return False

    def start(self, now: int) -> Actions:
        """The agent has come up, for the first time or again."""
        return []

    def train(self, now: int, task: int) -> Actions:
        """An iteration is due. A protocol that must wait first returns its `Train` later, from any hook."""
        return [Train()]

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        """The agent now holds the result, in `standing.masks[task]`. What waits to be adopted comes next."""
        return []

    def slot_ended(self, now: int, task: int) -> Actions:
        return []

    def receive(self, now: int, sender: int, message: Any) -> Actions:
        """A message that none of the `handlers` is for."""
        return []

    def handlers(self) -> dict[type, Handler]:
        """Methods that take the place of `receive` for some kinds of message."""
        return {}

    def accept(self, now: int, task: int, mask: Mask) -> bool:
        """Whether to take a mask whose `Adopt` is due."""
        return True

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        """The receiver was down or out of reach. A sender learns this after `connect_timeout`."""
        return []

    def transferred(self, now: int, receiver: int, message: Any) -> Actions:
        """A message with masks has left this agent, or never will."""
        return []

    def peers_changed(self, now: int) -> Actions:
        """The list of online peers has changed."""
        return []

    def peer_left(self, now: int, peer: int) -> Actions:
        """A peer said goodbye."""
        return []

    def missed(self) -> Collection[int]:
        """Offline peers to probe before the others."""
        return ()

    def stop(self, now: int) -> Actions:
        """The agent is leaving, and may send last words. A crash gives no notice."""
        return []

    @classmethod
    def check(cls, plan: Plan, settings: ProtocolSettings) -> None:
        """Raise `BadSetting` if the scenario cannot work with this protocol."""

    @classmethod
    def warnings(cls, plan: Plan, settings: ProtocolSettings) -> Iterator[str]:
        """What in the scenario is allowed, and would silently do less than it seems to."""
        if idle := _changed(cls.ignores, plan, settings):
            yield f"{plan.protocol_name} has no use for: {', '.join(idle)}."

    @classmethod
    def run_warnings(cls, plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
        """Say what only the finished run could show, from its summary."""
        return iter(())

    @classmethod
    def count_messages(cls, plan: Plan, settings: ProtocolSettings) -> int:
        """About how many messages of its most frequent kind a run has, for the estimate of its size."""
        return plan.iterations

    @classmethod
    def adoption_rules(cls, plan: Plan, settings: ProtocolSettings) -> list[AdoptionRule]:
        """Invariants that bind the agents of this protocol, beside those of every run."""
        return []

    @classmethod
    def why_no_liveness(cls, plan: Plan) -> str | None:
        """None if `liveness` can be expected in this scenario."""
        return f"{cls.__name__} does not promise it"

    @classmethod
    def liveness(cls, plan: Plan, world: World) -> Check:
        raise BadSetting("expect.liveness", f"{cls.why_no_liveness(plan)}.")

    @classmethod
    def message_kinds(cls, settings: ProtocolSettings, known: Sequence[type[Message]]) -> list[type[Message]]:
        """The kinds that a run already knows, or else those of `agent`, and after them this protocol's."""
        kinds = list(known or KINDS)
        owners: list[tuple[str, Any]] = [("kind", cls), ("kind", cls.server or cls)]
        owners[:0] = [("discovery", class_of(settings, "discovery"))] * cls.uses_discovery
        for key, owner in owners:
            for kind in (kind for kind in owner.messages if kind not in kinds):
                if problem := _misfit(owner, kind, kinds):
                    raise BadSetting(f"protocol.{key}", problem)
                kinds.append(kind)
        return kinds


class OneNetwork(Protocol):
    """For agents that train one network together, or each a copy of it: one curriculum, and no membership."""

    uses_membership = runs_live = False
    one_curriculum = common_start = True
    ignores: ClassVar[tuple[str, ...]] = (
        *(f"protocol.{name}" for name in ProtocolSettings.model_fields if name != "kind"),
        "network.query_drop",
    )

    @classmethod
    def check(cls, plan: Plan, settings: ProtocolSettings) -> None:
        if plan.adversaries:
            raise BadSetting("adversaries", f"{plan.protocol_name} exchanges no masks and makes no claims.")

    @classmethod
    def count_messages(cls, plan: Plan, settings: ProtocolSettings) -> int:
        return plan.iterations if cls.messages else 0

    @classmethod
    def warnings(cls, plan: Plan, settings: ProtocolSettings) -> Iterator[str]:
        own_orders = [
            f"curriculum.per_agent.{agent}" for agent in plan.scenario.curriculum.per_agent if agent
        ]
        if idle := ", ".join([*_changed(cls.ignores, plan, settings), *own_orders]):
            name = plan.protocol_name
            yield f"{name} asks for no masks and follows agent 0's curriculum, so it ignores: {idle}."


def _changed(keys: Sequence[str], plan: Plan, settings: ProtocolSettings) -> list[str]:
    """Those of these keys, of `protocol` and `network`, that are not at their defaults."""
    sections = {"protocol": settings, "network": plan.scenario.network}
    changed = {
        f"{name}.{key}" for name, each in sections.items() for key in each.model_dump(exclude_defaults=True)
    }
    if settings.queries_per_slot == plan.scenario.iterations_per_slot:  # the default of a short slot
        changed.discard("protocol.queries_per_slot")
    return [key for key in keys if key in changed]


def _misfit(owner: type, kind: Any, others: Sequence[type[Message]]) -> str | None:
    if not (isinstance(kind, type) and issubclass(kind, Message)):
        return f"{owner.__name__}.messages must hold subclasses of l2d2c_sim.plugins.Message."
    tag, name = kind.__struct_config__.tag, kind.__name__
    taken = [other.__struct_config__.tag for other in others]
    if not isinstance(tag, int) or tag < FIRST_METHOD_TAG or tag in taken:
        return f"{name} needs a tag of its own, from 64 up: class {name}(Message, tag=…)."
    if name.upper() in (other.__name__.upper() for other in others):
        return f"another message is called {name}. Rename this one."
    return None
