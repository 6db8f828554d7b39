"""The faults that only a page can have: sounds on top of each other, audio left unplayed, a stale build."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from gate.call.engine import Call
from gate.evidence.page.build import Heard
from gate.evidence.page.silences import bridged
from gate.model.findings import Fault
from gate.model.page import speech_ms
from gate.model.records import PageStamp, Sounded
from gate.model.wording import clock, counted, reply_to, span
from gate.store.folder import Run
from player.chunks import Reply
from player.gaps import CONCEALABLE_MS

# Up to this much is a crossfade, or the uncertainty of when "now" was on the audio thread.
CROSSFADE_MS = 12.0
# Separate contexts, elements and tracks are placed by time stamps, and known only block by block.
APART_MS = 120.0
_ONE_FINDING_MS = 1000.0
_WORD_MS = 300.0


def page_faults(run: Run, heard: Heard) -> list[Fault]:
    overlaps = list(_overlaps(heard.call, [record for record in run.records if isinstance(record, Sounded)]))
    piled = {fault.line for fault in overlaps}
    missing = [fault for fault in (*_unplayed(heard), *_skips(heard)) if fault.line not in piled]
    return [*_stale(run), *overlaps, *missing]


def _stale(run: Run) -> Iterator[Fault]:
    for stamp in run.records:
        if isinstance(stamp, PageStamp) and stamp.stale and run.settings.page:
            shown = (
                f"is build {stamp.build!r}" if stamp.build else "showed no build stamp (see `client.stamp`)"
            )
            message = f"the page {shown}, and {run.settings.page.expected_build!r} was expected"
            yield Fault("stale_build", 0.0, 0.0, 0, message, blame="client")


def _overlaps(call: Call, sounds: list[Sounded]) -> Iterator[Fault]:
    """One finding for each pile-up, which counts the chunks that began on top of another."""
    groups: list[list[tuple[float, float]]] = []
    for start_ms, end_ms in sorted([*_buffers_over_buffers(sounds), *_sources_over_sources(sounds)]):
        if start_ms >= call.end_ms:
            break
        if not groups or start_ms > max(end for _, end in groups[-1]) + _ONE_FINDING_MS:
            groups.append([])
        groups[-1].append((start_ms, end_ms))
    for group in groups:
        start_ms, end_ms = group[0][0], max(end for _, end in group)
        line = call.turn_of(None, start_ms).number
        message = (
            f"the page played {counted(len(group), 'chunk')} on top of others from {clock(start_ms)}, in "
            f"{reply_to(line)}. Start each chunk where the last one ends on the audio clock"
        )
        yield Fault("overlap", start_ms, end_ms - start_ms, line, message, blame="client", chunks=len(group))


def _buffers_over_buffers(sounds: list[Sounded]) -> Iterator[tuple[float, float]]:
    until_ms: dict[int, float] = defaultdict(lambda: -inf)
    for sound in sorted((sound for sound in sounds if sound.buffer), key=lambda sound: sound.at_ms):
        end_ms = sound.at_ms + sound.duration_ms
        if min(end_ms, until_ms[sound.source]) - sound.at_ms > CROSSFADE_MS:
            yield sound.at_ms, min(end_ms, until_ms[sound.source])
        until_ms[sound.source] = max(until_ms[sound.source], end_ms)


def _sources_over_sources(sounds: list[Sounded]) -> Iterator[tuple[float, float]]:
    sounding: list[Sounded] = []
    for sound in sorted((sound for sound in sounds if not sound.buffer), key=lambda sound: sound.at_ms):
        sounding = [other for other in sounding if other.at_ms + other.duration_ms > sound.at_ms]
        others_ms = max((o.at_ms + o.duration_ms for o in sounding if o.source != sound.source), default=-inf)
        if (end_ms := min(others_ms, sound.at_ms + sound.duration_ms)) - sound.at_ms > APART_MS:
            yield sound.at_ms, end_ms
        sounding.append(sound)


def _unplayed(heard: Heard) -> Iterator[Fault]:
    """Replies that reached the page whole, and of which it played little or nothing, or not the end."""
    call, deliveries = heard.call, heard.deliveries
    if "heard" not in call.conditions:
        return  # the caller did not wait for it
    interrupted = {reply for turn in call.turns if not turn.backchannel_of for reply in turn.cut_into}
    sent: dict[Reply | None, float] = defaultdict(float)
    ends_ms: dict[Reply | None, float] = {}
    for one in deliveries.all:
        sent[one.reply] += speech_ms(one.chunk)
        ends_ms[one.reply] = one.place_ms + one.chunk.duration_ms
    played: dict[Reply | None, float] = defaultdict(float)
    for piece, owner in zip(heard.pieces, heard.owners, strict=True):
        played[owner] += piece.end_ms - piece.start_ms
    last = dict(zip(heard.owners, heard.pieces, strict=True))
    for reply, sent_ms in sent.items():
        if reply is None or sent_ms < _WORD_MS or reply.cancelled or reply in interrupted:
            continue
        turn = call.turn_of(reply, reply.first_speech_ms)
        # A call that was broken off, or closed under the page, left it no chance to finish.
        if turn.outcome not in ("completed", "timeout") or (call.closed and turn is call.turns[-1]):
            continue
        subject = reply_to(turn.number)
        if reply not in last:
            message = (
                f"the page played nothing of {subject}, which reached it at {clock(reply.first_speech_ms)}"
            )
            yield Fault(
                "unanswered", reply.first_speech_ms, sent_ms, turn.number, message, reply, blame="client"
            )
            continue
        piece, left_ms = last[reply], sent_ms - played[reply]
        if piece.place_ms is not None and left_ms < sent_ms / 2:
            left_ms = deliveries.speech_between(piece.end_ms - piece.lag_ms, ends_ms[reply])
        elif left_ms < sent_ms / 2:
            continue
        if left_ms >= _WORD_MS:
            message = (
                f"the page left {span(left_ms)} of speech in {subject} unplayed, at {clock(piece.end_ms)}"
            )
            yield Fault("incomplete", piece.end_ms, left_ms, turn.number, message, reply, blame="client")


def _skips(heard: Heard) -> Iterator[Fault]:
    """Speech inside a reply that the page jumped over."""
    deliveries = heard.deliveries
    for before, after, unmatched_ms in bridged(heard.pieces):
        from_ms, to_ms = before.end_ms - before.lag_ms, after.start_ms - after.lag_ms
        reply = deliveries.at(from_ms - 1).reply
        if before.lag_ms - after.lag_ms <= CONCEALABLE_MS or reply is not deliveries.at(to_ms + 1).reply:
            continue
        lost_ms = min(deliveries.speech_between(from_ms, to_ms) - unmatched_ms, before.lag_ms - after.lag_ms)
        if lost_ms > CONCEALABLE_MS and reply and not reply.cancelled:
            line = heard.call.turn_of(reply, before.end_ms).number
            message = (
                f"the page skipped {span(lost_ms)} of speech at {clock(before.end_ms)}, in {reply_to(line)}"
            )
            yield Fault("dropout", before.end_ms, lost_ms, line, message, reply, blame="client")
