"""The null device: our own sample clock. It turns a schedule into sound, and needs no sound library."""

from collections.abc import Callable, Sequence

import numpy as np

from player.chunks import Played
from player.codecs import Samples


class NullDevice:
    """Renders `played` from time 0 on, with silence in the gaps. The list may grow between pulls.

    `read` gives a chunk's samples. It is called once for each, in order, so it may be a decoder. Where
    it gives too few, the rest of the chunk's place is silent.
    """

    def __init__(self, played: Sequence[Played], read: Callable[[Played], Samples], rate: int) -> None:
        self.rate = rate
        self.position = 0  # samples pulled so far
        self._played = played
        self._read = read
        self._next = 0
        self._current: tuple[Played, int, Samples] | None = None
        self._last_end = (-1.0, 0)  # in ms and in samples

    def pull(self, until_ms: float) -> Samples:
        """The samples from the last pull up to `until_ms`."""
        first, end = self.position, max(self.position, self._sample(until_ms))
        block = np.zeros(end - first, np.int16)
        while self._current or self._load(end):
            assert self._current
            played, start, samples = self._current
            stop = start + self._sample(played.end_ms - played.start_ms)
            low, high = max(start, first), min(stop, end, start + len(samples))
            if high > low:
                block[low - first : high - first] = samples[low - start : high - start]
            if stop > end:
                break
            self._current, self._last_end = None, (played.end_ms, stop)
        self.position = end
        return block

    def _load(self, end: int) -> bool:
        if self._next >= len(self._played):
            return False
        played = self._played[self._next]
        # Joined by sample count, so that rounding never drops or doubles a sample at a seam.
        joined = played.start_ms == self._last_end[0]
        start = self._last_end[1] if joined else self._sample(played.start_ms)
        if start >= end:
            return False
        self._current = (played, start, self._read(played))
        self._next += 1
        return True

    def _sample(self, at_ms: float) -> int:
        return round(at_ms * self.rate / 1000)
