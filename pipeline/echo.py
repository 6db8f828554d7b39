"""Tells the agent's own voice, come back through a speakerphone, from the caller's.

A level threshold alone would make the agent deaf to a quiet caller. So the guard first has to find the
echo: a soft frame whose waveform is in what was lately played. The delay is unknown (the network and the
caller's buffer), so the search covers the last few seconds. Once delay and gain are known, they say how
loud the echo of each frame can be, and only what is louder is the caller.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.audio import FRAME_MS, level_dbfs
from pipeline.events import Audio
from player.codecs import Samples

SEARCH_PER_MS = 8  # samples: the search runs at 8 kHz, for speed
LEVEL_PER_MS = 24  # levels need the whole band, or every hiss would seem too loud to be echo
LONGEST_DELAY_MS = 3500
LOUDEST_ECHO_DBFS = -25.0  # the agent's loud frames reach -11, so this allows for echo at -14 dB
MATCH = 0.9  # normalised correlation
WINDOW_FRAMES = 3
MATCHES_TO_BELIEVE = 3  # two voices can match by chance for a frame; echo goes on doing so
MARGIN_DB = 5.0
FRAMES_BEFORE, FRAMES_AFTER = 3, 1  # a room rings on, and the delay wanders
CALLER_HANGOVER_MS = 150.0  # soft frames among loud ones are not worth a search


class Played:
    """The room's recent and coming output, each chunk at the earliest time that it can be heard."""

    def __init__(self) -> None:
        self.chunks: deque[tuple[float, Audio]] = deque()

    def add(self, at_ms: float, audio: Audio) -> None:
        self.chunks.append((at_ms, audio))

    def cut(self, at_ms: float) -> None:
        while self.chunks and self.chunks[-1][0] > at_ms:
            self.chunks.pop()

    def forget(self, now_ms: float) -> None:
        while self.chunks and self.chunks[0][0] + self.chunks[0][1].duration_ms < now_ms - LONGEST_DELAY_MS:
            self.chunks.popleft()

    def wave(self, from_ms: float, length_ms: int, per_ms: int) -> NDArray[np.float64]:
        wave = np.zeros(length_ms * per_ms)
        for at_ms, audio in self.chunks:
            if at_ms >= from_ms + length_ms:
                break
            if at_ms + audio.duration_ms > from_ms:
                start = round((at_ms - from_ms) * per_ms)
                samples = audio.clip.cut(audio.start_ms, audio.end_ms, per_ms * 1000)
                samples = samples[max(0, -start) : len(wave) - start]
                wave[max(0, start) :][: len(samples)] = samples
        return wave


@dataclass(frozen=True, slots=True)
class _Path:
    offset_ms: float  # from the clock of the caller's audio to the time at which its echo was played
    gain: float  # of power


class EchoGuard:
    """Tells the caller's voice from the agent's own echo."""

    def __init__(self, played: Played) -> None:
        self._played = played
        self._window: deque[Samples] = deque(maxlen=WINDOW_FRAMES)
        self._audio_ms = 0.0  # at the end of the frame in hand
        self._loud_ms = -math.inf
        self._matches = 0
        self._path: _Path | None = None

    def is_caller(self, now_ms: float, frame: Samples, voiced: bool) -> bool:
        self._window.append(frame)
        self._audio_ms += FRAME_MS
        if not voiced or not self._played.chunks:
            return voiced
        level = level_dbfs(frame)
        if self._path and level <= self._echo_dbfs(self._path) + MARGIN_DB:
            return False
        if level > LOUDEST_ECHO_DBFS:
            self._loud_ms = self._audio_ms
        if self._audio_ms - self._loud_ms <= CALLER_HANGOVER_MS:
            return True
        path = self._search(now_ms)
        self._matches = self._matches + 1 if path else 0
        if path and (self._path or self._matches >= MATCHES_TO_BELIEVE):
            self._path = path
        return path is None

    def _echo_dbfs(self, path: _Path) -> float:
        count = FRAMES_BEFORE + 1 + FRAMES_AFTER
        from_ms = self._audio_ms + path.offset_ms - (FRAMES_BEFORE + 1) * FRAME_MS
        frames = self._played.wave(from_ms, count * FRAME_MS, LEVEL_PER_MS).reshape(count, -1)
        return 10 * math.log10(path.gain * np.mean(frames * frames, axis=1).max() / 32768**2 + 1e-10)

    def _search(self, now_ms: float) -> _Path | None:
        """Where the last frames heard are in what was played, if anywhere."""
        heard = np.concatenate(self._window).astype(np.float64)
        heard = (heard[::2] + heard[1::2]) / 2
        from_ms = now_ms - LONGEST_DELAY_MS
        played = self._played.wave(from_ms, LONGEST_DELAY_MS, SEARCH_PER_MS)
        size = 1 << len(played).bit_length()
        products = np.fft.irfft(np.fft.rfft(played, size) * np.fft.rfft(heard, size).conj())
        running = np.cumsum(played * played)
        own = float(heard @ heard)
        # Echo is quieter than its source, which also rules out matching a stretch of near silence.
        energy = np.maximum(running[len(heard) :] - running[: -len(heard)], own) + 1
        scores = np.abs(products[1 : len(energy) + 1]) / np.sqrt(energy * own + 1)
        best = int(scores.argmax())
        if scores[best] < MATCH:
            return None
        return _Path(from_ms + (best + 1 + len(heard)) / SEARCH_PER_MS - self._audio_ms, own / energy[best])
