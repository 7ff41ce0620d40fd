"""When each agent trains, and on what. The network has no say in it, so a study's arms are paired."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.scenario.schema import Scenario


class Timetable:
    """Each agent's start, its task in each slot, and the length of each iteration."""

    def __init__(self, scenario: Scenario) -> None:
        self.per_slot = scenario.iterations_per_slot
        self.iterations = scenario.iterations_per_agent
        self._steps = scenario.learner.steps_per_iteration
        self._agents, self._curriculum = scenario.agents, scenario.curriculum
        self._tasks = scenario.tasks.total
        self._met = self._curriculum.tasks_per_agent or self._tasks
        self._choices = Draws(scenario.seed, "tasks of an agent")
        self._orders = Draws(scenario.seed, "curriculum")
        self._starts = Draws(scenario.seed, "start")
        jitters = Draws(scenario.seed, "jitter")
        self._jitters = [jitters.under(host) for host in range(scenario.hosts)]
        self._times = [self._time_of(host) for host in range(scenario.hosts)]
        self._jitter = self._agents.jitter
        self._shuffled = lru_cache(maxsize=self._agents.count)(self._shuffle)
        self._own_tasks = lru_cache(maxsize=self._agents.count)(self._choose)

    def task(self, agent: int, slot: int) -> int:
        order = self._curriculum.per_agent.get(agent, self._curriculum.order)
        if isinstance(order, list):
            return order[slot % len(order)]
        if order == "by_agent":
            return agent % self._tasks
        own = range(self._tasks) if self._met == self._tasks else self._own_tasks(agent)
        if order == "random":
            return own[self._orders.below(self._met, agent, slot)]
        lap, position = divmod(slot, self._met)
        return own[position if order == "sequential" else self._shuffled(agent, lap)[position]]

    def start(self, agent: int) -> int:
        own = self._agents.per_agent.get(agent)
        if own is not None and own.start is not None:
            return own.start
        return self._starts.below(self._agents.iteration_time, agent)

    def iteration_time(self, agent: int) -> int:
        return self._times[agent]

    def duration(self, agent: int, iteration: int) -> int:
        swing, nominal = self._jitter * (2 * self._jitters[agent].uniform(iteration) - 1), self._times[agent]
        return max(1, nominal + round(nominal * swing))

    def time_of_steps(self, agent: int, steps: int) -> int:
        """Steps beyond an iteration's own go at its pace."""
        return self.iteration_time(agent) * steps // self._steps

    def _time_of(self, agent: int) -> int:
        own = self._agents.per_agent.get(agent)
        return (own.iteration_time if own else None) or self._agents.iteration_time

    def _choose(self, agent: int) -> Sequence[int]:
        return sorted(islice(self._choices.shuffled(self._tasks, agent), self._met))

    def _shuffle(self, agent: int, lap: int) -> list[int]:
        needed = min(self._met, self._curriculum.slots - lap * self._met)
        order = self._orders.shuffled(self._met, agent, lap)
        return [next(order) for _ in range(needed)]
