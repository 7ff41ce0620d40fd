"""The agent's loop, under every method: walk the curriculum, run one job at a time, and ask the protocol."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

from l2d2c_sim.agent.actions import Admit, Adopt, Distil, Evaluate, Forget, Train
from l2d2c_sim.agent.behaviour import Behaviour
from l2d2c_sim.agent.intake import Intake
from l2d2c_sim.agent.membership import Handler, MembershipProtocol
from l2d2c_sim.agent.messages import ABOUT, BYE, CLAIM, DIRECTORY, PROBE, Message
from l2d2c_sim.agent.mistakes import checked
from l2d2c_sim.agent.origins import Origins
from l2d2c_sim.agent.protocol import Protocol
from l2d2c_sim.agent.standing import Memory, Standing
from l2d2c_sim.agent.wire import map_masks, may_hold_masks
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import PluginMistake, RunFailed
from l2d2c_sim.core.jobs import DISTIL, EVALUATE, Handle, Job, Mask, Outcome
from l2d2c_sim.core.node import Action, Compute, Send, SetTimer
from l2d2c_sim.core.records import Note, Trained
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.stand_ins import StandIn
from l2d2c_sim.network.neighbourhood import Neighbourhood
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.plugins import class_of, declared

Work = Train | Evaluate | Distil


class Agent:
    """One life of an agent or a server, from a start to the next crash, as a `Node`."""

    # Past 30 attributes Python gives each object a large dictionary, which slows a run of many agents.
    __slots__ = (
        *("_behaviour", "_contacts", "_evaluations", "_evicted", "_floors_differ", "_follows"),
        *("_for_driver", "_forgets_result", "_handlers", "_has_edited", "_id", "_intake", "_is_server"),
        *("_iteration_is_due", "_job_seeds", "_keeps_rollouts", "_mask_seed", "_mask_seeds", "_membership"),
        *("_memory", "_notes_arrivals", "_paid", "_parts", "_protocol", "_queries_seen", "_queue"),
        *("_running", "_slot_is_new", "_stand_in", "_standing", "_starts_as", "_state", "_task"),
        *("_timetable",),
    )

    def __init__(
        self, plan: Plan, host: int, memory: Memory, learner: Learner, neighbourhood: Neighbourhood | None
    ) -> None:
        scenario, place = plan.scenario, plan.place(host)
        self._id, self._timetable, self._memory = host, plan.timetable, memory
        self._is_server = host == scenario.agents.count
        kind: type[Protocol] = class_of(place.settings)
        self._follows = 0 if kind.one_curriculum else host
        self._starts_as = 0 if kind.common_start else host
        self._keeps_rollouts = kind.keeps_rollouts or learner.of(host).keeps_rollouts
        self._standing = standing = Standing(place, memory, learner, neighbourhood)
        if (standing.trust or plan.fleet.is_unlike) and not kind.__module__.startswith("l2d2c_sim."):
            standing.origins = Origins()
        self._notes_arrivals = bool(standing.trust or standing.origins)
        self._behaviour: Behaviour | None = None
        if scenario.adversaries and host in plan.adversaries:
            self._behaviour = behaviour = checked(class_of(scenario.adversaries, "behaviour"), standing)
            standing.masks, standing.allies = behaviour.shown(), plan.adversaries
            standing.forge = behaviour.forge
        self._protocol = protocol = checked(
            kind.server if self._is_server and kind.server else kind, standing
        )
        self._parts: list[Any] = [protocol.discovery, protocol] if protocol.uses_discovery else [protocol]
        self._intake = Intake(standing, memory, protocol)
        self._membership = (
            MembershipProtocol(memory.members, protocol.settings, self) if protocol.uses_membership else None
        )
        self._handlers: dict[type, Handler] = self._membership.handlers() if self._membership else {}
        if protocol.uses_discovery:
            own: list[type] = [CLAIM, DIRECTORY, ABOUT, *declared(type(protocol.discovery))]
            self._handlers |= dict.fromkeys(own, protocol.discovery.receive)
        self._handlers |= protocol.handlers()
        self._contacts: set[int] | None = set() if protocol.hears_contacts() else None  # as last told
        self._floors_differ = plan.floors_differ
        self._job_seeds = Draws(place.seed, "jobs").under(host)
        self._mask_seeds = Draws(place.seed, "masks")

        self._task: int | None = None  # It is None between slots.
        self._evicted: int | None = None  # The protocol has yet to hear of this task.
        self._paid = Fraction()  # The parts of the iteration in hand have cost this much of one.
        self._mask_seed = self._evaluations = self._queries_seen = 0
        self._slot_is_new = True
        self._state: Any = None
        self._running: Work | None = None
        self._queue: list[Work] = []  # It is short, and a deque would take ten times the memory.
        self._for_driver: list[Action] = []
        self._iteration_is_due = self._has_edited = self._forgets_result = False
        self._stand_in = standing.learner if isinstance(standing.learner, StandIn) else None

    @property
    def is_waiting(self) -> bool:
        return self._protocol.is_waiting or self._intake.trials > 0 or bool(self._intake.teachers)

    @property
    def hears_contacts(self) -> bool:
        return self._contacts is not None

    def start(self, now: int) -> list[Action]:
        actions = (self._membership.start(now) if self._membership else []) + self._tell("start", now)
        actions += self._follow_contacts(now)
        if not self._is_server and self._memory.iteration < self._timetable.iterations:
            actions.append(SetTimer(max(0, self._timetable.start(self._id) - now), self._begin_training))
        return self._carry_out(now, actions)

    def receive(self, now: int, sender: int, message: Message) -> list[Action]:
        if self._floors_differ:
            task = getattr(message, "task", None)
            self._standing.topic = task if isinstance(task, int) else self._task or 0
        if self._notes_arrivals and sender != self._id and may_hold_masks(type(message)):
            map_masks(message, self._standing.note_arrival)
        handle = self._handlers.get(type(message)) or self._protocol.receive
        if self._membership is None or self._memory.members.is_online(sender) or type(message) is BYE:
            actions = handle(now, sender, message)
            return self._carry_out(now, actions) if actions else []
        actions = self._membership.heard_from(now, sender)
        return self._carry_out(now, [*actions, *(handle(now, sender, message) or ())])

    def timer(self, now: int, tag: Any) -> list[Action]:
        self._standing.topic = self._task or 0
        if callable(tag):
            return self._carry_out(now, tag(now))
        if not self._protocol.uses_discovery:
            raise RunFailed(f"a timer was set with {tag!r}. Give SetTimer the method that it is to call.")
        return self._carry_out(now, self._protocol.discovery.timer(now, tag))

    def job_done(self, now: int, outcome: Outcome) -> list[Action]:
        if outcome.extra_steps:
            delay = self._timetable.time_of_steps(self._id, outcome.extra_steps)
            return [SetTimer(delay, partial(self._end_job, outcome))]
        return self._carry_out(now, self._end_job(outcome, now))

    def refused(self, now: int, receiver: int, message: Message) -> list[Action]:
        if type(message) is PROBE:  # The peer is still offline, or has been heard from since.
            return []
        if self._membership is None:
            return self._carry_out(now, self._protocol.refused(now, receiver, message))
        self._memory.members.meet(receiver)  # A hub can name a provider that this agent has not met.
        actions = self._protocol.refused(now, receiver, message) or []
        return self._carry_out(now, [*actions, *self._membership.lose(now, receiver, "refused")])

    def transferred(self, now: int, receiver: int, message: Message) -> list[Action]:
        return self._carry_out(now, self._protocol.transferred(now, receiver, message))

    def neighbours_changed(self, now: int) -> list[Action]:
        self._standing.topic = self._task or 0
        actions = self._follow_contacts(now)
        return self._carry_out(now, actions) if actions else []

    def stop(self, now: int) -> list[Action]:
        goodbyes = self._membership.stop() if self._membership else []
        return self._carry_out(now, [*(self._protocol.stop(now) or ()), *goodbyes])

    def peers_changed(self, now: int) -> list[Action]:
        return self._tell("peers_changed", now) + self._follow_contacts(now)

    def peer_left(self, now: int, peer: int) -> list[Action]:
        return self._tell("peer_left", now, peer)

    def peer_returned(self, now: int, peer: int) -> list[Action]:
        return self._protocol.discovery.peer_returned(now, peer) if self._protocol.uses_discovery else []

    def missed(self) -> Collection[int]:
        return {peer for part in self._parts for peer in part.missed()}

    def _tell(self, hook: str, *arguments: Any) -> list[Any]:
        """The discovery hears of these for itself, so that a protocol's hook need not pass them on."""
        return [action for part in self._parts for action in getattr(part, hook)(*arguments) or ()]

    def _follow_contacts(self, now: int) -> list[Any]:
        if (before := self._contacts) is None:
            return []
        self._contacts = near = set(self._standing.neighbours)
        ended = [self._protocol.contact_ended(now, peer) for peer in sorted(before - near)]
        began = [self._protocol.contact_began(now, peer) for peer in sorted(near - before)]
        return [action for actions in (*ended, *began) for action in actions or ()]

    def _carry_out(self, now: int, wanted: Any) -> list[Action]:
        """Do what the protocol wants, go on with the agent's work, and give the driver its actions."""
        self._do(now, wanted)
        while self._running is None:
            if self._intake.waiting:
                self._adopt(now)
            if self._queue:
                self._for_driver.append(self._start_job(self._queue.pop(0)))
            elif self._intake.teachers:
                self._do(now, self._intake.next_lesson())
            elif self._iteration_is_due:
                self._do(now, self._begin_iteration(now))
            else:
                break
        if self._stand_in and self._stand_in.was_edited:
            self._stand_in.was_edited = False
            self._for_driver += [] if self._has_edited else [Note("unjudged")]
            self._has_edited = True
        actions, self._for_driver = self._for_driver, []
        return actions

    def _do(self, now: int, wanted: Any) -> None:
        """Keep the actions that are the agent's own business, and set the others aside for the driver."""
        if self._standing.made:
            self._for_driver += self._standing.made
            self._standing.made.clear()
        for action in wanted or ():
            kind = type(action)
            if kind is Adopt or kind is Admit:
                self._do(now, self._intake.admit(now, action))
            elif kind is Train and action.inputs and self._task is not None:
                self._do(now, self._intake.screen(self._task, action, self._queue.append))
            elif kind is Train or kind is Evaluate or kind is Distil:
                self._queue.append(action)
            elif kind is Forget:
                self._forget(now, action.task, "asked")
            elif self._behaviour and kind is Send:
                self._for_driver += self._behaviour.tamper(action)
            else:
                self._for_driver.append(action)

    def _adopt(self, now: int) -> None:
        for adopted in self._intake.settle(now, self._in_training(), self._store):
            self._for_driver.append(adopted)
            self._tell_of_evictions(now)
        self._standing.topic = self._task or 0

    def _in_training(self) -> int | None:
        """Between two slots, and after a restart, this is the task that comes next."""
        iteration, timetable = self._memory.iteration, self._timetable
        if self._task is not None or self._is_server or iteration == timetable.iterations:
            return self._task
        return timetable.task(self._follows, iteration // timetable.per_slot)

    def _store(self, now: int, task: int, mask: Mask) -> None:
        masks = self._memory.masks
        if not masks.has_room_for(task):
            tasks = masks.evictable(self._in_training())
            if (chosen := self._protocol.evict(now, tuple(tasks))) not in tasks:
                raise PluginMistake(
                    f"{type(self._protocol).__name__}.evict of agent {self._id} returned {chosen}, "
                    f"where it must return one of the tasks that it was given: {tasks}."
                )
            self._evicted = int(chosen)
            self._drop(now, self._evicted, "memory full")
        masks.put(task, mask)

    def _tell_of_evictions(self, now: int) -> None:
        """The protocol hears only once the new mask is on record, since its answer may forget that too."""
        task, self._evicted = self._evicted, None
        if task is not None:
            self._do(now, self._protocol.forgot(now, task))

    def _forget(self, now: int, task: int, why: str) -> None:
        if task == self._task and isinstance(self._running, Train):
            self._forgets_result = True  # The job would otherwise bring the mask back.
        elif task in self._memory.masks:
            self._drop(now, int(task), why)
            self._do(now, self._protocol.forgot(now, task))

    def _drop(self, now: int, task: int, why: str) -> None:
        if self._protocol.uses_discovery and self._standing.masks is self._memory.masks:
            self._do(now, self._protocol.discovery.withdraw(now, task))
        self._memory.forget(task)
        self._for_driver.append(Note("forget", task, detail=why))
        if task == self._task:  # Training starts afresh, as at the start of a slot.
            self._state, self._slot_is_new = None, True

    def _begin_training(self, now: int) -> list[Action]:
        self._iteration_is_due = True
        return []

    def _begin_iteration(self, now: int) -> Any:
        self._iteration_is_due = False
        if self._task is None:
            self._begin_task(
                self._timetable.task(self._follows, self._memory.iteration // self._timetable.per_slot)
            )
        assert self._task is not None
        self._standing.topic = self._task
        wanted = self._protocol.train(now, self._task)
        probes = (
            self._membership and self._memory.members.offline and self._membership.search(self._wanted_peers)
        )
        self._queries_seen = self._protocol.queries_made
        return [*(wanted or ()), *probes] if probes else wanted

    def _wanted_peers(self) -> Sequence[int]:
        """Probes go with queries, so that they cost about what the queries would if all peers were there."""
        protocol, members = self._protocol, self._memory.members
        if not protocol.uses_discovery:
            return members.next_offline(1, self.missed()) or members.next_offline(1)
        return protocol.discovery.probes() if protocol.queries_made > self._queries_seen else ()

    def _begin_task(self, task: int) -> None:
        self._task, self._slot_is_new = task, True
        first = self._timetable.task(self._starts_as, 0) if self._memory.masks.is_shared else task
        self._mask_seed = self._mask_seeds.bits(self._starts_as, first)

    def _start_job(self, work: Work) -> Compute:
        memory, number, self._running = self._memory, self._memory.iteration, work
        if not isinstance(work, Train):
            self._evaluations += 1
            seed = self._job_seeds.bits(number, memory.incarnation, self._evaluations)
            apart = Job(
                agent=self._id,
                number=number,
                task=work.task,
                mask=work.mask if isinstance(work, Evaluate) else memory.masks.serving(work.task),
                state=None,
                seed=seed,
                mask_seed=self._mask_seeds.bits(self._starts_as, work.task),
                inputs=(work.episodes,) if isinstance(work, Evaluate) else (work.teacher, work.iterations),
                operation=EVALUATE if isinstance(work, Evaluate) else DISTIL,
            )
            return Compute(apart, 0)  # Its steps, and so its time, are known only afterwards.
        if self._is_server and work.task is not None:
            self._begin_task(work.task)
        task, masks = self._task, memory.masks
        if task is None:
            raise RunFailed(f"the protocol of node {self._id} asked to train when no iteration was due.")
        job = Job(
            agent=self._id,
            number=number,
            task=task,
            mask=masks.serving(task),
            state=self._state,
            seed=self._job_seeds.bits(number),
            mask_seed=self._mask_seed,
            practice=memory.practice.get(task, 0),
            adopted=task in memory.untrained,
            held=dict(masks) if self._slot_is_new else {},
            inputs=tuple(work.inputs),
            operation=work.operation,
            keep_rollout=self._keeps_rollouts,
        )
        self._state, self._slot_is_new = None, False  # The job owns the state now.
        duration = self._timetable.duration(self._id, number)
        return Compute(job, duration if work.share == 1 else round(work.share * duration))

    def _cost(self, outcome: Outcome) -> Fraction:
        """Give a job's cost in iterations. The parts of an iteration together cost at least a whole one."""
        work = self._running
        cost = Fraction(outcome.extra_steps, self._standing.place.scenario.learner.steps_per_iteration)
        if not isinstance(work, Train):
            return cost
        share = Fraction(float(work.share))
        share = share if work.then else max(share, 1 - self._paid)
        self._paid = self._paid + share if work.then else Fraction()
        return cost + share

    def _end_job(self, outcome: Outcome, now: int) -> Any:
        if (battery := self._memory.battery) and not battery.compute(now, self._cost(outcome)):
            return []  # The battery gave out first, and the driver is about to take the agent down.
        work, self._running = self._running, None
        if isinstance(work, Evaluate):
            self._standing.topic = work.task
            return work.then(now, outcome.performance)
        if isinstance(work, Distil):
            self._standing.topic = work.task
            return work.then(now, outcome)
        assert work is not None and self._task is not None
        self._state, self._standing.topic = outcome.state, self._task
        return work.then(now, outcome) if work.then else self._end_iteration(now, self._task, outcome)

    def _end_iteration(self, now: int, task: int, outcome: Outcome) -> Any:
        memory, per_slot = self._memory, self._timetable.per_slot
        number = memory.iteration
        mask = outcome.as_mask(Handle(self._id, number))
        self._store(now, task, mask)
        memory.practice[task] = memory.practice.get(task, 0) + 1
        memory.untrained.discard(task)
        memory.iteration += 1
        if self._is_server:  # It has no curriculum, and no rows in the training table.
            return self._protocol.iteration_ended(now, task, outcome)

        self._for_driver.append(Trained(number // per_slot, number, task, mask, outcome.statistics))
        if outcome.composition:
            self._for_driver.append(Note("compose", task, detail=outcome.composition))
        self._do(now, self._protocol.iteration_ended(now, task, outcome))
        self._tell_of_evictions(now)
        if self._forgets_result:
            self._forgets_result = False
            self._forget(now, task, "asked")
        if self._intake.waiting:
            self._adopt(now)
        if memory.iteration % per_slot == 0:
            self._task = None
            self._state = self._state if memory.masks.is_shared else None
            self._do(now, self._tell("slot_ended", now, task))
        self._iteration_is_due = memory.iteration < self._timetable.iterations
        return [] if self._iteration_is_due else [Note("finish")]
