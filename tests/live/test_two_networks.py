"""Four agents in two network namespaces that this test makes, joined by one link."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from agents import AgentProcess, eventually, make_certificates, tls_options

import l2d2c_sim as l2
from l2d2c_sim.live.journal import Noted, Took
from l2d2c_sim.scenario.documents import to_yaml

SETTINGS = {
    "tasks": {"count": 1},
    "agents": {"count": 4, "iteration_time": "200 ms"},
    "curriculum": {"slots": 600, "steps_per_slot": 1},
    # Agent 0 keeps improving by more than the margin, so there is always something to fetch.
    "learner": {
        "kind": "scripted",
        "rollout": 1,
        "envs": 1,
        "script": {0: {0: [1.2**n for n in range(600)]}},
    },
    "protocol": {"queries_per_slot": 1, "reply_window": "50 ms", "transfer_timeout": "1 s"}
    | {"connect_timeout": "500 ms", "probe_interval": "200 ms"},
}


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


def has_lost_agent_0(agent):
    return any(entry.note.kind == "offline" and entry.note.peer == 0 for entry in agent.entries(Noted))


@pytest.fixture
def sides():
    names = [f"l2d2c-{os.getpid()}-{side}" for side in range(2)]
    if not (shutil.which("ip") and shutil.which("openssl")):
        pytest.skip("this needs ip and openssl")
    with ExitStack() as made:
        try:
            for name in names:
                ip(f"netns add {name}")
                made.callback(ip, f"netns delete {name}")
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except subprocess.CalledProcessError:
            pytest.skip("network namespaces cannot be made here")
        for host, name in enumerate(names, 1):
            for line in f"address add 10.9.0.{host}/24 dev wire", "link set wire up", "link set lo up":
                ip(f"-n {name} {line}")
        yield names


@pytest.mark.slow
def test_they_join_share_survive_a_cut_and_merge_in_order_despite_a_wrong_clock(sides, tmp_path, cli):
    (tmp_path / "s.yaml").write_text(to_yaml(SETTINGS))
    (tmp_path / "peers").write_text("1 10.9.0.1:7401")
    make_certificates(tmp_path)
    with ExitStack() as stack:
        agents = []
        for agent in range(4):
            options = [
                "--listen",
                f"10.9.0.{1 + agent // 2}:740{agent}",
                "--peers",
                "peers",
                *tls_options(agent),
            ]
            inside = ["ip", "netns", "exec", sides[agent // 2]]
            started = AgentProcess(tmp_path, agent, *options, prefix=inside, clock_ahead_s=30 * (agent == 3))
            agents.append(stack.enter_context(started))

        def fetched_across():
            return [sum(entry.provider == 0 for entry in agent.entries(Took)) for agent in agents[2:]]

        eventually(lambda: all(fetched_across()))
        ip(f"-n {sides[0]} link set wire down")
        eventually(lambda: all(map(has_lost_agent_0, agents[2:])))
        during = fetched_across()
        ip(f"-n {sides[0]} link set wire up")
        eventually(lambda: all(now > then + 1 for now, then in zip(fetched_across(), during, strict=True)))
        for agent in agents:
            agent.process.terminate()
        assert [agent.process.wait() for agent in agents] == [0] * 4

    assert cli("merge agent0 agent1 agent2 agent3 --out merged")[0] == 0
    run = l2.load("merged")
    assert run.broken == []  # in a wrong order, a mask would be adopted before it was trained
    assert run.summary["live"]["clock_ahead_s"] == pytest.approx({"0": 0, "1": 0, "2": 0, "3": 30}, abs=3)
    delivered = run.messages.query("outcome == 'delivered' and (sender == 3 or receiver == 3)")
    assert 0 < (delivered["arrived_s"] - delivered["sent_s"]).median() < 15  # the wrong clock would add 30 s
    assert run.summary["messages"]["IDQ"]["lost"] > 0
