"""A step between the agent and the wire. Oddities and planted faults are stages; a plain call has none."""

import math
from collections import deque
from typing import Protocol

from pipeline import events
from pipeline.events import Audio, Event, Sound
from pipeline.options import Options
from player.codecs import AudioFormat, Samples, encode


class Call(Protocol):
    """What a stage may know of its call, and do to it."""

    options: Options

    @property
    def output_format(self) -> AudioFormat: ...
    @property
    def playing(self) -> bool: ...
    def cancel(self, now_ms: float) -> bool: ...


def to_sound(audio: Audio, wire: AudioFormat) -> Sound:
    """Encode audio for the wire."""
    return Sound(audio.reply, encode(audio.clip.cut(audio.start_ms, audio.end_ms, wire.rate), wire.encoding))


class Stage:
    """Passes events on, in order, each no sooner than it asks.

    News of the caller overtakes whatever is held back, and an interruption drops the speech among that.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        self.options = call.options
        self._held: deque[tuple[float, Event]] = deque()
        self._ready: list[Event] = []

    def take(self, now_ms: float, event: Event) -> None:
        self.send(event)

    def hear(self, now_ms: float, samples: Samples) -> None:
        """Sees the caller's audio go by."""

    def tick(self, now_ms: float) -> None:
        """Runs at each poll, after the new events."""

    @property
    def wake_ms(self) -> float:
        return -math.inf if self._ready else self._held[0][0] if self._held else math.inf

    def interrupts(self, event: Event) -> bool:
        if isinstance(event, events.Receipt):
            return event.outcome == "interrupted"
        return isinstance(event, events.SpeechStarted) and self.options.barge_in

    def send(self, event: Event, at_ms: float = -math.inf) -> None:
        if self.interrupts(event):
            self._ready += [
                held for _, held in self._held if not isinstance(held, Audio | Sound | events.Said)
            ]
            self._held.clear()
        if isinstance(event, events.CallerEvent) or (not self._held and at_ms == -math.inf):
            self._ready.append(event)
        else:
            self._held.append((at_ms, event))

    def run(self, now_ms: float, arrived: list[Event]) -> list[Event]:
        for event in arrived:
            self.take(now_ms, event)
        self.tick(now_ms)
        while self._held and self._held[0][0] <= now_ms:
            self._ready.append(self._held.popleft()[1])
        ready, self._ready = self._ready, []
        return ready
