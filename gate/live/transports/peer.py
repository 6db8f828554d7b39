"""One WebRTC peer connection: finding a path to the other side, and Opus packets over it."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCDataChannel,
    RTCDtlsTransport,
    RTCIceCandidate,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCRtpTransceiver,
    RTCSessionDescription,
    exceptions,
)
from aiortc.rtcicetransport import parse_stun_turn_uri
from aiortc.rtp import RtpPacket
from aiortc.sdp import candidate_from_sdp

from gate.live.transports import aiortc_hooks
from gate.live.transports.http import DIAL_S
from gate.model.wire import Packet, Unreachable
from gate.protocols.base import IceServer
from gate.protocols.credentials import is_loopback

_CLOSE_S = 1.0
# An agent on this machine connects well within this. One in a container or behind a tunnel never does.
_LOOPBACK_ONLY_S = 1.0
_SDP_ERRORS = (
    ValueError,
    LookupError,
    AssertionError,
    AttributeError,
    exceptions.InternalError,
    exceptions.InvalidAccessError,
    exceptions.InvalidStateError,
    exceptions.OperationError,
)


class Peer:
    """A peer connection whose RTP passes by aiortc's buffers and codecs, in both directions.

    Where `url`, the signalling address, is on loopback and there are no `servers`, it tries loopback alone
    at first, so that a call to an agent on this machine sends nothing to any other.
    """

    def __init__(
        self, url: str, servers: Sequence[IceServer], on_packet: Callable[[Packet, float], None]
    ) -> None:
        # An empty list, since None would mean a public STUN server. `Sockets` asks the servers itself.
        self.connection = RTCPeerConnection(RTCConfiguration([], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
        self.on_lost: Callable[[bool], None] = lambda failed: None
        self._servers = list(_usable(servers))
        self._on_packet = on_packet
        self._local = is_loopback(urlsplit(url).hostname)
        self._loopback_only = self._local and not self._servers
        self._dtls: RTCDtlsTransport | None = None
        self._sockets: aiortc_hooks.Sockets | None = None
        self._held: list[RTCIceCandidate] = []  # remote candidates that are not being tried yet
        self._opus_types: list[int] = []
        self._changed = asyncio.Event()
        self.connection.on("connectionstatechange", self._state_changed)

    @property
    def arrived_s(self) -> float:
        """When the data channel message that is being handled arrived."""
        assert self._sockets
        return self._sockets.arrived_s

    def add_audio(self, direction: str = "sendrecv") -> RTCRtpTransceiver:
        """Add an Opus track to the next offer."""
        transceiver = self.connection.addTransceiver("audio", direction)
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        transceiver.setCodecPreferences([codec for codec in codecs if codec.mimeType == "audio/opus"])
        return transceiver

    async def offer(self) -> str:
        """Gather candidates, and return an offer that holds them."""
        self._take_sockets()
        await self.connection.setLocalDescription(await self.connection.createOffer())
        return self.connection.localDescription.sdp

    async def answer(self, offer: str) -> str:
        """Take the other side's offer, and return an answer that holds our candidates."""
        await self._take_description(offer, "offer")
        with _usable_sdp("offer"):
            await self.connection.setLocalDescription(await self.connection.createAnswer())
        return self.connection.localDescription.sdp

    async def accept(self, answer: str) -> None:
        """Take the answer to our offer."""
        await self._take_description(answer, "answer")

    async def add_candidate(self, text: str) -> None:
        """Take a remote candidate as SDP writes it. It may come before the description that it belongs to."""
        with contextlib.suppress(ValueError, LookupError, AssertionError):  # the others may still do
            self._held.append(candidate_from_sdp(text.partition("candidate:")[2]))
        await self._try_candidates()

    async def connected(self, channel: RTCDataChannel | None = None) -> None:
        """Wait until a path has opened, and `channel` on it. Raise Unreachable if that takes too long."""
        if channel:
            channel.on("open", self._changed.set)
        give_up_s = asyncio.get_running_loop().time() + DIAL_S
        while self.connection.connectionState not in ("closed", "failed"):
            up = self.connection.connectionState == "connected"
            if up and (channel is None or channel.readyState == "open"):
                return
            if asyncio.get_running_loop().time() > give_up_s:
                if up and channel:
                    raise Unreachable(f"the agent did not open the data channel {channel.label!r}")
                break
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), _LOOPBACK_ONLY_S)
            except TimeoutError:
                await self._leave_loopback()
        raise Unreachable(f"the agent answered, but no WebRTC path to it opened. {self._remedy()}")

    def send(self, transceiver: RTCRtpTransceiver, packet: Packet) -> None:
        """Send a packet on a track. It is dropped while there is no path."""
        if self._sockets and self._opus_types:
            numbers = (packet.sequence & 0xFFFF, packet.timestamp & 0xFFFFFFFF)
            self._sockets.send_rtp(
                transceiver, RtpPacket(self._opus_types[0], 0, *numbers, 0, packet.payload)
            )

    async def close(self) -> None:
        """Close the connection, without calling `on_lost`."""
        self.on_lost = lambda failed: None
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.connection.close(), _CLOSE_S)

    def _take_sockets(self) -> None:
        if self._dtls is None:
            tracks, sctp = self.connection.getTransceivers(), self.connection.sctp
            self._dtls = sctp.transport if sctp else tracks[0].receiver.transport
            addresses = ["127.0.0.1"] if self._local else []
            addresses += [] if self._loopback_only else aiortc_hooks.host_addresses()
            self._sockets = aiortc_hooks.Sockets(self._dtls, addresses, self._servers, self._packet)

    async def _take_description(self, sdp: str, kind: str) -> None:
        lines = sdp.splitlines()
        candidates = [line for line in lines if line.startswith("a=candidate:")]
        # With no end to the candidates, more can be tried later, and the other side's checks can show its address.
        rest = "".join(
            f"{line}\r\n" for line in lines if not line.startswith(("a=candidate:", "a=end-of-cand"))
        )
        self._opus_types = [int(number) for number in re.findall(r"(?im)^a=rtpmap:(\d{1,3}) opus/48000", sdp)]
        if kind == "answer" and self.connection.getTransceivers() and not self._opus_types:
            raise Unreachable("the agent's answer to the WebRTC offer is not SDP with Opus audio")
        with _usable_sdp(kind):
            await self.connection.setRemoteDescription(RTCSessionDescription(rest, kind))
            self._take_sockets()
        for candidate in dict.fromkeys(candidates):
            await self.add_candidate(candidate)
        await self._try_candidates()

    async def _try_candidates(self) -> None:
        if self._dtls:
            held, self._held = self._held, []
            for candidate in held:
                if self._loopback_only and not is_loopback(candidate.ip):
                    self._held.append(candidate)
                else:
                    await self._dtls.transport.addRemoteCandidate(candidate)

    async def _leave_loopback(self) -> None:
        """Try the other side's remaining addresses from all of ours, since media need not go where signalling does."""
        searching = self.connection.iceConnectionState in ("new", "checking")
        if self._loopback_only and self._held and self._sockets and searching:
            await self._sockets.add_addresses(aiortc_hooks.host_addresses())
            self._loopback_only = False
            await self._try_candidates()

    def _remedy(self) -> str:
        relays = [server for server in self._servers if str(server.urls).startswith("turn")]
        if relays and " typ relay" not in getattr(self.connection.localDescription, "sdp", ""):
            return "No TURN server granted a relay: check each one's address, `username` and `credential`"
        return (
            "Behind NAT, name a STUN or TURN server in `agent.ice_servers`. Where UDP is blocked, "
            "only a TURN server over TCP will do (`turns:HOST:443`)"
        )

    def _packet(self, packet: RtpPacket, at_s: float) -> None:
        if packet.payload_type in self._opus_types:
            self._on_packet(
                Packet(packet.ssrc, packet.sequence_number, packet.timestamp, packet.payload), at_s
            )

    def _state_changed(self) -> None:
        self._changed.set()
        if (state := self.connection.connectionState) in ("closed", "failed"):
            self.on_lost(state == "failed")


def _usable(servers: Sequence[IceServer]) -> Iterator[RTCIceServer]:
    """Leave out the addresses that aiortc cannot read, such as IPv6 ones. A service hands out several."""
    for server in servers:
        with contextlib.suppress(ValueError):
            parse_stun_turn_uri(server.url)
            yield RTCIceServer(server.url, server.username, server.credential)


@contextlib.contextmanager
def _usable_sdp(kind: str) -> Iterator[None]:
    try:
        yield
    except _SDP_ERRORS as error:
        raise Unreachable(f"the agent's SDP {kind} cannot be used ({error})") from None
