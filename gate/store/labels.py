"""Labels each chunk of a stream as voice, other sound or quiet. The labels are saved with the chunk.

A chunk comes with labels by level alone. The voice net needs some of a word before it is sure, so it
replaces them a moment later.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from math import inf
from typing import Literal

import numpy as np

from gate.sound.arrays import FRAME_MS
from gate.sound.voice import Span, VoiceTracker
from player.chunks import Chunk, Spans
from player.codecs import Samples

# A stream that has stopped for this long is labelled to its end. Sooner, and a trickle would be labelled in scraps.
_IDLE_MS = 1500.0
# The most audio that one call of `work` takes on, so that a burst does not stall a live call.
# The net costs little more for this much than for one block, so audio that can wait is gathered up to it.
_STEP_MS = 480.0
# This much voice, with no other sound in between, shows that the agent has one.
_PROOF_MS = 500.0
# The end of a sound, or the cut in a word, may fall just after its label.
_TAIL_MS = 30.0
# Sound that has gone on from the start of the call for this long, with no lull, is its background.
_BACKDROP_MS = 15_000.0
_SYLLABLE_MS = 400.0
_SAME_SPEECH_MS = 1000.0

# Why all that came before must be labelled now: the agent said that it ended, or no more came, or we cannot wait.
# A stream that has both ended and stopped is "over": what comes next is something new.
_Break = Literal["ended", "stopped", "going_on", "over"]


class Labeller:
    """Relabels the chunks of one stream in place, in the order in which they were added."""

    def __init__(self, rate: int) -> None:
        self._tracker = VoiceTracker(rate)
        self._unheard: deque[Samples | _Break] = deque()
        self._waiting: deque[tuple[float, Chunk]] = deque()  # each with its start in the stream
        self._spans: deque[Span] = deque()
        self._never_voice: set[int] = set()
        self._proof = _VoiceProof()
        self._rate = rate
        self._added = 0
        self._breaks = 0  # among `_unheard`
        self._backdrop, self._faint_talk = _FromTheStart(lull_ms=500.0), _FromTheStart(lull_ms=3000.0)
        self._last_span: Span | None = None
        self._has_ended = False  # the agent has said so since its latest audio
        self._added_ms: float | None = None  # when `work` first saw the latest chunk; inf once stopped

    def add(self, chunk: Chunk, samples: Samples, *, may_be_voice: bool = True) -> None:
        """Queue the next chunk."""
        self._waiting.append((self._added * 1000 / self._rate, chunk))
        self._added, self._added_ms = self._added + len(samples), None
        self._has_ended = False
        step = round(_STEP_MS * self._rate / 1000)
        self._unheard += (samples[at : at + step] for at in range(0, len(samples), step))
        if not may_be_voice:
            self._never_voice.add(chunk.offset)

    def pause(self) -> None:
        """Note that no audio will follow on from the last chunk."""
        self._break("ended")
        self._has_ended = True

    def cut_off(self) -> None:
        """Note that the voice was stopped after the last chunk, though the stream may go on."""
        self._break("over")

    @property
    def has_backlog(self) -> bool:
        """Whether `work` has more to do at once."""
        return self._breaks > 0 or self._added * 1000 / self._rate - self._tracker.fed_ms >= _STEP_MS

    def is_waiting(self, chunk: Chunk) -> bool:
        """Return whether a chunk of this stream still has the labels that it came with."""
        return bool(self._waiting) and chunk.offset >= self._waiting[0][1].offset

    def work(self, now_ms: float, *, can_wait: bool = False, yielded: bool = False) -> None:
        """Label what can be labelled by now. If the labels `can_wait`, they are the same, and cost less.

        A stream has `yielded` if its latest audio came while the caller was interrupting it.
        """
        if self._added_ms is None:
            self._added_ms = now_ms
        if now_ms - self._added_ms >= _IDLE_MS and not self.has_backlog:
            self._break("stopped")
            self._added_ms = inf
            # The rest of a word that has merely stalled may be too short to prove itself afresh.
            if self._has_ended or yielded:
                self._break("over")
        if self._unheard and (not can_wait or self.has_backlog):
            self._hear(self._tracker.fed_ms + _STEP_MS)

    def flush(self) -> None:
        """Label every chunk that waits, though the stream may go on."""
        self._break("going_on")
        self._hear(inf)

    def _break(self, how: _Break) -> None:
        self._unheard.append(how)
        self._breaks += 1

    def _last_spans(self, how: _Break) -> list[Span]:
        """Settle what the net has left open. A word that was cut off at its start is too short for the net."""
        spans, end_ms = self._tracker.flush(), self._tracker.fed_ms
        if how == "going_on" or not spans or end_ms - spans[0].start_ms > _SYLLABLE_MS:
            return spans
        before = self._last_span
        if before and spans[0].start_ms - before.end_ms < _SAME_SPEECH_MS:
            is_word = before.label == "voice"
        else:
            is_word = how == "stopped" and spans[-1].end_ms >= end_ms - _TAIL_MS
        return [replace(span, label="voice") for span in spans] if is_word else spans

    def _hear(self, until_ms: float) -> None:
        tracker, waiting = self._tracker, self._waiting
        while self._unheard and tracker.fed_ms < until_ms:
            if isinstance(item := self._unheard.popleft(), str):
                self._breaks -= 1
                spans = self._last_spans(item) if tracker.settled_ms < tracker.fed_ms else []
                if item == "over":
                    tracker.break_off()
            else:
                spans = tracker.feed(self._gathered(item))
            self._spans += spans
            self._last_span = spans[-1] if spans else self._last_span
        while waiting and waiting[0][0] + waiting[0][1].duration_ms <= tracker.settled_ms + 1e-3:
            self._label(*waiting.popleft())

    def _gathered(self, first: Samples) -> Samples:
        """Join the pieces that follow on from this one, up to a step's length."""
        pieces, room = [first], _STEP_MS * self._rate / 1000 - len(first)
        while room > 0 and self._unheard and not isinstance(following := self._unheard[0], str):
            pieces.append(following)
            room -= len(self._unheard.popleft())
        return np.concatenate(pieces)

    def _label(self, start_ms: float, chunk: Chunk) -> None:
        end_ms = start_ms + chunk.duration_ms
        while self._spans and self._spans[0].end_ms <= start_ms - _TAIL_MS:
            self._spans.popleft()
        near = []
        for span in self._spans:
            if span.start_ms >= end_ms - 1e-3:
                break
            near.append(span)
        inside = [span for span in near if span.end_ms > start_ms + 1e-3]
        voice = [span for span in inside if span.label == "voice"]
        is_backdrop = self._backdrop.covers(start_ms, end_ms, bool(inside))
        is_faint = bool(voice) and not self._proof.holds and all(span.faint for span in voice)
        if self._faint_talk.covers(start_ms, end_ms, is_faint) and is_faint:
            voice = inside = []
        chunk.sound = len(voice) < len(inside) and not is_backdrop
        if chunk.offset in self._never_voice:
            self._never_voice.remove(chunk.offset)
            chunk.speech, chunk.stops_dead, chunk.sound = (), False, bool(inside)
        elif not (self._proof.holds or is_backdrop) and near and all(span.label == "sound" for span in near):
            chunk.stand_in = bool(chunk.speech or chunk.stops_dead)
        else:
            chunk.speech = _without_slivers(_joined(voice, start_ms, chunk.duration_ms), chunk.speech)
            chunk.stops_dead &= any(span.label == "voice" for span in near)
            chunk.unclear = not all(span.clear for span in voice)
            chunk.stand_in = chunk.faint = is_faint and bool(voice)
        self._proof.add(chunk)


def _joined(spans: list[Span], start_ms: float, duration_ms: float) -> Spans:
    joined: list[tuple[float, float]] = []
    for span in spans:
        from_ms = max(0.0, round(span.start_ms - start_ms, 3))
        if joined and joined[-1][1] >= from_ms:
            from_ms = joined.pop()[0]
        joined.append((from_ms, min(duration_ms, round(span.end_ms - start_ms, 3))))
    return tuple(joined)


def _without_slivers(voice: Spans, by_level: Spans) -> Spans:
    """A frame that straddles two chunks must not lend the voice of one to the other, which may come much later."""
    return tuple(
        (from_ms, to_ms)
        for from_ms, to_ms in voice
        if to_ms - from_ms > FRAME_MS - 0.01
        or any(start < to_ms and end > from_ms for start, end in by_level)
    )


class _FromTheStart:
    """Follows a sound that has been on the line since the call began."""

    def __init__(self, lull_ms: float) -> None:
        self._lull_ms = self._until_ms = lull_ms

    def covers(self, start_ms: float, end_ms: float, is_heard: bool) -> bool:
        """Take the next chunk, and return whether the sound has by now proved to be background."""
        if is_heard and start_ms < self._until_ms:
            self._until_ms = end_ms + self._lull_ms
        return _BACKDROP_MS <= start_ms < self._until_ms


class _VoiceProof:
    """Whether the agent has shown that it has a voice. A mock's tones may pass for one now and then."""

    def __init__(self) -> None:
        self.holds = False
        self._voice_ms = 0.0

    def add(self, chunk: Chunk) -> None:
        if chunk.stand_in:
            self._voice_ms = 0.0
        elif not self.holds:
            self._voice_ms += sum(to_ms - from_ms for from_ms, to_ms in chunk.speech)
            self.holds = self._voice_ms >= _PROOF_MS


def settle_stand_ins(chunks: Iterable[Chunk]) -> None:
    """Decide, now that the call is over, what stood in for a voice before the agent's own was heard.

    If that was heard, the stand-ins were no speech. If it was not, a faint voice was the agent's own.
    """
    proof, stand_ins = _VoiceProof(), []
    for chunk in chunks:
        proof.add(chunk)
        if chunk.stand_in:
            stand_ins.append(chunk)
        elif proof.holds:
            break
    for chunk in stand_ins:
        if proof.holds:
            chunk.speech, chunk.stops_dead, chunk.unclear = (), False, False
        chunk.stand_in = not (proof.holds or chunk.faint)
