"""The codecs of the phone network, packet by packet: G.711 in both laws, and G.722 through PyAV."""

from fractions import Fraction

import av
import numpy as np

from player.codecs import Decoder, Encoding, Samples, encode
from player.concealment import PitchRepeater
from player.rtp import CODECS

_LAWS: dict[str, Encoding] = {"pcmu": "ulaw", "pcma": "alaw"}


def _g722(mode: str) -> av.AudioCodecContext:
    codec = av.AudioCodecContext.create("g722", "w" if mode == "encode" else "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.format, codec.layout, codec.sample_rate = "s16", "mono", CODECS["g722"].rate
    return codec


class PhoneDecoder:
    """Decodes `pcmu`, `pcma` or `g722`, and conceals what is lost."""

    def __init__(self, codec: str) -> None:
        self._codec = Decoder(_LAWS[codec]) if codec in _LAWS else _g722("decode")
        self._repeater = PitchRepeater(CODECS[codec].rate)

    def decode(self, payload: bytes) -> Samples:
        """Return a packet's samples. Any bytes are valid in these codecs, but there must be some."""
        if isinstance(self._codec, Decoder):
            return self._repeater.heard(self._codec.decode(payload))
        frames = self._codec.decode(av.Packet(payload))
        return self._repeater.heard(np.concatenate([frame.to_ndarray().ravel() for frame in frames]))

    def conceal(self, count: int) -> Samples:
        """Make up `count` samples."""
        return self._repeater.conceal(count)


class PhoneEncoder:
    """Encodes 20 ms frames as `pcmu`, `pcma` or `g722`."""

    def __init__(self, codec: str) -> None:
        self._codec = _LAWS.get(codec) or _g722("encode")
        self._sent = 0

    def encode(self, samples: Samples) -> list[bytes]:
        """Return the frame's payload, in a list as `OpusEncoder` does."""
        if isinstance(self._codec, str):
            return [encode(samples, self._codec)]
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout="mono")
        frame.sample_rate = rate = self._codec.sample_rate
        frame.pts, frame.time_base = self._sent, Fraction(1, rate)
        self._sent += len(samples)
        return [bytes(packet) for packet in self._codec.encode(frame)]
