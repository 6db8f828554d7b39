"""Speaks a caller's line with Piper: the same samples every time, kept on disk.

Piper runs in a process of its own (this module, run as a program), so that the call which follows has
neither a model in its memory nor onnxruntime's threads beside its clock.
"""

import hashlib
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import platformdirs
import soundfile

from gate.config.folders import user_folder
from gate.model.errors import InputError
from gate.sound.files import read_audio
from player.codecs import Samples, to_samples

DEFAULT_VOICE = "en_US-john-medium"

_HUB_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<name>\w+)-(?P<quality>\w+)")
# Part of every cache key: raise it when the same text and voice would give other samples.
_RECIPE = 1
_PEAK = 0.7 * 32768  # Piper fills the scale; a rate conversion on the way to the agent would then clip.
_BAD_INPUT = 2


def synthesise(text: str, voice: str | None = None, base: Path | None = None) -> tuple[Samples, int]:
    """Return `text` as speech, and its rate. `voice` is a Piper name, or a folder or model under `base`."""
    text = " ".join(text.split())
    if not any(letter.isalnum() for letter in text):
        raise InputError(f"There is nothing to say in {text!r}. Give the line some words.")
    voice = voice or DEFAULT_VOICE
    model = _local_model(voice, base or Path())
    key = json.dumps([_RECIPE, text, _fingerprint(model) if model else voice])
    cached = _cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.flac"
    try:
        return read_audio(cached)
    except InputError:
        pass  # Never made, or damaged since: make it now.
    if not _piper_is_installed():
        raise InputError(
            f"Saying {text!r} needs Piper. Install it with: pip install 'playgate[speech]', "
            "or give the line an audio file."
        )
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place when complete, so that no other process sees half a file.
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            made = Path(scratch, cached.name)
            _run_piper({"text": text, "voice": voice, "model": str(model or ""), "out": str(made)})
            made.replace(cached)
    except OSError as error:
        raise InputError(
            f"Speech cannot be saved in {cached.parent}: {error.strerror}. "
            "Set PLAYGATE_CACHE to a folder that you can write to."
        ) from None
    return read_audio(cached)


def _piper_is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("piper", "huggingface_hub"))


def _cache_folder() -> Path:
    root = os.environ.get("PLAYGATE_CACHE") or user_folder(platformdirs.user_cache_path)
    return Path(os.path.expanduser(root), "speech")


def _local_model(voice: str, base: Path) -> Path | None:
    """The model file that `voice` points to, or None if it is a name on the hub."""
    path = base / os.path.expanduser(voice)
    if os.path.isdir(path):
        models = sorted(path.glob("*.onnx"))
        if len(models) != 1:
            raise InputError(f"The voice folder {path} holds {len(models)} .onnx files. Name the one to use.")
        path = models[0]
    elif not os.path.isfile(path):
        if _VOICE_NAME.fullmatch(voice):
            return None
        raise InputError(
            f"The voice {voice!r} is not a Piper name such as {DEFAULT_VOICE}, and {path} does not exist."
        )
    if not _settings_of(path).is_file():
        raise InputError(f"The voice {path} needs its settings, {_settings_of(path).name}, beside it.")
    return path


def _settings_of(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def _fingerprint(model: Path) -> list[str]:
    """By content, so that a fresh checkout finds its cache and a retrained voice does not."""
    digests = []
    for path in (model, _settings_of(model)):
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
    return digests


def _run_piper(request: dict[str, str]) -> None:
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "gate.config.synthesis"],
        input=json.dumps(request),
        env=os.environ | quiet,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        last_words = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        if done.returncode == _BAD_INPUT:
            raise InputError(last_words)
        raise InputError(
            f"Piper could not say {request['text']!r} in the voice {request['voice']} ({last_words}). "
            "Check that it is a Piper voice, or give the line an audio file."
        )


def _fetch(voice: str) -> tuple[str, str]:
    """A named voice's model and settings, from the hub's own cache if they are there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    parts = _VOICE_NAME.fullmatch(voice)
    assert parts
    model = "/".join([*parts.group("language", "locale", "name", "quality"), f"{voice}.onnx"])

    def fetch(name: str) -> str:
        kept = try_to_load_from_cache(_HUB_REPOSITORY, name)
        return kept if isinstance(kept, str) else hf_hub_download(_HUB_REPOSITORY, name)

    try:
        return fetch(model), fetch(f"{model}.json")
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise InputError(
            f"The voice {voice} could not be fetched from {_HUB_REPOSITORY} on Hugging Face "
            f"({type(error).__name__}). Check its name and the network, or name a folder that holds it."
        ) from None


def _speak(text: str, voice: str, model: str, out: str) -> None:
    from piper import PiperVoice, SynthesisConfig

    speaker = PiperVoice.load(*((model, _settings_of(Path(model))) if model else _fetch(voice)))
    # With its two noise sources on, Piper makes a line of another length each time.
    sentences = speaker.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    waves = [sentence.audio_float_array for sentence in sentences]
    if not waves:
        raise InputError(f"The voice {voice} cannot pronounce {text!r}. Choose a voice for that language.")
    soundfile.write(out, to_samples(np.concatenate(waves) * _PEAK), speaker.config.sample_rate)


if __name__ == "__main__":
    try:
        _speak(**json.load(sys.stdin))
    except InputError as problem:
        print(f"\n{problem}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
