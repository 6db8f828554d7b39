"""The sockets of a SIP call: UDP for RTP, and UDP, TCP or TLS for its signalling."""

import asyncio
import contextlib
import socket
import ssl
import sys
import time
from collections.abc import Callable
from typing import Any

from gate.live.transports.arrival import arrival_s
from gate.live.transports.sip.lookup import Server
from gate.model.wire import Unreachable
from gate.protocols.sip.messages import take_message
from gate.protocols.sip.negotiation import Endpoint
from gate.protocols.sip.outbox import Hop

_IP_RECVERR = 11
_EVEN_PORT_TRIES = 50


def own_address(server: Server) -> str:
    """Return the address of ours from which a server is reached. Connecting a UDP socket sends nothing."""
    with socket.socket(_family(server.address), socket.SOCK_DGRAM) as probe:
        probe.connect((server.address, server.port))
        return str(probe.getsockname()[0])


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def rtp_socket(host: str, ports: range | None) -> socket.socket:
    """Bind the first free port of those given, or else any even port, as RTP asks."""
    for port in ports or [0] * _EVEN_PORT_TRIES:
        bound = socket.socket(_family(host), socket.SOCK_DGRAM)
        with contextlib.suppress(OSError):
            bound.bind((host, port))
            if port or bound.getsockname()[1] % 2 == 0:
                return bound
        bound.close()
    raise Unreachable("no UDP port for the audio is free. Give others in `agent.options.rtp_ports`")


class Udp(asyncio.DatagramProtocol):
    """A UDP socket that takes datagrams from anywhere, each with the kernel's stamp."""

    def __init__(self, on_datagram: Callable[[float, bytes, Endpoint], None]) -> None:
        self.error: OSError | None = None  # the latest, such as a closed port at the far end
        self.port = 0
        self._on_datagram = on_datagram

    async def open(self, bound: socket.socket, *, report_errors: bool = False) -> None:
        """Start reading a bound socket."""
        self._socket, self.port = bound, bound.getsockname()[1]
        self._queues_errors = report_errors and sys.platform == "linux" and bound.family == socket.AF_INET
        if self._queues_errors:  # without this, Linux reports a closed port only on a connected socket
            bound.setsockopt(socket.IPPROTO_IP, _IP_RECVERR, 1)
        arrival_s(bound)  # the first request switches the stamps on
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, sock=bound)

    def send(self, data: bytes, to: Endpoint) -> None:
        """Send a datagram. A failure only sets `error`."""
        if (":" in to[0]) == (self._socket.family == socket.AF_INET6):
            self._transport.sendto(data, to)

    def close(self) -> None:
        """Close the socket."""
        self._transport.close()

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        """Hand a datagram on."""
        self._on_datagram(arrival_s(self._socket) * 1000, data, addr[:2])

    def error_received(self, exc: Exception) -> None:
        """Note an error, and empty the kernel's queue of them, which would keep the socket readable."""
        self.error = exc if isinstance(exc, OSError) else self.error
        with contextlib.suppress(OSError):
            while self._queues_errors:
                self._socket.recvmsg(1, 0, socket.MSG_ERRQUEUE)


class UdpLink(Udp):
    """Signalling over UDP."""

    async def connect(self, server: Server, host: str) -> None:
        """Bind a port on `host`."""
        self._server = server
        bound = socket.socket(_family(host), socket.SOCK_DGRAM)
        bound.bind((host, 0))
        await self.open(bound, report_errors=True)

    def post(self, data: bytes, hop: Hop) -> None:
        """Send a message."""
        self.send(data, hop or (self._server.address, self._server.port))


class StreamLink:
    """Signalling over TCP or TLS. A call outlives its connection, so a new one is opened for the BYE if need be."""

    def __init__(
        self, on_message: Callable[[float, bytes, Hop], None], tls: ssl.SSLContext | None, name: str
    ) -> None:
        """The server's certificate must be for `name`."""
        self.error: OSError | None = None  # why the connection was lost
        self.port = 0
        self._on_message = on_message
        self._tls, self._name = tls, name
        self._writer: asyncio.StreamWriter | None = None
        self._unsent: list[bytes] = []
        self._task: asyncio.Task[None] | None = None

    async def connect(self, server: Server, host: str) -> None:
        """Open the connection. Raise OSError if that fails."""
        self._server = server
        self._task = asyncio.create_task(self._serve(await self._open()))

    def post(self, data: bytes, hop: Hop) -> None:
        """Send a message. All go over the one connection, whatever their hop."""
        if self._writer:
            self._writer.write(data)
            return
        self._unsent.append(data)
        if self._task and self._task.done():
            self._task = asyncio.create_task(self._serve(None))

    def close(self) -> None:
        """Close the connection."""
        if self._task:
            self._task.cancel()
        if self._writer:
            self._writer.close()

    async def _open(self) -> asyncio.StreamReader:
        _, address, port = self._server
        name = self._name if self._tls else None
        reader, self._writer = await asyncio.open_connection(
            address, port, ssl=self._tls, server_hostname=name
        )
        self.port = self._writer.get_extra_info("sockname")[1]
        while self._unsent:
            self._writer.write(self._unsent.pop(0))
        return reader

    async def _serve(self, reader: asyncio.StreamReader | None) -> None:
        stream = bytearray()
        try:
            reader = reader or await self._open()
            while more := await reader.read(1 << 14):
                stream += more
                while message := take_message(stream):
                    self._on_message(time.perf_counter() * 1000, message, None)
                await asyncio.sleep(0)  # a flood must not starve the call's clock
            self.error = ConnectionResetError("the server closed it")
        except OSError as error:
            self.error = error
        if self._writer:
            self._writer.close()
            self._writer = None
