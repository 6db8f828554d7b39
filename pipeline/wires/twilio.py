"""Twilio Media Streams, from the side of the application that Twilio dials."""

import json
from typing import Any

from pipeline.events import AudioDone, Event, Receipt, Sound, SpeechStarted, Undecodable
from pipeline.wires.base import NOT_BASE64, Message, Wire, dig, from_base64, read_object, to_base64
from player.codecs import AudioFormat


class TwilioWire(Wire):
    """Speaks Twilio Media Streams."""

    input_format = output_format = AudioFormat("ulaw", 8000)

    def open(self, now_ms: float) -> None:
        self._stream: str | None = None
        self._unmarked = False
        self._marks: set[str] = set()  # one ends each reply, and comes back when that has played

    @property
    def playing(self) -> bool:
        return self._unmarked or bool(self._marks)

    def receive(self, now_ms: float, message: Message) -> None:
        try:
            body = read_object(message)
            audio = from_base64(dig(body, "media", "payload")) if body.get("event") == "media" else b""
        except ValueError:
            return  # the protocol has no way to complain
        match body.get("event"):
            case "start" if isinstance(stream := dig(body, "start", "streamSid"), str):
                self._stream = stream
                self.caller.ready(now_ms)
            case "media":
                self.caller.audio(now_ms, audio)
            case "mark":
                self._marks.discard(str(dig(body, "mark", "name")))
            case "stop":
                self.caller.close(now_ms)

    def send(self, event: Event) -> None:
        match event:
            case Sound():
                self._unmarked |= event.reply is not None
                self._put("media", media={"payload": to_base64(event.data)})
            case Undecodable():
                self._put("media", media={"payload": NOT_BASE64})
            case AudioDone() if self._unmarked:
                self._unmarked = False
                self._marks.add(name := f"reply-{event.reply.id}")
                self._put("mark", mark={"name": name})
            case SpeechStarted() if self.options.barge_in:
                self._clear()
            case Receipt(outcome="interrupted"):
                self._clear()

    def _clear(self) -> None:
        if self.playing:
            self._unmarked = False
            self._marks.clear()
            self._put("clear")

    def _put(self, event: str, **body: Any) -> None:
        self.outbox.append(json.dumps({"event": event, "streamSid": self._stream, **body}))
