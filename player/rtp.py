"""RTP packets, the codecs that they carry, and counters that do not wrap."""

import struct
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

RATE = 48_000  # of Opus, and of the samples that the W3C's WebRTC statistics count
KEYS = "telephone-event"  # the `codec` of a packet that carries a key press (RFC 4733)

_HEADER = struct.Struct(">BBHII")
# A step in the sequence numbers outside this range is a new numbering, and neither loss nor reordering.
_SEQUENCE_STEPS = range(-1000, 3000)
_REMEMBERED_SKIPS = 200


class Codec(NamedTuple):
    """What RFC 3551 and RFC 7587 fix about an audio codec."""

    rate: int  # of its samples
    clock_hz: int  # of its RTP timestamps
    payload_type: int | None  # None where each call chooses one


CODECS = {
    "pcmu": Codec(8000, 8000, 0),
    "pcma": Codec(8000, 8000, 8),
    "g722": Codec(16_000, 8000, 9),
    "opus": Codec(RATE, RATE, None),
}


@dataclass(frozen=True, slots=True)
class Packet:
    """An RTP packet. One with no payload stands for any that uses a sequence number and holds no audio."""

    source: int
    sequence: int
    timestamp: int
    payload: bytes
    codec: str = "opus"
    marker: bool = False
    early: bool = False  # it came before the call was answered, as ringback does
    background: bool = False  # it is of a track beside the voice, such as ambience


class Datagram(NamedTuple):
    """An RTP packet as it is on the wire, where only a number says what the payload is."""

    payload_type: int
    source: int
    sequence: int
    timestamp: int
    payload: bytes
    marker: bool = False

    @classmethod
    def parse(cls, data: bytes) -> "Datagram":
        """Read a datagram for which `is_rtp` holds. Raise ValueError if it is shorter than it claims."""
        first, second, sequence, timestamp, source = _HEADER.unpack_from(data)
        start = _HEADER.size + 4 * (first & 0x0F)
        if first & 0x10:  # a header extension
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        end = len(data) - (data[-1] if first & 0x20 else 0)
        if start > end:
            raise ValueError("an RTP packet that is shorter than its header says")
        return cls(second & 0x7F, source, sequence, timestamp, data[start:end], second > 0x7F)

    def __bytes__(self) -> bytes:
        second = self.marker << 7 | self.payload_type
        counters = (self.sequence & 0xFFFF, self.timestamp & 0xFFFFFFFF)
        return _HEADER.pack(0x80, second, *counters, self.source) + self.payload


def is_rtp(data: bytes) -> bool:
    """Tell RTP from the RTCP, STUN, DTLS and keep-alives that may share its port (RFC 7983, RFC 5761)."""
    return len(data) >= _HEADER.size and data[0] >> 6 == 2 and not 64 <= data[1] & 0x7F <= 95


def _step(wrapped: int, before: int, bits: int) -> int:
    half = 1 << bits - 1
    return (wrapped - before + half) % (2 * half) - half


class RtpClock:
    """Numbers one stream's audio packets from 0, across wraps and changes of source or codec."""

    def __init__(self) -> None:
        self._stream: tuple[int, int] | None = None  # its source and clock rate
        self._wrapped = (0, 0)  # the sequence number and timestamp of the newest audio packet
        self._count = -1  # that sequence number, unwrapped
        self._media_ms = -20.0  # that timestamp
        self._skips: list[int] = []  # the counts of recent packets that held no audio
        self._older_skips = 0

    def place(self, source: int, sequence: int, timestamp: int, clock_hz: int = RATE) -> tuple[int, float]:
        """Return an audio packet's number, and its time on the sender's clock in ms."""
        step, ticks = _step(sequence, self._wrapped[0], 16), _step(timestamp, self._wrapped[1], 32)
        if (source, clock_hz) != self._stream or step not in _SEQUENCE_STEPS or step < 0 < ticks:
            self._stream = (source, clock_hz)
            self._skips = self._skips[: bisect_left(self._skips, self._count)]
            step, ticks = 1, clock_hz // 50
        count, media_ms = self._count + step, self._media_ms + ticks * 1000 / clock_hz
        if step > 0:
            self._wrapped, self._count, self._media_ms = (sequence, timestamp), count, media_ms
        return count - self._older_skips - bisect_left(self._skips, count), media_ms

    def skip(self, source: int, sequence: int) -> None:
        """Leave a packet out of the numbering, so that a key press or comfort noise is not taken for loss."""
        count = self._count + _step(sequence, self._wrapped[0], 16)
        # Once later audio has been given its number, the hole has to stay.
        if self._stream and source == self._stream[0] and count > self._count and count not in self._skips:
            self._skips.insert(bisect_left(self._skips, count), count)
            if len(self._skips) > _REMEMBERED_SKIPS:
                self._older_skips += 1
                del self._skips[0]
