"""Adds up the page's sources of sound into one tap, whose sample 0 is the call's time 0.

Each source (a context, an element, a track) has a clock of its own. Its first block is placed by its time
stamp and the rest by counting samples, so a late delivery never makes a gap. A busy machine makes such a
clock lose time. That is reported as a slip, and made up only once the source has long been silent.
"""

from collections import deque
from collections.abc import Hashable

import numpy as np

from gate.model.page import PER_MS, RATE
from gate.model.records import Slip, Sounded
from gate.sound.zeros import zero_runs
from player.codecs import Resampler, Samples, to_samples

# A source that has sent nothing for this long, and has not said why, holds up the others no longer.
LOST_MS = 3000.0
# Stamps come late at random, so a clock is judged by the most punctual block of this long a time.
_WINDOW_MS = 300.0
_STARTING_MS = 1000.0
_SLIP_MS = 20.0
_RESTED_MS = 1000.0
_AUDIBLE = 328  # -40 dBFS
_LONGEST_SOUND_MS = 500.0


class _Converter:
    """Resamples, and keeps digital silence exact: the filter's ringing would fill a short gap."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._resampler = Resampler(rate, RATE)
        self._kept = np.empty(0, np.int16)  # the input from `_kept_from` on
        self._kept_from = self._made = 0

    def convert(self, samples: Samples, *, last: bool = False) -> Samples:
        made = self._resampler.convert(samples, last=last)
        if self._rate == RATE:
            return made
        self._kept = np.concatenate((self._kept, samples))
        for run in zero_runs(self._kept, self._rate // 1000).tolist():
            start, end = (max(0, (at + self._kept_from) * RATE // self._rate - self._made) for at in run)
            made[start:end] = 0
        self._made += len(made)
        used = max(0, self._made * self._rate // RATE - self._rate // 500 - self._kept_from)
        self._kept, self._kept_from = self._kept[used:], self._kept_from + used
        return made


class _Source:
    def __init__(self, lane: int, rate: int, start: int) -> None:
        self.lane = lane
        self.rate = rate
        self.converter = _Converter(rate)
        self.head = start  # in the tap, of the next converted sample
        self.began_ms = self.clock_ms = self.stamp_ms = start / PER_MS
        self.lags: deque[tuple[float, float]] = deque()  # stamps, and how far behind each the clock was
        self.late_ms = self.reported_ms = 0.0
        self.silent_ms = _RESTED_MS
        self.sound: Sounded | None = None


class Mixer:
    """Adds up the page's sources of sound into one tap, on the call's clock."""

    def __init__(self) -> None:
        self.position = 0  # samples taken so far
        self.records: list[Slip | Sounded] = []  # for whoever keeps the timeline to take
        self._sources: dict[Hashable, _Source] = {}
        self._sum = np.zeros(0, np.float32)
        self._lanes = 0

    @property
    def late_ms(self) -> float:
        """How much later than its place in the tap the latest sound was really played."""
        return max((s.late_ms for s in self._sources.values() if s.silent_ms < _RESTED_MS), default=0.0)

    def add(self, key: Hashable, rate: int, stamp_ms: float, samples: Samples) -> None:
        """A block of a source, whose last sample was made at `stamp_ms`."""
        length_ms = len(samples) * 1000 / rate
        if key in self._sources and self._sources[key].rate != rate:
            self.end(key)
        if (source := self._sources.get(key)) is None:
            self._lanes += 1
            start = max(self.position, round((stamp_ms - length_ms) * PER_MS))
            source = self._sources[key] = _Source(self._lanes, rate, start)
        rested = source.silent_ms >= _RESTED_MS and not samples.any()
        if rested and source.late_ms <= -length_ms:
            self._reset_clock(source, -length_ms)  # it runs ahead, so this block of silence is left out
        elif rested and source.late_ms >= _SLIP_MS / 2:
            skipped = round(source.late_ms * PER_MS)
            source.head += skipped
            self._reset_clock(source, skipped / PER_MS)
            self._write(source, source.converter.convert(samples))
        else:
            self._write(source, source.converter.convert(samples))
        source.silent_ms = 0.0 if samples.any() else source.silent_ms + length_ms
        source.clock_ms += length_ms
        self._watch_clock(source, stamp_ms)
        self._watch_level(source, samples, length_ms)

    def end(self, key: Hashable) -> None:
        """The source has stopped. If it goes on later, it is placed anew."""
        if source := self._sources.pop(key, None):
            self._write(source, source.converter.convert(np.empty(0, np.int16), last=True))
            self._close_sound(source)

    def take(self, least: int = 1) -> Samples:
        """The samples that every source has given its part of, if there are at least so many."""
        newest_ms = max((source.stamp_ms for source in self._sources.values()), default=0.0)
        for key, source in list(self._sources.items()):
            if source.stamp_ms < newest_ms - LOST_MS:
                if source.silent_ms < _RESTED_MS:
                    self.records.append(Slip(round(source.stamp_ms, 3), LOST_MS, sounding=True))
                self.end(key)
        heads = [source.head - self.position for source in self._sources.values()]
        count = min(heads, default=len(self._sum))
        if count < least:
            return np.empty(0, np.int16)
        self._grow(count)
        taken, self._sum = self._sum[:count], self._sum[count:]
        self.position += count
        return to_samples(taken)

    def _grow(self, length: int) -> None:
        if length > len(self._sum):
            self._sum = np.concatenate((self._sum, np.zeros(length - len(self._sum), np.float32)))

    def _write(self, source: _Source, samples: Samples) -> None:
        start = source.head - self.position
        self._grow(start + len(samples))
        self._sum[start : start + len(samples)] += samples
        source.head += len(samples)

    @staticmethod
    def _reset_clock(source: _Source, by_ms: float) -> None:
        source.clock_ms += by_ms
        source.late_ms -= by_ms
        source.reported_ms -= by_ms
        source.lags = deque((stamp_ms, lag_ms - by_ms) for stamp_ms, lag_ms in source.lags)

    def _watch_clock(self, source: _Source, stamp_ms: float) -> None:
        source.stamp_ms, lags = stamp_ms, source.lags
        lags.append((stamp_ms, stamp_ms - source.clock_ms))
        on_time_ms = lags[0][0]
        while len(lags) > 1 and lags[1][0] < stamp_ms - _WINDOW_MS:
            lags.popleft()
        source.late_ms = min(lag_ms for _, lag_ms in lags)
        sounding, lost_ms = source.silent_ms < _RESTED_MS, source.late_ms - source.reported_ms
        if lost_ms >= _SLIP_MS and (sounding or on_time_ms > source.began_ms + _STARTING_MS):
            self.records.append(Slip(round(max(0.0, on_time_ms), 3), round(lost_ms, 3), sounding))
        if not 0 < lost_ms < _SLIP_MS:
            source.reported_ms = source.late_ms

    def _watch_level(self, source: _Source, samples: Samples, length_ms: float) -> None:
        audible = len(samples) and samples.std() >= _AUDIBLE
        if audible:
            source.sound = source.sound or Sounded(round(source.clock_ms - length_ms, 3), 0.0, source.lane)
            source.sound.duration_ms = round(source.clock_ms - source.sound.at_ms, 3)
        if source.sound and (not audible or source.sound.duration_ms >= _LONGEST_SOUND_MS):
            self._close_sound(source)

    def _close_sound(self, source: _Source) -> None:
        if source.sound:
            self.records.append(source.sound)
        source.sound = None
