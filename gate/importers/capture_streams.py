"""One direction of a captured call: its packets, their codec, and why they may be unplayable."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise

from gate.protocols.sip.sdp import FIXED_TYPES, Format
from player.rtp import CODECS, KEYS, Datagram, Packet
from player.rtp_decoder import RtpDecoder

ENCRYPTED = (
    "its audio is encrypted (SRTP), so it cannot be played. Its timing can still be used: "
    "`playgate profile import` makes a network profile of it"
)
_FEWEST_PACKETS = 10
_PROBED_PACKETS = 200
_TAG_BYTES = (4, 8, 10, 16)  # what SRTP's cipher suites add to a payload


@dataclass(eq=False)
class Flow:
    """The RTP that one address and port sent to another, in the order of its arrival."""

    source: tuple[object, ...]
    destination: tuple[object, ...]
    arrivals: list[tuple[float, Datagram]] = field(default_factory=list)
    formats: dict[int, Format] = field(default_factory=dict)  # as far as SDP has named them

    @property
    def span_ms(self) -> tuple[float, float]:
        """When its first and last packets came."""
        return self.arrivals[0][0], self.arrivals[-1][0]

    @property
    def is_rtp(self) -> bool:
        """Whether it counts upwards as RTP does. One UDP datagram in four begins like RTP by chance."""
        steps = [(b.sequence - a.sequence) % 2**16 for (_, a), (_, b) in pairwise(self.arrivals)]
        return len(steps) >= _FEWEST_PACKETS - 1 and sum(0 < step < 10 for step in steps) > len(steps) / 4

    @cached_property
    def _names(self) -> dict[int, str]:
        return {number: self._codec(number) for number in {d.payload_type for _, d in self.arrivals}}

    @property
    def problem(self) -> str | None:
        """Why its audio cannot be played, if it cannot."""
        numbers = (datagram.payload_type for _, datagram in self.arrivals)
        audio = Counter(number for number in numbers if self._names[number] not in (KEYS, "cn"))
        common = (number for number, count in audio.most_common() if count > audio.total() / 10)
        return next(filter(None, (self._problem(number, self._names[number]) for number in common)), None)

    def packets(self) -> list[tuple[float, Packet]]:
        """Return each packet with its arrival. One that holds no audio that we can play has no payload."""
        return [
            (at_ms, Packet(d.source, d.sequence, d.timestamp, d.payload, name))
            if (name := self._names[d.payload_type]) in CODECS
            else (at_ms, Packet(d.source, d.sequence, d.timestamp, b""))
            for at_ms, d in self.arrivals
        ]

    def keys_ms(self) -> list[float]:
        """Return when each packet came that says that a key is down."""
        return [at_ms for at_ms, d in self.arrivals if self._names[d.payload_type] == KEYS]

    def _codec(self, number: int) -> str:
        if known := (FIXED_TYPES | self.formats).get(number):
            return known.name
        if all(len(d.payload) == 4 for _, d in self.arrivals if d.payload_type == number):
            return KEYS
        return "opus" if self._fits(number, "opus") else ""

    def _neighbours(self, number: int) -> list[tuple[bytes, int]]:
        """Payloads of that type, each with how far the sender's clock moved before its next packet."""
        pairs = (
            (a.payload, (b.timestamp - a.timestamp) % 2**32)
            for (_, a), (_, b) in pairwise(self.arrivals)
            if a.payload_type == b.payload_type == number and b.sequence == a.sequence + 1
        )
        return list(islice(pairs, _PROBED_PACKETS))

    def _fits(self, number: int, codec: str) -> bool:
        """Whether the payloads decode to the lengths that their timestamps claim. Encrypted ones do not."""
        (rate, clock_hz, _), decoder, fitting = CODECS[codec], RtpDecoder(), 0
        neighbours = self._neighbours(number)
        for payload, ticks in neighbours:
            try:
                fitting += len(decoder.decode(payload, codec)) * clock_hz == ticks * rate
            except ValueError:
                continue
        return fitting >= len(neighbours) / 2

    def _problem(self, number: int, codec: str) -> str | None:
        if codec in CODECS and self._fits(number, codec):
            return None
        if not codec:
            return (
                f"its RTP (payload type {number}) is encrypted, as WebRTC's always is, or in a codec that only "
                "the missing SDP names. `playgate profile import` can still make a network profile of it"
            )
        if codec not in CODECS:
            return f"its audio is in {codec.upper()}, and playgate plays only PCMU, PCMA, G.722 and Opus"
        ((spare_bytes, _),) = Counter(
            len(data) - ticks for data, ticks in self._neighbours(number)
        ).most_common(1)
        if codec == "opus" or spare_bytes in _TAG_BYTES:
            return ENCRYPTED
        return (
            "its packets are cut short. Capture whole ones, as `tcpdump -s 0` does"
            if spare_bytes < 0
            else None
        )
