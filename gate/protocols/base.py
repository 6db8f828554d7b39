"""What a protocol is: a mapping between one vendor's wire messages and our events, with no clock or socket."""

import base64
import binascii
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import msgspec

from gate.events import Event
from gate.model.redaction import Secrets
from gate.model.wire import Message, Sound, Unreachable
from gate.protocols.credentials import credentials_in
from player.codecs import AudioFormat, Samples


@dataclass(frozen=True, slots=True)
class ToolRequest:
    """A tool call whose arguments are complete. The gate answers it if the scenario lists the tool."""

    call: str
    name: str


Output = Event | Sound | ToolRequest


@dataclass(frozen=True, slots=True)
class Config:
    """What the scenario tells a protocol."""

    session: Any = None  # the agent's definition, passed through as written
    rate: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    request_greeting: bool = False
    webrtc: bool = False  # audio travels as RTP, and messages on a data channel
    secrets: Secrets = field(default_factory=Secrets, repr=False)  # what is added here is never saved


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request, such as a webhook or an SDP offer."""

    address: Address
    body: bytes = b""
    content_type: str = ""
    method: Literal["POST", "GET"] = "POST"


Post = Callable[[Request], Awaitable[bytes]]


class Protocol(ABC):
    """One instance serves one call. It sends by appending to `outbox`.

    `__init__` raises ValueError, with the remedy, for a config that it cannot use. `receive` may raise
    ValueError, LookupError, TypeError or AttributeError: the message is then recorded as malformed.
    """

    # Which of `text`, `done`, `tools`, `caller_turn` and `clear` it can observe.
    signals: frozenset[str] = frozenset()
    # The agent takes no audio until the protocol has given a Ready event.
    handshake: bool = False
    player: ClassVar[str] = "content"
    drops_queue_at_close: ClassVar[bool] = False
    option_names: ClassVar[tuple[str, ...]] = ()  # the keys that it takes under `agent.options`
    data_channel: ClassVar[str | None] = None  # its label, if the protocol runs over WebRTC
    sends_dtmf: ClassVar[bool] = False
    names_speakers: ClassVar[bool] = False
    # Of the audio that `send_audio` takes. It may change until Ready.
    caller_rate: int = 24_000
    # Bits a second that real-time audio takes on the wire, down and up: for the warning about narrow links.
    wire_bps: tuple[float, float] = (0.0, 0.0)

    def __init__(self, config: Config) -> None:
        self.config = config
        self.outbox: list[Message] = []
        for value in credentials_in(config.session):
            config.secrets.add(value)

    @abstractmethod
    def receive(self, now_ms: float, message: Message) -> Iterable[Output]:
        """What a message from the agent means. Nothing, for one that is of no interest or unknown."""

    @abstractmethod
    def send_audio(self, now_ms: float, samples: Samples) -> None:
        """The next 20 ms of the caller's microphone, silence included. Not called over WebRTC."""

    @classmethod
    def uses_webrtc(cls, url: str) -> bool:
        return url.lower().startswith("http")

    async def locate(self, address: Address, post: Post) -> Address:
        """Where to open the WebSocket, for protocols that must ask first. May raise Unreachable."""
        return address

    async def negotiate(self, address: Address, offer: str, post: Post) -> str:
        """Trade an SDP offer for the answer. May raise Unreachable."""
        raise Unreachable("this protocol has no WebRTC flavour")

    def open(self, now_ms: float) -> None:
        """The connection is up."""

    def tick(self, now_ms: float) -> None:
        """Called every 20 ms, for keep-alives."""

    def answer_tool(self, now_ms: float, request: ToolRequest, result: str, *, silent: bool) -> None:
        """Give the agent a tool's result. No speech is expected after a silent one."""

    def mark_played(self, now_ms: float, name: str) -> None:
        """Playback has reached a Mark, or it was cleared."""

    def reply_cut(self, now_ms: float, reply: str | None, heard_ms: float) -> None:
        """A reply was cleared after this much of its audio had been heard."""

    def line_spoken(self, now_ms: float) -> None:
        """The last of a line's audio has been sent."""

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        """The caller pressed a key."""

    def close(self, now_ms: float) -> None:
        """The caller hangs up."""

    def as_text(self, message: Message) -> str:
        """A message that carries no audio, as the timeline keeps it and `build_from` reads it."""
        if isinstance(message, str):
            return message
        return message.decode(errors="replace") if message[:1] == b"{" else f"({len(message)} bytes)"

    def send_json(self, message: Mapping[str, Any]) -> None:
        self.outbox.append(msgspec.json.encode(message).decode())


def parse_json(message: Message) -> dict[str, Any]:
    return msgspec.json.decode(message, type=dict[str, Any])


def session_mapping(config: Config, sent_as: str) -> dict[str, Any]:
    if not isinstance(config.session, dict | None):
        raise ValueError(f"`session` must be a mapping: it is sent as {sent_as}")
    return config.session or {}


def checked_rate(rate: Any) -> int:
    """A rate that the agent or its session names. The microphone runs at it, so it must be a sane one."""
    if not 4000 <= int(rate) <= 192_000:
        raise ValueError(f"{rate} Hz is no audio rate")
    return int(rate)


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


_URL_SAFE = str.maketrans("-_", "+/", "\r\n")


def from_base64(text: str) -> bytes:
    """Either alphabet, padded or not."""
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        text = text.translate(_URL_SAFE)
        return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)


def wire_bps(format: AudioFormat, *, in_base64: bool) -> float:
    return format.rate * format.sample_bytes * 8 * (4 / 3 if in_base64 else 1)
