"""Which of a player's gaps the caller heard as a fault."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

from player.chunks import Played, Reply
from player.playback import Playback

# A gap that only lengthens this much quiet audio falls between words or sentences.
PAUSE_QUIET_MS = 150.0
# The silence of a stop consonant: audio that ends this soon after a cut may end inside a word.
CLOSURE_MS = 60.0
# Concealment hides a loss this long. Beyond it, speech audibly breaks.
CONCEALABLE_MS = 60.0


@dataclass(frozen=True, slots=True)
class Gap:
    """A stretch in which the player had nothing to play, and more audio followed."""

    kind: Literal["underrun", "pause", "concealment"]
    at_ms: float
    duration_ms: float
    reply: Reply | None
    waited_ms: float  # how long no audio came. The rest of the gap is the player filling up again


def find_gaps(
    playback: Playback, line_spans: Sequence[tuple[float, float]] = (), since: int = 0
) -> Iterator[Gap]:
    """`line_spans` are the times when the caller spoke: an agent that stops then has yielded the floor.

    `since` leaves out that many of the first breaks.
    """
    played = playback.played
    for index in playback.breaks[since:]:
        concealed = played[index - 1].concealed
        last = index - 2 if concealed else index - 1
        left, right = played[last], played[index]
        quiet_before_ms, before = _quiet_until_speech(played, range(last, -1, -1))
        lost = concealed and (right.chunk.sequence or 0) - (left.chunk.sequence or 0) > 1
        if before is None and not lost:
            continue
        quiet_after_ms, after = _quiet_until_speech(played, range(index, len(played)))
        cuts_speech = quiet_before_ms + quiet_after_ms < PAUSE_QUIET_MS
        if lost:
            # Audio is gone for good, so it is enough that speech went with it.
            touches = min(quiet_before_ms, quiet_after_ms) < 1
            if not (cuts_speech or touches or playback.missed_speech(left.chunk, right.chunk)):
                continue
            cuts_speech = True
            before = after if quiet_after_ms < quiet_before_ms else before
        elif before is None or after is None:
            continue
        elif before is not after:
            # Holding before a reply is no fault, unless the last one was called over inside a word.
            yielded = any(start < right.start_ms and end > before.began_ms for start, end in line_spans)
            waited_for_tool = after.tool_events != before.tool_events
            cut = any(entry.chunk.stops_dead for entry in played[max(0, last - 3) : last + 1])
            in_word = cuts_speech and quiet_before_ms < (CLOSURE_MS if cut else 1)
            if not in_word or yielded or waited_for_tool or before.cancelled:
                continue
        duration_ms = right.start_ms - left.end_ms
        waited_ms = min(duration_ms, right.arrived_ms - left.arrived_ms - left.chunk.duration_ms)
        if not concealed or duration_ms > CONCEALABLE_MS + 0.5:
            yield Gap("underrun" if cuts_speech else "pause", left.end_ms, duration_ms, before, waited_ms)
        elif cuts_speech:
            yield Gap("concealment", left.end_ms, duration_ms, before, waited_ms)


# No reply holds this much quiet audio in one piece.
_SEARCH_MS = 4000.0


def _quiet_until_speech(played: list[Played], outward: range) -> tuple[float, Reply | None]:
    """Walk away from a gap: how much quiet audio lies between it and speech, and whose speech that is."""
    quiet_ms = 0.0
    for index in outward:
        entry = played[index]
        if entry.chunk.speech and (spans := entry.speech()):
            edge_ms = entry.end_ms - spans[-1][1] if outward.step < 0 else spans[0][0] - entry.start_ms
            return quiet_ms + edge_ms, entry.reply
        quiet_ms += entry.chunk.duration_ms
        if quiet_ms > _SEARCH_MS:
            break
    return inf, None
