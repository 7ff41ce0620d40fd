"""Memory, energy and what a protocol keeps, in real processes."""

import pytest
import small
from agents import AgentProcess, eventually

import l2d2c_sim as l2
from l2d2c_sim.live.journal import Began, Learned, Noted
from l2d2c_sim.scenario.documents import to_yaml

PROTOCOLS = """
from l2d2c_sim.plugins import Measured, Message, Protocol, Send


class CountsLives(Protocol):
    def start(self, now):
        kept = self.standing.kept
        kept["lives"] = {*kept.get("lives", ()), self.standing.incarnation}
        return [Measured("lives", len(kept["lives"])), Measured("masks", len(self.standing.masks))]


class BULK(Message, frozen=True, tag=64):
    data: bytes


class SendsThroughAgent0(Protocol):
    messages = (BULK,)
    uses_membership = False

    def iteration_ended(self, now, task, outcome):
        return [Send(BULK(bytes(1000)), [2])] if self.standing.place.agent == 1 else []
"""


def with_protocol(folder, name, **shape):
    (folder / "limited.py").write_text(PROTOCOLS)
    settings = small.settings(**shape) | {"protocol": {"kind": f"{folder}/limited.py:{name}"}}
    settings["agents"]["iteration_time"] = "100 ms"
    return settings


@pytest.mark.slow
def test_a_forwarder_pays_and_its_peers_learn_that_it_is_depleted(tmp_path):
    """It has enough for two messages and a half. The sender waits for nobody, so it has many more."""
    changes = {"network.topology": "star", "network.bandwidth": "10 Gbit/s"}
    changes |= {"agents.energy": {"iteration": "1 J", "send": "1 J/kB", "receive": "1 J/kB"}}
    changes |= {"agents.per_agent.0": {"battery": "5 J", "energy": {"iteration": 0}}}
    settings = with_protocol(tmp_path, "SendsThroughAgent0", iterations=40)
    result = l2.run(settings, changes, backend="live")
    spent, messages = result.table("energy").groupby("agent").last(), result.messages
    assert not result.broken and result.events.query("kind == 'depleted'")["agent"].tolist() == [0]
    assert spent.loc[0, "sending_j"] + spent.loc[0, "receiving_j"] == pytest.approx(5)
    assert spent["computing_j"].tolist() == [0, 40, 40] and messages["cause"].iloc[-1] == "refused"
    assert spent.loc[1, "sending_j"] == pytest.approx(messages["bytes"].sum() / 1000)
    delivered = messages.query("outcome == 'delivered'")
    assert spent.loc[2, "receiving_j"] == pytest.approx(delivered["bytes"].sum() / 1000)


@pytest.mark.slow
def test_a_live_run_ends_when_all_are_depleted_and_a_restart_does_not_recharge(tmp_path):
    changes = {"agents.energy.iteration": "1 J", "agents.battery": "10.5 J"}
    changes |= {"faults": [{"at": "550 ms", "crash": [0], "for": "200 ms"}]}
    result = l2.run(
        with_protocol(tmp_path, "CountsLives", agents=2, iterations=10**5), changes, backend="live"
    )
    assert result.training["agent"].value_counts().tolist() == [10, 10] and not result.broken
    assert (result.summary["energy_j"], result.summary["events"]["depleted"]) == (21, 2)


@pytest.mark.slow
def test_an_agent_keeps_its_memory_its_state_and_its_account_through_a_kill(tmp_path, cli):
    settings = with_protocol(tmp_path, "CountsLives", agents=1, iterations=10**5)
    settings["tasks"]["count"], settings["curriculum"]["order"] = 4, "sequential"
    settings["agents"] |= {"memory": 2, "battery": "30 J", "energy": {"iteration": "1 J"}}
    (tmp_path / "s.yaml").write_text(to_yaml(settings))
    with AgentProcess(tmp_path, 0, "--listen", "127.0.0.1:0") as agent:
        assert agent.port
        eventually(lambda: len(agent.entries(Learned)) >= 5)
    with AgentProcess(tmp_path, 0, "--listen", "127.0.0.1:0") as agent:
        assert agent.process.wait(120) == 0 and "depleted" in agent.said
    assert len(agent.entries(Learned)) == 30 and len(agent.entries(Began)[1].held) == 2
    assert [entry.note.task for entry in agent.entries(Noted)] == [0, 1, 2, 3] * 7
    assert len(list((agent.folder / "masks").iterdir())) == 2
    with AgentProcess(tmp_path, 0, "--listen", "127.0.0.1:0") as agent:
        assert agent.process.wait(120) == 2 and "recharge" in agent.said
    assert cli("merge agent0 --out merged")[0] == 0
    merged = l2.load(tmp_path / "merged")
    assert merged.table("measures")["value"].tolist() == [1, 0, 2, 2] and not merged.broken
    assert (merged.summary["energy_j"], merged.summary["events"]["depleted"]) == (30, 1)
