"""The saved call of a page, with the tap laid out as a player's schedule, so that the usual checks apply."""

from bisect import bisect_left, bisect_right
from math import inf

import numpy as np

from gate.call.page import PageCall
from gate.events import Audio
from gate.evidence.page import align
from gate.evidence.page.silences import digital_silences, find_holes, matchable, speech_pieces
from gate.evidence.saved_turns import finish, saved_endings
from gate.model.page import PER_MS, Deliveries, Delivery, PagePlayback, Piece
from gate.model.records import LineSpoken, Tapped
from gate.store.run import Run
from gate.store.wav import Wav
from player.chunks import Chunk, Played, Reply
from player.verbatim import Verbatim

# Sound this near to a reply's speech belongs to that reply.
_NEAR_MS = 300.0
_SILENT = 100.0  # -50 dBFS


def hear(run: Run) -> tuple[PageCall, PagePlayback]:
    """Run the page's call as it was saved, and put what the tap holds in the place of its player."""
    call, tap = _as_saved(run), run.tap
    tapped = [record for record in run.records if isinstance(record, Tapped)]
    page = PagePlayback(call.by_sound, _deliveries(run, call), tapped)
    if tap is not None:
        # After a kill, the timeline may know of more than the file holds.
        page.tapped = [r for r in tapped if r.audio.offset + r.audio.duration_ms * PER_MS < tap.length + 1]
        silences = digital_silences(tap)
        page.pieces = speech_pieces(page.tapped, silences)
        if run.audio and page.deliveries.all:
            _match(page, tap, run.audio)
        page.holes = find_holes(tap, silences, page.pieces, lambda a, b: _silent(run.audio, a, b))
        page.owners = _owners(page, call.page.played)
    for reply in call.replies.all:
        reply.first_heard_ms, reply.last_heard_ms = inf, -inf
    call.player = _schedule(page)
    return call, page


def _deliveries(run: Run, call: PageCall) -> Deliveries:
    owners = {id(chunk): reply for chunk, reply in call.page.fed}
    owners |= {id(late.event): reply for late, reply in call.dropped_after_clear}
    per_ms = run.audio.rate / 1000 if run.audio else 1.0
    chunks = [
        Delivery(event.offset / per_ms, event, owners.get(id(event)), record.at_ms)
        for record in run.received
        for event in record.events
        if type(event) is Audio
    ]
    return Deliveries(chunks, [clear.at_ms for clear, _ in call.clears])


def _as_saved(run: Run) -> PageCall:
    call = PageCall(run.settings, saved_endings(run))
    for record in run.records:
        if record.at_ms <= run.ended.at_ms:
            call.take(record)
    finish(call, run.ended.at_ms, run.records)
    spoken: set[int] = set()
    for record in run.records:
        if isinstance(record, LineSpoken) and 0 < record.line < len(call.turns) and record.line not in spoken:
            # The page starts a line a moment after the call releases it.
            spoken.add(record.line)
            turn = call.turns[record.line]
            late_ms = max(0.0, min(record.at_ms, turn.end_ms) - turn.start_ms)
            turn.start_ms += late_ms
            turn.voiced_from_ms += late_ms
            turn.voiced_to_ms += late_ms
            turn.spoken_ms += late_ms
    return call


def _match(page: PagePlayback, tap: Wav, received: Wav) -> None:
    pieces = [piece for piece in page.pieces if matchable(piece)]
    places = align.locate(
        align.low_band(tap),
        align.low_band(received),
        [(piece.start_ms, piece.end_ms) for piece in pieces],
        lambda at_ms: page.deliveries.due(at_ms + page.late_ms(at_ms)),
    )
    for piece, place_ms in zip(pieces, places, strict=True):
        piece.place_ms = place_ms


def _silent(audio: Wav | None, from_ms: float, to_ms: float) -> bool:
    if audio is None or from_ms < 0:
        return False
    trim_ms = min(1.0, (to_ms - from_ms) / 4)
    first, end = (round(at_ms * audio.rate / 1000) for at_ms in (from_ms + trim_ms, to_ms - trim_ms))
    samples = audio.read(first, end - first).astype(np.float32)
    return not len(samples) or float(np.sqrt(np.mean(samples**2))) < _SILENT


def _owners(page: PagePlayback, guesses: list[Played]) -> list[Reply | None]:
    """By the match; else by a match close by; else by what the call took it for at the time."""
    pieces = page.pieces
    owners = [
        None if p.place_ms is None else page.deliveries.at(p.place_ms + (p.end_ms - p.start_ms) / 2).reply
        for p in pieces
    ]
    matched = [index for index, owner in enumerate(owners) if owner]
    for index, piece in enumerate(pieces):
        if owners[index]:
            continue
        at = bisect_left(matched, index)
        near = [
            (max(pieces[other].start_ms - piece.end_ms, piece.start_ms - pieces[other].end_ms), other)
            for other in matched[max(0, at - 1) : at + 1]
        ]
        if near and min(near)[0] <= _NEAR_MS:
            owners[index] = owners[min(near)[1]]
        elif (guess := bisect_right(guesses, piece.start_ms + 0.01, key=lambda p: p.end_ms)) < len(guesses):
            owners[index] = guesses[guess].reply
    return owners


def _territories(page: PagePlayback) -> list[tuple[float, Reply | None]]:
    """From when on the tap is whose."""
    marks: list[tuple[float, Reply | None]] = [(-inf, None)]
    end_ms = 0.0
    for piece, owner in zip(page.pieces, page.owners, strict=True):
        if owner is not marks[-1][1]:
            hole = page.hole_at(end_ms)
            marks.append((min(end_ms + _NEAR_MS, piece.start_ms, hole.start_ms if hole else inf), None))
            marks.append((piece.start_ms, owner))
        end_ms = piece.end_ms
    return [*marks, (end_ms + _NEAR_MS, None)]


def _schedule(page: PagePlayback) -> Verbatim:
    """The tap less its holes, cut where it changes hands. Each chunk's offset is in the tap."""
    player, marks, pieces, holes = Verbatim(), _territories(page), page.pieces, page.holes
    edges_ms = [at_ms for at_ms, _ in marks[1:]] + [
        at for hole in holes for at in (hole.start_ms, hole.end_ms)
    ]
    cuts = sorted({round(at_ms * PER_MS) for at_ms in edges_ms})
    for audio in (record.audio for record in page.tapped):
        first, last = audio.offset, audio.offset + round(audio.duration_ms * PER_MS)
        inside = cuts[bisect_right(cuts, first) : bisect_left(cuts, last)]
        for start, end in zip([first, *inside], [*inside, last], strict=True):
            start_ms, end_ms = start / PER_MS, end / PER_MS
            middle_ms = (start_ms + end_ms) / 2
            index = bisect_right(holes, middle_ms, key=lambda hole: hole.start_ms)
            if index and middle_ms < holes[index - 1].end_ms:
                continue
            low, high = (
                bisect_right(pieces, start_ms + 0.02, key=_end),
                bisect_left(pieces, end_ms - 0.02, key=_start),
            )
            speech = tuple(
                (max(p.start_ms, start_ms) - start_ms, min(p.end_ms, end_ms) - start_ms)
                for p in pieces[low:high]
            )
            owner = marks[bisect_right(marks, middle_ms, key=lambda mark: mark[0]) - 1][1]
            player.feed(start_ms, Chunk(end_ms - start_ms, speech, start), owner)
            nearest = pieces[min(low, len(pieces) - 1)] if pieces else None
            if nearest and nearest.place_ms is not None:
                place_ms = max(start_ms, nearest.start_ms) - nearest.lag_ms
                player.played[-1].arrived_ms = min(start_ms, page.deliveries.at(place_ms + 1).at_ms)
    return player


def _start(piece: Piece) -> float:
    return piece.start_ms


def _end(piece: Piece) -> float:
    return piece.end_ms
