"""Faults in turn-taking: speaking out of turn, and mishandling an interruption."""

import math
from dataclasses import replace

from pipeline import events, script
from pipeline.asides import aside
from pipeline.audio import level_dbfs
from pipeline.events import Audio, Event, Reply
from pipeline.faults.delivery import ReplyFault
from pipeline.faults.words import inside_word
from pipeline.stage import Call, Stage
from player.codecs import Samples

ANY_ENERGY_DBFS = -50.0


class TalkOver(Stage):
    """the agent speaks while the line is being said"""

    _struck = False

    def take(self, now_ms: float, event: Event) -> None:
        self.send(event)
        if (
            isinstance(event, events.SpeechStarted)
            and event.line == self.options.fault_line
            and not self._struck
        ):
            self._struck = True
            for each in aside(self.options, "over", script.ASIDE):
                self.send(each)


class PhantomTurn(ReplyFault):
    """fault_time (2s) into the reply, a turn that nobody took is acknowledged and answered"""

    _due_ms = math.inf
    _caller = ""

    @property
    def wake_ms(self) -> float:
        return min(super().wake_ms, self._due_ms)

    def spoil(self, now_ms: float, event: events.ReplyEvent) -> None:
        self.send(event)
        if isinstance(event, events.ReplyEnded) and self.offset_ms and not self.struck:
            self.struck = 1
            self._due_ms = self.started_ms + (self.options.fault_time_ms or 2000.0)
            self._caller = event.reply.caller or ""

    def tick(self, now_ms: float) -> None:
        if now_ms >= self._due_ms:
            self._due_ms = math.inf
            for event in (events.TurnTaken(self._caller, 0.0), *aside(self.options, "phantom", script.ASIDE)):
                self.send(event)


class Interleave(ReplyFault):
    """the reply's chunks alternate with those of another"""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._other = aside(self.options, "other", script.ASIDE)

    def spoil(self, now_ms: float, event: events.ReplyEvent) -> None:
        self.send(event)
        ended = isinstance(event, events.ReplyEnded) and self.offset_ms > 0
        while self._other and (ended or isinstance(event, Audio)):
            self.send(other := self._other.pop(0))
            if isinstance(other, Audio) and not ended:
                break


class SlowStop(Stage):
    """any interruption is ignored until the reply is over, and nothing is cleared"""

    def take(self, now_ms: float, event: Event) -> None:
        if not isinstance(event, events.SpeechStarted):
            self.send(event)


class StaleAudio(Stage):
    """after any interruption, fault_time (1.5s) of the old reply opens the next"""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._sent: list[Audio] = []
        self._stale: list[Audio] = []

    def take(self, now_ms: float, event: Event) -> None:
        match event:
            case events.ReplyStarted():
                self._sent.clear()
            case events.Receipt(outcome="interrupted"):
                count = math.ceil((self.options.fault_time_ms or 1500.0) / self.options.chunk_ms)
                first = max(0, min(int(event.played_ms // self.options.chunk_ms), len(self._sent) - count))
                self._stale = self._sent[first : first + count]
            case Audio():
                for stale in self._stale:
                    self.send(replace(stale, reply=event.reply))
                self._stale = []
                self._sent.append(event)
        self.send(event)


class StaleRest(Stage):
    """after any interruption, the unsent rest of the sentence opens the next reply (use with pace=1)"""

    _last: Audio | None = None
    _rest: Audio | None = None

    def take(self, now_ms: float, event: Event) -> None:
        match event:
            case events.Receipt(outcome="interrupted") if last := self._last:
                start_ms = inside_word(last.clip, last.end_ms) or last.end_ms
                self._rest = replace(last, start_ms=start_ms, end_ms=last.clip.duration_ms)
            case Audio():
                if self._rest and self._rest.duration_ms:
                    self.send(replace(self._rest, reply=event.reply))
                self._last, self._rest = event, None
        self.send(event)


class FalseClear(ReplyFault):
    """fault_time (1.5s) into the reply the agent stops for a caller who is silent"""

    _playing: Reply | None = None

    @property
    def due_ms(self) -> float:
        return self.started_ms + (self.options.fault_time_ms or 1500.0) if self._playing else math.inf

    @property
    def wake_ms(self) -> float:
        return min(super().wake_ms, self.due_ms)

    def spoil(self, now_ms: float, event: events.ReplyEvent) -> None:
        if isinstance(event, Audio | events.Receipt) and not self.struck:
            self._playing = event.reply if isinstance(event, Audio) else None
        self.send(event)

    def tick(self, now_ms: float) -> None:
        if now_ms >= self.due_ms:
            self.strike(now_ms)

    def strike(self, now_ms: float) -> None:
        if reply := self._playing:
            self._playing, self.struck = None, 1
            self.send(events.SpeechStarted(reply.caller or "", reply.line + 1, 0.0))
            self.call.cancel(now_ms)


class SelfInterruption(FalseClear):
    """any sound during the reply stops it, its own echo included"""

    @property
    def due_ms(self) -> float:
        return math.inf

    def hear(self, now_ms: float, samples: Samples) -> None:
        if level_dbfs(samples) > ANY_ENERGY_DBFS:
            self.strike(now_ms)
