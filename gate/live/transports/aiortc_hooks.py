"""Every private name of aiortc and aioice that the gate touches. pyproject.toml pins both to what was tested.

aiortc's own receive buffer turns one lost packet into a stall of a quarter of a second, and holds back the
end of each reply. A gate that listened behind it would blame the agent for both, so RTP is taken ahead of it.
"""

import contextlib
import struct
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import aioice.ice
from aiortc import RTCRtpTransceiver
from aiortc.rtp import RtpPacket

_SIOCGSTAMPNS = 0x8907
_TIMESPEC = struct.Struct("@ll")


@contextlib.contextmanager
def loopback_candidates() -> Iterator[None]:
    """aioice gathers every address but 127.0.0.1, and has no setting for that."""
    before = aioice.ice.get_host_addresses
    aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: ["127.0.0.1"]
    try:
        yield
    finally:
        aioice.ice.get_host_addresses = before


def _arrival_s(socket: Any) -> float:
    """When the kernel got the datagram that was just read, which no stall of ours can change."""
    now_s = time.monotonic()
    if sys.platform == "linux" and socket is not None:
        import fcntl

        with contextlib.suppress(OSError):
            seconds, nanoseconds = _TIMESPEC.unpack(fcntl.ioctl(socket, _SIOCGSTAMPNS, bytes(_TIMESPEC.size)))
            age_s = time.time() - (seconds + nanoseconds / 1e9)
            # The stamp is wall-clock time, which can be stepped.
            return now_s - age_s if 0 <= age_s < 60 else now_s
    return now_s


class RtpTap:
    """Direct access to one audio transceiver's packets. Make it once candidates have been gathered."""

    def __init__(self, transceiver: RTCRtpTransceiver, on_packet: Callable[[RtpPacket], None]) -> None:
        self.arrived_s = time.monotonic()  # of the datagram that is being handled, RTP or not
        self._transceiver: Any = transceiver
        receiver: Any = self._transceiver.receiver
        self._stamp_datagrams(receiver.transport.transport)
        handle = receiver._handle_rtp_packet

        async def tap(packet: RtpPacket, arrival_time_ms: int) -> None:
            on_packet(packet)
            await handle(packet, arrival_time_ms=arrival_time_ms)  # it feeds the RTCP receiver reports

        receiver._handle_rtp_packet = tap
        # Nobody reads aiortc's track, so nothing need be decoded into it.
        receiver._RTCRtpReceiver__jitter_buffer.add = lambda packet, **_: (False, [])

    def _stamp_datagrams(self, ice: Any) -> None:
        """Stamps wait in a queue beside aioice's own queue of datagrams."""
        connection, stamps, latest = ice._connection, deque[float](), [time.monotonic()]

        def watch(protocol: Any) -> None:
            receive, socket = protocol.datagram_received, protocol.transport.get_extra_info("socket")

            def stamped(data: bytes, address: Any) -> None:
                latest[0] = _arrival_s(socket)
                receive(data, address)

            protocol.datagram_received = stamped

        for protocol in connection._protocols:
            watch(protocol)
        enqueue, dequeue = connection.data_received, ice._recv

        def data_received(data: bytes, component: int) -> None:
            stamps.append(latest[0])
            enqueue(data, component)

        async def recv() -> bytes:
            data: bytes = await dequeue()
            self.arrived_s = stamps.popleft() if stamps else time.monotonic()
            return data

        connection.data_received, ice._recv = data_received, recv

    async def send(self, payload_type: int, sequence: int, timestamp: int, payload: bytes) -> None:
        """Send a packet that we numbered ourselves, so that what the shaper drops shows as a loss."""
        sender = self._transceiver.sender
        packet = RtpPacket(payload_type, 0, sequence & 0xFFFF, timestamp & 0xFFFFFFFF, sender._ssrc, payload)
        packet.extensions.mid = self._transceiver.mid
        await sender.transport._send_rtp(packet.serialize(sender.transport._rtp_header_extensions_map))
