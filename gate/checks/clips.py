"""Finds each reply's samples in the agent's audio, and maps a moment in them to when the caller heard it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from gate.model.heard import HeardCall, SampleReader
from gate.model.page import SETTLED_MS
from gate.sound import Clip, labelled
from player.chunks import Chunk, Played, Reply
from player.codecs import Samples

_BLOCK_SAMPLES = 1 << 16
_LEAD_IN_MS = 1000.0
_DECAY_MS, _TAIL_MS, _DRONE_TAIL_MS = 300.0, 1000.0, 6000.0
_IDLE_MS, _PROMPT_MS = 2000.0, 5000.0
_LONGEST_SUPPRESSED_MS = 10_000.0
_NO_PAUSE_MS = 150.0


class _Piece(NamedTuple):
    start: int  # in the clip
    length: int
    chunk: Chunk


class HeardReply:
    """The audio of one reply that reached the caller, as stretches of the agent's file."""

    def __init__(
        self, reply: Reply, played: list[Played], audio: SampleReader, packets: Sequence[Chunk]
    ) -> None:
        """`packets` are all that came by RTP, in the order of the file."""
        self.reply, self.played, self.audio = reply, played, audio
        self._per_ms, self._is_rtp = audio.rate / 1000, played[0].chunk.sequence is not None
        if self._is_rtp:
            # The packets that our own shaper dropped are in the file, and are no fault of the samples.
            offsets = [one.chunk.offset for one in played]
            start = bisect_left(packets, min(offsets), key=_offset)
            sent = packets[start : bisect_right(packets, max(offsets), key=_offset)]
            sent = sent or [one.chunk for one in played]
            lengths_ms = [chunk.duration_ms for chunk in sent]
        else:
            sent, lengths_ms = [one.chunk for one in played], [one.end_ms - one.start_ms for one in played]
        self._pieces: list[_Piece] = []
        at = 0
        for before, chunk, length_ms in zip([None, *sent], sent, lengths_ms, strict=False):
            at += round(_suppressed_ms(before, chunk) * self._per_ms)
            self._pieces.append(_Piece(at, round(length_ms * self._per_ms), chunk))
            at += self._pieces[-1].length
        self._starts = [piece.start for piece in self._pieces]
        if self._is_rtp:
            by_offset = {piece.chunk.offset: piece.start for piece in self._pieces}
            self._starts = [by_offset.get(one.chunk.offset, 0) for one in played]

    def blocks(self) -> Iterator[Samples]:
        """Yield its samples, with no playback gaps, and with the silence that the sender left out put back."""
        start = end = done = 0  # Pieces that follow one another in the file are read at once.
        for piece in self._pieces:
            if piece.chunk.offset != end or piece.start > done:
                yield from self._read(start, end)
                yield np.zeros(piece.start - done, np.int16)
                start = piece.chunk.offset
            end, done = piece.chunk.offset + piece.length, piece.start + piece.length
        yield from self._read(start, end)

    def _read(self, start: int, end: int) -> Iterator[Samples]:
        for at in range(start, min(end, self.audio.length), _BLOCK_SAMPLES):
            yield self.audio.read(at, min(_BLOCK_SAMPLES, end - at))

    def heard_ms(self, within_ms: float) -> float:
        """Return the time of the call at which a moment in its samples was heard."""
        index = max(0, bisect_right(self._starts, within_ms * self._per_ms) - 1)
        return self.played[index].start_ms + within_ms - self._starts[index] / self._per_ms

    @property
    def name(self) -> str:
        """What tells its speech from any other in the call, and stays the same in a replay."""
        offsets = [one.chunk.offset for one in self.played if one.chunk.speech] or [0]
        return f"{min(offsets)}-{max(offsets)}"

    def clip(self) -> Clip:
        """Return its samples with the labels that they were saved with, as if it were a whole recording."""
        voice: list[tuple[float, float]] = []
        unclear_ms = 0.0
        for start, _, chunk in self._pieces:
            for from_ms, to_ms in () if chunk.stand_in else chunk.speech:
                unclear_ms += (to_ms - from_ms) * (1 if chunk.unclear else -1)
                from_ms, to_ms = start / self._per_ms + from_ms, start / self._per_ms + to_ms
                voice.append((voice.pop()[0] if voice and from_ms - voice[-1][1] < 1 else from_ms, to_ms))
        breaks_ms = [
            start / self._per_ms
            for (_, _, before), (start, _, chunk) in pairwise(self._pieces)
            if before.sequence is not None and chunk.sequence != before.sequence + 1
        ]
        seams = [] if self._is_rtp else self._starts[1:]
        return Clip(
            self.audio.rate, self.blocks, seams, voice=voice, clear=unclear_ms <= 0, breaks_ms=breaks_ms
        )


def heard_replies(call: HeardCall) -> list[HeardReply]:
    """Return each reply of which the caller heard some speech, in order."""
    if call.audio is None:
        return []
    heard: dict[Reply, list[Played]] = {}
    lead_in: list[Played] = []  # quiet audio with no reply: the next one's first, soft sound may lie in it
    latest: list[Played] = []
    owner: Reply | None = None  # of `latest`, while audio with no reply still counts as its tail
    for played in call.played:
        # The caller hangs up on the last speech. Without the soft tail after it, the word would seem cut.
        tail = played.reply is not None and played.reply.last_heard_ms <= call.end_ms
        if played.start_ms >= call.end_ms and not tail:
            break
        if played.concealed or (played.chunk.sequence is not None and not played.chunk.payload):
            continue
        if played.reply is not None:
            latest = heard.setdefault(played.reply, lead_in)
            latest.append(played)
            lead_in, owner = [], played.reply
            continue
        # A word dies away after its reply is over. A drone is no voice, so it outlasts its reply by seconds.
        after_ms = played.start_ms - owner.last_heard_ms if owner and not owner.cancelled else inf
        if after_ms < (_DRONE_TAIL_MS if played.chunk.sound else _TAIL_MS):
            latest.append(played)
        else:
            owner = None
        if after_ms >= _DECAY_MS:
            lead_in = [entry for entry in lead_in if entry.end_ms > played.end_ms - _LEAD_IN_MS] + [played]
    received = call.received_audio() if call.media.rtp else ()
    packets = sorted((chunk for _, chunk in received if chunk.payload), key=_offset)
    return [
        HeardReply(reply, played, call.audio, packets)
        for reply, played in heard.items()
        if reply.first_heard_ms < call.end_ms or not call.media.has_caller  # A recording is judged whole.
    ]


def clips_of(call: HeardCall, heard: list[HeardReply]) -> Iterator[Clip]:
    """Yield each reply's clip, with what the call shows of it: whose it is, and whether it may end early."""
    interrupted = call.interrupted_replies
    # A reply that was called over in the middle of an underrun goes on in the next one.
    broken = {gap.reply for gap in call.gaps if gap.reply and gap.at_ms >= gap.reply.last_heard_ms}
    broken |= {one.reply for one, following in pairwise(heard) if _runs_on(call, one, following)}
    for before, one in zip([None, *heard], heard, strict=False):
        reply, clip = one.reply, one.clip()
        if call.settings.labels == "level" and not call.recorded:  # Level alone does not tell a voice.
            clip = labelled(replace(clip, voice=None))
        if not call.media.has_caller:
            yield clip
            continue
        cut = reply.cancelled or reply in interrupted or reply in broken or _was_hung_up_on(call, reply)
        turn = call.turn_of(reply, reply.first_heard_ms)
        yield replace(
            clip,
            whole_start=before is None or before.reply not in broken,
            whole_end=not cut and turn.outcome != "open",
            text="" if cut else reply.text,
            turn=turn.number,
            speaker=reply.speaker,
            is_prompt=before is not None and _is_prompt(reply, before.reply),
        )


def _was_hung_up_on(call: HeardCall, reply: Reply) -> bool:
    """Whether the call ended before the reply had been played out."""
    if not call.page:
        return reply.last_heard_ms > call.end_ms
    # A page's tap ends with the call, so what the page still had to play is not in it.
    did_not_wait = "heard" not in call.conditions and reply in call.turns[-1].answers
    return reply.last_heard_ms > call.end_ms - SETTLED_MS * (1 if did_not_wait else 0.5)


def _runs_on(call: HeardCall, one: HeardReply, following: HeardReply) -> bool:
    """Whether only an event parted two replies. A tool's end or an audio-done can fall inside a word."""
    first, second = one.reply, following.reply
    by_tool = first.done_ms == second.began_ms and first.id == second.id
    may_be_early = call.media.events_apart or (second.id is None and not first.cancelled)
    by_event = may_be_early and second.first_heard_ms - first.last_heard_ms < _NO_PAUSE_MS
    return (by_tool or by_event) and abs(one.played[-1].end_ms - following.played[0].start_ms) < 1


def _is_prompt(reply: Reply, before: Reply) -> bool:
    is_short = reply.last_heard_ms - reply.first_heard_ms < _PROMPT_MS
    return is_short and reply.first_heard_ms - before.last_heard_ms >= _IDLE_MS


def _suppressed_ms(before: Chunk | None, chunk: Chunk) -> float:
    """How much silence an RTP sender left out before a packet, as Opus's DTX does."""
    if before is None or before.sequence is None or before.media_ms is None or chunk.media_ms is None:
        return 0.0
    gap_ms = chunk.media_ms - before.media_ms - before.duration_ms
    return (
        min(gap_ms, _LONGEST_SUPPRESSED_MS) if gap_ms >= 10 and chunk.sequence == before.sequence + 1 else 0.0
    )


def _offset(chunk: Chunk) -> int:
    return chunk.offset
