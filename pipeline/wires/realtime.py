"""OpenAI Realtime, as its server."""

import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from pipeline import events
from pipeline.events import Event, Reply
from pipeline.wires.base import NOT_BASE64, Message, Wire, dig, from_base64, read_object, to_base64
from pipeline.wires.realtime_session import PCM, asked_format, describe_session

# A client's first message may change the audio format, so the greeting waits for it, though not for ever.
FIRST_MESSAGE_WAIT_MS = 2000.0

_BETA_NAMES = {
    "response.output_audio.delta": "response.audio.delta",
    "response.output_audio.done": "response.audio.done",
    "response.output_audio_transcript.delta": "response.audio_transcript.delta",
    "response.output_audio_transcript.done": "response.audio_transcript.done",
    "conversation.item.added": "conversation.item.created",
}
_STATUS_DETAILS: dict[str, dict[str, Any]] = {
    "barge_in": {"type": "cancelled", "reason": "turn_detected"},
    "cancelled": {"type": "cancelled", "reason": "client_cancelled"},
    "failed": {"type": "failed", "error": {"type": "server_error", "code": "provider_failed"}},
}
_NOTHING_TO_DO = ("conversation.item.delete", "conversation.item.retrieve", "input_audio_buffer.clear")


class Refusal(ValueError):
    """A client's message gets an `error` event in reply."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(slots=True)
class _Response:
    output: list[dict[str, Any]] = field(default_factory=list)
    message: dict[str, Any] | None = None
    transcript: str = ""


class RealtimeWire(Wire):
    """Speaks OpenAI Realtime."""

    shows_tools = True

    def open(self, now_ms: float) -> None:
        self.input_format = self.output_format = PCM
        self.ready_by_ms = now_ms + FIRST_MESSAGE_WAIT_MS
        self._beta = self.options.names == "beta"
        self._serials = itertools.count(1)
        self._responses: dict[str, _Response] = {}
        self._audio_ms: dict[str, float] = {}  # sent, by item
        self._speech_item: str | None = None
        self._committed_item = ""
        self._put("session.created", session=describe_session(self.options, PCM, PCM))

    # From the client

    def receive(self, now_ms: float, message: Message) -> None:
        body: dict[str, Any] = {}
        try:
            body = read_object(message)
            self._obey(now_ms, body)
        except ValueError as error:
            cause = body.get("event_id")
            details = {"message": str(error), "event_id": cause if isinstance(cause, str) else None}
            code = error.code if isinstance(error, Refusal) else "invalid_value"
            self._put("error", error={"type": "invalid_request_error", "code": code, **details})

    def _obey(self, now_ms: float, body: dict[str, Any]) -> None:
        match body.get("type"):
            case "input_audio_buffer.append":
                audio = from_base64(body.get("audio"))
                self.caller.ready(now_ms)
                self.caller.audio(now_ms, audio)
            case "input_audio_buffer.commit":
                self.caller.commit(now_ms)
            case "session.update":
                self._update_session(body.get("session"))
                self.caller.ready(now_ms)
            case "response.create":
                self.caller.ready(now_ms)
                if not self.caller.respond(now_ms):
                    raise Refusal("conversation_already_has_active_response", "a response is in progress")
            case "response.cancel":
                if not self.caller.cancel(now_ms):
                    raise Refusal("response_cancel_not_active", "there is no response to cancel")
            case "conversation.item.create":
                self._take_item(body.get("item"))
            case "conversation.item.truncate":
                self._truncate(str(body.get("item_id")), body.get("audio_end_ms"))
            case kind if kind not in _NOTHING_TO_DO:
                raise Refusal("invalid_event", f"unknown event type {str(kind)[:80]!r}")

    def _update_session(self, session: object) -> None:
        if not isinstance(session, dict):
            raise ValueError("session must be an object")
        heard = asked_format(session, "input") or self.input_format
        spoken = asked_format(session, "output") or self.output_format
        self.input_format, self.output_format = heard, spoken
        self._put("session.updated", session=describe_session(self.options, heard, spoken))

    def _take_item(self, item: object) -> None:
        if dig(item, "type") != "function_call_output":
            raise ValueError("this agent takes only function_call_output items")
        call_id, output = dig(item, "call_id"), dig(item, "output")
        if not isinstance(call_id, str) or not isinstance(output, str):
            raise ValueError("call_id and output must be text")
        if not self.caller.tool_output(call_id, output):
            raise Refusal(
                "invalid_tool_call_id", f"no call {call_id[:80]!r} is waiting for the client's output"
            )

    def _truncate(self, item: str, end_ms: object) -> None:
        if item not in self._audio_ms:
            raise Refusal("item_not_found", f"there is no audio item {item[:80]!r}")
        if type(end_ms) is not int or not 0 <= end_ms <= self._audio_ms[item] + 1:
            raise ValueError(f"audio_end_ms must be a whole number from 0 to {self._audio_ms[item]:.0f}")
        self._put("conversation.item.truncated", item_id=item, content_index=0, audio_end_ms=end_ms)

    # To the client

    def send(self, event: Event) -> None:
        match event:
            case events.Sound():
                self._send_sound(event)
            case events.Undecodable():
                self._put("response.output_audio.delta", **_place(event.reply.id), delta=NOT_BASE64)
            case events.SpeechStarted():
                self._speech_item = item = self._new_id("item")
                self._put(
                    "input_audio_buffer.speech_started", item_id=item, audio_start_ms=int(event.onset_ms)
                )
            case events.TurnTaken():
                self._commit(event)
            case events.Transcribed() if event.text:
                self._put(
                    "conversation.item.input_audio_transcription.completed",
                    item_id=self._committed_item,
                    content_index=0,
                    transcript=event.text,
                    usage={"type": "duration", "seconds": 0},
                )
            case events.ReplyStarted():
                self._responses[event.reply.id] = _Response()
                self._put("response.created", response=self._describe(event.reply, "in_progress"))
            case events.Said():
                response, place = self._open_message(event.reply)
                words = f" {event.text}" if response.transcript else event.text
                response.transcript += words
                self._put("response.output_audio_transcript.delta", **place, delta=words)
            case events.AudioDone() if self._responses[event.reply.id].message:
                self._close_message(event.reply)
            case events.ToolCalled():
                self._call_tool(event.reply, event.call)
            case events.ToolFinished():
                result = {"type": "function_call_output", "call_id": event.call.id, "output": event.output}
                self._add_item({"id": self._new_id("item"), **result})
            case events.ReplyEnded():
                details = _STATUS_DETAILS.get(event.ending)
                described = self._describe(event.reply, str(details["type"]) if details else "completed")
                self._put("response.done", response={**described, "status_details": details})
                del self._responses[event.reply.id]
            case events.Failed():
                message = f"{event.provider}: {event.message}"
                self._put(
                    "error", error={"type": "server_error", "code": "provider_failed", "message": message}
                )

    def _send_sound(self, sound: events.Sound) -> None:
        place = self._open_message(sound.reply)[1] if sound.reply else _place("idle")
        bytes_per_ms = self.output_format.rate * self.output_format.sample_bytes / 1000
        item = place["item_id"]
        self._audio_ms[item] = self._audio_ms.get(item, 0.0) + len(sound.data) / bytes_per_ms
        self._put("response.output_audio.delta", **place, delta=to_base64(sound.data))

    def _commit(self, turn: events.TurnTaken) -> None:
        self._committed_item = item = self._speech_item or self._new_id("item")
        if self._speech_item:
            self._put("input_audio_buffer.speech_stopped", item_id=item, audio_end_ms=int(turn.end_ms))
        self._speech_item = None
        self._put("input_audio_buffer.committed", item_id=item)
        self._add_item({"id": item, "type": "message", "role": "user", "content": [{"type": "input_audio"}]})

    def _open_message(self, reply: Reply) -> tuple[_Response, dict[str, Any]]:
        response, place = self._responses[reply.id], _place(reply.id)
        if response.message is None:
            response.message = {"id": place["item_id"], "type": "message", "role": "assistant", "content": []}
            self._audio_ms[place["item_id"]] = 0.0
            self._add_output(reply, response.message)
            self._put("response.content_part.added", **place, part={"type": "audio", "transcript": ""})
        return response, place

    def _close_message(self, reply: Reply) -> None:
        response, place = self._open_message(reply)
        words, item = response.transcript, response.output[0]
        self._put("response.output_audio.done", **place)
        self._put("response.output_audio_transcript.done", **place, transcript=words)
        self._put("response.content_part.done", **place, part={"type": "audio", "transcript": words})
        item["content"] = [{"type": "audio" if self._beta else "output_audio", "transcript": words}]
        self._finish_output(reply, item)

    def _call_tool(self, reply: Reply, call: events.ToolCall) -> None:
        item = {"id": self._new_id("item"), "type": "function_call", "name": call.name, "call_id": call.id}
        item["arguments"] = ""
        index = self._add_output(reply, item)
        item["arguments"] = call.arguments
        self._put(
            "response.function_call_arguments.done",
            response_id=f"resp_{reply.id}",
            item_id=item["id"],
            output_index=index,
            call_id=call.id,
            arguments=call.arguments,
            **({} if self._beta else {"name": call.name}),
        )
        self._finish_output(reply, item)

    def _add_output(self, reply: Reply, item: dict[str, Any]) -> int:
        output = self._responses[reply.id].output
        output.append(item)
        item["status"], index = "in_progress", len(output) - 1
        self._put("response.output_item.added", response_id=f"resp_{reply.id}", output_index=index, item=item)
        return index

    def _finish_output(self, reply: Reply, item: dict[str, Any]) -> None:
        item["status"], index = "completed", self._responses[reply.id].output.index(item)
        self._put("response.output_item.done", response_id=f"resp_{reply.id}", output_index=index, item=item)

    def _add_item(self, item: dict[str, Any]) -> None:
        self._put("conversation.item.added", item=item)
        if not self._beta:
            self._put("conversation.item.done", item=item)

    def _describe(self, reply: Reply, status: str) -> dict[str, Any]:
        return {
            "id": f"resp_{reply.id}",
            "object": "realtime.response",
            "status": status,
            "output": self._responses[reply.id].output,
            "metadata": {"speaker": reply.speaker, "trigger": reply.trigger},
        }

    def _new_id(self, kind: str) -> str:
        return f"{kind}_{next(self._serials)}"

    def _put(self, kind: str, **body: Any) -> None:
        kind = _BETA_NAMES.get(kind, kind) if self._beta else kind
        self.outbox.append(json.dumps({"type": kind, "event_id": self._new_id("event"), **body}))


def _place(reply_id: str) -> dict[str, Any]:
    return {
        "response_id": f"resp_{reply_id}",
        "item_id": f"msg_{reply_id}",
        "output_index": 0,
        "content_index": 0,
    }
