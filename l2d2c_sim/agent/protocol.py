"""What every protocol is: it says what agents send each other, and what they do with it."""

import typing
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from l2d2c_sim.agent import directory, parts
from l2d2c_sim.agent.actions import Actions, Train
from l2d2c_sim.agent.discovery import Discovery
from l2d2c_sim.agent.membership import Handler
from l2d2c_sim.agent.messages import KINDS, MaskPart, Message
from l2d2c_sim.agent.mistakes import checked
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.agent.wire import may_hold_masks
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Mask, Outcome
from l2d2c_sim.core.records import Record
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.plan.plan import Plan, strategy_of
from l2d2c_sim.results.checks.invariants import AdoptionRule
from l2d2c_sim.results.checks.own_invariants import Invariant
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.scenario.fields import Section
from l2d2c_sim.scenario.plugins import class_of, declared
from l2d2c_sim.scenario.protocols import (
    ConnectionSettings,
    DiscoverySettings,
    DistilSettings,
    MembershipSettings,
    TransferSettings,
    WaryTransferSettings,
)


class World(typing.Protocol):
    """What only a simulation can see, for a check of liveness."""

    def connected(self, one: int, other: int) -> bool:
        """Say whether both are up, with a route each way."""

    def knows(self, agent: int, peer: int) -> bool: ...

    def last_drop(self) -> int:
        """Say when a `drop` fault last took a message."""

    def last_cut(self, agent: int) -> int:
        """Say when a message to or from the agent was last lost, other than a refused query or probe."""


class Check(typing.Protocol):
    """An observer with a verdict at the end."""

    def record(self, now: int, agent: int | None, record: Record) -> None: ...

    def verdict(self) -> Verdict: ...


class Protocol:
    """One agent's part in a method, made anew at each restart. By itself it trains, and says nothing.

    A hook does no I/O. It takes the time in nanoseconds, and returns a list of actions: `Send`, `SetTimer`,
    `Adopt`, `Admit`, `Forget`, `Evaluate`, `Train`, `Note` and `Measured`.
    """

    messages: tuple[type[Message], ...] = ()
    """It sends these kinds of message, and those of the classes above it."""
    invariants: tuple[type[Invariant], ...] = ()
    """Every run checks these rules, and those of the classes above it."""
    server: ClassVar["type[Protocol] | None"] = None
    """One more node runs this protocol. It has the id `agents.count`, and a link to each agent."""
    uses_discovery: ClassVar[bool] = False
    """Set this to get the strategy that `protocol.discovery` names, as `self.discovery`."""
    uses_membership: ClassVar[bool] = True
    """While this is true, joins, goodbyes and probes keep `standing.members` up to date."""
    passes_over: ClassVar[bool] = True
    """Make this false if it cannot do without a rejected provider. It then lacks `verify.pass_over`."""
    distils: ClassVar[bool] = True
    """While this is true, it has the key `distil`, if its messages can hold masks."""
    one_curriculum: ClassVar[bool] = False
    """Set this to have all agents follow agent 0's curriculum."""
    common_start: ClassVar[bool] = False
    """Set this to have all agents begin a task from the same payload."""
    keeps_rollouts: ClassVar[bool] = False
    """Set this to have each outcome come with its `rollout`."""
    runs_live: ClassVar[bool] = True
    """Make this false if the protocol works only in simulation."""
    payload_name: ClassVar[str] = "masks"
    """Reports call its bulk data this."""

    Catalogue: ClassVar[type[directory.Catalogue]] = directory.Catalogue
    """This class says what its queries look for. By default that is a task."""

    discovery: Discovery
    """This is its discovery strategy, if it `uses_discovery`."""

    standing: Standing
    """This is what the agent knows."""

    learner: Learner
    """This is the agent's learner, which alone can read a mask's payload."""

    def __init__(self, standing: Standing) -> None:
        self.standing, self.learner = standing, standing.learner
        self.settings: Any = standing.place.settings
        """These are the agent's keys of `protocol`."""
        self.queries_made = 0
        if self.uses_discovery:
            self.discovery = checked(class_of(self.settings, "discovery"), standing)

    def make_mask(self, task: int, payload: Any, performance: float, sources: Sequence[Mask]) -> Mask:
        """Make a mask that comes from `sources` and not from training. The events table records that."""
        return self.standing.make_mask(task, payload, performance, sources)

    def split_mask(self, mask: Mask, size: int) -> list[MaskPart]:
        """Cut a mask, as it goes on the wire, into parts of at most `size` bytes."""
        return parts.split(self.standing, mask, size)

    def join_parts(self, received: Iterable[MaskPart]) -> Mask | None:
        """Give the mask that the last of these parts belongs to, or None while any is missing or damaged."""
        return parts.join(self.standing, received)

    def query_id(self) -> tuple[int, int]:
        """Give the first two fields of a new `Query`. No other query of this agent has the same."""
        self.queries_made += 1
        return self.standing.incarnation, self.queries_made - 1

    @property
    def is_waiting(self) -> bool:
        """A finished agent may still wait for an answer. Timers go on while any does."""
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
        """The agent has finished a slot on this task."""
        return []

    def receive(self, now: int, sender: int, message: Any) -> Actions:
        """A message has arrived that none of the `handlers` is for."""
        return []

    def handlers(self) -> dict[type, Handler]:
        """Name the methods that take the place of `receive` for some kinds of message."""
        return {}

    def accept(self, now: int, task: int, mask: Mask) -> bool:
        """Say whether to take a mask whose `Adopt` is due."""
        return True

    def evict(self, now: int, tasks: Sequence[int]) -> int:
        """The memory is full: say which of these tasks' masks to forget, so that another fits.

        The one that was trained or adopted longest ago stands first. The task in training is not among them.
        """
        return tasks[0]

    def forgot(self, now: int, task: int) -> Actions:
        """The agent has dropped its mask for this task, to make room or because of a `Forget`."""
        return []

    def rejected(self, now: int, task: int, provider: int) -> Actions:
        """Under verification, a mask from this provider has earned far less than its claim."""
        return []

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        """The receiver was down or out of reach. A sender learns this after `connect_timeout`."""
        return []

    def transferred(self, now: int, receiver: int, message: Any) -> Actions:
        """A message with masks has left this agent, or never will."""
        return []

    def peers_changed(self, now: int) -> Actions:
        """The list of online peers has changed."""
        return []

    def contact_began(self, now: int, peer: int) -> Actions:
        """This peer is now among `standing.neighbours`. Those that are there at a start count too."""
        return []

    def contact_ended(self, now: int, peer: int) -> Actions:
        """This peer is no longer among `standing.neighbours`. What was on its way over their link is lost."""
        return []

    def peer_left(self, now: int, peer: int) -> Actions:
        """A peer said goodbye."""
        return []

    def missed(self) -> Collection[int]:
        """Name the offline peers to probe before the others."""
        return ()

    def stop(self, now: int) -> Actions:
        """The agent is leaving, and may send last words. A crash gives no notice."""
        return []

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        """Raise `BadSetting` if the scenario cannot work with this protocol."""

    @classmethod
    def warnings(cls, plan: Plan, settings: Any) -> Iterator[str]:
        """Say what in the scenario is allowed, and would silently do less than it seems to."""
        return iter(())

    @classmethod
    def run_warnings(cls, plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
        """Say what only the finished run could show, from its summary."""
        return iter(())

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        """Estimate how many messages of its most frequent kind a run has."""
        return plan.iterations

    @classmethod
    def adoption_rules(cls, plan: Plan, settings: Any) -> list[AdoptionRule]:
        """Give the invariants that bind the agents of this protocol, beside those of every run."""
        return []

    @classmethod
    def why_no_liveness(cls, plan: Plan) -> str | None:
        """Give None if `liveness` can be expected in this scenario, and otherwise the reason why not.

        A subclass of `L2D2C` that means to leave better masks alone opts out here.
        """
        return f"{cls.__name__} does not promise it"

    @classmethod
    def liveness(cls, plan: Plan, world: World) -> Check:
        """Give the observer that checks `expect.liveness` in a simulation."""
        raise BadSetting("expect.liveness", f"{cls.why_no_liveness(plan)}.")

    @classmethod
    def hears_contacts(cls) -> bool:
        """Other protocols are spared the work of following their neighbours."""
        return (cls.contact_began, cls.contact_ended) != (Protocol.contact_began, Protocol.contact_ended)

    @classmethod
    def shared_settings(cls) -> list[type[Section]]:
        """The parts of the agent that this protocol uses read these groups of keys."""
        kinds = [kind for kind in (*declared(cls), *declared(cls.server)) if _is_message(kind)]
        groups: dict[type[Section], object] = {
            WaryTransferSettings if cls.passes_over else TransferSettings: any(map(may_hold_masks, kinds)),
            DistilSettings: cls.distils and any(map(may_hold_masks, kinds)),
            MembershipSettings: cls.uses_membership,
            ConnectionSettings: cls.refused is not Protocol.refused or (kinds and cls.runs_live),
            DiscoverySettings: cls.uses_discovery,
        }
        return [group for group, is_read in groups.items() if is_read]

    @classmethod
    def message_kinds(cls, settings: Any, known: Sequence[type[Message]]) -> list[type[Message]]:
        """Add the kinds that this protocol may send to those that a run already knows. Its own come first."""
        kinds = list(known)
        for key, owner in ("kind", cls), ("kind", cls.server), ("discovery", strategy_of(settings)):
            for kind in (kind for kind in declared(owner) if kind not in (*kinds, *KINDS)):
                if problem := _misfit(owner, kind, [*kinds, *KINDS]):
                    raise BadSetting(f"protocol.{key}", problem)
                kinds.append(kind)
        return [*dict.fromkeys([*kinds, *KINDS])]


class OneNetwork(Protocol):
    """Agents train one network together, or each a copy of it. They have one curriculum and no membership."""

    uses_membership = runs_live = distils = False
    one_curriculum = common_start = True

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        if plan.adversaries:
            raise BadSetting("adversaries", f"{plan.protocol_name} exchanges no masks and makes no claims.")

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        return plan.iterations if cls.messages else 0


def _is_message(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Message)


def _misfit(owner: Any, kind: Any, others: Sequence[type[Message]]) -> str | None:
    if not _is_message(kind):
        return f"{owner.__name__}.messages must hold subclasses of l2d2c_sim.plugins.Message."
    tag, name = kind.__struct_config__.tag, kind.__name__
    taken = [other.__struct_config__.tag for other in others]
    if not isinstance(tag, int) or tag < 1 or tag in taken:
        return f"{name} needs a tag of its own, from 64 up: class {name}(Message, tag=…)."
    if name.upper() in (other.__name__.upper() for other in others):
        return f"another message is called {name}. Rename this one."
    return None
