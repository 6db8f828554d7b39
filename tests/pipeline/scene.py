"""A builder for scenario tests. It replaces providers only: ears, cast, turns and mixer are the real ones."""

from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from pipeline import events
from pipeline.agent import Agent
from pipeline.audio import FRAME_MS, FRAME_SAMPLES, RATE, Clip
from pipeline.jobs import Wait
from pipeline.options import read_options
from pipeline.providers.base import Providers
from pipeline.providers.energy import EnergyDetector
from pipeline.providers.scripted import scripted_tools
from tests.pipeline.memory import MemoryConnection

A, B = "Martha the Baker", "Oliver the Smith"
REPLY_FRAMES = 20


def tone(frames, hz=900):
    return (4500 * np.sin(2 * np.pi * hz * np.arange(frames * FRAME_SAMPLES) / RATE)).astype(np.int16)


class Transcriber:
    """Streams as the fastest service would: it knows the words from the first frame."""

    def __init__(self, ready_after_ms):
        self.ready_after_ms = ready_after_ms
        self.lines = defaultdict(deque)
        self.frames_taken = 0

    def prepare(self):
        yield Wait(self.ready_after_ms)

    def listen(self, caller):
        transcriber, text = self, self.lines[caller].popleft()

        class Hearing:
            def feed(self, frame, voiced):
                transcriber.frames_taken += voiced
                return text

            def finish(self):
                yield Wait(10)
                yield text

            def cancel(self):
                pass

        return Hearing()


class Character:
    """Stands in for the reply and speech providers, and counts the steps that are left running."""

    def __init__(self):
        self.requests = []
        self.running = 0
        self.script = lambda request: ["Hello."]

    def reply(self, request):
        self.requests.append(request)
        self.running += 1
        try:
            yield Wait(10)
            yield from self.script(request)
        finally:
            self.running -= 1

    def speak(self, text, character):
        self.running += 1
        try:
            for _ in range(4):  # in pieces, so that an interruption finds it in mid-stream
                yield Wait(10)
                yield Clip(tone(REPLY_FRAMES // 4, hz=1500), RATE)
                yield Wait(100)
        finally:
            self.running -= 1


class Scene:
    def __init__(self, *names, callers=("alice",), joined=True, ready_after_ms=0, providers=None, **options):
        given = {"characters": names or (A, B), "greeting": False, "silence": "300ms", "pace": 1}
        self.transcriber, self.character = Transcriber(ready_after_ms), Character()
        fakes = Providers(
            EnergyDetector, self.transcriber, self.character, self.character, scripted_tools(300)
        )
        self.agent = Agent(
            read_options({**given, "chunk": "30ms", **options}), replace(fakes, **providers or {})
        )
        self.connection = MemoryConnection(self.agent, 1_000_000.0)
        for caller in callers:
            self.agent.connect(caller)
            self.agent.consent(caller, joined)
        if joined:
            self.agent.join(self.now)

    @property
    def now(self):
        return self.connection.now_ms

    def begin(self, text, caller="alice", frames=40):
        self.transcriber.lines[caller].append(text)
        self.connection.queue(caller, tone(frames))
        return self

    def say(self, text, caller="alice", frames=40):
        return self.begin(text, caller, frames).until(lambda: self.connection.drained)

    def wait(self, frames):
        for _ in range(frames):
            self.connection.step()
        return self

    def until(self, condition):
        deadline = self.now + 60_000
        while not condition():
            assert self.now < deadline, "it hangs"
            self.connection.step()
        return self

    def into_reply(self, frames):
        """Run until the reply to the last line has sent so many frames."""
        before = len(self.seen(events.Audio))
        return self.until(lambda: len(self.seen(events.Audio)) - before >= frames)

    def settle(self):
        return self.until(lambda: self.connection.drained).wait(30).until(lambda: self.agent.idle)

    def ask(self, *texts):
        for text in texts:
            self.say(text).settle()
        return self

    def seen(self, kind):
        return [event for _, event in self.connection.log if isinstance(event, kind)]

    def times(self, kind):
        return [at_ms for at_ms, event in self.connection.log if isinstance(event, kind)]

    @property
    def called(self):
        return [request.character.name for request in self.character.requests]

    @property
    def played(self):
        """For each playback: who spoke, how many frames came out, and what the segment was told."""
        sent = [audio.reply for audio in self.seen(events.Audio)]
        return [
            (each.reply.speaker, sent.count(each.reply), each.outcome) for each in self.seen(events.Receipt)
        ]


def whole(speaker):
    return speaker, REPLY_FRAMES, "finished"


def frames(ms):
    return round(ms / FRAME_MS)
