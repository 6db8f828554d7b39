"""A voice that gets stuck on one sound, as a speech model does when it loops."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS, decibels, percentile, runs
from gate.sound.check import Check
from gate.sound.clip import Flaw
from gate.sound.window import BIN_HZ, Window

DRONE = Cause(
    "drone",
    "stuck_sound",
    "the voice turns into a steady drone at {at}",
    "The speech model probably got stuck, or one buffer is being played in a loop. Cap the length of its audio.",
)

_DOUBTFUL_MS, _SURE_MS = 2300, 2900
_SPAN = 50  # frames over which the sound must hold still
_BESIDE_MS = 1000
_BANDS_HZ = (100, 500, 1000, 1600, 2400, 3600)


class Drone(Check):
    """A buzz or a vowel beside the voice, and about as loud, that keeps one level and one colour."""

    explains = (
        "repeat", "dropout", "click", "clipped_start", "clipped_end", "splice", "wrong_speed", "overdriven",
        "level_jump", "voice_change",
    )  # fmt: skip
    joins_ms = 1000

    def hear(self, window: Window) -> Iterator[Flaw]:
        if len(window.levels) * FRAME_MS < _DOUBTFUL_MS or not window.voice.any():
            return
        bands = window.bands(_BANDS_HZ)
        bands = decibels(bands + bands.sum(axis=1, keepdims=True) / 300)
        loud = window.plain_levels > percentile(window.plain_levels[window.voice], 80) - 12
        steady = sliding_window_view(bands, _SPAN, axis=0).std(axis=2).mean(axis=1) < 3.5
        steady &= sliding_window_view(loud, _SPAN).mean(axis=1) > 0.9
        for start, stop in runs(steady, 5):
            frames = slice(start, stop + _SPAN - 1)
            start_ms, end_ms = frames.start * FRAME_MS, frames.stop * FRAME_MS
            beside_ms = window.voice_ms(start_ms - _BESIDE_MS, start_ms) + window.voice_ms(
                end_ms, end_ms + _BESIDE_MS
            )
            is_sure = end_ms - start_ms >= _SURE_MS
            if end_ms - start_ms >= _DOUBTFUL_MS and beside_ms >= 50 and _is_one_rich_note(window, frames):
                yield window.flaw_in(DRONE, frames, is_sure)


def _is_one_rich_note(window: Window, frames: slice) -> bool:
    """Hiss has no pitch, and ringback is only a tone or two. A chord has nothing near its apparent pitch."""
    hz = percentile(window.pitch.hz[frames], 50)
    keeps_pitch = np.mean(np.abs(window.pitch.hz[frames] / hz - 1) < 0.05) > 0.5
    if percentile(window.pitch.voicing[frames], 25) < (0.2 if keeps_pitch else 0.4):
        return False
    spectrum = window.spectra[frames].mean(axis=0)
    lowest = spectrum[2 : round(3.4 * hz / BIN_HZ) + 1]
    return bool(np.sort(spectrum)[:-10].sum() > spectrum.sum() / 100 and lowest.max() > spectrum.max() / 300)
