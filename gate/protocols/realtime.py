"""OpenAI Realtime, over WebSocket and WebRTC. It reads GA and beta names, and writes what the server speaks."""

from collections.abc import Iterator
from math import inf
from typing import Any

from gate import events as ev
from gate.model.wire import Message
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Protocol,
    Request,
    ToolRequest,
    parse_json,
    to_base64,
    wire_bps,
)
from gate.protocols.openai_errors import quoted, service_refusal
from gate.protocols.realtime_replies import RealtimeReplies
from gate.protocols.realtime_session import RealtimeSession
from gate.protocols.realtime_tools import RealtimeTools
from player.codecs import Samples, encode

_SESSION_WAIT_MS = 1000.0
# How long a relay gets to ask for a response itself: after an MCP call, and after the service refused one.
_RELAY_WAIT_MS, _RETRY_WAIT_MS = 500.0, 3000.0
# A server that has not reacted to a line by then has no turn detection, if it says so too.
_COMMIT_WAIT_MS = 5000.0
_CANCEL_ID = "playgate_cancel"
_SPEECH = ("response.output_audio", "response.audio", "output_audio_buffer.started")
_NO_DETECTION = (
    "the server shows `turn_detection: null` and took no turn, so it waits for the client to end each one. "
    "Set `agent.session: {audio: {input: {turn_detection: null}}}`, and the gate will"
)


class Realtime(Protocol):
    """Does a client's duties too: it asks for responses, answers tools, and truncates what was not heard."""

    signals = frozenset({"text", "done", "tools", "caller_turn", "clear"})
    data_channel = "oai-events"
    names_speakers = True
    option_names = ("hidden_results",)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._hidden_results = config.options.get("hidden_results", False)
        if not isinstance(self._hidden_results, bool):
            raise ValueError("`options.hidden_results` must be true or false")
        self._session = RealtimeSession(config)
        self._tools = RealtimeTools(self._session.functions)
        self._replies = RealtimeReplies()
        self._follow_formats()
        self._response: str | None = None  # the latest
        self._active: set[str | None] = set()
        # Responses outside the conversation, such as a relay's summaries. They count once they speak.
        self._aside: dict[str | None, dict[str, Any]] = {}
        self._names_conversation = False
        self._worded: set[tuple[str | None, str | None]] = set()  # items whose text came in deltas
        self._idle_items: set[str] = set()  # silence that the server committed by itself
        self._spoke = self._owes_response = self._takes_turns = self._backchannel = False
        self._playing = False  # over WebRTC: the server's queue holds audio
        self._refusal: ev.Blocked | None = None
        # When to ask for a greeting, to ask for an MCP call's answer, and to give up on the server.
        self._greeting_ms = self._mcp_ms = self._give_up_ms = inf

    def _follow_formats(self) -> None:
        formats = self._session.formats
        self.caller_rate = formats["input"].rate
        self.wire_bps = (
            wire_bps(formats["output"], in_base64=True),
            wire_bps(formats["input"], in_base64=True),
        )

    async def negotiate(self, address: Address, offer: str, post: Post) -> str:
        return (await post(Request(address, offer.encode(), "application/sdp"))).decode(errors="replace")

    def open(self, now_ms: float) -> None:
        if self._session.asked:
            self.send_json(self._session.update())
        if self.config.request_greeting:
            self._greeting_ms = now_ms + _SESSION_WAIT_MS

    def tick(self, now_ms: float) -> None:
        if now_ms >= self._greeting_ms:
            self._ask_for_greeting()
        if now_ms >= self._give_up_ms:
            self._give_up_ms = inf
            self.notices.append(self._refusal or ev.Blocked(_NO_DETECTION))
        self._ask_for_answer(now_ms)

    def _ask_for_greeting(self) -> None:
        if self._greeting_ms < inf:
            self._greeting_ms = inf
            self.send_json({"type": "response.create"})

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        fields = parse_json(message)
        kind, body = fields["type"], fields.get("response") or {}
        response = fields.get("response_id") or body.get("id") or self._response
        if response in self._aside and kind != "response.created":
            if not kind.startswith(_SPEECH):
                return
            yield from self._response_began(self._aside.pop(response))
        if kind.startswith(_SPEECH):
            yield from self._speech(kind, response, fields)
            return
        match kind:
            case "output_audio_buffer.stopped" | "output_audio_buffer.cleared":
                self._playing = False
                yield ev.AudioDone(response) if kind.endswith("stopped") else ev.Clear(response)
            case "response.created" if self._is_aside(body):
                self._aside[body.get("id")] = body
            case "response.created":
                yield from self._response_began(body)
            case "response.done":
                yield from self._response_done(now_ms, response, body)
            case "session.created":
                unset = self._session.created(fields.get("session") or {})
                self._follow_formats()
                if unset and not self.config.webrtc:
                    self.send_json(
                        {"type": "session.update", "session": {"type": "realtime", "audio": unset}}
                    )
                self._ask_for_greeting()
            case "session.updated":
                self._session.updated(fields.get("session") or {})
                self._follow_formats()
            case "error":
                yield from self._error(now_ms, fields.get("error"))
            case _:
                yield from self._caller_events(kind, fields)
                yield from self._tools.receive(kind, fields, response)
        self._ask_for_answer(now_ms)

    def _speech(self, kind: str, response: str | None, fields: dict[str, Any]) -> Iterator[Output]:
        reply = self._replies.of_item(response, fields, active=response in self._active)
        item = (response, fields.get("item_id"))
        match kind.replace("response.output_", "response."):
            case "response.audio.delta":
                self._spoke, self._tools.mcp_result_unspoken = True, False
                yield self._replies.sound(reply, fields, self._session.formats["output"])
            case "response.audio_transcript.delta":
                self._worded.add(item)
                self._spoke = True
                yield ev.Text(fields["delta"], reply)
            case "response.audio_transcript.done" if item not in self._worded:
                yield ev.Text(fields["transcript"], reply)
            case "response.audio.done" if not self.config.webrtc:
                self._replies.finished.add(reply)
                yield ev.AudioDone(reply)
            case "output_audio_buffer.started":
                self._spoke = self._playing = True

    def _caller_events(self, kind: str, fields: dict[str, Any]) -> Iterator[Output]:
        item = fields.get("item_id")
        match kind:
            case "input_audio_buffer.speech_started":
                self._server_reacted()
                if self._session.barge_in and not self.config.webrtc:
                    yield ev.Clear()
            case "input_audio_buffer.timeout_triggered":
                self._idle_items.add(fields["item_id"])
                yield ev.IdlePrompt()
            case "input_audio_buffer.committed":
                self._server_reacted()
                self._owes_response |= self._session.asks_each_turn
                if item not in self._idle_items:
                    yield ev.CallerTurn(item)
            case "conversation.item.input_audio_transcription.completed" if item not in self._idle_items:
                yield ev.CallerTurn(item, fields.get("transcript") or "")

    def _server_reacted(self) -> None:
        self._takes_turns = True
        if self._refusal is None:
            self._give_up_ms = inf

    def _is_aside(self, body: dict[str, Any]) -> bool:
        self._names_conversation |= body.get("conversation_id", "") is not None
        # Some servers write null for every response.
        modalities = body.get("output_modalities") or body.get("modalities") or ["audio"]
        return body.get("conversation_id", "") is None and (
            self._names_conversation or "audio" not in modalities
        )

    def _response_began(self, body: dict[str, Any]) -> Iterator[Output]:
        self._response, self._spoke = body.get("id"), False
        # The conversation has one response at a time, whether or not the last one's end was passed on.
        outside = self._names_conversation and body.get("conversation_id", "") is None
        self._active = {self._response, *(self._active if outside else ())}
        self._refusal, self._give_up_ms = None, inf
        yield from self._tools.response_began(hides_results=self._hidden_results)
        self._replies.finished.discard(self._response)  # some servers use an id again
        speaker = (body.get("metadata") or {}).get("speaker")
        yield ev.ReplyStart(self._response, None if speaker is None else str(speaker))
        if not self.config.webrtc:
            yield ev.Busy(True)  # a further item, or a tool call, may follow an item's audio-done

    def _response_done(self, now_ms: float, response: str | None, body: dict[str, Any]) -> Iterator[Output]:
        self._active -= {None, response}
        replies, status = self._replies.of_response(response), body.get("status")
        if status == "cancelled":
            yield from map(ev.Clear, replies)
        elif status in ("failed", "incomplete"):
            details = body.get("status_details") or {}
            if refusal := service_refusal(details.get("error")):
                yield from self._refused(now_ms, refusal, retry=not self._spoke)
            else:
                cause = quoted(details.get("error") or details.get("reason") or "no reason given")
                yield ev.CutOff(f"the response ended as {status}: {cause}", replies[-1])
        yield from self._tools.response_ended(response, body)
        still_playing = self.config.webrtc and self._spoke
        if status != "cancelled" and replies[-1] not in self._replies.finished and not still_playing:
            yield ev.AudioDone(replies[-1])
        if not self._active and not self.config.webrtc:
            yield ev.Busy(False)

    def _error(self, now_ms: float, error: Any) -> Iterator[Output]:
        if refusal := service_refusal(error):
            yield from self._refused(now_ms, refusal, retry=True)
        elif refusal := self._session.refusal(error):
            yield refusal
        # Our cancel may cross the response's own end.
        elif not (isinstance(error, dict) and error.get("event_id") == _CANCEL_ID):
            yield ev.AgentError(str(error.get("message", error) if isinstance(error, dict) else error))

    def _refused(self, now_ms: float, refusal: ev.Blocked, *, retry: bool) -> Iterator[Output]:
        """End the call, unless a relay gets a response at another try."""
        if not retry:
            yield refusal
            return
        self._refusal, self._give_up_ms = refusal, min(self._give_up_ms, now_ms + _RETRY_WAIT_MS)
        yield ev.AgentError(refusal.message)

    def closed(self, now_ms: float, close: ev.Closed) -> Iterator[ev.Event]:
        if self._refusal:
            yield self._refusal

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        item = self._tools.answer(request.call, result)
        self.send_json({"type": "conversation.item.create", "item": item})
        # A silent tool needs no more said, unless nothing has been said yet. An approved one has yet to run.
        self._owes_response |= not silent or not self._spoke or "approve" in item
        self._ask_for_answer(now_ms)

    def _ask_for_answer(self, now_ms: float) -> None:
        """Ask once for all of a response's tools, and only when it is over: sooner is an error."""
        idle = not self._active and not self._tools.open
        if idle and self._tools.mcp_result_unspoken:
            # With a session of our own, there is no relay to wait for.
            self._mcp_ms = min(self._mcp_ms, now_ms + (0.0 if self._session.asked else _RELAY_WAIT_MS))
        else:
            self._mcp_ms = inf
        if idle and (self._owes_response or now_ms >= self._mcp_ms):
            self._owes_response = self._tools.mcp_result_unspoken = False
            self.send_json({"type": "response.create"})

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        audio = to_base64(encode(samples, self._session.formats["input"].encoding))
        self.outbox.append(f'{{"type":"input_audio_buffer.append","audio":"{audio}"}}')

    def line_started(self, now_ms: float, *, backchannel: bool) -> None:
        self._backchannel = backchannel
        if self._session.detects_turns:
            return
        self.send_json({"type": "input_audio_buffer.clear"})  # the silence since the last line
        if backchannel:
            return
        # With no turn detection, barge-in is the client's job.
        if self._active:
            self.send_json({"type": "response.cancel", "event_id": _CANCEL_ID})
        if not self.config.webrtc:
            self.notices.append(ev.Clear())
        elif self._playing:
            self.send_json({"type": "output_audio_buffer.clear"})

    def line_spoken(self, now_ms: float) -> None:
        if self._backchannel:
            return
        if not self._session.detects_turns:
            self.send_json({"type": "input_audio_buffer.commit"})
            self._owes_response = True
            self._ask_for_answer(now_ms)
        elif self._session.shows_no_detection and not self._takes_turns and not self._active:
            self._give_up_ms = min(self._give_up_ms, now_ms + _COMMIT_WAIT_MS)

    def reply_cut(self, now_ms: float, reply: str | None, heard_ms: float) -> None:
        for message in self._replies.truncations(reply, heard_ms):
            self.send_json(message)
