"""WebRTC through aiortc: Opus over RTP both ways, and the protocol's messages on a data channel."""

import asyncio
import contextlib
import ipaddress
import re
import time
from collections.abc import Sequence
from urllib.parse import urlsplit

from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCDataChannel,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.exceptions import InternalError, InvalidAccessError, InvalidStateError, OperationError
from aiortc.rtp import RtpPacket

from gate.config.scenario import IceServer
from gate.events import Closed
from gate.live.transports.aiortc_hooks import RtpTap, loopback_candidates
from gate.live.transports.base import Flood, Incoming, Listener, Transport
from gate.live.transports.http import DIAL_S, Http
from gate.model import ceilings
from gate.model.wire import Message, Packet, Unreachable
from gate.protocols import Address, Protocol

_CLOSE_S = 1.0
_FLUSH_S = 0.05
_MOST_EARLY = 10_000


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def only_loopback(sdp: str) -> str:
    """Without its other candidates, so that no check goes to, or is looked up for, another host."""
    lines = sdp.splitlines()
    kept = [line for line in lines if not line.startswith("a=candidate:") or is_loopback(line.split()[4])]
    if not any(line.startswith("a=candidate:") for line in kept):
        # The agent's own checks will then show where it is, if we go on waiting for them.
        kept = [line for line in kept if line != "a=end-of-candidates"]
    return "".join(f"{line}\r\n" for line in kept)


class WebRtc(Transport):
    def __init__(self, ice_servers: Sequence[IceServer]) -> None:
        self._servers = [
            RTCIceServer(server.url, server.username, server.credential) for server in ice_servers
        ]
        self._peer: RTCPeerConnection | None = None
        self._channel: RTCDataChannel | None = None
        self._tap: RtpTap | None = None
        self._opus_type = -1
        self._listener: Listener | None = None
        self._early: list[tuple[Incoming, float]] = []
        self._packets: asyncio.Queue[Packet] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None

    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None:
        # An empty list, since None would mean a public STUN server.
        peer = self._peer = RTCPeerConnection(
            RTCConfiguration(self._servers, bundlePolicy=RTCBundlePolicy.MAX_BUNDLE)
        )
        transceiver = peer.addTransceiver("audio")
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        transceiver.setCodecPreferences([codec for codec in codecs if codec.mimeType == "audio/opus"])
        channel = self._channel = peer.createDataChannel(protocol.data_channel or "data")
        settled = asyncio.Event()
        channel.on("open", settled.set)
        channel.on("message", self._hand_on)

        def on_state() -> None:
            if peer.connectionState in ("closed", "failed"):
                settled.set()
                broke = peer.connectionState == "failed"
                self._hand_on(
                    Closed(1006, "the peer connection failed") if broke else Closed(), time.monotonic()
                )

        peer.on("connectionstatechange", on_state)
        local = is_loopback(urlsplit(address.url).hostname) and not self._servers
        with loopback_candidates() if local else contextlib.nullcontext():
            await peer.setLocalDescription(await peer.createOffer())
        self._tap = RtpTap(transceiver, self._packet)
        await self._accept(
            peer, await protocol.negotiate(address, peer.localDescription.sdp, http.post), local
        )
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(settled.wait(), DIAL_S)
        if peer.connectionState != "connected":
            raise Unreachable(
                "the agent answered, but no WebRTC path to it opened. Behind NAT, name a STUN or TURN server "
                "in `agent.ice_servers`"
            )
        if channel.readyState != "open":
            raise Unreachable(f"the agent did not open the data channel {channel.label!r}")

    async def _accept(self, peer: RTCPeerConnection, answer: str, local: bool) -> None:
        if not (opus := re.search(r"(?im)^a=rtpmap:(\d{1,3}) opus/48000", answer)):
            raise Unreachable("the agent's answer to the WebRTC offer is not SDP with Opus audio")
        self._opus_type = int(opus[1])
        try:
            await peer.setRemoteDescription(
                RTCSessionDescription(only_loopback(answer) if local else answer, "answer")
            )
        except (
            ValueError,
            LookupError,
            AssertionError,
            InternalError,
            InvalidAccessError,
            InvalidStateError,
            OperationError,
        ) as error:
            raise Unreachable(f"the agent's SDP answer cannot be used ({error})") from None

    def _packet(self, packet: RtpPacket) -> None:
        if packet.payload_type == self._opus_type:
            self._hand_on(Packet(packet.ssrc, packet.sequence_number, packet.timestamp, packet.payload))

    def _hand_on(self, incoming: Incoming, at_s: float | None = None) -> None:
        at_s = at_s or (self._tap.arrived_s if self._tap else time.monotonic())
        if self._listener:
            self._listener(incoming, at_s)
        elif len(self._early) < _MOST_EARLY:
            self._early.append((incoming, at_s))

    def listen(self, listener: Listener) -> None:
        self._listener = listener
        for early in self._early:
            listener(*early)
        self._sender = asyncio.create_task(self._send_packets())

    def send(self, message: Message | Packet) -> None:
        if isinstance(message, Packet):
            self._packets.put_nowait(message)
        elif self._channel and self._channel.readyState == "open":
            if self._channel.bufferedAmount > ceilings.MESSAGE_BYTES:
                self._hand_on(Flood("it stopped reading the data channel"), time.monotonic())
            else:
                self._channel.send(message)

    async def _send_packets(self) -> None:
        assert self._tap
        while True:
            packet = await self._packets.get()
            with contextlib.suppress(ConnectionError):  # the state change reports the close
                await self._tap.send(self._opus_type, packet.sequence, packet.timestamp, packet.payload)

    async def close(self) -> None:
        self._listener = None
        if self._sender:
            await asyncio.sleep(_FLUSH_S)
            self._sender.cancel()
        if self._peer:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._peer.close(), _CLOSE_S)
