"""Which faults are the page's own: those in audio that reached it whole and in time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from gate.checks import timing_faults
from gate.checks.latency import chunk_heard_at
from gate.checks.samples import check_sound
from gate.model.findings import Blame, Cause, Fault, Found, faults_in
from gate.model.heard import HeardCall
from gate.model.page import IN_TIME_MS, PagePlayback, coincide
from gate.model.records import Received
from player.playback import BLOCK_MS

# A player may hold back the last, partial block of a chunk until the next chunk fills it.
_HELD_BACK_MS = 12.0
_LEFT_BY_A_HANG_UP = ("missing_turn", "unanswered", "incomplete")

_BROKE_OFF = "the voice broke off for {duration} at {at}, in {reply}"
_SCHEDULE = (
    "The page starts each chunk from a timer or an `ended` event, or its main thread was busy. Schedule chunks "
    "ahead on the audio clock."
)
PAGE_GAP = Cause(
    "underrun", "page_gap", _BROKE_OFF + ": the page left a gap in audio that it already had", _SCHEDULE
)
UNTRACED_GAP = Cause(
    "underrun",
    "untraced",
    _BROKE_OFF,
    "Sound alone does not show whether the audio was late or the page was. Give `agent.protocol` to find out.",
)
_PLAYED_ON = (
    "The page was told to stop at {told_at_ms}, and played on. Stop every scheduled source at a clear."
)
_HELD = "The audio reached the page in time, and the page held it back. Start playback with a smaller buffer."
_CHANGED = "The audio that the page received does not have this flaw. Check how it decodes, resamples and joins chunks."


def blame_timing(
    call: HeardCall, page: PagePlayback, found: list[Found], unbuffered: HeardCall | None
) -> list[Found]:
    """Mark the page's own faults of timing, and leave the rest to the usual comparison.

    `unbuffered` is the same call under a player that starts at once, if the page's socket could be read.
    """
    overlapped = (
        {fault.line for fault in timing_faults(unbuffered) if fault.kind == "overlap"} if unbuffered else None
    )
    for fault in faults_in(found):
        if fault.kind in ("underrun", "pause"):
            _gap(call, page, fault)
        elif fault.kind == "slow_stop":
            turn = call.turns[fault.line]
            told_ms = max(reply.cancelled_ms for reply in turn.cut_into)
            if told_ms + IN_TIME_MS <= turn.voiced_from_ms + call.settings.limits.stop_ms:
                fault.severity = "fail"
                _blame_page(fault, "page_played_on", _PLAYED_ON, told_at_ms=told_ms)
        elif fault.kind == "latency" and unbuffered and _came_in_time(call, fault):
            _blame_page(fault, "page_held_back", _HELD)
        elif fault.kind == "overlap" and overlapped is not None:
            reply = entry.reply if (entry := chunk_heard_at(call, fault.at_ms)) else None
            if (
                reply
                and reply in call.turns[fault.line].cut_into
                and reply.cancelled_ms < fault.at_ms - IN_TIME_MS
            ):
                _blame_page(fault, "page_played_on", _PLAYED_ON, told_at_ms=reply.cancelled_ms)
            elif fault.line not in overlapped:
                _blame_page(fault, "page_held_back", _HELD)
        elif call.page_hung_up and fault.line >= len(call.turns) - 1 and fault.kind in _LEFT_BY_A_HANG_UP:
            fault.blame = "client"
    # The browser's own statistics give such a gap a finding of its own.
    return [
        one
        for one in found
        if not (_concealed(page, one, "underrun") and getattr(one, "blame", None) != "agent")
    ]


def blame_sound(
    call: HeardCall, page: PagePlayback, found: list[Found], unbuffered: HeardCall | None
) -> list[Found]:
    """Mark the flaws in the tap that the received audio does not have as the page's."""
    if page.by_sound:
        for fault in faults_in(found):
            fault.blame = "agent" if call.rtp_stats else "unknown"
        return [one for one in found if not _concealed(page, one)]
    sent = faults_in(check_sound(unbuffered)) if unbuffered else []
    for fault in faults_in(found):
        if not any((other.kind, other.line) == (fault.kind, fault.line) for other in sent):
            _blame_page(fault, "page_changed_audio", _CHANGED)
    return [*found, *(fault for fault in sent if fault.kind == "stale_audio")]


def _blame_page(fault: Fault, name: str, advice: str, **facts: float) -> None:
    fault.blame, fault.cause = "client", fault.cause.because(name, advice)
    fault.facts |= facts


def _concealed(page: PagePlayback, one: Found, kind: str | None = None) -> bool:
    if not isinstance(one, Fault) or kind not in (None, one.kind):
        return False
    return any(gap.kind == "underrun" and coincide(one, gap) for gap in page.concealed)


def _gap(call: HeardCall, page: PagePlayback, fault: Fault) -> None:
    if (hole := page.hole_at(fault.at_ms)) is None:
        return
    if fault.blame == "client":
        # Our own player is excused for filling up again. Here the player is what is being gated.
        fault.severity = "fail"
    if hole.place_ms is not None:
        in_time = page.deliveries.at(hole.place_ms + _HELD_BACK_MS).at_ms <= hole.start_ms - IN_TIME_MS
        fault.blame = "client" if in_time else fault.blame
    else:
        blame = _by_traffic(
            call.received, hole.start_ms - IN_TIME_MS, hole.end_ms + page.late_ms(hole.start_ms)
        )
        fault.blame = blame if page.by_sound or blame == "client" else None
    if fault.blame == "client":
        fault.cause = PAGE_GAP if fault.kind == "underrun" else fault.cause.because("page_gap", _SCHEDULE)
    elif fault.blame == "unknown" and fault.kind == "underrun":
        fault.cause = UNTRACED_GAP


def _by_traffic(received: Sequence[Received], from_ms: float, to_ms: float) -> Blame:
    """Where the audio cannot be followed: sound that resumes with no new message was in the page already."""
    first = bisect_left(received, from_ms, key=lambda record: record.at_ms)
    during = [r for r in received[first : bisect_right(received, to_ms, key=lambda r: r.at_ms)] if r.bytes]
    if not during:
        return "client" if sum(record.bytes for record in received[:first]) >= 4000 else "unknown"
    if during[0].at_ms - during[0].arrived_ms > BLOCK_MS and during[0].arrived_ms < from_ms + IN_TIME_MS:
        return "network"
    return "agent" if during[0].at_ms - from_ms > 2 * IN_TIME_MS else "unknown"


def _came_in_time(call: HeardCall, fault: Fault) -> bool:
    heard_ms, limit_ms = fault.at_ms + fault.duration_ms, fault.facts.get("limit_ms", 0.0)
    return any(
        abs(reply.first_heard_ms - heard_ms) < 1
        and reply.first_speech_ms + IN_TIME_MS - fault.at_ms <= limit_ms
        for reply in call.turns[fault.line].answers
    )
