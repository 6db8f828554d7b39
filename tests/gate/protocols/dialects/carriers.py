"""An agent behind each of the other carriers. Like `Twilio`, each keeps the marks and keys that come back."""

import base64
import json

from player.codecs import Decoder, encode
from tests.gate.protocols.dialects.base import packed, pcm
from tests.gate.protocols.dialects.telephony import Twilio


class Telnyx(Twilio):
    protocol = "telnyx"

    def receive(self, message):
        if (fields := json.loads(message))["event"] == "start":
            self.stream = fields["stream_id"]
            self.agent.greet()
        else:
            super().receive(message)

    def put(self, event, **body):
        self.send({"event": event, **({event: body} if body else {})})


class Exotel(Twilio):
    protocol = "exotel"

    def receive(self, message):
        match fields := json.loads(message):
            case {"event": "start"}:
                self.stream = fields["start"]["stream_sid"]
                self.agent.greet()
            case {"event": "media"}:
                self.agent.hear(pcm(fields["media"]["payload"]), self.rate)
            case _:
                super().receive(message)

    def put(self, event, **body):
        self.send({"event": event, "stream_sid": self.stream, **({event: body} if body else {})})

    def audio(self, samples):
        data = samples.tobytes()
        self.put("media", payload=packed(data + bytes(-len(data) % 320)))


class Plivo(Twilio):
    protocol = "plivo"

    def receive(self, message):
        match json.loads(message):
            case {"event": "start", "start": {"streamId": stream}}:
                self.stream = stream
                self.agent.greet()
            case {"event": "media", "media": {"payload": payload}}:
                self.agent.hear(Decoder("ulaw").decode(base64.b64decode(payload)), self.rate)
            case {"event": "playedStream", "name": name}:
                self.marks.append((self.agent.now_ms, name))
            case {"event": "dtmf", "dtmf": {"digit": digit}}:
                self.keys += digit

    def audio(self, samples):
        media = {
            "contentType": "audio/x-mulaw",
            "sampleRate": 8000,
            "payload": packed(encode(samples, "ulaw")),
        }
        self.send({"event": "playAudio", "media": media})

    def mark(self, name):
        self.send({"event": "checkpoint", "streamId": self.stream, "name": name})

    def caller_started(self, *, cut):
        self.send({"event": "clearAudio", "streamId": self.stream})


class Vonage(Twilio):
    protocol = "vonage"
    rate = 16_000

    def receive(self, message):
        match message if isinstance(message, bytes) else json.loads(message):
            case bytes():
                self.agent.hear(pcm(message), self.rate)
            case {"event": "websocket:connected", "content-type": "audio/l16;rate=16000"} | {
                "mixType": "mono"
            }:
                self.agent.greet()
            case {"event": "websocket:notify", "payload": {"id": name}} | {
                "type": "mark",
                "data": {"name": name},
            }:
                self.marks.append((self.agent.now_ms, name))
            case {"event": "websocket:dtmf", "digit": digit} | {"event": "dtmf", "dtmf": digit}:
                self.keys += digit

    def audio(self, samples):
        self.outbox.append(samples.tobytes())

    def mark(self, name):
        self.send({"action": "notify", "payload": {"id": name}})

    def caller_started(self, *, cut):
        self.send({"action": "clear"})


class Jambonz(Vonage):
    protocol = "jambonz"
    rate = 8000

    def mark(self, name):
        self.send({"type": "mark", "data": {"name": name}})

    def caller_started(self, *, cut):
        self.send({"type": "killAudio"})
