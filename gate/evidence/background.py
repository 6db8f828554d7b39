"""The tracks beside the agent's voice, such as a LiveKit agent's ambience. They are heard, and never judged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf

from gate.model.records import BackgroundPacket, Record
from player.chunks import Chunk
from player.device import NullDevice
from player.jitter import JitterBuffer
from player.rtp import RATE, RtpClock
from player.rules import Rule


def background_tracks(records: Iterable[Record], rate: int) -> list[NullDevice]:
    """Make each track as the caller heard it, through a jitter buffer of its own."""
    by_source: defaultdict[int, list[BackgroundPacket]] = defaultdict(list)
    for record in records:
        if type(record) is BackgroundPacket:
            by_source[record.source].append(record)
    return [_track(packets, rate) for packets in by_source.values()]


def _track(packets: Sequence[BackgroundPacket], rate: int) -> NullDevice:
    from player.rtp_decoder import RtpDecoder

    player, clock, decoder = JitterBuffer(Rule.parse("jitter")), RtpClock(), RtpDecoder(RATE)
    for packet in sorted(packets, key=lambda packet: packet.at_ms):
        try:
            duration_ms = len(decoder.decode(packet.payload, "opus")) * 1000 / RATE
        except ValueError:
            continue
        sequence, media_ms = clock.place(packet.source, packet.sequence, packet.timestamp)
        # Marked as speech, so that the player never skips or stretches it to steer its delay.
        chunk = Chunk(duration_ms, ((0.0, duration_ms),), 0, media_ms, sequence, packet.payload)
        player.feed(packet.at_ms, chunk, None)
    player.advance(inf)
    return NullDevice(player.played, RtpDecoder(rate).read, rate)
