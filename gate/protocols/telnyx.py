"""Telnyx media streaming in its RTP mode, with the gate in Telnyx's place."""

import secrets
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from gate.protocols.base import Config, Output, from_base64, text_option, to_base64
from gate.protocols.carrier import Carrier
from player.codecs import AudioFormat, Encoding

_CODECS: dict[str, Encoding] = {"PCMU": "ulaw", "PCMA": "alaw"}
_MOST_BYTES = 30 * 8000


class Telnyx(Carrier):
    """Like Twilio's dialect in snake_case, but the agent's messages name no stream."""

    name = "Telnyx"
    option_names = (*Carrier.option_names, "codec", "agent_codec")

    def __init__(self, config: Config) -> None:
        self._codec = _codec(config, "codec", "PCMU")
        super().__init__(config, AudioFormat(_CODECS[self._codec], 8000))
        # It is set when the stream is asked for, and never shown on the socket.
        self.agent_format = AudioFormat(_CODECS[_codec(config, "agent_codec", self._codec)], 8000)
        self._stream = str(uuid4())
        self._ids = {"user_id": str(uuid4()), "call_control_id": f"v3:{secrets.token_urlsafe(40)}"}

    def open(self, now_ms: float) -> None:
        self.send_json({"event": "connected", "version": "1.0.0"})
        start = {
            **self._ids,
            "call_session_id": str(uuid4()),
            "from": self.caller,
            "to": self.called,
            "media_format": {"encoding": self._codec, "sample_rate": 8000, "channels": 1},
        }
        self._send("start", start | ({"custom_parameters": self.parameters} if self.parameters else {}))

    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        match fields.get("event"):
            case "media":
                if len(data := from_base64(fields["media"]["payload"])) > _MOST_BYTES:
                    yield self.dropped("over 30 s of audio in one message", audio=True)
                else:
                    yield from self.play(now_ms, data)
            case "mark":
                name = fields["mark"]["name"]
                yield self.mark(name, lambda cleared: self._send("mark", {"name": name}))
            case "clear":
                yield self.clear()
            case _:
                yield self.dropped("a message other than media, mark or clear")

    def send_media(self, data: bytes) -> None:
        place = {"track": "inbound", "chunk": str(self.chunks + 1), "timestamp": str(self.stream_ms)}
        self._send("media", {**place, "payload": to_base64(data)})

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self._send("dtmf", {"digit": digit})

    def close(self, now_ms: float) -> None:
        self._send("stop", self._ids)

    def _send(self, event: str, body: dict[str, Any]) -> None:
        sequence = str(self.next_sequence())
        self.send_json({"event": event, "sequence_number": sequence, "stream_id": self._stream, event: body})


def _codec(config: Config, option: str, default: str) -> str:
    if (codec := text_option(config, option, default).upper()) not in _CODECS:
        raise ValueError(f"`options.{option}` must be {' or '.join(_CODECS)}")
    return codec
