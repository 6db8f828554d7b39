"""OpenAI Realtime, over WebSocket and WebRTC. It reads GA and beta names, and writes what the server speaks."""

from collections.abc import Iterator
from math import inf
from typing import Any

from gate import events as ev
from gate.model.wire import Message, Sound
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Protocol,
    Request,
    ToolRequest,
    checked_rate,
    from_base64,
    parse_json,
    session_mapping,
    to_base64,
    wire_bps,
)
from player.codecs import AudioFormat, Encoding, Samples, encode

_ENCODINGS: dict[str, Encoding] = {
    "audio/pcm": "pcm16", "audio/pcmu": "ulaw", "audio/pcma": "alaw",
    "pcm16": "pcm16", "g711_ulaw": "ulaw", "g711_alaw": "alaw",
}  # fmt: skip
_BETA_KEYS = {
    "modalities", "voice", "input_audio_format", "output_audio_format", "input_audio_transcription",
    "input_audio_noise_reduction", "turn_detection", "temperature", "max_response_output_tokens", "speed",
}  # fmt: skip

_SESSION_WAIT_MS = 1000.0


def _audio_side(session: dict[str, Any], side: str) -> dict[str, Any]:
    return (session.get("audio") or {}).get(side) or {}


class Realtime(Protocol):
    signals = frozenset({"text", "done", "tools", "caller_turn", "clear"})
    data_channel = "oai-events"
    names_speakers = True
    option_names = ("hidden_results",)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        session = session_mapping(config, "the session of session.update")
        self._formats = dict.fromkeys(("input", "output"), AudioFormat("pcm16", config.rate or 24_000))
        self._hidden_results = config.options.get("hidden_results", False)
        if not isinstance(self._hidden_results, bool):
            raise ValueError("`options.hidden_results` must be true or false")
        self._barge_in = True
        # When to ask for a greeting, if the server has not opened its session by then.
        self._greeting_ms = inf
        self._response: str | None = None  # the latest
        self._active = False
        # Each item has its own audio-done, so an item that follows one is a further reply of its response.
        self._replies: dict[str | None, list[str | None]] = {}
        self._item_replies: dict[tuple[str | None, str], str | None] = {}
        # For truncation: each reply's audio items, with how long each is.
        self._items: dict[str | None, dict[tuple[str, int], float]] = {}
        self._finished: set[str | None] = set()  # replies whose audio-done has been given
        self._calls: dict[str, str] = {}  # tool calls with no output yet: id and name
        self._requested: set[str] = set()
        self._worded: set[tuple[str | None, str | None]] = set()  # items whose text came in deltas
        self._spoke = self._owes_response = False
        try:
            self._configure(session)
            detection = _audio_side(session, "input") or session
            # Only our own session says so. A relay that switches these off does the work itself, and some
            # servers show null for a detector that is on.
            self._detects_turns = detection.get("turn_detection", {}) is not None
            self._asks_each_turn = (detection.get("turn_detection") or {}).get("create_response") is False
        except (ValueError, LookupError, TypeError, AttributeError):
            formats = ", ".join(_ENCODINGS)
            raise ValueError(
                f"`session` has audio settings that cannot be read. The formats are {formats}"
            ) from None

    def _configure(self, session: dict[str, Any]) -> None:
        for side, before in self._formats.items():
            named = _audio_side(session, side).get("format") or session.get(f"{side}_audio_format")
            if named:
                fields = named if isinstance(named, dict) else {"type": named}
                encoding = _ENCODINGS[fields.get("type") or "audio/pcm"]
                pcm_rate = before.rate if before.encoding == "pcm16" else 24_000
                rate = int(fields.get("rate") or pcm_rate) if encoding == "pcm16" else 8000
                self._formats[side] = AudioFormat(encoding, checked_rate(rate))
        for holder in (_audio_side(session, "input"), session):
            if "turn_detection" in holder:
                self._barge_in = (holder["turn_detection"] or {}).get("interrupt_response") is not False
        self.caller_rate = self._formats["input"].rate
        down, up = (wire_bps(self._formats[side], in_base64=True) for side in ("output", "input"))
        self.wire_bps = (down, up)

    async def negotiate(self, address: Address, offer: str, post: Post) -> str:
        return (await post(Request(address, offer.encode(), "application/sdp"))).decode(errors="replace")

    def open(self, now_ms: float) -> None:
        if session := self.config.session:
            # A session written in the beta's shape has no `type`.
            kind = {} if _BETA_KEYS & session.keys() else {"type": "realtime"}
            self.send_json({"type": "session.update", "session": kind | session})
        if self.config.request_greeting:
            self._greeting_ms = now_ms + _SESSION_WAIT_MS

    def tick(self, now_ms: float) -> None:
        if now_ms >= self._greeting_ms:
            self._ask_for_greeting()

    def _ask_for_greeting(self) -> None:
        if self._greeting_ms < inf:
            self._greeting_ms = inf
            self.send_json({"type": "response.create"})

    def _session_created(self, session: dict[str, Any]) -> None:
        asked = self.config.session or {}
        self._configure(session)
        self._configure(asked)  # our update is on its way
        # A server that shows null for a format uses one of its own, until it is told the usual one.
        unset = {
            side: {"format": {"type": "audio/pcm", "rate": 24_000}}
            for side, format in self._formats.items()
            if _audio_side(session, side).get("format", {}) is None
            and not _audio_side(asked, side).get("format")
            and format == AudioFormat("pcm16", 24_000)
        }
        if unset and not self.config.webrtc:
            self.send_json({"type": "session.update", "session": {"type": "realtime", "audio": unset}})
        self._ask_for_greeting()

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        fields = parse_json(message)
        response = fields.get("response_id") or self._response
        match fields["type"]:
            case "response.output_audio.delta" | "response.audio.delta":
                yield self._sound(self._reply(response, fields), fields)
            case "response.output_audio_transcript.delta" | "response.audio_transcript.delta":
                self._worded.add((response, fields.get("item_id")))
                self._spoke = True
                yield ev.Text(fields["delta"], self._reply(response, fields))
            case "response.output_audio_transcript.done" | "response.audio_transcript.done":
                if (response, fields.get("item_id")) not in self._worded:
                    yield ev.Text(fields["transcript"], self._reply(response, fields))
            case "response.output_audio.done" | "response.audio.done" if not self.config.webrtc:
                self._finished.add(reply := self._reply(response, fields))
                yield ev.AudioDone(reply)
            case "output_audio_buffer.stopped":
                yield ev.AudioDone(response)
            case "output_audio_buffer.cleared":
                yield ev.Clear(response)
            case "response.created":
                body = fields.get("response") or {}
                self._response, self._active, self._spoke = body.get("id"), True, False
                if self._hidden_results:
                    yield from map(ev.ToolEnd, self._calls)
                    self._calls.clear()
                # Some servers use an id again, for a response or for a tool call that is over.
                self._finished.discard(self._response)
                self._requested &= self._calls.keys()
                speaker = (body.get("metadata") or {}).get("speaker")
                yield ev.ReplyStart(self._response, None if speaker is None else str(speaker))
                if not self.config.webrtc:
                    yield ev.Busy(True)  # a further item, or a tool call, may follow an item's audio-done
            case "output_audio_buffer.started":
                self._spoke = True
            case "response.done":
                yield from self._response_done(fields.get("response") or {})
            case "input_audio_buffer.speech_started" if self._barge_in and not self.config.webrtc:
                yield ev.Clear()
            case "input_audio_buffer.committed":
                yield ev.CallerTurn(fields.get("item_id"))
                self._owes_response |= self._asks_each_turn
                self._ask_for_answer()
            case "conversation.item.input_audio_transcription.completed":
                yield ev.CallerTurn(fields.get("item_id"), fields.get("transcript") or "")
            case "session.created":
                self._session_created(fields.get("session") or {})
            case "session.updated":
                self._configure(fields.get("session") or {})
            case "error":
                error = fields.get("error")
                yield ev.AgentError(str(error.get("message", error) if isinstance(error, dict) else error))
            case kind:
                yield from self._tool_events(kind, fields)

    def _reply(self, response: str | None, fields: dict[str, Any]) -> str | None:
        """The id of the reply that a message's item belongs to."""
        replies = self._replies.setdefault(response, [response])
        if not (item := fields.get("item_id")):
            return replies[-1]
        if (response, item) not in self._item_replies:
            if replies[-1] in self._finished and self._active and response == self._response:
                replies.append(f"{response}#{len(replies) + 1}")
            self._item_replies[response, item] = replies[-1]
        return self._item_replies[response, item]

    def _sound(self, reply: str | None, fields: dict[str, Any]) -> Sound:
        data, format = from_base64(fields["delta"]), self._formats["output"]
        self._spoke = True
        if item := fields.get("item_id"):
            lengths = self._items.setdefault(reply, {})
            key = (item, fields.get("content_index", 0))
            lengths[key] = lengths.get(key, 0.0) + len(data) / format.sample_bytes * 1000 / format.rate
        return Sound(data, format, reply)

    def _tool_events(self, kind: str, fields: dict[str, Any]) -> Iterator[Output]:
        item = fields.get("item") or {}
        match kind, item.get("type"):
            case "response.output_item.added", "function_call":
                yield from self._call(item, complete=False)
            case "response.output_item.done", "function_call":
                yield from self._call(item, complete=item.get("status") != "incomplete")
            case "response.function_call_arguments.done", _:
                yield from self._call(fields, complete=True)
            case _, "function_call_output" if kind.startswith(
                ("conversation.item.", "response.output_item.")
            ):
                if self._calls.pop(item["call_id"], None) is not None:
                    yield ev.ToolEnd(item["call_id"])
                    self._ask_for_answer()
            case "response.mcp_call.in_progress", _:
                yield ev.ToolStart(fields["item_id"], "mcp")
            case (("response.mcp_call.completed" | "response.mcp_call.failed"), _):
                yield ev.ToolEnd(fields["item_id"])

    def _call(self, fields: dict[str, Any], *, complete: bool) -> Iterator[Output]:
        call = fields["call_id"]
        if call in self._requested:
            return
        if call not in self._calls:
            self._calls[call] = fields.get("name") or ""
            yield ev.ToolStart(call, self._calls[call])
        if complete:
            self._requested.add(call)
            yield ToolRequest(call, self._calls[call] or fields.get("name") or "")

    def _response_done(self, body: dict[str, Any]) -> Iterator[Output]:
        response, status = body.get("id") or self._response, body.get("status")
        self._active = self._active and self._response not in (None, response)
        replies = self._replies.get(response, [response])
        if status == "cancelled":
            yield from map(ev.Clear, replies)
        else:
            if status in ("failed", "incomplete"):
                yield ev.AgentError(f"the response ended as {status}: {body.get('status_details')}")
            for item in body.get("output") or []:
                if item.get("type") == "function_call" and item.get("status") != "incomplete":
                    yield from self._call(item, complete=True)
            if replies[-1] not in self._finished and not (self.config.webrtc and self._spoke):
                yield ev.AudioDone(replies[-1])
        if status in ("cancelled", "failed", "incomplete"):
            # These were cut off before their arguments were whole.
            for call in sorted(self._calls.keys() - self._requested):
                del self._calls[call]
                yield ev.ToolEnd(call)
        if not self._active and not self.config.webrtc:
            yield ev.Busy(False)
        self._ask_for_answer()

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        item = {"type": "function_call_output", "call_id": request.call, "output": result}
        self.send_json({"type": "conversation.item.create", "item": item})
        self._calls.pop(request.call, None)
        # A silent tool needs no more said, unless nothing has been said yet.
        self._owes_response |= not silent or not self._spoke
        self._ask_for_answer()

    def _ask_for_answer(self) -> None:
        """One request for all of a response's tools, and only once it is over: sooner is an error."""
        if self._owes_response and not self._active and not self._calls:
            self._owes_response = False
            self.send_json({"type": "response.create"})

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        audio = to_base64(encode(samples, self._formats["input"].encoding))
        self.outbox.append(f'{{"type":"input_audio_buffer.append","audio":"{audio}"}}')

    def line_spoken(self, now_ms: float) -> None:
        if not self._detects_turns:
            self.send_json({"type": "input_audio_buffer.commit"})
            self.send_json({"type": "response.create"})

    def reply_cut(self, now_ms: float, reply: str | None, heard_ms: float) -> None:
        for (item, part), length_ms in self._items.pop(reply, {}).items():
            if heard_ms <= length_ms + 0.001:
                end_ms = int(max(0.0, heard_ms))
                truncate = {"item_id": item, "content_index": part, "audio_end_ms": end_ms}
                self.send_json({"type": "conversation.item.truncate", **truncate})
            heard_ms -= length_ms
