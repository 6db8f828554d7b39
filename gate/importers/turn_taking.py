"""Sorts who spoke when into the caller's lines and the agent's replies.

A person follows no script, and we do not know the words. So lengths and timing decide what each sound was meant
as, and where they leave it open, the agent gets the benefit of the doubt. Nothing here judges: the checks do that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from gate.model.stretches import Stretch, joined, overlap_ms, touching
from player.completion import MURMUR_MS

# A shorter break is part of the phrase, for either party.
_BREAK_MS = 500
# An agent that is silent for less than this has only paused between sentences.
_SENTENCE_PAUSE_MS = 1000
# After a silence this long, what either party says next is a new line or reply.
_APART_MS = 3000
# "Mm-hm", "yeah, okay" and "thanks" are no longer than this.
SHORT_MS = 1200
# Speech that starts this soon after the other party's was on its way before that could be heard.
_CROSSING_MS = 700
# People take their turn this much before the other has finished, and nobody minds.
_EARLY_MS = 250
# The wait for an answer after which a caller has been ignored: as a rule, after the last line, and at the most.
_PATIENCE_MS, _LAST_PATIENCE_MS, _LONGEST_PATIENCE_MS = 4000, 6000, 8000
_OPENING_MS = 2000  # a pause in which an agent could have taken its turn
_GOODBYE_MS = 3000
# A recorder or a codec may add this much silence to a call that ended in mid-word.
EDGE_MS = 250
_START_MS = 50


@dataclass(frozen=True)
class FoundReply:
    """One reply of the agent's, from its first voice to its last."""

    voice: Stretch
    whole_start: bool = True
    """False if it may take up a word that the caller broke into, or the recording starts inside it."""
    whole_end: bool = True
    """False if the agent may have stopped for the caller, or the recording ends inside it."""


@dataclass
class FoundLine:
    """One thing that the caller said, from its first voice to its last."""

    voice: Stretch
    cut_into: list[Stretch] = field(default_factory=list)
    """The agent's phrases that were under way when it began."""
    backchannel: bool = False
    ignored: bool = False
    """The caller waited for an answer, and none came."""


def find_replies(
    voice: Sequence[Stretch], others: Sequence[Stretch], end_ms: float, stop_ms: float
) -> list[FoundReply]:
    """Group a channel's voice into replies. `others` is where anybody else made a sound."""
    others = joined(others, _BREAK_MS)
    replies: list[FoundReply] = []
    for phrase in joined(voice, _BREAK_MS):
        reacted_from_ms = phrase.end_ms - stop_ms - _BREAK_MS
        whole_end = phrase.end_ms < end_ms - EDGE_MS and not touching(others, reacted_from_ms, phrase.end_ms)
        if not replies:
            replies.append(FoundReply(phrase, phrase.start_ms > _START_MS, whole_end))
            continue
        last = replies[-1]
        gap = Stretch(last.voice.end_ms, phrase.start_ms)
        if last.whole_end and gap.length_ms < _APART_MS and not touching(others, *gap):
            replies[-1] = FoundReply(Stretch(last.voice.start_ms, phrase.end_ms), last.whole_start, whole_end)
        else:
            resumes = not last.whole_end and overlap_ms(gap, others) < SHORT_MS and gap.length_ms < _APART_MS
            replies.append(FoundReply(phrase, not resumes, whole_end))
    return replies


def open_edges_ms(replies: Sequence[FoundReply]) -> list[float]:
    """Return the starts and ends of replies that are not to be judged."""
    edges = ((reply.voice, (reply.whole_start, reply.whole_end)) for reply in replies)
    return [at_ms for voice, wholes in edges for at_ms, whole in zip(voice, wholes, strict=True) if not whole]


def find_lines(
    words: Sequence[Stretch],
    agent_voice: Sequence[Stretch],
    agent_sound: Sequence[Stretch],
    end_ms: float,
    *,
    stop_ms: float,
    allowed_wait_ms: float = 0,
) -> list[FoundLine]:
    """Group the caller's words into lines. `allowed_wait_ms` is the longest wait that the user's limits allow."""
    phrases, said = joined(agent_voice, _BREAK_MS), joined(words, _BREAK_MS)
    phrases = [phrase for phrase in phrases if not _is_murmur(phrase, said)]
    floors = joined(phrases, _SENTENCE_PAUSE_MS)
    pieces = [_meant_as(each, words, phrases, floors, stop_ms) for each in said]
    if len(pieces) > 1 and _is_shared_goodbye(pieces[-1].voice, floors):
        pieces[-1].backchannel = True
        pieces[-1].cut_into = list(touching(phrases, *pieces[-1].voice))
    if touching(phrases, end_ms - EDGE_MS, end_ms):  # It is the hang-up that stops the agent, and no "okay".
        pieces = [
            each for each in pieces if not each.backchannel or each.voice.end_ms + stop_ms < end_ms - EDGE_MS
        ]
    runs = list(_runs(pieces, phrases))
    waits_ms = list(_waits_ms(pieces, phrases, end_ms))
    # An agent that always takes three seconds has not ignored a caller who speaks again after four.
    usual_ms = median(waits_ms) if waits_ms else 0
    patience = _Patience(
        max(allowed_wait_ms, min(max(_PATIENCE_MS, 2 * usual_ms), _LONGEST_PATIENCE_MS)),
        joined([*agent_sound, *phrases], _SENTENCE_PAUSE_MS),
        ever_answered=bool(waits_ms),
    )
    lines = []
    for run in runs:
        is_last = run is runs[-1] and not touching(phrases, run[-1].voice.end_ms, end_ms)
        lines += _lines_of(run, patience, end_ms if is_last else None)
    if lines and not phrases and not any(line.ignored for line in lines):
        lines[0].ignored = True
    return lines


def _is_murmur(phrase: Stretch, said: Sequence[Stretch]) -> bool:
    """Whether the agent only said "mm" in a pause of the caller's, who then went straight on."""
    before = touching(said, phrase.start_ms - _SENTENCE_PAUSE_MS, phrase.start_ms)
    after = touching(said, phrase.end_ms, phrase.end_ms + _EARLY_MS)
    in_pause = bool(before and after) and before[-1].end_ms <= phrase.start_ms
    return in_pause and phrase.length_ms <= MURMUR_MS


def _meant_as(
    said: Stretch,
    words: Sequence[Stretch],
    phrases: Sequence[Stretch],
    floors: Sequence[Stretch],
    stop_ms: float,
) -> FoundLine:
    """Decide whether one phrase of the caller's is a backchannel, an interruption or an ordinary line."""
    for phrase in touching(phrases, said.end_ms - _EARLY_MS, said.end_ms):
        if phrase.start_ms >= max(said.end_ms - _EARLY_MS, said.start_ms + _EARLY_MS):
            said = Stretch(said.start_ms, phrase.start_ms)
    held = touching(floors, said.start_ms, min(said.start_ms + _CROSSING_MS, said.end_ms))
    if not held:
        return FoundLine(said)
    is_short = overlap_ms(said, words) <= SHORT_MS  # The pause in "yeah ... okay" does not count.
    floor = held[-1] if is_short else held[0]
    under_way = list(touching(phrases, max(said.start_ms, floor.start_ms), min(said.end_ms, floor.end_ms)))
    if is_short and floor.end_ms > min(said.end_ms + _BREAK_MS, said.start_ms + stop_ms):
        return FoundLine(said, under_way, backchannel=True)
    if floor.start_ms > said.start_ms and under_way[-1].end_ms > said.start_ms + stop_ms:
        return FoundLine(said)  # The caller was first, and the agent did not give way.
    return FoundLine(said, under_way)


def _is_shared_goodbye(said: Stretch, floors: Sequence[Stretch]) -> bool:
    """Both say goodbye at once, and neither minds."""
    return (
        said.length_ms <= _GOODBYE_MS
        and bool(touching(floors[-1:], *said))
        and said.start_ms < floors[-1].end_ms < said.start_ms + _GOODBYE_MS
    )


def _runs(pieces: Sequence[FoundLine], phrases: Sequence[Stretch]) -> Iterator[list[FoundLine]]:
    """Group the caller's phrases that have no word of the agent's between them."""
    run: list[FoundLine] = []
    for piece in pieces:
        if run and (
            piece.backchannel
            or piece.cut_into
            or run[-1].backchannel
            or any(
                phrase not in run[0].cut_into
                for phrase in touching(phrases, run[-1].voice.end_ms, piece.voice.start_ms)
            )
        ):
            yield run
            run = []
        run.append(piece)
    if run:
        yield run


def _waits_ms(pieces: Sequence[FoundLine], phrases: Sequence[Stretch], end_ms: float) -> Iterator[float]:
    """Yield how long each answer took to come."""
    for piece, next_ms in zip(pieces, [*(each.voice.start_ms for each in pieces[1:]), end_ms], strict=False):
        if not piece.backchannel and (after := touching(phrases, piece.voice.end_ms, next_ms)):
            yield max(0.0, after[0].start_ms - piece.voice.end_ms)


@dataclass(frozen=True)
class _Patience:
    wait_ms: float
    agent_sound: Sequence[Stretch]
    ever_answered: bool

    def quiet_ms(self, start_ms: float, end_ms: float) -> float:
        """Hold music or a ringing tone asks the caller to wait, and so does not count."""
        return end_ms - start_ms - overlap_ms(Stretch(start_ms, end_ms), self.agent_sound)

    def after(self, line: FoundLine, following: FoundLine | None) -> float:
        """Return how long a silence after this line shows that the caller wanted an answer."""
        if line.voice.length_ms > SHORT_MS:
            may_be_goodbye = following is None and self.ever_answered
            return max(self.wait_ms, _LAST_PATIENCE_MS if may_be_goodbye else 0)
        # "Okay" needs no answer, but "Yes" does. A short "Hello?" after it tells them apart.
        if following and following.voice.length_ms <= SHORT_MS:
            return self.wait_ms
        return float("inf") if line.cut_into else max(self.wait_ms, _LONGEST_PATIENCE_MS)


def _lines_of(run: list[FoundLine], patience: _Patience, end_ms: float | None) -> list[FoundLine]:
    """Join a run's phrases into lines, and mark those that were ignored. `end_ms` is set if the call ends on it."""
    openings_ms = [patience.quiet_ms(a.voice.end_ms, b.voice.start_ms) for a, b in pairwise(run)]
    openings_ms.append(patience.quiet_ms(run[-1].voice.end_ms, end_ms) if end_ms else 0)
    # "Hello? ... Hello?" never leaves one long silence, but the short ones add up.
    inner_ms = [opening_ms for opening_ms in openings_ms[:-1] if opening_ms >= _OPENING_MS]
    keeps_trying = len(inner_ms) > 1 and sum(inner_ms) + openings_ms[-1] >= max(
        _LONGEST_PATIENCE_MS, patience.wait_ms
    )
    lines = [run[0]]
    for piece, opening_ms in zip(run[1:], openings_ms, strict=False):
        line = lines[-1]
        if keeps_trying and opening_ms >= _OPENING_MS and len(lines) == 1:
            line.ignored = True
        if line.ignored or piece.voice.start_ms - line.voice.end_ms >= _APART_MS:
            lines.append(piece)
        else:
            line.voice = Stretch(line.voice.start_ms, piece.voice.end_ms)
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if (until_ms := following.voice.start_ms if following else end_ms) and not line.backchannel:
            line.ignored |= patience.quiet_ms(line.voice.end_ms, until_ms) >= patience.after(line, following)
    return lines
