"""Raw 16-bit little-endian mono in binary frames, both ways, and nothing else."""

from collections.abc import Iterator

from gate.model.wire import Message, Sound
from gate.protocols.base import Config, Output, Protocol, wire_bps
from player.codecs import AudioFormat, Samples, encode


class Pcm(Protocol):
    """Plays every binary frame, and ignores text."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.caller_rate = config.rate or 24_000
        self._format = AudioFormat("pcm16", self.caller_rate)
        bps = wire_bps(self._format, in_base64=False)
        self.wire_bps = (bps, bps)

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        if isinstance(message, bytes):
            yield Sound(message, self._format)

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        self.outbox.append(encode(samples, "pcm16"))
