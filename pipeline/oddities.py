"""Things that healthy agents do, and that a gate must not fail."""

import math
from dataclasses import replace

import numpy as np

from pipeline import events
from pipeline.asides import IdlePrompt, Murmur
from pipeline.audio import Clip
from pipeline.cast import Character
from pipeline.events import Audio, Event, Sound
from pipeline.jobs import Steps, Wait
from pipeline.options import Options
from pipeline.providers.base import Providers, Replier, Request, Voice
from pipeline.sounds import Loop
from pipeline.stage import Call, Stage, to_sound
from player.codecs import Decoder, Samples, encode, to_samples

IDLE_LEAD_MS = 60.0
TOOL_SOUND_DBFS = {"typing": -32.0, "music": -26.0, "ringback": -26.0}
HANG_UP_MARGIN_MS = 1000.0
LONGEST_MARK_WAIT_MS = 5000.0


class LateDone(Stage):
    """Sends each audio-done late."""

    def take(self, now_ms: float, event: Event) -> None:
        late = isinstance(event, events.AudioDone)
        self.send(event, now_ms + self.options.late_done_ms if late else -math.inf)


class TrailingFiller(Stage):
    """The tool is reported finished at once, and only then come the filler's words and its audio-done.

    Which reply is a filler shows only at its end, so every reply's words wait for that.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._trailing: list[Event] = []
        self._finished: set[str] = set()

    def take(self, now_ms: float, event: Event) -> None:
        match event:
            case events.Said() | events.AudioDone():
                self._trailing.append(event)
            case events.ToolCalled():
                self._finished.add(event.call.id)
                self.send(event)
                self.send(events.ToolFinished(event.reply, event.call, "{}"))
            case events.ToolFinished() if event.call.id in self._finished:
                self._finished.remove(event.call.id)
            case events.ReplyEnded():
                for trailing in (*self._trailing, event):
                    self.send(trailing)
                self._trailing.clear()
            case _:
                self.send(event)


class Backdrop(Stage):
    """Lays any ambience under the speech, and fills the time between replies at real time.

    With only a `tool_sound`, it fills only the time that a tool takes.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        options = self.options
        self._endless = options.endless_silence or options.background is not None
        self._ambience = None if options.background is None else Loop(options.ambience, options.background)
        self._tool_sound: Loop | None = None
        self._filled_until_ms = -math.inf
        self._speaking = False

    @property
    def _fill_ms(self) -> float:
        fills = not self._speaking and (self._endless or self._tool_sound)
        return self._filled_until_ms - IDLE_LEAD_MS if fills else math.inf

    @property
    def wake_ms(self) -> float:
        return min(super().wake_ms, self._fill_ms)

    def take(self, now_ms: float, event: Event) -> None:
        wire = self.call.output_format
        if isinstance(event, Audio | Sound):
            sound = to_sound(event, wire) if isinstance(event, Audio) else event
            self._speaking = True
            self._play(now_ms, sound.reply, Decoder(wire.encoding).decode(sound.data))
            return
        if self.interrupts(event):
            self._filled_until_ms = min(self._filled_until_ms, now_ms + IDLE_LEAD_MS)
        if isinstance(event, events.ToolCalled) and self.options.tool_sound:
            self._tool_sound = Loop(self.options.tool_sound, TOOL_SOUND_DBFS[self.options.tool_sound])
        elif isinstance(event, events.ToolFinished | events.TurnEnded):
            self._tool_sound = None
        self._speaking &= not isinstance(event, events.AudioDone | events.Receipt)
        self.send(event)

    def tick(self, now_ms: float) -> None:
        while self._fill_ms <= now_ms:
            count = round(self.options.chunk_ms * self.call.output_format.rate / 1000)
            self._play(now_ms, None, np.zeros(count, np.int16))

    def _play(self, now_ms: float, reply: events.Reply | None, samples: Samples) -> None:
        wire = self.call.output_format
        for loop in filter(None, (self._ambience, self._tool_sound)):
            samples = to_samples(samples + loop.take(len(samples), wire.rate))
        self._filled_until_ms = max(self._filled_until_ms, now_ms) + len(samples) * 1000 / wire.rate
        self.send(Sound(reply, encode(samples, wire.encoding)))


class OddBytes(Stage):
    """Splits chunks in the middle of a sample."""

    def take(self, now_ms: float, event: Event) -> None:
        if not isinstance(event, Audio | Sound):
            self.send(event)
            return
        sound = to_sound(event, self.call.output_format) if isinstance(event, Audio) else event
        middle = len(sound.data) // 2 | 1
        for data in filter(None, (sound.data[:middle], sound.data[middle:])):
            self.send(Sound(sound.reply, data))


class HangUpAfter(Stage):
    """Hangs up once a given reply has played."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._since_ms = math.inf

    @property
    def _due_ms(self) -> float:
        return self._since_ms + (LONGEST_MARK_WAIT_MS if self.call.playing else HANG_UP_MARGIN_MS)

    @property
    def wake_ms(self) -> float:
        return min(super().wake_ms, self._due_ms)

    def take(self, now_ms: float, event: Event) -> None:
        match event:
            case events.TurnEnded(self.options.hang_up_after, latency) if latency.first_frame_ms is not None:
                self._since_ms = now_ms
        self.send(event)

    def tick(self, now_ms: float) -> None:
        if now_ms >= self._due_ms:
            self.send(events.HangUp())


def odd_stages(call: Call) -> list[Stage]:
    """Make a stage for each habit that acts on the events."""
    options = call.options
    wanted = {
        TrailingFiller: options.trailing_filler,
        Murmur: options.murmur,
        IdlePrompt: options.idle_prompt_ms is not None,
        Backdrop: options.endless_silence or options.background is not None or options.tool_sound,
        LateDone: options.late_done_ms > 0,
        OddBytes: options.odd_bytes,
        HangUpAfter: options.hang_up_after is not None,
    }
    return [stage(call) for stage, on in wanted.items() if on]


class _PausingSpeech:
    """Makes each sentence of a reply only after the one before has played, and a pause has gone by."""

    def __init__(self, replier: Replier, voice: Voice, pause_ms: float) -> None:
        self._replier = replier
        self._voice = voice
        self._pause_ms = pause_ms
        self._wait_ms = 0.0

    def reply(self, request: Request) -> Steps[str | events.ToolCall]:
        self._wait_ms = 0.0
        return self._replier.reply(request)

    def speak(self, text: str, character: Character) -> Steps[Clip]:
        yield Wait(self._wait_ms)
        self._wait_ms = self._pause_ms
        for step in self._voice.speak(text, character):
            if isinstance(step, Clip):
                self._wait_ms += step.duration_ms
            yield step


def odd_providers(providers: Providers, options: Options) -> Providers:
    """Wrap the providers in the habits that act on them."""
    if not options.sentence_pause_ms:
        return providers
    pausing = _PausingSpeech(providers.replier, providers.voice, options.sentence_pause_ms)
    return replace(providers, replier=pausing, voice=pausing)
