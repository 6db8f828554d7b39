"""What a wire protocol is: messages to calls on a `Caller`, and the agent's events to messages."""

import base64
import json
import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

from pipeline.events import Event
from pipeline.options import Options
from player.codecs import AudioFormat

Message = str | bytes
NOT_BASE64 = "!!not base64!!"


class Caller(Protocol):
    """What a client can do to the agent. Those that return a bool return False when they did not apply."""

    def ready(self, now_ms: float) -> None: ...
    def audio(self, now_ms: float, data: bytes) -> None: ...
    def commit(self, now_ms: float) -> None: ...
    def respond(self, now_ms: float) -> bool: ...
    def cancel(self, now_ms: float) -> bool: ...
    def tool_output(self, call_id: str, output: str) -> bool: ...
    def close(self, now_ms: float) -> None: ...


class Wire(ABC):
    """Turns one protocol's messages into calls on the agent, and its events into messages."""

    input_format: AudioFormat
    output_format: AudioFormat
    shows_tools = False
    can_clear = True

    def __init__(self, options: Options, caller: Caller) -> None:
        self.options = options
        self.caller = caller
        self.outbox: list[Message] = []
        self.ready_by_ms = math.inf  # when to go ahead with a client that has said nothing

    @property
    def playing(self) -> bool:
        """Whether sent speech is known to be still playing."""
        return False

    @abstractmethod
    def open(self, now_ms: float) -> None: ...

    @abstractmethod
    def receive(self, now_ms: float, message: Message) -> None: ...

    @abstractmethod
    def send(self, event: Event) -> None: ...


def read_object(message: Message) -> dict[str, Any]:
    """Read a message that must be a JSON object."""
    try:
        value = json.loads(message)
    except (ValueError, RecursionError):
        raise ValueError("the message is not JSON") from None
    if not isinstance(value, dict):
        raise ValueError("the message is not a JSON object")
    return value


def dig(value: Any, *keys: str) -> Any:
    """Follow keys into nested objects."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def from_base64(value: object) -> bytes:
    """Decode audio from a message."""
    if not isinstance(value, str):
        raise ValueError("audio must be base64 text")
    return base64.b64decode(value, validate=True)


def to_base64(data: bytes) -> str:
    """Encode audio for a message."""
    return base64.b64encode(data).decode()
