"""Listening to one caller: frames in, utterances out.

The hard part is the moment at which a sound becomes a bid for the floor. While the agent is silent, any
speech is one. While it speaks, "mm-hmm" must not be, so the bid needs a real word or more length than a
backchannel has. A short utterance that showed neither is judged by its transcript when it closes.
"""

import math
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import numpy as np

from pipeline.audio import FRAME_MS, FRAME_SAMPLES, RATE
from pipeline.echo import EchoGuard
from pipeline.endpointer import Edge, Endpointer
from pipeline.events import Backchannel, Event, Failed, TurnTaken
from pipeline.jobs import Job, ProviderError, describe
from pipeline.latency import Latency
from pipeline.options import Options
from pipeline.providers.base import Hearing, Providers
from player.codecs import Samples

SHORTEST_SPEECH_MS = 120  # less is a click or a knock
LONGEST_GAP_IN_WORD_MS = 150
PREROLL_FRAMES = 10  # voice detection fires late on a soft first sound, which the transcriber needs

_BACKCHANNEL = re.compile(r"[hm]+|[aou]+h+|u+m+|aha|huh|yeah|yep|yes|ok|okay|right|sure")


def is_backchannel(text: str) -> bool:
    """Tell whether the words are only such as "mm-hm" or "okay"."""
    return all(_BACKCHANNEL.fullmatch(word) for word in re.findall(r"\w+", text.casefold()))


def is_hum(frame: Samples) -> bool:
    """With the mouth closed, nearly all of a voice's energy lies under 500 Hz."""
    power = np.abs(np.fft.rfft(frame * np.hanning(len(frame)))) ** 2
    return bool(power[500 * len(frame) // RATE :].sum() < 0.1 * power.sum())


class Floor(Enum):
    """Whether the agent is speaking, as far as the caller can hear."""

    FREE = auto()
    HELD = auto()
    JUST_LEFT = auto()  # the caller's buffer may still be playing the end of a reply


class Listener(Protocol):
    """What an ear tells of the caller's speech."""

    def floor(self, now_ms: float) -> Floor: ...
    def on_speech(self, now_ms: float, caller: str, onset_ms: float) -> None: ...
    def on_line(self, now_ms: float, caller: str, text: str, latency: Latency) -> None: ...


@dataclass(slots=True)
class _Utterance:
    onset_ms: float
    floor: Floor
    hearing: Hearing | None  # None once the transcriber has failed on it
    words: str = ""
    voiced_ms: float = 0.0
    weight_ms: float = 0.0  # its length as a bid for the floor
    has_floor: bool = False


class Ear:
    """Turns one caller's audio into lines and interruptions."""

    def __init__(
        self,
        caller: str,
        options: Options,
        providers: Providers,
        echo: EchoGuard,
        agent: Listener,
        emit: Callable[[Event], None],
    ) -> None:
        self._echo = echo
        self._caller = caller
        self._options = options
        self._transcriber = providers.transcriber
        self._detector = providers.detector()
        self._detector_failing = False
        self._endpointer = Endpointer(options.silence_ms, providers.patience)
        self._agent = agent
        self._emit = emit
        self._spare: Samples = np.zeros(0, np.int16)
        self._preroll: deque[Samples] = deque(maxlen=PREROLL_FRAMES)
        self._audio_ms = 0.0
        self._open: _Utterance | None = None
        self._closed: deque[tuple[_Utterance, Job[str], Latency]] = deque()

    @property
    def has_floor(self) -> bool:
        return self._open is not None and self._open.has_floor

    @property
    def busy(self) -> bool:
        return self._open is not None or bool(self._closed)

    @property
    def wake_ms(self) -> float:
        return self._closed[0][1].wake_ms if self._closed else math.inf

    def hear(self, now_ms: float, samples: Samples) -> None:
        samples = np.concatenate([self._spare, samples])
        whole = len(samples) - len(samples) % FRAME_SAMPLES
        self._spare = samples[whole:]
        for start in range(0, whole, FRAME_SAMPLES):
            self._hear_frame(now_ms, samples[start : start + FRAME_SAMPLES])

    def commit(self, now_ms: float) -> None:
        """End the open utterance now, on the client's word."""
        if self._open:
            self._endpointer.open = False
            self._close(now_ms, self._open)

    def poll(self, now_ms: float) -> None:
        while self._closed:
            utterance, job, latency = self._closed[0]
            try:
                for words in job.poll(now_ms):
                    utterance.words = words
            except ProviderError as error:
                self._closed.popleft()
                self._emit(Failed(error.provider, str(error)))
                continue
            if not job.done:
                return
            self._closed.popleft()
            if not utterance.has_floor:
                if utterance.floor is Floor.HELD and is_backchannel(utterance.words):
                    self._emit(Backchannel(self._caller))
                    continue
                self._take_floor(now_ms, utterance)
                self._emit(TurnTaken(self._caller, self._audio_ms))
            latency.transcribed_ms = now_ms
            self._agent.on_line(now_ms, self._caller, utterance.words, latency)

    def stop(self) -> None:
        if self._open and self._open.hearing:
            self._open.hearing.cancel()
        for utterance, job, _ in self._closed:
            job.cancel()
            if utterance.hearing:
                utterance.hearing.cancel()
        self._open = None
        self._closed.clear()

    def _voiced(self, frame: Samples) -> bool:
        try:
            voiced = self._detector.voiced(frame)
        except Exception as error:
            if not self._detector_failing:
                self._emit(Failed("voice activity", describe(error)))
            self._detector_failing = True
            return False
        self._detector_failing = False
        return voiced

    def _hear_frame(self, now_ms: float, frame: Samples) -> None:
        voiced = self._echo.is_caller(now_ms, frame, self._voiced(frame))
        edge = self._endpointer.push(voiced, self._open.words if self._open else "")
        if edge is Edge.OPENED:
            self._open = _Utterance(self._audio_ms, self._agent.floor(now_ms), None)
        self._audio_ms += FRAME_MS
        if (utterance := self._open) is None:
            self._preroll.append(frame)
            return
        try:
            if edge is Edge.OPENED:
                utterance.hearing = self._transcriber.listen(self._caller)
                while self._preroll:
                    utterance.hearing.feed(self._preroll.popleft(), False)
            if utterance.hearing:
                utterance.words = utterance.hearing.feed(frame, voiced)
        except Exception as error:
            utterance.hearing = None
            self._emit(Failed("speech to text", describe(error)))
        utterance.voiced_ms += FRAME_MS * voiced
        if not utterance.has_floor and self._bids(utterance, frame, voiced):
            self._take_floor(now_ms, utterance)
        if edge is Edge.CLOSED:
            self._close(now_ms, utterance)

    def _bids(self, utterance: _Utterance, frame: Samples, voiced: bool) -> bool:
        if not voiced:
            utterance.weight_ms += FRAME_MS * (self._endpointer.quiet_ms <= LONGEST_GAP_IN_WORD_MS)
            return False
        utterance.weight_ms += FRAME_MS / 2 if is_hum(frame) else FRAME_MS
        if not is_backchannel(utterance.words):
            return True
        long_enough = utterance.floor is Floor.FREE or utterance.weight_ms >= self._options.backchannel_ms
        return long_enough and utterance.voiced_ms >= SHORTEST_SPEECH_MS

    def _take_floor(self, now_ms: float, utterance: _Utterance) -> None:
        utterance.has_floor = True
        self._agent.on_speech(now_ms, self._caller, utterance.onset_ms)

    def _close(self, now_ms: float, utterance: _Utterance) -> None:
        self._open = None
        if utterance.has_floor:
            self._emit(TurnTaken(self._caller, self._audio_ms))
        if utterance.hearing is None:
            return
        if not utterance.has_floor and utterance.voiced_ms < SHORTEST_SPEECH_MS:
            utterance.hearing.cancel()
            return
        job = Job("speech to text", utterance.hearing.finish, now_ms, self._options.timeout_ms)
        self._closed.append((utterance, job, Latency(now_ms - self._endpointer.quiet_ms, now_ms)))
        self.poll(now_ms)
