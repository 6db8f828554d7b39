"""The agent's units of sound: the frames that it listens to and the clips that it speaks."""

import math

import numpy as np

from player.codecs import Samples, resample

RATE = 16000
FRAME_MS = 30
FRAME_SAMPLES = RATE * FRAME_MS // 1000


def level_dbfs(samples: Samples) -> float:
    """Measure the average level of some samples."""
    wave = samples.astype(np.float32)
    return 10 * math.log10(float(wave @ wave) / max(len(wave), 1) / 32768**2 + 1e-10)


class Clip:
    """A piece of speech, usually a sentence.

    It is converted whole, once for each rate. Converting chunk by chunk would click at the seams, and a
    streaming converter would hold back the end of every reply.
    """

    def __init__(self, samples: Samples, rate: int) -> None:
        self.samples = samples
        self.rate = rate
        self.duration_ms = len(samples) * 1000 / rate
        self._by_rate = {rate: samples}

    def at(self, rate: int) -> Samples:
        if rate not in self._by_rate:
            self._by_rate[rate] = resample(self.samples, self.rate, rate)
        return self._by_rate[rate]

    def cut(self, start_ms: float, end_ms: float, rate: int) -> Samples:
        return self.at(rate)[round(start_ms * rate / 1000) : round(end_ms * rate / 1000)]
