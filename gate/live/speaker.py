"""Plays a live call aloud: the null device's own samples, handed to a sound card ahead of their time."""

from math import inf

import av
import numpy as np

from gate.call.tracks import CallerTrack
from gate.config.plan import Plan
from gate.live.session import Session
from gate.model.errors import InputError
from gate.model.records import Note
from gate.model.wording import clock, printable
from player.codecs import Samples, resample, to_samples
from player.device import NullDevice
from player.sound_card import DeviceError, SoundCard, clock_ms


class Speaker:
    """Plays a live call aloud on a sound card."""

    def __init__(self, plan: Plan) -> None:
        try:
            self._card = SoundCard(plan.settings.device)
        except DeviceError as error:
            raise InputError(printable(f"--device: {error}")) from None
        self.latency_ms = round(self._card.latency_ms, 3)
        self._feed = self._card.feed
        # Converted now, because doing it in mid-call would stall the gate.
        self._lines = [resample(samples, rate, self._feed.rate) for samples, rate in plan.line_audio]
        self._caller: CallerTrack | None = None
        self._agent: _Converted | None = None
        self._unmixed: Samples = np.empty(0, np.int16)  # the caller's, where the agent's are still to come
        self._until_ms = 0.0
        self._noted = False

    @property
    def lost(self) -> str | None:
        """Why the device stopped, if it did."""
        return self._card.lost

    def play(self, session: Session, now_ms: float) -> None:
        """What is heard up to the card's latency from now is settled, so that much can be handed over."""
        feed = self._feed
        # `now` was read a moment ago, so the earliest of these is the call's time 0.
        feed.zero_ms = min(clock_ms() - now_ms, inf if feed.zero_ms is None else feed.zero_ms)
        if self._caller is None:
            # A line is known only once it is released, so the caller sounds that much late.
            self._caller = CallerTrack(
                session.call.turns,
                lambda number: (self._lines[number - 1], feed.rate),
                feed.rate,
                self.latency_ms,
            )
        if self._agent is None and (track := session.loudspeaker()):
            track.pull(self._until_ms)
            self._agent = _Converted(track, feed.rate)
        self._until_ms = now_ms + self.latency_ms
        mix = self._caller.pull(self._until_ms)
        if self._agent:
            caller = np.concatenate((self._unmixed, mix))
            agent = self._agent.pull(self._until_ms, len(caller))
            self._unmixed = caller[len(agent) :]
            mix = to_samples(caller[: len(agent)].astype(np.float32) + agent)
        feed.write(mix)
        if feed.glitches and not self._noted:
            self._noted = True
            message = (
                f"this machine fell behind its output device, first at {clock(now_ms)}, so the call "
                "as played aloud had breaks that are not the agent's. heard.wav has none of them"
            )
            session.record(Note(round(now_ms, 3), message))

    def close(self) -> None:
        """Let go of the device."""
        self._card.close()


class _Converted:
    """A track at the card's rate. FFmpeg's resampler holds back 16 samples; soxr's good ones, whole blocks."""

    def __init__(self, track: NullDevice, rate: int) -> None:
        self._track = track
        self._resampler = av.AudioResampler("s16", "mono", rate)
        self._ready: Samples = np.empty(0, np.int16)

    def pull(self, until_ms: float, most: int) -> Samples:
        if len(samples := self._track.pull(until_ms)):
            frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
            frame.rate = self._track.rate
            converted = (out.to_ndarray()[0] for out in self._resampler.resample(frame))
            self._ready = np.concatenate((self._ready, *converted), dtype=np.int16)
        samples, self._ready = self._ready[:most], self._ready[most:]
        return samples
