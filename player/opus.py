"""Opus for RTP, through PyAV: mono at 48 kHz, with the codec's own loss concealment."""

from fractions import Fraction

import av
import numpy as np

from player.codecs import Samples
from player.rtp import RATE


class OpusDecoder:
    """Decodes one stream, and conceals what is lost."""

    def __init__(self) -> None:
        self._codec = av.AudioCodecContext.create("libopus", "r")
        assert isinstance(self._codec, av.AudioCodecContext)
        self._codec.format, self._codec.layout, self._codec.sample_rate = "s16", "mono", RATE
        self._mode = b""

    def decode(self, payload: bytes) -> Samples:
        """Raises ValueError for a packet that is not Opus."""
        if not payload:
            raise ValueError("an empty Opus packet")  # which would end the decoder
        try:
            frames = self._codec.decode(av.Packet(payload))
        except av.FFmpegError:
            raise ValueError("a packet that is not Opus") from None
        self._mode = bytes([payload[0] & 0xFC])
        return np.concatenate([frame.to_ndarray().ravel() for frame in frames] or [np.empty(0, np.int16)])

    def conceal(self, count: int) -> Samples:
        """Make up `count` samples. A packet of only its first byte is how libopus is told of a loss."""
        made = np.empty(0, np.int16)
        while self._mode and len(made) < count and len(more := self.decode(self._mode)):
            made = np.concatenate((made, more))
        return made[:count]


class OpusEncoder:
    """Takes 20 ms frames."""

    def __init__(self) -> None:
        codec = av.AudioCodecContext.create("libopus", "w")
        assert isinstance(codec, av.AudioCodecContext)
        codec.format, codec.layout, codec.sample_rate = "s16", "mono", RATE
        codec.bit_rate, codec.time_base = 32_000, Fraction(1, RATE)
        codec.options = {"application": "voip", "compression_level": "5"}
        self._codec = codec
        self._sent = 0

    def encode(self, samples: Samples) -> list[bytes]:
        """Turn the next samples into packets."""
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout="mono")
        frame.sample_rate, frame.pts = RATE, self._sent
        self._sent += len(samples)
        return [bytes(packet) for packet in self._codec.encode(frame)]
