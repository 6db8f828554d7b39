"""Finds the servers behind a SIP address, by SRV records and then by name (RFC 3263)."""

import asyncio
import contextlib
import ipaddress
import socket
from typing import Any, NamedTuple

from sipmessage import URI

from gate.model.wire import Unreachable

_SERVICES = {"udp": "_sip._udp", "tcp": "_sip._tcp", "tls": "_sips._tcp"}
_PORTS = {"udp": 5060, "tcp": 5060, "tls": 5061}
_SRV_S = 3.0
_MOST_SERVERS = 4


class Server(NamedTuple):
    """One place to try."""

    transport: str
    address: str  # an IP address
    port: int


async def find_servers(uri: URI, transport: str | None) -> list[Server]:
    """Return the servers in the order in which to try them. Raise Unreachable if there is none."""
    host, transports = uri.host.strip("[]"), [transport] if transport else list(_SERVICES)
    named: list[tuple[str, str, int]] = []
    if uri.port is None and "." in host and not _is_address(host):
        for found in await asyncio.gather(*(_srv(one, host) for one in transports)):
            named += found[: _MOST_SERVERS // 2 if transport is None else None]
    servers = []
    for kind, name, port in named or [(transports[0], host, uri.port or _PORTS[transports[0]])]:
        with contextlib.suppress(OSError, UnicodeError):
            infos = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_DGRAM)
            # IPv4 first, since few SIP servers take audio over IPv6.
            servers += [
                Server(kind, str(info[4][0]), port) for info in sorted(infos, key=lambda info: info[0])[:2]
            ]
    if not servers:
        raise Unreachable(f"the name {host} does not resolve")
    return list(dict.fromkeys(servers))[:_MOST_SERVERS]


def _is_address(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


async def _srv(transport: str, host: str) -> list[tuple[str, str, int]]:
    import dns.asyncresolver
    import dns.exception

    try:
        answer = await dns.asyncresolver.resolve(f"{_SERVICES[transport]}.{host}", "SRV", lifetime=_SRV_S)
    except dns.exception.DNSException:
        return []
    # By priority, and then drawn by weight.
    records: list[Any] = answer.rrset.processing_order() if answer.rrset else []
    return [
        (transport, record.target.to_text(omit_final_dot=True), record.port)
        for record in records
        if record.port
    ]
