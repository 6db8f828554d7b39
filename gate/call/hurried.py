"""The engine for sweeps: it makes the same call, and leaves out the work that cannot change it.

It asks when the turn ends only once that could be now, and plays unbroken runs of audio in one step.
"""

from bisect import bisect_left
from collections.abc import Iterator
from math import inf
from typing import NamedTuple, Self

from gate import events as ev
from gate.call.engine import Call
from gate.call.waiting import AFTER_PROMPT_MS
from gate.model.turns import ReceivedEvent
from player.buffer import Buffer
from player.chunks import BREAK_MS, Reply

_PAUSE_MS = BREAK_MS - 1  # with room for rounding
_NO_AUDIO = ev.Audio(0.0)
# No turn can end before its `earliest_ms` because of one of these.
_LEAVE_EARLIEST = {ev.Busy, ev.ReplyStart, ev.Text, ev.ToolStart, ev.ToolEnd}


class Script(NamedTuple):
    """A turn's messages up to just after its last speech, in columns."""

    times_ms: list[float]
    sizes: list[int]
    events: list[list[ev.Event]]
    chunks: list[ev.Audio]
    durations_ms: list[float]
    others: list[int]  # the indexes of the messages that are not just a chunk
    run_ends: list[int]  # for a chunk of speech in a run, the index after that run; else 0
    last_speech: list[int]  # the index of the latest chunk of speech in a run

    @classmethod
    def of(cls, messages: list[tuple[float, int, list[ev.Event]]]) -> Self:
        """Line up messages, each a time, a size and its events."""
        spoken_ms = (
            at_ms for at_ms, _, events in messages for e in events if type(e) is ev.Audio and e.speech
        )
        until_ms = max(spoken_ms, default=-inf) + AFTER_PROMPT_MS
        kept = [message for message in messages if message[0] < until_ms]
        times_ms, sizes, events = [m[0] for m in kept], [m[1] for m in kept], [m[2] for m in kept]
        chunks = [e[0] if len(e) == 1 and type(e[0]) is ev.Audio else _NO_AUDIO for e in events]
        run_ends, last_speech = [0] * len(kept), [0] * len(kept)
        for run in _runs(chunks, events):
            for index in run:
                is_speech = bool(chunks[index].speech)
                run_ends[index] = run.stop if is_speech else 0
                last_speech[index] = index if is_speech else last_speech[index - 1]
        durations_ms = [chunk.duration_ms for chunk in chunks]
        others = [index for index, chunk in enumerate(chunks) if chunk is _NO_AUDIO]
        return cls(times_ms, sizes, events, chunks, durations_ms, others, run_ends, last_speech)


def _runs(chunks: list[ev.Audio], events: list[list[ev.Event]]) -> Iterator[range]:
    """Find the runs: clear speech under one id, with its words and quiet, and no pause as long as BREAK_MS."""
    start, quiet_ms = None, 0.0
    for index, chunk in enumerate(chunks):
        if start is not None and all(_is_words_of(chunks[start].reply, event) for event in events[index]):
            continue
        is_plain = (
            chunk is not _NO_AUDIO and not (chunk.sound or chunk.unclear) and chunk.duration_ms < _PAUSE_MS
        )
        quiet_ms += chunk.duration_ms
        if start is not None and not (
            is_plain and quiet_ms < _PAUSE_MS and chunk.reply == chunks[start].reply
        ):
            yield range(start, index)
            start = None
        if is_plain and chunk.speech:
            start, quiet_ms = index if start is None else start, chunk.duration_ms - chunk.speech[-1][1]
    if start is not None:
        yield range(start, len(chunks))


def _is_words_of(reply: str | None, event: ev.Event) -> bool:
    return type(event) is ev.Text and event.reply == reply


class HurriedCall(Call):
    """A call over a stream, whose state is complete only at the end of each turn."""

    _is_put_off: bool  # whether `wake_ms` is only a time before which the turn cannot end

    def receive_all(
        self, times_ms: list[float], arrivals_ms: list[float], script: Script, first: int
    ) -> None:
        """Do as `receive` for a script's messages from `first` on. Stop if the turn ends."""
        turn, index = self.turns[-1], first
        times_ms = [0.0] * first + times_ms
        events, run_ends, count = script.events, script.run_ends, len(times_ms)
        while index < count and turn.end_ms == self.end_ms == inf:
            if events[index] or times_ms[index] >= self.wake_ms:
                self.receive(times_ms[index], arrivals_ms[index - first], events[index])
            index = self._play_run(times_ms, script, index) if run_ends[index] else index + 1

    def _play_run(self, times_ms: list[float], script: Script, first: int) -> int:
        """Play the run after the chunk `first`, as far as the turn is sure to last. Returns the next index."""
        replies, chunks = self.replies, script.chunks
        reply, window_ms = replies.find(None), self.waiting.least_window_ms()
        if reply is None or reply.last_chunk is not chunks[first] or window_ms <= 0 or not self._can_skip:
            return first + 1
        if not replies.continues(reply, chunks[first].reply):
            return first + 1
        limit = bisect_left(times_ms, self.waiting.latest_ms, first, script.run_ends[first])
        speech, end = -1, first + 1
        while script.last_speech[end - 1] > speech:
            speech = script.last_speech[end - 1]
            end = bisect_left(times_ms, times_ms[speech] + window_ms, end, max(end, limit))
        self._feed(times_ms, script, first + 1, end, reply)
        # What `Replies` keeps of the audio depends only on the last speech and the quiet after it.
        for index in range(max(speech, first + 1), end):
            if (chunk := chunks[index]) is not _NO_AUDIO:
                replies.audio(times_ms[index], chunk.reply, chunk)
        self._now_ms = times_ms[end - 1]
        self.wake_ms = min(replies.last_speech_ms + window_ms, self.waiting.latest_ms, self.player.wake_ms())
        self._is_put_off = True
        if self.wake_ms <= self._now_ms:
            self._plan()
        return end

    def _feed(self, times_ms: list[float], script: Script, start: int, end: int, reply: Reply) -> None:
        """Give a run's chunks to the player, and its words to `Replies`."""
        others = script.others[bisect_left(script.others, start) : bisect_left(script.others, end)]
        at_ms, chunks, durations_ms = (
            times_ms[start:end],
            script.chunks[start:end],
            script.durations_ms[start:end],
        )
        for index in reversed(others):
            del at_ms[index - start], chunks[index - start], durations_ms[index - start]
        assert isinstance(self.player, Buffer)
        self.player.feed_run(at_ms, chunks, durations_ms, reply)
        for index in others:
            for words in script.events[index]:
                assert isinstance(words, ev.Text)
                self.replies.text(times_ms[index], words.reply, words.text, answer=words.answer)

    @property
    def _can_skip(self) -> bool:
        """Whether it is `Waiting` that decides when this turn ends."""
        return self._ready_ms < inf and self.closed is None and self._cut_in_ms(self.turns[-1]) is None

    def _put_off_planning(self) -> bool:
        earliest_ms = self.waiting.earliest_ms()
        self._is_put_off = earliest_ms > self._now_ms and self._can_skip
        if self._is_put_off:
            self.wake_ms = min(earliest_ms, max(self.player.wake_ms(), self._now_ms + 0.001))
            spoke = self.replies.last_speech_ms >= self.turns[-1].start_ms
            self._flowing = self.replies.all[-1] if spoke else None
        return self._is_put_off

    def _event(self, seen: ReceivedEvent) -> bool:
        return super()._event(seen) and not (self._is_put_off and type(seen.event) in _LEAVE_EARLIEST)
