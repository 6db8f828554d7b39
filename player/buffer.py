"""The playback buffer for a stream: first in, first out, under the `content` or `fixed` start rule."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, count, repeat
from math import inf
from operator import gt

from player.chunks import Chunk, Played, Reply
from player.playback import BLOCK_MS, Playback
from player.rules import Rule

# How long past the prebuffer `content` waits for it to fill.
PATIENCE_MS = 400.0
GROWTH_MS = 300.0
MAX_PREBUFFER_MS = 2000.0
# How many chunks `feed_run` looks ahead. An underrun makes it look again.
_LOOKAHEAD = 128


def grown(prebuffer_ms: float) -> float:
    """The prebuffer of `content` after the queue has run dry."""
    return max(prebuffer_ms, min(prebuffer_ms + GROWTH_MS, MAX_PREBUFFER_MS))


@dataclass(slots=True)
class _Hold:
    """Audio that waits for the start rule, with whatever was queued behind it."""

    reply: Reply | None
    release_ms: float
    filled_ms: float = 0.0
    has_speech: bool = False
    items: list[tuple[Chunk, Reply | None, float] | str] = field(default_factory=list)  # chunks and marks


class Buffer(Playback):
    """Plays a stream in order, and holds each reply back as its start rule says."""

    def __init__(self, rule: Rule, latency_ms: float = 0.0) -> None:
        super().__init__(latency_ms)
        self._content = rule.kind == "content"
        self.wait_ms = rule.wait_ms  # `content` grows it
        self._holds: deque[_Hold] = deque()
        self._begun: set[Reply] = set()

    def feed(self, now_ms: float, chunk: Chunk, reply: Reply | None) -> None:
        holds = self._holds
        if holds and holds[0].release_ms <= now_ms:
            self.advance(now_ms)
        if reply is not None and reply not in self._begun:
            self._begin(now_ms, reply)
        elif not holds:
            if now_ms + self.latency_ms <= self._end_ms:
                self._place(chunk, reply, now_ms, self._end_ms)
                return
            self._ran_dry(now_ms, reply)
        hold = holds[-1]
        hold.items.append((chunk, reply, now_ms))
        hold.filled_ms += chunk.duration_ms
        if chunk.speech:
            hold.has_speech = True
        if self._content and (hold.filled_ms >= self._full_ms or (reply and reply.done_ms <= now_ms)):
            self.finish(now_ms)

    @property
    def _full_ms(self) -> float:
        return self.wait_ms - 1e-6  # with room for rounding

    def feed_run(
        self, times_ms: list[float], chunks: Sequence[Chunk], durations_ms: list[float], reply: Reply
    ) -> None:
        """Do as `feed` for each of many chunks, which hold no pause of BREAK_MS, in far less time."""
        at_ear_ms = [ms + self.latency_ms for ms in times_ms] if self.latency_ms else times_ms
        start = 0
        while start < len(chunks):
            self.feed(times_ms[start], chunks[start], reply)
            start += 1
            if not chunks[start - 1].speech:
                continue
            if len(self._holds) == 1:
                self._release_ahead(times_ms, durations_ms, start)
            if self._holds:
                continue
            # Speech is playing, so all that comes before the queue has run dry just follows on.
            ahead = slice(start, start + _LOOKAHEAD)
            edges_ms = list(accumulate(durations_ms[ahead], initial=self._end_ms))
            number = next(compress(count(), map(gt, at_ear_ms[ahead], edges_ms)), len(edges_ms) - 1)
            self.played += map(
                Played, chunks[ahead], repeat(reply), times_ms[ahead], edges_ms, edges_ms[1 : number + 1]
            )
            self._end_ms = edges_ms[number]
            for index in reversed(range(number)):
                if speech := chunks[start + index].speech:
                    reply.last_heard_ms = self.speech_until_ms = edges_ms[index] + speech[-1][1]
                    break
            start += number

    def _release_ahead(self, times_ms: list[float], durations_ms: list[float], start: int) -> None:
        """If the chunks from `start` on will end the hold, end it now. Those that would wait in it follow on."""
        hold, ahead = self._holds[0], slice(start, start + _LOOKAHEAD)
        if self._content:
            filled_ms = list(accumulate(durations_ms[ahead], initial=hold.filled_ms))
            if (needed := bisect_left(filled_ms, self._full_ms)) < len(filled_ms):
                hold.release_ms = min(hold.release_ms, times_ms[start + needed - 1])
            elif len(filled_ms) > _LOOKAHEAD:
                return
        if hold.release_ms <= times_ms[-1]:
            self.advance(hold.release_ms)

    def _begin(self, now_ms: float, reply: Reply) -> None:
        self._begun.add(reply)
        if self._holds and (lead_in := self._holds[-1]).reply is None:
            # Where chunks carry no id, the quiet that led into the speech was this reply's beginning.
            lead_in.reply = reply
            if self._content:
                lead_in.release_ms = self._deadline_ms(now_ms)
        else:
            self._holds.append(_Hold(reply, self._deadline_ms(now_ms)))

    def _ran_dry(self, now_ms: float, reply: Reply | None) -> None:
        if reply is not None and self._content and reply.done_ms > now_ms:
            self.wait_ms = grown(self.wait_ms)
        waits = self._content or reply is None
        self._holds.append(_Hold(reply, self._deadline_ms(now_ms) if waits else now_ms))

    def _deadline_ms(self, now_ms: float) -> float:
        return now_ms + self.wait_ms + (PATIENCE_MS if self._content else 0.0)

    def advance(self, now_ms: float) -> None:
        while self._holds and self._holds[0].release_ms <= now_ms:
            hold = self._holds.popleft()
            allowed_ms = hold.release_ms + self.latency_ms
            start_ms = self._end_ms if allowed_ms <= self._end_ms else allowed_ms + BLOCK_MS
            for item in hold.items:
                if isinstance(item, str):
                    self._marks.append((start_ms, item))
                else:
                    self._place(item[0], item[1], item[2], start_ms)
                    start_ms = self._end_ms

    def finish(self, now_ms: float, reply: Reply | None = None) -> None:
        if self._content:
            # A reply that may start takes along whatever is queued ahead of it.
            reached = reply is None
            for hold in reversed(self._holds):
                reached = reached or hold.reply is reply
                if reached:
                    hold.release_ms = min(hold.release_ms, now_ms)
        self.advance(now_ms)

    def mark(self, now_ms: float, name: str) -> None:
        self.advance(now_ms)
        if self._holds:
            self._holds[-1].items.append(name)
        else:
            super().mark(now_ms, name)

    def clear(self, now_ms: float) -> None:
        self.advance(now_ms)
        self.cleared_ms += self._waiting_ms()
        self._marks += [
            (now_ms, item) for hold in self._holds for item in hold.items if isinstance(item, str)
        ]
        self._holds.clear()
        super().clear(now_ms)

    def waiting(self) -> list[tuple[Chunk, Reply | None]]:
        return [item[:2] for hold in self._holds for item in hold.items if not isinstance(item, str)]

    def _waiting_ms(self) -> float:
        return sum(hold.filled_ms for hold in self._holds)

    def wake_ms(self) -> float:
        holds = self._holds
        return holds[0].release_ms if holds and any(hold.has_speech for hold in holds) else inf
