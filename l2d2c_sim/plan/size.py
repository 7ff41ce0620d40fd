"""What a run will need, before it starts. tests/benchmarks/memory_estimate.py checks the estimate."""

import math
import os
import sys
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted, readable_bytes
from l2d2c_sim.learning.backbone import backbone_of
from l2d2c_sim.learning.learner import CustomLearner
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.plugins import class_of

MAX_EVENTS = 20_000_000_000

# Bytes, from the peak memory of measured runs.
_STAND_IN_PROCESS, _LEARNING_PROCESS = 140e6, 260e6
_AGENT, _HELD_MASK, _MESSAGE_IN_FLIGHT = 7e3, 750, 800
_TRAINING_COPIES = 2  # the optimiser's state, and the mask that the next iteration gives
_CONTROL_GROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class Size:
    """The events and memory of a simulated run, and of the same run with fewer agents."""

    def __init__(self, plan: Plan) -> None:
        scenario, learner = plan.scenario, plan.learner_class
        agents = self._agents = scenario.agents.count
        self._iterations, self._messages = plan.iterations / agents, plan.messages / agents
        queries = plan.protocol.uses_discovery and plan.messages
        self._at_once = plan.reach(scenario.protocol) if queries else 0
        self._reaches_all = self._at_once == agents - 1 > 0
        self._at_once *= 1 - scenario.network.query_drop
        slots = math.ceil(self._iterations / plan.timetable.per_slot)
        masks = 1 if learner.one_network else _distinct_tasks(plan, slots)
        # What a user's class really holds or sends is not known, and a guess must not refuse a run.
        payload = sum(
            4 * backbone_of(scenario.tasks, settings).size * plan.fleet.sizes[number] / agents
            for number, settings in enumerate(plan.fleet.learners.values())
            if learner.learns and not issubclass(class_of(settings), CustomLearner)
        )
        self._is_guess = self._reaches_all and _is_users(plan.discovery)
        self._at_once *= not self._is_guess
        self._process = _LEARNING_PROCESS if payload else _STAND_IN_PROCESS
        self._each = _AGENT + masks * (_HELD_MASK + payload) + _TRAINING_COPIES * payload

    def events(self, agents: int | None = None) -> int:
        """This counts iterations, and messages of the most frequent kind."""
        agents = agents or self._agents
        return round(agents * (self._iterations + self._messages * self._fewer_peers(agents)))

    def memory(self, agents: int | None = None) -> int:
        """Estimate the peak in bytes, as if the agents' first queries were under way together."""
        agents = agents or self._agents
        in_flight = self._at_once * self._fewer_peers(agents)
        return round(self._process + agents * (self._each + in_flight * _MESSAGE_IN_FLIGHT))

    def problem(self, room: int) -> str | None:
        """Why the run cannot be done in `room` bytes, and what could."""

        def is_too_large(agents: int) -> bool:
            return self.memory(agents) > room or (self.events(agents) > MAX_EVENTS and not self._is_guess)

        if not is_too_large(self._agents):
            return None
        if self.memory() > room:
            need = f"needs about {readable_bytes(self.memory())} of memory, and has {readable_bytes(room)}"
        else:
            need = f"has about {self.events():,} events, past the limit of {MAX_EVENTS:,}"
        most = bisect_right(range(1, self._agents), False, key=is_too_large)
        fitting = f"About {counted(most, 'agent')} would fit" if most else "Not even one agent would fit"
        savings = ["fewer tasks or slots"]
        savings += ["learner.kind: surrogate"] * (self._process == _LEARNING_PROCESS)
        savings += ["protocol.discovery: hub"] * self._reaches_all
        return f"this run {need}. {fitting}. For more, use {' or '.join(savings)}."

    def _fewer_peers(self, agents: int) -> float:
        return (agents - 1) / (self._agents - 1) if self._reaches_all else 1


def check_size(plan: Plan) -> None:
    if problem := Size(plan).problem(machine_memory()):
        raise BadInput(problem)


def machine_memory() -> int:
    """The most that this process can have: the machine's, or less under a container's or a shell's limit."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTROL_GROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def _is_users(strategy: type) -> bool:
    return not strategy.__module__.startswith("l2d2c_sim.")


def _distinct_tasks(plan: Plan, slots: int) -> float:
    """How many masks an agent ends with."""
    order, tasks = plan.scenario.curriculum.order, plan.scenario.tasks.total
    if order == "random":
        return float(tasks * (1 - (1 - 1 / tasks) ** slots))
    return min(slots, tasks if isinstance(order, str) else len(set(order)))
