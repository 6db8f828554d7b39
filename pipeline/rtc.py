"""A call over WebRTC, through aiortc. It uses loopback candidates only, and no STUN server."""

import asyncio
import ipaddress
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

import aioice.ice
import av
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCDataChannel,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.mediastreams import MediaStreamError

from pipeline.line import Line
from pipeline.live import Pump, now_ms
from pipeline.wires.base import Message
from pipeline.wires.realtime_session import PCM
from pipeline.wires.webrtc import PACKET_MS, WebRtcWire
from player.codecs import Samples

CONNECT_TIMEOUT_S = 15.0
CHANNEL_WAIT_S = 2.0  # a client may want audio alone
FLUSH_S = 0.1

# aioice offers every address but this one, and has no setting for it. The agent's process is its own.
aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: ["127.0.0.1"]


def _loopback_only(sdp: str) -> str:
    """The offer without its other candidates, so that no check is sent to, or looked up for, another host."""

    def keep(line: str) -> bool:
        if not line.startswith("a=candidate:"):
            # With no candidate left, the client's own checks reveal its address, if we go on waiting.
            return line != "a=end-of-candidates"
        try:
            return ipaddress.ip_address(line.split()[4]).is_loopback
        except (ValueError, IndexError):
            return False

    return "".join(f"{line}\r\n" for line in sdp.splitlines() if keep(line))


class _Speaker(MediaStreamTrack):
    """Opus packets on absolute deadlines. Encoding here, in mono, costs half of what aiortc's own does."""

    kind = "audio"

    def __init__(self, pull: Callable[[], Samples | None]) -> None:
        super().__init__()
        self._pull = pull
        self._start_ms: float | None = None
        self._count = 0
        self._encoder = av.CodecContext.create("libopus", "w")
        self._encoder.sample_rate, self._encoder.layout, self._encoder.format = PCM.rate, "mono", "s16"
        self._encoder.bit_rate = 48000
        self._encoder.options = {"application": "voip", "compression_level": "5"}

    async def recv(self) -> "av.Packet[av.AudioStream]":
        if self._start_ms is None:
            self._start_ms = now_ms()
        await asyncio.sleep((self._start_ms + self._count * PACKET_MS - now_ms()) / 1000)
        samples, size = self._pull(), PCM.rate * PACKET_MS // 1000
        frame = av.AudioFrame("s16", "mono", size)
        frame.planes[0].update(bytes(2 * size) if samples is None else samples.tobytes())
        frame.sample_rate, frame.pts = PCM.rate, self._count * size
        (packet,) = self._encoder.encode(frame)
        packet.pts, packet.time_base = self._count * size, Fraction(1, PCM.rate)
        self._count += 1
        return packet


class RtcCall:
    """One call over WebRTC."""

    def __init__(self, pump: Pump, open_line: Callable[[], Line]) -> None:
        self._pump = pump
        self._open_line = open_line
        self._line: Line | None = None
        self._channel: RTCDataChannel | None = None
        self._connected = asyncio.Event()
        self._over = asyncio.Event()
        self._peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        self._peer.on("datachannel", self._on_channel)
        self._peer.on("connectionstatechange", self._on_state)

    async def answer(self, offer: str) -> str:
        """Return the answer to an SDP offer. Raise ValueError if there can be none."""
        self._audio = self._peer.addTransceiver(_Speaker(self._pull))
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        self._audio.setCodecPreferences([codec for codec in codecs if codec.mimeType == "audio/opus"])
        try:
            if "\nm=audio " not in offer:
                raise ValueError("it has no audio track")
            await self._peer.setRemoteDescription(RTCSessionDescription(_loopback_only(offer), "offer"))
            await self._peer.setLocalDescription(await self._peer.createAnswer())
        except Exception as error:  # aiortc's parser fails in many ways, assertions among them
            await self._peer.close()
            raise ValueError(str(error) or "it is not valid SDP") from error
        return self._peer.localDescription.sdp

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            await asyncio.wait_for(self._connected.wait(), CONNECT_TIMEOUT_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._over.wait(), CHANNEL_WAIT_S)
            if not self._over.is_set():
                self._begin()
            await self._over.wait()
            await asyncio.sleep(FLUSH_S)
        except TimeoutError:
            pass
        finally:
            listening.cancel()
            await self._peer.close()

    def _begin(self) -> None:
        if self._line is None:
            self._line = self._open_line()
            self._pump.attach(self._line, self._deliver)

    def _on_state(self) -> None:
        if self._peer.connectionState in ("failed", "closed"):
            self._over.set()
        if self._peer.connectionState in ("connected", "failed", "closed"):
            self._connected.set()

    def _on_channel(self, channel: RTCDataChannel) -> None:
        if channel.label == "oai-events":
            self._channel = channel
            channel.on(
                "message",
                lambda data: self._receive(data if isinstance(data, str) else data.decode(errors="replace")),
            )
            channel.on("close", self._over.set)
            self._begin()

    def _receive(self, message: Message) -> None:
        if self._line:
            self._line.receive(now_ms(), message)
            self._pump.run()

    def _deliver(self, messages: list[Message]) -> None:
        if self._channel and self._channel.readyState == "open":
            for message in messages:
                self._channel.send(message)
        if self._line and self._line.hung_up:
            self._over.set()

    def _pull(self) -> Samples | None:
        if self._line is None or not isinstance(wire := self._line.wire, WebRtcWire):
            return None
        samples = wire.pull()
        self._pump.run()
        return samples

    async def _listen(self) -> None:
        if (track := self._audio.receiver.track) is None:
            return
        with suppress(MediaStreamError):
            while isinstance(frame := await track.recv(), av.AudioFrame):
                self._receive(frame.to_ndarray()[0, :: frame.layout.nb_channels].tobytes())
