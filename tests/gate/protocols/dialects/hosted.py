"""The sockets of Vapi and OpenAI Live."""

import json
from itertools import count
from typing import ClassVar

from tests.gate.protocols.dialects.base import Dialect, packed, pcm


class Vapi(Dialect):
    protocol = "vapi"
    rate = 16_000
    speed = 1.0
    lacks = frozenset({"tools"})  # until it has shown a result

    def __init__(self, *, results=False):
        self._results = results

    def opened(self):
        self.ended = False
        self.agent.greet()

    def receive(self, message):
        if isinstance(message, bytes):
            self.agent.hear(pcm(message), self.rate)
        else:
            self.ended |= json.loads(message) == {"type": "end-call"}

    def _transcript(self, role, text, kind="final"):
        self.send({"type": "transcript", "role": role, "transcriptType": kind, "transcript": text})

    def caller_started(self, *, cut):
        if cut:
            self.send({"type": "user-interrupted"})
            self.audio_done()

    def turn_taken(self):
        self._transcript("user", "A", "partial")
        for piece in ("A question,", "in two pieces."):
            self._transcript("user", piece)

    def begin(self):
        self.send({"type": "speech-update", "role": "assistant", "status": "started"})

    def words(self, text):
        self._transcript("assistant", text)

    def audio(self, samples):
        self.outbox.append(samples.tobytes())

    def audio_done(self):
        self.send({"type": "speech-update", "role": "assistant", "status": "stopped"})

    def tool_called(self, call, name, *, by_caller):
        listed = {"id": call, "type": "function", "function": {"name": name, "arguments": "{}"}}
        self.send({"type": "tool-calls", "toolCallList": [listed], "toolWithToolCallList": []})

    def tool_ended(self, call, name):
        if self._results:
            self.send({"type": "tool-calls-result", "toolCallResult": {"toolCallId": call, "name": name}})

    def error(self, message):
        self.send({"type": "error", "error": message})


class OpenAiLive(Dialect):
    protocol = "openai-live"
    settings: ClassVar = {"session": {"model": "gpt-live-1.2"}}
    greeting = "request"
    speed = 1.0
    lacks = frozenset({"done", "caller_turn", "clear"})

    def opened(self):
        self._serials, self._outputs = count(1), {}
        self._sent_ms = None  # how far its audio has got, once the session has started
        self.ended = False

    def put(self, kind, **body):
        self.send({"type": kind, "event_id": f"event_{next(self._serials)}", **body})

    def receive(self, message):
        match json.loads(message):
            case {"type": "session.start", "session": session}:
                self._sent_ms = self.agent.now_ms
                self.put(
                    "session.started",
                    session={"id": "live_1", "status": "active", "expires_at": 1, **session},
                )
            case {"type": "session.input_audio.append", "audio": audio}:
                self.agent.hear(pcm(audio), self.rate)
            case {"type": "session.commentary.append", "delegation_id": None}:
                self.agent.greet()
            case {"type": "session.commentary.append", "delegation_id": call, "content": result}:
                self.agent.results[call] = result
            case {"type": "response.item.create", "item": item}:
                self._outputs[item["call_id"]] = item["output"]
            case {"type": "response.create"}:
                self.agent.results |= self._outputs
                self.tool_ended(*self._outputs, "")
                self._outputs = {}
            case {"type": "session.close"}:
                self.ended = True

    def tick(self, now_ms):
        """It sends silence whenever it does not speak."""
        speaking = self.agent._script is not None and getattr(self, "_speaking", False)
        if self._sent_ms is not None and not speaking and now_ms >= self._sent_ms:
            self._sent_ms = max(self._sent_ms, now_ms - 20) + 100
            self.send({"type": "session.output_audio.delta", "delta": packed(bytes(self.rate // 5))})

    def begin(self):
        self._speaking = True

    def words(self, text):
        self.put("session.output_transcript.delta", delta=f"{text} ", start_ms=0, end_ms=1)

    def audio(self, samples):
        self.send({"type": "session.output_audio.delta", "delta": packed(samples.tobytes())})

    def audio_done(self):
        self._speaking = False

    def delegate(self, call, target):
        self.put(
            "session.delegation.created",
            offset_ms=0,
            delegation={"type": "delegation", "id": call, "target": target},
        )

    def tool_called(self, call, name, *, by_caller):
        self.delegate(f"for_{call}", "responses")
        if by_caller:
            item = {
                "type": "function_call",
                "status": "completed",
                "call_id": call,
                "name": name,
                "arguments": "{}",
            }
            self.put(
                "response.event",
                delegation_id=f"for_{call}",
                event={"type": "response.output_item.done", "item": item},
            )
            self.tool_ended(call, name)

    def tool_ended(self, call, name):
        self.put("response.event", delegation_id=f"for_{call}", event={"type": "response.completed"})

    def error(self, message):
        self.put("error", error={"type": "server_error", "code": "server_error", "message": message})
