"""Gemini Live. Its messages have no type: the top-level key says what they are."""

import re
from collections.abc import Iterator
from typing import Any

from gate import events as ev
from gate.model.wire import Message
from gate.protocols.base import (
    Config,
    Output,
    Protocol,
    ToolRequest,
    from_base64,
    parse_json,
    session_mapping,
    to_base64,
    wire_bps,
)
from gate.protocols.utterances import Utterances
from player.codecs import AudioFormat, Samples, encode

_OUTPUT = AudioFormat("pcm16", 24_000)


def _key(fields: dict[str, Any], name: str) -> str:
    """The server takes snake_case as well as camelCase, and the user may have written either."""
    snake = re.sub(r"[A-Z]", lambda letter: f"_{letter[0].lower()}", name)
    return snake if snake in fields else name


def _get(fields: Any, *names: str) -> Any:
    for name in names:
        fields = fields.get(_key(fields, name)) if isinstance(fields, dict) else None
    return fields


def _with_default(fields: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    return {_key(fields, name): value} | fields


class Gemini(Protocol):
    # Transcripts of the caller come in fragments, in any order, so only a reply shows that a turn was taken.
    signals = frozenset({"text", "done", "tools", "clear"})
    handshake = True
    option_names = ("greeting_prompt",)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        setup = session_mapping(config, "Gemini's `setup`")
        generation = _get(setup, "generationConfig") or {}
        if not isinstance(generation, dict):
            raise ValueError("`session.generationConfig` must be a mapping")
        generation = _with_default(generation, "responseModalities", ["AUDIO"])
        setup = setup | {_key(setup, "generationConfig"): generation}
        for name in ("inputAudioTranscription", "outputAudioTranscription"):  # without them, no text comes
            setup = _with_default(setup, name, {})
        if isinstance(model := setup.get("model"), str) and "/" not in model:
            setup["model"] = f"models/{model}"
        self._setup = setup
        self._prompt = config.options.get("greeting_prompt", "Greet the caller.")
        if not isinstance(self._prompt, str):
            raise ValueError("`options.greeting_prompt` must be text")
        self._marks_lines = bool(_get(setup, "realtimeInputConfig", "automaticActivityDetection", "disabled"))
        self._in_line = False
        self._line_end_ms = -1.0
        self._non_blocking = set(self._non_blocking_tools())
        self.caller_rate = config.rate or 16_000
        self._mime_type = f"audio/pcm;rate={self.caller_rate}"
        up = wire_bps(AudioFormat("pcm16", self.caller_rate), in_base64=True)
        self.wire_bps = (wire_bps(_OUTPUT, in_base64=True), up)
        self._utterances = Utterances()
        self._words_may_trail = False  # nothing has prompted a further reply since the last audio
        self._held = ""  # words that came ahead of their audio
        self._turn_end_owed = False  # by a generation that is complete, and plays on in the server's estimate

    def _non_blocking_tools(self) -> Iterator[str]:
        tools = self._setup.get("tools")
        for tool in tools if isinstance(tools, list) else ():
            declared = _get(tool, "functionDeclarations")
            for function in declared if isinstance(declared, list) else ():
                if _get(function, "behavior") == "NON_BLOCKING":
                    yield str(function.get("name"))

    def open(self, now_ms: float) -> None:
        self.send_json({"setup": self._setup})

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        fields = parse_json(message)
        if "setupComplete" in fields:
            yield ev.Ready()
            if self.config.request_greeting:
                self.send_json({"realtimeInput": {"text": self._prompt}})
        content = fields.get("serverContent") or {}
        # One message can hold audio, words and the flags that end them.
        yield from self._content(content)
        yield from self._flags(content)
        for call in (fields.get("toolCall") or {}).get("functionCalls") or ():
            if call["name"] not in self._non_blocking:
                # The model now waits, and need not say that its filler is complete.
                yield from self._utterances.finish()
            id = call.get("id") or call["name"]
            yield ev.ToolStart(id, call["name"])
            yield ToolRequest(id, call["name"])
        yield from map(ev.ToolEnd, (fields.get("toolCallCancellation") or {}).get("ids") or ())

    def _content(self, content: dict[str, Any]) -> Iterator[Output]:
        utterances = self._utterances
        for part in (content.get("modelTurn") or {}).get("parts") or ():
            blob = part.get("inlineData") or {}
            if blob.get("data") and (kind := blob.get("mimeType") or "audio/pcm").startswith("audio/"):
                if not utterances.open:
                    yield ev.Busy(True)
                rate = re.search(r"rate=(\d+)", kind)
                format = AudioFormat("pcm16", int(rate[1])) if rate else _OUTPUT
                yield from utterances.sound(from_base64(blob["data"]), format)
                self._words_may_trail = not utterances.predates_tool
        self._held += (content.get("outputTranscription") or {}).get("text") or ""
        # Words never open a reply: a filler's can come after its tool, and only new audio is an answer.
        if self._held and (utterances.open or self._words_may_trail):
            text, self._held = self._held, ""
            yield from utterances.words(text)

    def _flags(self, content: dict[str, Any]) -> Iterator[Output]:
        if content.get("interrupted"):
            self._held, self._words_may_trail, self._turn_end_owed = "", False, False
            yield from self._utterances.clear()
        if content.get("generationComplete"):
            self._turn_end_owed = True
            yield from self._utterances.finish()
        if content.get("turnComplete"):
            # One that was held back for an earlier generation says nothing of the audio that is coming now.
            if not self._turn_end_owed:
                yield from self._utterances.finish()
            self._turn_end_owed = False
        if status := content.get("interactionStatus") or content.get("turnComplete"):
            yield ev.Busy(status == "IN_PROGRESS")

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        try:
            value = parse_json(result)
        except ValueError:
            value = {"output": result}
        response = {"name": request.name, "response": value}
        if request.call != request.name:
            response["id"] = request.call
        if silent and request.name in self._non_blocking:
            response["scheduling"] = "SILENT"
        self._words_may_trail &= silent
        self._utterances.predates_tool |= not silent
        self.send_json({"toolResponse": {"functionResponses": [response]}})

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        if self._marks_lines and not self._in_line:
            # The microphone is all zeros between lines. After a stall, a line's last frames follow its end.
            if not samples.any() or now_ms <= self._line_end_ms:
                return
            self._in_line = True
            self.send_json({"realtimeInput": {"activityStart": {}}})
        audio = {"data": to_base64(encode(samples, "pcm16")), "mimeType": self._mime_type}
        self.send_json({"realtimeInput": {"audio": audio}})

    def line_spoken(self, now_ms: float) -> None:
        self._words_may_trail, self._line_end_ms = False, now_ms
        if self._in_line:
            self._in_line = False
            self.send_json({"realtimeInput": {"activityEnd": {}}})
