"""Speech to text by Whisper, for `words`. It needs the `words` extra."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import soxr

from gate.model.errors import InputError
from gate.model.stretches import Stretch, joined
from gate.sound.clip import Clip

DEFAULT_MODEL = "openai/whisper-tiny"
_RATE = 16_000
_MARGIN_MS, _PAUSE_MS = 200, 700


@cache
def model_folder(name: str) -> str:
    """Return the folder of a model that is ready to load, given its name on Hugging Face or its own folder."""
    if not (find_spec("faster_whisper") and find_spec("safetensors")):
        raise InputError("`words` needs Whisper. Install playgate with its `words` extra")
    # The reference agent has the converter, and the gate never imports the agent.
    command = [sys.executable, "-P", "-m", "pipeline.providers.whisper_weights", name]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        reason = (done.stderr.strip() or "it was stopped").splitlines()[-1]
        raise InputError(
            f"`words` cannot load {name!r}: {reason}. Give a model's name on Hugging Face, or a folder"
        )
    return done.stdout.splitlines()[-1]


def transcribe(clip: Clip, name: str) -> str:
    """Return the words in a labelled clip. Whisper hears only the voice, since it makes up words for typing."""
    samples, per_ms = np.concatenate(list(clip.blocks())), clip.rate / 1000
    parts = joined((Stretch(*span) for span in clip.voice or ()), _PAUSE_MS)
    pieces = [
        samples[max(0, round((a - _MARGIN_MS) * per_ms)) : round((b + _MARGIN_MS) * per_ms)] for a, b in parts
    ]
    wave = soxr.resample(np.concatenate(pieces).astype(np.float32), clip.rate, _RATE)
    # It is never prompted with the expected text, or it would hear that. Without timestamps it skips more.
    segments, _ = _model(name).transcribe(
        wave * (0.5 / (np.abs(wave).max() + 1)),
        beam_size=1,
        temperature=0.0,
        condition_on_previous_text=False,
        max_new_tokens=min(220, 20 + 12 * len(wave) // _RATE),
    )
    return " ".join(segment.text.strip() for segment in segments)


@cache
def _model(name: str) -> Any:
    folder = model_folder(name)
    from faster_whisper import WhisperModel

    try:
        return WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=1)
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"`words` cannot load {name!r}: {error}") from error
