"""The audio socket of jambonz's `listen` and `stream` verbs, with the gate in jambonz's place."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from uuid import uuid4

import soundfile

from gate import events as ev
from gate.protocols.base import Address, BadAudio, Config, Output, Post, checked_rate, from_base64, wire_bps
from gate.protocols.carrier import KEY_MS, Carrier, chosen_rate
from player.codecs import AudioFormat, encode

_RATES = (8000, 16_000, 24_000, 32_000, 48_000, 64_000)
# The SDK takes the first, and the manual names the second.
_SUBPROTOCOLS = ("audio.drachtio.org", "audio.jambonz.org")
_MOST_CLIPS = 12  # one that plays, and a full queue
# A clip that is timed to follow the one before may come this much early without cutting off a word.
_EARLY_MS = 100.0
# What an agent may tell the application, which changes nothing that the caller hears.
_FOR_THE_APPLICATION = ("transcription", "transfer", "error", "json")


class Jambonz(Carrier):
    """The agent streams binary PCM with marks, or sends whole clips in `playAudio`."""

    name = "jambonz"
    option_names = (*Carrier.option_names, "agent_rate")
    binary_audio = True

    def __init__(self, config: Config) -> None:
        super().__init__(config, AudioFormat("pcm16", chosen_rate(config, *_RATES)))
        # It is set in the verb, and never shown on the socket.
        if (rate := config.options.get("agent_rate", self.format.rate)) not in (*_RATES, *map(str, _RATES)):
            raise ValueError(f"`options.agent_rate` must be {' or '.join(map(str, _RATES))}")
        self.agent_format = AudioFormat("pcm16", int(rate))
        self.wire_bps = (wire_bps(self.agent_format, in_base64=False), self.wire_bps[1])
        self._sends_clips = False

    async def locate(self, address: Address, post: Post) -> Address:
        return replace(address, subprotocols=_SUBPROTOCOLS)

    def open(self, now_ms: float) -> None:
        call = {"callSid": str(uuid4()), "accountSid": str(uuid4()), "callId": str(uuid4())}
        call |= {"direction": "inbound", "from": self.caller, "to": self.called, "callStatus": "in-progress"}
        self.send_json({"sampleRate": self.format.rate, "mixType": "mono", **call, **self.parameters})

    def command(self, now_ms: float, fields: dict[str, Any]) -> Iterator[Output]:
        match fields.get("type"):
            case "playAudio":
                yield from self._play_clip(now_ms, fields["data"])
            case "killAudio":
                yield self.clear()
            case "mark" if self._sends_clips:
                yield self.dropped("a mark outside streaming mode")
            case "mark":
                name = fields["data"]["name"]
                yield self.mark(name, lambda cleared: self._echo(name, cleared))
            case "clearMarks" if not self._sends_clips:
                for mark in self.marks:  # the audio plays on
                    mark.echo(True)
                    mark.echo = lambda cleared: None
            case "disconnect":
                yield ev.Closed()
            case kind if kind not in ("clearMarks", *_FOR_THE_APPLICATION):
                yield self.dropped("a text message of an unknown type")

    def _play_clip(self, now_ms: float, clip: dict[str, Any]) -> Iterator[Output]:
        self._sends_clips = True
        data = from_base64(clip["audioContent"])
        match clip.get("audioContentType"):
            case "raw":
                rate = clip.get("sampleRate") or self.format.rate
            case "wav" | "wave":
                data, rate = _read_wav(data)
            case _:
                yield self.dropped("a clip that is neither raw nor wav", audio=True)
                return
        format = AudioFormat("pcm16", checked_rate(rate))
        if not clip.get("queuePlay"):
            if self.queued_ms(now_ms) > _EARLY_MS:
                yield ev.Malformed("`playAudio` without `queuePlay`, which cuts off the clip that is playing")
                yield self.clear()
        elif sum(not mark.cleared for mark in self.marks) >= _MOST_CLIPS:
            yield self.dropped("a clip when the queue of clips was full", audio=True)
            return
        yield from self.play(now_ms, data, format)
        done = {"type": "playDone", "data": {"id": clip["id"]} if "id" in clip else {}}
        yield self.mark("playDone", lambda cleared: self.send_json(done))

    def _echo(self, name: str, cleared: bool) -> None:
        self.send_json({"type": "mark", "data": {"name": name, "event": "cleared" if cleared else "playout"}})

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self.send_json({"event": "dtmf", "dtmf": digit, "duration": KEY_MS * 8})  # in samples at 8 kHz


def _read_wav(data: bytes) -> tuple[bytes, int]:
    try:
        samples, rate = soundfile.read(io.BytesIO(data), dtype="int16", always_2d=True)
    except soundfile.SoundFileError:
        raise BadAudio("the clip is no WAV file") from None
    return encode(samples[:, 0], "pcm16"), rate
