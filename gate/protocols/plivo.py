"""Plivo Audio Streaming, with the gate in Plivo's place."""

import json
import secrets
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from gate.protocols.base import Config, Output, from_base64, text_option, to_base64
from gate.protocols.carrier import Carrier, chosen_rate
from player.codecs import AudioFormat, Encoding

_ENCODINGS: dict[str, Encoding] = {"audio/x-mulaw": "ulaw", "audio/x-l16": "pcm16"}
_RATES = {"audio/x-mulaw": (8000,), "audio/x-l16": (8000, 16_000, 24_000)}


class Plivo(Carrier):
    """Each of the agent's chunks states its own format, and a cleared checkpoint is never echoed."""

    name = "Plivo"
    option_names = ("parameters", "content_type")

    def __init__(self, config: Config) -> None:
        self._type = text_option(config, "content_type", "audio/x-mulaw").lower()
        if self._type not in _ENCODINGS:
            raise ValueError(
                f"`options.content_type` must be {' or '.join(_ENCODINGS)}. Give the rate as `rate`"
            )
        rate = chosen_rate(config, *_RATES[self._type])
        super().__init__(config, AudioFormat(_ENCODINGS[self._type], rate))
        self._stream = str(uuid4())
        self._extra = {"extra_headers": json.dumps(self.parameters)}

    def open(self, now_ms: float) -> None:
        start = {
            "callId": str(uuid4()),
            "streamId": self._stream,
            "accountId": f"MA{secrets.token_hex(9).upper()}",
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": self._type, "sampleRate": self.format.rate},
        }
        self.send_json(
            {"event": "start", "sequenceNumber": self.next_sequence(), "start": start, **self._extra}
        )

    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        match event := fields.get("event"):
            case "playAudio" if fields.get("streamId", self._stream) == self._stream:
                yield from self._play_audio(now_ms, fields["media"])
            case "playAudio" | "checkpoint" | "clearAudio" if fields.get("streamId") != self._stream:
                yield self.dropped(f"`{event}` without this call's streamId", audio=event == "playAudio")
            case "checkpoint":
                name = fields["name"]
                yield self.mark(
                    name, lambda cleared: None if cleared else self._send("playedStream", name=name)
                )
            case "clearAudio":
                yield self.clear()
                self._send("clearedAudio")
            case "sendDTMF":
                pass  # keys for the far end, which a caller does not act on
            case _:
                yield self.dropped("a message other than playAudio, checkpoint or clearAudio")

    def _play_audio(self, now_ms: float, media: dict[str, Any]) -> Iterator[Output]:
        kind, _, named_rate = str(media.get("contentType")).lower().replace(" ", "").partition(";rate=")
        rate = str(media.get("sampleRate") or named_rate)
        if rate in map(str, _RATES.get(kind, ())):
            yield from self.play(
                now_ms, from_base64(media["payload"]), AudioFormat(_ENCODINGS[kind], int(rate))
            )
        else:
            yield self.dropped("`playAudio` without a valid contentType and sampleRate", audio=True)

    def send_media(self, data: bytes) -> None:
        place = {"track": "inbound", "timestamp": str(self.stream_ms), "chunk": self.chunks + 1}
        self._send("media", media={**place, "payload": to_base64(data)}, **self._extra)

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        key = {"track": "inbound", "digit": digit, "timestamp": str(self.stream_ms)}
        self._send("dtmf", dtmf=key, **self._extra)

    def _send(self, event: str, **body: object) -> None:
        self.send_json(
            {"event": event, "sequenceNumber": self.next_sequence(), "streamId": self._stream, **body}
        )
