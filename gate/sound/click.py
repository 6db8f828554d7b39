"""Breaks in the waveform.

Speech can step by more than full scale, so a step proves nothing. What gives a break away is that the
samples before it do not predict it, when they do predict everything else for a pitch period each way.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import lgamma, log

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS, Floats, decibels
from gate.sound.check import Check, joined
from gate.sound.clip import Flaw
from gate.sound.window import NARROW_RATE, Window
from player.codecs import Decoder, Encoding

_ORDER = 10
_TOEPLITZ = np.abs(np.subtract.outer(range(_ORDER), range(_ORDER)))
_HOP_MS = 20
_CLICK_MS = 2
_AUDIBLE_DB = -35
# A WAV header, but for the length in it, as 16-bit samples and as each kind of G.711 would expand it.
_HEADER = b"RIFF....WAVEfmt "
_ENCODINGS: tuple[Encoding, ...] = ("pcm16", "ulaw", "alaw")

_RESAMPLED = (
    "Each chunk is probably resampled alone, or audio is lost between chunks. "
    "Use one streaming resampler for the whole reply."
)
_NO_HEADERS = "Ask the TTS for raw samples, or take the header off each chunk before sending it."
HEADER = Cause("click", "wav_header", "a WAV header is played as a click at {at}", _NO_HEADERS)
HEADERS = Cause(
    "click",
    "wav_headers",
    "WAV headers are played as clicks from {at} ({count} clicks)",
    _NO_HEADERS,
    severity="fail",
)
SEAMS = Cause(
    "click", "at_seams", "clicks where chunks meet, from {at} ({count} clicks)", _RESAMPLED, severity="fail"
)
REGULAR = Cause(
    "click", "steady_beat", "clicks at a steady beat from {at} ({count} clicks)", _RESAMPLED, severity="fail"
)
_STRAY = "Stray bytes probably got in, or a few samples are missing. Check how chunks are cut and joined."
LONE = Cause("click", "lone_click", "a click at {at}", _STRAY)
SEVERAL = Cause("click", "stray_clicks", "clicks from {at} ({count} clicks)", _STRAY)

_MANY = 5
_SURE_SEAMS, _SURE_BEAT = log(1e-9), log(1e-20)


class Click(Check):
    """Clicks that come with the chunks. Many of them fail, since the caller hears a crackle."""

    explains = ("splice", "click")
    joins_ms = 5000

    def hear(self, window: Window) -> Iterator[Flaw]:
        # The most exact cause that fits speaks for all of the window's clicks.
        cause, times, is_sure = HEADERS, _headers(window), True
        if not times and window.levels.max() > -65:
            spikes = _spikes(window)
            cause, (times, is_sure) = SEAMS, spikes.at_seams()
            if not is_sure and (regular := spikes.regular())[0] and (regular[1] or not times):
                cause, (times, is_sure) = REGULAR, regular
        return (
            window.flaw(cause, at_ms, _CLICK_MS, is_sure) for at_ms in times if not window.at_a_break(at_ms)
        )

    def tell(self, run: list[Flaw]) -> Iterable[Flaw]:
        flaw = joined(run)
        cause = flaw.cause if len(run) > 1 else HEADER if flaw.cause is HEADERS else LONE
        return [replace(flaw, cause=cause, sure=flaw.sure and len(run) >= _MANY)]


class LoneClick(Check):
    """A click in mid-sound that nothing else explains."""

    explains = ("splice",)
    joins_ms = 5000

    def hear(self, window: Window) -> Iterator[Flaw]:
        times = _spikes(window).lone() if window.voice.any() else []
        return (
            window.flaw(LONE, at_ms, _CLICK_MS, sure=False) for at_ms in times if not window.at_a_break(at_ms)
        )

    def tell(self, run: list[Flaw]) -> Iterable[Flaw]:
        return run if len(run) == 1 else [replace(joined(run), cause=SEVERAL)]


@lru_cache(maxsize=1)
def _spikes(window: Window) -> "_Spikes":
    return _Spikes(window)


def _headers(window: Window) -> list[float]:
    times: list[float] = []
    for encoding in _ENCODINGS:
        opening, rest = (Decoder(encoding).decode(part) for part in _HEADER.split(b"...."))
        lead = 2 * len(opening)
        starts = np.flatnonzero(window.samples[lead : -len(rest)] == rest[0])
        whole = (window.samples[starts[:, None] + lead + np.arange(len(rest))] == rest).all(axis=1)
        times += list(starts[whole] * 1000 / window.rate)
    return times


class _Spikes:
    """The moments that prediction misses by more than it misses anything for 14 ms each way."""

    def __init__(self, window: Window) -> None:
        self._window = window
        surprise, rate = _surprise(window)
        per_ms = rate // 1000
        rows = surprise[: len(window.ticks) * per_ms].reshape(-1, per_ms)
        places = rows.argmax(axis=1)
        peaks = np.take_along_axis(rows, places[:, None], 1)[:, 0] + 1e-5
        # The ends of the clip, and of any silence, are for the checks on clipped speech.
        padded, count = np.pad(peaks, 16, constant_values=1), len(peaks)
        before = np.max([padded[16 - away : 16 - away + count] for away in range(3, 15)], axis=0)
        after = np.max([padded[16 + away : 16 + away + count] for away in range(3, 15)], axis=0)
        nearest = np.max([padded[16 + away : 16 + away + count] for away in (-2, -1, 1, 2)], axis=0)
        excess_db = 2 * decibels(peaks / np.maximum(before, after))
        level_db = 2 * decibels(peaks) - np.sort(window.plain_levels)[-10:][0]
        found = np.flatnonzero((excess_db > 1) & (peaks > nearest) & (level_db > _AUDIBLE_DB))
        self._times = found + places[found] / per_ms
        self._excess_db, self._level_db = excess_db[found], level_db[found]
        self._edge = np.minimum(before, after)[found] < 2e-5

        self._seams = window.seams * 1000 / window.rate
        bounded = np.r_[-np.inf, self._seams, np.inf]
        following = np.searchsorted(bounded, self._times)
        away_ms = np.minimum(bounded[following] - self._times, self._times - bounded[following - 1])
        self._at_seam = (away_ms < 0.3) & ~self._edge
        # Music, keys and buzzers have attacks and a beat of their own, which may well fall on the seams.
        near_voice = np.convolve(window.voice, np.ones(11))[5:] > 0
        self._in_voice = near_voice[self._times.astype(int) // FRAME_MS]

    def at_seams(self) -> tuple[list[float], bool]:
        """Return those on seams, if they are more than chance allows, and whether that is past doubt."""
        on_seams = self._at_seam & self._in_voice if self._window.voice.any() else self._at_seam
        hits = int(on_seams.sum())
        sounding = self._window.levels > self._window.levels.max() - 45
        frames = np.minimum(self._seams // FRAME_MS, len(sounding) - 1).astype(int)
        chance = len(self._times) * 0.6 * sounding[frames].sum() / (sounding.sum() * FRAME_MS)
        if hits < 3 or (odds := _log_odds(hits, chance)) > log(1e-5):
            return [], False
        times = list(self._times[on_seams])
        return times, odds < _SURE_SEAMS and self._crackle(times)

    def regular(self) -> tuple[list[float], bool]:
        """Return those that keep a beat, which is then the length of a chunk, and whether that is past doubt."""
        times = self._times[(self._excess_db > 3) & ~self._edge & self._in_voice]
        gaps = times[None, :] - times[:, None]
        near = np.sort(gaps[(gaps > 18) & (gaps < 520)])
        if len(near) < 5:
            return [], False
        # A click in a pause or a hiss goes unseen, so gaps of several beats count too.
        starts, stops = near.searchsorted(near - 0.15), near.searchsorted(near + 0.15)
        beats = {round(near[starts[at] : stops[at]].mean(), 2) for at in np.argsort(starts - stops)[:40]}
        surest, on_beat = log(1e-12), []
        for beat_ms in sorted(beats):
            fits = np.abs((near + beat_ms / 2) % beat_ms - beat_ms / 2) < 0.2
            odds = _log_odds(int(fits.sum()), len(near) * 0.4 * (1 / beat_ms + 1 / 200))
            if odds < surest:
                pairs = np.isin(gaps, near[fits])
                surest, on_beat = odds, list(times[pairs.any(axis=0) | pairs.any(axis=1)])
        return on_beat, surest < _SURE_BEAT and self._crackle(on_beat)

    def _crackle(self, times: list[float]) -> bool:
        """A codec's frames leave faint marks at a steady beat too, and a mock's tones restart in each chunk."""
        stand_out = np.median(self._excess_db[np.isin(self._times, times)]) > 5
        return bool(stand_out and self._window.voice.any())

    def lone(self) -> list[float]:
        """Lips and tongues click too, but beside quiet. A break comes in mid-sound and upsets the pitch."""
        window, times = self._window, []
        loud_db = np.sort(window.levels)[-10:][0]
        for index in np.flatnonzero((self._excess_db > 6 - 3 * self._at_seam) & ~self._edge):
            at_ms, excess_db = self._times[index], self._excess_db[index]
            tick = int(at_ms)
            sides = window.ticks[tick - 11 : tick - 1].mean(), window.ticks[tick + 2 : tick + 12].mean()
            weight = excess_db + 0.35 * np.clip(decibels(min(sides)) - loud_db, -35, 0)
            weight += 6 * self._at_seam[index] + max(0, self._level_db[index] - 3)
            if weight > 6 and weight + _upset_db(window, at_ms) > 16 and window.in_speech(at_ms):
                times.append(at_ms)
        return times


def _log_odds(count: int, expected: float) -> float:
    """How likely a Poisson count this high is, by the first term of its tail."""
    return count * log(expected + 1e-9) - expected - lgamma(count + 1) if count > expected else 0


def _upset_db(window: Window, at_ms: float) -> float:
    """How much worse the 6 ms around a moment match a neighbouring pitch period than those beside them do."""
    middle, reach = round(at_ms * NARROW_RATE / 1000), 190
    if not reach <= middle <= len(window.narrow) - reach:
        return 0
    wave = window.narrow[middle - reach : middle + reach]
    pieces = sliding_window_view(wave[1:] - 0.7 * wave[:-1], 48)
    pieces = pieces / (np.linalg.norm(pieces, axis=1, keepdims=True) + 1e-9)

    def mismatch_db(start: int, way: int) -> float:
        return float(decibels(1.001 - (pieces[start + way * np.arange(18, 130)] @ pieces[start]).max()))

    centre = reach - 24
    across = min(mismatch_db(centre, -1), mismatch_db(centre, 1))
    return max(0, across - max(mismatch_db(centre - 32, -1), mismatch_db(centre + 32, 1)))


def _surprise(window: Window) -> tuple[Floats, int]:
    """How far each sample is from what linear prediction expects, and the rate of those samples."""
    rate = min(-(-window.rate // 8000) * 8000, 24000)
    wave = window.wave if rate == window.rate else soxr.resample(window.wave, window.rate, rate)
    hop = rate * _HOP_MS // 1000
    count = -(-len(wave) // hop)
    padded = np.pad(wave, (hop, 2 * hop))
    frames = sliding_window_view(padded[hop * 3 // 4 :], hop * 3 // 2)[::hop][:count]
    rows = sliding_window_view(padded[hop - _ORDER :], hop + _ORDER)[::hop][:count]
    # A second at a time stays in the processor's cache.
    errors = [_errors(frames[at : at + 50], rows[at : at + 50]) for at in range(0, count, 50)]
    return np.concatenate(errors).ravel()[: len(wave)], rate


def _errors(frames: Floats, rows: Floats) -> Floats:
    """Fits a predictor to each frame and tries it on that frame's row, which begins with some history."""
    size = frames.shape[1]
    frames = frames * np.hanning(size).astype(np.float32)
    products = np.stack([np.vecdot(frames[:, lag:], frames[:, : size - lag]) for lag in range(_ORDER + 1)], 1)
    products = products.astype(np.float64)
    # A little white noise keeps the predictor from magnifying bands that are too faint to hear.
    products[:, 0] = products[:, 0] * 1.00002 + 1e-9
    weights = np.linalg.solve(products[:, _TOEPLITZ], products[:, 1:, None])[:, ::-1, 0].astype(np.float32)
    history = sliding_window_view(rows[:, :-1], rows.shape[1] - _ORDER, axis=1)
    errors: Floats = np.abs(rows[:, _ORDER:] - np.einsum("fl,fls->fs", weights, history))
    return errors
