"""Raw 16-bit mono samples in binary messages, both ways, and nothing else."""

from pipeline.events import Event, Sound
from pipeline.wires.base import Message, Wire
from player.codecs import AudioFormat


class PcmWire(Wire):
    """Speaks raw 16-bit samples, both ways."""

    can_clear = False

    def open(self, now_ms: float) -> None:
        self.input_format = self.output_format = AudioFormat("pcm16", self.options.rate)
        self.caller.ready(now_ms)

    def receive(self, now_ms: float, message: Message) -> None:
        if isinstance(message, bytes):
            self.caller.audio(now_ms, message)

    def send(self, event: Event) -> None:
        if isinstance(event, Sound):
            self.outbox.append(event.data)
