"""Invariants that a protocol brings for itself."""

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import ExpectationWarning, RunFailed
from l2d2c_sim.plugins import L2D2C, Adopted, Invariant, Settings


class FewTakers(Invariant):
    """A provider serves no more agents than it may.

    This paragraph is no part of the rule.
    """

    def __init__(self):
        self.takers = []

    def check(self, now, agent, record):
        if isinstance(record, Adopted):
            self.takers.append(agent)
            if len(self.takers) > self.settings_of(agent).takers:
                return f"agents {self.takers} were served"
        return None


class Limited(L2D2C):
    invariants = (FewTakers,)

    class Settings(Settings):
        takers: int = 1


class Heir(Limited):
    invariants = ()


class Undecided(Invariant):
    def check(self, now, agent, record):
        return False


class Failing(Invariant):
    def check(self, now, agent, record):
        return record.no_such_field


class WithUndecided(L2D2C):
    invariants = (Undecided,)


class WithFailing(L2D2C):
    invariants = (Failing,)


class WithoutComma(L2D2C):
    invariants = FewTakers


@pytest.mark.parametrize("kind", [Limited, Heir])
def test_the_first_breach_is_reported_with_the_rule_and_the_time(kind):
    with pytest.warns(ExpectationWarning):
        (breach,) = l2.run(small.settings(agents=4), {"protocol.kind": kind}).broken
    assert breach["name"] == "invariant.FewTakers"
    assert breach["expected"] == "A provider serves no more agents than it may"
    assert "20 s" in breach["actual"] and "[1, 2]" in breach["actual"]


@pytest.mark.parametrize(
    "changes",
    [
        {"protocol.kind": Limited, "protocol.takers": 2},
        {"agents.per_agent.1.protocol.kind": Limited},
        {"protocol.kind": Limited, "agents.per_agent.2.protocol.takers": 2},
        {"protocol.kind": Limited, "adversaries": {"agents": [2], "behaviour": "withhold"}},
    ],
)
def test_it_binds_only_the_honest_agents_of_its_protocol_by_their_own_settings(changes):
    assert l2.run(small.settings(), changes).broken == []


@pytest.mark.parametrize(
    ("kind", "error", "words"),
    [
        (WithUndecided, RunFailed, "Undecided.*agent 0 at 0 s.*False"),
        (WithFailing, RunFailed, "Failing.*agent 0 at 0 s.*no_such_field"),
        (WithoutComma, l2.BadInput, "WithoutComma.invariants"),
    ],
)
def test_a_mistake_in_one_is_named(kind, error, words):
    with pytest.raises(error, match=words):
        small.run({"protocol.kind": kind})
