"""Gemini Live. Its messages have no type: the top-level key says what they are."""

import re
from collections.abc import Iterator
from math import inf
from typing import Any
from urllib.parse import urlsplit

from gate import events as ev
from gate.model.wire import Message
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Protocol,
    ToolRequest,
    from_base64,
    over_quota,
    parse_json,
    session_mapping,
    to_base64,
    wire_bps,
    with_header,
)
from gate.protocols.utterances import Utterances
from player.codecs import AudioFormat, Samples, encode

_OUTPUT = AudioFormat("pcm16", 24_000)
# A filler's last frames can follow its tool call. No audio for this long means that the filler is over.
_BREAK_MS = 250.0
_ORDINARY_ENDS = ("TURN_COMPLETE_REASON_UNSPECIFIED", "NEED_MORE_INPUT")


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
    """Sends the setup, and runs every function call."""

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
        self._behaviors = dict(self._declared_behaviors())
        self.caller_rate = config.rate or 16_000
        self._mime_type = f"audio/pcm;rate={self.caller_rate}"
        up = wire_bps(AudioFormat("pcm16", self.caller_rate), in_base64=True)
        self.wire_bps = (wire_bps(_OUTPUT, in_base64=True), up)
        self._utterances = Utterances()
        self._words_may_trail = False  # nothing has prompted a further reply since the last audio
        self._held = ""  # words that came ahead of their audio
        self._turn_end_owed = False  # by a generation that is complete, and plays on in the server's estimate
        self._audio_ms = -inf  # when audio last came
        self._filling = False  # a tool was called during the latest utterance
        self._waits = False  # and the model may be waiting for it, without saying that its filler is complete
        self._going_away = False

    def check_url(self, url: str) -> None:
        on_vertex = (urlsplit(url).hostname or "").endswith("aiplatform.googleapis.com")
        if on_vertex and not str(self._setup.get("model")).startswith(("projects/", "publishers/")):
            raise ValueError(
                "on Vertex, `session.model` must be the whole path: "
                "projects/PROJECT/locations/LOCATION/publishers/google/models/NAME"
            )

    def with_token(self, address: Address, token: str) -> Address:
        scheme = "Token" if token.startswith("auth_tokens/") else "Bearer"
        return with_header(address, "Authorization", f"{scheme} {token}")

    def _declared_behaviors(self) -> Iterator[tuple[str, Any]]:
        tools = self._setup.get("tools")
        for tool in tools if isinstance(tools, list) else ():
            declared = _get(tool, "functionDeclarations")
            for function in declared if isinstance(declared, list) else ():
                yield str(_get(function, "name")), _get(function, "behavior")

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
        yield from self._end_filler(now_ms)
        yield from self._content(now_ms, content)
        yield from self._flags(now_ms, content)
        self._going_away |= "goAway" in fields
        for call in (fields.get("toolCall") or {}).get("functionCalls") or ():
            self._filling = True
            self._waits |= self._utterances.open and self._behaviors.get(call["name"]) != "NON_BLOCKING"
            id = call.get("id") or call["name"]
            yield ev.ToolStart(id, call["name"])
            yield ToolRequest(id, call["name"], client_only=True)
        yield from map(ev.ToolEnd, (fields.get("toolCallCancellation") or {}).get("ids") or ())

    def tick(self, now_ms: float) -> None:
        self.notices += self._end_filler(now_ms)

    def _end_filler(self, now_ms: float) -> Iterator[ev.AudioDone]:
        if self._waits and now_ms >= self._audio_ms + _BREAK_MS:
            self._waits = False
            yield from self._utterances.finish()

    def _content(self, now_ms: float, content: dict[str, Any]) -> Iterator[Output]:
        utterances = self._utterances
        for part in (content.get("modelTurn") or {}).get("parts") or ():
            blob = part.get("inlineData") or {}
            if blob.get("data") and (kind := blob.get("mimeType") or "audio/pcm").startswith("audio/"):
                if utterances.open:
                    yield from self._release_words()
                elif self._filling or not utterances.is_stray(now_ms):
                    self._filling = self._waits = False
                    yield ev.Busy(True)
                    yield from utterances.begin()
                self._audio_ms = now_ms
                rate = re.search(r"rate=(\d+)", kind)
                format = AudioFormat("pcm16", int(rate[1])) if rate else _OUTPUT
                yield from utterances.sound(now_ms, from_base64(blob["data"]), format)
                self._words_may_trail = not utterances.predates_tool
        self._held += (content.get("outputTranscription") or {}).get("text") or ""
        # Words never open a reply: a filler's can come after its tool, and only new audio is an answer.
        if (utterances.open and not utterances.predates_tool) or self._words_may_trail:
            yield from self._release_words()

    def _release_words(self) -> Iterator[Output]:
        if self._held:
            text, self._held = self._held, ""
            yield from self._utterances.words(text)

    def _flags(self, now_ms: float, content: dict[str, Any]) -> Iterator[Output]:
        if (reason := content.get("turnCompleteReason")) and reason not in _ORDINARY_ENDS:
            cause = f"the turn ended with {reason}"
            yield ev.CutOff(cause, self._utterances.id) if self._utterances.open else ev.AgentError(cause)
        if content.get("interrupted"):
            self._held, self._words_may_trail, self._turn_end_owed = "", False, False
            yield from self._utterances.clear()
        if content.get("generationComplete"):
            self._turn_end_owed = True
            yield from self._utterances.finish(now_ms)
        if content.get("turnComplete"):
            # One that was held back for an earlier generation says nothing of the audio that is coming now.
            if not self._turn_end_owed:
                yield from self._utterances.finish(now_ms)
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
        # Newer models take a tool to be non-blocking unless told otherwise, and a blocking call ignores this.
        if silent and self._behaviors.get(request.name) != "BLOCKING":
            response["scheduling"] = "SILENT"
        self._words_may_trail &= silent
        self._utterances.predates_tool |= not silent
        self.send_json({"toolResponse": {"functionResponses": [response]}})

    def closed(self, now_ms: float, close: ev.Closed) -> Iterator[ev.Event]:
        if self._going_away:
            yield ev.Blocked(
                f"Gemini ended the connection after a `goAway` ({close.describe()}). It lasts about 10 minutes, "
                "and the gate does not resume it. Make the scenario shorter"
            )
        else:
            yield from over_quota(close)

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
