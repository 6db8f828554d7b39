"""Exotel's Voicebot applet, with the gate in Exotel's place."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

from gate import events as ev
from gate.model.wire import Unreachable
from gate.protocols.base import Address, Config, Output, Post, text_option
from gate.protocols.carrier import KEY_MS, TwilioLike, chosen_rate
from player.codecs import AudioFormat

_RATES = (8000, 16_000, 24_000)
_BLOCK_BYTES, _MOST_BYTES = 320, 100_000


class Exotel(TwilioLike):
    """Carries PCM in base64, and writes every number as text."""

    name = "Exotel"
    stream_key = "stream_sid"
    media_track: ClassVar[Mapping[str, str]] = {}
    option_names = (*TwilioLike.option_names, "account_sid")

    def __init__(self, config: Config) -> None:
        super().__init__(config, AudioFormat("pcm16", chosen_rate(config, *_RATES)))
        self.stream = secrets.token_hex(16)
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
            "stream_sid": self.stream,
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
        self.send_event("start", start)

    def is_for_this_call(self, fields: dict[str, Any]) -> bool:
        # Agents in production spell it both ways.
        return bool(fields.get("stream_sid", fields.get("streamSid")) == self.stream)

    def media(self, now_ms: float, data: bytes) -> Iterator[Output]:
        if len(data) % _BLOCK_BYTES:
            yield ev.Malformed("a chunk that is no multiple of 320 bytes, which Exotel says leaves gaps")
        if len(data) > _MOST_BYTES:
            yield ev.Malformed("a chunk of over 100 kB, which Exotel says causes timeouts")
        yield from self.play(now_ms, data)

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self.send_event("dtmf", {"digit": digit, "duration": str(KEY_MS)})

    def close(self, now_ms: float) -> None:
        self.send_event("stop", {**self._ids, "reason": "callended"})
