"""Everything that judging a call needs to know about how it was set up. Saved with the run: no secrets."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from player.completion import CONDITIONS

DAY_MS = 86_400_000
Ms = Annotated[float, Meta(ge=0, le=DAY_MS)]
Greeting = Literal["optional", "required", "request", "none", "forbidden"]
# What a connection may show besides audio.
SIGNALS = ("text", "done", "tools", "caller_turn", "clear")


class Line(Struct, omit_defaults=True):
    """A caller's line. Its times count from the start of its audio."""

    text: str
    duration_ms: Ms
    voiced_from_ms: Ms
    voiced_to_ms: Ms
    quiet_ms: Ms | None = None
    interrupt_ms: Ms | None = None
    backchannel: bool = False
    expect_speaker: str | None = None
    expect_silence: bool = False
    wait_ms: Ms = 0.0  # from the agent's last word to this line, at least
    tool: bool = False  # a filler comes first, and the answer is what follows it
    expect_speech_ms: Ms | None = None
    silent: bool = False  # the caller says nothing for its duration
    expect_prompt: bool = False


class Limits(Struct, omit_defaults=True):
    """The scenario's `limits`."""

    voice_to_voice_ms: Ms | None = None
    answer_ms: Ms | None = None
    stop_ms: Ms = 1000.0
    pause_ms: Ms | None = None  # left out: PAUSE_MS
    reply_ms: Ms = 300_000.0
    allowed: dict[str, int] = {}  # findings of a kind fail above this many, and warn up to it
    dead_air_ms: Ms | None = None  # left out: DEAD_AIR_MS


PAUSE_MS = 2000.0
DEAD_AIR_MS = 8000.0


class Echo(Struct):
    """How much of the agent's voice gets back into the caller's microphone."""

    level_db: float
    delay_ms: Ms


class Baseline(Struct):
    """The earlier run that voice-to-voice is held against."""

    run: str
    voice_to_voice_ms: float  # its median
    tolerance_ms: float


class Page(Struct):
    """The web client that played the call."""

    address: str  # with secrets blanked
    expected_build: str | None = None


class Shard(Struct, frozen=True):
    """Which share of a command's calls this one belongs to."""

    index: int  # from 1
    count: int
    calls: int  # in all shards together


class Media(Struct, frozen=True):
    """How a call's audio travelled and who played it. Code asks this, and never the transport's name."""

    rtp: bool = False  # audio comes as numbered packets, and not as a stream
    events_apart: bool = False  # events and audio travel separately, so either may come first
    played_by: Literal["gate", "page", "unknown"] = "gate"
    has_caller: bool = True  # the caller's side is known


# By transport.
MEDIA = {
    "websocket": Media(),
    "webrtc": Media(rtp=True, events_apart=True),
    "livekit": Media(rtp=True, events_apart=True),
    "sip": Media(rtp=True),
    "browser": Media(played_by="page"),
    "recording": Media(played_by="unknown", has_caller=False),
}


class Settings(Struct, kw_only=True):
    """How a call was set up. A default is what a run means that was saved before the field existed."""

    scenario: str = "call"
    agent: str = ""  # its address, with secrets blanked
    reference: bool = False  # the agent is our own
    protocol: str = "realtime"
    transport: str = "websocket"
    media: Media = Media()
    signals: list[str] = []
    handshake: bool = False  # nothing may be said before a Ready event
    wire_bps: tuple[float, float] = (0.0, 0.0)  # what its audio needs, down and up
    drops_queue_at_close: bool = False
    profile: str = "clean"
    link: dict[str, Any] = {}  # the profile itself
    seed: int = 0
    player: str = "content"
    completion: list[str] = field(default_factory=lambda: list(CONDITIONS))
    quiet_ms: Ms = 1200.0  # the quiet window
    blind_quiet_ms: Ms = 3000.0  # the quiet window where tools cannot be seen
    device: str = "null"
    latency_ms: Ms = 0.0  # of the output device
    greeting: Greeting = "optional"
    timeout_ms: Ms = 20_000.0
    speech_level_dbfs: float | None = None
    labels: Literal["level", "net"] = "level"  # what told the agent's speech from its other sound
    words: str | None = None  # the Whisper model that transcribes the replies
    counts_blind_pauses: bool = False  # format 1 did so, where no audio-done shows that the reply goes on
    silent_tools: list[str] = []
    tool_delays_ms: dict[str, Ms] | None = None  # of the tools that the gate answers. None: not known
    lines: list[Line] = []
    limits: Limits = field(default_factory=Limits)
    echo: Echo | None = None
    caller_snr_db: float | None = None  # how far the lines stand above the caller's background, if any
    expected_build: str | None = None
    page: Page | None = None
    baseline: Baseline | None = None
    parallel: int = 1
    take: int = 1
    replay_of: str | None = None
    label: str | None = None  # names the release
    shard: Shard | None = None
    retake_of: str | None = None  # the folder of the spoiled take that this call replaces
    # A replay under other settings cannot say when the agent would have stopped for an interruption.
    stop_unobservable: bool = False

    @property
    def must_greet(self) -> bool:
        """Whether the agent has to speak first."""
        return self.greeting in ("required", "request")
