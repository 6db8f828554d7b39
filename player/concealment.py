"""Loss concealment for G.711 and G.722, which have none of their own.

It follows the idea of G.711's Appendix I, which most phones use: repeat the last pitch period, keep the level
for 10 ms, and fade to silence by 60 ms.
"""

import numpy as np

from player.codecs import Samples, to_samples

_PITCH_MS = (5, 15)  # the shortest and the longest period that is looked for
_MATCH_MS = 20
_FADE_MS = (10, 60)
_BLEND_MS = 4


class PitchRepeater:
    """Makes up lost audio from what came before it. Pass all real audio through `heard`, in order."""

    def __init__(self, rate: int) -> None:
        self._per_ms = rate // 1000
        self._history = np.zeros((_MATCH_MS + _PITCH_MS[1]) * self._per_ms, np.int16)
        self._period: np.ndarray | None = None  # during a loss
        self._made = 0  # samples of this loss so far

    def heard(self, samples: Samples) -> Samples:
        """Return the samples, with their start blended into the concealment if they end a loss."""
        if self._period is not None:
            count = min(len(samples), _BLEND_MS * self._per_ms)
            share = np.arange(1, count + 1) / (count + 1)
            blend = share * samples[:count] + (1 - share) * self.conceal(count)
            samples, self._period = np.concatenate((to_samples(blend), samples[count:])), None
        self._history = np.concatenate((self._history, samples))[-len(self._history) :]
        return samples

    def conceal(self, count: int) -> Samples:
        """Make up the next `count` samples."""
        if self._period is None:
            self._period, self._made = self._last_period(), 0
        places = np.arange(self._made, self._made + count)
        self._made += count
        gain = np.interp(places / self._per_ms, _FADE_MS, (1, 0))
        return to_samples(self._period[places % len(self._period)] * gain)

    def _last_period(self) -> np.ndarray:
        history, width = self._history.astype(np.float64), _MATCH_MS * self._per_ms
        earlier = np.lib.stride_tricks.sliding_window_view(history[: -_PITCH_MS[0] * self._per_ms], width)
        likeness = earlier @ history[-width:] / (np.linalg.norm(earlier, axis=1) + 1)
        length = len(history) - width - int(np.argmax(likeness))
        # A period never repeats exactly. Spreading the mismatch over it keeps each joint free of a click.
        mismatch = history[-1] - history[-length - 1]
        period: np.ndarray = history[-length:] + mismatch * np.linspace(1, 0, length)
        return period
