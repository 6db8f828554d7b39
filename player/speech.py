"""Tells speech from the call's background, chunk by chunk as the audio arrives.

A 10 ms frame is speech when it is within 30 dB of the recent loud frames and clear of the noise floor.
The answer depends on the samples alone, never on when they came, so it holds on every network.
"""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from math import log10

import numpy as np

from player.chunks import Spans
from player.codecs import Samples

FRAME_MS = 10
BELOW_LOUD_DB = 30
ABOVE_FLOOR_DB = 12
ALWAYS_QUIET_DBFS = -60
# Zeros say nothing of the background, which may start only after them.
DIGITAL_SILENCE_DBFS = -100.0
# A steady sound above this is a voice or a tone, not a background.
NEVER_BACKGROUND_DBFS = -32
# Out of a silence, a sound must last this long to be speech: a tick on the line opens no reply.
ONSET_FRAMES = 3
SILENCE_FRAMES = 30
# A word dies away. One that goes quiet within two frames of this far below the loud ones was cut.
FULL_STRENGTH_DB = 12


class Levels:
    """The latest levels, kept sorted."""

    def __init__(self, size: int, levels_db: Iterable[float] = ()) -> None:
        self._latest = deque(levels_db, maxlen=size)
        self._sorted = sorted(self._latest)

    def __len__(self) -> int:
        return len(self._sorted)

    def add(self, level_db: float) -> None:
        """Add a level, and forget the oldest if there are too many."""
        if len(self._latest) == self._latest.maxlen:
            del self._sorted[bisect_left(self._sorted, self._latest[0])]
        self._latest.append(level_db)
        insort(self._sorted, level_db)

    def quantile(self, share: float) -> float:
        """Return the level that this share of them lie under, or that of digital silence if there are none."""
        return self._sorted[int(share * len(self._sorted))] if self._sorted else DIGITAL_SILENCE_DBFS


class SpeechDetector:
    """Finds speech in a stream of chunks, by its level alone."""

    def __init__(self, rate: int, level_dbfs: float | None = None) -> None:
        """`level_dbfs` replaces the adaptive threshold with a fixed one."""
        self.stopped_dead = False  # the last chunk's final speech ended in a cut
        self._before = (-200.0, -200.0)  # the last two frames' levels
        self._rate = rate
        self._frame = max(1, rate * FRAME_MS // 1000)
        self._level_dbfs = level_dbfs
        self._spare = np.empty(0, np.int16)
        self._recent = Levels(500)
        self._voiced = Levels(500)
        self._loud_run = 0
        self._quiet_run = SILENCE_FRAMES

    def spans(self, samples: Samples) -> Spans:
        """Where this chunk holds speech, in ms from its start."""
        self.stopped_dead = False
        carried = len(self._spare)
        wave = np.concatenate((self._spare, samples)) if carried else samples
        count = len(wave) // self._frame
        self._spare = wave[count * self._frame :]
        spans: list[list[int]] = [[0, 0]] if self._quiet_run == 0 else []
        for index, level in enumerate(frame_levels(wave, self._frame)):
            frames = self._speech_frames(level)
            # A frame across a seam may be loud from the last chunk's samples alone.
            if frames and (index or not carried or self._is_loud(wave[carried : self._frame])):
                end = (index + 1) * self._frame - carried
                start = max(0, end - frames * self._frame)
                if spans and spans[-1][1] >= start:
                    spans[-1][1] = end
                else:
                    spans.append([start, end])
        if spans and self._quiet_run == 0 and spans[-1][1] == max(0, count * self._frame - carried):
            spans[-1][1] = len(samples)  # an unfinished frame goes with the one before it
        return tuple((a * 1000 / self._rate, b * 1000 / self._rate) for a, b in spans if b > a)

    def _speech_frames(self, level: float) -> int:
        """How many frames, counting back from this one, it shows to be speech."""
        if level > DIGITAL_SILENCE_DBFS:
            self._recent.add(level)
        self._loud_run = self._loud_run + 1 if level >= self._threshold() else 0
        needed = ONSET_FRAMES if self._quiet_run >= SILENCE_FRAMES else 1
        before, self._before = self._before, (self._before[1], level)
        if self._loud_run < needed:
            if self._quiet_run == 0:
                self.stopped_dead = max(before) > self._voiced.quantile(0.95) - FULL_STRENGTH_DB
            self._quiet_run += 1
            return 0
        self._quiet_run, self.stopped_dead = 0, False
        self._voiced.add(level)
        return needed

    def _is_loud(self, wave: np.ndarray) -> bool:
        return bool(np.abs(wave, dtype=np.float32).max() >= 32768 * 10 ** (self._threshold() / 20))

    def _threshold(self) -> float:
        if self._level_dbfs is not None:
            return self._level_dbfs
        above_floor = min(self._recent.quantile(0.04) + ABOVE_FLOOR_DB, NEVER_BACKGROUND_DBFS)
        return max(ALWAYS_QUIET_DBFS, above_floor, self._voiced.quantile(0.95) - BELOW_LOUD_DB)


def frame_levels(wave: np.ndarray, frame: int) -> list[float]:
    """The level of each whole frame in dBFS. Variance, so that a DC offset counts for nothing."""
    frames = wave[: len(wave) // frame * frame].reshape(-1, frame).astype(np.float64)
    # A live chunk has only a few frames, for which plain arithmetic is quicker than `var`.
    sums = zip(np.add.reduce(frames, 1).tolist(), np.vecdot(frames, frames).tolist(), strict=True)
    full_scale = frame * 32768**2
    return [10 * log10((power - total * total / frame) / full_scale + 1e-12) for total, power in sums]


def voiced_span(samples: Samples, rate: int) -> tuple[float, float] | None:
    """From the first voiced sample of a whole recording to its last, in ms. None if it is silent."""
    frame = max(1, rate * FRAME_MS // 1000)
    levels = np.array(frame_levels(samples, frame))
    if not len(levels) or levels.max() < ALWAYS_QUIET_DBFS:
        return None
    loud = np.quantile(levels[levels >= levels.max() - BELOW_LOUD_DB], 0.95)
    above_floor = min(np.quantile(levels, 0.04) + ABOVE_FLOOR_DB, loud - 10)
    voiced = levels >= max(loud - BELOW_LOUD_DB, above_floor)
    lasting = np.flatnonzero(np.convolve(voiced, np.ones(ONSET_FRAMES), "valid") == ONSET_FRAMES)
    if not len(lasting):
        return None
    frame_ms = frame * 1000 / rate
    return float(lasting[0] * frame_ms), float((lasting[-1] + ONSET_FRAMES) * frame_ms)
