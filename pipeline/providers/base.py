"""The interfaces of providers. None of their methods may block: see pipeline.jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.audio import Clip
from pipeline.cast import Character
from pipeline.endpointer import Patience, judge_thought
from pipeline.events import ToolCall
from pipeline.jobs import Steps
from player.codecs import Samples


class Detector(Protocol):
    """Voice activity in one caller's frames."""

    def voiced(self, frame: Samples) -> bool: ...


class Hearing(Protocol):
    """The transcription of one utterance."""

    def feed(self, frame: Samples, voiced: bool) -> str:
        """Take a frame, and give the words known so far."""

    def finish(self) -> Steps[str]:
        """Transcripts of the whole utterance. The last one stands."""

    def cancel(self) -> None: ...


class Transcriber(Protocol):
    """Turns a caller's speech into text."""

    def prepare(self) -> Steps[None]:
        """Ends when it is ready to listen."""

    def listen(self, caller: str) -> Hearing: ...


@dataclass(frozen=True, slots=True)
class Remark:
    """One thing that was said in the conversation."""

    speaker: str
    text: str
    by_character: bool


@dataclass(frozen=True, slots=True)
class Arrival:
    """What the agent's first turn sees. All of it was written by other people."""

    present: tuple[str, ...]
    asker: str | None
    invitation: str


@dataclass(frozen=True, slots=True)
class ToolRound:
    """What a reply said before its tools, and what they returned."""

    said: str
    results: tuple[tuple[ToolCall, str], ...]


@dataclass(frozen=True, slots=True)
class Request:
    """All that a replier needs to write the next reply."""

    character: Character
    line: int
    caller: str | None
    text: str
    history: tuple[Remark, ...]
    arrival: Arrival | None = None
    rounds: tuple[ToolRound, ...] = ()  # what this turn has said and called so far


class Replier(Protocol):
    """Writes a reply, sentence by sentence."""

    def reply(self, request: Request) -> Steps[str | ToolCall]:
        """Sentences and tool calls; nothing, to stay silent. After tools it is asked again."""


class Voice(Protocol):
    """Turns a sentence into speech."""

    def speak(self, text: str, character: Character) -> Steps[Clip]: ...


@dataclass(frozen=True, slots=True)
class Tool:
    """Something that a reply may call."""

    description: str
    run: Callable[[str], Steps[str]]  # from JSON arguments to one output
    needs_permission: bool = False


@dataclass(frozen=True, slots=True)
class Providers:
    """The models that the agent runs on."""

    detector: Callable[[], Detector]
    transcriber: Transcriber
    replier: Replier
    voice: Voice
    tools: Mapping[str, Tool] = field(default_factory=dict)
    patience: Patience = judge_thought
