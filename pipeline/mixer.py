"""Plays one segment at a time, by priority and then first come, and paces its chunks.

Audio may be sent faster than it plays, so the mixer keeps the listener's clock beside its own. A segment
holds the floor until it has had time to be heard, and can be interrupted long after its last chunk left.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from pipeline.audio import Clip
from pipeline.events import Audio, AudioDone, Receipt, Reply, ReplyStarted, Said

MixerEvent = ReplyStarted | Said | Audio | AudioDone | Receipt


@dataclass(frozen=True, slots=True)
class Pacing:
    """How fast audio is sent, and in what pieces."""

    pace: float  # a multiple of real time
    chunk_ms: float
    batch_ms: float = 0.0
    lead_ms: float = math.inf  # the furthest that sending may run ahead of playing


@dataclass(eq=False, slots=True)
class Segment:
    """A reply's speech, queued for its turn to be sent."""

    reply: Reply
    priority: int
    tell: Callable[[float, MixerEvent], None]
    owner: object = None
    held: bool = False  # it may take the floor, but not begin to speak
    complete: bool = False  # no more clips will be added
    clips: deque[tuple[Clip, str, float]] = field(default_factory=deque)

    def add(self, now_ms: float, clip: Clip, text: str = "") -> None:
        if clip.duration_ms:
            self.clips.append((clip, text, now_ms))


@dataclass(slots=True)
class _Playback:
    segment: Segment
    origin_ms: float  # deadlines count from here, so a late poll never adds up to drift
    started_ms: float | None = None
    sent_ms: float = 0.0
    clip_sent_ms: float = 0.0
    all_sent: bool = False


class Mixer:
    """Sends one character's speech at a time."""

    def __init__(self, pacing: Pacing) -> None:
        self._pacing = pacing
        self._waiting: list[Segment] = []
        self._playing: _Playback | None = None
        self.heard_until_ms = -math.inf
        self.reserved_for: object = None  # an owner that keeps the floor between its segments

    def _eligible(self) -> list[Segment]:
        return [each for each in self._waiting if self.reserved_for in (None, each.owner)]

    @property
    def wake_ms(self) -> float:
        playing = self._playing
        if playing is None:
            return -math.inf if self._eligible() else math.inf
        if playing.all_sent:
            return self.heard_until_ms
        if playing.segment.clips:
            return math.inf if playing.segment.held else self._due_ms(playing)
        return -math.inf if playing.segment.complete else math.inf

    def add(self, segment: Segment) -> None:
        self._waiting.append(segment)

    def interrupt(self, now_ms: float, segment: Segment) -> None:
        if segment in self._waiting:
            self._waiting.remove(segment)
            segment.tell(now_ms, Receipt(segment.reply, "interrupted", now_ms, 0.0))
        elif self._playing and self._playing.segment is segment:
            self._release(now_ms, self._playing, "interrupted")

    def poll(self, now_ms: float) -> None:
        while self.wake_ms <= now_ms:
            if (playing := self._playing) is None:
                segment = max(self._eligible(), key=lambda each: each.priority)  # the first of equals
                self._waiting.remove(segment)
                self._playing = _Playback(segment, now_ms)
                segment.tell(now_ms, ReplyStarted(segment.reply))
            elif playing.all_sent:
                self._release(now_ms, playing, "finished")
            elif playing.segment.clips:
                self._send_chunk(now_ms, playing)
            else:
                playing.all_sent = True
                playing.segment.tell(now_ms, AudioDone(playing.segment.reply))

    def _offset_ms(self, sent_ms: float) -> float:
        """When the chunk that follows `sent_ms` of audio is due, from the origin."""
        if batch_ms := self._pacing.batch_ms:
            sent_ms = max(0.0, (sent_ms // batch_ms - 0.5) * batch_ms)
        return sent_ms / self._pacing.pace

    def _due_ms(self, playing: _Playback) -> float:
        ready_ms = playing.segment.clips[0][2]
        lead_ms = max(self._pacing.lead_ms, 1.5 * self._pacing.batch_ms)
        return max(
            playing.origin_ms + self._offset_ms(playing.sent_ms), ready_ms, self.heard_until_ms - lead_ms
        )

    def _send_chunk(self, now_ms: float, playing: _Playback) -> None:
        segment = playing.segment
        clip, text, ready_ms = segment.clips[0]
        if playing.started_ms is None:
            playing.started_ms = playing.origin_ms = now_ms
        elif ready_ms > self.heard_until_ms:
            # Speech was made too late to follow on. Start afresh, for catching up would break the pace.
            playing.origin_ms = max(playing.origin_ms, ready_ms - self._offset_ms(playing.sent_ms))
        start_ms = playing.clip_sent_ms
        audio = Audio(segment.reply, clip, start_ms, min(start_ms + self._pacing.chunk_ms, clip.duration_ms))
        self.heard_until_ms = max(self.heard_until_ms, self._due_ms(playing)) + audio.duration_ms
        playing.sent_ms += audio.duration_ms
        playing.clip_sent_ms = audio.end_ms
        if audio.end_ms == clip.duration_ms:
            segment.clips.popleft()
            playing.clip_sent_ms = 0.0
        if text and start_ms == 0:
            segment.tell(now_ms, Said(segment.reply, text))
        segment.tell(now_ms, audio)

    def _release(
        self, now_ms: float, playing: _Playback, outcome: Literal["finished", "interrupted"]
    ) -> None:
        unheard_ms = max(0.0, self.heard_until_ms - now_ms)
        self.heard_until_ms = min(self.heard_until_ms, now_ms)
        self._playing = None
        started_ms = now_ms if playing.started_ms is None else playing.started_ms
        played_ms = max(0.0, playing.sent_ms - unheard_ms)
        playing.segment.tell(now_ms, Receipt(playing.segment.reply, outcome, started_ms, played_ms))
