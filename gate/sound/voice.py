"""Tells voice, other sound and quiet apart in a stream of samples.

The net says whether there is a voice. Levels say exactly when, and whether it is the one in the foreground.
The net needs some of a word before it is sure, so frames wait for their label, and an onset is dated back.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gate.sound.arrays import FRAME_MS, Floats, decibels
from gate.sound.labeller import BLOCK_FRAMES, Labeller, Span, extend
from gate.sound.voice_net import BLOCK_MS, VoiceNet, block_start
from player.codecs import Samples

__all__ = ["Span", "VoiceTracker", "find_spans", "is_clear"]

_MOST_BLOCKS = 100  # in one batch, so that its arrays stay in the processor's cache
_STATIC_DB = -10


class VoiceTracker:
    """Labels one stream. The labels depend on the samples alone, and not on how they were cut into chunks."""

    def __init__(self, rate: int, level_dbfs: float | None = None, batch_ms: float = 120) -> None:
        """`level_dbfs` replaces the tracked thresholds. A larger `batch_ms` is cheaper, and later."""
        self._rate = rate
        self._batch_ms = max(batch_ms, BLOCK_MS)
        self._net = VoiceNet(rate)
        self._labeller = Labeller(level_dbfs)
        self._waiting: list[Samples] = []
        self._fed = self._blocks = 0
        self.settled_ms = 0.0
        """Everything before this has its label. What no span covers is quiet."""

    @property
    def fed_ms(self) -> float:
        """How much audio has been fed."""
        return self._fed * 1000 / self._rate

    def feed(self, samples: Samples) -> list[Span]:
        """Take the next samples, and return the spans that have become final. One may go on in the next."""
        self._waiting.append(samples)
        self._fed += len(samples)
        if self.fed_ms - self._blocks * BLOCK_MS < self._batch_ms:
            return []
        self._hear_whole_blocks()
        return self._take(self._labeller.settled * FRAME_MS)

    def flush(self) -> list[Span]:
        """Settle all that was fed, as if silence followed. Feeding may go on afterwards."""
        self._hear_whole_blocks()
        rest, frame = self._waiting[0] / 32768, self._rate * FRAME_MS // 1000
        levels = [float(decibels(rest[at : at + frame].var())) for at in range(0, len(rest), frame)]
        self._labeller.finish(levels[:BLOCK_FRAMES])
        return self._take(self.fed_ms)

    def break_off(self) -> None:
        """Note that the next samples do not follow on from the last, so that a voice must prove itself afresh."""
        self._labeller.break_off()

    def _hear_whole_blocks(self) -> None:
        samples = np.concatenate([np.zeros(0, np.int16), *self._waiting])
        while count := min(self._fed * 1000 // (self._rate * BLOCK_MS) - self._blocks, _MOST_BLOCKS):
            size = block_start(self._blocks + count, self._rate) - block_start(self._blocks, self._rate)
            wave, samples = samples[:size].astype(np.float32) / 32768, samples[size:]
            levels = frame_levels(wave, self._rate, self._blocks * BLOCK_FRAMES, count * BLOCK_FRAMES)
            chances = self._net.hear(wave, count).chance
            if levels.max() > _STATIC_DB:
                chances = np.maximum(chances, _is_static(wave, count))
            self._labeller.add(levels, chances)
            self._blocks += count
        self._waiting = [samples]

    def _take(self, until_ms: float) -> list[Span]:
        since_ms, self.settled_ms = self.settled_ms, max(self.settled_ms, until_ms)
        return [
            replace(span, start_ms=start_ms, end_ms=end_ms)
            for span in self._labeller.take()
            if (start_ms := max(span.start_ms, since_ms)) < (end_ms := min(span.end_ms, until_ms))
        ]


def frame_levels(wave: Floats, rate: int, first: int, count: int) -> Floats:
    """Return the levels of `count` frames, from frame `first` of the stream on. An offset counts for nothing."""
    bounds = np.arange(first, first + count + 1) * rate * FRAME_MS // 1000
    wave, starts, sizes = wave[: bounds[-1] - bounds[0]], bounds[:-1] - bounds[0], bounds[1:] - bounds[:-1]
    mean, power = np.add.reduceat(wave, starts) / sizes, np.add.reduceat(wave * wave, starts) / sizes
    levels: Floats = decibels(np.maximum(power - mean**2, 0))
    return levels


def _is_static(wave: Floats, blocks: int) -> Floats:
    """1 for each block of noise near full scale. Misread bytes are the agent's answer, however bad."""
    rows = wave[: len(wave) // blocks * blocks].reshape(blocks, -1)
    power, next_to, one_apart = (np.vecdot(rows[:, lag:], rows[:, : rows.shape[1] - lag]) for lag in range(3))
    is_white = np.maximum(np.abs(next_to), np.abs(one_apart)) < 0.3 * power
    static: Floats = (is_white & (decibels(power / rows.shape[1]) > _STATIC_DB)).astype(np.float32)
    return static


def find_spans(blocks: Iterable[Samples], rate: int, level_dbfs: float | None = None) -> list[Span]:
    """Label a whole recording, given in blocks of any size. Spans that touch and are alike are joined."""
    tracker = VoiceTracker(rate, level_dbfs, _MOST_BLOCKS * BLOCK_MS)
    spans: list[Span] = []
    for block in blocks:
        for span in tracker.feed(block):
            extend(spans, span)
    for span in tracker.flush():
        extend(spans, span)
    return spans


def is_clear(spans: Iterable[Span]) -> bool:
    """Return whether most of the voice in these spans is clear enough of the background to be timed."""
    lengths = [
        (span.end_ms - span.start_ms) * (1 if span.clear else -1) for span in spans if span.label == "voice"
    ]
    return sum(lengths) >= 0
