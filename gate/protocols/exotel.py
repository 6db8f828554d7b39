"""Exotel's Voicebot applet, with the gate in Exotel's place."""

import secrets
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from gate import events as ev
from gate.model.wire import Unreachable
from gate.protocols.base import Address, Config, Output, Post, from_base64, text_option, to_base64
from gate.protocols.carrier import KEY_MS, Carrier, chosen_rate
from player.codecs import AudioFormat

_RATES = (8000, 16_000, 24_000)
_BLOCK_BYTES, _MOST_BYTES = 320, 100_000


class Exotel(Carrier):
    """Carries PCM in base64, and writes every number as text."""

    name = "Exotel"
    option_names = (*Carrier.option_names, "account_sid")

    def __init__(self, config: Config) -> None:
        super().__init__(config, AudioFormat("pcm16", chosen_rate(config, *_RATES)))
        self._stream = secrets.token_hex(16)
        self._ids = {
            "call_sid": secrets.token_hex(16),
            "account_sid": text_option(config, "account_sid", "test"),
        }

    async def locate(self, address: Address, post: Post) -> Address:
        """The address's query chooses the rate, and the rest of it is passed on as parameters."""
        query = dict(parse_qsl(urlsplit(address.url).query))
        if (rate := query.pop("sample-rate", str(self.format.rate))) not in map(str, _RATES):
            raise Unreachable("the address's `sample-rate` must be 8000, 16000 or 24000")
        self.use_format(AudioFormat("pcm16", int(rate)))
        self.add_parameters(query)
        return address

    def open(self, now_ms: float) -> None:
        self.send_json({"event": "connected"})
        rate = self.format.rate
        start = {
            "stream_sid": self._stream,
            **self._ids,
            "from": self.caller,
            "to": self.called,
            "custom_parameters": self.parameters,
            "media_format": {
                "encoding": "base64",
                "sample_rate": str(rate),
                "bit_rate": f"{rate * 16 // 1000}kbps",
            },
        }
        self._send("start", start)

    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        # Agents in production spell it both ways.
        stream = fields.get("stream_sid", fields.get("streamSid"))
        match event := fields.get("event"):
            case "media" | "mark" | "clear" if stream != self._stream:
                yield self.dropped(f"`{event}` without this call's stream_sid", audio=event == "media")
            case "media":
                data = from_base64(fields["media"]["payload"])
                if len(data) % _BLOCK_BYTES:
                    yield ev.Malformed(
                        "a chunk that is no multiple of 320 bytes, which Exotel says leaves gaps"
                    )
                if len(data) > _MOST_BYTES:
                    yield ev.Malformed("a chunk of over 100 kB, which Exotel says causes timeouts")
                yield from self.play(now_ms, data)
            case "mark":
                name = fields["mark"]["name"]
                yield self.mark(name, lambda cleared: self._send("mark", {"name": name}))
            case "clear":
                yield self.clear()
            case _:
                yield self.dropped("a message other than media, mark or clear")

    def send_media(self, data: bytes) -> None:
        place = {"chunk": str(self.chunks + 1), "timestamp": str(self.stream_ms)}
        self._send("media", {**place, "payload": to_base64(data)})

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self._send("dtmf", {"digit": digit, "duration": str(KEY_MS)})

    def close(self, now_ms: float) -> None:
        self._send("stop", {**self._ids, "reason": "callended"})

    def _send(self, event: str, body: dict[str, Any]) -> None:
        sequence = str(self.next_sequence())
        self.send_json({"event": event, "sequence_number": sequence, "stream_sid": self._stream, event: body})
