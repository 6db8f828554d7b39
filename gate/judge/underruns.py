"""Why the buffer ran empty. Each cause has another remedy, and the times of arrival tell them apart."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from gate.checks import gaps
from gate.checks.latency import chunk_heard_at
from gate.checks.pace import KEEPS_UP, audio_bps, starved_pace
from gate.judge.players import MAX_PREBUFFER_MS
from gate.model.findings import Fault
from gate.model.heard import HeardCall
from gate.model.result import Fix
from gate.model.wording import span
from player.chunks import Reply

_ADVICE = {
    "slow_agent": "The agent's speech came at {pace:.2f} of real time, so its synthesiser is too slow or its machine "
    "is overloaded. Speed that up, because a buffer hides it only in short replies.",
    "agent_stall": "The agent's whole stream stopped for {stopped_ms}, as when its event loop is blocked or it waits "
    "for its synthesiser. Look for a blocking call at that time; {cure}.",
    "audio_stall": "The agent sent no audio for {stopped_ms} while its other messages went on, so its synthesiser "
    "stalled. Look at that request in its log; {cure}.",
    "uneven_agent": "The agent sends its audio only just in time, and unevenly. Have it send further ahead; {cure}.",
    "narrow_link": "The `{profile}` link carries {link_kbps:.0f} kbit/s, and the audio with its messages "
    "needs {need_kbps:.0f}. "
    "Use a compressed format or a lower sample rate, because a buffer hides it only in short replies.",
    "packet_loss": "The `{profile}` link lost more packets in a row than concealment can hide. No buffer brings them "
    "back: use redundancy or retransmission for such callers.",
    "bursty_link": "The `{profile}` link held the audio up for longer than the buffer lasted. The agent's pace is "
    "fine; {cure}.",
}
# A wait this long between two chunks is a stall, and not the jitter of a timer.
_STALL_MS = 100.0
# A packet is lost up to a jitter buffer's depth before its hole is heard.
_LOSS_BEFORE_MS = 500.0


@dataclass(frozen=True, slots=True)
class _Wait:
    """How long the agent sent nothing before a chunk, beyond the length of the chunk before."""

    length_ms: float
    until_ms: float


def explain_underruns(call: HeardCall, faults: list[Fault], unshaped: HeardCall, fix: Fix | None) -> None:
    """Give each underrun the cause that the evidence shows. `unshaped` is the call without the shaper."""
    underruns = [fault for fault in faults if fault.cause in (gaps.UNDERRUN, gaps.STARVED)]
    if not underruns:
        return
    sent = [entry for entry in unshaped.played if not entry.concealed]
    owners = {entry.chunk.offset: entry.reply for entry in sent}
    lost_ms = [record.at_ms for record in call.received if record.lost]
    arrivals_ms = sorted(record.arrived_ms for record in call.received)
    waits: dict[Reply | None, dict[int, _Wait]] = {}
    for before, after in pairwise(sent):
        if before.reply is after.reply or before.chunk.speech:
            length_ms = after.arrived_ms - before.arrived_ms - before.chunk.duration_ms
            waits.setdefault(after.reply, {})[after.chunk.offset] = _Wait(length_ms, after.arrived_ms)
    need_bps = audio_bps(call)

    @cache
    def slow_pace(reply: Reply | None) -> float | None:
        if reply is None:
            return None
        if pace := starved_pace(unshaped.played, reply):
            return pace
        # Too short a reply for that measure is slow if no one wait makes up half of what it fell behind.
        lengths_ms = [wait.length_ms for wait in waits.get(reply, {}).values()]
        audio_ms = sum(entry.chunk.duration_ms for entry in sent if entry.reply is reply)
        pace = audio_ms / (audio_ms + max(0.0, sum(lengths_ms)))
        return pace if pace < KEEPS_UP and max(lengths_ms) < sum(lengths_ms) / 2 else None

    def by_link(fault: Fault) -> str:
        if call.link_bps is not None and call.link_bps < need_bps:
            fault.facts |= {"link_kbps": call.link_bps / 1000, "need_kbps": need_bps / 1000}
            return "narrow_link"
        index = bisect_left(lost_ms, fault.at_ms - _LOSS_BEFORE_MS)
        lost = index < len(lost_ms) and lost_ms[index] < fault.at_ms + fault.duration_ms
        return "packet_loss" if lost and fix is None else "bursty_link"

    def by_agent(fault: Fault) -> str:
        resumed = chunk_heard_at(call, fault.at_ms + fault.duration_ms)
        offset = resumed.chunk.offset if resumed and not call.page else -1
        first = fault.reply.first_chunk if fault.reply else None
        reply = owners.get(offset) or owners.get(first.offset if first else -1)
        if pace := slow_pace(reply):
            fault.facts["pace"] = pace
            return "slow_agent"
        own = waits.get(reply, {})
        wait = own.get(offset)
        if wait is None or wait.length_ms < _STALL_MS:
            wait = max(own.values(), key=lambda wait: wait.length_ms, default=None)
        if wait is None or wait.length_ms < _STALL_MS:
            return "uneven_agent"
        fault.facts["stopped_ms"] = wait.length_ms
        # Only with no shaper are the unshaped times those of the timeline.
        margin_ms = _STALL_MS / 2
        start = bisect_right(arrivals_ms, wait.until_ms - wait.length_ms + margin_ms / 2)
        others = unshaped is call and bisect_left(arrivals_ms, wait.until_ms - margin_ms) > start
        return "audio_stall" if others else "agent_stall"

    for fault in underruns:
        if fault.blame in ("network", "agent", "both"):
            name = by_link(fault) if fault.blame == "network" else by_agent(fault)
            fault.cause = fault.cause.because(name, _ADVICE[name])
            fault.facts["cure"] = _cure(call, fix)


def _cure(call: HeardCall, fix: Fix | None) -> str:
    if call.media.played_by != "gate":
        return "a larger buffer in the client would hide it"
    if fix is None:
        return f"no buffer of up to {span(MAX_PREBUFFER_MS)} would have hidden it"
    # A carrier's buffer is not the user's to change.
    where = (
        "holding that much audio in the agent"
        if call.settings.drops_queue_at_close
        else "that buffer in the client"
    )
    return f"the player `{fix.player}` hides it, and {where} adds {span(fix.added_ms)} to each wait"
