"""Turns what the fault net hears into flaws: holes, cut starts and ends, and splices.

Each has two limits on the net's log odds, which training sets on clean voices and saves with the weights.
Over the first a flaw is doubtful, and over the second it is sure.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, cast

import numpy as np

from gate.model.findings import Cause
from gate.sound.arrays import decibels, percentile
from gate.sound.check import Check, joined
from gate.sound.clip import Flaw
from gate.sound.nets import weights
from gate.sound.window import Window

_STARVED = (
    "The sender probably ran out of audio and filled the gap with silence. "
    "Check that the TTS runs faster than real time, and that nothing blocks the loop that sends audio."
)
HOLE = Cause("dropout", "hole", "silence is cut into the speech at {at}", _STARVED)
HOLES = Cause("dropout", "stutter", "silence is cut into the speech from {at} ({count} holes)", _STARVED)
CUT_START = Cause(
    "clipped_start",
    "cut_start",
    "speech starts in mid-word at {at}",
    "Its first chunks were probably dropped. Hold the audio until the stream is open.",
)
CUT_END = Cause(
    "clipped_end",
    "cut_end",
    "speech stops in mid-word at {at}",
    "The last audio was probably never flushed or sent. Flush the TTS and any resampler before the reply ends.",
    severity="fail",
)
_LOST = (
    "Chunks were probably dropped before they were sent. Look for a full queue, or a buffer that overwrites."
)
SPLICE = Cause("splice", "one_splice", "the speech jumps at {at}, as if a piece were missing", _LOST)
SPLICES = Cause(
    "splice",
    "pieces_missing",
    "the speech jumps {count} times from {at}: pieces are missing",
    _LOST,
    severity="fail",
)

EDGE_MS = 20
_LONGEST_GAP_MS = 5000
_SHORT_HOLE_MS = 270  # the longest that the net hears as a whole
_PAUSE_MS = 250
_SCRAP_MS = 700  # The rest of a word whose start is lost may not be labelled as voice.
_AT_ONCE_ODDS = 5  # The net alone misses most cut starts, which a plain measure of the onset finds.
_MOST_TOLD = 8
_STUTTER = 4  # So many doubtful holes in a row leave no doubt.

Limit = Literal["hole", "gap", "start", "end", "splice", "splices"]


class Cut(NamedTuple):
    """A place in a window where the net suspects a cut, and how strongly."""

    at_ms: float
    length_ms: float
    odds: float


def limits(name: Limit) -> tuple[float, float]:
    """Return the log odds over which a flaw is doubtful, and those over which it is sure."""
    doubtful, sure = weights("faults")[f"{name}_limits"].tolist()
    return doubtful, sure


def holes(window: Window) -> Iterator[Cut]:
    """Yield the short silences that the net hears as a whole."""
    for at_ms, odds in window.cuts["hole"]:
        if window.voice_ms(at_ms - 100, at_ms + _SHORT_HOLE_MS):
            rises = [rise for rise in window.cuts["rise"] if 8 < rise.at_ms - at_ms <= _SHORT_HOLE_MS]
            rise = next((rise for rise in rises if rise.odds > 0), rises[0] if rises else None)
            yield Cut(at_ms, rise.at_ms - at_ms if rise else EDGE_MS, odds)


def gaps(window: Window) -> Iterator[Cut]:
    """Yield the longer silences: speech stops in mid-sound, and the next speech starts in mid-sound."""
    for fall in window.cuts["fall"]:
        if window.voice_ms(0, fall.at_ms) and not window.voice_ms(fall.at_ms - 2 * _SCRAP_MS, fall.at_ms):
            continue  # long after the voice has stopped, it is a key or a note that ends
        rises = [
            rise
            for rise in window.cuts["rise"]
            if _PAUSE_MS - 50 < rise.at_ms - fall.at_ms <= _LONGEST_GAP_MS
            and window.voice_ms(fall.at_ms + 40, rise.at_ms - 40) <= 100
            and (_ends_voice(window, fall.at_ms) or window.voice_ms(rise.at_ms, rise.at_ms + 100))
        ]
        if rises:
            rise = max(rises, key=lambda rise: rise.odds)
            yield Cut(fall.at_ms, rise.at_ms - fall.at_ms, fall.odds + rise.odds)


def starts(window: Window) -> Iterator[Cut]:
    """Yield the places where speech starts in mid-sound after a pause."""
    for at_ms, odds in window.cuts["rise"]:
        is_first = window.first and not window.voice_ms(0, at_ms - 100)
        follows_keys = any(
            40 < at_ms - key.at_ms < 2 * _PAUSE_MS and key.odds > 0 for key in window.cuts["rise"]
        )
        if (
            not follows_keys
            and window.voice_ms(at_ms - _PAUSE_MS, at_ms - 40) < 60
            and window.voice_ms(at_ms, at_ms + _SCRAP_MS)
            and (window.clip.whole_start or not is_first)
        ):
            yield Cut(at_ms, EDGE_MS, odds + _AT_ONCE_ODDS * _starts_at_once(window, at_ms))


def ends(window: Window) -> Iterator[Cut]:
    """Yield the places where speech stops in mid-sound before a pause."""
    voice = window.clip.voice
    for at_ms, odds in window.cuts["fall"]:
        # The last cut of an interrupted clip is the interruption itself, however much quiet follows it.
        is_last = bool(voice and voice[-1][1] < window.offset_ms + at_ms + _PAUSE_MS)
        if (
            _ends_voice(window, at_ms)
            and window.voice_ms(at_ms + 40, at_ms + _PAUSE_MS) < 60
            and (window.clip.whole_end or not is_last)
        ):
            yield Cut(max(0, at_ms - EDGE_MS), EDGE_MS, odds)


def splices(window: Window) -> Iterator[Cut]:
    """Yield the places where speech jumps to another sound."""
    return (Cut(at_ms, 0, odds) for at_ms, odds in window.cuts["splice"] if window.in_speech(at_ms, 150))


def evidence(odds: Iterable[float]) -> float:
    """Weigh a run of splices. The strongest counts for nothing, as any voice may click once."""
    return sum(sorted(odds, reverse=True)[1:4])


def _starts_at_once(window: Window, at_ms: float) -> bool:
    """A word can open with a bang too, but out of breath or room noise, and it goes on growing."""
    first = max(0, round(at_ms) - 8)
    ticks = np.pad(window.ticks, (8, 70))[first : first + 8 + 16 + 60]
    before, brink, frames = (np.convolve(ticks, np.ones(size) / size, "valid") for size in (5, 3, 10))
    steps_db = decibels(brink[8:24]) - decibels(before[1:17])
    edge = int(np.flatnonzero(steps_db > steps_db.max() - 3)[0])
    fade_db = decibels(frames[edge + 8 : edge + 48].max()) - decibels(frames[edge + 8 : edge + 11].max())
    level_db = decibels(frames[edge + 8 : edge + 11].max()) - percentile(window.levels[window.voice], 90)
    return bool(level_db > -16 and steps_db[edge] > 55 and fade_db < 6)


def _ends_voice(window: Window, at_ms: float) -> bool:
    return window.voice_ms(at_ms - 100, at_ms) > 0


def _flaws(window: Window, cause: Cause, cuts: Iterable[Cut], name: Limit) -> list[Flaw]:
    doubtful, sure = limits(name)
    return [
        window.flaw(cause, at_ms, length_ms, odds > sure and window.clip.clear)
        for at_ms, length_ms, odds in cuts
        if odds > doubtful
    ]


class Dropout(Check):
    """Silence inside a word."""

    explains = ("click", "clipped_start", "clipped_end", "splice", "wrong_speed")
    joins_ms = 1500

    def hear(self, window: Window) -> list[Flaw]:
        found = _flaws(window, HOLE, holes(window), "hole") + _flaws(window, HOLE, gaps(window), "gap")
        kept: list[Flaw] = []
        for flaw in sorted(found, key=lambda flaw: not flaw.sure):
            if all(abs(flaw.at_ms - other.at_ms) > 2 * EDGE_MS for other in kept):
                kept.append(flaw)
        return kept

    def tell(self, run: list[Flaw]) -> Iterable[Flaw]:
        if len(run) >= _STUTTER:
            run = [replace(flaw, sure=True) for flaw in run]
        if len(run) > _MOST_TOLD:
            return [replace(joined(run), cause=HOLES)]
        # The last part of a long hole can be heard as a short one too. Limits count it once.
        told: list[Flaw] = []
        for flaw in run:
            if told and flaw.at_ms < told[-1].end_ms and abs(flaw.end_ms - told[-1].end_ms) <= EDGE_MS:
                told[-1] = replace(told[-1], sure=told[-1].sure or flaw.sure)
            else:
                told.append(flaw)
        return told


class ClippedStart(Check):
    """An utterance whose first sound is already under way."""

    explains = ("click", "splice")

    def hear(self, window: Window) -> list[Flaw]:
        return _flaws(window, CUT_START, starts(window), "start")


class ClippedEnd(Check):
    """An utterance that stops before its last sound is over."""

    explains = ("click", "splice")

    def hear(self, window: Window) -> list[Flaw]:
        return _flaws(window, CUT_END, ends(window), "end")


class Splices(Check):
    """Several pieces missing from inside words, with no silence in their place."""

    explains = ("click", "splice")
    joins_ms = 5000

    def hear(self, window: Window) -> Iterator[Flaw]:
        for at_ms, _, odds in splices(window) if window.clip.clear else ():
            if odds > 0:
                yield window.flaw(SPLICES, at_ms, 0, odds=odds)

    def tell(self, run: list[Flaw]) -> Iterable[Flaw]:
        weight = evidence(cast(float, flaw.facts["odds"]) for flaw in run)
        doubtful, sure = limits("splices")
        return [replace(joined(run), sure=weight > sure)] if weight > doubtful else []


class LoneSplice(Check):
    """One missing piece, which never fails a call."""

    def hear(self, window: Window) -> list[Flaw]:
        return _flaws(window, SPLICE, splices(window), "splice") if window.clip.clear else []
