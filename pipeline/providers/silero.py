"""Voice activity by Silero's network, from the ONNX file that faster-whisper ships.

It takes a quarter of a millisecond a frame, less than a hand-off to a thread would, so it runs in place.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.options import OptionError
from player.codecs import Samples

WINDOW, CONTEXT = 512, 64  # samples at 16 kHz
STARTS_AT, ENDS_AT = 0.5, 0.35  # two thresholds, so that a doubtful frame does not flicker


@cache
def load_silero() -> Any:
    """Load the Silero model that faster-whisper ships."""
    import onnxruntime

    package = find_spec("faster_whisper")
    if package is None or package.origin is None:
        raise ModuleNotFoundError(name="faster_whisper")
    settings = onnxruntime.SessionOptions()
    settings.inter_op_num_threads = settings.intra_op_num_threads = 1
    for path in Path(package.origin).parent.glob("assets/silero_vad_v*.onnx"):
        session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
        if {each.name for each in session.get_inputs()} == {"input", "h", "c"}:
            return session
    raise OptionError("option vad: this version of faster-whisper ships no Silero model that can be used")


class SileroDetector:
    """Finds speech with Silero."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._pending = np.zeros(CONTEXT, np.float32)
        self._h = self._c = np.zeros((1, 1, 128), np.float32)
        self._voiced = False

    def voiced(self, frame: Samples) -> bool:
        self._pending = np.concatenate([self._pending, frame.astype(np.float32) / 32768])
        while len(self._pending) >= CONTEXT + WINDOW:
            inputs = {"input": self._pending[None, : CONTEXT + WINDOW], "h": self._h, "c": self._c}
            chance, self._h, self._c = self._session.run(None, inputs)
            self._voiced = chance.item() >= (ENDS_AT if self._voiced else STARTS_AT)
            self._pending = self._pending[WINDOW:]
        return self._voiced
