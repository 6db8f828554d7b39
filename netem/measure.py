"""Measures what a profile really does, by sending traffic through it."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from math import ceil

from netem.link import Direction
from netem.profile import Profile

SPACING_MS = 40.0
# About 540 kbit/s at that spacing, which is as much as voice agents commonly send.
MESSAGE_BYTES = 2700
# A wait between two arrivals counts as a gap from this length on.
GAP_MS = 200.0
_CALL_MS = 120_000.0
_CALLS = 10
_LONGEST_MS = 4 * 3_600_000.0
# Stalls are rare, and cheap to draw without traffic, so they get more calls.
_CALLS_FOR_STALLS = 200
_DATAGRAM_SPACING_MS = 20.0
_DATAGRAM_BYTES = 120


@dataclass(frozen=True)
class StreamFigures:
    """Holds what a profile did to an ordered stream in one direction."""

    message_bytes: int  # less than MESSAGE_BYTES where the link could not carry that
    delay_ms: dict[str, float]  # min, mean, p50, p95, p99 and max, one way, with every hold included
    gaps_per_minute: float  # from any cause: stalls, slots, resending
    stalls_per_minute: float
    mean_stall_ms: float | None
    rate_bps: float | None


@dataclass(frozen=True)
class DatagramFigures:
    """Holds the loss that a profile caused to datagrams in one direction."""

    loss_rate: float
    mean_loss_burst: float | None  # packets


def _calls(profile: Profile, count: int) -> tuple[range, float]:
    """The seeds and the length of the calls. A trace is measured over whole laps, so that none is missed."""
    lap_ms = max((trace.length_ms for part in profile._parts for trace in part.traces.values()), default=0)
    if lap_ms:
        return range(1), min(_LONGEST_MS, lap_ms * ceil(_CALLS * _CALL_MS / lap_ms))
    return range(count), _CALL_MS


def measure_stream(profile: Profile, direction: Direction) -> StreamFigures:
    """Measure delay, stalls and rate by sending a voice agent's traffic on a virtual clock."""
    rate_bps = profile.rate_bps(direction)
    size_bytes = MESSAGE_BYTES
    if rate_bps is not None:
        room_bytes = rate_bps * SPACING_MS / 8000
        # Near the link's limit the figures would only tell how long the test ran.
        if size_bytes > 0.8 * room_bytes:
            size_bytes = max(1, int(room_bytes / 2))
    seeds, call_ms = _calls(profile, _CALLS)
    sent_ms = [index * SPACING_MS for index in range(int(call_ms / SPACING_MS))]
    delays_ms: list[float] = []
    gaps = 0
    for seed in seeds:
        send = profile.stream(direction, seed).send
        arrivals_ms = [send(now_ms, size_bytes) for now_ms in sent_ms]
        delays_ms += map(float.__sub__, arrivals_ms, sent_ms)
        gaps += sum(later - earlier >= GAP_MS for earlier, later in pairwise(arrivals_ms))
    delays_ms.sort()
    summary = {"min": delays_ms[0], "mean": sum(delays_ms) / len(delays_ms)}
    summary |= {f"p{rank}": delays_ms[len(delays_ms) * rank // 100] for rank in (50, 95, 99)}
    summary["max"] = delays_ms[-1]

    stall_seeds, _ = _calls(profile, _CALLS_FOR_STALLS)
    stalls_ms = [
        end - start for seed in stall_seeds for start, end in profile.stalls(direction, seed, call_ms)
    ]
    return StreamFigures(
        message_bytes=size_bytes,
        delay_ms={name: round(value, 1) for name, value in summary.items()},
        gaps_per_minute=round(gaps * 60_000 / (len(seeds) * call_ms), 2),
        stalls_per_minute=round(len(stalls_ms) * 60_000 / (len(stall_seeds) * call_ms), 2),
        mean_stall_ms=round(sum(stalls_ms) / len(stalls_ms), 1) if stalls_ms else None,
        rate_bps=rate_bps and round(rate_bps),
    )


def measure_datagrams(profile: Profile, direction: Direction) -> DatagramFigures:
    """Measure loss by sending small packets on a virtual clock."""
    seeds, call_ms = _calls(profile, _CALLS)
    count = int(call_ms / _DATAGRAM_SPACING_MS)
    bursts: list[int] = []
    for seed in seeds:
        send = profile.datagrams(direction, seed).send
        fates = (not send(index * _DATAGRAM_SPACING_MS, _DATAGRAM_BYTES) for index in range(count))
        bursts += (sum(run) for lost, run in groupby(fates) if lost)
    return DatagramFigures(
        loss_rate=round(sum(bursts) / (count * len(seeds)), 5),
        mean_loss_burst=round(sum(bursts) / len(bursts), 2) if bursts else None,
    )
