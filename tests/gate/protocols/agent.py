"""One scripted agent for every protocol. It has no clock or socket, and a dialect does its talking.

A script is a generator function of the agent. It yields how many milliseconds to wait.
"""

import json
from functools import cache

import numpy as np
import soundfile

from player.codecs import resample
from tests.harness import EXAMPLE_LINES, ROOT, virtual_call

SPEECH = ROOT / "pipeline" / "speech"
TEXTS = json.loads((SPEECH / "index.json").read_text("utf-8"))
LONG, GREETING, FILLER, ANSWER, SHORT = 1, 3, 6, 24, 23  # sentences of 5.0, 2.1, 2.4, 2.1 and 1.6 s
QUESTION = {"audio": str(EXAMPLE_LINES / "follow-up.flac")}
INTERRUPTION = {"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": "1s"}
CHUNK_MS, ONSET_MS, ENDPOINT_MS, LOUD = 40, 100, 600, 1000


def words(number):
    return TEXTS[f"{number:02}.flac"]


@cache
def chunks(number, rate):
    samples = resample(*soundfile.read(SPEECH / f"{number:02}.flac", dtype="int16"), rate)
    size = rate * CHUNK_MS // 1000
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def loudest_chunk(number):
    return int(np.argmax([np.abs(chunk).mean() for chunk in chunks(number, 8000)]))


def says(number):
    return lambda agent: agent.say(number)


class Agent:
    def __init__(self, dialect, answers=(), greeting=None):
        """`answers` has a script for each caller turn, or None for one that it does not hear."""
        self.wire = dialect
        self.now_ms = 0.0
        self.hung_up, self.close_code = False, 1000
        self.sent, self.received = [], []
        self.results = {}  # of the tools that the caller ran
        self.greeting = greeting
        self._answers = list(answers)
        self._script, self._due_ms = None, 0.0
        self._loud_ms = self._quiet_ms = self._calls = 0
        self._hearing = False
        dialect.attach(self)

    def receive(self, now_ms, message):
        self.now_ms = now_ms
        self.received.append(message)
        self.wire.receive(message)

    def poll(self, now_ms):
        self.now_ms = now_ms
        while self._script and self._due_ms <= now_ms:
            if (wait_ms := next(self._script, None)) is None:
                self._script = None
                self.wire.turn_over()
            else:
                self._due_ms += wait_ms
        self.wire.tick(now_ms)
        messages, self.wire.outbox = self.wire.outbox, []
        self.sent += messages
        return messages

    def greet(self):
        if self.greeting:
            self._run(self.greeting)
            self.greeting = None

    def hear(self, samples, rate):
        length_ms, loud = len(samples) * 1000 / rate, samples.max() > LOUD
        self._loud_ms, self._quiet_ms = (
            (self._loud_ms + length_ms, 0) if loud else (0, self._quiet_ms + length_ms)
        )
        if not self._hearing and self._loud_ms >= ONSET_MS:
            self._hearing = True
            if self._answers and self._answers[0]:
                self.wire.caller_started(cut=self._script is not None)
                self._script = None
        elif self._quiet_ms >= ENDPOINT_MS:
            self.take_turn()

    def take_turn(self):
        if self._hearing and self._answers and (script := self._answers.pop(0)):
            self.wire.turn_taken()
            self._run(script)
        self._hearing = False

    def _run(self, script):
        self._script, self._due_ms = script(self), self.now_ms + 100

    # Steps for scripts

    def say(self, number, *, stall_ms=0):
        self.wire.begin()
        self.wire.words(words(number))
        yield from self.stream(number, stall_ms=stall_ms)
        self.wire.audio_done()

    def stream(self, number, *, stall_ms=0, speed=None):
        """A sentence's audio alone. A stall comes in its loudest word, and lasts that long at the ear."""
        step_ms = CHUNK_MS / (speed or self.wire.speed)
        for index, chunk in enumerate(chunks(number, self.wire.rate)):
            if stall_ms and index == loudest_chunk(number):
                yield stall_ms + index * (CHUNK_MS - step_ms)
            self.wire.audio(chunk)
            yield step_ms

    def use_tool(self, length_ms=None):
        """With no length, the caller runs it."""
        self._calls += 1
        call = f"call_{self._calls}"
        self.wire.tool_called(call, "check_calendar", by_caller=length_ms is None)
        if length_ms is None:
            while call not in self.results:
                yield 10
        else:
            yield length_ms
            self.wire.tool_ended(call, "check_calendar")

    def hang_up(self, code=1000):
        self.hung_up, self.close_code = True, code


def place(folder, agent, lines, *, settings=None, **keys):
    """Call the agent on the virtual clock. `settings` are further keys for the scenario's `agent`."""
    wire = agent.wire
    target = {"url": "ws://127.0.0.1:9/", "protocol": wire.protocol, **wire.settings, **(settings or {})}
    greeting = wire.greeting if agent.greeting else "none"
    scenario = {"agent": target, "greeting": greeting, "timeout": "8s", "lines": lines, **keys}
    return json.loads(virtual_call(folder, scenario, agent).result.to_json())


def saved_text(folder):
    """All that the runs under a folder hold in words."""
    paths = [path for path in (folder / "runs").rglob("*") if path.suffix in (".jsonl", ".json", ".html")]
    assert paths
    return "".join(path.read_text("utf-8") for path in paths)


def assert_clean(result, turns):
    assert (result["verdict"], result["findings"]) == ("pass", []), result["findings"]
    assert result["counters"]["caller_turns"] == turns, result["counters"]
    assert all(turn["completed"] for turn in result["turns"]), result["turns"]
