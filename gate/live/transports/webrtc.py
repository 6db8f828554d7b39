"""WebRTC through aiortc: Opus over RTP both ways, and the protocol's messages on a data channel."""

import asyncio
import time
from collections.abc import Sequence

from aiortc import RTCDataChannel, RTCRtpTransceiver

from gate.config import scenario
from gate.events import Closed
from gate.live.transports.base import Flood, Incoming, Listener, Transport
from gate.live.transports.http import Http
from gate.live.transports.peer import Peer
from gate.model import ceilings
from gate.model.wire import Message, Packet
from gate.protocols.base import Address, IceServer, Protocol

_FLUSH_S = 0.05
_MOST_EARLY = 10_000


class WebRtc(Transport):
    """One peer connection, which the protocol negotiates with a single offer and answer."""

    def __init__(self, ice_servers: Sequence[scenario.IceServer]) -> None:
        self._servers = [IceServer(server.url, server.username, server.credential) for server in ice_servers]
        self._peer: Peer | None = None  # the one that we send on
        self._microphone: RTCRtpTransceiver | None = None
        self._channel: RTCDataChannel | None = None
        self._listener: Listener | None = None
        self._early: list[tuple[Incoming, float]] = []

    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None:
        """Trade an offer for an answer, and wait for the data channel."""
        peer = self._peer = Peer(address.url, [*self._servers, *address.ice_servers], self._hand_on)
        peer.on_lost = self._lost
        self._microphone = peer.add_audio()
        self._channel = peer.connection.createDataChannel(protocol.data_channel or "data")
        self._channel.on("message", lambda message: self._hand_on(message, peer.arrived_s))
        await peer.accept(await protocol.negotiate(address, await peer.offer(), http.post))
        await peer.connected(self._channel)

    def listen(self, listener: Listener) -> None:
        """Start handing on what comes, beginning with whatever came since `connect`."""
        self._listener, early, self._early = listener, self._early, []
        for incoming, at_s in early:
            listener(incoming, at_s)

    def send(self, message: Message | Packet) -> None:
        """Send a packet on the microphone's track, or a message on the data channel."""
        assert self._peer and self._microphone and self._channel
        if isinstance(message, Packet):
            self._peer.send(self._microphone, message)
        elif self._channel.bufferedAmount > ceilings.MESSAGE_BYTES:
            self._hand_on(Flood("it stopped reading the data channel"), time.perf_counter())
        elif self._channel.readyState == "open":
            self._channel.send(message)

    async def close(self) -> None:
        """Give the last messages a moment to leave, and close the connection."""
        listening, self._listener = self._listener, None
        if listening:
            await asyncio.sleep(_FLUSH_S)
        if self._peer:
            await self._peer.close()

    def _hand_on(self, incoming: Incoming, at_s: float) -> None:
        if self._listener:
            self._listener(incoming, at_s)
        elif len(self._early) < _MOST_EARLY:
            self._early.append((incoming, at_s))

    def _lost(self, failed: bool) -> None:
        self._hand_on(Closed(1006, "the peer connection failed") if failed else Closed(), time.perf_counter())
