"""Incoming connections. After the two greetings, frames flow only from the caller."""

import asyncio
import socket
import ssl
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any

from l2d2c_sim.live.handshake import Addresses, Hello
from l2d2c_sim.live.journal import Read
from l2d2c_sim.live.limits import CONNECTIONS_PER_PEER, Allowance, Refusal
from l2d2c_sim.live.station import Station
from l2d2c_sim.protocol.messages import MR, MTR, Message
from l2d2c_sim.protocol.wire import PREFIX_BYTES

Connections = dict["asyncio.Task[Any]", str]  # and who is at the other end; the oldest is first


class Listener:
    def __init__(self, station: Station, deliver: Callable[[int, Message, Read], None]) -> None:
        self._station, self._deliver = station, deliver
        self._strangers: Connections = {}
        self._peers: dict[int, Connections] = defaultdict(dict)
        self._messages: dict[int, Allowance] = defaultdict(lambda: Allowance(station.limits.messages))
        self._masks: dict[int, Allowance] = defaultdict(lambda: Allowance(station.limits.masks))

    async def serve(self) -> None:
        """Not asyncio's server, which neither limits nor reports connections until TLS is through."""
        station, loop = self._station, asyncio.get_running_loop()
        while True:
            try:
                connection, (host, *_) = await loop.sock_accept(station.setup.listener)
            except OSError as error:  # such as too many open files
                station.refuse("a caller", Refusal("connections", str(error)))
                await asyncio.sleep(0.1)
                continue
            task = station.clock.spawn(self._attend(connection, host))
            self._admit(self._strangers, station.limits.strangers, task, host)
            await asyncio.sleep(0)

    def _admit(self, connections: Connections, most: int, task: "asyncio.Task[Any]", who: str) -> None:
        """The oldest gives way, so that idle connections cannot lock a peer out."""
        if len(connections) >= most:
            oldest = next(iter(connections))
            self._station.refuse(connections.pop(oldest), Refusal("connections", "too many are open"))
            oldest.cancel()
        connections[task] = who
        task.add_done_callback(lambda _: connections.pop(task, None))

    async def _attend(self, connection: socket.socket, who: str) -> None:
        station, reader, writer = self._station, asyncio.StreamReader(), None
        try:
            async with asyncio.timeout(station.limits.greeting):
                writer = await self._open(connection, reader)
                body = await station.read_frame(reader)
            if body is None:
                return
            try:
                hello = station.accept_greeting(body, writer)
            except Refusal as refusal:
                if refusal.reason != "malformed":
                    station.greet(writer, False)  # from which the caller can tell what differs
                raise
            who, task = f"agent {hello.agent}", asyncio.current_task()
            assert task is not None
            self._strangers.pop(task, None)
            self._spend(hello.agent)
            self._admit(self._peers[hello.agent], CONNECTIONS_PER_PEER, task, who)
            station.greet(writer, hello.masks)
            await self._receive(reader, hello)
        except Refusal as refusal:
            station.refuse(who, refusal)
        except TimeoutError:
            station.refuse(who, Refusal("idle", "it kept a connection open and sent nothing"))
        except ssl.SSLError as error:
            station.refuse(who, Refusal("tls", f"TLS failed ({error.reason})"))
        finally:
            if writer is not None:
                writer.transport.abort()

    async def _open(self, connection: socket.socket, reader: asyncio.StreamReader) -> asyncio.StreamWriter:
        loop, tls = asyncio.get_running_loop(), self._station.setup.tls
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol, connection, ssl=tls.server if tls else None
            )
        except OSError as error:
            reason = getattr(error, "verify_message", None) or getattr(error, "reason", "it hung up")
            raise Refusal("tls", f"the TLS handshake failed ({reason})") from None
        return asyncio.StreamWriter(transport, protocol, reader, loop)

    async def _receive(self, reader: asyncio.StreamReader, hello: Hello) -> None:
        station, peer, positions = self._station, hello.agent, count(1)
        limit = station.codec.mask_frame_limit if hello.masks else station.limits.frame_bytes
        while (body := await station.read_frame(reader, limit)) is not None:
            self._spend(peer)
            message = station.codec.decode(body)
            if isinstance(message, MTR) != hello.masks:
                raise Refusal("malformed", f"its {type(message).__name__} came on the wrong connection")
            if isinstance(message, Addresses):
                for agent, address, incarnation in message.known:
                    station.locate(agent, address, incarnation, first_hand=False)
            else:
                read = Read(hello.stream, next(positions), PREFIX_BYTES + len(body))
                if isinstance(message, MR | MTR) and not self._masks[peer].take():
                    station.refuse(
                        f"agent {peer}", Refusal("mask_rate", "it requests or sends too many masks")
                    )
                else:
                    self._deliver(peer, message, read)
            await asyncio.sleep(0)  # reading what is buffered does not yield to the other peers

    def _spend(self, peer: int) -> None:
        if not self._messages[peer].take():
            raise Refusal("rate", f"it sends over {self._station.limits.messages:,.0f} frames a second")
