"""Store, carry and forward: flooding (Vahdat and Becker, 2000), or spray and wait (Spyropoulos, 2005)."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from l2d2c_sim.methods.relay.messages import GIVE, HAVE, LACK, WANT, Held
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import (
    Actions,
    Admit,
    Adopt,
    Adopted,
    AdoptionRule,
    BadSetting,
    Count,
    Mask,
    Message,
    Note,
    Outcome,
    Probability,
    Protocol,
    RequestSettings,
    Send,
    SetTimer,
    Standing,
    Train,
)

_UNLIMITED = -1
_VERSIONS = 5  # An agent takes about this many masks of a task, each better than the last.


@dataclass(slots=True)
class _Contact:
    """What an agent knows of one neighbour."""

    began: int
    offers: dict[int, Held] = field(default_factory=dict)  # by task, from its latest list
    failures: Counter[int] = field(default_factory=Counter)  # by task, the requests that led to nothing
    overrated: dict[int, float] = field(
        default_factory=dict
    )  # by task, a claim that a trial did not bear out


@dataclass(slots=True)
class _Request:
    peer: int
    is_answered: bool = False  # The mask has come, and waits for its trial.


@dataclass(slots=True)
class _Arrival:
    """A mask that has been admitted, and is stored when the job in hand ends."""

    mask: Mask
    copies: int


class _Had(NamedTuple):
    performance: float
    time: int


class Relay(Protocol):
    """Agents carry masks for tasks that they may never meet, and hand them to those that they pass."""

    class Settings(RequestSettings):
        copies: Count | None = None
        margin: Probability = 0.1

    messages: tuple[type[Message], ...] = (HAVE, WANT, GIVE, LACK)

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self._task: int | None = None  # This one is in training.
        self._contacts: dict[int, _Contact] = {}
        self._incarnations: dict[int, int] = {}  # of the peers that have restarted
        self._requests: dict[int, _Request] = {}  # by task, the one that is open
        self._arrivals: dict[int, _Arrival] = {}
        self._sending: set[tuple[int, int]] = set()  # These are pairs of receiver and task.
        self._listed: dict[int, float] = {}  # by task, the lowest claim that a neighbour has heard
        self._had: dict[int, _Had] = {}
        # By task, these are the stored mask's. A restart must not hand out again those that were given away.
        self._copies: dict[int, int] = standing.kept.setdefault("copies", {}) if self.settings.copies else {}
        self._capacity = standing.store.capacity

    def handlers(self) -> dict[type, Any]:
        return {HAVE: self._on_list, WANT: self._on_request, GIVE: self._on_mask, LACK: self._on_lack}

    def contact_began(self, now: int, peer: int) -> Actions:
        self._contacts[peer] = _Contact(now)
        self._had |= {task: _Had(mask.performance, now) for task, mask in self._holdings().items()}
        return self._list_for([peer])

    def contact_ended(self, now: int, peer: int) -> Actions:
        del self._contacts[peer]
        cut = [task for task, each in self._requests.items() if each.peer == peer and not each.is_answered]
        for task in cut:
            del self._requests[task]
        return self._fetch(now, cut) if cut else []

    def train(self, now: int, task: int) -> Actions:
        """At a slot's start all offers are weighed again, since some may have been passed over."""
        tasks, self._task = self._offered() if self._task is None else [task], task
        self._arrivals.clear()  # Whatever waited has been stored or turned down by now.
        self._requests = {key: request for key, request in self._requests.items() if not request.is_answered}
        return [*self._fetch(now, tasks), Train()]

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        if self.settings.copies:
            self._copies[task] = self.settings.copies
        return self._tell_news(now, task)

    def slot_ended(self, now: int, task: int) -> Actions:
        """Listing everything again makes up for lists that were lost."""
        self._task = None
        self._arrivals.clear()
        last_requests = self._fetch(now, self._offered()) if self._has_finished else []
        return [*self._list_for(list(self._contacts)), *last_requests]

    def accept(self, now: int, task: int, mask: Mask) -> bool:
        """Take only a mask that still beats the agent's own by the margin."""
        if not self.standing.beats(mask.performance, self.standing.claim(task), task):
            self._arrivals.pop(task, None)
            return False
        if (arrival := self._arrivals.pop(task, None)) and self.settings.copies:
            self._copies[task] = arrival.copies
        return True

    def rejected(self, now: int, task: int, provider: int) -> Actions:
        return self._give_up(now, task, provider)

    def refused(self, now: int, receiver: int, message: Any) -> Actions:
        return self._give_up(now, message.task, receiver) if isinstance(message, WANT) else []

    def transferred(self, now: int, receiver: int, message: Any) -> Actions:
        if isinstance(message, GIVE):
            self._sending.discard((receiver, message.task))
        return []

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        if plan.learner_class.one_network:
            problem = (
                f"{cls.__name__} carries a mask for each task, and this learner has one network for all."
            )
            raise BadSetting("protocol.kind", problem)

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        """An iteration may bring news for every neighbour, and so does each task's mask as it improves."""
        carried = plan.scenario.agents.count * min(plan.iterations, _VERSIONS * plan.scenario.tasks.total)
        return round((plan.iterations + carried) * plan.mean_neighbours)

    @classmethod
    def adoption_rules(cls, plan: Plan, settings: Any) -> list[AdoptionRule]:
        def holds(adoption: Adopted, own: float) -> bool:
            theirs = adoption.mask.performance
            return bool(theirs - settings.margin * abs(theirs - plan.floors[adoption.task]) > own)

        rule = AdoptionRule("margin", "no agent adopts a mask that fails the margin", holds)
        return [rule] if cls.accept is Relay.accept else []

    @property
    def _has_finished(self) -> bool:
        return self.standing.iteration == self.standing.place.scenario.iterations_per_agent

    def _holdings(self) -> dict[int, Mask]:
        """A mask that waits to be stored can be passed on already, if the memory has room for it."""
        masks = dict(self.standing.masks)
        for task, arrival in self._arrivals.items():
            has_room = task in masks or self._capacity is None or len(masks) < self._capacity
            if has_room and arrival.mask.performance > self.standing.claim(task):
                masks[task] = arrival.mask
        return masks

    def _copies_of(self, task: int, mask: Mask) -> int:
        if not self.settings.copies:
            return _UNLIMITED
        arrival = self._arrivals.get(task)
        own: int = self._copies.get(task, self.settings.copies)  # An adversary shows masks that it never had.
        return arrival.copies if arrival and arrival.mask is mask else own

    def _claim(self, task: int) -> float:
        own, arrival = self.standing.claim(task), self._arrivals.get(task)
        return max(own, arrival.mask.performance) if arrival else own

    def _list_for(self, peers: list[int]) -> Actions:
        if not peers:
            return []
        masks = tuple(
            Held(task, mask.performance, copies == 1)
            for task, mask in self._holdings().items()
            if (copies := self._copies_of(task, mask))
        )
        listed = {held.task: held.performance for held in masks}
        if len(peers) < len(self._contacts):
            listed = {
                task: min(claim, listed[task]) for task, claim in self._listed.items() if task in listed
            }
        self._listed = listed
        # A restarted agent speaks even with nothing to list, since its peers may not have missed it.
        incarnation = self.standing.incarnation
        return [Send(HAVE(incarnation, masks), peers)] if masks or incarnation else []

    def _tell_news(self, now: int, task: int) -> Actions:
        """It is news if the agent can offer more than some neighbour has heard of."""
        self._had[task] = _Had(self._claim(task), now)
        mask, heard = self._holdings().get(task), self._listed.get(task, self.standing.place.floors[task])
        is_news = mask is not None and mask.performance > heard and self._copies_of(task, mask)
        return self._list_for(list(self._contacts)) if is_news else []

    def _on_list(self, now: int, peer: int, message: HAVE) -> Actions:
        if (contact := self._contacts.get(peer)) is None:
            return []
        changed = [held.task for held in message.masks if held != contact.offers.get(held.task)]
        contact.offers = {held.task: held for held in message.masks}
        if message.incarnation == self._incarnations.get(peer, 0):
            return self._fetch(now, changed)
        self._incarnations[peer] = message.incarnation
        return [*self._list_for([peer]), *self._fetch(now, changed)]

    def _fetch(self, now: int, tasks: Collection[int]) -> Actions:
        """Ask for the best offer of each of these tasks, the one in training first."""
        if self._capacity is not None:  # Other offers may have waited for room.
            tasks = self._offered()
        actions: Actions = []
        for *_, task, peer in sorted(self._wanted(now, tasks)):
            if task not in self._requests and (task == self._task or self._can_carry_more()):
                request = self._requests[task] = _Request(peer)
                actions.append(Send(WANT(task, self._claim(task), task == self._task), [peer]))
                actions.append(SetTimer(self.settings.transfer_timeout, partial(self._expire, task, request)))
        return actions

    def _offered(self) -> set[int]:
        return {task for contact in self._contacts.values() for task in contact.offers}

    def _wanted(self, now: int, tasks: Collection[int]) -> Iterator[tuple[bool, int, float, int, int]]:
        """Give the offers that are worth a request, each behind the keys that rank it."""
        standing = self.standing
        avoided = standing.trust.avoided(now) if standing.trust else ()
        for task in (task for task in tasks if task not in self._requests):
            is_carried, claim, had = task != self._task, self._claim(task), self._had.get(task)
            for peer, contact in self._contacts.items():
                offer = contact.offers.get(task)
                if offer is None or peer in avoided or (is_carried and offer.is_last_copy):
                    continue
                theirs, own = offer.performance, max(claim, contact.overrated.get(task, claim))
                if is_carried and had and had.time >= contact.began:
                    own = max(own, had.performance)  # Or two full memories would trade masks without end.
                if standing.is_worth_fetching(task, peer, theirs, own):
                    worth = theirs if standing.is_alike(peer) else standing.promise_of_teacher(task, theirs)
                    yield is_carried, contact.failures[task], -worth, task, peer

    def _can_carry_more(self) -> bool:
        """Masks that are on their way at once must not push each other out of the memory."""
        if self._capacity is None:
            return True
        if self._capacity == 1:  # Once finished, it would trade all that it has learnt for any offer.
            return False
        coming = {*self._requests, *self._arrivals} - {self._task}
        return len(coming) + (not self._has_finished) < self._capacity

    def _on_request(self, now: int, asker: int, request: WANT) -> Actions:
        task = request.task
        if (asker, task) in self._sending:
            return []
        mask = self._holdings().get(task)
        copies = self._copies_of(task, mask) if mask else 0
        is_allowed = copies not in (0, 1) or (copies == 1 and request.is_training)
        if not (mask and is_allowed and self.standing.beats(mask.performance, request.performance, task)):
            self._listed.pop(task, None)  # The asker strikes the offer out.
            return [Send(LACK(task), [asker])]
        # An agent that trains the task is where the mask was going. It gets no copies to hand on.
        given = copies if copies == _UNLIMITED else 0 if request.is_training else copies // 2
        if (arrival := self._arrivals.get(task)) and arrival.mask is mask and given > 0:
            arrival.copies -= given
        elif given > 0:
            self._copies[task] = copies - given
        self._sending.add((asker, task))
        return [Send(GIVE(task, given, mask), [asker])]

    def _on_mask(self, now: int, provider: int, message: GIVE) -> Actions:
        if self.standing.trust and self.standing.trust.has_rejected(now, provider):
            return self._give_up(now, message.task, provider)
        if (request := self._requests.get(message.task)) and request.peer == provider:
            request.is_answered = True
        return [Admit(message.task, message.mask, provider, partial(self._admitted, provider, message))]

    def _admitted(self, provider: int, message: GIVE, now: int, mask: Mask) -> Actions:
        task, most = message.task, self.settings.copies or 0
        if mask.performance < message.mask.performance and provider in self._contacts:
            self._contacts[provider].overrated[task] = message.mask.performance
        self._close(task, provider)
        if not self.standing.beats(mask.performance, self._claim(task), task):
            return self._give_up(now, task, provider)
        self._arrivals[task] = _Arrival(mask, message.copies if 0 <= message.copies <= most else most)
        self._listed.pop(task, None)  # The agent may have forgotten the mask that it listed.
        return [Adopt(task, mask, provider), *self._tell_news(now, task), *self._fetch(now, [task])]

    def _on_lack(self, now: int, provider: int, message: LACK) -> Actions:
        return self._give_up(now, message.task, provider)

    def _expire(self, task: int, request: _Request, now: int) -> Actions:
        """The request or its answer may just have been lost, so the peer keeps its turn behind the others."""
        if self._requests.get(task) is not request or request.is_answered:
            return []
        del self._requests[task]
        self._contacts[request.peer].failures[task] += 1
        if self.standing.trust:
            self.standing.trust.avoid(now, request.peer)
        return [Note("expired", task, request.peer), *self._fetch(now, [task])]

    def _give_up(self, now: int, task: int, peer: int) -> Actions:
        self._close(task, peer)
        if peer in self._contacts:
            self._contacts[peer].offers.pop(task, None)
        return self._fetch(now, [task])

    def _close(self, task: int, peer: int) -> None:
        if task in self._requests and self._requests[task].peer == peer:
            del self._requests[task]
