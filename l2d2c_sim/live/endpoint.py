"""What an agent's incoming and outgoing connections share: its identity, its address book and its counts."""

import asyncio
import secrets
import socket
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.wire import PREFIX_BYTES, frame
from l2d2c_sim.live.addresses import Address
from l2d2c_sim.live.clock import Clock
from l2d2c_sim.live.codec import Codec
from l2d2c_sim.live.handshake import (
    MAX_HELLO_BYTES,
    WIRE_VERSION,
    Addresses,
    Hello,
    check_terms,
    read_hello,
    terms_of,
)
from l2d2c_sim.live.journal import Entry, JournalWriter, Located, Read, Refused, Wrote
from l2d2c_sim.live.limits import Limits, Refusal
from l2d2c_sim.live.tls import Tls, certifies
from l2d2c_sim.plan.plan import Plan

_ADDRESSES_PER_FRAME = 500
_MAX_COMPLAINTS = 1000


class Outgoing(NamedTuple):
    """One message on its way to one receiver."""

    number: int
    sent: int
    message: Message
    receiver: int
    size: int


@dataclass(frozen=True)
class Setup:
    """Who an agent is on the network."""

    agent: int
    incarnation: int
    listener: socket.socket
    address: Address  # as peers reach it
    peers: Mapping[int, Address]
    limits: Limits
    tls: Tls | None = None
    loopback_only: bool = True
    fixed_addresses: bool = False  # every agent has been given them all


class Endpoint:
    """One agent's end of all its connections."""

    def __init__(self, plan: Plan, setup: Setup, clock: Clock, journal: JournalWriter, codec: Codec) -> None:
        self.setup, self.limits, self.clock, self.codec = setup, setup.limits, clock, codec
        self.addresses = dict(setup.peers)
        self._refusals: Counter[str] = Counter()
        self.activity = 0  # grows with whatever is read or written
        self._journal, self._terms, self._agents = journal, terms_of(plan), plan.scenario.hosts
        # For each agent that has been located: its incarnation, and when that was news. The latest is last.
        self._located: dict[int, tuple[int, int]] = {}
        self._news = 0
        self._complaints: set[tuple[str, str]] = set()

    def log(self, entry: Entry) -> None:
        self.activity += 1
        self._journal.write(self.clock.now(), [entry])

    def refuse(self, who: str, refusal: Refusal) -> None:
        """Count it, and tell the user the first time."""
        self._refusals[refusal.reason] += 1
        if (who, refusal.reason) not in self._complaints and len(self._complaints) < _MAX_COMPLAINTS:
            self._complaints.add((who, refusal.reason))
            print(f"agent {self.setup.agent} refused {who}: {refusal}.", file=sys.stderr, flush=True)
            self.write_refusals()

    def write_refusals(self) -> None:
        """They go to the journal as counts, so that a flood of them cannot fill the disk."""
        if self._refusals:
            self._journal.write(self.clock.now(), [Refused(dict(self._refusals))])
            self._refusals.clear()

    def greeting(self, masks: bool, callee: int | None = None) -> tuple[int, bytes]:
        """Give the name of a new stream, and its first frame."""
        setup, stream = self.setup, secrets.randbits(63)
        self.log(Wrote(stream, 0, None))
        who = setup.agent, setup.incarnation, setup.address
        return stream, frame(Hello(WIRE_VERSION, *who, masks, stream, self._terms, callee))

    def accept_greeting(self, body: bytes, writer: asyncio.StreamWriter, callee: int | None = None) -> Hello:
        hello = read_hello(body)
        check_terms(hello, self._terms)
        is_peer = 0 <= hello.agent < self._agents and hello.agent != self.setup.agent
        if not is_peer or callee not in (None, hello.agent):
            raise Refusal("identity", f"it says that it is agent {hello.agent}")
        if hello.callee not in (None, self.setup.agent):
            raise Refusal("identity", f"it takes us for agent {hello.callee}")
        if self.setup.tls and not certifies(writer.get_extra_info("peercert"), hello.agent):
            raise Refusal("identity", f"its certificate is not that of agent {hello.agent}")
        if not (hello.address.is_callable and 0 <= hello.incarnation < 2**63):
            raise Refusal("range", "its greeting is out of range")
        self.log(Read(hello.stream, 0, PREFIX_BYTES + len(body)))
        self.locate(hello.agent, hello.address, hello.incarnation, first_hand=True)
        return hello

    def locate(self, agent: int, address: Address, incarnation: int, first_hand: bool) -> None:
        """An agent's own word always holds. Another's holds for a later incarnation than the one known."""
        known = self._located.get(agent, (-1, 0))[0]
        is_same = known == incarnation and self.addresses.get(agent) == address
        if self.setup.fixed_addresses or agent == self.setup.agent or is_same:
            return
        if self.setup.loopback_only and not address.is_loopback:
            self.refuse(f"agent {agent}", Refusal("address", f"{address} is not loopback, and TLS is off"))
        elif first_hand or incarnation > known:
            self._news += 1
            self._located.pop(agent, None)
            self._located[agent] = incarnation, self._news
            self.addresses[agent] = address
            self.log(Located(agent, *address, incarnation))

    def address_frames(self, told: int) -> tuple[bytes, int]:
        """What is news to a connection that has been told this much, and how much it has been told then."""
        rows = []
        for agent, (incarnation, news) in reversed(self._located.items()):
            if news <= told:
                break
            rows.append((agent, self.addresses[agent], incarnation))
        parts = (rows[at : at + _ADDRESSES_PER_FRAME] for at in range(0, len(rows), _ADDRESSES_PER_FRAME))
        return b"".join(frame(Addresses(tuple(part))) for part in parts), self._news

    async def read_frame(self, reader: asyncio.StreamReader, limit: int = MAX_HELLO_BYTES) -> bytes | None:
        """A frame's body, or None if the peer has closed the connection between frames."""
        prefix = await self._read(reader, PREFIX_BYTES)
        if not prefix:
            return None
        if len(prefix) == PREFIX_BYTES:
            length = int.from_bytes(prefix, "big")
            if length > limit:
                raise Refusal("oversized", f"its frame claims {length:,} bytes, and the limit is {limit:,}")
            if len(body := await self._read(reader, length)) == length:
                return body
        raise Refusal("truncated", "it closed the connection within a frame")

    async def _read(self, reader: asyncio.StreamReader, count: int) -> bytes:
        """Fewer at the stream's end. A slow link may take any time, as long as bytes keep coming."""
        data = bytearray()
        while len(data) < count:
            async with asyncio.timeout(self.limits.idle):
                try:
                    part = await reader.read(count - len(data))
                except ConnectionError:
                    break
            if not part:
                break
            data += part
            self.activity += 1
        return bytes(data)
