"""Telnyx media streaming in its RTP mode, with the gate in Telnyx's place."""

import secrets
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from gate.protocols.base import Config, Output, text_option
from gate.protocols.carrier import TwilioLike
from player.codecs import AudioFormat, Encoding

_CODECS: dict[str, Encoding] = {"PCMU": "ulaw", "PCMA": "alaw"}
_MOST_BYTES = 30 * 8000


class Telnyx(TwilioLike):
    """Like Twilio's dialect in snake_case, but the agent's messages name no stream."""

    name = "Telnyx"
    stream_key = "stream_id"
    option_names = (*TwilioLike.option_names, "codec", "agent_codec")

    def __init__(self, config: Config) -> None:
        self._codec = _codec(config, "codec", "PCMU")
        super().__init__(config, AudioFormat(_CODECS[self._codec], 8000))
        # It is set when the stream is asked for, and never shown on the socket.
        self.agent_format = AudioFormat(_CODECS[_codec(config, "agent_codec", self._codec)], 8000)
        self.stream = str(uuid4())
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
        self.send_event("start", start | ({"custom_parameters": self.parameters} if self.parameters else {}))

    def is_for_this_call(self, fields: dict[str, Any]) -> bool:
        return True

    def media(self, now_ms: float, data: bytes) -> Iterable[Output]:
        if len(data) > _MOST_BYTES:
            return [self.dropped("over 30 s of audio in one message", audio=True)]
        return self.play(now_ms, data)

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self.send_event("dtmf", {"digit": digit})

    def close(self, now_ms: float) -> None:
        self.send_event("stop", self._ids)


def _codec(config: Config, option: str, default: str) -> str:
    if (codec := text_option(config, option, default).upper()) not in _CODECS:
        raise ValueError(f"`options.{option}` must be {' or '.join(_CODECS)}")
    return codec
