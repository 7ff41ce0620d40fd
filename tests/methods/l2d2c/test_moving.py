"""Finding peers again, and what liveness promises while links come and go."""

import pytest
import small

from l2d2c_sim.agent.discovery import Broadcast
from l2d2c_sim.explore.search import search
from l2d2c_sim.scenario.loading import read_layers

APART = {"faults": [{"at": 0, "partition": [[1]], "for": "15 s"}]}
MOVING = {"network.contacts": {"up": "200 s", "down": "50 s"}, "network.forwarding": False}


@pytest.mark.parametrize("discovery", ["broadcast", "neighbours", "gossip", "hub"])
def test_the_first_query_after_a_reunion_brings_the_mask(discovery):
    run = small.run(
        APART | {"protocol": {"discovery": discovery, "hubs": 1 if discovery == "hub" else None}}, agents=2
    )
    assert run.log("adopt") == ["30.000 adopt agent 1 task 0 from 0 at 0.9"]
    assert len(run.messages.query("kind == 'IDQ' and sender == 1 and 15 < sent_s < 30")) == 1


def test_a_stated_probe_interval_is_the_only_pace():
    run = small.run(APART | {"protocol.probe_interval": "25 s"}, agents=2)
    assert run.log("PROBE") == ["28.000 PROBE 0->1", "28.000 PROBE 1->0"]


def test_an_agent_goes_back_to_its_hub_at_its_next_query():
    faults = [{"at": 0, "crash": [0, 3, 4, 5], "for": "25 s"}]
    run = small.run({"faults": faults, "protocol": {"discovery": "hub", "hubs": 2}}, agents=6)
    assert [line for line in run.log("hub") if "agent 2" in line] == [
        "3.000 hub agent 2 is 1",
        "30.002 hub agent 2 is 0",
    ]


def test_hubs_that_meet_again_tell_each_other_what_they_missed():
    changes = {"faults": [{"at": 0, "partition": [[0]], "for": "15 s"}], "protocol.discovery": "hub"}
    assert "40.000 adopt agent 1 task 0 from 0 at 0.9" in small.run(changes).log("adopt")


def test_peers_that_never_return_cost_no_more_than_asking_them_would():
    def sent_by_0(changes):
        return len(small.run(changes, agents=12, iterations=30, script={}).messages.query("sender == 0"))

    steady = sent_by_0({})
    assert sent_by_0({"faults": [{"at": 0, "crash": list(range(1, 12))}]}) == steady + 9  # one in 30 s


def test_liveness_holds_between_agents_that_stay_in_contact(simulate):
    changes = MOVING | {"protocol.probe_interval": None, "expect.liveness": True}
    (verdict,) = (
        each for each in simulate("explore", changes).summary["expectations"] if each["name"] == "liveness"
    )
    assert verdict["actual"].startswith("it held for")


def test_explore_finds_a_membership_that_does_not_look_for_its_peers(monkeypatch, tmp_path):
    monkeypatch.setattr(Broadcast, "probes", lambda self: ())
    monkeypatch.setattr("l2d2c_sim.scenario.protocols.MembershipSettings.probe_period", 10**13)
    monkeypatch.setattr("l2d2c_sim.explore.schedules._Author.faults", lambda self: [])
    monkeypatch.setattr("l2d2c_sim.explore.search.SHRINKING_S", 0.5)
    layers = read_layers("explore").overridden({"protocol.probe_interval": None}, "a test", tmp_path)
    failure = search(layers, 200, None).shrunk
    assert failure.breaks("liveness")
    assert failure.plan.scenario.network.contacts
