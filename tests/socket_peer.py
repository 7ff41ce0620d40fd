"""A peer made of plain sockets, for talking to an agent that the test started."""

import socket

from msgspec.structs import replace

from l2d2c_sim.agent.messages import KINDS
from l2d2c_sim.agent.wire import Decoder, frame
from l2d2c_sim.live.addresses import Address
from l2d2c_sim.live.handshake import WIRE_VERSION, Addresses, Hello, terms_of
from l2d2c_sim.plugins import L2D2C

_decode = Decoder([*L2D2C.messages, *KINDS, Hello, Addresses]).decode


def receive(connection):
    length = int.from_bytes(connection.recv(4, socket.MSG_WAITALL), "big")
    body = b""
    while len(body) < length and (part := connection.recv(length - len(body))):
        body += part
    return _decode(body)


class Peer:
    def __init__(self, plan, agent, port):
        self._listener, self._port = socket.create_server(("127.0.0.1", 0)), port
        self._listener.settimeout(30)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.hello = Hello(
            WIRE_VERSION, agent, 0, Address(*self._listener.getsockname()), False, agent, terms_of(plan)
        )
        self._open = [self._listener]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in self._open:
            connection.close()

    def connect(self):
        self._open.append(socket.create_connection(("127.0.0.1", self._port), 30))
        self._open[-1].setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)
        return self._open[-1]

    def call(self, **greeting):
        connection = self.connect()
        connection.sendall(frame(replace(self.hello, **greeting)))
        receive(connection)
        return connection

    def accept(self):
        """Takes the agent's next call."""
        connection, _ = self._listener.accept()
        self._open.append(connection)
        connection.settimeout(30)
        return connection

    def answer(self):
        connection = self.accept()
        connection.sendall(frame(replace(self.hello, masks=receive(connection).masks)))
        return connection


def next_of(kind, connection):
    while not isinstance(message := receive(connection), kind):
        pass
    return message
