import json
from itertools import count

from tests.gate.protocols.dialects.base import Dialect, pcm

AUDIO, MESSAGE, INTERRUPTION = 2, 4, 5


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Protobuf by hand, so that the gate's schema is not checked against itself."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def fields_of(data):
    def take_varint():
        nonlocal data
        byte, data = data[0], data[1:]
        return byte if byte < 128 else byte & 127 | take_varint() << 7

    found = {}
    while data:
        tag, value = take_varint(), take_varint()
        if tag & 7 == 2:
            value, data = data[:value], data[value:]
        found[tag >> 3] = value
    return found


def audio_frame(data, rate, channels=1):
    named = field(1, 7) + field(2, b"OutputAudioRawFrame#0")
    return field(AUDIO, named + field(3, data) + field(4, rate) + field(5, channels))


class Pipecat(Dialect):
    protocol = "pipecat"
    speed = 1.0

    def __init__(self, *, version="2.3.0"):
        """With no version, RTVI is switched off."""
        self._version, self._old = version, (version or "").startswith("1")
        self._segments, self._speaking, self.sentence = count(1), False, None

    def put(self, kind, id=None, **data):
        if self._version:
            message = {"label": "rtvi-ai", "type": kind, **({"id": id} if id else {}), "data": data or None}
            self.outbox.append(field(MESSAGE, field(1, json.dumps(message).encode())))

    def receive(self, message):
        ((member, body),) = fields_of(message).items()
        inner = fields_of(body)
        if member == AUDIO:
            self.agent.hear(pcm(inner[3]), inner[4])
            return
        fields = json.loads(inner[1])
        match fields["type"]:
            case "client-ready":
                if self._old:
                    self.put("error-response", fields["id"], error="That version is not compatible.")
                self.put("bot-ready", fields["id"], version=self._version)
                self.agent.greet()
            case "llm-function-call-result":
                self.agent.results[fields["data"]["tool_call_id"]] = json.dumps(fields["data"]["result"])
                self.tool_ended(fields["data"]["tool_call_id"], "")

    def caller_started(self, *, cut):
        if not self._old:
            self.outbox.append(field(INTERRUPTION, b""))
        self.put("user-started-speaking")
        if not self._old:
            self.put("bot-interrupted")
        self.sentence = None
        self.audio_done()

    def turn_taken(self):
        self.put("user-transcription", text="A question.", final=True)
        self.put("user-stopped-speaking")

    def words(self, text):
        self.put("bot-llm-started")
        self.put("bot-llm-text", text=text)
        self.put("bot-llm-stopped")
        self.sentence = text

    def announce(self, status):
        if self._old:
            self.put("bot-output", text=self.sentence, spoken=status == "completed")
        else:
            self.put(
                "bot-output",
                text=self.sentence,
                will_be_spoken=True,
                spoken_status=status,
                segment_id=self._id,
            )

    def audio(self, samples):
        self.outbox.append(audio_frame(samples.tobytes(), self.rate))
        if not self._speaking:  # the first chunk can be ahead of this
            self._speaking = True
            self.put("bot-started-speaking")
            self.next_segment()

    def next_segment(self):
        self._id = next(self._segments)
        self.announce("new")

    def audio_done(self):
        if self._speaking:
            self._speaking = False
            if self.sentence:
                self.announce("completed")
                self.put("bot-tts-text", text=self.sentence)
            self.put("bot-stopped-speaking")

    def tool_called(self, call, name, *, by_caller):
        self.put("llm-function-call-started")
        self.put("llm-function-call-in-progress", tool_call_id=call)
        if by_caller:
            self.put("llm-function-call", function_name=name, tool_call_id=call, args={})

    def tool_ended(self, call, name):
        self.put("llm-function-call-stopped", tool_call_id=call, cancelled=False)

    def error(self, message):
        self.put("error", error=message, fatal=False)
