"""Reads the RTP streams in a capture. Only headers are read, so encrypted streams work too."""

import struct
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from math import log
from statistics import fmean, median, median_low
from typing import NamedTuple

from netem.errors import ProfileError
from netem.importers.arrivals import numbered, read_arrivals
from netem.importers.capture import datagrams
from netem.importers.recording import Recording
from netem.importers.samples import unwrap
from netem.traces import OUTAGE, STALL_MS

_FEWEST_PACKETS = 10
_CLOCKS_HZ = (8000, 16000, 24000, 32000, 44100, 48000, 90000)
_VIDEO_HZ = 90000
# The fixed payload types of RFC 3551 whose clock runs at 8 kHz.
_NARROWBAND = (0, 3, 4, 5, 7, 8, 9, 12, 15, 18)
# Systems send with one of these, and each router takes one off.
_INITIAL_TTLS = (64, 128, 255)


class _Packet(NamedTuple):
    arrived_ms: float
    payload_type: int
    sequence: int
    timestamp: int
    ttl: int


def _streams(data: bytes) -> list[list[_Packet]]:
    streams: defaultdict[object, list[_Packet]] = defaultdict(list)
    for arrived_ms, flow, payload, ttl, _ in datagrams(data):
        if payload and payload[0] >> 6 == 1:  # a TURN channel's header comes first
            payload = payload[4:]
        # STUN and DTLS fail the test for version 2, and RTCP takes the types from 64 to 95.
        if len(payload) >= 12 and payload[0] >> 6 == 2 and not 64 <= payload[1] & 0x7F <= 95:
            sequence, timestamp, source = struct.unpack_from(">HII", payload, 2)
            streams[flow, source].append(_Packet(arrived_ms, payload[1] & 0x7F, sequence, timestamp, ttl))
    return [
        packets
        for packets in streams.values()
        if len(packets) >= _FEWEST_PACKETS
        and sum(0 < (b.sequence - a.sequence) % 2**16 < 10 for a, b in pairwise(packets)) > len(packets) / 4
    ]


def _clock_hz(packets: list[_Packet]) -> int | None:
    if packets[0].payload_type in _NARROWBAND:
        return 8000
    # Seconds apart, so that jitter matters little; and a median, so that jumps of the clock do not.
    rates_hz = [
        (b.timestamp - a.timestamp) % 2**32 * 1000 / (b.arrived_ms - a.arrived_ms)
        for a, b in zip(packets, packets[min(250, len(packets) // 2) :], strict=False)
        if b.arrived_ms > a.arrived_ms
    ]
    if not rates_hz or not (rate_hz := median(rates_hz)):
        return None
    return min(_CLOCKS_HZ, key=lambda clock_hz: abs(log(rate_hz / clock_hz)))


def _read_stream(packets: list[_Packet]) -> Recording | None:
    ((payload_type, _),) = Counter(packet.payload_type for packet in packets).most_common(1)
    clock_hz = _clock_hz([packet for packet in packets if packet.payload_type == payload_type])
    if clock_hz is None or clock_hz == _VIDEO_HZ:
        return None
    ticks = unwrap((packet.timestamp for packet in packets), 32)
    chunks = numbered(
        [
            (packet.sequence, packet.arrived_ms, tick * 1000 / clock_hz if timed else None)
            for packet, tick in zip(packets, ticks, strict=True)
            for timed in [packet.payload_type == payload_type]
        ]
    )
    return read_arrivals("rtp", "RTP packets", [chunks]) if chunks else None


def _roughness(recording: Recording) -> tuple[bool, float]:
    """Rank a stream: first by whether it stalls or loses packets, and then by how late it runs."""
    spans_ms, delays_ms = recording.trace["spans_ms"], recording.trace["delays_ms"]
    late_ms = [span_ms if ms == OUTAGE else ms for span_ms, ms in zip(spans_ms, delays_ms, strict=True)]
    peaks_ms: defaultdict[int, int] = defaultdict(int)  # the worst lateness in each second
    for end_ms, ms in zip(accumulate(spans_ms), late_ms, strict=True):
        peaks_ms[end_ms // 1000] = max(peaks_ms[end_ms // 1000], ms)
    clean_seconds = [0] * (sum(spans_ms) // 1000 - len(peaks_ms))
    # A sender's own clumps and jitter are much the same in every second. A stall stands out from them.
    unusual_ms = max(late_ms) - median_low([*peaks_ms.values(), *clean_seconds])
    lost_share = recording.figures["lost"] / recording.figures["received"]
    return unusual_ms >= STALL_MS or lost_share > 0, unusual_ms + fmean(late_ms, spans_ms) + 1000 * lost_share


def read_rtp(data: bytes, stream: int | None) -> Recording:
    """Read the network from one RTP stream of a capture: number `stream`, or else the one received."""
    found: list[Recording] = []
    routed: list[Recording] = []
    for packets in _streams(data):
        if recording := _read_stream(packets):
            found.append(recording)
            if packets[0].ttl not in _INITIAL_TTLS:
                routed.append(recording)
    if not found:
        raise ProfileError(
            f"the capture holds no RTP audio stream over UDP of {_FEWEST_PACKETS} packets or more. "
            "For a WebSocket call, save a HAR file from the browser."
        )
    if stream is not None:
        if not 1 <= stream <= len(found):
            raise ProfileError(f"there is no stream {stream}: the capture holds {len(found)}.")
        return found[stream - 1]
    # What the capturing machine sent has passed no router and met no stall.
    candidates = routed or found
    longest_ms = max(recording.figures["duration_ms"] for recording in candidates)
    choice = max((one for one in candidates if one.figures["duration_ms"] >= longest_ms / 2), key=_roughness)
    if len(found) > 1:
        listing = "".join(f"\n  {number}: {one.source}" for number, one in enumerate(found, 1))
        taken = next(number for number, one in enumerate(found, 1) if one is choice)
        choice.warnings.append(
            f"The capture holds {len(found)} streams. Number {taken} looks like the one that was received, "
            f"and was taken; --stream picks another.{listing}"
        )
    return choice
