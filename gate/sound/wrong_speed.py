"""Audio played at another rate than it was made at.

Pitch alone will not do, since a man at 1.5 times speed has a woman's. But a wrong rate moves pitch, pace and
the formants all together, and the voice net has learnt to weigh them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from math import exp, sqrt

import numpy as np

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS
from gate.sound.check import Check
from gate.sound.clip import Flaw
from gate.sound.voice_net import BLOCK_MS, VoiceNet
from gate.sound.window import NARROW_HOP, NARROW_RATE, Window

_CAUSES = {
    1: Cause(
        "wrong_speed",
        "too_fast",
        "speech is too fast and high from {at}, at about {speed:.1f} times its speed",
        "Its sample rate is probably lower than the one declared. Resample it, or declare the TTS's own rate.",
        severity="fail",
    ),
    -1: Cause(
        "wrong_speed",
        "too_slow",
        "speech is too slow and deep from {at}, at about {speed:.1f} times its speed",
        "Its sample rate is probably higher than the one declared. Resample it, or declare the TTS's own rate.",
        severity="fail",
    ),
}

_BLOCK_FRAMES = BLOCK_MS // FRAME_MS
_MOST_FRAMES = 500  # of each utterance: more would cost time and tell little
_SETTLING_BLOCKS = 10
_LEANS, _DOUBTFUL, _SURE = 0.15, 0.2, 0.27
# Over this much speech, the deepest and highest ordinary voices lie 0.09 from zero. Twice that is sure.
_LASTING_S, _SURE_IF_LASTING = 4.0, 0.18


@dataclass(frozen=True)
class _Stretch:
    place: Flaw
    speech_s: float
    log_speed: float
    """An estimate: 0 for an ordinary voice, and about 0.4 for one at 1.5 times its speed."""


class WrongSpeed(Check):
    """A wrong rate lasts, so neighbouring utterances that lean the same way are judged, and told, as one."""

    explains = ("voice_change", "splice")

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []

    def hear(self, window: Window) -> tuple[()]:
        self._stretches += filter(None, (_measure(window, frames) for frames in window.utterances))
        return ()

    def finish(self) -> Iterator[Flaw]:
        whole_s, whole = _weighed(self._stretches)
        runs = [list(group) for _, group in groupby(self._stretches, lambda each: _way(each.log_speed))]
        # If the call as a whole leans a little, one utterance that does not is chance.
        is_slight = all(abs(_weighed(run)[1]) < _SURE for run in runs)
        for run in [self._stretches] if _way(whole) and whole_s >= _LASTING_S and is_slight else runs:
            speech_s, mean = _weighed(run)
            way = _way(mean)
            beyond_chance = abs(mean) - 0.12 / sqrt(speech_s)
            is_lasting = speech_s >= _LASTING_S
            if way and (beyond_chance > _DOUBTFUL or is_lasting):
                first = run[0].place
                yield replace(
                    first,
                    cause=_CAUSES[way],
                    duration_ms=max(each.place.end_ms for each in run if each.place.clip == first.clip)
                    - first.at_ms,
                    sure=beyond_chance > _SURE or (is_lasting and abs(mean) > _SURE_IF_LASTING),
                    facts={"speed": exp(mean)},
                )


def _way(log_speed: float) -> int:
    return (log_speed > _LEANS) - (log_speed < -_LEANS)


def _weighed(stretches: list[_Stretch]) -> tuple[float, float]:
    """How much speech they hold, in seconds, and its mean `log_speed`."""
    speech_s = sum(stretch.speech_s for stretch in stretches)
    return speech_s, sum(stretch.log_speed * stretch.speech_s for stretch in stretches) / (speech_s or 1)


def _measure(window: Window, frames: slice) -> _Stretch | None:
    blocks = min(frames.stop - frames.start, _MOST_FRAMES) // _BLOCK_FRAMES
    counted = window.voice[frames][: blocks * _BLOCK_FRAMES : _BLOCK_FRAMES].copy()
    counted[:_SETTLING_BLOCKS] = False
    if np.count_nonzero(counted) < 8:
        return None
    wave = window.narrow[frames.start * NARROW_HOP :][: blocks * _BLOCK_FRAMES * NARROW_HOP]
    log_speed = VoiceNet(NARROW_RATE).hear(wave, blocks).log_speed[counted]
    # The net knows more of the voice the longer it has listened.
    mean = np.average(log_speed, weights=np.minimum(np.arange(len(log_speed)) + 5, 30))
    return _Stretch(window.flaw_in(_CAUSES[1], frames), len(log_speed) * BLOCK_MS / 1000, float(mean))
