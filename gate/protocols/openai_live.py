"""OpenAI Live over a WebSocket. Its audio never pauses, and no event ends a reply or a turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gate import events as ev
from gate.model.wire import Message, Sound
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Protocol,
    ToolRequest,
    api_key,
    from_base64,
    parse_json,
    session_mapping,
    text_option,
    to_base64,
    wire_bps,
    with_api_key,
)
from gate.protocols.captions import Captions
from gate.protocols.openai_errors import quoted, service_refusal
from player.codecs import AudioFormat, Encoding, Samples, encode

_ENCODINGS: dict[str, Encoding] = {"audio/pcm": "pcm16", "audio/pcmu": "ulaw", "audio/pcma": "alaw"}
# The name under `tools` for work that the model hands to the client. The event itself names no tool.
_DELEGATION = "delegation"


class OpenAiLive(Protocol):
    """Starts a session, runs what is delegated to the client, and closes the session."""

    signals = frozenset({"text", "tools"})
    handshake = True
    option_names = ("api_key", "model", "greeting_prompt")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._key = api_key(config)
        self._prompt = text_option(config, "greeting_prompt", "Greet the caller.")
        session = session_mapping(config, "the session of session.start")
        if not (model := text_option(config, "model", "") or session.get("model")):
            raise ValueError("`session.model` is missing. Name a Live model, such as gpt-live-1.2")
        try:
            audio = session.get("audio") or {}
            named = {"type": "audio/pcm", **(audio.get("format") or {})}
            encoding = _ENCODINGS[named["type"]]
            rates = (24_000, 16_000) if encoding == "pcm16" else (8000,)
            rate = rates[rates.index(named.get("rate") or config.rate or rates[0])]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError(
                "`session.audio.format` must be audio/pcm at 16000 or 24000, or audio/pcmu or audio/pcma at 8000"
            ) from None
        self._session = session | {"model": model, "audio": audio | {"format": named | {"rate": rate}}}
        self._format = AudioFormat(encoding, rate)
        self.caller_rate = rate
        self.wire_bps = (wire_bps(self._format, in_base64=True),) * 2
        self._started = False
        self._captions = Captions()
        self._client_work: set[str] = set()  # delegations that the client must answer
        self._backends: dict[str, _Backend] = {}  # delegations to the Responses API, by id

    async def create_call(self, address: Address, post: Post) -> Address:
        return with_api_key(address, self._key)

    def open(self, now_ms: float) -> None:
        self.send_json({"type": "session.start", "session": self._session})

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        fields = parse_json(message)
        match fields["type"]:
            case "session.output_audio.delta":
                yield from self._captions.sound(now_ms, Sound(from_base64(fields["delta"]), self._format))
            case "session.output_transcript.delta":
                yield from self._captions.words(now_ms, fields["delta"])
            case "session.started":
                self._started = True
                yield ev.Ready()
                if self.config.request_greeting:
                    self._append("commentary", self._prompt, None)
            case "session.delegation.created":
                yield from self._delegated(fields["delegation"])
            case "response.event":
                yield from self._backend_event(fields.get("delegation_id"), fields["event"])
            case "session.closed":
                yield from _closed(fields.get("reason"))
            case "error" if not self._started:
                refused = (
                    f"the service refused the session ({quoted(fields['error'])}). Check `agent.session`"
                )
                yield service_refusal(fields["error"]) or ev.Blocked(refused)
            case "error":
                yield service_refusal(fields["error"]) or ev.AgentError(quoted(fields["error"]))

    def _delegated(self, delegation: dict[str, Any]) -> Iterator[Output]:
        id = delegation["id"]
        if delegation["target"] == "client":
            self._client_work.add(id)
            yield ev.ToolStart(id, _DELEGATION)
            yield ToolRequest(id, _DELEGATION, client_only=True)
        elif delegation["target"] == "responses":
            self._backends[id] = _Backend()
            yield ev.ToolStart(id, "responses")

    def _backend_event(self, id: str | None, event: dict[str, Any]) -> Iterator[Output]:
        if (id := id or next(reversed(self._backends), None)) not in self._backends or id is None:
            return
        backend, item = self._backends[id], event.get("item") or {}
        match event["type"]:
            case "response.output_item.done" if item.get("type") == "function_call":
                if item.get("status", "completed") == "completed":
                    backend.calls.add(item["call_id"])
                    backend.goes_on = True
                    yield ev.ToolStart(item["call_id"], item["name"])
                    yield ToolRequest(item["call_id"], item["name"], client_only=True)
            case "response.completed" | "response.failed" | "response.incomplete" as kind:
                if kind != "response.completed":
                    response = event.get("response") or {}
                    error = response.get("error") or response.get("incomplete_details")
                    yield service_refusal(error) or ev.AgentError(f"{kind}: {quoted(error)}")
                backend.waits = backend.goes_on
                if not backend.goes_on:
                    del self._backends[id]
                    self._captions.next_reply()
                    yield ev.ToolEnd(id)
                self._continue(backend)

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        if request.call in self._client_work:
            self._client_work.remove(request.call)
            if not silent:
                self._captions.next_reply()
            self._append("thinking" if silent else "commentary", result, request.call)
            return
        item = {"type": "function_call_output", "call_id": request.call, "output": result}
        self.send_json({"type": "response.item.create", "item": item})
        for backend in self._backends.values():
            backend.calls.discard(request.call)
            self._continue(backend)

    def _continue(self, backend: "_Backend") -> None:
        if backend.waits and not backend.calls:
            backend.waits = backend.goes_on = False
            self.send_json({"type": "response.create"})

    def _append(self, channel: str, content: str, delegation: str | None) -> None:
        self.send_json({"type": f"session.{channel}.append", "content": content, "delegation_id": delegation})

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        audio = to_base64(encode(samples, self._format.encoding))
        self.send_json({"type": "session.input_audio.append", "audio": audio})

    def tick(self, now_ms: float) -> None:
        self.notices += self._captions.due(now_ms)

    def line_spoken(self, now_ms: float) -> None:
        self._captions.next_reply()

    def close(self, now_ms: float) -> None:
        self.send_json({"type": "session.close"})


@dataclass(slots=True)
class _Backend:
    """Work that the model has delegated to the Responses API."""

    calls: set[str] = field(default_factory=set)  # functions that have no result yet
    goes_on: bool = False  # its response called a function, so another response follows
    waits: bool = False  # that response is over


def _closed(reason: str | None) -> Iterator[Output]:
    if reason == "expired":
        yield ev.Blocked(
            "the session reached the service's time limit (`expired`). Make the scenario shorter"
        )
    elif reason == "connection_lost":
        yield ev.Closed(1011, reason)
    else:
        yield ev.Closed(None, str(reason or ""))
