"""The two sides of a call as sound: what the caller says, and what the caller hears."""

from collections.abc import Callable

from gate.call.engine import Call
from player.chunks import Chunk, Played
from player.codecs import Samples, resample
from player.device import NullDevice


def agent_track(call: Call, read: Callable[[int, int], Samples], rate: int) -> NullDevice:
    """`read` takes an offset and a length in the agent's audio as received."""
    if call.settings.transport == "webrtc":
        from player.rtp_decoder import RtpDecoder

        return NullDevice(call.player.played, RtpDecoder(rate).read, rate)

    def read_chunk(played: Played) -> Samples:
        return read(played.chunk.offset, round(played.chunk.duration_ms * rate / 1000))

    return NullDevice(call.player.played, read_chunk, rate)


class CallerTrack:
    """The lines, each where the call released it, `late_ms` later."""

    def __init__(
        self, call: Call, line_audio: Callable[[int], tuple[Samples, int]], rate: int, late_ms: float = 0.0
    ) -> None:
        self.rate = rate
        self._call = call
        self._late_ms = late_ms
        self._placed: list[Played] = []
        self._device = NullDevice(self._placed, lambda p: resample(*line_audio(p.chunk.offset), rate), rate)

    def pull(self, until_ms: float) -> Samples:
        for turn in self._call.turns[len(self._placed) + 1 :]:
            start_ms, end_ms = turn.start_ms + self._late_ms, turn.spoken_ms + self._late_ms
            self._placed.append(
                Played(Chunk(end_ms - start_ms, offset=turn.number), None, 0, start_ms, end_ms)
            )
        return self._device.pull(until_ms)
