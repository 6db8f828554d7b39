"""How fast a reply's speech arrived, as a multiple of real time."""

from bisect import bisect_left
from collections.abc import Sequence

from gate.events import Audio
from gate.model.heard import HeardCall
from player.chunks import Played, Reply
from player.gaps import PAUSE_QUIET_MS

# Slower than this, a backlog grows for as long as the reply goes on, and no buffer has a size that holds.
KEEPS_UP = 0.93
_WINDOW_MS = 400.0
_FEWEST_WINDOWS = 6


def starved_pace(played: Sequence[Played], reply: Reply) -> float | None:
    """The pace, if it was steadily too slow. Pauses between sentences and single stalls do not count."""
    paces = []
    first: Played | None = None
    audio_ms = quiet_ms = 0.0
    for entry in played[bisect_left(played, reply.first_heard_ms, key=lambda entry: entry.end_ms) :]:
        if entry.start_ms > reply.last_heard_ms:
            break
        if entry.reply is not reply:
            continue
        speech = entry.chunk.speech
        if speech and quiet_ms + speech[0][0] >= PAUSE_QUIET_MS / 3:
            first = None
        if first is None or audio_ms >= _WINDOW_MS:
            if first is not None:
                paces.append(audio_ms / max(entry.arrived_ms - first.arrived_ms, 0.001))
            first, audio_ms = entry, 0.0
        audio_ms += entry.chunk.duration_ms
        quiet_ms = entry.chunk.duration_ms - speech[-1][1] if speech else quiet_ms + entry.chunk.duration_ms
        if quiet_ms >= PAUSE_QUIET_MS / 3:
            first = None
    paces.sort()
    if len(paces) < _FEWEST_WINDOWS or paces[len(paces) * 4 // 5] >= KEEPS_UP:
        return None
    return paces[len(paces) // 2]


def audio_bps(call: HeardCall) -> float:
    """Work out how many bits a second the agent's audio takes on the wire when it comes in real time."""
    carriers = [r for r in call.received if not r.copy and any(isinstance(e, Audio) for e in r.events)]
    audio_ms = sum(e.duration_ms for record in carriers for e in record.events if isinstance(e, Audio))
    return sum(record.bytes for record in carriers) * 8000 / max(audio_ms, 1.0)
