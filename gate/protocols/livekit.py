"""LiveKit Agents: its state, its transcriptions, and the session stream that recent Python agents send.

A reply is a stretch of the state `speaking`. The state comes as an attribute, which travels apart from all
else and can skip a short state. The session stream has it too, in order with tools and words, so that is used
once it has caught up.
"""

import codecs
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from livekit.protocol import models
from livekit.protocol.agent_pb import agent_session as session

from gate import events as ev
from gate.model import ceilings
from gate.protocols.base import Address, Config, Output, Post, ToolRequest
from gate.protocols.livekit_room import STATE, RoomProtocol, pack
from gate.protocols.livekit_token import Credentials
from player.rules import parse_duration_ms

_TRANSCRIPTION, _SESSION = "lk.transcription", "lk.agent.session"
_STATES = {number: name.removeprefix("AS_").lower() for name, number in session.AgentState.items()}
_KEYS = "0123456789*#ABCD"  # in the order of their codes
_MOST_STREAMS = 64
# The first words of a short reply can come this long after the state has left `speaking`.
_WORDS_TRAIL_MS = 500.0


@dataclass
class _Stream:
    """A data stream that is open."""

    header: models.DataStream.Header
    from_caller: bool  # the agent sent it in our name: it is what the agent heard
    content: bytearray = field(default_factory=bytearray)  # empty for the agent's words, which are not held
    early_for: int | None = None  # the reply that its words belong to, if that had not begun
    decoder: codecs.IncrementalDecoder = field(
        default_factory=lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )


class LiveKit(RoomProtocol):
    """A room of its own for each call. An agent can switch off any signal, so each counts once it is seen."""

    option_names = ("api_key", "api_secret", "agent_name", "token", "attributes", "join_timeout")
    sends_dtmf = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._credentials = Credentials(config)
        if "join_timeout" in config.options:
            try:
                self.join_timeout_ms = parse_duration_ms(str(config.options["join_timeout"]))
            except ValueError as error:
                raise ValueError(f"`options.join_timeout`: {error}") from None
        self.absent_remedy = _absent_remedy(self._credentials)
        self._streams: dict[str, _Stream] = {}
        self._state = ""
        self._follows_session = False
        self._replies = 0
        self._wordless_until_ms = 0.0  # the latest reply has no words, and takes those that come before this
        self._early_words = ""
        self._spoken: session.ChatMessage | None = None  # what the session has filed for the open reply
        self._hears_caller = False
        self._turn, self._turn_taken = 0, False
        self._pressed = False
        self._tools: set[str] = set()

    async def create_call(self, address: Address, post: Post) -> Address:
        """Add the token. The server makes the room when we join it."""
        if self._credentials.signs:
            check = "the API key and its secret (LIVEKIT_API_KEY, LIVEKIT_API_SECRET), and that they are this server's"
        else:
            check = "that the token has not expired, and is for this server"
        token = self._credentials.token()
        return replace(self.with_token(address, token) if token else address, check=check)

    def agent_changed(self, now_ms: float, agent: models.ParticipantInfo) -> Iterator[Output]:
        """Follow the state attribute, until the session stream takes over."""
        if STATE in agent.attributes and not self._follows_session:
            yield from self._enter(now_ms, agent.attributes[STATE])

    def data_received(self, now_ms: float, packet: models.DataPacket) -> Iterator[Output]:
        """Put streams together. The older `transcription` packets only repeat them."""
        match packet.WhichOneof("value"):
            case "stream_header" if (header := packet.stream_header).topic in (_TRANSCRIPTION, _SESSION):
                stream = _Stream(header, packet.participant_identity == self.identity)
                if self._state not in ("", "speaking") and now_ms > self._wordless_until_ms:
                    stream.early_for = self._replies + 1
                if header.HasField("inline_content"):
                    yield from self._chunk(stream, header.inline_content)
                    yield from self._whole(now_ms, stream)
                else:
                    self._streams[header.stream_id] = stream
                    if len(self._streams) > _MOST_STREAMS:
                        del self._streams[next(iter(self._streams))]
            case "stream_chunk" if packet.stream_chunk.stream_id in self._streams:
                yield from self._chunk(
                    self._streams[packet.stream_chunk.stream_id], packet.stream_chunk.content
                )
            case "stream_trailer" if packet.stream_trailer.stream_id in self._streams:
                stream = self._streams.pop(packet.stream_trailer.stream_id)
                yield from self._whole(now_ms, stream)
            case "rpc_request":
                request = packet.rpc_request
                self._send(rpc_ack=models.RpcAck(request_id=request.id))
                yield ev.ToolStart(request.id, request.method)
                yield ToolRequest(request.id, request.method, client_only=True)

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        """Answer a remote procedure call, as the agent's own frontend would."""
        self._send(rpc_response=models.RpcResponse(request_id=request.call, payload=result))

    def line_started(self, now_ms: float, *, backchannel: bool) -> None:
        """Count what the agent hears from now on as a new turn."""
        self._next_turn()

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        """Send a key as LiveKit's SIP bridge does."""
        self._pressed = True
        self._send(sip_dtmf=models.SipDTMF(code=_KEYS.index(digit.upper()), digit=digit))

    def payload_as_text(self, payload: bytes) -> object:
        """Write an event of the session stream as JSON, and anything else as text."""
        with contextlib.suppress(DecodeError, ValueError):
            if (event := session.AgentSessionMessage.FromString(payload).event).WhichOneof("event"):
                return MessageToDict(event, preserving_proto_field_name=True)
        return super().payload_as_text(payload)

    def _send(self, **content: object) -> None:
        agent = self.roster.agent
        to = [agent.identity] if agent else []
        self.outbox.append(pack(models.DataPacket(destination_identities=to, **content)))  # type: ignore[arg-type]

    def _next_turn(self) -> None:
        """One turn can have several final transcripts, so they share an id until the agent or the caller moves on."""
        self._turn, self._turn_taken = self._turn + self._turn_taken, False

    def _enter(self, now_ms: float, state: str) -> Iterator[Output]:
        before, self._state = self._state, state
        if state == before:
            return
        yield from self.see_signal("done")
        if before == "speaking":
            self._wordless_until_ms = min(self._wordless_until_ms, now_ms + _WORDS_TRAIL_MS)
            # The agent pauses as soon as it hears the caller, and files the reply only when it is sure.
            cut = self._spoken.interrupted if self._spoken else self._hears_caller
            yield ev.Clear(self._reply) if cut else ev.AudioDone(self._reply)
        elif before != "thinking" and state in ("thinking", "speaking"):
            if self._pressed and not self._turn_taken:  # keys have no transcript
                yield ev.CallerTurn()
            self._pressed = False
            self._next_turn()
        if state == "speaking":
            self._replies, self._spoken, self._wordless_until_ms = self._replies + 1, None, inf
            yield ev.ReplyStart(self._reply)
            words, self._early_words = self._early_words, ""
            yield from self._words(words)
        elif state == "listening" and before == "thinking":
            self._early_words = ""  # they will never be spoken
        # `speaking` comes ahead of its sound, and a filler's turn must not end in between.
        yield ev.Busy(state in ("thinking", "speaking"))

    @property
    def _reply(self) -> str | None:
        return f"reply-{self._replies}" if self._replies else None

    def _words(self, text: str) -> Iterator[Output]:
        if text:
            self._wordless_until_ms = 0.0
            yield from self.see_signal("text")
            yield ev.Text(text, self._reply)

    def _chunk(self, stream: _Stream, content: bytes) -> Iterator[Output]:
        if stream.from_caller or stream.header.topic == _SESSION:
            stream.content += content[: ceilings.MESSAGE_BYTES // _MOST_STREAMS - len(stream.content)]
        elif stream.early_for == self._replies + 1:
            self._early_words = (self._early_words + stream.decoder.decode(content))[: ceilings.FIELD_CHARS]
        else:
            yield from self._words(stream.decoder.decode(content))

    def _whole(self, now_ms: float, stream: _Stream) -> Iterator[Output]:
        if stream.header.topic == _SESSION:
            with contextlib.suppress(DecodeError):  # the stream is LiveKit's own, and may change
                yield from self._session(
                    now_ms, session.AgentSessionMessage.FromString(bytes(stream.content)).event
                )
        elif stream.header.attributes.get("lk.transcription_final") == "true" and stream.content.strip():
            self._turn_taken = True
            yield from self.see_signal("caller_turn")
            yield ev.CallerTurn(f"turn-{self._turn}", stream.content.decode(errors="replace").strip())

    def _session(self, now_ms: float, event: session.AgentSessionEvent) -> Iterator[Output]:
        yield from self.see_signal("tools")
        match event.WhichOneof("event"):
            case "agent_state_changed":
                change = event.agent_state_changed
                old, new = (_STATES.get(state, "idle") for state in (change.old_state, change.new_state))
                self._follows_session |= self._state in ("", old, new)
                if self._follows_session:
                    yield from self.see_signal("clear")
                    yield from self._enter(now_ms, new)
            case "user_state_changed":
                self._hears_caller = event.user_state_changed.new_state == session.US_SPEAKING
            case "conversation_item_added":
                if (message := event.conversation_item_added.item.message).role == session.ASSISTANT:
                    self._spoken = message
            case "tool_execution_updated":
                update = event.tool_execution_updated
                if update.HasField("started"):
                    yield from self._tool_started(update.started.function_call)
                elif update.HasField("ended"):
                    yield ev.ToolEnd(update.ended.call_id)
            case "function_tools_executed":  # all that an older agent says of its tools
                for call in event.function_tools_executed.function_calls:
                    if call.call_id not in self._tools:
                        yield from self._tool_started(call)
                        yield ev.ToolEnd(call.call_id)
            case "error":
                yield ev.AgentError(event.error.message)

    def _tool_started(self, call: session.FunctionCall) -> Iterator[Output]:
        self._tools.add(call.call_id)
        yield ev.ToolStart(call.call_id, call.name)


def _absent_remedy(credentials: Credentials) -> str:
    if not credentials.signs:
        return (
            "An agent is dispatched only when a room is created, so the token must name a new room, and a "
            "named agent in its `roomConfig`. Check too that the worker is running"
        )
    if credentials.agent_name:
        return f"Check that a worker is running on this server with agent_name={credentials.agent_name!r}"
    return (
        "Check that a worker is running on this server. If it has an `agent_name`, give `options.agent_name`"
    )
