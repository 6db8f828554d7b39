"""What every agent in a LiveKit room has in common: who is there, whose track is the voice, and how it ends.

The transport does the signalling, and passes on only what concerns the call. So the server's tokens and TURN
passwords never reach a protocol or the timeline.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from livekit.protocol import models, rtc

from gate import events as ev
from gate.model.redaction import BLANK
from gate.model.wire import Message
from gate.protocols.base import Config, Output, Protocol, parse_json
from player.codecs import Samples

STATE = "lk.agent.state"

_VOICE_NAMES = ("roomio_audio", "agent_audio")
_BACKGROUND_NAME = re.compile("background|ambien", re.I)
_KINDS: dict[bytes, Any] = {b"P": models.ParticipantInfo, b"D": models.DataPacket, b"L": rtc.LeaveRequest}
_NAMES = {models.ParticipantInfo: "participant", models.DataPacket: "data", rtc.LeaveRequest: "leave"}
_HANG_UPS = (
    models.UNKNOWN_REASON,
    models.CLIENT_INITIATED,
    models.PARTICIPANT_REMOVED,
    models.ROOM_DELETED,
    models.ROOM_CLOSED,
)


def pack(message: models.ParticipantInfo | models.DataPacket | rtc.LeaveRequest) -> bytes:
    """Make a message between transport and protocol: one letter for its kind, and then the protobuf."""
    return (
        next(tag for tag, kind in _KINDS.items() if isinstance(message, kind)) + message.SerializeToString()
    )


def unpack(message: Message) -> Any:
    """Read what `pack` made. Anything else raises ValueError."""
    if isinstance(message, bytes) and message[:1] in _KINDS:
        with contextlib.suppress(DecodeError):
            return _KINDS[message[:1]].FromString(message[1:])
    raise ValueError("it is not LiveKit's protobuf")


class Roster:
    """The other participants of a room."""

    def __init__(self) -> None:
        self._present: dict[str, models.ParticipantInfo] = {}
        self._versions: dict[str, int] = {}

    def __contains__(self, identity: str) -> bool:
        return any(info.identity == identity for info in self._present.values())

    def update(self, info: models.ParticipantInfo) -> bool:
        """Take in a participant. Return False if a later version of it has overtaken this one."""
        if info.version < self._versions.get(info.sid, 0):
            return False
        self._versions[info.sid] = info.version
        self._present[info.sid] = info
        if info.state == info.DISCONNECTED:
            del self._present[info.sid]
        return True

    @property
    def agent(self) -> models.ParticipantInfo | None:
        """The participant that shows an agent's state, or is of that kind, or else the one that has a voice."""
        present, voice = self._present.values(), self.voice
        candidates = (
            *(info for info in present if STATE in info.attributes),
            *(info for info in present if info.kind == info.AGENT),
            *(info for info in present if voice and voice in info.tracks),
        )
        return candidates[0] if candidates else None

    @property
    def audio(self) -> list[models.TrackInfo]:
        """Every audio track, those of agents first."""
        ranked = sorted(self._present.values(), key=lambda info: info.kind != info.AGENT)
        return [track for info in ranked for track in info.tracks if track.type == models.AUDIO]

    @property
    def voice(self) -> models.TrackInfo | None:
        """The track that the agent speaks on. An avatar may publish it in the agent's place."""
        tracks = [track for track in self.audio if not _BACKGROUND_NAME.search(track.name)]
        return min(
            tracks, key=lambda t: (t.name not in _VOICE_NAMES, t.source != models.MICROPHONE), default=None
        )


class RoomProtocol(Protocol):
    """An agent in a room. The call is ready once it has a voice, and over when it leaves."""

    handshake = True
    data_channel = "_reliable"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.join_timeout_ms = 30_000.0  # LiveKit Cloud can take 20 s to wake an agent
        self.absent_remedy = "Is it running?"
        self.identity = ""  # ours. The transport sets it on joining
        self.roster = Roster()
        self._ready = False

    @classmethod
    def uses_webrtc(cls, url: str) -> bool:
        """Say that a room is always WebRTC, whatever its address."""
        return True

    @classmethod
    def transport(cls, url: str) -> str:
        """Name the transport that joins a room."""
        return "livekit"

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        """Say what a change in the room, or a data packet, means."""
        content = unpack(message)
        if isinstance(content, models.DataPacket):
            yield from self.data_received(now_ms, content)
        elif isinstance(content, models.ParticipantInfo):
            yield from self._participant(now_ms, content)
        elif content.reason in _HANG_UPS and not content.can_reconnect:
            yield ev.Closed(None, _reason(content.reason))
        else:
            yield ev.Blocked(f"the LiveKit server ended the session ({_reason(content.reason)}). Call again")

    def agent_changed(self, now_ms: float, agent: models.ParticipantInfo) -> Iterable[Output]:
        """Say what the agent's attributes mean."""
        return ()

    def data_received(self, now_ms: float, packet: models.DataPacket) -> Iterable[Output]:
        """Say what a data packet means."""
        return ()

    def closed(self, now_ms: float, close: ev.Closed) -> Iterable[ev.Event]:
        """Say that our connection is to the server, so that the agent is not blamed for losing it."""
        if not close.orderly:
            yield ev.Blocked(f"the connection to the LiveKit server broke ({close.reason}). Call again")

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        """Do nothing: the caller's audio travels as RTP."""

    def as_text(self, message: Message) -> str:
        """Write a message as JSON. Payloads are unfolded, since a secret in base64 could not be blanked."""
        try:
            content = unpack(message)
        except ValueError:
            return super().as_text(message)
        fields = MessageToDict(content, preserving_proto_field_name=True)
        if "sip_dtmf" in fields:
            fields["sip_dtmf"] = BLANK  # the keys may spell a PIN
        for part, name in (
            ("user", "payload"),
            ("stream_header", "inline_content"),
            ("stream_chunk", "content"),
        ):
            if name in fields.get(part, ()):
                fields[part][name] = self.payload_as_text(getattr(getattr(content, part), name))
        return msgspec.json.encode({_NAMES[type(content)]: _unfolded(fields)}).decode()

    def payload_as_text(self, payload: bytes) -> object:
        """Write the payload of a data packet for the timeline."""
        try:
            return payload.decode()
        except UnicodeDecodeError:
            return f"({len(payload)} bytes)"

    def _participant(self, now_ms: float, info: models.ParticipantInfo) -> Iterator[Output]:
        before = self.roster.agent
        if not self.roster.update(info):
            return
        agent, voice = self.roster.agent, self.roster.voice
        if before and before.sid == info.sid and info.state == info.DISCONNECTED and not (agent and voice):
            reason = info.disconnect_reason
            yield ev.Closed(None if reason in _HANG_UPS else 1006, f"it left the room: {_reason(reason)}")
        elif voice and voice.encryption:
            yield ev.Blocked(
                "the agent's track is end-to-end encrypted, which playgate cannot decode. Call an agent "
                "that has encryption switched off"
            )
        elif agent:
            yield from self.agent_changed(now_ms, agent)
            if voice and not self._ready and agent.attributes.get(STATE) != "initializing":
                self._ready = True
                yield ev.Ready()


def _reason(number: int) -> str:
    known = models.DisconnectReason.DESCRIPTOR.values_by_number.get(number)
    return known.name.lower().replace("_", " ") if known else f"reason {number}"


def _unfolded(value: Any) -> Any:
    """Put each JSON object that is held in a text, such as a participant's metadata, in that text's place."""
    if isinstance(value, dict):
        return {name: _unfolded(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_unfolded(inner) for inner in value]
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return parse_json(value)
    return value
