"""A LiveKit room: protobuf signalling on a WebSocket, one peer connection to publish and one to subscribe."""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Coroutine, Sequence
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
from aiortc import RTCDataChannel
from google.protobuf.message import DecodeError
from livekit.protocol import models, rtc

from gate.config import scenario
from gate.events import Closed
from gate.live.transports.base import Listener
from gate.live.transports.http import DIAL_S, Http
from gate.live.transports.peer import Peer
from gate.live.transports.webrtc import WebRtc
from gate.model.wire import Message, Packet, Unreachable
from gate.protocols.base import Address, IceServer, Protocol, parse_json
from gate.protocols.livekit_room import RoomProtocol, Roster, pack

# From version 10 on, a stream need not be named after its track. We subscribe by hand: that leaves out an
# avatar's video, and an agent, which waits for a subscriber, says nothing before the call's clock has started.
_QUERY = "protocol=9&auto_subscribe=0"
_LEAVE_S = 0.5
_T = TypeVar("_T")


class LiveKitRoom(WebRtc):
    """Joins as a participant with a microphone. `connect` returns once an agent is there too."""

    def __init__(self, ice_servers: Sequence[scenario.IceServer]) -> None:
        super().__init__(ice_servers)
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._subscriber: Peer | None = None
        self._roster = Roster()
        self._own_sid = ""
        self._tracks: dict[int, str] = {}  # the track that each RTP source carries
        self._subscribed: set[str] = set()
        self._voice = ""
        self._tasks: set[asyncio.Task[None]] = set()
        # Offers and candidates are applied in order, but apart from the reader: gathering can take seconds.
        self._for_subscriber: asyncio.Queue[rtc.SignalResponse] = asyncio.Queue()
        self._for_publisher: asyncio.Queue[rtc.SignalResponse] = asyncio.Queue()
        self._agent_joined = asyncio.Event()
        self._published = asyncio.Event()
        self._ended = asyncio.Event()
        self._why_ended = ""
        self._heard_s = 0.0

    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None:
        """Join the room, publish the microphone, and wait for the agent."""
        assert isinstance(protocol, RoomProtocol)
        self._socket = await http.websocket(
            replace(address, url=_signalling_url(address.url)), autoclose=True
        )
        join = await self._join(self._socket)
        protocol.identity, self._own_sid = join.participant.identity, join.participant.sid
        # The server has an address that we can reach, so STUN would add nothing.
        servers = [*self._servers, *address.ice_servers] + [
            IceServer(url, server.username, server.credential)
            for server in join.ice_servers
            for url in server.urls
            if url.startswith("turn")
        ]
        publisher = self._peer = Peer(address.url, servers, lambda packet, at_s: None)
        subscriber = self._subscriber = Peer(address.url, servers, self._packet)
        subscriber.connection.on("datachannel", self._read_channel)
        self._participants(join.other_participants)
        self._start(self._read(self._socket))
        self._start(self._ping(join.ping_interval or 5, join.ping_timeout or 15))
        self._start(self._negotiate(subscriber, self._for_subscriber))
        self._start(self._negotiate(publisher, self._for_publisher))
        await self._unless_ended(asyncio.gather(self._publish(publisher), subscriber.connected()))
        publisher.on_lost = subscriber.on_lost = self._lost
        try:
            await self._unless_ended(
                asyncio.wait_for(self._agent_joined.wait(), protocol.join_timeout_ms / 1000)
            )
        except TimeoutError:
            waited = f"{protocol.join_timeout_ms / 1000:g} s"
            raise Unreachable(f"no agent joined the room within {waited}. {protocol.absent_remedy}") from None

    def listen(self, listener: Listener) -> None:
        """Start handing on what comes, and only now ask for the room's audio."""
        super().listen(listener)
        self._subscribe()

    def send(self, message: Message | Packet) -> None:
        """Send a packet on the microphone's track, or a data packet that `pack` made."""
        super().send(message if isinstance(message, Packet) else message[1:])

    async def close(self) -> None:
        """Leave the room, so that the agent's job ends at once."""
        self._listener = None
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._socket is not None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LEAVE_S):
                    await self._signal(leave=rtc.LeaveRequest(reason=models.CLIENT_INITIATED))
                    await self._socket.close()
        await asyncio.gather(*(peer.close() for peer in (self._peer, self._subscriber) if peer))

    async def _join(self, socket: aiohttp.ClientWebSocketResponse) -> rtc.JoinResponse:
        try:
            response = rtc.SignalResponse.FromString(await socket.receive_bytes(timeout=DIAL_S))
        except (TypeError, DecodeError, TimeoutError):
            response = rtc.SignalResponse()
        if not response.HasField("join"):
            raise Unreachable(
                "the server opened a WebSocket, but let us into no room. Is it a LiveKit server?"
            )
        allowed = response.join.participant.permission
        if not (allowed.can_publish and allowed.can_subscribe):
            raise Unreachable(
                "the token does not let a caller speak and listen. Grant canPublish and canSubscribe"
            )
        return response.join

    async def _publish(self, publisher: Peer) -> None:
        self._microphone = publisher.add_audio("sendonly")
        self._channel = publisher.connection.createDataChannel("_reliable")
        publisher.connection.createDataChannel("_lossy", ordered=False, maxRetransmits=0)
        offer = await publisher.offer()
        (cid,) = re.findall(r"(?m)^a=msid:\S+ (\S+)", offer)
        track = rtc.AddTrackRequest(
            cid=cid,
            name="microphone",
            type=models.AUDIO,
            source=models.MICROPHONE,
            disable_dtx=True,
            disable_red=True,
        )
        await self._signal(add_track=track)
        try:
            await asyncio.wait_for(self._published.wait(), DIAL_S)
        except TimeoutError:
            raise Unreachable(
                "the server did not take our microphone. Does the token allow that source?"
            ) from None
        await self._signal(offer=rtc.SessionDescription(type="offer", sdp=offer))
        await publisher.connected(self._channel)

    async def _unless_ended(self, step: Awaitable[_T]) -> _T:
        work, ended = asyncio.ensure_future(step), asyncio.ensure_future(self._ended.wait())
        try:
            await asyncio.wait([work, ended], return_when=asyncio.FIRST_COMPLETED)
            if self._ended.is_set():
                raise Unreachable(self._why_ended)
            return work.result()
        finally:
            work.cancel()
            ended.cancel()
            await asyncio.gather(work, ended, return_exceptions=True)

    def _start(self, job: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _end(self, why: str, incoming: bytes | None = None) -> None:
        """Note that the session is over. Only the first sign of it counts, since the others follow from that."""
        if not self._ended.is_set():
            self._why_ended = why
            self._ended.set()
            self._hand_on(incoming or Closed(1006, why), time.perf_counter())

    def _lost(self, failed: bool) -> None:
        # The server closes its peer connections as it says why, and that message may be a moment behind.
        asyncio.get_running_loop().call_later(_LEAVE_S, self._end, "a peer connection to the server was lost")

    async def _signal(self, **request: Any) -> None:
        assert self._socket is not None
        with contextlib.suppress(OSError, aiohttp.ClientError):  # the reader reports the close
            await self._socket.send_bytes(rtc.SignalRequest(**request).SerializeToString())

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        async for frame in socket:
            self._heard_s = time.perf_counter()
            if frame.type is aiohttp.WSMsgType.BINARY:
                with contextlib.suppress(DecodeError):
                    self._take(rtc.SignalResponse.FromString(frame.data))
            await asyncio.sleep(0)  # a flood must not starve the call's clock
        self._end("the server closed the signalling socket")

    def _take(self, response: rtc.SignalResponse) -> None:
        match kind := response.WhichOneof("message"):
            case "offer" | "answer" | "trickle":
                publishes = kind == "answer" or (
                    kind == "trickle" and response.trickle.target == rtc.PUBLISHER
                )
                (self._for_publisher if publishes else self._for_subscriber).put_nowait(response)
            case "update":
                self._participants(response.update.participants)
            case "track_published":
                self._published.set()
            case "leave":
                reason = models.DisconnectReason.DESCRIPTOR.values_by_number.get(response.leave.reason)
                self._end(
                    f"the server sent us away ({reason.name if reason else 'no reason'})",
                    pack(response.leave),
                )

    async def _negotiate(self, peer: Peer, responses: asyncio.Queue[rtc.SignalResponse]) -> None:
        try:
            while response := await responses.get():
                if response.HasField("offer"):
                    self._tracks = _tracks_by_source(response.offer.sdp)
                    sdp = await peer.answer(response.offer.sdp)
                    await self._signal(
                        answer=rtc.SessionDescription(type="answer", sdp=sdp, id=response.offer.id)
                    )
                elif response.HasField("answer"):
                    await peer.accept(response.answer.sdp)
                else:
                    with contextlib.suppress(ValueError):
                        await peer.add_candidate(
                            str(parse_json(response.trickle.candidateInit).get("candidate"))
                        )
        except Unreachable as error:
            self._end(str(error))

    async def _ping(self, interval_s: float, timeout_s: float) -> None:
        asked_s: list[float] = []  # the pings that have had no answer
        while len(asked_s) * interval_s <= timeout_s:
            asked_s.append(time.perf_counter())
            await self._signal(ping_req=rtc.Ping(timestamp=int(time.time() * 1000)))
            await asyncio.sleep(interval_s)
            asked_s = [at_s for at_s in asked_s if at_s > self._heard_s]
        self._end("the server stopped answering pings")

    def _participants(self, participants: Sequence[models.ParticipantInfo]) -> None:
        for info in participants:
            if info.sid != self._own_sid and self._roster.update(info):
                self._hand_on(pack(info), time.perf_counter())
        if voice := self._roster.voice:
            self._voice = voice.sid
        if self._roster.agent:
            self._agent_joined.set()
        if self._listener:
            self._subscribe()

    def _subscribe(self) -> None:
        if new := [track.sid for track in self._roster.audio if track.sid not in self._subscribed]:
            self._subscribed.update(new)
            self._start(self._signal(subscription=rtc.UpdateSubscription(track_sids=new, subscribe=True)))

    def _read_channel(self, channel: RTCDataChannel) -> None:
        def received(data: Message) -> None:
            if isinstance(data, bytes) and self._subscriber:
                self._hand_on(b"D" + data, self._subscriber.arrived_s)

        if channel.label in ("_reliable", "_lossy"):
            channel.on("message", received)

    def _packet(self, packet: Packet, at_s: float) -> None:
        if (track := self._tracks.get(packet.source)) == self._voice:
            self._hand_on(packet, at_s)
        elif track:
            self._hand_on(replace(packet, background=True), at_s)


def _signalling_url(url: str) -> str:
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/rtc") + "/rtc"
    query = "&".join(filter(None, (parts.query, _QUERY)))
    return parts._replace(scheme=parts.scheme.replace("http", "ws"), path=path, query=query).geturl()


def _tracks_by_source(offer: str) -> dict[int, str]:
    """Read which track each RTP source carries. A stream's id is PARTICIPANT|TRACK."""
    return {
        int(source): track[1]
        for section in offer.split("\nm=")
        if (track := re.search(r"msid:[^\s|]+\|(\S+)", section))
        for source in re.findall(r"(?m)^a=ssrc:(\d+)", section)
    }
