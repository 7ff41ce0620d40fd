"""What the agents spent their energy on, and how their batteries ran down."""

from typing import Any

import pandas as pd

from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Table
from l2d2c_sim.report.run.facts import RunFacts, spread
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_AGENTS = 50
MAX_POINTS = 200  # of each agent's line

_SOURCE = "energy.parquet"
_USES = {"computing_j": "Computing", "sending_j": "Sending", "receiving_j": "Receiving", "idle_j": "Time"}


def energy_finding(facts: RunFacts) -> list[str]:
    total, uses = facts.summary["energy_j"], facts.summary["energy"]
    if not (total and uses):
        return []
    radio = (uses["sending_j"] + uses["receiving_j"]) / total
    words = f"The agents spent {style.significant(total)} J, {radio:.1%} of it on sending and receiving."
    times = _depletions(facts)["time_s"]
    if len(times):
        words += f" {len(times):,} of {counted(facts.summary['agents'], 'agent')} ran out of energy"
        words += f"{', the first' * (len(times) > 1)} at {readable_seconds(times.min())}."
    return [words]


def energy_parts(facts: RunFacts, time: TimeAxis) -> list[Block]:
    total, agents = facts.summary["energy_j"], facts.summary["agents"]
    uses: Any = facts.summary["energy"]
    if not total:
        return []
    rows = [
        [name, style.significant(joules), style.significant(joules / agents), f"{joules / total:.1%}"]
        for name, joules in [*((name, uses[key]) for key, name in _USES.items()), ("All", total)]
    ]
    caption = "Sending and receiving include what an agent forwarded."
    table = Table(
        "Energy spent", ["On", "All agents (J)", "An agent (J)", "Share"], rows, caption, source=_SOURCE
    )
    return [_over_time(facts, time), table]


def _depletions(facts: RunFacts) -> pd.DataFrame:
    return facts.rows("events", ["time_s", "agent"], ("kind", "==", "depleted"))


def _over_time(facts: RunFacts, time: TimeAxis) -> Figure:
    """It shows the batteries, or in a run without any what each agent has spent."""
    limited = facts.rows("energy", ["agent"], ("remaining_j", ">=", 0))["agent"].unique().tolist()
    every, depleted = limited or list(range(facts.summary["agents"])), _depletions(facts)
    agents = facts.some("agent", every, MAX_AGENTS, depleted["agent"].head(1).astype(int).tolist())
    rows = facts.rows("energy", ["time_s", "agent", "remaining_j", *_USES], ("agent", "in", agents))
    rows["joules"] = rows["remaining_j"] if limited else rows[list(_USES)].sum(axis=1)
    data = []
    for agent, own in rows.groupby("agent"):
        drawn, is_empty = own.iloc[spread(len(own), MAX_POINTS)], agent in depleted["agent"].to_numpy()
        colour = style.translucent(style.VERMILION if is_empty else style.BLUE, 0.6)
        line = {"color": colour, "width": 1.2, "dash": "dash" if is_empty else "solid"}
        data.append(
            {
                **{"x": time.at(drawn["time_s"]), "y": style.numbers(drawn["joules"], 5), "mode": "lines"},
                **{"name": facts.agent_name(int(agent)), "line": line},
                "hovertemplate": f"{time.hover}: %{{y}} J",
            }
        )
    caption = "Each line is an agent." + " The dashed ones were depleted." * (not depleted.empty)
    caption += f" {len(agents)} of {len(every):,} are drawn." * (len(agents) < len(every))
    title, name = ("Batteries", "Energy left (J)") if limited else ("Energy over time", "Energy spent (J)")
    layout = time.layout(340, yaxis=style.axis(name, rangemode="tozero"), showlegend=False)
    return Figure("batteries", title, caption + time.caption, data, layout, source=_SOURCE)
