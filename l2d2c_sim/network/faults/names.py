"""Which agent each name in a trace stands for."""

from collections.abc import Mapping, Sequence

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.formats.quantities import is_integer
from l2d2c_sim.scenario.consistency import check_agents
from l2d2c_sim.scenario.schema import Scenario

MAX_NOTED_NAMES = 12


def agents_named(
    key: str,
    names: Sequence[str],
    mapped: dict[str, int],
    scenario: Scenario,
    numbers: Mapping[str, int] | None = None,
) -> tuple[dict[str, int], list[str]]:
    """Give each name's agent, and a note unless every name is its agent's id.

    The setting at `key` has `mapped` some. If all the others are numbers of free agents, they keep those.
    Otherwise they take the free ids in order. A file's format may say which `numbers` its names are.
    """
    check_agents(key, mapped.values(), scenario)
    for name in sorted(mapped.keys() - set(names)):
        raise BadSetting(f"{key}.{name}", f"the trace has no such name. {suggest(name, names)}")
    taken = set(mapped.values())
    if len(taken) < len(mapped):
        raise BadSetting(key, "two names have the same agent. Give each its own.")
    free = [agent for agent in range(scenario.agents.count) if agent not in taken]
    numbers = numbers or {name: int(name) for name in names if is_integer(name)}
    rest = [name for name in names if name not in mapped]
    own = [numbers.get(name, -1) for name in rest]
    keeps_ids = len(set(own).intersection(free)) == len(rest)
    agents = mapped | dict(zip(rest, own if keeps_ids else free, strict=False))
    if all(numbers.get(name) == agent for name, agent in agents.items()):
        return agents, []
    pairs = [f"{name[:40]} is {agent}" for name, agent in sorted(agents.items(), key=lambda item: item[1])]
    more = f", and {len(pairs) - MAX_NOTED_NAMES:,} more" * (len(pairs) > MAX_NOTED_NAMES)
    mapping = ", ".join(pairs[:MAX_NOTED_NAMES]) + more
    return agents, [f"The trace's names became these agents: {mapping}. `{key}` changes that."]
