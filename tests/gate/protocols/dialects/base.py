import base64
import json
from typing import ClassVar

import numpy as np


class Dialect:
    """What the agent can tell a caller. A dialect leaves out what its protocol has no message for."""

    protocol = ""
    settings: ClassVar = {}  # what a scenario's `agent` needs for it
    greeting = "required"
    rate = 24_000
    speed = 4.0  # of its audio, in multiples of real time
    lacks = frozenset()  # of the signals, and of `errors`

    def attach(self, agent):
        self.agent, self.outbox = agent, []
        self.opened()

    def send(self, message):
        self.outbox.append(json.dumps(message))

    def opened(self): ...
    def tick(self, now_ms): ...
    def caller_started(self, *, cut): ...
    def turn_taken(self): ...
    def begin(self): ...
    def words(self, text): ...
    def audio_done(self): ...
    def tool_called(self, call, name, *, by_caller): ...
    def tool_ended(self, call, name): ...
    def turn_over(self): ...
    def error(self, message): ...


def packed(data):
    return base64.b64encode(data).decode()


def pcm(data):
    return np.frombuffer(base64.urlsafe_b64decode(data) if isinstance(data, str) else data, "<i2")
