"""Faults in what is said. Each wraps the reply and speech providers."""

from dataclasses import replace

import numpy as np

from pipeline.audio import Clip
from pipeline.cast import Character
from pipeline.events import ToolCall
from pipeline.faults.words import inside_word
from pipeline.jobs import Steps, Wait
from pipeline.options import Options
from pipeline.providers.base import Providers, Request
from player.codecs import to_samples


class SpeechFault:
    def __init__(self, providers: Providers, options: Options) -> None:
        self.providers = replace(providers, replier=self, voice=self)
        self.options = options
        self.healthy = providers
        self.struck = 0
        self._on = False

    def write(self, request: Request) -> Steps[str | ToolCall]:
        """The faulty line's reply."""
        return self.healthy.replier.reply(request)

    def edit(self, clip: Clip) -> Clip:
        """Each clip of the faulty line."""
        return clip

    def reply(self, request: Request) -> Steps[str | ToolCall]:
        self._on = request.line == self.options.fault_line
        if not request.rounds:
            self.struck = 0
        return self.write(request) if self._on else self.healthy.replier.reply(request)

    def speak(self, text: str, character: Character) -> Steps[Clip]:
        on = self._on
        for step in self.healthy.voice.speak(text, character):
            yield self.edit(step) if on and isinstance(step, Clip) else step


def _index(clip: Clip, ms: float) -> int:
    return round(ms * clip.rate / 1000)


class Mute(SpeechFault):
    """the line is acknowledged and its tools are called, but no audio follows"""

    def write(self, request: Request) -> Steps[str | ToolCall]:
        yield from (step for step in super().write(request) if not isinstance(step, str))


class ClippedStart(SpeechFault):
    """the reply starts inside a word, fault_time (700ms) late"""

    def edit(self, clip: Clip) -> Clip:
        self.struck += 1
        at_ms = inside_word(clip, self.options.fault_time_ms or 700.0) if self.struck == 1 else None
        return clip if at_ms is None else Clip(clip.samples[_index(clip, at_ms) :], clip.rate)


class ClippedEnd(SpeechFault):
    """the reply's last sentence stops inside a word, after fault_time (30% of it)"""

    _sentences_left = 0

    def write(self, request: Request) -> Steps[str | ToolCall]:
        whole = []
        for step in super().write(request):
            if isinstance(step, Wait):
                yield step
            else:
                whole.append(step)
        is_filler = any(isinstance(item, ToolCall) for item in whole)
        self._sentences_left = 0 if is_filler else len(whole)
        yield from whole

    def edit(self, clip: Clip) -> Clip:
        self._sentences_left -= 1
        at_ms = inside_word(clip, self.options.fault_time_ms or 0.3 * clip.duration_ms)
        if self._sentences_left or at_ms is None:
            return clip
        return Clip(clip.samples[: _index(clip, at_ms)], clip.rate)


class WrongSpeed(SpeechFault):
    """the reply plays at twice its rate"""

    def edit(self, clip: Clip) -> Clip:
        return Clip(clip.samples, clip.rate * 2)


class Dropout(SpeechFault):
    """fault_count (3) runs of fault_time (80ms) of zeros inside words, perfectly paced"""

    length_ms = 80.0

    def edit(self, clip: Clip) -> Clip:
        length_ms = self.options.fault_time_ms or self.length_ms
        pieces, kept_ms = [], 0.0
        while self.struck < (self.options.fault_count or 3):
            if (at_ms := inside_word(clip, kept_ms + 500, length_ms)) is None:
                break
            self.struck += 1
            pieces.append(clip.samples[_index(clip, kept_ms) : _index(clip, at_ms)])
            pieces.append(np.zeros(_index(clip, self.silence_ms(length_ms)), np.int16))
            kept_ms = at_ms + length_ms
        return Clip(np.concatenate([*pieces, clip.samples[_index(clip, kept_ms) :]]), clip.rate)

    def silence_ms(self, length_ms: float) -> float:
        return length_ms


class Skips(Dropout):
    """fault_count (3) pieces of fault_time (60ms) are cut out of words"""

    length_ms = 60.0

    def silence_ms(self, length_ms: float) -> float:
        return 0.0


class LatencyGrowth(SpeechFault):
    """each reply starts fault_time (400ms) later than the last"""

    def reply(self, request: Request) -> Steps[str | ToolCall]:
        if not request.rounds:
            yield Wait(max(0, request.line - 1) * (self.options.fault_time_ms or 400.0))
        yield from self.healthy.replier.reply(request)


class Slow(SpeechFault):
    """the reply starts fault_time (10s) late"""

    def write(self, request: Request) -> Steps[str | ToolCall]:
        if not request.rounds:
            yield Wait(self.options.fault_time_ms or 10_000.0)
        yield from super().write(request)


class NoAnswer(SpeechFault):
    """the filler is said and the tool returns, but no answer follows (use with fault_line=2)"""

    def write(self, request: Request) -> Steps[str | ToolCall]:
        if not request.rounds:
            yield from super().write(request)


class LostSentence(SpeechFault):
    """the reply's last sentence is neither written nor spoken"""

    def write(self, request: Request) -> Steps[str | ToolCall]:
        steps = list(super().write(request))
        yield from steps[:-1] if steps and isinstance(steps[-1], str) else steps


class UnspokenText(SpeechFault):
    """every sentence is written, but only the first quarter of each is spoken"""

    def edit(self, clip: Clip) -> Clip:
        kept = clip.samples[: len(clip.samples) // 4]
        fade = np.minimum(1, np.arange(len(kept))[::-1] / _index(clip, 100)) ** 2
        return Clip(np.pad(to_samples(kept * fade), (0, _index(clip, 180))), clip.rate)


class TooQuiet(SpeechFault):
    """the reply is 30 dB too quiet"""

    gain_db = -30.0

    def edit(self, clip: Clip) -> Clip:
        return Clip(to_samples(clip.samples * 10 ** (self.gain_db / 20)), clip.rate)


class LevelJump(TooQuiet):
    """the reply is 12 dB quieter than the others"""

    gain_db = -12.0


class Overdriven(TooQuiet):
    """the reply is 18 dB too loud, and clips"""

    gain_db = 18.0


class Drone(SpeechFault):
    """the voice sticks on one sound for fault_time (4s), inside a word"""

    def edit(self, clip: Clip) -> Clip:
        self.struck += 1
        if self.struck > 1 or (at_ms := inside_word(clip, 700.0)) is None:
            return clip
        at, length = _index(clip, at_ms), _index(clip, self.options.fault_time_ms or 4000.0)
        # One period of the voice, so that the loop has no seam to hear.
        wave = clip.samples[at - _index(clip, 30) : at].astype(np.float32)
        lags = range(_index(clip, 3), _index(clip, 14))
        period = min(lags, key=lambda lag: float(np.abs(wave[lag:] - wave[:-lag]).mean()))
        stuck = np.tile(clip.samples[at - period : at], length // period)
        return Clip(np.concatenate([clip.samples[:at], stuck, clip.samples[at:]]), clip.rate)
