"""Speech that answers no line: a murmur while the caller hesitates, and a prompt when they stay silent."""

import math

from pipeline import events, script
from pipeline.audio import RATE, level_dbfs
from pipeline.events import Audio, Event, Reply
from pipeline.options import Options
from pipeline.providers.energy import QUIETEST_SPEECH_DBFS
from pipeline.providers.scripted import recordings
from pipeline.stage import Call, Stage
from player.codecs import Samples

# Longer than any gap between words, and shorter than the silence that ends a turn.
HESITATION_MS = 320.0
PROMPT_LEAD_MS = 120.0


def aside(options: Options, name: str, text: str) -> list[Event]:
    """Return the events of a whole reply that nobody asked for."""
    clip = recordings()[text]
    reply = Reply(name, -1, options.characters[0], None, "speech")
    starts = [index * options.chunk_ms for index in range(math.ceil(clip.duration_ms / options.chunk_ms))]
    return [
        events.ReplyStarted(reply),
        events.Said(reply, text),
        *(Audio(reply, clip, start, min(start + options.chunk_ms, clip.duration_ms)) for start in starts),
        events.AudioDone(reply),
        events.ReplyEnded(reply),
    ]


class Murmur(Stage):
    """Says "mm" once in each line, at the caller's first long pause. That may be the line's end."""

    _line: int | None = None
    _quiet_ms = 0.0

    def take(self, now_ms: float, event: Event) -> None:
        if isinstance(event, events.SpeechStarted):
            self._line, self._quiet_ms = event.line, 0.0
        self.send(event)

    def hear(self, now_ms: float, samples: Samples) -> None:
        if self._line is None or not len(samples):
            return
        is_quiet = level_dbfs(samples) <= QUIETEST_SPEECH_DBFS
        self._quiet_ms = self._quiet_ms + len(samples) * 1000 / RATE if is_quiet else 0.0
        if self._quiet_ms >= HESITATION_MS:
            self._line = None
            for event in aside(self.options, f"murmur{now_ms:.0f}", script.MURMUR):
                self.send(event)


class IdlePrompt(Stage):
    """Asks whether the caller is still there, each time that nobody has spoken for `idle_prompt`."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._wait_ms = self.options.idle_prompt_ms or math.inf
        self._due_ms = math.inf
        self._caller_has_floor = False

    @property
    def wake_ms(self) -> float:
        return min(super().wake_ms, self._due_ms)

    def take(self, now_ms: float, event: Event) -> None:
        match event:
            case events.SpeechStarted():
                self._caller_has_floor, self._due_ms = True, math.inf
            case events.TurnTaken():
                self._caller_has_floor = False
            case events.TurnEnded() if not self._caller_has_floor:
                self._due_ms = now_ms + self._wait_ms
        self.send(event)

    def tick(self, now_ms: float) -> None:
        if now_ms < self._due_ms:
            return
        # At real time, so that it can be stopped on a protocol that has no clear.
        for event in aside(self.options, f"prompt{now_ms:.0f}", script.IDLE_PROMPT):
            self.send(event, now_ms + (event.start_ms - PROMPT_LEAD_MS if isinstance(event, Audio) else 0))
        self._due_ms = now_ms + recordings()[script.IDLE_PROMPT].duration_ms + self._wait_ms
