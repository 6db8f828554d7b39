"""Finds the network in the arrival times of a paced stream, whose sending times are unknown.

A chunk's lag is its arrival time minus its place in the stream. A stall raises the lag, and then the backlog
arrives at once and the lag falls again. A sender that pauses or is slow raises it for good, and one that runs
ahead lowers it for good. So only a rise that falls again is the network's. It is measured from a floor: the
higher of the lowest lag before the chunk and the lowest lag after it. That also removes clock drift.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from netem.errors import ProfileError
from netem.importers.recording import Recording
from netem.importers.samples import Sample, trace_and_loss, unwrap
from netem.traces import STALL_MS

# A sender that gains this much on real time, mostly in bursts, leaves gaps of its own making.
_FAR_AHEAD_MS = 1000.0
# A backlog that is not half gone after this many times the stall's length was no backlog.
_CATCH_UP = 4


class Chunk(NamedTuple):
    """Holds the timing of one received piece of audio."""

    arrived_ms: float
    media_ms: float  # its place in the stream, from any origin
    duration_ms: float
    lost_after: int = 0

    @property
    def lag_ms(self) -> float:
        """Return how long after its place in the stream the chunk arrived."""
        return self.arrived_ms - self.media_ms


def end_to_end(pieces: Sequence[tuple[float, float]]) -> list[Chunk]:
    """Make chunks from arrivals and durations, for a stream in which each follows the last."""
    places_ms = accumulate((duration_ms for _, duration_ms in pieces), initial=0.0)
    return [Chunk(at_ms, place_ms, ms) for (at_ms, ms), place_ms in zip(pieces, places_ms, strict=False)]


def numbered(packets: Sequence[tuple[int, float, float | None]]) -> list[Chunk]:
    """Make chunks from RTP's sequence numbers, arrivals and media times, given in order of arrival.

    A packet with no media time, such as a key press, uses up a number and tells nothing of the timing.
    """
    first: dict[int, tuple[float, float | None]] = {}
    for number, (_, at_ms, media_ms) in zip(unwrap((p[0] for p in packets), 16), packets, strict=True):
        first.setdefault(number, (at_ms, media_ms))
    timed = [
        (number - rank, at_ms, media_ms)  # the first field counts the packets lost so far
        for rank, (number, (at_ms, media_ms)) in enumerate(sorted(first.items()))
        if media_ms is not None
    ]
    steps_ms = [later[2] - earlier[2] for earlier, later in pairwise(timed) if later[2] > earlier[2]]
    if not steps_ms:
        return []
    packet_ms = median(steps_ms)
    chunks = []
    for (lost_before, at_ms, media_ms), following in zip(timed, [*timed[1:], timed[-1]], strict=True):
        lost = following[0] - lost_before
        # Numbers that jump further than the clock did were renumbered, not lost.
        plausible = lost * packet_ms <= 2 * (following[2] - media_ms)
        chunks.append(Chunk(at_ms, media_ms, packet_ms, lost if plausible else 0))
    return chunks


def _in_burst(earlier: Chunk, later: Chunk) -> bool:
    return later.arrived_ms - earlier.arrived_ms < earlier.duration_ms / 2


def _paced(chunks: Sequence[Chunk]) -> bool:
    return sum(_in_burst(*pair) for pair in pairwise(chunks)) < len(chunks) / 2


def _final_burst(chunks: Sequence[Chunk]) -> int | None:
    """Where a backlog begins that the stream ends in, before it could show that it catches up."""
    index = len(chunks) - 1
    while index and _in_burst(chunks[index - 1], chunks[index]):
        index -= 1
    return index if 0 < index < len(chunks) - 1 and _paced(chunks[:index]) else None


def _between_pauses(chunks: Sequence[Chunk]) -> Iterator[Sequence[Chunk]]:
    """Cut the stream wherever the sender paused."""
    start, final_burst = 0, _final_burst(chunks)
    for index in range(1, len(chunks)):
        jump_ms = chunks[index].lag_ms - chunks[index - 1].lag_ms
        if jump_ms < STALL_MS or index == final_burst:
            continue
        deadline_ms = chunks[index].arrived_ms + _CATCH_UP * jump_ms
        goal_ms = chunks[index].lag_ms - jump_ms / 2
        ahead = index
        while ahead < len(chunks) and chunks[ahead].arrived_ms <= deadline_ms:
            if chunks[ahead].lag_ms <= goal_ms:
                break
            ahead += 1
        else:
            yield chunks[start:index]
            start = index
    yield chunks[start:]


def _samples(chunks: Sequence[Chunk]) -> Iterator[Sample]:
    lags_ms = [chunk.lag_ms for chunk in chunks]
    if lags_ms[0] - min(lags_ms) > _FAR_AHEAD_MS and not _paced(chunks):
        return
    final_burst = _final_burst(chunks)
    end_ms = lags_ms[final_burst - 1] if final_burst else lags_ms[-1]
    after_ms = list(accumulate(reversed(lags_ms), min, initial=end_ms))[:0:-1]
    floors_ms = list(map(max, accumulate(lags_ms, min), after_ms))
    for index, chunk in enumerate(chunks):
        # Where the floor falls, the sender ran ahead, and the chunk took less of its time than it lasts.
        gain_ms = floors_ms[index] - floors_ms[min(index + 1, len(chunks) - 1)]
        span_ms = max(0.0, chunk.duration_ms - max(0.0, gain_ms))
        lost_ms = chunk.lost_after * chunk.duration_ms
        yield Sample(span_ms, lags_ms[index] - floors_ms[index], chunk.lost_after, lost_ms)


def read_arrivals(kind: str, what: str, replies: Sequence[Sequence[Chunk]]) -> Recording:
    """Read the network from the times within `replies`, laid end to end. `what` names the chunks."""
    replies = [reply for reply in replies if reply]
    chunks = [chunk for reply in replies for chunk in reply]
    if len(chunks) < 2:
        raise ProfileError(f"it holds too few {what} to show anything of the network.")
    stretches = [stretch for reply in replies for stretch in _between_pauses(reply)]
    samples = [sample for stretch in stretches for sample in _samples(stretch)]
    trace, loss = trace_and_loss(samples or [Sample(1, 0)], bursts=True)
    lost = sum(chunk.lost_after for chunk in chunks)
    gaps_ms = [b - a for reply in replies for a, b in pairwise(sorted(c.arrived_ms for c in reply))] or [0.0]
    chunk_ms = median(chunk.duration_ms for chunk in chunks)
    observed_ms = sum(trace["spans_ms"])
    recording = Recording(
        kind,
        source=f"{len(chunks)} {what} of about {chunk_ms:.0f} ms over {observed_ms / 1000:.1f} s, "
        f"with {lost} lost and arrival gaps of {min(gaps_ms):.1f} to {max(gaps_ms):.1f} ms.",
        chosen="Arrivals show neither the base delay nor the uplink, so both are left clean. "
        "Add a distance with '+'.",
        figures={
            "duration_ms": observed_ms,
            "received": len(chunks),
            "lost": lost,
            "chunk_ms": round(chunk_ms, 1),
            "shortest_gap_ms": round(min(gaps_ms), 1),
            "longest_gap_ms": round(max(gaps_ms), 1),
        },
        trace=trace,
        down=loss,
    )
    if observed_ms < 0.6 * sum(chunk.duration_ms for chunk in chunks):
        recording.warnings.append(
            "The agent sent far ahead of real time, so the recording shows little of the network. "
            "A few minutes of `ping -D -i 0.02` from the same place show more."
        )
    if pauses := len(stretches) - len(replies):
        recording.source += (
            f" Gaps with no backlog behind them were left out as the sender's pauses: {pauses}."
        )
    recording.warn_if_short_or_coarse(chunk_ms)
    return recording
