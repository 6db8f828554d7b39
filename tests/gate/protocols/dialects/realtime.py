import json
from itertools import count
from typing import ClassVar

from tests.gate.protocols.dialects.base import Dialect, packed, pcm


class Realtime(Dialect):
    protocol = "realtime"
    settings: ClassVar = {"session": {"instructions": "Run the front desk."}}
    greeting = "request"

    def __init__(self, *, beta=False):
        self._beta, self._serials = beta, count(1)
        self._response, self._outputs = None, []
        self.items = []  # that held audio

    def put(self, kind, **body):
        kind = kind.replace("output_audio", "audio") if self._beta else kind
        self.send({"type": kind, "event_id": f"event_{next(self._serials)}", **body})

    def opened(self):
        self.put("session.created", session={} if self._beta else {"type": "realtime"})

    def receive(self, message):
        fields = json.loads(message)
        match fields["type"]:
            case "input_audio_buffer.append":
                self.agent.hear(pcm(fields["audio"]), self.rate)
            case "conversation.item.create":
                self._outputs.append(fields["item"])
            case "response.create":
                assert self._response is None, "a response is still active"
                self.agent.results |= {item["call_id"]: item["output"] for item in self._outputs}
                self.agent.greet()

    def caller_started(self, *, cut):
        self._heard = f"item_{next(self._serials)}"
        self.put("input_audio_buffer.speech_started", item_id=self._heard, audio_start_ms=0)
        self.turn_over("cancelled")

    def turn_taken(self):
        self.put("input_audio_buffer.committed", item_id=self._heard)

    def _respond(self):
        if self._response is None:
            self._response = f"resp_{next(self._serials)}"
            self.put("response.created", response={"id": self._response, "status": "in_progress"})

    def begin(self):
        self._respond()
        self.items.append(f"item_{next(self._serials)}")
        self._place = {"response_id": self._response, "item_id": self.items[-1]}
        self._place |= {"output_index": 0, "content_index": 0}

    def words(self, text):
        self.put("response.output_audio_transcript.delta", **self._place, delta=f"{text} ")

    def audio(self, samples):
        self.put("response.output_audio.delta", **self._place, delta=packed(samples.tobytes()))

    def audio_done(self):
        self.put("response.output_audio.done", **self._place)

    def tool_called(self, call, name, *, by_caller):
        self._respond()
        item = {"type": "function_call", "call_id": call, "name": name, "arguments": "{}"}
        for step in ("added", "done"):
            self.put(f"response.output_item.{step}", response_id=self._response, output_index=1, item=item)
        self.turn_over()

    def tool_ended(self, call, name):
        item = {"type": "function_call_output", "call_id": call, "output": "{}"}
        self.put("conversation.item.created" if self._beta else "conversation.item.added", item=item)

    def turn_over(self, status="completed", **more):
        if self._response:
            self.put("response.done", response={"id": self._response, "status": status, **more})
            self._response = None

    def error(self, message):
        self.put("error", error={"type": "server_error", "message": message})
