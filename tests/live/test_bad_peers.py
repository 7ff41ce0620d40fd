"""One real learner, started here on loopback, meets each kind of bad peer."""

import random
import resource
import shutil
import socket
import ssl
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
import small
from agents import AgentProcess, eventually, make_certificates, tls_options
from msgspec.structs import replace
from socket_peer import Peer, next_of

from l2d2c_sim.agent.wire import frame
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.live.handshake import Hello
from l2d2c_sim.live.journal import Learned, Took
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plugins import IDQ, MR, MTR, NOMASK, QR
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import read_layers

SETTINGS = {
    "agents": {"count": 40, "iteration_time": "200 ms"},
    "curriculum": {"order": [0], "slots": 1000},
    "protocol": {"queries_per_slot": 0, "transfer_timeout": "1 s", "connect_timeout": "1 s"},
}
PLAN = make_plan(read_layers(SETTINGS))
ZEROS = bytes(small.MASK_BYTES)
ids = count(1)


def transfer(data):
    return frame(MTR(0, 5, Mask(Handle(1, 0), 1.0, data)))


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    (folder / "s.yaml").write_text(to_yaml(SETTINGS))
    with AgentProcess(folder, 0) as agent:
        assert agent.port
        eventually(lambda: agent.entries(Learned))
        before = agent.megabytes()
        yield agent
        assert agent.megabytes() < before + 60


@pytest.fixture
def peer(agent):
    with Peer(PLAN, next(ids), agent.port) as peer:
        yield peer


@pytest.fixture
def refused(agent):
    """Waits until the agent has counted that reason, and then sees that it still trains and serves."""
    before = agent.refusals()

    def refused(reason, times=1):
        eventually(lambda: agent.refusals()[reason] >= before[reason] + times)
        trained = len(agent.entries(Learned))
        with Peer(PLAN, next(ids), agent.port) as honest:
            honest.call().sendall(frame(MR(7, 0)))
            assert len(next_of(MTR, honest.answer()).mask.payload) == small.MASK_BYTES
        eventually(lambda: len(agent.entries(Learned)) > trained)
        assert not agent.entries(Took)

    return refused


@pytest.mark.parametrize(
    ("greeting", "data", "reason"),
    [
        (None, b"\0\0\0\x40" + random.Random(0).randbytes(64), "malformed"),
        ({}, frame(IDQ(0, 0, 0, 0.0))[:-3], "truncated"),
        ({"masks": True}, b"\xff\xff\xff\xff", "oversized"),
        ({"masks": True}, transfer(ZEROS[4:]), "mask"),
        ({"masks": True}, transfer(np.float32("nan").tobytes() + ZEROS[4:]), "mask"),
        ({}, frame(QR(0, 0, 0, 999, 1.0)), "range"),
    ],
    ids=["random", "truncated", "4 GB", "wrong shape", "NaN", "no such agent"],
)
def test_a_bad_frame(peer, refused, greeting, data, reason):
    connection = peer.connect() if greeting is None else peer.call(**greeting)
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    refused(reason)


@pytest.mark.parametrize("term", ["version", "backbone", "task set"])
def test_a_peer_that_differs_is_told_in_what(agent, peer, refused, term):
    peer.call(**{"version": 2} if term == "version" else {"terms": peer.hello.terms | {term: "another"}})
    refused(term.replace(" ", "_"))
    assert f"{term} is" in agent.said


def test_a_first_message_does_not_wait_for_an_answer_and_only_its_callee_takes_it(agent, peer, refused):
    peer.connect().sendall(frame(replace(peer.hello, callee=39)) + frame(MR(1, 9)))
    refused("identity")
    peer.connect().sendall(frame(replace(peer.hello, callee=0)) + frame(MR(2, 9)))
    connection = peer.accept()
    assert next_of(Hello, connection).callee == peer.hello.agent
    assert next_of(NOMASK, connection).request == 2


def test_a_flood_of_requests_from_a_client_that_never_reads(peer, refused):
    connection = peer.call()
    connection.sendall(frame(MR(0, 0)))
    peer.answer()
    with suppress(ConnectionError):
        connection.sendall(frame(MR(0, 0)) * 100_000)
    refused("mask_rate", 1000)
    refused("rate")
    refused("stalled")


@pytest.mark.slow
def test_a_thousand_idle_connections(peer, refused):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    for _ in range(1000):
        peer.connect()
    refused("connections", 500)
    refused("idle")


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl")
def test_no_certificate_a_strangers_or_another_agents(tmp_path):
    (tmp_path / "s.yaml").write_text(to_yaml(SETTINGS | {"learner": {"kind": "scripted"}}))
    (strangers := tmp_path / "strangers").mkdir()
    make_certificates(tmp_path), make_certificates(strangers)
    hello_of = make_plan(read_layers(tmp_path / "s.yaml"))
    with AgentProcess(tmp_path, 0, *tls_options(0)) as agent, Peer(hello_of, 1, agent.port) as peer:

        def greet(folder=None, holder=1, says=1):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(tmp_path / "ca.pem")
            if folder:
                context.load_cert_chain(folder / f"{holder}.pem", folder / f"{holder}.key")
            with suppress(OSError), context.wrap_socket(peer.connect(), server_hostname="agent-0") as secured:
                secured.sendall(frame(replace(peer.hello, agent=says)))
                return secured.recv(4096)

        assert not greet() and not greet(strangers)
        peer.connect().sendall(frame(peer.hello))
        greet(tmp_path, holder=2)
        assert greet(tmp_path)
        eventually(lambda: agent.refusals() == {"tls": 3, "identity": 1})
