"""Text to speech by Piper. Each character has the voice at its seat, going round the list."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

from pipeline.audio import Clip
from pipeline.cast import Character
from pipeline.jobs import Steps, describe, off_loop
from pipeline.options import OptionError
from player.codecs import to_samples

PEAK = 0.7 * 32768  # about as loud as the recordings, which the echo guard is set for
FADE_MS, BEFORE_MS, AFTER_MS = 10, 40, 160
WIRE_RATES = (8000, 24000)


class PiperVoices:
    """Speaks with a Piper voice for each character."""

    def __init__(self, voices: Sequence[PiperVoice]) -> None:
        self._voices = voices
        self._lock = threading.Lock()  # espeak-ng, which gives Piper its phonemes, has global state

    def speak(self, text: str, character: Character) -> Steps[Clip]:
        return off_loop(partial(self.render, self._voices[character.seat % len(self._voices)], text))

    def render(self, voice: PiperVoice, text: str, cancelled: threading.Event) -> Iterator[Clip]:
        with self._lock:
            if cancelled.is_set():
                return
            chunks = list(voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0)))
        for chunk in chunks:
            wave, per_ms = chunk.audio_float_array * PEAK, chunk.sample_rate // 1000
            from_edge = np.minimum(np.arange(len(wave)), np.arange(len(wave))[::-1])
            wave = wave * np.minimum(1, from_edge / (FADE_MS * per_ms))
            clip = Clip(to_samples(np.pad(wave, (BEFORE_MS * per_ms, AFTER_MS * per_ms))), chunk.sample_rate)
            for rate in WIRE_RATES:
                clip.at(rate)  # here, and not on the audio loop
            yield clip


def _files(name: str) -> tuple[Path, Path]:
    path = Path(name).expanduser()
    if path.is_dir():
        path = next(iter(sorted(path.glob("*.onnx"))), path)
    if path.is_file():
        return path, Path(f"{path}.json")
    if not (parts := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name)):
        raise ValueError("it is no .onnx file, folder with one, or name such as en_US-ljspeech-medium")
    stem = "/".join([parts[2], parts[1], parts[3], parts[4], name])
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + end) for end in (".onnx", ".onnx.json"))
    return Path(model), Path(config)


def _load(name: str) -> PiperVoice:
    try:
        model, config = _files(name)
        # PiperVoice.load would give onnxruntime every core, and starve the audio loop.
        settings = onnxruntime.SessionOptions()
        settings.inter_op_num_threads = settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        voice = PiperVoice(session, PiperConfig.from_dict(json.loads(config.read_text(encoding="utf-8"))))
        list(voice.synthesize("Ready."))  # the first run is slow, so it should not be a caller's
    except Exception as error:
        raise OptionError(f"option voices: cannot load {name!r}: {describe(error)}") from error
    return voice


@cache
def load_piper(names: tuple[str, ...]) -> PiperVoices:
    """Load Piper voices by name, file or folder."""
    return PiperVoices([_load(name) for name in names])
