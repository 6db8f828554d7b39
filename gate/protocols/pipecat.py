"""Pipecat's RTVI messages: in protobuf frames over a WebSocket, or on SmallWebRTC's data channel.

Tool and model events leave the bot at once, while speech and its words wait their turn in a paced queue.
So a filler can trail its tool, and `bot-stopped-speaking` ends an utterance and not the turn.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from gate import events as ev
from gate.model.redaction import BLANK
from gate.model.wire import Message, Sound, Unreachable
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Protocol,
    ToolRequest,
    ice_servers_in,
    parse_json,
    post_json,
    wire_bps,
)
from gate.protocols.pipecat_frames import audio_frame, message_frame, read_frame
from player.codecs import AudioFormat, Samples, encode

RTVI_VERSION = "2.1.0"
_READY_ID = "ready"
# A bot too old to announce interruptions has been cut off if it stops this soon after hearing the caller.
_CUT_MS = 300.0


class _Model:
    """What the bot's language model is doing, as far as its events show."""

    def __init__(self) -> None:
        self.running = False
        self.streams_text = False  # it has ever shown a token
        self.after_tool = False  # a tool has ended in this turn
        self.answering = False  # a run has begun since then
        self.answered = False  # and has made words
        self.unspoken = False  # which have not been spoken yet

    @property
    def busy(self) -> bool:
        return self.running or self.unspoken

    def reset(self, *, after_tool: bool) -> None:
        self.after_tool = after_tool
        self.answering = self.answered = self.unspoken = False

    def start(self) -> None:
        self.running, self.answering = True, self.after_tool

    def token(self) -> None:
        self.streams_text = True
        if self.answering and not self.answered:
            self.answered = self.unspoken = True


class Pipecat(Protocol):
    """Follows the bot's model and its speech apart, to tell a filler from an answer."""

    # A bot can switch off any of RTVI's events, or all of them, so each counts once it has been seen.
    signals = frozenset({"clear"})
    data_channel = "chat"
    sends_dtmf = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.session is not None and not config.webrtc:
            raise ValueError("Pipecat takes a `session` only over WebRTC, as the offer's request_data")
        self.caller_rate = config.rate or 16_000
        down, up = (
            wire_bps(AudioFormat("pcm16", rate), in_base64=False) for rate in (24_000, self.caller_rate)
        )
        self.wire_bps = (down, up)
        self._data = config.session  # until it has been sent
        self._model = _Model()
        self._sent = 0
        self._version = (0, 0)
        self._speaking = False
        self._caller_ms = -inf  # when the bot last heard the caller start
        self._segments: set[object] = set()  # a sentence is sent again at each step of its progress
        self._has_segments = False  # the latest utterance has
        self._words: list[str] = []  # of the utterance under way
        self._has_answer = False  # among them
        self._calls: dict[str, dict[str, Any] | None] = {}  # once a call has a name: its arguments

    async def create_call(self, address: Address, post: Post) -> Address:
        """Pipecat's runner makes a session at /start, and names the STUN and TURN servers for it."""
        parts = urlsplit(address.url)
        if not self.config.webrtc or not parts.path.endswith("/start"):
            return address
        start = {"transport": "webrtc"} | ({} if self._data is None else {"body": self._data})
        answer, self._data = await post_json(post, address, start), None
        self.config.secrets.add(session := _text_in(answer, "sessionId"))
        path = f"{parts.path.removesuffix('/start')}/sessions/{quote(session, safe='')}/api/offer"
        ice = answer.get("iceConfig")
        servers = ice_servers_in(ice.get("iceServers") if isinstance(ice, dict) else None, self.config)
        return replace(address, url=parts._replace(path=path).geturl(), ice_servers=servers)

    async def negotiate(self, address: Address, offer: str, post: Post) -> str:
        address = await self.create_call(address, post)  # in case it has not been made yet
        body = {"sdp": offer, "type": "offer"} | ({} if self._data is None else {"request_data": self._data})
        return _text_in(await post_json(post, address, body), "sdp")

    def open(self, now_ms: float) -> None:
        # No pings follow. After a first one, SmallWebRTC would take any 3 s stall for a hang-up.
        self._send("client-ready", {"version": RTVI_VERSION, "about": {"library": "playgate"}}, _READY_ID)

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        content = read_frame(message) if isinstance(message, bytes) else message
        if isinstance(content, Sound):
            yield content
        elif content is not None:
            was_busy = self._model.busy
            yield from self._message(now_ms, parse_json(content))
            if self._model.busy != was_busy:
                yield ev.Busy(self._model.busy)

    def _message(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        data, model = fields.get("data") or {}, self._model
        match kind := fields.get("type"):
            case "bot-ready":
                version = re.match(r"(\d+)\.(\d+)", str(data.get("version")))
                self._version = (int(version[1]), int(version[2])) if version else (0, 0)
                yield ev.Observed(["text", "caller_turn", *(["tools"] if self._version >= (1, 2) else [])])
            case "bot-started-speaking":
                self._speaking = True
                self._has_segments = model.unspoken = False
                yield from self.see_signal("done")
            case "bot-stopped-speaking":
                self._speaking = False
                cut = self._version < (2, 0) and now_ms < self._caller_ms + _CUT_MS
                yield from self._give_words()
                yield ev.Clear() if cut else ev.AudioDone()
            case "interruption" | "bot-interrupted":
                yield from self._give_words()
                model.running = False
                model.reset(after_tool=False)
                yield ev.Clear()
            case "bot-output" if data.get("will_be_spoken"):
                self._has_segments = True
                if (segment := data.get("segment_id", data["text"])) not in self._segments:
                    self._segments.add(segment)
                    yield from self._spoken(data["text"])
            case "bot-tts-text" if not self._has_segments:
                yield from self._spoken(data["text"])
            case "bot-llm-started":
                model.start()
            case "bot-llm-text":
                model.token()
            case "bot-llm-stopped":
                model.running = False
            case "user-started-speaking":
                self._caller_ms = now_ms
            case "user-stopped-speaking":
                model.reset(after_tool=False)
                self._segments.clear()
                yield ev.CallerTurn()
            case "llm-function-call-in-progress" | "llm-function-call":
                yield from self._tool_called(data)
            case "llm-function-call-stopped" if data["tool_call_id"] in self._calls:
                del self._calls[data["tool_call_id"]]
                model.reset(after_tool=True)
                yield ev.ToolEnd(data["tool_call_id"])
            # A bot of another version complains of ours, and goes on.
            case "error" | "error-response" if kind == "error" or fields.get("id") != _READY_ID:
                yield ev.AgentError(str(data.get("error") or data.get("message")))
            case "signalling" if fields["message"]["type"] == "peerLeft":
                yield ev.Closed()

    def _spoken(self, text: str) -> Iterator[Output]:
        model = self._model
        model.unspoken = False
        self._has_answer |= model.answered
        # While the model has made nothing since its tool, whatever is spoken was queued before.
        trails = model.answering and model.streams_text and not model.answered
        self._words.append("" if trails else f"{text.strip()} ")
        # After a tool they wait, until their audio is sure to have opened a reply apart from the filler's.
        if "done" not in self.seen_signals or (self._speaking and not model.after_tool):
            yield from self._give_words()

    def _give_words(self) -> Iterator[Output]:
        if self._words:
            yield ev.Text("".join(self._words), None, self._has_answer)
        self._words, self._has_answer = [], False

    def _tool_called(self, data: dict[str, Any]) -> Iterator[Output]:
        call, name = data["tool_call_id"], data.get("function_name") or ""  # hidden, by default
        if call not in self._calls or (name and self._calls[call] is None):
            self._calls[call] = None
            yield ev.ToolStart(call, name)
        if name and self._calls[call] is None:
            self._calls[call] = data.get("arguments") or data.get("args") or {}
            yield ToolRequest(call, name)

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        try:
            value: object = parse_json(result)
        except ValueError:
            value = result
        self._model.reset(after_tool=not silent)
        call = {"function_name": request.name, "tool_call_id": request.call}
        arguments = self._calls.pop(request.call, None) or {}
        self._send("llm-function-call-result", {**call, "arguments": arguments, "result": value})

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        self.outbox.append(audio_frame(encode(samples, "pcm16"), self.caller_rate))

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self._send("dtmf", {"buttons": [digit]})

    def close(self, now_ms: float) -> None:
        self._send("disconnect-bot", {})

    def as_text(self, message: Message) -> str:
        try:
            content = read_frame(message) if isinstance(message, bytes) else message
        except ValueError:
            content = None
        if not isinstance(content, str):
            return f"({len(message)} bytes)"
        return re.sub(r'(?<="buttons":\[")[\d*#]', BLANK, content)  # the keys may spell a PIN

    def _send(self, kind: str, data: dict[str, Any], id: str | None = None) -> None:
        self._sent += 1
        message = {"label": "rtvi-ai", "type": kind, "id": id or str(self._sent), "data": data}
        text = msgspec.json.encode(message).decode()
        self.outbox.append(text if self.config.webrtc else message_frame(text))


def _text_in(answer: dict[str, Any], key: str) -> str:
    if not isinstance(value := answer.get(key), str):
        raise Unreachable(f"the bot's answer holds no `{key}`. Give the address of its /api/offer or /start")
    return value
