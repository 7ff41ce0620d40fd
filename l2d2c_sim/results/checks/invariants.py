"""What must hold in every run. This keeps its own account, and shares no code with the protocol."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Mapping

from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Adopted, Note, Record, Trained
from l2d2c_sim.core.time import seconds
from l2d2c_sim.results.store.summary import Verdict

RULES = {
    "margin": "no agent adopts a mask that fails the margin",
    "provenance": "every adopted mask was once trained by someone",
    "silence": "a dead agent does and sends nothing",
    "conservation": "each message is delivered, lost or cancelled, once",
    "memory": "without amnesia no agent loses a mask that it held",
}
_DIGEST = 0xFFFFFFFF


class Invariants:
    def __init__(self, margin: float, lowest_return: float) -> None:
        self._margin, self._lowest = margin, lowest_return
        self._held: defaultdict[int, dict[int, float]] = defaultdict(dict)
        # By agent and iteration, a digest of task and performance: four bytes for each mask ever trained.
        self._trained: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))
        self._out_of_turn: set[tuple[int, int, int]] = set()  # a live agent may train an iteration twice
        self._down: set[int] = set()
        self._first_breach: dict[str, str] = {}

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if agent is None:
            return
        if type(record) is Trained:
            performance = self._held[agent][record.task] = record.mask.performance
            trained, digest = self._trained[agent], hash((record.task, performance)) & _DIGEST
            if record.iteration == len(trained):
                trained.append(digest)
            else:
                self._out_of_turn.add((agent, record.iteration, digest))
        elif type(record) is Adopted:
            self._check_adoption(now, agent, record)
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
        if len(tasks) < len(held):
            lost = min(task for task in held if task not in tasks)
            self.breach("memory", now, f"agent {agent} no longer holds its mask for task {lost}")

    def settle(self, end: int, offered: int, totals: Mapping[str, Mapping[str, int]]) -> None:
        """`offered` is the driver's own count of the messages that nodes gave it."""
        settled = sum(kind["delivered"] + kind["lost"] + kind["cancelled"] for kind in totals.values())
        if settled != offered:
            self.breach(
                "conservation", end, f"{offered} messages were given to the network, and {settled} ended"
            )

    def breach(self, rule: str, now: int, what: str) -> None:
        self._first_breach.setdefault(rule, f"at {seconds(now):.6g} s {what}")

    def broken(self) -> list[Verdict]:
        return [
            Verdict(name=f"invariant.{rule}", expected=RULES[rule], actual=what, met=False)
            for rule, what in self._first_breach.items()
        ]

    def _check_adoption(self, now: int, agent: int, adoption: Adopted) -> None:
        task, theirs, handle = adoption.task, adoption.mask.performance, adoption.mask.handle
        own = self._held[agent].get(task, self._lowest)
        self._held[agent][task] = theirs
        story = f"agent {agent} adopted {theirs:.6g} for task {task}"
        if not theirs - self._margin * abs(theirs) > own:
            self.breach("margin", now, f"{story}, and held {own:.6g}")
        trained, digest = self._trained[handle.agent], hash((task, theirs)) & _DIGEST
        in_turn = handle.job < len(trained) and trained[handle.job] == digest
        if not in_turn and (handle.agent, handle.job, digest) not in self._out_of_turn:
            origin = f"iteration {handle.job} of agent {handle.agent}"
            self.breach("provenance", now, f"{story}, which is not the result of {origin}")
