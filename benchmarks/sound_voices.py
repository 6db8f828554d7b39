"""Speech for the sound benchmark: folders of recordings, and synthetic voices rendered once and kept."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from gate.model.errors import InputError
from gate.sound.files import read_audio
from player.codecs import Samples, to_samples

CACHE = Path(tempfile.gettempdir(), "playgate-sound-benchmark")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"

# Replies as agents give them, with traps: stops, runs of digits, and phrases that come back by design.
SENTENCES = [
    "Thanks for calling the Oak Street clinic. How can I help you today?",
    "I can book that for Tuesday at two, or Tuesday at three.",
    "Your code is eight, eight, six, two, two, two, zero, zero.",
    "Okay. Got it.",
    "Please keep the packet, the ticket and the top part of the receipt.",
    "I'm sorry, I didn't catch that. Could you say it again?",
    "The total comes to sixty six dollars and sixteen cents.",
    "Absolutely! Is there anything else you need?",
    "One moment while I look up your account.",
    "For sales, press one. For support, press two. For billing, press three.",
    "Unfortunately the kitchen stops taking orders at eight o'clock.",
    "She says the switches should ship soon, so just sit tight.",
    "Bring a big bag, a good map and a dry pair of boots.",
    "All our lines are busy. We will ring you in an hour.",
    "Yes.",
    "That's spelled K, A, T, P, C, Q. Did I get that right?",
    "Hmm, let me think. No, no, that won't work.",
    "Your flight leaves Denver at nine fifteen and lands in Atlanta just after noon.",
    "Take a left at the light, then park at the back.",
    "Perfect, you're all set. Goodbye!",
    "Do you want to pick it up, or should we deliver it?",
    "I have updated the address, and a text is on its way.",
    "Every room has a view, although only a few have a balcony.",
    "Could you describe exactly what happened after the update?",
]


@dataclass(frozen=True)
class Line:
    samples: Samples
    rate: int
    text: str = ""


def lines_of(voice: str, kokoro_voices: Path | None = None) -> list[Line]:
    """`piper:NAME`, `kokoro:NAME`, `espeak:NAME`, or a folder of recordings."""
    engine, _, name = voice.partition(":")
    speakers: dict[str, Callable[[str, Path], None]] = {
        "piper": lambda text, out: _piper(name, text, out),
        "kokoro": lambda text, out: _kokoro(Path(kokoro_voices or "", f"{name}.bin"), text, out),
        "espeak": lambda text, out: _espeak(name, text, out),
    }
    if engine not in speakers:
        return _recordings(Path(voice))
    lines = []
    for number, text in enumerate(SENTENCES):
        path = CACHE / f"{engine}-{name}" / f"{number:02}.wav"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            speakers[engine](text, path)
        lines.append(Line(*read_audio(path), text))
    return lines


def _recordings(folder: Path) -> list[Line]:
    lines = []
    for path in sorted(folder.iterdir()):
        try:
            lines.append(Line(*read_audio(path)))
        except InputError:
            continue  # Notes and word lists beside the audio.
    return lines


def _espeak(name: str, text: str, out: Path) -> None:
    subprocess.run(["espeak-ng", "-v", name, "-w", str(out), text], check=True)


@cache
def _session(repository: str, model: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from huggingface_hub import hf_hub_download

    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(hf_hub_download(repository, model), options)


@cache
def _hub_json(repository: str, name: str) -> Any:
    from huggingface_hub import hf_hub_download

    return json.loads(Path(hf_hub_download(repository, name)).read_bytes())


def _piper(name: str, text: str, out: Path) -> None:
    """With Piper's own defaults, as an agent would run it: noise on, sentences butted together."""
    locale, speaker, quality = name.split("-")
    model = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}.onnx"
    session = _session("rhasspy/piper-voices", model)
    from piper import PiperConfig, PiperVoice

    voice = PiperVoice(session, PiperConfig.from_dict(_hub_json("rhasspy/piper-voices", f"{model}.json")))
    wave = np.concatenate([sentence.audio_int16_array for sentence in voice.synthesize(text)])
    soundfile.write(out, wave, voice.config.sample_rate)


def _kokoro(styles: Path, text: str, out: Path) -> None:
    session = _session(KOKORO, "onnx/model.onnx")
    from piper.phonemize_espeak import EspeakPhonemizer

    vocabulary = _hub_json(KOKORO, "tokenizer.json")["model"]["vocab"]
    phonemes = " ".join("".join(sentence) for sentence in EspeakPhonemizer().phonemize("en-us", text))
    tokens = [vocabulary[phoneme] for phoneme in phonemes if phoneme in vocabulary]
    inputs = {
        "input_ids": np.array([[0, *tokens, 0]]),
        "style": np.fromfile(styles, np.float32).reshape(-1, 1, 256)[len(tokens)],
        "speed": np.ones(1, np.float32),
    }
    soundfile.write(out, to_samples(session.run(None, inputs)[0].ravel() * 32767), 24000)
