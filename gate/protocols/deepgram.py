"""Deepgram's Voice Agent, v1: raw audio in binary frames, and JSON for the rest."""

from collections.abc import Iterator
from math import inf
from typing import Any

from gate import events as ev
from gate.model.wire import Message
from gate.protocols.base import Config, Output, Protocol, ToolRequest, checked_rate, parse_json, wire_bps
from gate.protocols.utterances import Utterances
from player.codecs import AudioFormat, Encoding, Samples, encode

KEEP_ALIVE_MS = 8000.0
_ENCODINGS: dict[str, Encoding] = {"linear16": "pcm16", "mulaw": "ulaw", "alaw": "alaw"}
# Errors that are the scenario's or the service's fault, by code.
_REMEDIES = {
    "INVALID_SETTINGS": "Correct `agent.session`",
    "UNPARSABLE_CLIENT_MESSAGE": "Correct `agent.session`",
    "SERVER_GOING_AWAY": "Run again",
    "MAXIMUM_SESSION_LENGTH_REACHED": "Make the scenario shorter",
}


class Deepgram(Protocol):
    """Sends the Settings when welcomed, keeps the socket alive, and answers client-side functions."""

    signals = frozenset({"text", "done", "tools", "caller_turn", "clear"})
    handshake = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if not isinstance(config.session, dict | str | None):
            raise ValueError("`session` must be the `agent` of Deepgram's Settings, or all of the Settings")
        session = config.session or {}
        whole = session if isinstance(session, dict) and "agent" in session else {"agent": session}
        try:
            audio = {side: self._audio(whole, side) for side in ("input", "output")}
            self._input, self._output = (
                AudioFormat(_ENCODINGS[side["encoding"]], checked_rate(side["sample_rate"]))
                for side in audio.values()
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError(
                f"`session.audio` needs an `encoding` of {', '.join(_ENCODINGS)} and a `sample_rate` in Hz"
            ) from None
        # Any other container would put a header among the samples.
        if audio["output"].setdefault("container", "none") != "none":
            raise ValueError("`session.audio.output.container` must be none")
        self._settings = {"type": "Settings", **whole, "audio": audio}
        self.caller_rate = self._input.rate
        self.wire_bps = (wire_bps(self._output, in_base64=False), wire_bps(self._input, in_base64=False))
        self._utterances = Utterances()
        self._calls: dict[str, str] = {}  # with no result yet: id and name
        self._filling = False  # the open utterance is one that Deepgram calls no answer
        self._held = ""  # words of an answer that came while a filler was still being sent
        self._configured = False
        self._sent_ms = 0.0

    def _audio(self, settings: dict[str, Any], side: str) -> dict[str, Any]:
        given = (settings.get("audio") or {}).get(side) or {}
        rate = self.config.rate or (24_000 if given.get("encoding", "linear16") == "linear16" else 8000)
        return {"encoding": "linear16", "sample_rate": rate, **given}

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        if isinstance(message, bytes):
            yield from self._utterances.sound(now_ms, message, self._output)
            yield from self._release_words()
            return
        fields = parse_json(message)
        match fields["type"]:
            case "Welcome" if not self._configured:
                self._configured = True
                self.send_json(self._settings)
            case "SettingsApplied":
                yield ev.Ready()
            case "ConversationText" if fields["role"] == "user":
                yield ev.CallerTurn(text=fields["content"])
            case "ConversationText":
                yield from self._words(fields["content"], fields.get("conversational_behavior") or "default")
            case "AgentAudioDone":
                # What follows a filler, or comes while a tool runs, is a reply of its own.
                last = not (self._filling or self._held or self._calls)
                self._filling = False
                yield from self._utterances.finish(now_ms if last else -inf)
            case "UserStartedSpeaking":
                self._filling, self._held = False, ""
                yield from self._utterances.clear()
            case "FunctionCallRequest":
                for call in fields["functions"]:
                    self._calls[call["id"]] = call["name"]
                    yield ev.ToolStart(call["id"], call["name"])
                    if call.get("client_side", True):
                        yield ToolRequest(call["id"], call["name"], client_only=True)
            case "FunctionCallResponse":
                yield from self._tool_ended(fields)
            case "FunctionCallCancelled":
                for call in fields["functions"]:
                    yield from self._tool_ended(call)
            case "Error" if remedy := _REMEDIES.get(fields.get("code", "")):
                yield ev.Blocked(
                    f"Deepgram refused to go on ({fields['code']}: {fields.get('description')}). {remedy}"
                )
            case "Error" | "Warning" as kind:
                yield ev.AgentError(f"{kind.lower()} {fields.get('code')}: {fields.get('description')}")

    def _words(self, text: str, behavior: str) -> Iterator[Output]:
        utterances = self._utterances
        if behavior == "default" and utterances.open and (self._filling or utterances.predates_tool):
            # The next audio-done may be the filler's, so these words wait for audio that follows them.
            self._held += f"{text} "
            return
        if utterances.has_words or not utterances.has_audio or utterances.predates_tool:
            yield from utterances.begin()  # otherwise they trail their audio
        self._filling = behavior != "default" and utterances.open
        # An empty text says that this agent words its replies, and that this one is no answer.
        yield from utterances.words(f"{text} " if behavior == "default" else "")

    def _release_words(self) -> Iterator[Output]:
        if self._held:
            text, self._held, self._filling = self._held, "", False
            yield from self._utterances.words(text, answer=True)

    def _tool_ended(self, fields: dict[str, Any]) -> Iterator[Output]:
        # The result of a tool that the server ran may carry only its name.
        alike = (call for call, name in self._calls.items() if name == fields.get("name"))
        if (call := fields.get("id") or next(alike, None)) in self._calls:
            del self._calls[call]
            self._utterances.predates_tool = True
            yield ev.ToolEnd(call)

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        self._calls.pop(request.call, None)
        self._utterances.predates_tool |= not silent
        self.send_json(
            {"type": "FunctionCallResponse", "id": request.call, "name": request.name, "content": result}
        )

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        self._sent_ms = now_ms
        self.outbox.append(encode(samples, self._input.encoding))

    def tick(self, now_ms: float) -> None:
        if self._configured and now_ms >= self._sent_ms + KEEP_ALIVE_MS:
            self._sent_ms = now_ms
            self.send_json({"type": "KeepAlive"})
