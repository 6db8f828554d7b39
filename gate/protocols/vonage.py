"""The Vonage Voice API's WebSocket, with the gate in Vonage's place."""

import json
from collections.abc import Iterator
from typing import Any

from gate.protocols.base import Config, Output
from gate.protocols.carrier import KEY_MS, Carrier, chosen_rate
from player.codecs import AudioFormat


class Vonage(Carrier):
    """Carries PCM in binary frames, at one rate both ways."""

    name = "Vonage"
    option_names = ("parameters",)
    binary_audio = True
    most_queued_ms = 3072 * 20.0  # its buffer, in packets of 20 ms

    def __init__(self, config: Config) -> None:
        super().__init__(config, AudioFormat("pcm16", chosen_rate(config, 16_000, 8000, 24_000)))

    def open(self, now_ms: float) -> None:
        kind = f"audio/l16;rate={self.format.rate}"
        self.send_json({**self.parameters, "event": "websocket:connected", "content-type": kind})

    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        match fields.get("action"):
            case "notify":
                echo = {"event": "websocket:notify", "payload": fields.get("payload", {})}
                yield self.mark(json.dumps(echo["payload"]), lambda cleared: self.send_json(echo))
            case "clear":
                yield self.clear()
                self.send_json({"event": "websocket:cleared"})
            case _:
                yield self.dropped("a text message other than notify or clear")

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self.send_json({"event": "websocket:dtmf", "digit": digit, "duration": KEY_MS})
