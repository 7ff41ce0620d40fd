"""An outgoing connection and its queue. A peer has two, so that a reply never waits behind a mask."""

import asyncio
import socket
import ssl
import time
from collections import deque
from contextlib import suppress
from typing import Protocol

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.live.endpoint import Endpoint, Outgoing
from l2d2c_sim.live.journal import Wrote
from l2d2c_sim.live.limits import QUEUED_MASKS, QUEUED_MESSAGES, Refusal
from l2d2c_sim.live.tls import certified_name

FIRST_BACK_OFF_S = 0.05

_CHUNK_BYTES = 2**16


class Sender(Protocol):
    """Who is told what became of each message."""

    def written(self, outgoing: Outgoing) -> None:
        """It has left the queue, for the socket or for good."""

    def give_up(self, outgoing: Outgoing, cause: str, hops: int | None = None, unsent: int = 0) -> None: ...

    def unreachable(self, outgoing: Outgoing) -> None: ...


class Outbox:
    """One connection to a peer, which is opened when there is something to send."""

    def __init__(self, endpoint: Endpoint, peer: int, masks: bool, sender: Sender) -> None:
        self.queue: deque[tuple[Outgoing, float]] = deque()  # each with when it was put there
        self._endpoint, self._peer, self._masks, self._sender = endpoint, peer, masks, sender
        self._writer: asyncio.StreamWriter | None = None
        self._stream = self._position = self._told = 0
        self._latest: Outgoing | None = None
        self._emptying: asyncio.Task[None] | None = None
        self._back_off, self._next_call, self._used = FIRST_BACK_OFF_S, 0.0, 0.0

    def put(self, outgoing: Outgoing) -> None:
        if len(self.queue) >= (QUEUED_MASKS if self._masks else QUEUED_MESSAGES):
            self._refuse(Refusal("queue", "too much is waiting to be sent to it"))
            self._sender.give_up(outgoing, "fault", hops=0)
            self._sender.written(outgoing)
            return
        self.queue.append((outgoing, time.monotonic()))
        if len(self.queue) == 1:
            self._emptying = self._endpoint.clock.spawn(self._empty())

    def abandon(self) -> None:
        """Whatever the peer has not read by now is lost."""
        if self._emptying:
            self._emptying.cancel()
        if self._writer:
            self._hang_up(self._writer, None)

    async def _empty(self) -> None:
        while self.queue:
            outgoing, posted = self.queue[0]
            rest = None if self._writer else await self._call_until(posted + self._endpoint.limits.connect)
            if self._writer is None:
                self._sender.give_up(outgoing, "refused", hops=0)
                self._sender.unreachable(outgoing)
            else:
                await self._write(self._writer, self._frames() if rest is None else rest)
            self._sender.written(outgoing)
            self.queue.popleft()

    async def _call_until(self, deadline: float) -> memoryview | None:
        patience = self._endpoint.limits.connect
        while True:
            await asyncio.sleep(min(self._next_call, deadline) - time.monotonic())
            if self._next_call > deadline:
                return None
            try:
                async with asyncio.timeout(patience):
                    rest = await self._call()
                self._back_off = FIRST_BACK_OFF_S
                return rest
            except Refusal as refusal:
                self._refuse(refusal)
            except ssl.SSLError as error:
                reason = getattr(error, "verify_message", error.reason)
                self._refuse(Refusal("tls", f"the TLS handshake failed ({reason})"))
            except OSError:  # down or out of reach, which is the node's business
                pass
            self._next_call = time.monotonic() + self._back_off
            self._back_off = min(2 * self._back_off, patience / 2)

    async def _call(self) -> memoryview | None:
        """The first message leaves with the greeting, which saves a round trip. Give the rest of it."""
        endpoint, tls = self._endpoint, self._endpoint.setup.tls
        if self._peer not in endpoint.addresses:
            raise ConnectionError
        name = certified_name(self._peer) if tls else None
        reader, writer = await asyncio.open_connection(
            *endpoint.addresses[self._peer], ssl=tls.client if tls else None, server_hostname=name
        )
        try:
            self._stream, greeting = endpoint.greeting(self._masks, self._peer)
            self._position = self._told = 0
            # In an emulated run a port outlives its agent, whose next life must find no old message there.
            first = None if endpoint.setup.fixed_addresses else self._frames()
            writer.write(greeting if first is None else greeting + first[:_CHUNK_BYTES])
            if (body := await endpoint.read_frame(reader)) is None:
                raise Refusal("greeting", "it hung up on our greeting. Do both use TLS, with the same --ca")
            endpoint.accept_greeting(body, writer, self._peer)
            # Without this, a write into a cut link would seem to succeed for a quarter of an hour.
            with suppress(AttributeError):
                patience = min(round(1000 * endpoint.limits.connect), 2**31 - 1)
                writer.get_extra_info("socket").setsockopt(socket.SOL_TCP, socket.TCP_USER_TIMEOUT, patience)
            writer.transport.set_write_buffer_limits(1, 0)
        except BaseException:
            writer.transport.abort()
            raise
        self._writer, self._used = writer, time.monotonic()
        endpoint.clock.spawn(self._watch(reader, writer))
        return None if first is None else first[_CHUNK_BYTES:]

    def _frames(self) -> memoryview:
        """Frame the first message, behind any news of addresses. The journal takes it as written."""
        endpoint, news, (outgoing, posted) = self._endpoint, b"", self.queue[0]
        if not self._masks:
            news, self._told = endpoint.address_frames(self._told)
        data = memoryview(news + endpoint.codec.encode(outgoing.message))
        self._position, self._latest = self._position + 1, outgoing
        waited = round((time.monotonic() - posted) * endpoint.clock.pace.speed * SECOND)
        endpoint.log(Wrote(self._stream, self._position, outgoing.number, waited))
        return data

    async def _write(self, writer: asyncio.StreamWriter, data: memoryview) -> None:
        try:
            for at in range(0, len(data), _CHUNK_BYTES):
                writer.write(data[at : at + _CHUNK_BYTES])
                async with asyncio.timeout(self._endpoint.limits.stall):
                    await writer.drain()
        except OSError as error:
            self._hang_up(writer, error)
        self._used = time.monotonic()

    async def _watch(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Close the connection when the peer does, or before the peer would find it idle."""
        idle, failure = self._endpoint.limits.idle / 2, None
        while self.queue or time.monotonic() < self._used + idle:
            try:
                async with asyncio.timeout(
                    idle if self.queue else self._used + idle - time.monotonic()
                ) as nap:
                    await reader.read(1)
            except OSError as error:
                if nap.expired():
                    continue
                failure = error
            break
        self._hang_up(writer, failure)

    def _hang_up(self, writer: asyncio.StreamWriter, error: OSError | None) -> None:
        if self._writer is not writer:
            return
        self._writer = None
        writer.transport.abort()
        if isinstance(error, TimeoutError) and self._latest:
            self._refuse(Refusal("stalled", "it takes nothing of what is sent to it"))
            self._sender.unreachable(self._latest)

    def _refuse(self, refusal: Refusal) -> None:
        self._endpoint.refuse(f"agent {self._peer}", refusal)
