"""Starting, stopping and killing agents."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import small
from agents import AgentProcess, eventually

import l2d2c_sim as l2
from l2d2c_sim.agent.standing import Memory, first_membership
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.core.records import Trained
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.live.journal import JOURNAL, Began, Learned, Located, Noted, Took, read_journal
from l2d2c_sim.live.store import Store
from l2d2c_sim.scenario.documents import to_yaml


def descendants(process):
    children = [
        int(child)
        for path in Path(f"/proc/{process}/task").glob("*/children")
        for child in path.read_text().split()
    ]
    return [each for child in children for each in (child, *descendants(child))]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_agent_outlives_its_launcher(tmp_path, number):
    (tmp_path / "s.yaml").write_text(to_yaml(small.settings()))
    command = [sys.executable, "-m", "l2d2c_sim", "s.yaml", "--backend", "live", "--out", "run"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as launcher:
        eventually(lambda: len(list(tmp_path.glob(f"l2d2c-live-*/*/{JOURNAL}"))) == 3)
        processes = descendants(launcher.pid)
        launcher.send_signal(number)
    assert (len(processes), launcher.returncode) == (4, 130 if number == signal.SIGINT else -9)
    eventually(lambda: not any(map(is_running, processes)), 10)
    assert not (tmp_path / "run" / "summary.json").exists()


@pytest.mark.slow
def test_an_agent_that_is_killed_while_saving_comes_back_with_every_mask(tmp_path):
    settings = {
        "curriculum": {"order": "sequential", "slots": 1_000_000, "steps_per_slot": 1280},
    }
    (tmp_path / "s.yaml").write_text(to_yaml(small.settings(1) | settings | {"tasks": {"count": 50}}))
    held, pauses = set(), random.Random(0)
    for life in range(4):
        with AgentProcess(tmp_path, 0, "--unpaced") as agent:  # unpaced and scripted, it does little but save
            eventually(lambda life=life: agent.port and len(agent.entries(Began)) > life)
            learned = len(agent.entries(Learned))
            eventually(lambda before=learned: len(agent.entries(Learned)) > before)
            time.sleep(pauses.random() / 20)
        assert set(agent.entries(Began)[-1].held) == held
        assert "missing or damaged" not in agent.said
        held = {entry.task for entry in agent.entries(Learned)}
    iterations = [entry.iteration for entry in agent.entries(Learned)]
    assert iterations == list(range(len(iterations))) != []


def test_a_journal_cut_at_any_byte_gives_the_masks_that_were_committed(tmp_path):
    plan = small.plan()
    learner = make_learner(plan.scenario, "cpu")
    store, ends = Store(tmp_path, learner, False), []
    for number in range(3):
        trained = Trained(0, number, 0, Mask(Handle(0, number), number, float(number)), ())
        store.journal.write(
            0,
            store.entries(
                [trained], Memory(first_membership(plan, 0), MaskStore(learner), iteration=number + 1)
            ),
        )
        ends.append((tmp_path / JOURNAL).stat().st_size)
    whole = (tmp_path / JOURNAL).read_bytes()
    for length in range(len(whole) + 1):
        (tmp_path / JOURNAL).write_bytes(whole[:length])
        memory, committed = (
            Memory(first_membership(plan, 0), MaskStore(learner)),
            sum(end <= length for end in ends),
        )
        Store(tmp_path, learner, False).restore(memory, False)
        assert (memory.iteration, [mask.payload for mask in memory.masks.values()]) == (
            committed,
            [committed - 1][:committed],
        )


@pytest.mark.slow
def test_two_agents_join_share_linger_say_goodbye_and_are_merged(cli, tmp_path):
    settings = small.settings(2, iterations=20)
    settings["agents"]["iteration_time"] = "100 ms"
    settings["agents"]["per_agent"][0]["iteration_time"] = "1 h"  # only unpaced can it finish
    (tmp_path / "s.yaml").write_text(
        to_yaml(settings | {"protocol": {"queries_per_slot": 1, "reply_window": "20 ms"}})
    )
    with AgentProcess(tmp_path, 0, "--linger", "forever", "--unpaced") as first:
        eventually(lambda: "has finished" in first.said)
        (tmp_path / "peers").write_text(f"0 127.0.0.1:{first.port}")
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        start = datetime.fromtimestamp(round(time.time()) + 1, UTC)
        options = ["--peers", "peers", "--linger", "forever", "--start-at", start.isoformat()]
        with AgentProcess(
            tmp_path, 1, *options, "--listen", f"127.0.0.1:{port}", "--advertise", f"localhost:{port}"
        ) as second:
            eventually(lambda: "has finished" in second.said and second.entries(Took))
            first.process.terminate()
            assert first.process.wait() == 0
            eventually(lambda: any(entry.note.detail == "goodbye" for entry in second.entries(Noted)))
    assert [entry.provider for entry in second.entries(Took)] == [0]
    assert second.entries(Began)[0].epoch == start.timestamp() * 10**9
    assert first.entries(Located)[0].host == "localhost"
    assert cli("merge agent0 agent1 --out merged")[0] == 0
    run = l2.load("merged")
    assert (run.summary["backend"], run.summary["iterations"], run.summary["final_icr"]) == ("live", 40, 0.9)
    ends = [now for now, entry in read_journal(tmp_path / "agent1")[0] if isinstance(entry, Learned)]
    assert ends[-1] >= 1.99e9  # a slow machine may make it later, and none may make it earlier
    assert "both agent 0" in cli("merge agent0 agent0")[2]
    assert "this is agent 0's" in cli("agent s.yaml --id 1 --out agent0")[2]


def test_an_agent_leaves_after_lingering_and_a_port_in_use_is_a_clear_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli(f"agent s.yaml --id 0 --out a --listen 127.0.0.1:{taken.getsockname()[1]}")
    assert (status, "the port is in use" in err) == (2, True)
    assert "has trained 4 of 4" in cli("agent s.yaml --id 0 --out a --unpaced --linger 10ms")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("agent s.yaml --id 0 --out a --listen 192.0.2.1:7400", "needs mutual TLS"),
        (
            "agent s.yaml --id 0 --out a --listen 192.0.2.1:7400 --insecure",
            "this machine has no such address",
        ),
        ("agent s.yaml --id 0 --out a --listen 0.0.0.0:7400 --insecure", "--advertise"),
        ("agent s.yaml --id 0 --out a --cert s.yaml", "together"),
        ("agent s.yaml --id 3 --out a", "agents are 0 to 2"),
        ("two_sites --backend live", "cannot emulate the link 0 – 6"),
        ("s.yaml --backend live --set network.downlink=1Mbit/s", "cannot emulate the downlink of agent"),
        (
            "s.yaml --backend live --set network.topology=star network.uplink=1Mbit/s",
            "the uplink of agent 0: 3 senders",
        ),
        ("s.yaml --backend live --speed 0", "--speed"),
        ("s.yaml --speed 2", "--backend live"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(cli, line, message):
    status, _, err = cli(line)
    assert (status, message in err) == (2, True)


def test_a_pace_that_cannot_be_kept_is_reported(tmp_path):
    changes = {"agents": {"count": 2, "iteration_time": "100 ms"}, "curriculum.slots": 1}
    summary = l2.run("quick", changes, out=tmp_path, backend="live", speed=1000).summary
    assert (summary["engine"], summary["live"]["late_iterations"]) == ("fused", 20)
    assert "The pace was not kept" in summary["warnings"][0]
    assert "Live run" in (tmp_path / "report.html").read_text()
    assert l2.load_policy(tmp_path, 0).task == 0
