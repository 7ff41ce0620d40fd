"""A churn trace as changes: its names become agents, which join, crash and restart."""

from collections.abc import Mapping

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.traces import read_churn
from l2d2c_sim.network.faults.names import agents_named
from l2d2c_sim.network.faults.schedule import CHURN, Change
from l2d2c_sim.scenario.schema import Scenario


def replay_trace(scenario: Scenario, known: Mapping[str, int]) -> tuple[list[Change], list[str]]:
    """Give the changes, and notes on what was read. `known` has the agents that a contact trace names."""
    churn = scenario.churn
    if churn is None or churn.trace is None:
        return [], []
    rows, read = read_churn(churn)
    names = list(dict.fromkeys(row.name for row in rows))
    mapped = {name: known[name] for name in names if name in known} | (churn.names or {})
    agents, mapping = agents_named("churn.names", names, mapped, scenario)
    changes, seen = [], set()
    for row in rows:
        if row.name not in agents:
            continue
        verb = "crash" if not row.added else "restart" if row.name in seen else "join"
        seen.add(row.name)
        if verb != "join" or row.time:  # An agent that is there at time 0 is a founder.
            changes.append(
                Change(row.time, verb, CHURN, row.added, [agents[row.name]], amnesia=churn.amnesia)
            )
    notes = [f"The trace has {counted(len(rows), 'row')} and {counted(len(names), 'name')}.", *read, *mapping]
    if surplus := len(names) - len(agents):
        notes.append(
            f"{surplus:,} of the trace's names are surplus to the agents, and their rows are ignored."
        )
    if unnamed := scenario.agents.count - len(agents):
        notes.append(f"Left {counted(unnamed, 'agent')} up for want of a name in the trace.")
    return changes, notes
