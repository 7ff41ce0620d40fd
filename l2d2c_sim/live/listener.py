"""Incoming connections. But for the answer to its greeting, frames flow only from the caller."""

import asyncio
import socket
import ssl
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any

from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.wire import PREFIX_BYTES, carries_masks
from l2d2c_sim.live.endpoint import Endpoint
from l2d2c_sim.live.handshake import Addresses, Hello
from l2d2c_sim.live.journal import Read
from l2d2c_sim.live.limits import CONNECTIONS_PER_PEER, Allowance, Refusal

Connections = dict["asyncio.Task[Any]", str]  # and who is at the other end; the oldest is first


class Listener:
    """Accepts peers' connections, and hands their messages on."""

    def __init__(self, endpoint: Endpoint, deliver: Callable[[int, Message, Read], None]) -> None:
        self._endpoint, self._deliver = endpoint, deliver
        self._strangers: Connections = {}
        self._peers: dict[int, Connections] = defaultdict(dict)
        self._messages: dict[int, Allowance] = defaultdict(lambda: Allowance(endpoint.limits.messages))
        self._masks: dict[int, Allowance] = defaultdict(lambda: Allowance(endpoint.limits.masks))

    async def serve(self) -> None:
        """Not asyncio's server, which neither limits nor reports connections until TLS is through."""
        endpoint, loop = self._endpoint, asyncio.get_running_loop()
        while True:
            try:
                connection, (host, *_) = await loop.sock_accept(endpoint.setup.listener)
            except OSError as error:  # such as too many open files
                endpoint.refuse("a caller", Refusal("connections", str(error)))
                await asyncio.sleep(0.1)
                continue
            task = endpoint.clock.spawn(self._attend(connection, host))
            self._admit(self._strangers, endpoint.limits.strangers, task, host)
            await asyncio.sleep(0)

    def _admit(self, connections: Connections, most: int, task: "asyncio.Task[Any]", who: str) -> None:
        """The oldest gives way, so that idle connections cannot lock a peer out."""
        if len(connections) >= most:
            oldest = next(iter(connections))
            self._endpoint.refuse(connections.pop(oldest), Refusal("connections", "too many are open"))
            oldest.cancel()
        connections[task] = who
        task.add_done_callback(lambda _: connections.pop(task, None))

    async def _attend(self, connection: socket.socket, who: str) -> None:
        endpoint, reader, writer = self._endpoint, asyncio.StreamReader(), None
        try:
            async with asyncio.timeout(endpoint.limits.greeting):
                writer = await self._open(connection, reader)
                body = await endpoint.read_frame(reader)
            if body is None:
                return
            try:
                hello = endpoint.accept_greeting(body, writer)
            except Refusal as refusal:
                if refusal.reason != "malformed":
                    writer.write(endpoint.greeting(False)[1])  # from which the caller can tell what differs
                raise
            who, task = f"agent {hello.agent}", asyncio.current_task()
            assert task is not None
            self._strangers.pop(task, None)
            self._spend(hello.agent)
            self._admit(self._peers[hello.agent], CONNECTIONS_PER_PEER, task, who)
            writer.write(endpoint.greeting(hello.masks)[1])
            await self._receive(reader, hello)
        except Refusal as refusal:
            endpoint.refuse(who, refusal)
        except TimeoutError:
            endpoint.refuse(who, Refusal("idle", "it kept a connection open and sent nothing"))
        except ssl.SSLError as error:
            endpoint.refuse(who, Refusal("tls", f"TLS failed ({error.reason})"))
        finally:
            if writer is not None:
                writer.transport.abort()

    async def _open(self, connection: socket.socket, reader: asyncio.StreamReader) -> asyncio.StreamWriter:
        loop, tls = asyncio.get_running_loop(), self._endpoint.setup.tls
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
        endpoint, peer, positions = self._endpoint, hello.agent, count(1)
        limit = endpoint.codec.mask_frame_limit if hello.masks else endpoint.limits.frame_bytes
        while (body := await endpoint.read_frame(reader, limit)) is not None:
            self._spend(peer)
            message = endpoint.codec.decode(body)
            if carries_masks(type(message)) != hello.masks:
                raise Refusal("malformed", f"its {type(message).__name__} came on the wrong connection")
            if isinstance(message, Addresses):
                for agent, address, incarnation in message.known:
                    endpoint.locate(agent, address, incarnation, first_hand=False)
            else:
                read = Read(hello.stream, next(positions), PREFIX_BYTES + len(body))
                if (hello.masks or message.is_request) and not self._masks[peer].take():
                    endpoint.refuse(
                        f"agent {peer}", Refusal("mask_rate", "it requests or sends too many masks")
                    )
                else:
                    self._deliver(peer, message, read)
            await asyncio.sleep(0)  # reading what is buffered does not yield to the other peers

    def _spend(self, peer: int) -> None:
        if not self._messages[peer].take():
            raise Refusal("rate", f"it sends over {self._endpoint.limits.messages:,.0f} frames a second")
