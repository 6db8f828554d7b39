"""Turns the agent's wire audio into chunks: decoded, saved, and marked where they hold speech."""

from typing import TYPE_CHECKING

from gate.events import Audio
from gate.model.wire import MAX_RATE, MIN_RATE, Packet, Sound
from gate.store.labels import Labeller
from gate.store.writer import RunWriter
from player.codecs import Decoder, Resampler, Samples
from player.rtp import CODECS, RtpClock
from player.speech import SpeechDetector

if TYPE_CHECKING:
    from player.rtp_decoder import RtpDecoder


class Ingest:
    """Takes in one call's audio. Its chunks have their final labels once `labeller` is done with them."""

    def __init__(self, writer: RunWriter, speech_level_dbfs: float | None) -> None:
        self.labeller: Labeller | None = None  # None while there is no audio, or if `speech_level` decides
        self.rate: int | None = None  # of the first audio, which any later audio is converted to
        self._writer = writer
        self._level_dbfs = speech_level_dbfs
        self._detector: SpeechDetector | None = None
        self._decoders: dict[tuple[str | None, str], Decoder] = {}
        self._resamplers: dict[int, Resampler] = {}
        self._clock = RtpClock()
        self._rtp: RtpDecoder | None = None

    def sound(self, sound: Sound) -> Audio | None:
        """Decode and save a chunk of the agent's audio. Return None until a whole sample has come."""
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
        """End a reply, and drop any spare byte, which would shift the samples of the next."""
        self._decoders.pop((reply, "pcm16"), None)
        self.pause()

    def pause(self) -> None:
        """Note that no audio follows on from the latest, so that its labels need not wait for any."""
        if self.labeller and not self._rtp:  # RTP keeps no order with the events
            self.labeller.pause()

    def clear(self) -> None:
        """Note that the agent has cut its speech off, so that talk in the background is not taken for more of it."""
        if self.labeller and not self._rtp:
            self.labeller.cut_off()

    def packet(self, packet: Packet) -> Audio | None:
        """Decode an RTP packet. Return None if it holds no audio."""
        if self._rtp is None:
            from player.rtp_decoder import RtpDecoder

            self._rtp = RtpDecoder()
        if not packet.payload:
            self._clock.skip(packet.source, packet.sequence)
            return None
        clock_hz = CODECS[packet.codec].clock_hz
        sequence, media_ms = self._clock.place(packet.source, packet.sequence, packet.timestamp, clock_hz)
        samples = self._rtp.decode(packet.payload, packet.codec)
        if audio := self.samples(samples, self._rtp.rate, may_be_voice=not packet.early):
            audio.sequence, audio.media_ms = sequence, media_ms
            audio.payload, audio.codec = packet.payload, packet.codec
        return audio

    def samples(self, samples: Samples, rate: int, *, may_be_voice: bool = True) -> Audio | None:
        """Make the next chunk. Before a phone call is picked up, nothing that is heard `may_be_voice`."""
        if self._detector is None or self.rate is None:
            self.rate, self._detector = rate, SpeechDetector(rate, self._level_dbfs)
            self.labeller = Labeller(rate) if self._level_dbfs is None else None
        if rate != self.rate:
            if rate not in self._resamplers:
                self._resamplers = {rate: Resampler(rate, self.rate)}
            samples = self._resamplers[rate].convert(samples)
        if not len(samples):
            return None
        offset = self._writer.add_audio(samples, self.rate)
        speech = self._detector.spans(samples)
        audio = Audio(len(samples) * 1000 / self.rate, offset=offset)
        if may_be_voice:
            audio.speech, audio.stops_dead = speech, self._detector.stopped_dead
        if self.labeller:
            self.labeller.add(audio, samples, may_be_voice=may_be_voice)
        return audio
