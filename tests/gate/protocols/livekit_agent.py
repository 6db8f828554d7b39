"""A LiveKit agent on the virtual clock: what the room transport would hand on, at times that a test lays out."""

import itertools
import json

import av
import numpy as np
import soundfile
from livekit.protocol import models
from livekit.protocol.agent_pb import agent_session as session

from gate.model.wire import Packet
from gate.protocols.livekit_room import pack, unpack
from player.codecs import resample
from tests.harness import ROOT, virtual_call

RATE, FRAME = 48_000, 960
SPEECH = ROOT / "pipeline" / "speech"
TEXTS = json.loads((SPEECH / "index.json").read_text("utf-8"))
AGENT = {"url": "wss://rooms.invalid", "protocol": "livekit", "options": {"token": "a-ready-made-token"}}
VOICE = models.TrackInfo(sid="TR_voice", name="roomio_audio", source=models.MICROPHONE)
_ids = itertools.count(1)


def sentence(number):
    """The samples of one of the reference agent's sentences."""
    samples, rate = soundfile.read(SPEECH / f"{number:02}.flac", dtype="int16")
    return resample(samples, rate, RATE)


def silence(duration_ms):
    return np.zeros(round(duration_ms * RATE / 1000), np.int16)


def agent_info(state=None, **fields):
    attributes = {"lk.agent.state": state} if state else {}
    fields = {"sid": "PA_agent", "identity": "agent", "kind": "AGENT", "tracks": [VOICE], **fields}
    return pack(models.ParticipantInfo(attributes=attributes, **{"version": next(_ids), **fields}))


def stream(topic, *chunks, sender="agent", attributes=None):
    """The packets of one data stream. The server puts the true sender on all but the header."""
    id, kinds = str(next(_ids)), models.DataStream
    header = kinds.Header(stream_id=id, topic=topic, attributes=attributes)
    packets = [
        models.DataPacket(participant_identity=sender, stream_header=header),
        *(models.DataPacket(stream_chunk=kinds.Chunk(stream_id=id, content=chunk)) for chunk in chunks),
        models.DataPacket(stream_trailer=kinds.Trailer(stream_id=id)),
    ]
    return [pack(packet) for packet in packets]


def session_event(**event):
    return stream("lk.agent.session", session.AgentSessionMessage(event=event).SerializeToString())


def transcript(text, final=True):
    attributes = {"lk.transcription_final": str(final).lower()}
    return stream("lk.transcription", text.encode(), sender="", attributes=attributes)


def packets_of(samples, *, dtx=True, bit_rate=48_000, **fields):
    """Yield each packet with its time. As in libwebrtc, 200 ms of zeros start one pair of packets every 420 ms."""
    codec = av.AudioCodecContext.create("libopus", "w")
    codec.format, codec.layout, codec.sample_rate, codec.bit_rate = "s16", "mono", RATE, bit_rate
    codec.options = {"application": "voip", "compression_level": "3"}
    numbers, silent, payload = itertools.count(), 0, b""
    for index, start in enumerate(range(0, len(samples) - FRAME, FRAME)):
        block = samples[start : start + FRAME]
        silent = 0 if block.any() or not dtx else silent + 1
        if silent > 12 and (phase := (silent - 13) % 21) != 20:
            if phase == 0:
                yield 20.0 * index, Packet(1, next(numbers), start, payload[:1], **fields)
            continue
        frame = av.AudioFrame.from_ndarray(block[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = RATE, start
        (payload,) = map(bytes, codec.encode(frame))
        yield 20.0 * index, Packet(1, next(numbers), start, payload, **fields)


class Script:
    """Lays out an agent's track and messages. They come as laid out, whatever the caller does."""

    hung_up = False

    def __init__(self, *, events_late_ms=0.0):
        self.pieces, self.messages, self.sent = [], [(0.0, agent_info("listening"))], []
        self.events_late_ms = events_late_ms

    @property
    def now_ms(self):
        return sum(map(len, self.pieces)) * 1000 / RATE

    def wait(self, duration_ms):
        self.pieces.append(silence(duration_ms))
        return self

    def tell(self, *messages):
        self.messages += [(max(0.0, self.now_ms + self.events_late_ms), message) for message in messages]
        return self

    def say(self, samples, text="Words.", then="listening"):
        """Speak, with the state ahead of the sound and behind it as a real agent has it."""
        self.tell(agent_info("speaking"), *stream("lk.transcription", text.encode())).wait(30)
        self.pieces.append(samples)
        return self.wait(160).tell(agent_info(then))

    def call(self, folder, lines=(), *, extra=(), dtx=True, bit_rate=48_000, profile="clean", **keys):
        """Place the call, and return its Judgement."""
        track = np.concatenate([*self.pieces, silence(12_000)])
        timed = [*self.messages, *packets_of(track, dtx=dtx, bit_rate=bit_rate), *extra]
        self._due = sorted(timed, key=lambda pair: pair[0])[::-1]
        greeting = "none" if lines else "required"
        scenario = {
            "agent": AGENT,
            "lines": list(lines),
            "greeting": greeting,
            "timeout": "8s",
            "profile": profile,
        }
        return virtual_call(folder, scenario | keys, self)

    def poll(self, now_ms):
        due = []
        while self._due and self._due[-1][0] <= now_ms:
            due.append(self._due.pop()[1])
        return due

    def receive(self, now_ms, message):
        if not isinstance(message, Packet):
            self.sent.append(unpack(message))
