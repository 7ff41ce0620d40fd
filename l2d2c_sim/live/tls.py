"""Mutual TLS. A certificate names its agent, so that no peer can speak as another."""

import ssl
from pathlib import Path
from typing import Any, NamedTuple

from l2d2c_sim.core.errors import BadInput


class Tls(NamedTuple):
    """The contexts for calling and for being called."""

    client: ssl.SSLContext
    server: ssl.SSLContext


def certified_name(agent: int) -> str:
    return f"agent-{agent}"


def certifies(certificate: dict[str, Any] | None, agent: int) -> bool:
    return ("DNS", certified_name(agent)) in (certificate or {}).get("subjectAltName", ())


def load_tls(agent: int, cert: Path, key: Path, ca: Path) -> Tls:
    for flag, path in ("--cert", cert), ("--key", key), ("--ca", ca):
        if not path.is_file():
            raise BadInput(f"{flag} {path}: no such file.")
    tls = Tls(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    tls.client.hostname_checks_common_name = False
    tls.server.num_tickets = 0
    for context in tls:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(ca)
        except OSError:
            raise BadInput(f"--ca {ca}: this is not a readable certificate in PEM form.") from None
        try:
            context.load_cert_chain(cert, key, password="")
        except OSError:
            problem = "give a PEM certificate and its own PEM key, readable and without a passphrase."
            raise BadInput(f"--cert {cert} --key {key}: {problem}") from None
    try:
        _greet_self(tls, agent)
    except ssl.SSLError as error:
        reason = getattr(error, "verify_message", error.reason).rstrip(".")
        needed = f"It must be signed by {ca}, with subjectAltName DNS:{certified_name(agent)}."
        raise BadInput(f"--cert {cert}: peers would refuse this certificate ({reason}). {needed}") from None
    return tls


def _greet_self(tls: Tls, agent: int) -> None:
    """A handshake in memory finds now what every peer would find later."""
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = tls.client.wrap_bio(back, there, server_hostname=certified_name(agent))
    server = tls.server.wrap_bio(there, back, server_side=True)
    for side in (client, server) * 3:
        try:
            side.do_handshake()
        except ssl.SSLWantReadError:
            continue
