"""`timeline.jsonl`: the only evidence. One header line, then a record a line, appended as the call goes."""

from math import inf
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gate.events import Audio, Event
from gate.model.settings import Echo, Ms, Settings
from gate.model.turns import Outcome, Turn

FORMAT = 2


class _Record(Struct, tag_field="type", omit_defaults=True):
    pass


class Header(_Record, tag="header"):
    """The first line of a timeline."""

    format: int
    started: str  # ISO 8601, UTC
    client_build: str
    command: str  # repeats the run
    settings: Settings


class Received(_Record, tag="received", gc=False):
    """A message from the agent."""

    arrived_ms: Ms  # before the shaper
    at_ms: Ms  # after it
    bytes: Annotated[int, Meta(ge=0, le=1 << 32)]
    events: list[Event]
    raw: str = ""  # its text, unless it carried audio
    datagram: bool = False
    lost: bool = False  # the shaper dropped it
    copy: bool = False  # the shaper made it


class BackgroundPacket(_Record, tag="background", gc=False):
    """An Opus packet of a track beside the agent's voice. It is heard in the recording, and never judged."""

    at_ms: Ms  # after the shaper
    source: int
    sequence: int
    timestamp: int
    payload: bytes


class Sent(_Record, tag="sent"):
    """A message to the agent, other than audio."""

    at_ms: Ms
    raw: str


class LineStarted(_Record, tag="line"):
    """The caller began a line."""

    at_ms: Ms
    line: int
    pinned: bool = False  # in format 1: a replay put this interruption here, whatever was playing


class TurnEnded(_Record, tag="turn_end"):
    """The caller stopped waiting for the reply to a line. Line 0 is the greeting."""

    at_ms: Ms
    line: int
    outcome: Outcome
    met: dict[str, float | None]  # when each completion condition came true, or null

    @classmethod
    def of(cls, turn: Turn) -> "TurnEnded":
        """Make the record of a turn that is over."""
        met = {name: None if at_ms == inf else max(0.0, at_ms) for name, at_ms in turn.met.items()}
        return cls(turn.end_ms, turn.number, turn.outcome, met)


class LineDelivered(_Record, tag="line_delivered"):
    """What the uplink did to a line."""

    at_ms: Ms
    line: int
    lag_ms: Ms  # of its last voiced sample
    hold_ms: Ms  # the longest hole that the agent heard in it
    frame_bytes: Annotated[int, Meta(ge=0, le=1 << 32)]


class Stall(_Record, tag="stall"):
    """The gate itself did not run for this long."""

    at_ms: Ms
    duration_ms: Ms


class Tick(_Record, tag="tick"):
    """Written every second, so that a run which is cut off says how far it got."""

    at_ms: Ms


class Note(_Record, tag="note"):
    """Something that a reader should know, such as a warning given before dialling."""

    at_ms: Ms
    message: str


class Tapped(_Record, tag="tapped", gc=False):
    """A piece of what a page played. Its samples are in `tap.wav`, whose sample 0 is time 0."""

    at_ms: Ms  # when the gate had it
    audio: Audio
    late_ms: float = 0.0  # how far the page's audio clock was behind


class Sounded(_Record, tag="sounded"):
    """One of a page's sources of sound (a context, an element, a track) was audible, or a buffer in one."""

    at_ms: Ms
    duration_ms: Ms
    source: int
    buffer: bool = False


class Slip(_Record, tag="slip"):
    """The audio clock of one of a page's sources lost this much time, or its tap came this late."""

    at_ms: Ms
    duration_ms: Ms
    sounding: bool  # a clock lost it while its source was playing


class LineSpoken(_Record, tag="line_spoken"):
    """A page's microphone began a line."""

    at_ms: Ms
    line: int


class RtcStats(_Record, tag="rtc_stats"):
    """The browser's running totals for a stream of WebRTC audio that a page receives."""

    at_ms: Ms
    stream: int
    totals: dict[str, float]


class PageStamp(_Record, tag="page_stamp"):
    """The build that a page showed."""

    at_ms: Ms
    build: str | None
    stale: bool  # compared before secrets were blanked


class PageError(_Record, tag="page_error"):
    """An error on a page's console, or one that it did not catch."""

    at_ms: Ms
    message: str


class Recorded(_Record, tag="recorded"):
    """What `check` found in a call that had already happened, besides its lines and its labelled audio."""

    at_ms: Ms
    channels: list[int]  # those that are judged, by their numbers in the file
    # For each of them, where a reply starts or ends for a reason that is no fault, such as an interruption.
    open_edges_ms: list[list[float]]
    cut_into: list[list[int]] = []  # for each line, the indexes of the replies that were under way
    answers: list[list[int]] = []  # for the greeting and then each line, likewise
    echo: Echo | None = None  # of the agent, on the caller's side
    unchecked: list[tuple[str, str]] = []  # what, and why
    doubt: str | None = None  # why the call is no pass, even with no fault


class OtherChannel(_Record, tag="other_channel", gc=False):
    """A piece of a further channel of a recording. Its samples are in `channel-N.wav`."""

    at_ms: Ms
    channel: int
    audio: Audio


class Ended(_Record, tag="end"):
    """The last line of a timeline."""

    at_ms: Ms
    # Anything but `complete` makes the run inconclusive.
    outcome: Literal["complete", "interrupted", "unreachable", "rig", "silent"] = "complete"
    message: str = ""


_PageRecord = Tapped | Sounded | Slip | LineSpoken | RtcStats | PageStamp | PageError
Record = (
    Received
    | BackgroundPacket
    | Sent
    | LineStarted
    | TurnEnded
    | LineDelivered
    | Stall
    | Tick
    | Note
    | Ended
    | _PageRecord
    | Recorded
    | OtherChannel
)
