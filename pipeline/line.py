"""One connection to the agent, with no socket and no clock: wire messages in, wire messages out."""

import math
from collections.abc import Mapping

import numpy as np
import soxr

from pipeline import events
from pipeline.audio import RATE
from pipeline.events import Event
from pipeline.faults import check_faults, faulty_stages
from pipeline.oddities import odd_stages
from pipeline.options import OptionError, Options, read_options, suggest
from pipeline.room import Room
from pipeline.stage import to_sound
from pipeline.wires.base import Message, Wire
from pipeline.wires.pcm import PcmWire
from pipeline.wires.realtime import RealtimeWire
from pipeline.wires.twilio import TwilioWire
from player.codecs import AudioFormat, Decoder, Samples, to_samples

PROTOCOLS: dict[str, type[Wire]] = {"realtime": RealtimeWire, "twilio": TwilioWire, "pcm": PcmWire}


def checked_options(given: Mapping[str, object]) -> Options:
    """Read the options, and raise OptionError if one is bad."""
    options = read_options(given)
    check_faults(options)
    return options


def open_line(protocol: str, options: Mapping[str, object], now_ms: float) -> "Line":
    """Begin a call of its own with a new agent. Raises OptionError for a bad protocol or option."""
    if protocol not in PROTOCOLS:
        raise OptionError(f"unknown protocol {protocol!r}{suggest(protocol, PROTOCOLS)}")
    wire, checked = PROTOCOLS[protocol], checked_options(options)
    room = Room(checked, can_clear=wire.can_clear, shows_tools=wire.shows_tools)
    room.take_call(now_ms, "caller")
    return Line(wire, checked, now_ms, room, "caller")


class _Microphone:
    """A caller's bytes as samples at the agent's rate."""

    def __init__(self, audio_format: AudioFormat) -> None:
        self.format = audio_format
        self._decoder = Decoder(audio_format.encoding)
        # soxr's best filter holds back up to 115 ms, which would be added to every stop and every answer.
        quality = "QQ" if audio_format.rate <= 24000 else "LQ"
        self._resampler = soxr.ResampleStream(audio_format.rate, RATE, 1, quality=quality)

    def convert(self, data: bytes) -> Samples:
        return to_samples(self._resampler.resample_chunk(self._decoder.decode(data).astype(np.float32)))


class Line:
    """Give it each message with `receive`, and send whatever `poll` returns, until `hung_up`."""

    def __init__(self, wire: type[Wire], options: Options, now_ms: float, room: Room, name: str) -> None:
        self.options = options
        self.hung_up = False
        self._room = room
        self._name = name
        self._agent = room.agent
        self._inbox: list[Event] | None = None
        self._known_replies: set[str] = set()
        self._microphone: _Microphone | None = None
        self._stages = [*faulty_stages(self), *odd_stages(self)]
        self.wire = wire(options, self)
        self.wire.open(now_ms)

    def receive(self, now_ms: float, message: Message) -> None:
        """Take a message from the caller."""
        if not self.hung_up:
            self.wire.receive(now_ms, message)

    def poll(self, now_ms: float) -> list[Message]:
        """The messages that are due by now. After those that come with `hung_up`, close the connection."""
        if self.hung_up:
            return []
        if now_ms >= self.wire.ready_by_ms:
            self.ready(now_ms)
        self._room.poll(now_ms)
        if self._inbox is not None:
            due = [event for event in self._inbox if self._concerns(event)]
            self._inbox.clear()
            for stage in self._stages:
                due = stage.run(now_ms, due)
            for event in due:
                if isinstance(event, events.HangUp):
                    self.close(now_ms)
                    break
                self._send(event)
        messages, self.wire.outbox = self.wire.outbox, []
        return messages

    @property
    def wake_ms(self) -> float:
        """When `poll` next has work, if no message comes first."""
        if self.hung_up:
            return math.inf
        if self._inbox or self.wire.outbox:
            return -math.inf
        stages = self._stages if self._inbox is not None else []
        return min(self._agent.wake_ms, self.wire.ready_by_ms, *(stage.wake_ms for stage in stages))

    def close(self, now_ms: float) -> None:
        """End the call."""
        self.hung_up = True
        if self._inbox is not None:
            self._inbox = None
            del self._room.inboxes[self._name]
            self._agent.disconnect(now_ms, self._name)

    def _concerns(self, event: Event) -> bool:
        """Somebody who comes into a room in mid-reply hears from the next reply on."""
        if isinstance(event, events.ReplyStarted):
            self._known_replies.add(event.reply.id)
        return not isinstance(event, events.ReplyEvent) or event.reply.id in self._known_replies

    def _send(self, event: Event) -> None:
        if isinstance(event, events.Verbatim):
            self.wire.outbox.append(event.message)
        else:
            self.wire.send(to_sound(event, self.output_format) if isinstance(event, events.Audio) else event)

    # For the wire and the stages

    @property
    def output_format(self) -> AudioFormat:
        return self.wire.output_format

    @property
    def playing(self) -> bool:
        return self.wire.playing

    def ready(self, now_ms: float) -> None:
        if self._inbox is None:
            self.wire.ready_by_ms = math.inf
            self._inbox = self._room.inboxes[self._name] = []
            self._agent.connect(self._name)

    def audio(self, now_ms: float, data: bytes) -> None:
        if self._microphone is None or self._microphone.format != self.wire.input_format:
            self._microphone = _Microphone(self.wire.input_format)
        samples = self._microphone.convert(data)
        for stage in self._stages:
            stage.hear(now_ms, samples)
        self._agent.hear(now_ms, self._name, samples)

    def commit(self, now_ms: float) -> None:
        self._agent.commit(now_ms, self._name)

    def respond(self, now_ms: float) -> bool:
        return self._agent.respond(now_ms)

    def cancel(self, now_ms: float) -> bool:
        return self._agent.cancel(now_ms)

    def tool_output(self, call_id: str, output: str) -> bool:
        return self._agent.tool_output(call_id, output)
