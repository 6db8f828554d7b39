import json
from math import inf
from typing import ClassVar

from tests.gate.protocols.dialects.base import Dialect, packed, pcm


class Gemini(Dialect):
    protocol = "gemini"
    settings: ClassVar = {
        "session": {"model": "live", "systemInstruction": {"parts": [{"text": "Be brief."}]}}
    }
    greeting = "request"
    lacks = frozenset({"caller_turn", "errors"})

    def opened(self):
        self.played_ms = 0.0  # when the server assumes that playback ends
        self._complete_ms = inf

    def send(self, message):
        self.outbox.append(json.dumps(message).encode())

    def content(self, **fields):
        self.send({"serverContent": fields})

    def receive(self, message):
        # The SDK writes some keys in snake_case.
        ((kind, body),) = json.loads(message).items()
        match kind:
            case "setup":
                self.send({"setupComplete": {}})
            case "realtimeInput" | "realtime_input":
                if "audio" in body:
                    self.agent.hear(pcm(body["audio"]["data"]), 16_000)
                elif "text" in body:
                    self.agent.greet()
                elif "activityEnd" in body:
                    self.agent.take_turn()
            case "toolResponse" | "tool_response":
                for result in body.get("functionResponses") or body["function_responses"]:
                    self.agent.results[result["id"]] = json.dumps(result["response"])

    def tick(self, now_ms):
        if now_ms >= self._complete_ms:
            self._complete_ms = inf
            self.content(turnComplete=True)

    def caller_started(self, *, cut):
        if cut or self._complete_ms < inf:
            self.content(interrupted=True)
            self._complete_ms = self.played_ms = 0.0

    def turn_taken(self):
        for fragment in ("A ques", "tion."):
            self.content(inputTranscription={"text": fragment})

    def begin(self):
        self.content(modelTurn={"parts": [{"text": "Reasoning, which nobody hears.", "thought": True}]})

    def words(self, text):
        for fragment in (text[:9], f"{text[9:]} "):
            self.content(outputTranscription={"text": fragment})

    def audio(self, samples):
        self.played_ms = max(self.played_ms, self.agent.now_ms) + len(samples) * 1000 / self.rate
        blob = {"mimeType": f"audio/pcm;rate={self.rate}", "data": packed(samples.tobytes())}
        self.content(modelTurn={"parts": [{"inlineData": blob}]})

    def tool_called(self, call, name, *, by_caller):
        self.send({"toolCall": {"functionCalls": [{"id": call, "name": name, "args": {}}]}})

    def turn_over(self):
        self.content(generationComplete=True)
        self._complete_ms = self.played_ms
