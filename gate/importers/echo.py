"""Finds one channel's voice coming back on another, as from a speakerphone or a line's own echo.

It compares the power in bands and not the samples, because an echo has usually been through a room and two codecs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gate.importers.channel import FRAME_MS, Channel, Floats

_LONGEST_DELAY_FRAMES = 120
# An echo comes and goes, and its delay moves, so it is looked for afresh in each stretch of this length.
_STRETCH_FRAMES = 400
_FEWEST_LOUD_FRAMES = 60
_ALIKE = 0.4
# With no delay, only the levels say which channel holds the echo.
_INSTANT_FRAMES, _INSTANT_LOSS_DB = 2, 3
_DECAY_DB = 1.0  # in each frame, as in a room whose sound takes 0.6 s to die away
_FAINTEST_DB = -45
_MARGIN_DB = 8
_SHORTEST_OWN_FRAMES = 5


@dataclass(frozen=True)
class EchoPath:
    """How a voice came back during one stretch of the call."""

    frame: int
    delay_frames: int
    gains_db: Floats  # by band
    level_db: float

    @property
    def delay_ms(self) -> float:
        """How long the voice took to come back."""
        return self.delay_frames * FRAME_MS


def find_paths(source: Channel, listener: Channel) -> list[EchoPath]:
    """Return a path for each stretch in which `listener` plainly holds an echo of `source`."""
    count = min(len(source.bands), len(listener.bands))
    power = source.bands[:count].sum(axis=1)
    loud = power > max(np.quantile(power, 0.99) / 300, 1e-7) if count else power > 0
    found = (
        _path(source.bands, listener.bands, start, loud[start : start + _STRETCH_FRAMES])
        for start in range(0, count, _STRETCH_FRAMES // 2)
    )
    return [path for path in found if path]


def _path(source: Floats, listener: Floats, start: int, loud: NDArray[np.bool_]) -> EchoPath | None:
    if np.count_nonzero(loud) < _FEWEST_LOUD_FRAMES:
        return None
    sent_db = _decibels(source[start : start + len(loud)])
    back = listener[start : start + len(loud) + _LONGEST_DELAY_FRAMES]
    back_db = _decibels(np.pad(back, ((0, len(loud) + _LONGEST_DELAY_FRAMES - len(back)), (0, 0)), "edge"))
    # Any two voices have much the same spectrum. Only an echo also rises and falls at the same moments.
    sent = (_changes(sent_db) * loud[:, None]).ravel()
    bands = sent_db.shape[1]
    shifted = sliding_window_view(_changes(back_db).ravel(), len(sent))[::bands]
    energy = np.correlate((_changes(back_db) ** 2).sum(axis=1), loud.astype(np.float32))
    likeness = np.einsum("ij,j->i", shifted, sent) / np.sqrt(energy * (sent @ sent) + 1e-6)
    delay = int(likeness.argmax())
    if likeness[delay] < _ALIKE:
        return None
    sent_db, back_db = sent_db[loud], back_db[delay : delay + len(loud)][loud]
    # Each band's strong frames, where the echo is clear of the noise. The lower ones have no other voice in them.
    strong = np.argsort(sent_db, axis=0)[-len(sent_db) // 3 :]
    gains_db = np.quantile(np.take_along_axis(back_db - sent_db, strong, axis=0), 0.35, axis=0)
    weights = (10 ** (sent_db / 10)).sum(axis=0)
    level_db = float(_decibels(weights @ 10 ** (gains_db / 10) / weights.sum()))
    if level_db < _FAINTEST_DB or (delay <= _INSTANT_FRAMES and level_db > -_INSTANT_LOSS_DB):
        return None
    return EchoPath(start + len(loud) // 2, delay, gains_db, level_db)


def own_frames(source: Channel, listener: Channel, paths: list[EchoPath]) -> NDArray[np.bool_]:
    """Return, for each frame of `listener`, whether it holds more than the echo explains."""
    count = len(listener.bands)
    own = np.ones(count, np.bool_)
    if not paths:
        return own
    noise = np.quantile(listener.bands[::5], 0.1, axis=0)
    centres = np.array([path.frame for path in paths])
    for start in range(0, count, _STRETCH_FRAMES // 2):
        heard = listener.bands[start : start + _STRETCH_FRAMES // 2]
        # Where both speak at once no path is found, and those nearest in time stand in.
        near = [paths[index] for index in np.argsort(np.abs(centres - start - len(heard) // 2))[:3]]
        gains = 10 ** (np.median([path.gains_db for path in near], axis=0) / 10)
        delays = {path.delay_frames for path in near}
        echo = gains * np.max(
            [_lingering(source.bands, start - delay, len(heard)) for delay in delays], axis=0
        )
        over = heard > (echo + noise) * 10 ** (_MARGIN_DB / 10)
        is_free_of_echo = echo.sum(axis=1) < np.maximum(noise.sum() / 4, heard.sum(axis=1) / 30)
        own[start : start + len(heard)] = is_free_of_echo | (
            (heard * over).sum(axis=1) > heard.sum(axis=1) / 2
        )
    lasting = np.convolve(own, np.ones(_SHORTEST_OWN_FRAMES), "valid") == _SHORTEST_OWN_FRAMES
    return np.convolve(lasting, np.ones(_SHORTEST_OWN_FRAMES)) > 0


def _lingering(bands: Floats, start: int, count: int) -> Floats:
    """Return these frames as a room would give them back, a little early and slow to die away."""
    lead, tail = 2, 60
    rows = np.arange(start - tail, start + count + lead)
    levels_db = _decibels(bands[np.clip(rows, 0, len(bands) - 1)])
    ramp = _DECAY_DB * np.arange(len(rows), dtype=np.float32)[:, None]
    decayed_db = np.maximum.accumulate(levels_db + ramp) - ramp + lead * _DECAY_DB
    lingering: Floats = 10 ** (decayed_db[tail + lead :] / 10)
    return lingering


def _changes(levels_db: Floats) -> Floats:
    changes: Floats = np.clip(levels_db - np.roll(levels_db, 2, axis=0), -6, 6)
    return changes


def _decibels(power: Floats) -> Floats:
    return 10 * np.log10(power)
