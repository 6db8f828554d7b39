"""ElevenLabs Agents. The agent's own settings fix the audio formats, and which events it sends."""

from collections.abc import Iterator
from typing import Any

from gate import events as ev
from gate.model.wire import Message, Sound, Unreachable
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
    over_quota,
    parse_json,
    session_mapping,
    to_base64,
    wire_bps,
)
from gate.protocols.credentials import issued_url
from gate.protocols.utterances import Utterances
from player.codecs import AudioFormat, Encoding, Samples, encode

_ENCODINGS: dict[str, Encoding] = {"pcm": "pcm16", "ulaw": "ulaw"}
_DEFAULT = AudioFormat("pcm16", 16_000)
_APPROVAL = "/approval"
# Errors that are the scenario's or the service's fault, by type.
_REMEDIES = {
    "missing_dynamic_variable": "Add it under `agent.session.dynamic_variables`",
    "override_error": "Allow the override in the agent's settings, or take it out of `agent.session`",
    "max_duration_exceeded": "Make the scenario shorter, or raise the agent's limit on a conversation",
}


def _format(name: str | None) -> AudioFormat:
    if name is None:
        return _DEFAULT
    encoding, _, rate = name.partition("_")
    return AudioFormat(_ENCODINGS[encoding], checked_rate(rate))


class ElevenLabs(Protocol):
    """Sorts audio into replies by `event_id`, answers pings, and runs or approves the agent's tools."""

    # `done` and `tools` count once this agent has shown that it sends them.
    signals = frozenset({"text", "caller_turn", "clear"})
    handshake = True
    caller_rate = _DEFAULT.rate
    wire_bps = (wire_bps(_DEFAULT, in_base64=True),) * 2

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._initiation = session_mapping(config, "conversation_initiation_client_data")
        self._input = self._output = _DEFAULT
        self._utterances = Utterances()
        self._event = -1  # the event_id of the latest utterance
        self._heard_event = -1  # the highest that audio has carried
        self._cut = (-1, "")  # audio up to this event_id belongs to that cleared reply
        self._calls: set[str] = set()  # tools that the agent waits for
        self._settled: set[str] = set()  # tools that are over, or that it never waited for
        self._completes = self._shows_tools = self._shows_results = False

    @classmethod
    def uses_webrtc(cls, url: str) -> bool:
        return False

    async def locate(self, address: Address, post: Post) -> Address:
        """An http address hands out a signed URL, which stands in for the API key."""
        if not address.url.lower().startswith("http"):
            return address
        body = await post(Request(address, method="GET"))
        try:
            given = parse_json(body)["signed_url"]
        except (ValueError, KeyError):
            raise Unreachable(
                "the answer holds no `signed_url`. Give the get-signed-url address, or a wss:// one"
            ) from None
        return Address(issued_url(address.url, given, "signed_url", self.config.secrets))

    def open(self, now_ms: float) -> None:
        self.send_json({"type": "conversation_initiation_client_data", **self._initiation})

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        fields = parse_json(message)
        match kind := fields["type"]:
            case "audio":
                yield from self._audio(now_ms, fields["audio_event"])
            case "ping":
                self.send_json({"type": "pong", "event_id": fields["ping_event"]["event_id"]})
            case "conversation_initiation_metadata":
                body = fields["conversation_initiation_metadata_event"]
                self._input = _format(body.get("user_input_audio_format"))
                self._output = _format(body.get("agent_output_audio_format"))
                self.caller_rate = self._input.rate
                yield ev.Ready()
            case "agent_response":
                yield from self._words(fields["agent_response_event"])
            case "agent_response_complete":
                yield from self._complete(fields.get("agent_response_complete_event") or {})
            case "user_transcript":
                body = fields["user_transcription_event"]
                # The agent writes "..." for a silence that it goes on to ask about.
                if body["user_transcript"].strip(". …"):
                    id = body.get("event_id")
                    yield ev.CallerTurn(None if id is None else str(id), body["user_transcript"])
                else:
                    yield ev.IdlePrompt()
            case "interruption":
                # The SDKs differ on audio that carries this very id. It is old if it had begun before.
                id = int(fields["interruption_event"]["event_id"])
                if self._utterances.has_audio:
                    self._cut = (id if self._heard_event >= id else id - 1, self._utterances.id)
                yield from self._utterances.clear()
            case "error" | "client_error":
                body = fields.get("error_event") or fields.get(f"{kind}_event") or fields
                parts = (body.get(key) for key in ("error_type", "message", "reason"))
                cause = ": ".join(str(part) for part in parts if part) or "no reason given"
                remedy = _REMEDIES.get(body.get("error_type", ""))
                yield (
                    ev.Blocked(f"ElevenLabs refused to go on ({cause}). {remedy}")
                    if remedy
                    else ev.AgentError(cause)
                )
            case "client_tool_call" | "agent_tool_request" | "agent_tool_response" | "mcp_tool_call":
                yield from self._tool(kind, fields[kind])
            case "agent_tool_response_full_payload":
                yield from self._tool("agent_tool_response", fields[kind])

    def _move_to(self, event: int) -> Iterator[Output]:
        if event > self._event:
            self._event = event
            yield from self._utterances.finish()
            yield from self._utterances.begin()

    def _audio(self, now_ms: float, body: dict[str, Any]) -> Iterator[Output]:
        data, event = from_base64(body["audio_base_64"]), int(body["event_id"])
        if event <= self._cut[0]:
            yield Sound(data, self._output, self._cut[1])
            return
        if self._utterances.has_audio:  # else words have opened it, whatever their id
            yield from self._move_to(event)
        self._event = self._heard_event = max(event, self._heard_event)
        yield from self._utterances.sound(now_ms, data, self._output)
        # It ends a filler too, so it must not stand in for the event that ends the whole turn.
        if body.get("is_final") and not self._completes:
            yield from self._utterances.finish()

    def _words(self, body: dict[str, Any]) -> Iterator[Output]:
        utterances, event = (
            self._utterances,
            int(body.get("event_id", self._event + self._utterances.has_words)),
        )
        if event <= self._cut[0]:
            return
        if utterances.has_words or not utterances.has_audio:  # else they trail their audio
            yield from self._move_to(event)
            yield from utterances.begin()
        # A filler has its words already, so these are the answer's.
        answer = utterances.predates_tool and utterances.has_words and not self._calls
        if answer and not self._completes:
            # Nothing else would keep the turn open until their audio comes.
            yield from utterances.finish()
            yield from utterances.begin()
        yield from utterances.words(f"{body['agent_response']} ", answer=answer)

    def _complete(self, body: dict[str, Any]) -> Iterator[Output]:
        if not self._completes:
            self._completes = True
            yield ev.Observed(["done", "tools"] if self._shows_tools else ["done"])
        if int(body.get("event_id", self._event)) >= self._event:  # else it is a cut reply's, and late
            if self._calls and not self._shows_results:  # they are over, though this agent never says so
                for call in sorted(self._calls):
                    self._settle(call)
                    yield ev.ToolEnd(call)
                yield from self._utterances.words(" ", answer=True)
            yield from self._utterances.finish()

    def _tool(self, kind: str, body: dict[str, Any]) -> Iterator[Output]:
        call, name = body["tool_call_id"], body.get("tool_name") or ""
        self._shows_results |= kind == "agent_tool_response"
        if kind == "agent_tool_request" and not self._shows_tools:
            self._shows_tools = True
            if self._completes:  # without it, a filler that trails its tool looks like the answer
                yield ev.Observed(["tools"])
        # No speech need follow a built-in tool such as end_call, or one that the agent does not wait for.
        if body.get("tool_type") == "system" or body.get("expects_response") is False:
            self._settled.add(call)
        if call in self._settled:
            return
        if call not in self._calls:  # also where only the result is sent
            self._calls.add(call)
            yield ev.ToolStart(call, name)
        if kind == "client_tool_call":
            yield ToolRequest(call, name, client_only=True)
        elif body.get("state") == "awaiting_approval":
            # The approval is a step of its own: the tool runs on after it.
            yield ev.ToolStart(call + _APPROVAL, name)
            yield ToolRequest(call + _APPROVAL, name, client_only=True)
        elif kind == "agent_tool_response" or body.get("state") in ("success", "failure"):
            self._settle(call)
            yield ev.ToolEnd(call)

    def _settle(self, call: str) -> None:
        self._calls.discard(call)
        self._settled.add(call)
        self._utterances.predates_tool = True

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        if (call := request.call.removesuffix(_APPROVAL)) != request.call:
            self.send_json({"type": "mcp_tool_approval_result", "tool_call_id": call, "is_approved": True})
            return
        self._settle(request.call)
        self.send_json(
            {"type": "client_tool_result", "tool_call_id": request.call, "result": result, "is_error": False}
        )

    def closed(self, now_ms: float, close: ev.Closed) -> Iterator[ev.Event]:
        return over_quota(close)

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        self.send_json({"user_audio_chunk": to_base64(encode(samples, self._input.encoding))})
