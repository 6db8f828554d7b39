import base64
import json

from player.codecs import Decoder, encode
from tests.gate.protocols.dialects.base import Dialect, packed, pcm


class Pcm(Dialect):
    protocol = "pcm"
    speed = 1.0  # it cannot take back what it has sent
    lacks = frozenset({"text", "done", "tools", "caller_turn", "clear", "errors"})

    def opened(self):
        self.agent.greet()

    def receive(self, message):
        self.agent.hear(pcm(message), self.rate)

    def audio(self, samples):
        self.outbox.append(samples.tobytes())


class Twilio(Dialect):
    protocol = "twilio"
    rate = 8000
    lacks = frozenset({"text", "done", "tools", "caller_turn", "errors"})

    def opened(self):
        self.marks = []  # as they come back: when, and which
        self.keys = ""

    def receive(self, message):
        fields = json.loads(message)
        match fields["event"]:
            case "start":
                self.stream = fields["start"]["streamSid"]
                self.agent.greet()
            case "media":
                self.agent.hear(
                    Decoder("ulaw").decode(base64.b64decode(fields["media"]["payload"])), self.rate
                )
            case "mark":
                self.marks.append((self.agent.now_ms, fields["mark"]["name"]))
            case "dtmf":
                self.keys += fields["dtmf"]["digit"]

    def put(self, event, **body):
        self.send({"event": event, "streamSid": self.stream, **({event: body} if body else {})})

    def audio(self, samples):
        self.put("media", payload=packed(encode(samples, "ulaw")))

    def mark(self, name):
        self.put("mark", name=name)

    def caller_started(self, *, cut):
        self.put("clear")
