import json
from typing import ClassVar

from player.codecs import Decoder, encode
from tests.gate.protocols.dialects.base import Dialect

ENCODINGS = {"linear16": "pcm16", "mulaw": "ulaw"}
AGENT = {
    "listen": {"provider": {"type": "deepgram", "version": "v1", "model": "nova-3"}},
    "think": {"provider": {"type": "open_ai", "model": "gpt-4o-mini"}, "prompt": "Run the front desk."},
    "speak": {"provider": {"type": "deepgram", "model": "aura-2-thalia-en"}},
}


class Deepgram(Dialect):
    protocol = "deepgram"
    settings: ClassVar = {"session": AGENT}

    def put(self, kind, **body):
        self.send({"type": kind, **body})

    def opened(self):
        self._audio = None
        self.put("Welcome", request_id="request-1")

    def receive(self, message):
        if isinstance(message, bytes):
            heard = self._audio["input"]  # audio ahead of the Settings is an error
            self.agent.hear(Decoder(ENCODINGS[heard["encoding"]]).decode(message), heard["sample_rate"])
            return
        fields = json.loads(message)
        match fields["type"]:
            case "Settings":
                self._audio, self.rate = fields["audio"], fields["audio"]["output"]["sample_rate"]
                self.put("SettingsApplied")
                self.agent.greet()
            case "FunctionCallResponse":
                self.agent.results[fields["id"]] = fields["content"]

    def caller_started(self, *, cut):
        self.put("UserStartedSpeaking")

    def turn_taken(self):
        for kind in ("ConversationText", "History"):
            self.put(kind, role="user", content="A question.")

    def words(self, text, **behavior):
        self.put("ConversationText", role="assistant", content=text, **behavior)
        self.put("History", role="assistant", content=text)

    def audio(self, samples):
        self.outbox.append(encode(samples, ENCODINGS[self._audio["output"]["encoding"]]))

    def audio_done(self):
        self.put("AgentAudioDone")

    def tool_called(self, call, name, *, by_caller):
        function = {"id": call, "name": name, "arguments": "{}", "client_side": by_caller}
        self.put("FunctionCallRequest", functions=[function])

    def tool_ended(self, call, name):
        self.put("FunctionCallResponse", name=name, content="{}")  # the server may leave out the id

    def error(self, message):
        self.put("Error", code="FAILED_TO_THINK", description=message)
