"""Cuts one side of a recording into the chunks that a timeline holds, each labelled and given to its reply."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from gate.events import Audio
from gate.importers.turn_taking import FoundReply
from gate.importers.voices import Side
from gate.model.stretches import Stretch, joined, touching

# A reply takes this much of the quiet on each side, so that the sound checks hear how it starts and ends.
_MARGIN_MS = 500
# A steady sound soon counts as background. This much of one that follows the voice is heard as part of the reply.
_DRONE_MS = 5000
_LONGEST_MS = 20_000  # so that a chunk fits in memory


def labelled_chunks(
    side: Side, replies: Sequence[FoundReply], length: int, rate: int
) -> Iterator[tuple[float, Audio]]:
    """Yield each chunk with its start. Together they cover all `length` samples."""
    end_ms = length * 1000 / rate
    voice, sound = side.voice, joined(side.sound, _MARGIN_MS)
    unclear = [Stretch(span.start_ms, span.end_ms) for span in side.spans if not span.clear]
    unclear = joined(unclear, _MARGIN_MS)
    extents = list(_extents(replies, sound, end_ms))
    edges_ms = {0.0, end_ms, *(at_ms for stretch in (*extents, *sound, *unclear) for at_ms in stretch)}
    edges_ms |= {
        extent.start_ms - _MARGIN_MS
        for extent in extents
        if not touching(extents, extent.start_ms - _MARGIN_MS, extent.start_ms)
    }
    edges = sorted({min(length, max(0, round(at_ms * rate / 1000))) for at_ms in edges_ms})
    longest = _LONGEST_MS * rate // 1000
    starts = [start for first, last in pairwise(edges) for start in range(first, last, longest)]
    for first, last in pairwise([*starts, length]):
        from_ms, to_ms = first * 1000 / rate, last * 1000 / rate
        middle_ms = (from_ms + to_ms) / 2
        index = bisect_right(extents, middle_ms, key=lambda extent: extent.start_ms) - 1
        in_reply = index >= 0 and middle_ms < extents[index].end_ms
        spoken = touching(voice, from_ms + 0.5, to_ms - 0.5)
        speech = tuple(
            (round(max(start_ms, from_ms) - from_ms, 3), round(min(until_ms, to_ms) - from_ms, 3))
            for start_ms, until_ms in spoken
        )
        audio = Audio(
            to_ms - from_ms,
            speech,
            first,
            reply=str(index + 1) if in_reply else None,
            sound=bool(touching(sound, middle_ms, middle_ms)),
            stand_in=side.stand_in and bool(speech),
            unclear=bool(touching(unclear, middle_ms, middle_ms)),
        )
        yield from_ms, audio


def _extents(replies: Sequence[FoundReply], sound: Sequence[Stretch], end_ms: float) -> Iterator[Stretch]:
    """Yield each reply's share of the audio. Static that runs on from its voice is part of it, and is judged."""
    starts_ms = [reply.voice.start_ms for reply in replies]
    for reply, next_ms in zip(replies, [*starts_ms[1:], None], strict=False):
        until_ms = reply.voice.end_ms
        for each in touching(sound, until_ms, until_ms + _MARGIN_MS):
            until_ms = max(each.end_ms, each.start_ms + _DRONE_MS)
        limit_ms = (
            end_ms if next_ms is None else next_ms - min(_MARGIN_MS, (next_ms - reply.voice.end_ms) / 2)
        )
        yield Stretch(reply.voice.start_ms, min(until_ms + _MARGIN_MS, limit_ms))
