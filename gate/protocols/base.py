"""What a protocol is: a mapping between one vendor's wire messages and our events, with no clock or socket."""

import base64
import binascii
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec

from gate.events import Blocked, Closed, Event, Observed
from gate.model.redaction import Secrets
from gate.model.wire import Message, Sound, Unreachable
from gate.protocols.credentials import credentials_in
from player.codecs import AudioFormat, Samples

if TYPE_CHECKING:
    from player.rtp_sender import RtpSender


@dataclass(frozen=True, slots=True)
class ToolRequest:
    """A tool call whose arguments are complete. The gate answers it if the scenario lists the tool."""

    call: str
    name: str
    client_only: bool = False  # nobody else can answer it, so the scenario must list it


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
    fetches_token: bool = False  # `agent.connect` will bring a token, so no other credential is needed


@dataclass(frozen=True, slots=True)
class IceServer:
    """One address of a STUN or TURN server that the agent's side named for this call."""

    url: str
    username: str | None = None
    credential: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Address:
    """Where to connect, and what to present there."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    subprotocols: tuple[str, ...] = ()  # to offer when a WebSocket is opened
    ice_servers: tuple[IceServer, ...] = ()  # for WebRTC, besides those of the scenario
    # What the user should check if the credentials are refused.
    check: str = field(default="`agent.headers`", compare=False)
    # Makes the headers that sign a URL and a body. It is called again after each redirect.
    sign: Callable[[str, bytes], Mapping[str, str]] | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request, such as a webhook or an SDP offer."""

    address: Address
    body: bytes = b""
    content_type: str = ""
    method: Literal["POST", "GET", "PATCH", "DELETE"] = "POST"


class Response(bytes):
    """The body of an HTTP response, which also knows its media type."""

    content_type = ""


Post = Callable[[Request], Awaitable[Response]]


class BadAudio(ValueError):
    """A message's audio cannot be decoded."""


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
        # Events that no message of the agent's brought, such as one that `tick` finds to be due.
        self.notices: list[Event] = []
        self.seen_signals: set[str] = set()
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
        """Say whether this address stands for a WebRTC call."""
        return url.lower().startswith("http")

    def check_url(self, url: str) -> None:
        """Raise ValueError, with the remedy, if the config cannot be used at this address."""

    def with_token(self, address: Address, token: str) -> Address:
        """Put the token that `agent.connect` fetched where this protocol's servers look for it."""
        return with_header(address, "Authorization", f"Bearer {token}")

    async def create_call(self, address: Address, post: Post) -> Address:
        """Ask the service for a call, before any transport starts, and return where to join it.

        It may raise Unreachable.
        """
        return address

    async def end_call(self, post: Post) -> None:
        """Tell the service to end the call, however it went. This also follows a `create_call` that failed.

        It may raise Unreachable, and the user is then warned that the call may still be open.
        """

    @classmethod
    def transport(cls, url: str) -> str:
        """Name the transport that reaches this address: a key of `MEDIA`. May raise ValueError."""
        if not cls.uses_webrtc(url):
            return "websocket"
        if cls.data_channel is None:
            raise ValueError("does not run over WebRTC. Give a ws:// or wss:// address")
        return "webrtc"

    async def locate(self, address: Address, post: Post) -> Address:
        """Where to open the WebSocket, for protocols that must ask first. May raise Unreachable."""
        return address

    async def negotiate(self, address: Address, offer: str, post: Post) -> str:
        """Trade an SDP offer for the answer. May raise Unreachable."""
        raise Unreachable("this protocol has no WebRTC flavour")

    def rtp_sender(self) -> "RtpSender":
        """Return what turns the microphone into packets, where audio travels as RTP."""
        from player.rtp_sender import RtpSender

        return RtpSender("opus")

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

    def line_started(self, now_ms: float, *, backchannel: bool) -> None:
        """The caller begins to speak."""

    def line_spoken(self, now_ms: float) -> None:
        """The last of a line's audio has been sent."""

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        """The caller pressed a key."""

    def close(self, now_ms: float) -> None:
        """The caller hangs up."""

    def closed(self, now_ms: float, close: Closed) -> Iterable[Event]:
        """Say what the agent's close means, if it is more than a hang-up."""
        return ()

    def as_text(self, message: Message) -> str:
        """A message that carries no audio, as the timeline keeps it and `build_from` reads it."""
        if isinstance(message, str):
            return message
        return message.decode(errors="replace") if message[:1] == b"{" else f"({len(message)} bytes)"

    def see_signal(self, signal: str) -> Iterator[Observed]:
        """Give the event that says that this agent sends a signal, the first time that it does."""
        if signal not in self.seen_signals:
            self.seen_signals.add(signal)
            yield Observed([signal])

    def send_json(self, message: Mapping[str, Any]) -> None:
        """Send a JSON object in a text frame."""
        self.outbox.append(msgspec.json.encode(message).decode())


def with_header(address: Address, name: str, value: str) -> Address:
    """Return the address with this header, in place of any that has the same name."""
    others = {key: text for key, text in address.headers.items() if key.lower() != name.lower()}
    return replace(address, headers={**others, name: value})


def text_option(config: Config, name: str, default: str | None = None) -> str:
    """Read a text under `agent.options`. With no default, it is required."""
    if name not in config.options:
        if default is None:
            raise ValueError(f"`options.{name}` is missing")
        return default
    if not isinstance(value := config.options[name], str) or not value.strip():
        raise ValueError(f"`options.{name}` must be text, and not empty. Put it in quotes")
    return value.strip()


def api_key(config: Config) -> str:
    """Read `options.api_key`, and keep it out of what is saved. It is empty if `agent.headers` stand in."""
    key = text_option(config, "api_key", "")
    config.secrets.add(key)
    return key


def with_api_key(address: Address, key: str) -> Address:
    """Return the address with the key as its bearer token, if there is a key."""
    address = replace(address, check="`agent.options.api_key`")
    return with_header(address, "Authorization", f"Bearer {key}") if key else address


async def post_json(post: Post, address: Address, body: object) -> dict[str, Any]:
    """Post JSON and return the object in the answer, or an empty one if it holds none."""
    answer = await post(Request(address, msgspec.json.encode(body), "application/json"))
    try:
        return parse_json(answer.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return {}


def ice_servers_in(listed: object, config: Config) -> tuple[IceServer, ...]:
    """Read a list of STUN and TURN servers in the browser's form, and keep their passwords secret."""
    servers = []
    for entry in listed if isinstance(listed, list) else ():
        fields = entry if isinstance(entry, dict) else {"urls": entry}
        username, password = (
            None if fields.get(key) is None else str(fields[key]) for key in ("username", "credential")
        )
        config.secrets.add(password or "")
        urls = fields.get("urls") or fields.get("url")
        for url in urls if isinstance(urls, list) else [urls]:
            if isinstance(url, str) and re.match(r"(stun|turns?):[^/\s]", url):
                servers.append(IceServer(url, username, password))
    return tuple(servers)


_JSON_OBJECT = msgspec.json.Decoder(dict[str, Any])


def parse_json(message: Message) -> dict[str, Any]:
    """Read a JSON object. Anything else raises ValueError."""
    return _JSON_OBJECT.decode(message)


def session_mapping(config: Config, sent_as: str) -> dict[str, Any]:
    """Return `agent.session`, which must be a mapping if it is given."""
    if not isinstance(config.session, dict | None):
        raise ValueError(f"`session` must be a mapping: it is sent as {sent_as}")
    return config.session or {}


def over_quota(close: Closed) -> Iterator[Blocked]:
    """Give the event that ends the call, if a service's close says that the account has run out."""
    # These services give no code for it, only the reason's words.
    if re.search(r"quota|credits|billing|rate.?limit|resource.?exhausted", close.reason, re.I):
        yield Blocked(
            f"the service closed the call ({close.describe()}). Check the account's quota and billing"
        )


def checked_rate(rate: Any) -> int:
    """A rate that the agent or its session names. The microphone runs at it, so it must be a sane one."""
    if not 4000 <= int(rate) <= 192_000:
        raise ValueError(f"{rate} Hz is no audio rate")
    return int(rate)


def to_base64(data: bytes) -> str:
    """Encode bytes for a JSON message."""
    return base64.b64encode(data).decode()


_URL_SAFE = str.maketrans("-_", "+/", "\r\n")


def from_base64(text: str) -> bytes:
    """Decode audio from base64 in either alphabet, padded or not. Anything else raises BadAudio."""
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except (ValueError, TypeError):
        return _from_loose_base64(text)


def _from_loose_base64(text: str) -> bytes:
    try:
        text = text.translate(_URL_SAFE)
        return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)
    except (ValueError, TypeError, AttributeError):
        raise BadAudio("its audio is not base64") from None


def wire_bps(format: AudioFormat, *, in_base64: bool) -> float:
    """Work out the bits a second that real-time audio takes on the wire."""
    return format.rate * format.sample_bytes * 8 * (4 / 3 if in_base64 else 1)
