"""Turns the agent's wire audio into chunks: decoded, saved, and marked where they hold speech."""

from typing import TYPE_CHECKING

from gate.events import Audio
from gate.model.wire import MAX_RATE, MIN_RATE, Packet, Sound
from gate.store.folder import RunWriter
from player.codecs import Decoder, Resampler, Samples
from player.rtp import CODECS, RtpClock
from player.speech import SpeechDetector

if TYPE_CHECKING:
    from player.rtp_decoder import RtpDecoder


class Ingest:
    def __init__(self, writer: RunWriter, speech_level_dbfs: float | None) -> None:
        self.rate: int | None = None  # of the first audio, which any later audio is converted to
        self._writer = writer
        self._level_dbfs = speech_level_dbfs
        self._detector: SpeechDetector | None = None
        self._decoders: dict[tuple[str | None, str], Decoder] = {}
        self._resamplers: dict[int, Resampler] = {}
        self._clock = RtpClock()
        self._rtp: RtpDecoder | None = None

    def sound(self, sound: Sound) -> Audio | None:
        """None if it holds no whole sample yet."""
        if not isinstance(sound.reply, str | None):
            raise TypeError("the id of a reply must be text")
        if not MIN_RATE <= sound.format.rate <= MAX_RATE:
            raise ValueError(f"{sound.format.rate} Hz is no audio rate")
        key = (sound.reply, sound.format.encoding)
        if key not in self._decoders:
            self._decoders[key] = Decoder(sound.format.encoding)
        audio = self.samples(self._decoders[key].decode(sound.data), sound.format.rate)
        if audio:
            audio.reply = sound.reply
        return audio

    def end_reply(self, reply: str | None) -> None:
        """A spare byte that is left now belongs to no sample, and must not shift the next reply."""
        self._decoders.pop((reply, "pcm16"), None)

    def packet(self, packet: Packet) -> Audio | None:
        if self._rtp is None:
            from player.rtp_decoder import RtpDecoder

            self._rtp = RtpDecoder()
        if not packet.payload:
            self._clock.skip(packet.source, packet.sequence)
            return None
        clock_hz = CODECS[packet.codec].clock_hz
        sequence, media_ms = self._clock.place(packet.source, packet.sequence, packet.timestamp, clock_hz)
        if audio := self.samples(self._rtp.decode(packet.payload, packet.codec), self._rtp.rate):
            audio.sequence, audio.media_ms = sequence, media_ms
            audio.payload, audio.codec = packet.payload, packet.codec
            if packet.early:  # ringback is heard, but is neither a greeting nor an answer
                audio.speech, audio.stops_dead = (), False
        return audio

    def samples(self, samples: Samples, rate: int) -> Audio | None:
        if self._detector is None or self.rate is None:
            self.rate, self._detector = rate, SpeechDetector(rate, self._level_dbfs)
        if rate != self.rate:
            if rate not in self._resamplers:
                self._resamplers = {rate: Resampler(rate, self.rate)}
            samples = self._resamplers[rate].convert(samples)
        if not len(samples):
            return None
        offset = self._writer.add_audio(samples, self.rate)
        speech = self._detector.spans(samples)
        return Audio(len(samples) * 1000 / self.rate, speech, offset, stops_dead=self._detector.stopped_dead)
