"""A stand-in for livekit-server, written from its source: `python -m tests.interop.livekit_server PORT`.

It admits by token, dispatches workers, and forwards RTP and data undecoded. It keeps the real server's
habits that a client can trip over: candidates that come before their description, RED first in each offer,
`usedtx=1` in each answer, and credentials in `join` and `refresh_token`.
"""

import asyncio
import contextlib
import itertools
import json
import re
import sys
import time

import jwt
from aiohttp import WSMsgType, web
from livekit.protocol import agent, models, rtc

from gate.live.transports.peer import Peer
from gate.model.wire import Unreachable

KEY, SECRET = "APIstandinkey", "the-stand-in-signing-phrase-0123456789"
TURN_PASSWORD = "turn-password-for-one-call"
_numbers = itertools.count(1)


def token(identity, room, *, secret=SECRET, kind="standard", grants=None, **claims):
    video = {"room": room, "roomJoin": True, **(grants or {})}
    claims = {"iss": KEY, "sub": identity, "exp": time.time() + 600, "kind": kind, "video": video, **claims}
    return jwt.encode(claims, secret)


def _sid(prefix):
    return f"{prefix}_{next(_numbers):012}"


def _claims(request):
    given = request.headers.get("Authorization", "").removeprefix("Bearer ") or request.query.get(
        "access_token"
    )
    try:
        if jwt.decode(given, options={"verify_signature": False})["iss"] != KEY:
            raise web.HTTPUnauthorized(text="invalid API key")
        return jwt.decode(given, SECRET, ["HS256"])
    except jwt.InvalidTokenError as error:
        raise web.HTTPUnauthorized(text=f"invalid authorization token: {error}") from None


class Participant:
    def __init__(self, room, socket, claims, auto_subscribe):
        self.room, self.socket, self.auto_subscribe = room, socket, auto_subscribe
        grants = claims["video"]
        self.info = models.ParticipantInfo(
            sid=_sid("PA"),
            identity=claims["sub"],
            state="JOINED",
            kind=claims.get("kind", "standard").upper(),
            attributes=claims.get("attributes"),
            permission=models.ParticipantPermission(
                can_publish=grants.get("canPublish", True),
                can_subscribe=grants.get("canSubscribe", True),
                can_publish_data=grants.get("canPublishData", True),
            ),
        )
        self.publisher = Peer("ws://127.0.0.1", [], self.forward)
        self.subscriber = Peer("ws://127.0.0.1", [], lambda packet, at_s: None)
        self.publisher.connection.on("datachannel", lambda channel: channel.on("message", self.data))
        self.reliable = self.subscriber.connection.createDataChannel("_reliable")
        self.subscriber.connection.createDataChannel("_lossy", ordered=False, maxRetransmits=0)
        self.reliable.on("open", self.activate)
        self.held = []  # data for it, until its channel is open
        self.pending = {}  # its tracks that are not in an offer yet, by their `cid`
        self.sources = {}  # the sid of the track on each of its RTP sources
        self.subscriptions = {}  # by a track's sid: the transceiver that carries it, and its stream's id
        self.bound = set()  # the sids of those that it has answered for
        self.offer_due, self.answered = asyncio.Event(), asyncio.Event()
        self.outbox = asyncio.Queue()

    def send(self, **response):
        self.outbox.put_nowait(rtc.SignalResponse(**response).SerializeToString())

    def describe(self, kind, sdp, target, id):
        for candidate in dict.fromkeys(re.findall(r"(?m)^a=(candidate:.*?)\r", sdp)):
            init = json.dumps({"candidate": candidate, "sdpMid": "0", "sdpMLineIndex": 0})
            self.send(trickle=rtc.TrickleRequest(candidateInit=init, target=target))
        sdp = re.sub(r"(?m)^a=(candidate:|end-of-candidates).*\n", "", sdp)
        self.send(**{kind: rtc.SessionDescription(type=kind, sdp=sdp, id=id)})

    def changed(self):
        self.info.version += 1
        for other in self.room.participants:
            other.send(update=rtc.ParticipantUpdate(participants=[self.info]))

    def activate(self):
        self.info.state = self.info.ACTIVE
        self.changed()
        for data in self.held:
            self.reliable.send(data)

    async def serve(self):
        jobs = [asyncio.create_task(job) for job in (self.write(), self.offer())]
        self.info.disconnect_reason, reason = models.UNKNOWN_REASON, models.SIGNAL_CLOSE
        try:
            async for frame in self.socket:
                request = rtc.SignalRequest.FromString(frame.data)
                if request.HasField("leave"):
                    reason = models.CLIENT_INITIATED
                    break
                await self.handle(request)
        finally:
            self.room.participants.remove(self)
            self.info.state, self.info.disconnect_reason = self.info.DISCONNECTED, reason
            self.changed()
            self.room.left.append(self.info)
            for job in jobs:
                job.cancel()
            await asyncio.gather(self.publisher.close(), self.subscriber.close())

    async def write(self):
        with contextlib.suppress(ConnectionError):
            while True:
                await self.socket.send_bytes(await self.outbox.get())

    async def handle(self, request):
        match request.WhichOneof("message"):
            case "ping_req":
                now_ms = int(time.time() * 1000)
                self.send(
                    pong_resp=rtc.Pong(last_ping_timestamp=request.ping_req.timestamp, timestamp=now_ms)
                )
            case "add_track":
                asked = request.add_track
                track = models.TrackInfo(
                    sid=_sid("TR"),
                    type=asked.type,
                    name=asked.name,
                    source=asked.source,
                    mime_type="audio/opus",
                )
                self.pending[asked.cid] = track
                self.send(track_published=rtc.TrackPublishedResponse(cid=asked.cid, track=track))
            case "offer":
                await self.answer(request.offer)
            case "answer":
                await self.subscriber.accept(request.answer.sdp)
                self.answered.set()
            case "trickle":
                peer = self.subscriber if request.trickle.target == rtc.SUBSCRIBER else self.publisher
                await peer.add_candidate(json.loads(request.trickle.candidateInit)["candidate"])
            case "subscription" if request.subscription.subscribe:
                self.subscribe(request.subscription.track_sids)
            case "update_metadata":
                self.info.attributes.update(request.update_metadata.attributes)
                self.changed()
                self.send(request_response=rtc.RequestResponse(request_id=request.update_metadata.request_id))

    async def answer(self, offer):
        sdp = await self.publisher.answer(offer.sdp)
        sdp = re.sub(r"(?m)^a=fmtp:\d+ minptime.*\n", "", sdp)
        sdp = re.sub(
            r"a=rtpmap:(\d+) opus.*\n", r"\g<0>a=fmtp:\1 minptime=10;useinbandfec=1;usedtx=1\r\n", sdp
        )
        self.describe("answer", sdp, rtc.PUBLISHER, offer.id)
        for section in offer.sdp.split("\nm="):
            if (cid := re.search(r"a=msid:\S+ (\S+)", section)) and cid[1] in self.pending:
                track = self.pending.pop(cid[1])
                self.sources[int(re.search(r"a=ssrc:(\d+)", section)[1])] = track.sid
                self.info.tracks.append(track)
                self.changed()
        for other in self.room.participants:
            other.subscribe()

    def subscribe(self, sids=()):
        for other in self.room.participants:
            for track in other.info.tracks if other is not self else ():
                if track.sid not in self.subscriptions and (self.auto_subscribe or track.sid in sids):
                    transceiver = self.subscriber.add_audio("sendonly")
                    transceiver.sender._stream_id = f"{other.info.sid}|{track.sid}"
                    transceiver.sender._track_id = track.sid
                    self.subscriptions[track.sid] = (transceiver, other)
                    self.offer_due.set()

    async def offer(self):
        for id in itertools.count(1):
            self.offer_due.clear()
            self.answered.clear()
            offered = dict(self.subscriptions)
            sdp = re.sub(r"(m=audio \d+ \S+) ", r"\1 63 ", await self.subscriber.offer())
            sdp = re.sub(r"a=rtpmap:(\d+) opus", r"a=rtpmap:63 red/48000/2\r\na=fmtp:63 \1/\1\r\n\g<0>", sdp)
            self.describe("offer", sdp, rtc.SUBSCRIBER, id)
            await self.answered.wait()
            with contextlib.suppress(Unreachable):
                await self.subscriber.connected()
            for sid, (_, publisher) in offered.items():
                if sid not in self.bound:
                    self.bound.add(sid)
                    publisher.send(track_subscribed=rtc.TrackSubscribed(track_sid=sid))
            await self.offer_due.wait()

    def forward(self, packet, at_s):
        sid = self.sources.get(packet.source)
        for other in self.room.participants:
            if sid in other.bound:
                other.subscriber.send(other.subscriptions[sid][0], packet)

    def data(self, data):
        packet = models.DataPacket.FromString(data)
        # An agent may send a text stream in another's name, and nothing else.
        on_behalf = self.info.kind == self.info.AGENT and packet.stream_header.HasField("text_header")
        if not (on_behalf and packet.participant_identity):
            packet.participant_identity = self.info.identity
        packet.participant_sid = self.info.sid
        wanted = packet.destination_identities
        for other in self.room.participants:
            if other is not self and (not wanted or other.info.identity in wanted):
                send = other.reliable.send if other.reliable.readyState == "open" else other.held.append
                send(packet.SerializeToString())


class Room:
    def __init__(self, name):
        self.info = models.Room(sid=_sid("RM"), name=name)
        self.participants, self.left = [], []


class Server:
    def __init__(self, ice_servers=()):
        self.rooms, self.workers, self.jobs, self.ice_servers = {}, {}, {}, ice_servers
        self.app = web.Application()
        # With no /rtc/v1, the SDK falls back on /rtc.
        self.app.add_routes([web.get("/rtc", self.join), web.get("/agent", self.worker)])

    async def join(self, request):
        claims = _claims(request)
        name, socket = claims["video"]["room"], web.WebSocketResponse()
        await socket.prepare(request)
        if name not in self.rooms:
            self.rooms[name] = Room(name)
            for dispatch in claims.get("roomConfig", {}).get("agents") or [{}]:
                await self.dispatch(
                    self.rooms[name], dispatch.get("agentName", ""), dispatch.get("metadata", "")
                )
        room = self.rooms[name]
        joining = Participant(room, socket, claims, request.query.get("auto_subscribe", "1") in ("1", "true"))
        joining.send(
            join=rtc.JoinResponse(
                room=room.info,
                participant=joining.info,
                other_participants=[other.info for other in room.participants],
                ice_servers=self.ice_servers,
                subscriber_primary=True,
                ping_interval=5,
                ping_timeout=15,
                server_info=models.ServerInfo(version="1.9.0", protocol=17),
            )
        )
        joining.send(refresh_token=token(claims["sub"], name))
        room.participants.append(joining)
        joining.changed()
        joining.subscribe()
        await joining.serve()
        return socket

    async def dispatch(self, room, name, metadata):
        if socket := self.workers.get(name):
            job = agent.Job(
                id=_sid("AJ"), type=agent.JT_ROOM, room=room.info, agent_name=name, metadata=metadata
            )
            self.jobs[job.id] = job
            asked = agent.ServerMessage(availability=agent.AvailabilityRequest(job=job))
            await socket.send_bytes(asked.SerializeToString())

    async def worker(self, request):
        _claims(request)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for frame in socket:
            message = agent.WorkerMessage.FromString(frame.data if frame.type is WSMsgType.BINARY else b"")
            if message.HasField("register"):
                self.workers[message.register.agent_name] = socket
                reply = agent.ServerMessage(register=agent.RegisterWorkerResponse(worker_id=_sid("AW")))
            elif message.HasField("availability") and (offer := message.availability).available:
                job, attributes = self.jobs[offer.job_id], dict(offer.participant_attributes)
                given = token(offer.participant_identity, job.room.name, kind="agent", attributes=attributes)
                reply = agent.ServerMessage(assignment=agent.JobAssignment(job=job, token=given))
            else:
                continue
            await socket.send_bytes(reply.SerializeToString())
        return socket


if __name__ == "__main__":
    # This runs in a network namespace of its own, where nothing listens on the TURN port.
    turn = rtc.ICEServer(
        urls=["turn:127.0.0.1:3478?transport=tcp"], username="caller", credential=TURN_PASSWORD
    )
    web.run_app(Server([turn]).app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
