"""The two sides of a call as sound: what the caller says, and what the caller hears."""

from collections.abc import Callable, Sequence

import numpy as np

from gate.model.settings import Media
from gate.model.turns import Turn
from player.chunks import Chunk, Played
from player.codecs import Samples, resample, to_samples
from player.device import NullDevice


def agent_track(
    played: Sequence[Played], media: Media, read: Callable[[int, int], Samples], rate: int
) -> NullDevice:
    """Make a track of the agent as heard. `read` takes an offset and a length in its audio as received."""
    if media.rtp:
        from player.rtp_decoder import RtpDecoder

        return NullDevice(played, RtpDecoder(rate).read, rate)

    def read_chunk(entry: Played) -> Samples:
        return read(entry.chunk.offset, round(entry.chunk.duration_ms * rate / 1000))

    return NullDevice(played, read_chunk, rate)


class CallerTrack:
    """The lines, each where the call released it, `late_ms` later, over a `background` in a loop.

    `turns` may still be growing.
    """

    def __init__(
        self,
        turns: Sequence[Turn],
        line_audio: Callable[[int], tuple[Samples, int]],
        rate: int,
        late_ms: float = 0.0,
        background: tuple[Samples, int] | None = None,
    ) -> None:
        self.rate = rate
        self._turns = turns
        self._background = resample(*background, rate) if background else None
        self._pulled = 0
        self._late_ms = late_ms
        self._placed: list[Played] = []
        self._device = NullDevice(self._placed, lambda p: resample(*line_audio(p.chunk.offset), rate), rate)

    def pull(self, until_ms: float) -> Samples:
        """Take the samples up to a time."""
        for turn in self._turns[len(self._placed) + 1 :]:
            start_ms, end_ms = turn.start_ms + self._late_ms, turn.spoken_ms + self._late_ms
            self._placed.append(
                Played(Chunk(end_ms - start_ms, offset=turn.number), None, 0, start_ms, end_ms)
            )
        samples = self._device.pull(until_ms)
        if self._background is None:
            return samples
        places = np.arange(self._pulled, self._pulled + len(samples))
        self._pulled += len(samples)
        return to_samples(self._background.take(places, mode="wrap").astype(np.float32) + samples)
