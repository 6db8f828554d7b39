"""The scenario file's keys. `yaml_reader` fills these in, and the JSON Schema is made from them."""

import json
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from gate.config.connect import Connect
from gate.model.settings import Greeting


class Duration(float):
    """Milliseconds, written with a unit."""


class Decibels(float):
    """A level, written as `-20` or `-20dB`."""


class Ratio(float):
    """How far one level stands above another, written as `10` or `10dB`."""


def _doc(text: str) -> Meta:
    return Meta(description=text)


class _Section(Struct, forbid_unknown_fields=True):
    pass


class BuildFrom(_Section):
    """Where the agent shows its build. Give one of the three."""

    header: Annotated[str | None, _doc("A header of the handshake's response")] = None
    message: Annotated[str | None, _doc("A dotted path into one of the agent's JSON messages")] = None
    url: Annotated[str | None, _doc("An address whose body is the stamp, or JSON holding it at `path`")] = (
        None
    )
    path: Annotated[str | None, _doc("With `url`: a dotted path into the JSON that it returns")] = None


class IceServer(_Section):
    """A STUN or TURN server."""

    url: str
    username: str | None = None
    credential: str | None = None


class Agent(_Section):
    """The agent to call. With no `url`, the reference agent."""

    url: Annotated[
        str | None,
        _doc("A WebSocket, a SIP address, or http(s):// for WebRTC, a webhook or an API"),
    ] = None
    protocol: Annotated[
        str | None, _doc("A name from docs/protocols.md, such as realtime or twilio, or a plugin's")
    ] = None
    headers: dict[str, str] = {}
    connect: Connect | None = None
    build: Annotated[str | None, _doc("Another stamp fails the run, and so does none")] = None
    build_from: BuildFrom | None = None
    session: Annotated[Any, _doc("The agent's definition, passed through as written")] = None
    rate: Annotated[int | None, _doc("Samples a second, where the protocol does not say")] = None
    options: Annotated[dict[str, Any], _doc("Settings of the chosen protocol")] = {}
    account: Annotated[str | None, _doc("Calls to one account run one at a time")] = None
    ca_file: Annotated[str | None, _doc("A PEM file of further certificates to trust")] = None
    ice_servers: Annotated[list[IceServer], _doc("STUN and TURN servers. None is contacted otherwise")] = []
    reference: Annotated[dict[str, Any], _doc("Options of the reference agent")] = {}


class Tool(_Section):
    """A tool that the gate answers."""

    result: Annotated[Any, _doc("Text as it is; anything else as JSON")] = None
    delay: Duration = field(default_factory=lambda: Duration(0))
    silent: Annotated[bool, _doc("No speech need follow it")] = False

    @property
    def text(self) -> str:
        """The result, as it is sent to the agent."""
        if self.result is None:
            return "{}"
        return self.result if isinstance(self.result, str) else json.dumps(self.result)


class Expect(_Section):
    """What must follow a line."""

    speaker: Annotated[str | None, _doc("Who must answer, as the reply's metadata names them")] = None
    silence: Annotated[bool, _doc("The agent must not answer")] = False
    speech: Annotated[Duration | None, _doc("The reply must have at least this much voice")] = None


class Line(_Section):
    """What the caller says: a recording, a text to synthesise, keys to press, or nothing."""

    audio: Annotated[str | None, _doc("An audio file, relative to the scenario")] = None
    say: Annotated[str | None, _doc("Text to synthesise; beside `audio`, a label")] = None
    voice: str | None = None
    dtmf: Annotated[str | None, _doc("Keys to press: 0 to 9, * and #")] = None
    quiet: Annotated[Duration | None, _doc("The quiet window for the reply to this line")] = None
    interrupt: Annotated[Duration | None, _doc("Start this long after the agent is first heard")] = None
    backchannel: Annotated[bool, _doc("It must not stop the agent, and needs no turn")] = False
    expect: Expect | Literal["silence", "prompt"] | None = None
    wait: Annotated[Duration | None, _doc("Start no sooner than this after the agent's last word")] = None
    tool: Annotated[bool, _doc("A filler comes first, and the answer is what follows it")] = False
    silence: Annotated[Duration | None, _doc("Say nothing for this long")] = None

    @property
    def keys(self) -> str:
        """The keys to press, without the spaces and dashes between them."""
        return re.sub(r"[\s-]", "", self.dtmf or "")


class Caller(_Section):
    """What the caller's microphone picks up besides the lines."""

    background: Annotated[str, _doc("An audio file that plays through the whole call, in a loop")]
    snr: Annotated[Ratio, _doc("How far the lines stand above it")] = field(default_factory=lambda: Ratio(15))


class Echo(_Section):
    """Played audio leaks back into the microphone, as on a speakerphone."""

    level: Decibels = field(default_factory=lambda: Decibels(-20))
    delay: Duration = field(default_factory=lambda: Duration(150))


class Step(_Section):
    """One thing to do on the page: `click`, `fill` with `text`, or `wait`."""

    click: str | None = None
    fill: str | None = None
    text: str | None = None
    wait: Annotated[str | None, _doc("A selector to wait for, or a duration")] = None


class Client(_Section):
    """Your own web client, driven in Chromium."""

    page: str
    start: Annotated[str | list[Step] | None, _doc("What to click, or a list of steps")] = None
    stamp: Annotated[str | None, _doc("Where the page shows its build")] = None
    build: Annotated[str | None, _doc("Another stamp fails the run, and so does none")] = None
    socket: Annotated[str | None, _doc("Part of the address of the WebSocket that carries the call")] = None
    chromium: Annotated[str | None, _doc("The browser's program, if it is not found by itself")] = None


class Scenario(_Section):
    """A playgate scenario: whom to call, over which network, and what to say."""

    lines: list[Line] = []
    name: Annotated[str | None, _doc("For results and reports. Default: the file's name")] = None
    agent: Agent = field(default_factory=Agent)
    client: Client | None = None
    profile: Annotated[str | list[str], _doc("A name, a file or a netem string; a list is a call each")] = (
        "clean"
    )
    seed: int = 0
    player: Annotated[str | None, _doc("content, content:PREBUFFER, fixed:LEAD, immediate or jitter")] = None
    completion: Annotated[str | list[str] | None, _doc("A subset of text, done, heard and quiet")] = None
    greeting: Greeting = "optional"
    timeout: Annotated[Duration, _doc("The longest wait with no speech arriving or playing")] = field(
        default_factory=lambda: Duration(20_000)
    )
    speech_level: Annotated[Decibels | None, _doc("Audio above this many dBFS is speech")] = None
    voice: Annotated[str | None, _doc("For `say`: a Piper voice's name, folder or .onnx file")] = None
    words: Annotated[
        bool | str, _doc("Transcribe the replies: true, or a Whisper model's name or folder")
    ] = False
    echo: Echo | bool = False
    caller: Caller | None = None
    tools: dict[str, Tool] = {}
    limits: Annotated[
        dict[str, str],
        _doc("voice_to_voice, answer, stop, pause, dead_air and reply as durations; KIND: N allows N"),
    ] = {}
