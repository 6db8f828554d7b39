"""The caller's microphone: the lines, the silence between them and, on a speakerphone, the agent's echo."""

from collections.abc import Callable

import numpy as np

from gate.call.engine import Call
from gate.call.tracks import CallerTrack
from gate.config.plan import Plan
from gate.model.wire import FRAME_MS
from player.codecs import Resampler, Samples, to_samples
from player.device import NullDevice


class Microphone:
    """Makes the frames that the caller sends."""

    def __init__(self, call: Call, plan: Plan, loudspeaker: Callable[[], NullDevice | None]) -> None:
        """`loudspeaker` makes a track of what is played, once there is audio to give it a rate."""
        self.until_ms = 0.0  # the end of the last frame
        self._call = call
        self._lines, self._background = plan.line_audio, plan.background
        self._track: CallerTrack | None = None
        self._loudspeaker = loudspeaker
        self._room: tuple[NullDevice, Resampler] | None = None
        self._echo = np.empty(0, np.int16)

    def frame(self, rate: int) -> Samples:
        """Make the next 20 ms frame."""
        if self._track is None or self._track.rate != rate:
            self._track = CallerTrack(
                self._call.turns, lambda number: self._lines[number - 1], rate, background=self._background
            )
            self._track.pull(self.until_ms)
            self._room = None
        self.until_ms += FRAME_MS
        samples = self._track.pull(self.until_ms)
        if (echo := self._call.settings.echo) is None:
            return samples
        if self._room is None:
            if (played := self._loudspeaker()) is None:
                return samples
            played.pull(self.until_ms - FRAME_MS - echo.delay_ms)
            self._room = (played, Resampler(played.rate, rate, quick=True))
        played, resampler = self._room
        self._echo = np.concatenate(
            (self._echo, resampler.convert(played.pull(self.until_ms - echo.delay_ms)))
        )
        if len(self._echo) < len(samples):
            return samples
        heard, self._echo = self._echo[: len(samples)], self._echo[len(samples) :]
        return to_samples(samples + heard * 10 ** (echo.level_db / 20))
