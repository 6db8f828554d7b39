"""Cuts a clip into overlapping windows, so that memory stays flat, and measures what the checks share."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS, Floats, decibels, fourier, runs
from gate.sound.clip import Clip, Flaw
from gate.sound.fault_net import HEADS, Head, Peak, peaks, scores
from gate.sound.pitch import Pitch, pitch_of
from player.codecs import Samples

OWN_S = 24
MARGIN_S = 2
_PAUSE_MS = 700
_BESIDE_MS = 1000  # A scrap of a word on the far side of a hole is too short to be labelled as voice.
# Spectra are of the telephone band, which every codec and rate keeps, so one set of limits serves them all.
NARROW_RATE = 8000
NARROW_HOP = NARROW_RATE * FRAME_MS // 1000
FFT_SIZE = 256
BIN_HZ = NARROW_RATE / FFT_SIZE


@dataclass(frozen=True, eq=False)
class Window:
    """Some seconds of a clip that this window owns, with a margin on each side for context.

    Times are from the window's first sample. Levels are in decibels, with a full-scale square wave at 0.
    """

    clip: Clip
    index: int
    samples: Samples
    offset: int
    """Where in the clip `samples` begins. Always a whole number of seconds."""
    last: bool

    @property
    def first(self) -> bool:
        return self.offset == 0

    @property
    def rate(self) -> int:
        return self.clip.rate

    @property
    def offset_ms(self) -> float:
        return self.offset * 1000 / self.rate

    @property
    def length_ms(self) -> float:
        return len(self.samples) * 1000 / self.rate

    @cached_property
    def own(self) -> slice:
        """The frames that no other window answers for."""
        margin = MARGIN_S * 1000 // FRAME_MS
        return slice(0 if self.first else margin, len(self.levels) - (0 if self.last else margin))

    def owns(self, flaw: Flaw) -> bool:
        at_ms, margin_ms = flaw.at_ms - self.offset_ms, MARGIN_S * 1000
        return (self.first or at_ms >= margin_ms) and (self.last or at_ms < self.length_ms - margin_ms)

    def flaw(
        self, cause: Cause, at_ms: float, duration_ms: float, sure: bool = True, **facts: object
    ) -> Flaw:
        """Make a flaw from times in this window."""
        sure = bool(sure)
        return Flaw(cause, self.index, float(self.offset_ms + at_ms), float(duration_ms), sure, facts)

    def flaw_in(self, cause: Cause, frames: slice, sure: bool = True, **facts: object) -> Flaw:
        """Make a flaw that covers some frames."""
        return self.flaw(
            cause, frames.start * FRAME_MS, (frames.stop - frames.start) * FRAME_MS, sure, **facts
        )

    @cached_property
    def wave(self) -> Floats:
        return self.samples.astype(np.float32) / 32768

    @cached_property
    def seams(self) -> NDArray[np.int64]:
        seams = self.clip.seams
        inside = seams[
            bisect_left(seams, self.offset + 1) : bisect_left(seams, self.offset + len(self.samples))
        ]
        return np.asarray(inside, np.int64) - self.offset

    @cached_property
    def ticks(self) -> Floats:
        """The power in each millisecond, without the offset and rumble that would fill a silence."""
        step = max(1, round(self.rate / 2000))
        change = np.zeros_like(self.wave)
        change[step:] = self.wave[step:] - self.wave[:-step]
        bounds = np.arange(int(self.length_ms) + 1) * self.rate // 1000
        power: Floats = np.add.reduceat(change[: bounds[-1]] ** 2, bounds[:-1]) / np.maximum(
            np.diff(bounds), 1
        )
        return power

    @cached_property
    def levels(self) -> Floats:
        """`ticks` as one level a frame."""
        whole = len(self.ticks) // FRAME_MS
        levels: Floats = decibels(self.ticks[: whole * FRAME_MS].reshape(whole, FRAME_MS).mean(axis=1))
        return levels

    @cached_property
    def voice(self) -> NDArray[np.bool_]:
        """Whether each frame is the voice."""
        voice, spans = np.zeros(len(self.levels), bool), self.clip.voice or ()
        first = max(0, bisect_left(spans, (self.offset_ms,)) - 1)
        for span in spans[first : bisect_left(spans, (self.offset_ms + self.length_ms,))]:
            start, stop = (max(0, round((ms - self.offset_ms) / FRAME_MS)) for ms in span)
            voice[start:stop] = True
        return voice

    @cached_property
    def utterances(self) -> list[slice]:
        """The frames of each stretch of voice in the window's own part, with its short pauses."""
        first = self.own.start
        return [slice(first + a, first + b) for a, b in runs(self.voice[self.own], _PAUSE_MS // FRAME_MS)]

    def voice_ms(self, start_ms: float, end_ms: float) -> int:
        """Return how much voice there is between two moments."""
        start, stop = (max(0, round(ms / FRAME_MS)) for ms in (start_ms, end_ms))
        return int(np.count_nonzero(self.voice[start:stop])) * FRAME_MS

    def in_speech(self, at_ms: float, reach_ms: float = 300) -> bool:
        """Return whether the voice speaks within reach of a moment."""
        return self.voice_ms(at_ms - reach_ms, at_ms + reach_ms) >= reach_ms / 3

    def at_a_break(self, at_ms: float) -> bool:
        """Return whether packets were lost just here, or so shortly before that the decoder is still unsettled."""
        breaks_ms, at_ms = self.clip.breaks_ms, self.offset_ms + at_ms
        return bisect_left(breaks_ms, at_ms - 100) != bisect_left(breaks_ms, at_ms + 40)

    def wave_of(self, frames: slice) -> Floats:
        """Return the samples of some frames."""
        start, stop = (frame * FRAME_MS * self.rate // 1000 for frame in (frames.start, frames.stop))
        return self.wave[start:stop]

    @cached_property
    def cuts(self) -> dict[Head, list[Peak]]:
        """What the fault net hears in and just beside the voice."""
        found: dict[Head, list[Peak]] = {head: [] for head in HEADS}
        margin = _BESIDE_MS // FRAME_MS
        for start, stop in runs(self.voice, 2 * margin):
            frames = slice(max(0, start - margin), min(stop + margin, len(self.voice)))
            # The net takes silence to lie around what it is given, and so it does only around the clip.
            earliest = frames.start * FRAME_MS + (-100 if self.first and not frames.start else 100)
            latest = frames.stop * FRAME_MS + (100 if self.last and frames.stop == len(self.voice) else -100)
            for head, at_ms, odds in peaks(scores(self.wave_of(frames), self.rate)):
                at_ms += frames.start * FRAME_MS
                if earliest < at_ms < latest and not self.at_a_break(at_ms):
                    found[head].append(Peak(min(max(at_ms, 0), self.length_ms), odds))
        return found

    @cached_property
    def plain_levels(self) -> Floats:
        """Each frame's level as a meter or a noise gate would read it: with the bass in, less any offset."""
        bounds = np.arange(len(self.levels) + 1) * self.rate * FRAME_MS // 1000
        wave, counts = self.wave[: bounds[-1]], np.diff(bounds)
        mean, power = (np.add.reduceat(values, bounds[:-1]) / counts for values in (wave, wave**2))
        levels: Floats = decibels(np.maximum(power - mean**2, 0))
        return levels

    @cached_property
    def narrow(self) -> Floats:
        """The wave at `NARROW_RATE`."""
        narrow: Floats = (
            self.wave if self.rate == NARROW_RATE else soxr.resample(self.wave, self.rate, NARROW_RATE)
        )
        return narrow

    @cached_property
    def spectra(self) -> Floats:
        """One for each frame."""
        return spectra_of(self.narrow)[: len(self.levels)]

    @cached_property
    def pitch(self) -> Pitch:
        """The pitch of each frame."""
        return pitch_of(self.narrow, len(self.levels))

    def bands(self, edges_hz: tuple[int, ...]) -> Floats:
        """Each frame's power between each pair of edges."""
        edges = np.rint(np.array(edges_hz) / BIN_HZ).astype(int)
        return np.add.reduceat(self.spectra[:, : edges[-1]], edges[:-1], axis=1)


def spectra_of(narrow: Floats) -> Floats:
    """A power spectrum every 10 ms, each 32 ms wide, whose bins add up to its power."""
    lead = (FFT_SIZE - NARROW_HOP) // 2
    frames = sliding_window_view(np.pad(narrow, (lead, FFT_SIZE - lead)), FFT_SIZE)[::NARROW_HOP]
    taper = np.hanning(FFT_SIZE).astype(np.float32)
    parts = fourier(frames * (taper * (2 / FFT_SIZE / float(taper @ taper)) ** 0.5))
    spectra: Floats = parts.real**2 + parts.imag**2
    return spectra


def windows(clip: Clip, index: int = 0) -> Iterator[Window]:
    """Nothing comes of a clip that is too short to hold a sound."""
    size, stride = (OWN_S + 2 * MARGIN_S) * clip.rate, OWN_S * clip.rate
    held, filled, offset = np.empty(size, np.int16), 0, 0
    for block in clip.blocks():
        while len(block):
            if filled == size:
                yield Window(clip, index, held.copy(), offset, last=False)
                held[: size - stride] = held[stride:]
                filled, offset = size - stride, offset + stride
            taken = min(len(block), size - filled)
            held[filled : filled + taken] = block[:taken]
            block, filled = block[taken:], filled + taken
    if filled * 1000 >= 5 * FRAME_MS * clip.rate:
        yield Window(clip, index, held[:filled], offset, last=True)
