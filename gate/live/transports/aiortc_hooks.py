"""Every private name of aiortc and aioice that the gate touches. pyproject.toml pins both to what was tested.

aiortc's own receive buffer turns one lost packet into a stall of a quarter of a second, and holds back the
end of each reply. A gate that listened behind it would blame the agent for both. So RTP is taken straight
from the socket, which also spares each packet a queue and a task switch.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, cast

import pylibsrtp
from aioice import ice as aioice
from aiortc import RTCDtlsTransport, RTCIceServer, RTCRtpTransceiver
from aiortc.rtcicetransport import connection_kwargs
from aiortc.rtcrtpreceiver import StreamStatistics
from aiortc.rtp import RtpPacket, is_rtcp

from gate.live.transports.arrival import arrival_s

_OPUS_CLOCK_HZ = 48_000
_GATHER_S = 5.0
# Once one server has given a candidate, the others get this much longer. Where UDP is blocked, they never answer.
_STRAGGLER_S = 0.3


def host_addresses() -> list[str]:
    """Return this machine's addresses, apart from loopback."""
    return aioice.get_host_addresses(use_ipv4=True, use_ipv6=True)


class Sockets:
    """The sockets under one peer connection. Make it before candidates are gathered.

    aioice would bind every address but 127.0.0.1, and ask only the first STUN and the first TURN server.
    This binds `addresses`, and asks all of `servers`.
    """

    def __init__(
        self,
        dtls: RTCDtlsTransport,
        addresses: Sequence[str],
        servers: Sequence[RTCIceServer],
        on_packet: Callable[[RtpPacket, float], None],
    ) -> None:
        self.arrived_s = time.perf_counter()  # when the datagram that aiortc is handling arrived
        self._dtls = cast(Any, dtls)
        self._connection: Any = self._dtls.transport._connection
        self._on_packet = on_packet
        self._stamp_s = self.arrived_s
        self._bind = self._connection.get_component_candidates

        async def gather(**_: object) -> list[Any]:
            return [*await self._bind_hosts(addresses), *await self._ask_servers(servers)]

        async def handle_rtp(data: bytes, arrival_time_ms: int) -> None:
            self._take_rtp(data, self.arrived_s)  # it came before the handshake had given us the keys

        self._connection.get_component_candidates = gather
        self._dtls._handle_rtp_data = handle_rtp
        self._stamp_queue()

    async def add_addresses(self, addresses: Sequence[str]) -> None:
        """Bind more addresses. They are paired with the remote candidates that are added from now on."""
        self._connection._local_candidates += await self._bind_hosts(addresses)

    def send_rtp(self, transceiver: RTCRtpTransceiver, packet: RtpPacket) -> None:
        """Send a packet that we numbered ourselves, so that what the shaper drops shows as a loss."""
        dtls, pair = self._dtls, self._connection._nominated.get(1)
        if pair and dtls.state == "connected":
            packet.ssrc, packet.extensions.mid = transceiver.sender._ssrc, transceiver.mid
            data = dtls._tx_srtp.protect(packet.serialize(dtls._rtp_header_extensions_map))
            pair.protocol.transport.sendto(data, pair.remote_addr)

    async def _bind_hosts(self, addresses: Sequence[str]) -> list[Any]:
        known = len(self._connection._protocols)
        candidates: list[Any] = await self._bind(component=1, addresses=list(addresses))
        for protocol in self._connection._protocols[known:]:
            self._watch(protocol)
        return candidates

    async def _ask_servers(self, servers: Sequence[RTCIceServer]) -> list[Any]:
        hosts = [host for host in self._connection._protocols if ":" not in host.local_candidate.host]
        reflexive, relayed = [], []
        for server in servers:
            settings = connection_kwargs([server])
            if stun := settings.pop("stun_server", None):
                reflexive += [asyncio.create_task(aioice.server_reflexive_candidate(h, stun)) for h in hosts]
            elif settings:
                allocation = aioice.relayed_candidate(
                    component=1,
                    hide_related_address=False,
                    protocol_factory=lambda: aioice.StunProtocol(self._connection),
                    **settings,
                )
                relayed.append(asyncio.create_task(allocation))
        tasks: list[asyncio.Task[Any]] = [*reflexive, *relayed]
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_S):
                    if not await _any_succeeds(relayed):
                        await _any_succeeds(reflexive)
            if tasks:
                await asyncio.wait(tasks, timeout=_STRAGGLER_S)
        finally:
            found = [task.result() for task in tasks if _succeeded(task)]
            for task in tasks:
                task.cancel()
            for relay in filter(None, (protocol for _, protocol in found)):
                self._connection._protocols.append(relay)  # so that closing gives the allocation back
                self._watch(relay)
        return [candidate for candidate, _ in found]

    def _watch(self, protocol: Any) -> None:
        receive, socket, dtls = (
            protocol.datagram_received,
            protocol.transport.get_extra_info("socket"),
            self._dtls,
        )

        def received(data: bytes, address: Any) -> None:
            self._stamp_s = arrival_s(socket)
            if dtls._rx_srtp is None or not data or not 127 < data[0] < 192 or is_rtcp(data):
                receive(data, address)
                return
            try:
                data = dtls._rx_srtp.unprotect(data)  # which proves who sent it
            except (pylibsrtp.Error, ValueError):
                return
            self._take_rtp(data, self._stamp_s)

        protocol.datagram_received = received

    def _take_rtp(self, data: bytes, at_s: float) -> None:
        try:
            packet = RtpPacket.parse(data)
        except ValueError:
            return
        self._on_packet(packet, at_s)
        if receiver := self._dtls._rtp_router.route_rtp(packet):
            streams = receiver._RTCRtpReceiver__remote_streams  # aiortc makes its receiver reports from these
            if packet.ssrc not in streams:
                streams[packet.ssrc] = StreamStatistics(_OPUS_CLOCK_HZ)
            streams[packet.ssrc].add(packet)

    def _stamp_queue(self) -> None:
        """Keep the stamps of all other datagrams in a queue beside aioice's own."""
        ice, stamps = self._dtls.transport, deque[float]()
        enqueue, dequeue = self._connection.data_received, ice._recv

        def data_received(data: bytes, component: int) -> None:
            stamps.append(self._stamp_s)
            enqueue(data, component)

        async def recv() -> bytes:
            data: bytes = await dequeue()
            self.arrived_s = stamps.popleft() if stamps else time.perf_counter()
            return data

        self._connection.data_received, ice._recv = data_received, recv


def _succeeded(task: asyncio.Task[Any]) -> bool:
    return task.done() and not task.cancelled() and task.exception() is None


async def _any_succeeds(tasks: Sequence[asyncio.Task[Any]]) -> bool:
    while not any(map(_succeeded, tasks)) and (pending := [task for task in tasks if not task.done()]):
        await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
    return any(map(_succeeded, tasks))
