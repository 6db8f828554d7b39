"""Something that is heard twice: the same chunks, the same audio, or the same sentence spoken afresh."""

import re
from collections.abc import Iterator

import numpy as np

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS, Floats, decibels, percentile, runs
from gate.sound.check import Check
from gate.sound.clip import Flaw
from gate.sound.window import NARROW_HOP, Window

_CHUNKS = Cause(
    "repeat",
    "chunks_again",
    "the same piece of audio plays twice at {at}",
    "Chunks were probably sent again. Look for a retry, or a buffer that is not emptied after it is sent.",
)
_AUDIO = Cause(
    "repeat",
    "audio_again",
    "what was just said is played again from {at}",
    "The reply was probably queued or sent twice. Look for two handlers of the same event.",
)
_WORDS = Cause(
    "repeat",
    "words_again",
    "the reply at {at} says a sentence that this turn has already said",
    "It was probably generated twice. Check that one caller turn starts only one response.",
)

_MEMORY_FRAMES = 3000
_PROBE_FRAMES = 12
_BANDS_HZ = (150, 300, 450, 600, 800, 1000, 1300, 1600, 2000, 2500, 3300)
# A recording has no turns, so a prompt may come back. Only one that follows itself this closely is a fault.
_STRAIGHT_AFTER_FRAMES = 150


class Repeat(Check):
    """Remembers the last half minute of each turn, and its sentences."""

    explains = ("dropout", "click", "clipped_start", "clipped_end", "splice")
    joins_ms = 1500

    def __init__(self) -> None:
        self._turn: int | None = None
        self._sentences: set[str] = set()
        # The last half minute of this turn: its wave, and the level of each band in each frame.
        self._wave: Floats = np.zeros(0, np.float32)
        self._bands: Floats = np.zeros((0, len(_BANDS_HZ) - 1), np.float32)
        self._heard: set[int] = set()
        self._said: list[Flaw] = []

    def hear(self, window: Window) -> Iterator[Flaw]:
        turn = window.clip.turn
        if window.first:
            if turn is None or turn != self._turn or window.clip.is_prompt:
                self._sentences, self._wave, self._bands = set(), self._wave[:0], self._bands[:0]
            self._turn = turn
            if self._says_again(window.clip.text):
                self._said.append(window.flaw(_WORDS, 0, 0))
        if self._said and self._said[-1].clip == window.index:
            self._said[-1] = Flaw(_WORDS, window.index, 0, window.offset_ms + window.length_ms)
        replays = list(self._replays(window))
        for flaw in replays or _doubled_chunks(window):
            self._heard.add(window.index)
            yield flaw

    def finish(self) -> Iterator[Flaw]:
        # The samples say where, and the text cannot.
        return (flaw for flaw in self._said if flaw.clip not in self._heard)

    def _says_again(self, text: str) -> bool:
        again = False
        for sentence in re.split(r"(?<=[.!?])\s+|[\n\u3002\uff01\uff1f]", text.casefold()):
            words = re.findall(r"\w+", sentence)
            letters = "".join(words)
            # "No. No." is a way of speaking. Chinese and Japanese put no spaces between words.
            if len(words) >= 3 or sum(letter >= "\u3040" for letter in letters) >= 6:
                again |= letters in self._sentences
                self._sentences.add(letters)
        return again

    def _replays(self, window: Window) -> Iterator[Flaw]:
        own = window.own
        # Remembered frames come first, then this window's from where its own part begins.
        past = len(self._bands)
        bands = np.concatenate([self._bands, decibels(window.bands(_BANDS_HZ)[own.start :])])
        fresh = window.narrow[own.start * NARROW_HOP :]
        wave = np.concatenate([self._wave, fresh, np.zeros(NARROW_HOP, np.float32)])
        wave = wave[: len(bands) * NARROW_HOP]
        kept = slice(max(0, past + own.stop - own.start - _MEMORY_FRAMES), past + own.stop - own.start)
        self._bands, self._wave = bands[kept], wave[kept.start * NARROW_HOP : kept.stop * NARROW_HOP]

        levels = bands.max(axis=1)
        loud = levels > max(-65, np.sort(levels[past:])[-10:][0] - 20)
        done = 0
        for frame, lag in _lookalikes(bands, loud, past):
            if frame < done or not (copy := _extent(wave, loud, frame, lag)):
                continue
            start, stop = copy
            at_ms = (max(start, past) - past + own.start) * FRAME_MS
            cause = _meaning(loud, start, stop, lag, in_a_turn=window.clip.turn is not None)
            if cause and window.in_speech(at_ms + min(stop - start, 100) * FRAME_MS / 2):
                done = stop
                yield window.flaw(cause, at_ms, (stop - max(start, past)) * FRAME_MS)


def _lookalikes(bands: Floats, loud: np.ndarray, first: int) -> Iterator[tuple[int, int]]:
    """Frames from `first` on whose next 120 ms look very like an earlier 120 ms, and how much earlier."""
    if len(bands) < 2 * _PROBE_FRAMES:
        return
    relief = np.maximum(bands, bands.max(axis=1, keepdims=True) - 25)
    places = np.flatnonzero(np.convolve(loud, np.ones(_PROBE_FRAMES), "valid") > 0.55 * _PROBE_FRAMES)
    # Frames overlap, so every other one says enough.
    stretches = relief[np.arange(0, _PROBE_FRAMES, 2)[:, None] + places]
    # What counts is how each band moves: all of one voice's vowels are alike in outline.
    shapes = np.hstack(stretches - stretches.mean(axis=0))
    shapes /= np.sqrt(np.vecdot(shapes, shapes))[:, None] + 2
    probes = np.flatnonzero((places >= first) & (places % 6 == 0))
    for batch in np.split(probes, range(64, len(probes), 64)):
        for frame, row in zip(places[batch].tolist(), shapes[batch] @ shapes.T, strict=True):
            likeness = row[: places.searchsorted(frame - _PROBE_FRAMES, "right")]
            # Of several copies, the nearest is the one that it follows.
            if len(likeness) and (best := likeness.max()) > 0.88:
                yield frame, frame - int(places[np.flatnonzero(likeness >= best - 0.01)[-1]])


def _extent(wave: Floats, loud: np.ndarray, frame: int, lag: int) -> tuple[int, int] | None:
    """The frames around this one whose very waveform came about `lag` earlier. No speaker can do that."""
    at, size = frame * NARROW_HOP, _PROBE_FRAMES * NARROW_HOP
    earliest = max(0, at - (lag + 2) * NARROW_HOP)
    probe, earlier = wave[at : at + size], wave[earliest : earliest + size + 4 * NARROW_HOP]
    products = np.correlate(earlier, probe)
    place = int(products.argmax())
    if products[place] < 0.85 * np.linalg.norm(probe) * np.linalg.norm(earlier[place : place + size]):
        return None
    shift = at - earliest - place
    first = -(-shift // NARROW_HOP)
    copy = wave[first * NARROW_HOP :].reshape(-1, NARROW_HOP)
    source = wave[first * NARROW_HOP - shift : len(wave) - shift].reshape(-1, NARROW_HOP)
    both, energy = np.einsum("ij,ij->i", copy, source), np.einsum("ij,ij->i", copy, copy)
    same = 2 * both > 0.75 * (energy + np.einsum("ij,ij->i", source, source))
    heard = loud[first:] | loud[: len(loud) - first]
    # A codec keeps the waveform of a vowel but not of a hiss, so some frames may differ.
    for start, stop in runs(same & heard, 60):
        for inner_start, inner_stop in runs(~(heard & ~same)[start:stop], 15):
            span = slice(start + inner_start, start + inner_stop)
            matches = np.flatnonzero((same & heard)[span]) + span.start + first
            if (
                len(matches) > 0.7 * heard[span].sum()
                and matches[0] <= frame + _PROBE_FRAMES
                and frame <= matches[-1]
            ):
                return int(matches[0]), int(matches[-1]) + 1
    return None


def _meaning(loud: np.ndarray, start: int, stop: int, lag: int, *, in_a_turn: bool) -> Cause | None:
    """A word or phrase may well come twice from one recording or a simple synthesiser: "two, two"."""
    length = stop - start
    between = np.count_nonzero(loud[stop - lag : start])
    if length >= 80:
        straight_after = lag - length <= _STRAIGHT_AFTER_FRAMES and between <= 30
        return _AUDIO if straight_after or (in_a_turn and length >= 150) else None
    # A copy that takes over in mid-sound is no word.
    if length >= max(_PROBE_FRAMES, lag - 3) and start >= 3 and loud[start - 3 : start + 3].all():
        return _CHUNKS
    return None


def _doubled_chunks(window: Window) -> Iterator[Flaw]:
    """Pieces too short to look alike, found by being the same to the last bit."""
    samples, per_ms = window.samples, window.rate / 1000
    middle = samples[1:-3]
    # Any rule will do that picks a few samples by their values alone: it picks the same in each copy.
    marks = np.flatnonzero(
        (middle > samples[:-4]) & (middle >= samples[2:-2]) & (middle > samples.max() // 8)
    )
    keys = np.ascontiguousarray(samples[marks[:, None] + np.arange(4)]).view(np.int64)[:, 0]
    order = np.argsort(keys, kind="stable")
    twins = np.flatnonzero(np.diff(keys[order]) == 0)
    places, lags = marks[order][twins + 1], np.diff(marks[order])[twins]
    fitting = (lags >= 19 * per_ms) & (lags <= 1000 * per_ms)
    values, counts = np.unique(lags[fitting], return_counts=True)
    for lag in values[np.argsort(-counts)[:4]].tolist():
        for start, stop in runs(samples[lag:] == samples[:-lag]) if np.sum(lags == lag) >= 2 else ():
            if stop - start < 0.8 * lag or not np.any((places >= start + lag) & (places < stop + lag)):
                continue
            at_ms, length_ms = (start + lag) / per_ms, (stop - start) / per_ms
            # A word that a synthesiser says twice has a pause in it, and the pause repeats too.
            levels = window.levels[int(at_ms) // FRAME_MS : int(at_ms + length_ms) // FRAME_MS]
            if not len(levels) or percentile(levels, 30) < -75 or (lag > 250 * per_ms and levels.min() < -90):
                continue
            if window.in_speech(at_ms):
                yield window.flaw(_CHUNKS, at_ms, length_ms)
