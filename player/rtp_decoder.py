"""Turns the payloads of an RTP stream into sound, whichever codec each one is in."""

import av
import numpy as np

from player.chunks import Played
from player.codecs import Samples
from player.jitter import AUDIBLE_CONCEALMENT_MS
from player.opus import OpusDecoder
from player.rtp import CODECS
from player.telephony import PhoneDecoder

_NOTHING = np.empty(0, np.int16)


class RtpDecoder:
    """Decodes one stream at one rate, even if a re-INVITE changes the codec in mid-call."""

    def __init__(self, rate: int = 0) -> None:
        """With no `rate`, it takes that of the first packet's codec."""
        self.rate = rate
        self._codec = ""
        self._decoder: OpusDecoder | PhoneDecoder | None = None
        self._resampler: av.AudioResampler | None = None

    def decode(self, payload: bytes, codec: str) -> Samples:
        """Return a packet's samples. Raise ValueError if it cannot be decoded."""
        if not payload or codec not in CODECS:
            raise ValueError("a packet that holds no audio")
        if self._decoder is None or codec != self._codec:
            self._codec, self.rate = codec, self.rate or CODECS[codec].rate
            self._decoder = OpusDecoder() if codec == "opus" else PhoneDecoder(codec)
            same_rate = CODECS[codec].rate == self.rate
            self._resampler = None if same_rate else av.AudioResampler("s16", "mono", self.rate)
        return self._at_rate(self._decoder.decode(payload))

    def read(self, played: Played) -> Samples:
        """Return the sound of a jitter buffer's next entry. What is short of its place is silence."""
        if played.concealed and self._decoder:
            length_ms = min(played.end_ms - played.start_ms, AUDIBLE_CONCEALMENT_MS)
            return self._at_rate(self._decoder.conceal(round(length_ms * CODECS[self._codec].rate / 1000)))
        try:
            return self.decode(played.chunk.payload, played.chunk.codec)
        except ValueError:
            return _NOTHING

    def _at_rate(self, samples: Samples) -> Samples:
        """FFmpeg's resampler is used because soxr's gives its output in bursts, and a packet must keep its length."""
        if self._resampler is None or not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout="mono")
        frame.sample_rate = CODECS[self._codec].rate
        frames = [out.to_ndarray().ravel() for out in self._resampler.resample(frame)]
        converted = np.concatenate([_NOTHING, *frames])
        # The filter holds back a few samples of the first packet.
        return np.pad(converted, (max(0, len(samples) * self.rate // frame.sample_rate - len(converted)), 0))
