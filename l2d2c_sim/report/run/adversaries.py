"""Who the adversaries were, and whom their masks reached."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.run.facts import RunFacts, ranges
from l2d2c_sim.report.run.sharing import Exchanges


def adversary_findings(facts: RunFacts, got: Exchanges) -> Iterator[str]:
    if not facts.adversaries:
        return
    behaviour = (facts.settings.get("adversaries") or {}).get("behaviour")
    who = counted(len(facts.adversaries), "agent was an adversary", "agents were adversaries")
    yield f"{who}: {ranges(facts.adversaries)}{f' (behaviour: {behaviour})' if behaviour else ''}."
    verifies = bool(facts.settings.get("protocol", {}).get("verify"))
    yield from _reached(facts, got, verifies)
    yield from _refused(facts) if verifies else _mixed_in(facts, got)
    yield "Returns and ICRs are those of the honest agents."


def _reached(facts: RunFacts, got: Exchanges, verifies: bool) -> Iterator[str]:
    rows, thing = got.rows, "transfer" if got.are_transfers else facts.payload
    if got.are_transfers and facts.summary["messages_recorded"] != "all":
        return
    is_agent = rows["receiver"] < facts.summary["agents"]
    takers = rows.loc[rows["provider"].isin(facts.adversaries) & ~rows["refused"] & is_agent, "receiver"]
    who, many = _agents(takers).capitalize(), counted(len(takers), thing)
    if takers.empty:
        yield f"No honest agent {'got' if got.are_transfers else 'adopted'} a {thing} straight from them."
    elif got.are_transfers:
        yield f"{who} got {many} from them{'' if verifies else ', and nothing checked those'}."
    elif verifies:
        yield f"{who} adopted {many} from them, but only for what a trial had shown."
    else:
        were = "were" if takers.nunique() > 1 else "was"
        yield f"{who} {were} fooled, and adopted {many} straight from them."


def _refused(facts: RunFacts) -> Iterator[str]:
    trials = facts.rows("events", ["agent", "peer"], ("kind", "==", "reject"))
    caught = trials["peer"].isin(facts.adversaries) & ~trials["agent"].isin(facts.adversaries)
    yield f"Trials refused {counted(int(caught.sum()), facts.payload)} of theirs."


def _mixed_in(facts: RunFacts, got: Exchanges) -> Iterator[str]:
    """A mask that is averaged with others does its harm without being adopted."""
    made = facts.rows("events", ["time_s", "agent", "detail"], ("kind", "==", "make")).astype({"agent": int})
    makers = (map(int, re.findall(r"\d+", detail)) for detail in made["detail"])
    made = made[np.array([not facts.adversaries.isdisjoint(each) for each in makers], bool)]
    server = facts.summary["agents"]
    if len(own := facts.of_honest(made)["agent"]):
        yield f"{_agents(own).capitalize()} made {counted(len(own), facts.payload)} in part from theirs."
    if len(served := made.loc[made["agent"] == server, "time_s"]):
        since = got.adoptions[
            (got.adoptions["provider"] == server) & (got.adoptions["time_s"] >= served.min())
        ]
        passed = f", and {_agents(since['receiver'])} then adopted what it sent" if len(since) else ""
        yield f"The server made {counted(len(served), facts.payload)} in part from theirs{passed}."


def _agents(ids: pd.Series) -> str:
    return f"agent{'s' * (ids.nunique() > 1)} {ranges(ids.unique().tolist())}"
