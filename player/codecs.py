"""Wire audio to samples and back: 16-bit PCM, G.711 and rate conversion. All of it is mono."""

import io
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

Samples = NDArray[np.int16]
Encoding = Literal["pcm16", "ulaw", "alaw"]


@dataclass(frozen=True, slots=True)
class AudioFormat:
    """An encoding and a sample rate."""

    encoding: Encoding
    rate: int

    @property
    def sample_bytes(self) -> int:
        """How many bytes one sample takes."""
        return 2 if self.encoding == "pcm16" else 1


@cache
def _g711_tables(encoding: Encoding) -> tuple[Samples, NDArray[np.uint8]]:
    """Ask libsndfile for every value once; a table look-up is all that a chunk then costs."""
    layout = {"format": "RAW", "subtype": encoding.upper(), "samplerate": 8000}
    expand, _ = soundfile.read(io.BytesIO(bytes(range(256))), dtype="int16", channels=1, **layout)
    every_sample = np.arange(65536, dtype=np.uint16).view(np.int16)
    packed = io.BytesIO()
    soundfile.write(packed, np.maximum(every_sample, -32767), **layout)
    return expand, np.frombuffer(packed.getvalue(), np.uint8)


def encode(samples: Samples, encoding: Encoding) -> bytes:
    """Turn samples into bytes of an encoding."""
    if encoding == "pcm16":
        return samples.astype("<i2", copy=False).tobytes()
    return _g711_tables(encoding)[1][samples.view(np.uint16)].tobytes()


class Decoder:
    """Decodes one stream. A chunk may end in mid-sample: the spare byte waits for the next chunk."""

    def __init__(self, encoding: Encoding) -> None:
        self._expand = None if encoding == "pcm16" else _g711_tables(encoding)[0]
        self._spare = b""

    def decode(self, data: bytes) -> Samples:
        """Turn the next bytes into samples. A spare byte waits for the next call."""
        if self._expand is not None:
            return self._expand[np.frombuffer(data, np.uint8)]
        data = self._spare + data
        whole = len(data) // 2
        self._spare = data[whole * 2 :]
        return np.frombuffer(data, "<i2", whole)


def to_samples(wave: NDArray[np.floating]) -> Samples:
    """Round and clip values that are already on the 16-bit scale."""
    rounded: Samples = np.clip(np.rint(wave), -32768, 32767).astype(np.int16)
    return rounded


class Resampler:
    """Converts one stream's rate without seams. It holds back a few milliseconds until `last`."""

    def __init__(self, from_rate: int, to_rate: int, *, quick: bool = False) -> None:
        """`quick` gives up fidelity to hold back only a few samples."""
        self._stream = None
        if from_rate != to_rate:
            # In floats, because soxr dithers 16-bit output: silence would not stay silent.
            self._stream = soxr.ResampleStream(from_rate, to_rate, 1, quality="QQ" if quick else "HQ")

    def convert(self, samples: Samples, *, last: bool = False) -> Samples:
        """Convert the next samples. With `last`, also return what the filter still holds."""
        if self._stream is None:
            return samples
        return to_samples(self._stream.resample_chunk(samples.astype(np.float32), last=last))


def resample(samples: Samples, from_rate: int, to_rate: int) -> Samples:
    """Convert a whole recording to another rate."""
    return Resampler(from_rate, to_rate).convert(samples, last=True)
