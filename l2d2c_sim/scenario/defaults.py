"""Defaults that depend on other settings. The schema's own are those of the paper's CT-graph runs."""

from typing import Any

from l2d2c_sim.scenario.learners import LEARNERS, PAPERS_NETWORK, PPOSettings, inherited, with_other_learners
from l2d2c_sim.scenario.protocols import PROTOCOLS, keys_read
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import SUITES

_DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "minigrid": {
        "learner": {"rollout": 128, "entropy": 0.1},
        "curriculum": {"slots": 12, "steps_per_slot": 102_400},
        "evaluation": {"episodes": 5},
    },
    "gymnasium": {
        "learner": {"rollout": 128, "entropy": 0.01},
        "curriculum": {"slots": 12, "steps_per_slot": 12_800},
        "evaluation": {"episodes": 5},
    },
}
_DEFAULTS |= dict.fromkeys(("metaworld", "minatar", "envpool"), _DEFAULTS["gymnasium"])
_FIRST_KEYS = PPOSettings.model_fields.keys() - PAPERS_NETWORK.keys()


def filled_in(settings: dict[Any, Any]) -> dict[Any, Any]:
    """Give the settings with all that follows from the suite, and all that agents inherit."""

    def inherit(key: str, own: dict[Any, Any]) -> Any:
        whole = inherited(settings.get("learner", {}), own)
        return with_suite_defaults(settings | {"learner": whole})["learner"]

    return with_inherited_protocols(with_suite_defaults(with_other_learners(settings, inherit)))


def with_suite_defaults(settings: dict[Any, Any]) -> dict[Any, Any]:
    """Put what the suite implies under the settings, which are not yet validated."""
    tasks = SUITES.spelt_out(settings.get("tasks"))
    if not isinstance(tasks, dict):
        return settings
    filled = dict(settings)
    for name, defaults in _DEFAULTS.get(SUITES.chosen(tasks), {}).items():
        written = settings.get(name, {})
        written = LEARNERS.spelt_out(written) if name == "learner" else written
        if not isinstance(written, dict):
            continue  # validation will say what is wrong with it
        if name == "learner" and "entropy" not in LEARNERS.keys_of(written):
            defaults = {"rollout": defaults["rollout"]}
        filled[name] = defaults | written
    return filled


def fitted(defaults: dict[str, Any], written: dict[str, Any], steps: int) -> dict[str, Any]:
    """Lay a learner's settings over its defaults, for slots of so many steps.

    A slot is a whole number of iterations, and an iteration of minibatches. What is not written gives way.
    """
    if not defaults or (written.keys() >= _FIRST_KEYS and "mask" not in written):
        return written  # the second was saved before there was any other learner than the paper's
    learner = defaults | written
    envs, rollout = int(learner["envs"]), int(learner["rollout"])
    if "envs" not in written:
        envs = _divisor(steps // rollout if "rollout" in written else steps, envs)
    if "rollout" not in written and steps % envs == 0:
        rollout = _divisor(steps // envs, min(rollout, steps // envs))
    share = envs * rollout / (defaults["envs"] * defaults["rollout"])
    minibatches = _divisor(envs * rollout, max(1, round(share * defaults["minibatches"])))
    return defaults | {"envs": envs, "rollout": rollout, "minibatches": minibatches} | written


def _divisor(whole: int, wanted: int) -> int:
    """Give the nearest within a factor of two. Otherwise `wanted` stays, and the scenario is refused."""
    divisors = (each for each in range((wanted + 1) // 2, 2 * wanted + 1) if whole % each == 0)
    return min(divisors, key=lambda each: max(each / wanted, wanted / each), default=wanted)


def with_inherited_protocols(settings: dict[Any, Any]) -> dict[Any, Any]:
    """Give an agent's own protocol all the keys of the scenario's that it accepts."""
    common, agents = PROTOCOLS.spelt_out(settings.get("protocol", {})), settings.get("agents")
    by_agent = agents.get("per_agent") if isinstance(agents, dict) else None
    if not isinstance(common, dict) or not isinstance(by_agent, dict):
        return settings

    def inherit(own: Any) -> Any:
        if not isinstance(own, dict) or not isinstance(own.get("protocol"), dict):
            return own
        accepted = keys_read(common | own["protocol"], settings.get("learner", {}))
        return own | {"protocol": {key: common[key] for key in common if key in accepted} | own["protocol"]}

    by_agent = {agent: inherit(own) for agent, own in by_agent.items()}
    return settings | {"agents": settings["agents"] | {"per_agent": by_agent}}


def with_fitting_queries(scenario: Scenario) -> Scenario:
    """Unless their number is written, a short slot has one query for each iteration."""

    def fit(protocol: Any) -> Any:
        if not hasattr(protocol, "queries_per_slot") or "queries_per_slot" in protocol.model_fields_set:
            return protocol
        queries = min(protocol.queries_per_slot, scenario.iterations_per_slot)
        return protocol.model_copy(update={"queries_per_slot": queries})

    own = scenario.agents.per_agent.items()
    by_agent = {agent: each.model_copy(update={"protocol": fit(each.protocol)}) for agent, each in own}
    agents = scenario.agents.model_copy(update={"per_agent": by_agent})
    return scenario.model_copy(update={"protocol": fit(scenario.protocol), "agents": agents})


def with_honest_watch(scenario: Scenario) -> Scenario:
    """Unless the watches are written, the first honest agent is watched in place of an adversary 0."""
    adversaries = set(scenario.adversary_ids())
    if 0 not in adversaries or "watch" in scenario.evaluation.model_fields_set:
        return scenario
    honest = [str(agent) for agent in range(scenario.agents.count) if agent not in adversaries]
    evaluation = scenario.evaluation.model_copy(update={"watch": ["collective", *honest[:1]]})
    return scenario.model_copy(update={"evaluation": evaluation})
