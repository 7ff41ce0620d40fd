"""Settings that are each fine alone, and do not fit together."""

from collections.abc import Iterable

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.wording import counted
from l2d2c_sim.scenario.fields import MAX_TASKS
from l2d2c_sim.scenario.learners import LearnerShape, MaskSettings, PPOSettings, written_at
from l2d2c_sim.scenario.plugins import class_of, label
from l2d2c_sim.scenario.protocols import HubSettings, MembershipSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import CTGraphTasks

MAX_LEAVES = 4096
MAX_BATCH = 1_000_000
MAX_ITERATIONS = 10**9

_COMMON_KEYS = ("mask_encoding", "hubs", "bootstrap", "connect_timeout")


def check_consistency(scenario: Scenario) -> None:
    if isinstance(scenario.tasks, CTGraphTasks):
        _check_tree(scenario.tasks)
    _check_batches(scenario)
    _check_learner(scenario)
    _check_groups(scenario)
    for key, learner in scenario.other_learners().items():
        with written_at(key):
            _check_beside(scenario.learner, learner)
            _check_batches(scenario.with_learner(learner))
            _check_learner(scenario.with_learner(learner))
    _check_ids(scenario)
    _check_tasks_per_agent(scenario)
    _check_protocols(scenario)
    _check_adversaries(scenario)
    _check_memory(scenario)
    _check_batteries(scenario)


def check_agents(key: str, ids: Iterable[int], scenario: Scenario) -> None:
    check_range(key, ids, scenario.hosts, "agent")


def check_range(key: str, ids: Iterable[int], count: int, noun: str) -> None:
    for number in ids:
        if number >= count:
            raise BadSetting(key, f"there is no {noun} {number}. The {noun}s are 0 to {count - 1}.")


def _check_tree(tasks: CTGraphTasks) -> None:
    if len(set(tasks.depths)) < len(tasks.depths):
        raise BadSetting("tasks.depth", "a depth is repeated, and would give the same tasks twice.")
    if (leaves := tasks.branching ** max(tasks.depths)) > MAX_LEAVES:
        problem = f"{leaves:,} leaves are past the limit of {MAX_LEAVES:,}. Lower depth or branching."
        raise BadSetting("tasks.depth", problem)
    if tasks.count and tasks.image_seeds:
        raise BadSetting("tasks.count", "give either this or image_seeds, not both.")
    if tasks.image_seeds and len(set(tasks.image_seeds)) < len(tasks.image_seeds):
        raise BadSetting("tasks.image_seeds", "a seed is repeated, and would give the same tasks twice.")
    _check_paths(tasks)
    if tasks.total > MAX_TASKS:
        raise BadSetting("tasks.image_seeds", f"{tasks.total:,} tasks are past the limit of {MAX_TASKS:,}.")


def _check_paths(tasks: CTGraphTasks) -> None:
    if not tasks.paths:
        return
    seeds = set(tasks.image_seeds or range(1, tasks.goal_of(tasks.total - 1).image_seed + 1))
    for seed, path in tasks.paths.items():
        key = f"tasks.paths.{seed}"
        if seed not in seeds:
            raise BadSetting(key, f"no task has the image seed {seed}. List it in tasks.image_seeds.")
        if len(path) < max(tasks.depths):
            turns = counted(max(tasks.depths), "turn")
            raise BadSetting(key, f"list {turns}, one for each level, as in [0, 1, 0].")
        check_range(key, path, tasks.branching, "turn")


def _check_tasks_per_agent(scenario: Scenario) -> None:
    curriculum, key = scenario.curriculum, "curriculum.tasks_per_agent"
    if curriculum.tasks_per_agent is None:
        return
    if curriculum.tasks_per_agent > scenario.tasks.total:
        raise BadSetting(key, f"write at most {scenario.tasks.total}, which is all the tasks.")
    if isinstance(curriculum.order, list) or curriculum.order == "by_agent":
        raise BadSetting(
            key, "curriculum.order already says which tasks an agent meets. Give one of the two."
        )


def _check_batches(scenario: Scenario) -> None:
    learner, steps = scenario.learner, scenario.curriculum.steps_per_slot
    batch = learner.steps_per_iteration
    an_iteration = f"rollout {learner.rollout} × {counted(learner.envs, 'env')} = {counted(batch, 'step')}"
    if batch > MAX_BATCH:
        raise BadSetting("learner.rollout", f"{an_iteration}, and the limit is {MAX_BATCH:,}.")
    if steps % batch:
        fitting = " or ".join(str(n * batch) for n in (steps // batch, steps // batch + 1) if n)
        given = counted(steps, "step is", "steps are")
        problem = f"{given} no whole number of iterations ({an_iteration}). Write {fitting}."
        raise BadSetting("curriculum.steps_per_slot", problem)
    if isinstance(learner, PPOSettings) and batch % learner.minibatches:
        divisors = [n for n in range(1, batch + 1) if batch % n == 0]
        nearest = min(divisors, key=lambda n: abs(n - learner.minibatches))
        problem = f"{learner.minibatches} does not divide the batch ({an_iteration}). Write {nearest}."
        raise BadSetting("learner.minibatches", problem)
    total = scenario.agents.count * scenario.iterations_per_agent
    if total > MAX_ITERATIONS:
        problem = f"the run would have {total:,} iterations, and the limit is {MAX_ITERATIONS:,}."
        raise BadSetting("curriculum.slots", problem)


def _check_learner(scenario: Scenario) -> None:
    if not isinstance(learner := scenario.learner, PPOSettings):
        return
    if learner.optimistic and not hasattr(scenario.tasks, "scale"):
        raise BadSetting("learner.optimistic", "it concerns centred rewards, and this suite centres none.")
    if isinstance(learner, MaskSettings) and (learner.mask, scenario.mask_encoding) == ("continuous", "bits"):
        problem = "bits cannot carry a continuous mask. Write int8, or learner.mask: binary."
        raise BadSetting("protocol.mask_encoding", problem)


def _check_groups(scenario: Scenario) -> None:
    agents = scenario.agents
    if (total := sum(group.share for group in agents.groups.values())) > 1 + 1e-9:
        raise BadSetting("agents.groups", f"the shares add up to {100 * total:g}%, which is more than all.")
    for name, members in agents.members().items():
        if agents.groups[name].share and not members:
            problem = f"that share of {counted(agents.count, 'agent')} is less than one."
            raise BadSetting(f"agents.groups.{name}.share", problem)


def _check_beside(common: LearnerShape, own: LearnerShape) -> None:
    if own.steps_per_iteration != common.steps_per_iteration:
        problem = (
            f"all agents play the same {counted(common.steps_per_iteration, 'step')} an iteration, and here "
            f"rollout × envs is {own.steps_per_iteration:,}. For a slower agent, write its iteration_time."
        )
        raise BadSetting("learner.rollout" if own.rollout != common.rollout else "learner.envs", problem)
    if getattr(own, "device", None) not in (None, getattr(common, "device", "auto")):
        raise BadSetting("learner.device", "a run has one device. Set it under `learner`, or with --device.")


def _check_ids(scenario: Scenario) -> None:
    hubs, tasks = scenario.protocol_keys(HubSettings).hubs, scenario.tasks.total
    agents_named: dict[str, Iterable[int]] = {
        "curriculum.per_agent": scenario.curriculum.per_agent,
        "agents.per_agent": scenario.agents.per_agent,
        "network.per_node": scenario.network.per_node,
        "protocol.bootstrap": scenario.protocol_keys(MembershipSettings).bootstrap or (),
        "protocol.hubs": hubs if isinstance(hubs, list) else (),
        "evaluation.watch": [int(watch) for watch in scenario.evaluation.watch if watch.isdecimal()],
    }
    for key, ids in agents_named.items():
        check_range(key, ids, scenario.hosts if key == "network.per_node" else scenario.agents.count, "agent")
    if isinstance(hubs, int) and hubs > scenario.agents.count:
        raise BadSetting("protocol.hubs", f"hubs are agents, so write at most {scenario.agents.count}.")
    orders = {f"curriculum.per_agent.{agent}": own for agent, own in scenario.curriculum.per_agent.items()}
    for key, order in ({"curriculum.order": scenario.curriculum.order} | orders).items():
        check_range(key, order if isinstance(order, list) else (), tasks, "task")


def _check_adversaries(scenario: Scenario) -> None:
    if scenario.adversaries is None:
        return
    adversaries, agents, named = scenario.adversary_ids(), scenario.agents.count, scenario.adversaries.agents
    check_range("adversaries.agents", adversaries, agents, "agent")
    if len(adversaries) == agents or (isinstance(named, float) and named * agents + 0.5 >= agents):
        raise BadSetting("adversaries.agents", "no honest agent is left, and the figures are about those.")
    if named and not adversaries:
        problem = f"that share of {counted(agents, 'agent')} is less than one. Name ids."
        raise BadSetting("adversaries.agents", problem)
    for agent in (agent for agent in adversaries if str(agent) in scenario.evaluation.watch):
        raise BadSetting("evaluation.watch", f"agent {agent} is an adversary, and only honest agents count.")


def _check_memory(scenario: Scenario) -> None:
    agents = scenario.agents
    keys = ["agents.memory"] if agents.memory else []
    keys += [f"agents.per_agent.{agent}.memory" for agent, own in agents.per_agent.items() if own.memory]
    if keys and class_of(scenario.learner).one_network:
        problem = f"the learner {label(scenario.learner.kind)} has one network for all tasks, and no masks"
        raise BadSetting(keys[0], f"{problem} to count. Leave this out.")


def _check_batteries(scenario: Scenario) -> None:
    agents = scenario.agents
    own = [agent for agent, each in agents.per_agent.items() if each.battery]
    holders = {f"agents.per_agent.{agent}.battery": [agent] for agent in own}
    if agents.battery:
        holders["agents.battery"] = [agent for agent in range(agents.count) if agent not in own]
    for key, ids in holders.items():
        if ids and not any(price for agent in ids for _, price in scenario.energy_of(agent)):
            problem = "nothing would drain it. Write agents.energy, such as {iteration: 20 J, idle: 0.5 W}."
            raise BadSetting(key, problem)


def _check_protocols(scenario: Scenario) -> None:
    agreed = dict(scenario.protocol)
    for agent, own in scenario.agents.per_agent.items():
        for key, value in own.protocol or ():
            if key in _COMMON_KEYS and agreed.setdefault(key, value) != value:
                problem = (
                    "all agents must agree on this. Set it under `protocol`, or alike for each that has it."
                )
                raise BadSetting(f"agents.per_agent.{agent}.protocol.{key}", problem)
