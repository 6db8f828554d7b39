"""Speech to text by Whisper, through faster-whisper.

Whisper reads whole utterances. So each pause starts a guess at the words so far: the endpointer can use it,
and if the caller has in fact finished, the transcript is well under way before the utterance closes.
"""

import threading
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from faster_whisper import WhisperModel

from pipeline.audio import FRAME_MS, RATE
from pipeline.jobs import THREAD_POLL_MS, Steps, Wait, describe, off_loop
from pipeline.options import OptionError
from pipeline.providers.base import Hearing
from pipeline.providers.whisper_weights import prepared
from player.codecs import Samples

GUESS_AFTER_MS = 300
MOST_TOKENS_PER_S = 10  # small models sometimes repeat themselves without end


class WhisperTranscriber:
    """Transcribes with Whisper."""

    def __init__(self, model: WhisperModel) -> None:
        self._model = model
        self._lock = threading.Lock()
        # The first run is slow. It is made now, for a caller who spoke during it would go unheard.
        list(self.transcribe([np.zeros(RATE, np.int16)], threading.Event()))

    def prepare(self) -> Steps[None]:
        yield None

    def listen(self, caller: str) -> Hearing:
        return _WhisperHearing(self)

    def transcribe(self, frames: list[Samples], cancelled: threading.Event) -> Iterator[str]:
        audio = np.concatenate(frames).astype(np.float32) / 32768
        with self._lock:
            if cancelled.is_set():
                return
            # No hint of the characters' names: Whisper then takes a name as said already, and leaves it out.
            segments, _ = self._model.transcribe(
                audio,
                language="en",
                beam_size=1,
                temperature=0.0,
                without_timestamps=True,
                max_new_tokens=min(200, 10 + MOST_TOKENS_PER_S * len(audio) // RATE),
            )
            text = " ".join(segment.text.strip() for segment in segments)
        yield text


class _WhisperHearing:
    def __init__(self, transcriber: WhisperTranscriber) -> None:
        self._transcriber = transcriber
        self._frames: list[Samples] = []
        self._quiet_ms: int | None = None  # None until there has been speech
        self._guess: Steps[str] | None = None
        self._words: str | None = None  # of all the speech so far

    def feed(self, frame: Samples, voiced: bool) -> str:
        self._frames.append(frame)
        if voiced:
            self.cancel()
            self._quiet_ms, self._words = 0, None
        elif self._quiet_ms is not None:
            self._quiet_ms += FRAME_MS
            if self._quiet_ms >= GUESS_AFTER_MS:
                self._advance()
        return self._words or ""

    def finish(self) -> Steps[str]:
        try:
            while (words := self._advance()) is None:
                yield Wait(THREAD_POLL_MS)
            yield words
        finally:
            self.cancel()

    def cancel(self) -> None:
        if self._guess:
            self._guess.close()
        self._guess = None

    def _advance(self) -> str | None:
        if self._words is None:
            self._guess = self._guess or off_loop(partial(self._transcriber.transcribe, self._frames[:]))
            if isinstance(step := next(self._guess), str):
                self._words = step
        return self._words


@cache
def load_whisper(name: str) -> WhisperTranscriber:
    """From a folder or the model hub, in CTranslate2's format or as OpenAI's safetensors."""
    try:
        folder = prepared(name)
        # One thread leaves a core for the audio loop.
        return WhisperTranscriber(WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=1))
    except Exception as error:
        raise OptionError(f"option whisper_model: cannot load {name!r}: {describe(error)}") from error
