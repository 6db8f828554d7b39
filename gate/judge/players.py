"""The same call under other players: what each would count, and the smallest that has no underrun."""

from gate.checks import gaps
from gate.checks.latency import median_wait_ms
from gate.evidence.source import Source
from gate.judge.counters import rounded
from gate.model.findings import faults_in
from gate.model.heard import HeardCall
from gate.model.result import Fix, PlayerResult
from player.rules import Rule

_PLAYERS = ("content", "fixed:300ms", "immediate")
STEP_MS = 20
_STRIDE_MS = 400
# A longer one would only be waiting for the whole reply, which is no conversation.
MAX_PREBUFFER_MS = 5000


def other_players(source: Source) -> list[PlayerResult]:
    """Count the underruns under each of the usual players, other than the call's own."""
    heard, results = source.heard, []
    own = None if heard.page else Rule.parse(heard.settings.player)
    for name in ("jitter", *_PLAYERS) if heard.media.rtp else _PLAYERS:
        if Rule.parse(name) != own and (heard.played or heard.page) and (call := source.under_player(name)):
            gaps_ms = [gap.duration_ms for gap in call.gaps if gap.kind == "underrun"]
            total_ms = round(sum(gaps_ms) + 0.0, 1)
            results.append(PlayerResult(name, len(gaps_ms), total_ms, rounded(median_wait_ms(call))))
    return results


def content_player(prebuffer_ms: int) -> str:
    """Name the `content` player that has this prebuffer."""
    return f"content:{prebuffer_ms}ms"


def next_prebuffer_ms(fails_ms: int, holds_ms: int | None) -> int:
    """Choose the next prebuffer to try: longer and longer until one holds, and then halfway between."""
    if holds_ms is None:
        return min(MAX_PREBUFFER_MS, max(fails_ms + _STRIDE_MS, fails_ms * 3 // (2 * STEP_MS) * STEP_MS))
    return (fails_ms + holds_ms) // (2 * STEP_MS) * STEP_MS


def smallest_fix(source: Source) -> Fix | None:
    """Find, by replay, the smallest prebuffer with which the call has no underrun."""

    def holding(prebuffer_ms: int) -> HeardCall | None:
        call = source.under_player(content_player(prebuffer_ms))
        return (
            None if call is None or any(f.kind == "underrun" for f in faults_in(gaps.check(call))) else call
        )

    fails_ms, holds_ms, best = -STEP_MS, None, None
    while fails_ms + STEP_MS < (MAX_PREBUFFER_MS + STEP_MS if holds_ms is None else holds_ms):
        next_ms = next_prebuffer_ms(fails_ms, holds_ms)
        if call := holding(next_ms):
            holds_ms, best = next_ms, call
        else:
            fails_ms = next_ms
    if best is None or holds_ms is None:
        return None
    added_ms = (median_wait_ms(best) or 0.0) - (median_wait_ms(source.heard) or 0.0)
    return Fix(content_player(holds_ms), round(max(0.0, added_ms), 1))
