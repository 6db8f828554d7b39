"""What the agent tells its connections. Each wire protocol says these in its own words."""

from dataclasses import dataclass
from typing import Literal

from pipeline.audio import Clip
from pipeline.latency import Latency

Trigger = Literal["speech", "membership"]


@dataclass(frozen=True, slots=True)
class Reply:
    """One stretch of a character's speech. A tool turn has two: the filler and the answer."""

    id: str
    line: int  # the caller's line that it answers, from 1; the arrival is 0
    speaker: str
    caller: str | None  # nobody, for the arrival
    trigger: Trigger


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool that a reply asks for."""

    name: str
    arguments: str = "{}"  # JSON
    id: str = ""  # the agent fills this in


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    """A caller is taking the floor. Sent once that is certain, so never for a backchannel."""

    caller: str
    line: int
    onset_ms: float  # on the clock of the caller's audio


@dataclass(frozen=True, slots=True)
class TurnTaken:
    """The caller's utterance has ended, and counts as a turn."""

    caller: str
    end_ms: float  # on the clock of the caller's audio


@dataclass(frozen=True, slots=True)
class Transcribed:
    """The words of an utterance are known."""

    caller: str
    text: str


@dataclass(frozen=True, slots=True)
class Backchannel:
    """The caller said something that is no turn."""

    caller: str


@dataclass(frozen=True, slots=True)
class Routed:
    """A line has been given to a character, or to none."""

    caller: str
    character: str | None  # None: the line was for nobody who may answer


@dataclass(frozen=True, slots=True)
class BargeIn:
    """A caller cut a character off in mid-speech."""

    speaker: str


@dataclass(frozen=True, slots=True)
class ReplyStarted:
    """A reply has begun."""

    reply: Reply


@dataclass(frozen=True, slots=True)
class Said:
    """The words of the audio that follows."""

    reply: Reply
    text: str


@dataclass(frozen=True, slots=True)
class Audio:
    """A chunk of a reply: `clip` from `start_ms` to `end_ms`."""

    reply: Reply
    clip: Clip
    start_ms: float
    end_ms: float

    @property
    def duration_ms(self) -> float:
        return self.end_ms - self.start_ms


@dataclass(frozen=True, slots=True)
class AudioDone:
    """The reply's last chunk has been sent. It may be seconds from being heard."""

    reply: Reply


@dataclass(frozen=True, slots=True)
class ToolCalled:
    """A reply has called a tool."""

    reply: Reply
    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolFinished:
    """A tool has returned."""

    reply: Reply
    call: ToolCall
    output: str


@dataclass(frozen=True, slots=True)
class ToolRefused:
    """A tool needed a permission that its turn lacks."""

    reply: Reply
    call: ToolCall


Ending = Literal["completed", "barge_in", "cancelled", "failed"]


@dataclass(frozen=True, slots=True)
class ReplyEnded:
    """Nothing more will be sent for this reply."""

    reply: Reply
    ending: Ending = "completed"


@dataclass(frozen=True, slots=True)
class Receipt:
    """A playback is over, on the clock of a listener who plays each chunk as soon as possible."""

    reply: Reply
    outcome: Literal["finished", "interrupted"]
    started_ms: float
    played_ms: float


@dataclass(frozen=True, slots=True)
class Failed:
    """A provider raised or hung. Its turn is over, and the call goes on."""

    provider: str
    message: str


@dataclass(frozen=True, slots=True)
class TurnEnded:
    """The agent has finished with a line."""

    line: int
    latency: Latency


# The agent never sends the four below: they arise between it and the wire.


@dataclass(frozen=True, slots=True)
class Sound:
    """Audio in the wire's own encoding."""

    reply: Reply | None  # None: the idle sound between replies
    data: bytes


@dataclass(frozen=True, slots=True)
class Undecodable:
    """A message of audio whose payload is not base64."""

    reply: Reply


@dataclass(frozen=True, slots=True)
class Verbatim:
    """A message to send exactly as it is."""

    message: str


@dataclass(frozen=True, slots=True)
class HangUp:
    """The agent ends the call."""


CallerEvent = SpeechStarted | TurnTaken | Transcribed | Backchannel | Routed
ReplyEvent = (
    ReplyStarted | Said | Audio | AudioDone | ToolCalled | ToolFinished | ToolRefused | ReplyEnded | Receipt
)
Event = CallerEvent | ReplyEvent | BargeIn | Failed | TurnEnded | Sound | Undecodable | Verbatim | HangUp
