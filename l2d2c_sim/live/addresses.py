"""Where agents listen: addresses as users write them, the peers file, and the listening socket."""

import errno
import re
import socket
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import read_text
from l2d2c_sim.formats.listing import Unreadable
from l2d2c_sim.formats.rows import split_rows

MAX_PEERS_BYTES = 8_000_000
BACKLOG = 1024

_NAME = re.compile(r"(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*\.?", re.ASCII)
_ID = re.compile(r"(?:agent[-_ ]?)?(\d{1,9})(?:\.0+)?:?", re.IGNORECASE | re.ASCII)


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        """Other names are not looked up, because what they stand for can change."""
        return self.host == "localhost" or (_is_ip(self.host) and ip_address(self.host).is_loopback)

    @property
    def is_wildcard(self) -> bool:
        return _is_ip(self.host) and ip_address(self.host).is_unspecified

    @property
    def is_valid(self) -> bool:
        return 0 <= self.port < 2**16 and (_is_ip(self.host) or bool(_NAME.fullmatch(self.host)))

    @property
    def is_callable(self) -> bool:
        return self.is_valid and self.port > 0 and not self.is_wildcard


def _is_ip(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return len(host) < 64


def parse_address(text: str, place: str) -> Address:
    host, _, port = text.strip().lower().rpartition(":")
    is_number = port.isdecimal() and len(port) <= 5
    address = Address(host.strip("[]"), int(port) if is_number else -1)
    if not address.is_valid or (":" in host and not host.startswith("[")):
        raise BadInput(f"{place}: write HOST:PORT, such as 10.0.0.5:7400 or [::1]:7400, not '{text[:80]}'.")
    return address


def read_peers(path: Path, agents: int) -> dict[int, Address]:
    """A row is an id and HOST:PORT, or an id, a host and a port. Titles and a header may stand above."""
    text = read_text(path, MAX_PEERS_BYTES)
    if all(not line.strip() or line.lstrip().startswith("#") for line in text.split("\n")):
        return {}
    try:
        rows = split_rows(text).rows
    except Unreadable as error:
        raise BadInput(f"{path}: {error}") from None
    peers: dict[int, Address] = {}
    for row in rows:
        place, cells = f"{path}, line {row.line}", [cell for cell in row.cells if cell] or [""]
        named = _ID.fullmatch(cells[0])
        if not named and not peers and row is not rows[-1] and not re.search(r":\d+$", row.text):
            continue
        if not named or len(cells) not in (2, 3):
            raise BadInput(f"{place}: write an agent's id and its address, such as '0 10.0.0.5:7400'.")
        agent, address = int(named[1]), parse_address(":".join(cells[1:]), place)
        if agent >= agents:
            raise BadInput(f"{place}: there is no agent {agent}. The scenario has 0 to {agents - 1}.")
        if not address.is_callable:
            raise BadInput(f"{place}: nobody can connect to {address}. Write the peer's own host and port.")
        if peers.setdefault(agent, address) != address:
            raise BadInput(f"{place}: agent {agent} is already at {peers[agent]}. Give it one address.")
    return peers


def listen_on(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        problem = {
            errno.EADDRINUSE: "the port is in use. Stop what listens there, or choose another port",
            errno.EADDRNOTAVAIL: "this machine has no such address. Behind NAT, give that one to --advertise",
        }.get(error.errno or 0, error.strerror)
        raise BadInput(f"--listen {address}: {problem}.") from None
    listener.setblocking(False)
    return listener
