"""Listens to the tracks beside the agent's voice for typing or music, which fill a wait as they would on a phone."""

from gate.events import BackgroundSound
from gate.model.wire import Packet
from gate.sound.voice import VoiceTracker
from player.rtp import RATE

_BATCH_MS = 500.0  # nothing waits for these labels, so they are made in cheap, large batches


class BackgroundTrack:
    """Labels one track. Steady ambience counts as quiet, and yields nothing."""

    def __init__(self) -> None:
        from player.rtp_decoder import RtpDecoder  # a call over a WebSocket never loads PyAV

        self._decoder, self._tracker = RtpDecoder(RATE), VoiceTracker(RATE, batch_ms=_BATCH_MS)

    def hear(self, packet: Packet) -> list[BackgroundSound]:
        """Take the next packet, and return the sounds that have been labelled with its help."""
        try:
            spans = self._tracker.feed(self._decoder.decode(packet.payload, packet.codec))
        except ValueError:
            return []
        now_ms = self._tracker.fed_ms
        return [
            BackgroundSound(round(now_ms - span.start_ms), round(span.end_ms - span.start_ms))
            for span in spans
            if span.label == "sound"
        ]
