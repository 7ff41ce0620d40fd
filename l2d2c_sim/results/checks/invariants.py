"""What must hold in every run. This keeps its own account, and shares no code with the protocol."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from l2d2c_sim.core.jobs import Handle
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Adopted, Made, Note, Record, Trained
from l2d2c_sim.core.time import seconds
from l2d2c_sim.results.store.summary import Verdict

RULES = {
    "provenance": "every adopted mask was once trained by someone, or made from such masks",
    "backbone": "no agent adopts a mask over another backbone, or makes one mask from several backbones",
    "silence": "a dead agent does and sends nothing",
    "conservation": "each message is delivered, lost, cancelled or left in flight, once",
    "memory": "an agent loses a mask only by amnesia, or by forgetting it",
    "capacity": "no agent ever holds more masks than its memory",
}
_DIGEST = 0xFFFFFFFF


class AdoptionRule(NamedTuple):
    """An invariant of one method. `holds` takes an adoption, and the performance that the agent held."""

    name: str
    expected: str
    holds: Callable[[Adopted, float], bool]


class Invariants:
    """This observer watches every run, and keeps the first breach of each rule."""

    def __init__(
        self,
        floors: Sequence[float],
        rules: Mapping[int | None, Sequence[AdoptionRule]],
        adversaries: Collection[int],
        one_network: bool,
        memory_of: Callable[[int], int | None],
        backbones: Sequence[int] = (),
    ) -> None:
        """`rules` are by agent, with None for all others. They and `provenance` bind only honest agents.

        `backbones` has the number of each host's, where they differ.
        """
        self._backbones = backbones
        self._floors, self._rules, self._adversaries = floors, rules, adversaries
        self._memory_of = cache(memory_of)
        self._one_network = one_network  # then a payload is not for one task
        self._expected = RULES | {rule.name: rule.expected for each in rules.values() for rule in each}
        self._held: defaultdict[int, dict[int, float]] = defaultdict(dict)
        # By agent and iteration, a digest of task and performance: four bytes for each mask ever trained.
        self._trained: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))
        # The same for masks that were made, and for iterations that a live agent has trained twice.
        self._others: dict[tuple[int, int], tuple[int, ...]] = {}
        self._down: set[int] = set()
        self._first_breach: dict[str, str] = {}

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if agent is None:
            return
        if type(record) is Trained:
            performance = self._held[agent][record.task] = record.mask.performance
            trained, digest = self._trained[agent], self._digest(record.task, performance)
            if record.iteration == len(trained):
                trained.append(digest)
            else:
                self._add_other(record.mask.handle, digest)
            self._check_room(now, agent, len(self._held[agent]))
        elif type(record) is Adopted:
            self._check_adoption(now, agent, record)
            self._check_room(now, agent, len(self._held[agent]))
        elif type(record) is Note and record.kind == "forget":
            assert record.task is not None
            self._held[agent].pop(record.task, None)
        elif type(record) is Made:
            self._add_other(record.handle, self._digest(record.task, record.performance))
            if self._backbones and record.taught_by is None:
                self._check_sources(now, agent, record)
            if not record.sources and agent not in self._adversaries:
                self.breach(
                    "provenance", now, f"agent {agent} made a mask for task {record.task} from nothing"
                )
            for source in (
                source
                for source in record.sources
                if source.agent not in self._adversaries and not self._digests(source)
            ):
                self.breach(
                    "provenance", now, f"agent {agent} made a mask from {source}, which never existed"
                )
        elif type(record) is Note and record.kind in (*GOES_DOWN, *GOES_UP, "amnesia"):
            if record.kind == "amnesia":
                self._held.pop(agent, None)
            else:
                (self._down.add if record.kind in GOES_DOWN else self._down.discard)(agent)
            return
        if agent in self._down:
            self.breach("silence", now, f"agent {agent} is down, and gave {record}")

    def sends(self, now: int, agent: int, message: object) -> None:
        if agent in self._down:
            self.breach("silence", now, f"agent {agent} is down, and sent {type(message).__name__}")

    def holds(self, now: int, agent: int, tasks: Collection[int]) -> None:
        """The driver shows what an agent really holds."""
        held = self._held[agent]
        self._check_room(now, agent, len(tasks))
        if len(tasks) < len(held):
            lost = min(task for task in held if task not in tasks)
            self.breach("memory", now, f"agent {agent} no longer holds its mask for task {lost}")

    def settle(self, end: int, offered: int, totals: Mapping[str, Mapping[str, int]]) -> None:
        """`offered` is the driver's own count of the messages that nodes gave it."""
        settled = sum(kind["sent"] + kind["cancelled"] for kind in totals.values())
        if settled != offered:
            self.breach(
                "conservation", end, f"{offered} messages were given to the network, and {settled} ended"
            )

    def breach(self, rule: str, now: int, what: str) -> None:
        self._first_breach.setdefault(rule, f"at {seconds(now):.6g} s {what}")

    def broken(self) -> list[Verdict]:
        return [
            Verdict(name=f"invariant.{rule}", expected=self._expected[rule], actual=what, met=False)
            for rule, what in self._first_breach.items()
        ]

    def _check_room(self, now: int, agent: int, masks: int) -> None:
        if (most := self._memory_of(agent)) is not None and masks > most:
            self.breach("capacity", now, f"agent {agent} holds {masks} masks, and its memory is {most}")

    def _check_adoption(self, now: int, agent: int, adoption: Adopted) -> None:
        task, theirs, handle = adoption.task, adoption.mask.performance, adoption.mask.handle
        own = self._held[agent].get(task, self._floors[task])
        self._held[agent][task] = theirs
        story = f"agent {agent} adopted {theirs:.6g} for task {task}"
        if self._backbones and handle.backbone(self._backbones) != self._backbones[agent]:
            self.breach("backbone", now, f"{story}, which agent {handle.agent} made for another backbone")
        if agent in self._adversaries:
            return
        for rule in self._rules.get(agent, self._rules[None]):
            if not rule.holds(adoption, own):
                self.breach(rule.name, now, f"{story}, and held {own:.6g}")
        if handle.agent not in self._adversaries and self._digest(task, theirs) not in self._digests(handle):
            origin = f"iteration {handle.job}" if handle.is_trained else "any `make_mask`"
            self.breach(
                "provenance", now, f"{story}, which is not the result of {origin} of agent {handle.agent}"
            )

    def _check_sources(self, now: int, agent: int, made: Made) -> None:
        if len({each.backbone(self._backbones) for each in (made.handle, *made.sources)}) > 1:
            makers = ", ".join(str(source.agent) for source in made.sources)
            what = f"agent {agent} mixed the unlike masks of agents {makers} for task {made.task}"
            self.breach("backbone", now, what)

    def _digest(self, task: int, performance: float) -> int:
        return hash((0 if self._one_network else task, performance)) & _DIGEST

    def _add_other(self, handle: Handle, digest: int) -> None:
        self._others[handle[:2]] = (*self._others.get(handle[:2], ()), digest)

    def _digests(self, handle: Handle) -> tuple[int, ...]:
        trained = self._trained[handle.agent][handle.job : handle.job + 1] if handle.is_trained else ()
        return *trained, *self._others.get(handle[:2], ())
