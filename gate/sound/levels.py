"""How loud the voice is: too quiet, overdriven, or jumping from one level to another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS, Floats, decibels, percentile
from gate.sound.check import Check
from gate.sound.clip import Clip, Flaw
from gate.sound.window import Window, windows

TOO_QUIET = Cause(
    "too_quiet",
    "low_level",
    "the voice is too quiet from {at}: {level_db:.0f} dBov, where speech is usually between -27 and -11",
    "A gain or volume setting is probably too low, or samples were scaled twice. Aim for about -20 dBov.",
)
_TOO_MUCH_GAIN = (
    "The gain is probably too high, or sounds were mixed with no headroom. Aim for about -20 dBov."
)
TOO_LOUD = Cause(
    "overdriven",
    "high_level",
    "the voice is overdriven from {at}: {level_db:.0f} dBov, where speech is usually between -27 and -11",
    _TOO_MUCH_GAIN,
)
FLATTENED = Cause(
    "overdriven", "flat_peaks", "the voice is overdriven from {at}: its peaks are cut flat", _TOO_MUCH_GAIN
)
JUMP = Cause(
    "level_jump",
    "level_step",
    "the voice gets {step_db:.0f} dB {way} at {at}",
    "Its audio probably comes from two sources, such as a recorded prompt and the TTS. Bring them to one level.",
)

# Each pair is the limit that warns and the limit that fails.
_QUIET_DB, _LOUD_DB, _CREST_DB = (-34, -36), (-9.8, -9), (4.8, 4.5)
_JUMP_DB = 9
# With less voice than the first, an utterance may be a murmur. With less than the second, it may be no voice.
_SHORTEST_FRAMES, _SURE_FRAMES = 50, 80
_HANGOVER_FRAMES = 20
_STEP_FRAMES, _FEWEST_STEPS, _MOST_STEPS = 20, 4, 10


def active_level_db(clips: Iterable[Clip]) -> float | None:
    """Return the level of the voice in labelled clips, in dBov. None if they have no voice."""
    powers = [
        _active_powers(window, frames)
        for clip in clips
        for window in windows(clip)
        for frames in window.utterances
    ]
    return float(decibels(np.concatenate(powers).mean())) if powers else None


def _active_powers(window: Window, frames: slice) -> Floats:
    """As in ITU-T P.56, speech stays active through pauses of up to 200 ms."""
    voice = window.voice[frames]
    active = np.convolve(voice, np.ones(_HANGOVER_FRAMES + 1))[: len(voice)] > 0
    return 10 ** (window.plain_levels[frames][active] / 10)


def _measured(window: Window) -> Iterator[tuple[slice, float, bool]]:
    """Yield each utterance, its level, and whether it is long enough to fail a call."""
    for frames in window.utterances:
        if (count := np.count_nonzero(window.voice[frames])) >= _SHORTEST_FRAMES:
            yield frames, float(decibels(_active_powers(window, frames).mean())), bool(count >= _SURE_FRAMES)


class TooQuiet(Check):
    """A voice that the caller would strain to hear."""

    joins_ms = 5000

    def hear(self, window: Window) -> Iterator[Flaw]:
        for frames, level_db, is_long in _measured(window):
            if level_db < _QUIET_DB[0]:
                yield window.flaw_in(
                    TOO_QUIET, frames, is_long and level_db < _QUIET_DB[1], level_db=level_db
                )


class Overdriven(Check):
    """A voice that was amplified past full scale, even if it was turned down afterwards."""

    explains = ("click", "splice")
    joins_ms = 5000

    def hear(self, window: Window) -> Iterator[Flaw]:
        for frames, level_db, is_long in _measured(window):
            if level_db > _LOUD_DB[0]:
                yield window.flaw_in(TOO_LOUD, frames, is_long and level_db > _LOUD_DB[1], level_db=level_db)
            elif (crest_db := _flat_crest_db(window, frames)) < _CREST_DB[0]:
                yield window.flaw_in(FLATTENED, frames, is_long and crest_db < _CREST_DB[1])


def _flat_crest_db(window: Window, frames: slice) -> float:
    """Peak over RMS in the louder half of the sound, if its peaks share a ceiling. A pure voice's do not."""
    wave, size = window.wave_of(frames), window.rate * 3 // 100
    pieces = wave[: len(wave) // size * size].reshape(-1, size)
    rms, peaks = pieces.std(axis=1), np.ptp(pieces, axis=1) / 2
    loud = rms >= percentile(rms[rms >= rms.max() / 10], 50)
    if percentile(peaks[loud], 25) <= 0.84 * percentile(peaks[loud], 90):
        return np.inf
    return float(2 * decibels(peaks[loud].mean() / rms[loud].mean()))


class LevelJump(Check):
    """A step in level between the seconds of voice before a moment and those after it, in one reply or across two."""

    def __init__(self) -> None:
        self._steps: dict[str | None, list[tuple[Flaw, float]]] = {}

    def hear(self, window: Window) -> tuple[()]:
        steps = self._steps.setdefault(window.clip.speaker, [])
        for frames in window.utterances:
            voice = frames.start + np.flatnonzero(window.voice[frames])
            for step in voice[: len(voice) // _STEP_FRAMES * _STEP_FRAMES].reshape(-1, _STEP_FRAMES):
                place = window.flaw(JUMP, step[0] * FRAME_MS, _STEP_FRAMES * FRAME_MS, sure=False)
                steps.append((place, percentile(window.plain_levels[step], 80)))
        return ()

    def finish(self) -> Iterator[Flaw]:
        for steps in self._steps.values():
            levels = np.array([level_db for _, level_db in steps])
            jumps = np.array([_jump_db(levels, at) for at in range(len(steps))])
            for at in np.flatnonzero(np.abs(jumps) > _JUMP_DB).tolist():
                first = max(0, at - _MOST_STEPS)
                if first + np.abs(jumps[first : at + _MOST_STEPS]).argmax() == at:
                    facts = {
                        "step_db": abs(float(jumps[at])),
                        "way": "louder" if jumps[at] > 0 else "quieter",
                    }
                    yield replace(steps[at][0], facts=facts)


def _jump_db(levels: Floats, at: int) -> float:
    """A sentence trails off by itself, so both the typical level and the loudest must move."""
    before, after = levels[max(0, at - _MOST_STEPS) : at], levels[at : at + _MOST_STEPS]
    if min(len(before), len(after)) < _FEWEST_STEPS:
        return 0.0
    typical_db, loudest_db = float(after.mean() - before.mean()), float(after.max() - before.max())
    return typical_db if abs(loudest_db) > 0.7 * _JUMP_DB and typical_db * loudest_db > 0 else 0.0
