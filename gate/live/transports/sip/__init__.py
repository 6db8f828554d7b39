"""The sockets and timers around a `Phone`: it dials, carries the call and hangs up."""

import asyncio
import contextlib
import ipaddress
import ssl
import time
from collections import deque
from math import inf

from gate.live.transports.base import Incoming, Listener, Transport
from gate.live.transports.http import DIAL_S, Http
from gate.live.transports.sip.lookup import Server, find_servers
from gate.live.transports.sip.sockets import StreamLink, Udp, UdpLink, own_address, rtp_socket
from gate.live.transports.tls import client_context
from gate.model.wire import Message, Packet, Unreachable
from gate.protocols import Address, Protocol
from gate.protocols.sip import Sip
from gate.protocols.sip.caller import Caller
from gate.protocols.sip.dial import Dial
from gate.protocols.sip.negotiation import Endpoint
from gate.protocols.sip.outbox import Hop
from gate.protocols.sip.phone import Phone

_NEXT_SERVER_S = 4.0  # how long a server may stay silent when there is another to try
_HANG_UP_S = 4.0  # time for a BYE to be sent four times
_POLL_S = 0.002
_MOST_EARLY = 1000
# RFC 3261 asks for TCP above 1,300 bytes. An INVITE with credentials leaves about this much for extra headers.
_UDP_HEADER_CHARS = 300


class SipTransport(Transport):
    """Places a SIP call. The call's time 0 is the first response to its INVITE."""

    def __init__(self, ca_file: str | None, stamp_header: str) -> None:
        self._ca_file, self._stamp_header = ca_file, stamp_header
        self._phone: Phone | None = None
        self._link: UdpLink | StreamLink | None = None
        self._rtp: Udp | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._listener: Listener | None = None
        self._early: deque[tuple[Incoming, float]] = deque(maxlen=_MOST_EARLY)

    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None:
        """Send the INVITE to each of the address's servers in turn, until one responds."""
        assert isinstance(protocol, Sip)
        self._protocol = protocol
        dial = Dial.of(address.url, address.headers, protocol.options)
        servers = await find_servers(dial.next_hop, dial.transport)
        if dial.transport is None and sum(len(n + v) for n, v in dial.headers.items()) > _UDP_HEADER_CHARS:
            servers = [*(s._replace(transport="tcp") for s in servers[:1] if s.transport == "udp"), *servers]
        problems = []
        for server in servers:
            wait_s = DIAL_S if server is servers[-1] else _NEXT_SERVER_S
            try:
                async with asyncio.timeout(wait_s):
                    return await self._try(server, dial, protocol)
            except OSError as error:
                garbled = any(not getattr(signal, "sent", True) for signal, _ in self._early)
                problems.append(_explained(error, server, dial, wait_s, garbled=garbled))
                self._close_sockets()
        raise Unreachable(problems[0] + (f" ({len(servers)} servers were tried)" if problems[1:] else ""))

    async def _try(self, server: Server, dial: Dial, protocol: Sip) -> None:
        self._early.clear()
        own = own_address(server)
        # Audio may come by another way than the signalling, except from a server on this machine.
        local = ipaddress.ip_address(own).is_loopback and dial.options.address in ("", own)
        host = own if local else "::" if ":" in own else "0.0.0.0"
        tls = client_context(self._ca_file) if server.transport == "tls" else None
        name = dial.next_hop.host.strip("[]")
        link = UdpLink(self._on_sip) if server.transport == "udp" else StreamLink(self._on_sip, tls, name)
        await link.connect(server, host)
        self._link, rtp = link, Udp(self._on_rtp)
        await rtp.open(rtp_socket(host, dial.options.rtp_ports))
        caller = Caller(
            dial, server.transport, (dial.options.address or own, link.port), rtp.port, self._stamp_header
        )
        self._rtp, self._phone = rtp, Phone(caller, protocol.sender)
        caller.invite(time.perf_counter() * 1000)
        self._flush()
        while not caller.status:
            if link.error:
                raise link.error
            await asyncio.sleep(_POLL_S)

    def listen(self, listener: Listener) -> None:
        """Start handing on what comes."""
        self._listener = listener
        while self._early:
            listener(*self._early.popleft())

    def send(self, message: Message | Packet) -> None:
        """Send an RTP packet, if the call has somewhere to send it."""
        assert isinstance(message, Packet)
        if self._phone and self._rtp and (datagram := self._phone.wrap(message)):
            self._rtp.send(*datagram)

    def failure(self, *, waited: bool) -> str | None:
        """Say why the call cannot be judged, if it cannot."""
        assert self._phone
        caller = self._phone.caller
        if (
            isinstance(self._link, StreamLink)
            and self._link.error
            and not (caller.answered or caller.failure)
        ):
            return f"the SIP server closed the connection after {caller.status}. Its own log should say why"
        return self._phone.failure(waited=waited)

    async def close(self) -> None:
        """Hang up, and wait a little for the far end to agree."""
        if self._phone:
            caller = self._phone.caller
            caller.hang_up(time.perf_counter() * 1000)
            self._flush()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HANG_UP_S):
                    while not caller.over:
                        await asyncio.sleep(_POLL_S)
            self._protocol.left_open = bool(caller.status) and not caller.over
        self._close_sockets()

    def _close_sockets(self) -> None:
        for one in (self._link, self._rtp):
            if one:
                one.close()
        if self._timer:
            self._timer.cancel()
        self._phone = self._link = self._rtp = None

    def _on_sip(self, at_ms: float, data: bytes, source: Hop) -> None:
        if self._phone:
            self._phone.receive_sip(at_ms, data, source)
            self._flush()

    def _on_rtp(self, at_ms: float, data: bytes, source: Endpoint) -> None:
        if self._phone:
            self._phone.receive_rtp(at_ms, data, source)
            self._hand_on(self._phone, at_ms)

    def _flush(self) -> None:
        """Send the signalling that is due, and set the timer for its next retransmission."""
        assert self._phone and self._link
        now_ms, outbox = time.perf_counter() * 1000, self._phone.caller.outbox
        for data, hop in outbox.due(now_ms):
            self._link.post(data, hop)
        self._hand_on(self._phone, now_ms)
        if self._timer:
            self._timer.cancel()
        if outbox.wake_ms < inf:
            self._timer = asyncio.get_running_loop().call_later((outbox.wake_ms - now_ms) / 1000, self._flush)

    def _hand_on(self, phone: Phone, now_ms: float) -> None:
        for at_ms, incoming in phone.incoming(now_ms):
            if self._listener:
                self._listener(incoming, at_ms / 1000)
            else:
                self._early.append((incoming, at_ms / 1000))


def _explained(error: OSError, server: Server, dial: Dial, wait_s: float, *, garbled: bool) -> str:
    place = f"{dial.next_hop.host}:{server.port} over {server.transport.upper()}"
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = getattr(error, "verify_message", None) or "it did not verify"
        return f"the certificate of {place} is not trusted ({cause}). For a private CA, set `agent.ca_file`"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake with {place} failed. Does it serve TLS on that port?"
    if isinstance(error, ConnectionRefusedError):
        return f"the connection to {place} was refused. Is the agent running, and on that transport?"
    if garbled:
        return f"{place} sent something, but no valid SIP response to the INVITE. Is that its SIP port?"
    if isinstance(error, TimeoutError):
        return (
            f"{place} gave no response to the INVITE within {wait_s:.0f} s. Check its port and `;transport=`, "
            "and that it admits this machine's address"
        )
    return f"the connection to {place} failed: {error.strerror or error}"
