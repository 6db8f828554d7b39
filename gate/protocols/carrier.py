"""What the carriers' WebSocket dialects share. The gate takes the carrier's place, and the agent serves."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

import msgspec

from gate import events as ev
from gate.model.redaction import BLANK
from gate.model.wire import FRAME_MS, Message, Sound
from gate.protocols.base import (
    Config,
    Output,
    Protocol,
    from_base64,
    parse_json,
    text_option,
    to_base64,
    wire_bps,
)
from player.codecs import AudioFormat, Samples, encode

KEY_MS = 200  # how long the caller is said to hold a key down
# A parameter this long may be a token, and is blanked wherever the agent repeats it.
_TOKEN_CHARS = 8


@dataclass(slots=True)
class PendingMark:
    """A place in the queue that the agent wants to hear about."""

    echo: Callable[[bool], None]  # is told whether the place was cleared before it played
    cleared: bool = False


class Carrier(Protocol):
    """Plays the agent's audio in order, echoes its marks, and drops what the real carrier would drop."""

    signals = frozenset({"clear"})
    # No carrier publishes its player. This is a model of one that starts almost at once.
    player = "fixed:60ms"
    drops_queue_at_close = True
    sends_dtmf = True
    option_names: ClassVar[tuple[str, ...]] = ("parameters", "from", "to")

    name: ClassVar[str]
    binary_audio: ClassVar[bool] = False  # audio travels in binary frames, and not as base64 in JSON
    most_queued_ms: ClassVar[float] = inf

    def __init__(self, config: Config, format: AudioFormat) -> None:
        super().__init__(config)
        self.use_format(format)
        parameters = config.options.get("parameters") or {}
        if not isinstance(parameters, dict) or any(
            isinstance(value, dict | list | None) for value in parameters.values()
        ):
            raise ValueError("`options.parameters` must map names to texts")
        self.parameters: dict[str, str] = {}
        self.add_parameters(parameters)
        # 555-01xx numbers are reserved for fiction.
        self.caller = self._number("from", "+12025550100")
        self.called = self._number("to", "+12025550101")
        self.marks: deque[PendingMark] = deque()
        self.chunks = 0  # of the caller's audio, sent so far
        self._sequence = 0
        self._queued_until_ms = 0.0

    @abstractmethod
    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterable[Output]:
        """Act on one of the agent's JSON messages."""

    def send_media(self, data: bytes) -> None:
        """Send one frame of the caller's audio, already encoded."""
        self.outbox.append(data)

    def use_format(self, format: AudioFormat) -> None:
        """Set the format of the audio, both ways."""
        self.format = self.agent_format = format
        self.caller_rate = format.rate
        bps = wire_bps(format, in_base64=not self.binary_audio)
        self.wire_bps = (bps, bps)

    def add_parameters(self, parameters: Mapping[Any, Any]) -> None:
        """Add values to pass to the agent. Those that are there already stand."""
        for name, value in parameters.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            self.parameters.setdefault(str(name), text)
            if len(text) >= _TOKEN_CHARS:
                self.config.secrets.add(text)

    def _number(self, name: str, default: str) -> str:
        number = self.config.options.get(name)
        # YAML drops the plus.
        return f"+{number}" if type(number) is int else text_option(self.config, name, default)

    def next_sequence(self) -> int:
        """Number the next message to the agent, from 1."""
        self._sequence += 1
        return self._sequence

    @property
    def stream_ms(self) -> int:
        """How much of the caller's audio has been sent."""
        return round(self.chunks * FRAME_MS)

    def receive(self, now_ms: float, message: Message) -> Iterable[Output]:
        if isinstance(message, str):
            return self.command(now_ms, parse_json(message))
        if self.binary_audio:
            return self.play(now_ms, message)
        return [self.dropped("a binary frame", audio=True)]

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        self.send_media(encode(samples, self.format.encoding))
        self.chunks += 1

    def dropped(self, what: str, *, audio: bool = False) -> ev.Malformed:
        """Report a message that the real carrier would not act on."""
        return ev.Malformed(f"{what}, which {self.name} drops", audio)

    def queued_ms(self, now_ms: float) -> float:
        """Work out how much audio a carrier that plays on arrival would still hold."""
        return max(0.0, self._queued_until_ms - now_ms)

    def play(self, now_ms: float, data: bytes, format: AudioFormat | None = None) -> Iterator[Output]:
        """Queue the agent's audio, as far as the carrier has room for it."""
        format = format or self.agent_format
        bytes_per_ms = format.rate * format.sample_bytes / 1000
        queued_ms = self.queued_ms(now_ms)
        if len(data) > (room := (self.most_queued_ms - queued_ms) * bytes_per_ms):
            ahead = f"audio over {self.most_queued_ms / 1000:.0f} s ahead of playback"
            yield self.dropped(ahead, audio=True)
            data = data[: max(0, int(room)) // 2 * 2]
        self._queued_until_ms = now_ms + queued_ms + len(data) / bytes_per_ms
        yield Sound(data, format)

    def mark(self, name: str, echo: Callable[[bool], None]) -> ev.Mark:
        """Queue a mark. `echo` is called when playback reaches it, or when it is cleared."""
        if not isinstance(name, str):
            raise TypeError("the name of a mark must be text")
        self.marks.append(PendingMark(echo))
        return ev.Mark(name)

    def clear(self) -> ev.Clear:
        """Empty the queue."""
        self._queued_until_ms = 0.0
        for mark in self.marks:
            mark.cleared = True
        return ev.Clear()

    def mark_played(self, now_ms: float, name: str) -> None:
        if self.marks:  # they come back in order, and names may repeat
            mark = self.marks.popleft()
            mark.echo(mark.cleared)

    def as_text(self, message: Message) -> str:
        text = super().as_text(message)
        # Keys may spell a PIN, and a parameter of any length may be one.
        private = {"digit", "dtmf", "extra_headers", *self.parameters}
        try:
            fields = msgspec.json.decode(text)
            blanked = _blanked(fields, private)
        except (ValueError, RecursionError):
            return text
        return text if blanked == fields else msgspec.json.encode(blanked).decode()


class TwilioLike(Carrier):
    """Speaks Twilio's shape of message, whose body lies under the name of its `event`."""

    sequence_key: ClassVar[str] = "sequence_number"
    stream_key: ClassVar[str]
    media_track: ClassVar[Mapping[str, str]] = {"track": "inbound"}
    stream: str  # the id of this call's stream

    def is_for_this_call(self, fields: dict[str, Any]) -> bool:
        """Say whether one of the agent's messages names this call's stream."""
        return fields.get(self.stream_key) == self.stream

    def media(self, now_ms: float, data: bytes) -> Iterable[Output]:
        """Take the audio of one of the agent's messages."""
        return self.play(now_ms, data)

    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        match event := fields.get("event"):
            case "media" | "mark" | "clear" if not self.is_for_this_call(fields):
                yield self.dropped(f"`{event}` without this call's {self.stream_key}", audio=event == "media")
            case "media":
                yield from self.media(now_ms, from_base64(fields["media"]["payload"]))
            case "mark":
                name = fields["mark"]["name"]
                yield self.mark(name, lambda cleared: self.send_event("mark", {"name": name}))
            case "clear":
                yield self.clear()
            case _:
                yield self.dropped("a message other than media, mark or clear")

    def send_media(self, data: bytes) -> None:
        place = {**self.media_track, "chunk": str(self.chunks + 1), "timestamp": str(self.stream_ms)}
        self.send_event("media", {**place, "payload": to_base64(data)})

    def send_event(self, event: str, body: dict[str, Any]) -> None:
        """Send a numbered message that names the stream."""
        sequence = str(self.next_sequence())
        self.send_json(
            {"event": event, self.sequence_key: sequence, self.stream_key: self.stream, event: body}
        )


def _blanked(value: Any, names: set[str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: BLANK if key in names and isinstance(inner, str) else _blanked(inner, names)
        for key, inner in value.items()
    }


def chosen_rate(config: Config, *rates: int) -> int:
    """Return `agent.rate`, which must be one that the carrier offers. The first is the default."""
    if config.rate not in (None, *rates):
        raise ValueError(f"`rate` must be {' or '.join(map(str, sorted(rates)))} on this protocol")
    return config.rate or rates[0]
