"""WebRTC in the page: the audio that the browser made up, from its own statistics."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from gate.model.page import PagePlayback
from gate.model.records import Record, RtcStats
from player.gaps import CONCEALABLE_MS, PAUSE_QUIET_MS, Gap
from player.rtp import RATE


def _streams(records: list[Record]) -> list[list[RtcStats]]:
    streams: dict[int, list[RtcStats]] = {}
    for record in records:
        if isinstance(record, RtcStats):
            streams.setdefault(record.stream, []).append(record)
    return list(streams.values())


def totals(records: list[Record]) -> dict[str, float] | None:
    """Add up the last statistics of each stream."""
    summed: Counter[str] = Counter()
    for stream in _streams(records):
        summed.update(stream[-1].totals)
    return {name: round(value, 3) for name, value in summed.items()} or None


def concealed_gaps(records: list[Record], page: PagePlayback) -> Iterator[Gap]:
    """The runs of concealment that fell inside speech. A sender's silence is concealed too, and is no fault."""
    for stream in _streams(records):
        for at_ms, length_ms in _runs(stream):
            index = bisect_left(page.pieces, at_ms - PAUSE_QUIET_MS / 3, key=lambda piece: piece.end_ms)
            goes_on = bisect_left(page.pieces, at_ms + length_ms, key=lambda piece: piece.end_ms)
            if goes_on == len(page.pieces) or page.pieces[index].start_ms > at_ms:
                continue
            if page.pieces[goes_on].start_ms < at_ms + length_ms + PAUSE_QUIET_MS:
                breaks = length_ms > CONCEALABLE_MS + 0.5
                yield Gap(
                    "underrun" if breaks else "concealment", at_ms, length_ms, page.owners[index], length_ms
                )


def _runs(stream: list[RtcStats]) -> Iterator[tuple[float, float]]:
    """When each began, and its length. Runs that begin between two readings share what was concealed there."""
    runs: list[list[float]] = []
    for before, after in pairwise(stream):
        samples, events = (
            after.totals.get(name, 0) - before.totals.get(name, 0)
            for name in ("concealedSamples", "concealmentEvents")
        )
        length_ms, begun = samples * 1000 / RATE, min(round(events), 100)
        if begun > 0:
            runs += [[max(before.at_ms, after.at_ms - length_ms), length_ms / begun] for _ in range(begun)]
        elif runs and samples > 0:
            runs[-1][1] += length_ms
    return ((at_ms, length_ms) for at_ms, length_ms in runs)
