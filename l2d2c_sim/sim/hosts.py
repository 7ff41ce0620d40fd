"""The agents' machines: they hand events to nodes, and carry out the nodes' actions."""

from collections.abc import Callable, Sequence

from l2d2c_sim.agent.agent import Agent
from l2d2c_sim.agent.energy import Ledger
from l2d2c_sim.agent.kept import pack_kept, unpack_kept
from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.standing import Memory, first_membership
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.agent.wire import map_masks
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Jobs, Mask
from l2d2c_sim.core.node import Action, Compute, Node, Send, SetTimer
from l2d2c_sim.core.records import Record, Trained
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.learning.codec import MaskCodec
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.network.neighbourhood import Neighbourhood
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.checks.invariants import Invariants
from l2d2c_sim.results.store.message_log import MessageLog
from l2d2c_sim.scenario.protocols import ConnectionSettings
from l2d2c_sim.sim.clock import Event, SimClock
from l2d2c_sim.sim.transport import Transport

# Timers alone would keep a run going for ever whose agents have all stopped training.
STALLED_ITERATIONS = 100_000


class Hosts:
    """Every node of a simulation, with what outlives its crashes."""

    def __init__(
        self,
        plan: Plan,
        clock: SimClock,
        network: NetworkState,
        neighbourhood: Neighbourhood | None,
        learner: Learner,
        jobs: Jobs,
        log: MessageLog,
        invariants: Invariants,
        ledger: Ledger,
        after_iteration: Callable[[], None],
        after_curriculum: Callable[[int], None],
    ) -> None:
        """`after_curriculum` is told of each agent that has finished and waits for nothing more."""
        self._codec = MaskCodec(learner)
        self.transport = Transport(plan, clock, network, log, self, self._codec, ledger)
        self._batteries = ledger.batteries
        self.memories: dict[int, Memory] = {}  # of the agents that have ever been up
        self.timers_run = self.nodes_react = True
        self.awaits_job = False
        self._plan, self._clock, self._learner, self._jobs = plan, clock, learner, jobs
        self.observe: Sequence[Callable[[int, int | None, Record], None]] = ()
        self.offered = 0  # messages that nodes have handed over for others
        self._invariants, self._network, self._neighbourhood = invariants, network, neighbourhood
        self._after_iteration, self._after_curriculum = after_iteration, after_curriculum
        self._finishing: set[int] = set()  # agents that have trained their last, and still wait
        self._refusal_delay = plan.scenario.protocol_keys(ConnectionSettings).connect_timeout
        self._nodes: list[Node | None] = [None] * plan.scenario.hosts
        last_fault = max((change.time for change in plan.schedule.changes), default=0)
        self._patience = plan.duration + last_fault + STALLED_ITERATIONS * plan.scenario.agents.iteration_time
        self._last_trained = 0
        self._hears_contacts = False  # Most protocols do not, and a run can have millions of contacts.
        self._hosts = frozenset(range(plan.scenario.hosts))
        self._lives = [0] * plan.scenario.hosts  # changes when an agent goes down

    def boot(self, agent: int, via: Sequence[int] = ()) -> None:
        if agent not in self.memories:
            masks = MaskStore[Mask](self._learner, self._plan.scenario.memory_of(agent))
            members = first_membership(self._plan, agent, via)
            self.memories[agent] = Memory(members, masks, battery=self._batteries.get(agent))
        memory = self.memories[agent]
        memory.incarnation = self._lives[agent]
        node = self._nodes[agent] = Agent(self._plan, agent, memory, self._learner, self._neighbourhood)
        self._hears_contacts |= node.hears_contacts
        self._act(agent, node.start(self._clock.now))

    def halt(self, agent: int, graceful: bool) -> None:
        node = self._nodes[agent]
        if node is not None and graceful:
            self._act(agent, node.stop(self._clock.now))
        if node is not None and (kept := self.memories[agent].kept):  # It comes back as from a live store.
            kept.update({name: unpack_kept(data) for name, data in pack_kept(agent, kept).items()})
        self._nodes[agent] = None
        self._lives[agent] += 1
        self._jobs.discard(agent)
        if agent in self._finishing:
            self._finish(agent)

    @property
    def is_over(self) -> bool:
        """Nothing more can happen: `until` has passed, or training has ended and every message has landed."""
        return not self.nodes_react or not (self.timers_run or self.transport.carrier.in_flight)

    def connected(self, one: int, other: int) -> bool:
        network = self._network
        if not (network.up[one] and network.up[other]):
            return False
        return one == other or bool(network.route(one, other) and network.route(other, one))

    def knows(self, agent: int, peer: int) -> bool:
        return self.memories[agent].members.knows(peer)

    def last_drop(self) -> int:
        return max(self.transport.carrier.drops.fired.values(), default=0)

    def last_cut(self, agent: int) -> int:
        return self.transport.last_cut[agent]

    def audit(self, agent: int) -> None:
        self._invariants.holds(self._clock.now, agent, self.memories[agent].masks)

    def record(self, agent: int | None, record: Record) -> None:
        now = self._clock.now
        for observe in self.observe:
            observe(now, agent, record)

    def deliver(self, sender: int, receiver: int, message: Message, has_masks: bool) -> None:
        node = self._nodes[receiver]
        if node is not None and self.nodes_react:
            if has_masks and self._codec.changes_masks:
                message = map_masks(message, self._codec.carry)
            if (actions := node.receive(self._clock.now, sender, message)) or self._finishing:
                self._act(receiver, actions)

    def tell_neighbours(self) -> None:
        """Contacts stop calling hooks when timers stop, or new ones could keep a run going for ever."""
        if not (self._neighbourhood and self.timers_run and self._hears_contacts):
            return
        for agent in self._neighbourhood.stirred():
            if (node := self._nodes[agent]) and (actions := node.neighbours_changed(self._clock.now)):
                self._act(agent, actions)

    def refuse(self, sender: int, receiver: int, message: Message) -> None:
        self._clock.after(
            self._refusal_delay, self._on_refusal, (sender, self._lives[sender], receiver, message)
        )

    def transferred(self, sender: int, receiver: int, message: Message) -> None:
        if (node := self._nodes[sender]) is not None and self.nodes_react:
            self._act(sender, node.transferred(self._clock.now, receiver, message))

    def _act(self, agent: int, actions: list[Action]) -> None:
        trained = False
        for action in actions:
            if isinstance(action, Send):
                self._send(agent, action.message, action.receivers)
            elif isinstance(action, SetTimer):
                self._clock.after(action.delay, self._on_timer, (agent, self._lives[agent], action.tag))
            elif isinstance(action, Compute):
                self._jobs.submit(action.job)
                self._clock.after(action.duration, self._on_job_end, (agent, self._lives[agent]))
            else:
                self.record(agent, action)
                trained = trained or type(action) is Trained
        if trained:
            self._last_trained = self._clock.now
            self._after_iteration()
            if self.memories[agent].iteration == self._plan.timetable.iterations:
                self._finishing.add(agent)
        if agent in self._finishing:
            self._finish(agent)

    def _finish(self, agent: int) -> None:
        if (node := self._nodes[agent]) is None or not node.is_waiting:
            self._finishing.remove(agent)
            self._after_curriculum(agent)

    def _send(self, agent: int, message: Message, receivers: Sequence[int]) -> None:
        if not self._hosts.issuperset(receivers):
            raise RunFailed(f"agent {agent} sent {message} to {receivers}, and not all of those are agents.")
        self.offered += len(receivers) - receivers.count(agent)
        self._invariants.sends(self._clock.now, agent, message)
        self.transport.send(agent, message, receivers)

    def _living(self, agent: int, life: int) -> Node | None:
        return self._nodes[agent] if self.timers_run and life == self._lives[agent] else None

    def _on_timer(self, event: Event) -> None:
        agent, life, tag = event.value
        if node := self._living(agent, life):
            self._act(agent, node.timer(self._clock.now, tag))
            if self._clock.now - self._last_trained > self._patience:
                waited = readable_seconds(seconds(self._patience))
                raise RunFailed(
                    f"no iteration has ended for {waited} of simulated time. "
                    "Does the protocol wait for something that never comes, or never return `Train`?"
                )

    def _on_refusal(self, event: Event) -> None:
        agent, life, receiver, message = event.value
        if node := self._living(agent, life):
            self._act(agent, node.refused(self._clock.now, receiver, message))

    def _on_job_end(self, event: Event) -> None:
        agent, life = event.value
        if node := self._living(agent, life):
            self.audit(agent)
            self.awaits_job = True
            outcome = self._jobs.collect(agent)
            self.awaits_job = False
            self._act(agent, node.job_done(self._clock.now, outcome))
