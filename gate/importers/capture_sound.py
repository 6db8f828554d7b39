"""The sound of a captured call: each side as it was sent, and the agent as a jitter buffer plays it."""

from collections.abc import Iterator, Sequence
from math import inf

from gate.events import Audio
from gate.importers.channel import measure
from gate.importers.voices import Side, without_echo
from gate.model.records import Received
from gate.model.stretches import Stretch, joined, touching
from gate.sound import Clip
from player.chunks import Chunk, Played
from player.codecs import Samples
from player.device import NullDevice
from player.jitter import JitterBuffer
from player.rtp import CODECS, Packet, RtpClock
from player.rtp_decoder import RtpDecoder
from player.rules import Rule

_BLOCK_MS = 5000.0
# When a packet's trip seems to change by more than this, the sender's clock has jumped.
_JUMP_MS = 1000.0
_LONGEST_PACKET_MS = 120.0


def as_heard(received: Sequence[Received]) -> Sequence[Played]:
    """Play packets through the `jitter` player."""
    player = JitterBuffer(Rule.parse("jitter"))
    for record in received:
        if isinstance(audio := record.events[0], Audio):
            player.feed(record.at_ms, audio, None)
    player.advance(inf)
    return player.played


def unlabel_echo(played: Sequence[Played], agent: Side) -> None:
    """Take the labels off the packets that hold only the caller's own voice coming back."""
    own = joined([*agent.voice, *agent.sound], _LONGEST_PACKET_MS)
    for each in played:
        if not touching(own, each.start_ms, each.end_ms):
            each.chunk.speech, each.chunk.sound = (), False


def as_sent(packets: Sequence[tuple[float, Packet]], duration_ms: float) -> Clip:
    """Put each packet where its sender's clock says, with no buffer's delay and none of the network's jitter."""
    clock, numbered = RtpClock(), dict[int, tuple[float, float, Packet]]()
    for at_ms, packet in packets:
        if packet.payload:
            numbers = (packet.source, packet.sequence, packet.timestamp)
            number, media_ms = clock.place(*numbers, CODECS[packet.codec].clock_hz)
            numbered.setdefault(number, (at_ms - media_ms, media_ms, packet))
    runs: list[list[tuple[float, float, Packet]]] = []
    for _, entry in sorted(numbered.items()):
        if (
            not runs
            or entry[2].source != runs[-1][-1][2].source
            or abs(entry[0] - runs[-1][-1][0]) > _JUMP_MS
        ):
            runs.append([])
        runs[-1].append(entry)
    played: list[Played] = []
    for run in runs:
        # A packet leaves when its last sample has been spoken, which is as a rule 20 ms after its first.
        trip_ms = min(trip_ms for trip_ms, _, _ in run) - 20
        for _, media_ms, packet in run:
            start_ms = max(media_ms + trip_ms, played[-1].start_ms if played else 0.0)
            if played:
                played[-1].end_ms = min(played[-1].end_ms, start_ms)
            chunk = Chunk(0.0, payload=packet.payload, codec=packet.codec)
            played.append(Played(chunk, None, start_ms, start_ms, start_ms + _LONGEST_PACKET_MS))
    return clip_of(played, CODECS[played[0].chunk.codec].rate if played else 8000, duration_ms)


def clip_of(played: Sequence[Played], rate: int, duration_ms: float) -> Clip:
    """Return the sound of what was played."""

    def blocks() -> Iterator[Samples]:
        track, until_ms = NullDevice(played, RtpDecoder(rate).read, rate), 0.0
        while until_ms < duration_ms:
            yield track.pull(until_ms := min(until_ms + _BLOCK_MS, duration_ms))

    return Clip(rate, blocks)


def guess_agent(sides: Sequence[Clip]) -> int:
    """Choose between two sides by vote: an agent as a rule speaks first, speaks most, and speaks last."""
    channels = [measure(side) for side in sides]
    voices: list[list[Stretch]] = [without_echo(channels[n], [channels[1 - n]]).voice for n in (0, 1)]
    if not all(voices):
        return 0 if voices[0] else 1
    zero, one = (
        (-voice[0].start_ms, sum(each.length_ms for each in voice), voice[-1].end_ms) for voice in voices
    )
    return int(sum(b > a for a, b in zip(zero, one, strict=True)) >= 2)
