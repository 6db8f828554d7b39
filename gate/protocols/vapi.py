"""Vapi's WebSocket transport: a REST call makes the call, and its audio travels in binary frames."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any
from urllib.parse import urlsplit

from gate import events as ev
from gate.model.wire import Message, Sound, Unreachable
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Protocol,
    api_key,
    parse_json,
    post_json,
    session_mapping,
    text_option,
    wire_bps,
    with_api_key,
)
from gate.protocols.captions import Captions
from gate.protocols.credentials import issued_url
from player.codecs import AudioFormat, Samples, encode

_END_CALL = {"type": "end-call"}
# Parts of an `endedReason` that put the fault with the account, with Vapi or with one of its providers.
_NOT_THE_AGENTS = re.compile(
    r"vapifault|providerfault|subscription|fraud|quota|credits|funds|limit|concurrent|-40[13]-|exceeded-max-duration"
)
# A reply is over once its sound has stopped for the first of these, or at the latest after the second.
_TAIL_MS, _LONGEST_TAIL_MS = 200.0, 1000.0
# With no word of a tool's result: speech that starts this soon is a filler, and the answer may take this long.
_FILLER_MS, _TOOL_MS = 1500.0, 8000.0


class Vapi(Protocol):
    """Promises no signal, since Vapi does not say which events reach this socket. Each counts once seen."""

    option_names = ("api_key", "assistant_id")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._key = api_key(config)
        self._format = AudioFormat("pcm16", config.rate or 16_000)
        self.caller_rate = self._format.rate
        self.wire_bps = (wire_bps(self._format, in_base64=False),) * 2
        audio = {"format": "pcm_s16le", "container": "raw", "sampleRate": self._format.rate}
        self._order = session_mapping(config, "the body of POST /call") | {
            "transport": {"provider": "vapi.websocket", "audioFormat": audio}
        }
        if assistant := text_option(config, "assistant_id", ""):
            self._order["assistantId"] = assistant
        self._call: dict[str, Any] | None = None  # while it may be open
        self._api_url = ""
        self._captions = Captions()
        self._lines = 0
        self._dropped = False
        self._stopped_ms = self._called_ms = self._busy_until_ms = inf

    @classmethod
    def uses_webrtc(cls, url: str) -> bool:
        return False

    def check_url(self, url: str) -> None:
        named = self._order.keys() & {
            "assistantId",
            "assistant",
            "squadId",
            "squad",
            "workflowId",
            "workflow",
        }
        if url.lower().startswith("http") and not named:
            raise ValueError(
                "`options.assistant_id` is missing. It is on the assistant's page in Vapi's dashboard"
            )

    async def create_call(self, address: Address, post: Post) -> Address:
        """A ws address is a call that exists already, such as one from `agent.connect`."""
        parts = urlsplit(address.url)
        if parts.scheme not in ("http", "https"):
            return address
        self._api_url = parts._replace(path=parts.path.rstrip("/") or "/call").geturl()
        api = with_api_key(replace(address, url=self._api_url), self._key)
        self._call = await post_json(post, api, self._order)
        for key in ("controlUrl", "listenUrl"):
            self.config.secrets.add(str(self._in_call("monitor", key) or ""))
        given = self._in_call("transport", "websocketCallUrl")
        return Address(issued_url(self._api_url, given, "transport.websocketCallUrl", self.config.secrets))

    async def end_call(self, post: Post) -> None:
        if not self._call or "id" not in self._call:
            return
        # The socket could not carry our hang-up.
        if not (given := self._in_call("monitor", "controlUrl")):
            raise Unreachable("Vapi gave no `monitor.controlUrl` to end it by")
        url = issued_url(self._api_url, given, "monitor.controlUrl", self.config.secrets, kind="http")
        await post_json(post, Address(url), _END_CALL)

    def _in_call(self, section: str, key: str) -> object:
        fields = (self._call or {}).get(section)
        return fields.get(key) if isinstance(fields, dict) else None

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        if isinstance(message, bytes):
            yield from self._captions.sound(now_ms, Sound(message, self._format))
            return
        fields = parse_json(message)
        match fields["type"].partition("[")[0], fields.get("role"):
            case "speech-update", "assistant":
                yield from self._speech(now_ms, started=fields["status"] == "started")
            case "transcript", "assistant" if fields.get("transcriptType") == "final":
                yield from self.see_signal("text")
                yield from self._captions.words(now_ms, f"{fields['transcript']} ")
            case "transcript", "user" if fields.get("transcriptType") == "final":
                yield from self.see_signal("caller_turn")
                # A line comes in several final pieces.
                yield ev.CallerTurn(f"line-{self._lines}", fields["transcript"])
            case "user-interrupted", _:
                yield from self.see_signal("clear")
                yield ev.Clear()
            case "tool-calls", _:
                yield from self._tools_called(now_ms, fields["toolCallList"])
            case "tool-calls-result", _:
                yield from self._tool_ended(fields["toolCallResult"])
            case "status-update", _ if fields.get("status") == "ended":
                yield from self._ended(str(fields.get("endedReason") or ""))
            case "error", _:
                yield ev.AgentError(str(fields.get("error") or fields.get("message")))

    def _speech(self, now_ms: float, *, started: bool) -> Iterator[Output]:
        if not started:
            self._stopped_ms = now_ms  # the event may overtake the last of the audio
            return
        if "done" not in self.seen_signals:
            yield from self.see_signal("done")
            yield ev.Busy(False)
        if self._stopped_ms < inf:
            self._stopped_ms = inf
            yield ev.AudioDone()
        if self._called_ms < inf and now_ms >= self._called_ms + _FILLER_MS:
            yield self._idle()

    def _tools_called(self, now_ms: float, calls: list[dict[str, Any]]) -> Iterator[Output]:
        if "tools" in self.seen_signals:
            for call in calls:
                yield ev.ToolStart(call["id"], (call.get("function") or call).get("name") or "")
        else:  # an assistant shows no results by default, so these calls might never end
            self._called_ms, self._busy_until_ms = now_ms, now_ms + _TOOL_MS
            yield ev.Busy(True)

    def _tool_ended(self, result: dict[str, Any]) -> Iterator[Output]:
        call = result["toolCallId"]
        if self._called_ms < inf:
            yield self._idle()
        yield from self.see_signal("tools")
        yield ev.ToolStart(call, result.get("name") or "")  # ignored if it is open already
        yield ev.ToolEnd(call)
        self._captions.next_reply()

    def _idle(self) -> ev.Busy:
        self._called_ms = self._busy_until_ms = inf
        return ev.Busy(False)

    def _ended(self, reason: str) -> Iterator[Output]:
        self._call = None
        if _NOT_THE_AGENTS.search(reason):
            yield ev.Blocked(f"Vapi ended the call ({reason}). See the call's log in Vapi's dashboard")
        elif "error" in reason:
            yield ev.AgentError(reason)

    def tick(self, now_ms: float) -> None:
        self.notices += self._captions.due(now_ms)
        quiet_ms = max(self._stopped_ms, self._captions.loud_ms + _TAIL_MS)
        if now_ms >= min(quiet_ms, self._stopped_ms + _LONGEST_TAIL_MS):
            self._stopped_ms = inf
            self.notices.append(ev.AudioDone())
        if now_ms >= self._busy_until_ms:
            self.notices.append(self._idle())

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        self.outbox.append(encode(samples, "pcm16"))

    def line_started(self, now_ms: float, *, backchannel: bool) -> None:
        self._lines += 1

    def line_spoken(self, now_ms: float) -> None:
        self._captions.next_reply()

    def closed(self, now_ms: float, close: ev.Closed) -> tuple[()]:
        self._dropped = not close.orderly
        return ()

    def close(self, now_ms: float) -> None:
        self.send_json(_END_CALL)
        if not self._dropped:
            self._call = None
