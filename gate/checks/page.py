"""The faults that only a page can have: sounds on top of each other, audio left unplayed, a stale build."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from gate.checks.overlaps import of_chunks
from gate.model.findings import Cause, Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.page import PagePlayback, bridged, speech_ms
from gate.model.records import PageStamp, Sounded
from player.chunks import Reply
from player.gaps import CONCEALABLE_MS

# Up to this much is a crossfade, or the uncertainty of when "now" was on the audio thread.
CROSSFADE_MS = 12.0
# Separate contexts, elements and tracks are placed by time stamps, and known only block by block.
APART_MS = 120.0
_ONE_FINDING_MS = 1000.0
_WORD_MS = 300.0

WRONG_BUILD = Cause(
    "stale_build",
    "wrong_page_build",
    "the page {shown}, and {expected!r} was expected",
    "A cache, a service worker or an unfinished deployment still serves another page. Clear it, and call again.",
    blame="client",
)
PILED_UP = Cause(
    "overlap",
    "page_piled_up",
    "the page played {chunks_in_words} on top of others from {at}, in {reply}",
    "The page starts each chunk as it arrives. Start each where the last one ends on the audio clock.",
    blame="client",
)
NOT_PLAYED = Cause(
    "unanswered",
    "page_silent",
    "the page played nothing of {reply}, which reached it at {at}",
    "Its audio context is probably suspended, or its player threw an error. See the page's errors in the report.",
    blame="client",
)
END_NOT_PLAYED = Cause(
    "incomplete",
    "page_stopped",
    "the page left {duration} of speech in {reply} unplayed, at {at}",
    "The page probably stops when the reply's last message arrives. Let its queue play out first.",
    blame="client",
)
SKIPPED = Cause(
    "dropout",
    "page_skipped",
    "the page skipped {duration} of speech at {at}, in {reply}",
    "Its buffer probably overflows when audio comes faster than real time. Let the buffer grow.",
    blame="client",
)
CONCEALED = Cause(
    "underrun",
    "browser_concealed",
    "the voice broke off for {duration} at {at}, in {reply}: its packets were lost or late, and the browser made "
    "up for them",
    "The agent's media server probably stalled, or the real path to it lost packets. Check its load at that time.",
    blame="agent",
)


def check(call: HeardCall) -> Iterator[Found]:
    """Find the faults of the page that played the call, if one did."""
    if (page := call.page) is None:
        return
    for gap in page.concealed:
        if gap.kind == "underrun":
            yield CONCEALED.at(
                gap.at_ms, gap.duration_ms, call.turn_of(gap.reply, gap.at_ms).number, gap.reply
            )
    for stamp in call.records:
        if isinstance(stamp, PageStamp) and stamp.stale and call.settings.page:
            shown = (
                f"is build {stamp.build!r}" if stamp.build else "showed no build stamp (see `client.stamp`)"
            )
            yield WRONG_BUILD.at(0.0, 0.0, 0, shown=shown, expected=call.settings.page.expected_build)
    if page.pieces:
        overlaps = list(_overlaps(call, [record for record in call.records if isinstance(record, Sounded)]))
        piled = {fault.line for fault in overlaps}
        yield from overlaps
        found_ms = sum(piece.end_ms - piece.start_ms for piece in page.pieces if piece.place_ms is not None)
        if page.deliveries.all and found_ms < page.heard_ms / 2 and not overlaps:
            yield Unchecked(
                "what the page skipped or held back",
                f"only {found_ms / page.heard_ms:.0%} of what it played was found in what it received, so sound "
                "alone decided the rest. Check that `agent.rate` is the rate that the page plays at",
            )
        yield from (
            fault for fault in (*_unplayed(call, page), *_skips(call, page)) if fault.line not in piled
        )


def _overlaps(call: HeardCall, sounds: list[Sounded]) -> Iterator[Fault]:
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
        yield of_chunks(
            PILED_UP.at(start_ms, end_ms - start_ms, call.turn_of(None, start_ms).number), len(group)
        )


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


def _unplayed(call: HeardCall, page: PagePlayback) -> Iterator[Fault]:
    """Replies that reached the page whole, and of which it played little or nothing, or not the end."""
    deliveries = page.deliveries
    if "heard" not in call.conditions:
        return  # the caller did not wait for it
    interrupted = call.interrupted_replies
    sent: dict[Reply | None, float] = defaultdict(float)
    ends_ms: dict[Reply | None, float] = {}
    for one in deliveries.all:
        sent[one.reply] += speech_ms(one.chunk)
        ends_ms[one.reply] = one.place_ms + one.chunk.duration_ms
    played: dict[Reply | None, float] = defaultdict(float)
    for piece, owner in zip(page.pieces, page.owners, strict=True):
        played[owner] += piece.end_ms - piece.start_ms
    last = dict(zip(page.owners, page.pieces, strict=True))
    for reply, sent_ms in sent.items():
        if reply is None or sent_ms < _WORD_MS or reply.cancelled or reply in interrupted:
            continue
        turn = call.turn_of(reply, reply.first_speech_ms)
        # A call that was broken off, or closed under the page, left it no chance to finish.
        if turn.outcome not in ("completed", "timeout") or (call.closed and turn is call.turns[-1]):
            continue
        if reply not in last:
            yield NOT_PLAYED.at(reply.first_speech_ms, sent_ms, turn.number, reply)
            continue
        piece, left_ms = last[reply], sent_ms - played[reply]
        if piece.place_ms is not None and left_ms < sent_ms / 2:
            left_ms = deliveries.speech_between(piece.end_ms - piece.lag_ms, ends_ms[reply])
        elif left_ms < sent_ms / 2:
            continue
        if left_ms >= _WORD_MS:
            yield END_NOT_PLAYED.at(piece.end_ms, left_ms, turn.number, reply)


def _skips(call: HeardCall, page: PagePlayback) -> Iterator[Fault]:
    """Speech inside a reply that the page jumped over."""
    deliveries = page.deliveries
    for before, after, unmatched_ms in bridged(page.pieces):
        from_ms, to_ms = before.end_ms - before.lag_ms, after.start_ms - after.lag_ms
        reply = deliveries.at(from_ms - 1).reply
        if before.lag_ms - after.lag_ms <= CONCEALABLE_MS or reply is not deliveries.at(to_ms + 1).reply:
            continue
        lost_ms = min(deliveries.speech_between(from_ms, to_ms) - unmatched_ms, before.lag_ms - after.lag_ms)
        if lost_ms > CONCEALABLE_MS and reply and not reply.cancelled:
            yield SKIPPED.at(before.end_ms, lost_ms, call.turn_of(reply, before.end_ms).number, reply)
