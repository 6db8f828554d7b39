"""OpenAI Realtime's WebRTC flavour: the same events, but the server holds the queue and plays it as RTP.

Binary messages in are the caller's decoded audio. Audio out is not a message: the transport pulls it.
"""

from collections import deque
from typing import Any

import numpy as np

from pipeline import events
from pipeline.events import Event, Reply
from pipeline.wires.base import Message
from pipeline.wires.realtime import RealtimeWire
from pipeline.wires.realtime_session import PCM, describe_session
from player.codecs import AudioFormat, Samples

PACKET_MS = 20
PACKET_BYTES = PCM.rate * PCM.sample_bytes * PACKET_MS // 1000
START_DELAY_PACKETS = 2  # so that speech made at exactly real time never runs dry


class WebRtcWire(RealtimeWire):
    """Speaks OpenAI Realtime, with the audio on an RTP track."""

    def open(self, now_ms: float) -> None:
        super().open(now_ms)
        self.input_format = AudioFormat("pcm16", 48000)
        self._queue: deque[tuple[Reply | None, bytearray]] = deque()
        self._sounding: list[Reply] = []  # between `started` and `stopped`
        self._delay = 0
        self.caller.ready(now_ms)

    @property
    def playing(self) -> bool:
        return any(reply for reply, _ in self._queue)

    def receive(self, now_ms: float, message: Message) -> None:
        if isinstance(message, bytes):
            self.caller.audio(now_ms, message)
        else:
            super().receive(now_ms, message)

    def send(self, event: Event) -> None:
        super().send(event)
        match event:
            case events.SpeechStarted() if self.options.barge_in:
                self._clear()
            case events.Receipt(outcome="interrupted"):
                self._clear()

    def pull(self) -> Samples:
        """The next packet's samples, with silence wherever there is nothing to play."""
        packet = bytearray()
        self._delay = max(0, self._delay - 1)
        while self._queue and not self._delay and len(packet) < PACKET_BYTES:
            reply, data = self._queue[0]
            if reply and reply not in self._sounding:
                self._sounding.append(reply)
                self._put("output_audio_buffer.started", response_id=f"resp_{reply.id}")
            wanted = PACKET_BYTES - len(packet)
            packet += data[:wanted]
            del data[:wanted]
            if not data:
                self._queue.popleft()
        for reply in list(self._sounding):
            if reply.id not in self._responses and all(queued != reply for queued, _ in self._queue):
                self._sounding.remove(reply)
                self._put("output_audio_buffer.stopped", response_id=f"resp_{reply.id}")
        return np.frombuffer(packet.ljust(PACKET_BYTES, b"\0"), "<i2")

    def _obey(self, now_ms: float, body: dict[str, Any]) -> None:
        if body.get("type") == "output_audio_buffer.clear":
            self._clear()
        elif body.get("type") == "input_audio_buffer.append":
            raise ValueError("over WebRTC, audio travels on the track")
        else:
            super()._obey(now_ms, body)

    def _update_session(self, session: object) -> None:
        """The track's codec was settled in the SDP, so a format asked for here changes nothing."""
        self._put("session.updated", session=describe_session(self.options, PCM, PCM))

    def _send_sound(self, sound: events.Sound) -> None:
        if sound.reply:
            item = self._open_message(sound.reply)[1]["item_id"]
            self._audio_ms[item] += len(sound.data) * PACKET_MS / PACKET_BYTES
        if not self._queue and not self._sounding:
            self._delay = START_DELAY_PACKETS + 1
        self._queue.append((sound.reply, bytearray(sound.data)))

    def _clear(self) -> None:
        for reply in dict.fromkeys([*self._sounding, *(reply for reply, _ in self._queue if reply)]):
            self._put("output_audio_buffer.cleared", response_id=f"resp_{reply.id}")
        self._sounding.clear()
        self._queue.clear()
