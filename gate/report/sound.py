"""The call's sound for the page: its outline to draw, and MP3 pieces to play.

Both sides are mixed and cut into pieces that decode alone, so that a page of two hours decodes only what it
plays. Browsers disagree about how much of an MP3's start is padding. So each piece opens with a pulse, which
the page finds and counts from:

    silence, pulse, silence | margin | the piece | margin
                     |<-- AFTER_PULSE_MS -->|
"""

import base64
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from gate.sound.arrays import runs
from gate.store.files import for_soundfile
from player.codecs import Samples, resample, to_samples

RATE = 24_000
PIECE_MS = 20_000
PEAK_MS = 4
_PULSE_MS, _LEAD_MS, _MARGIN_MS = 80, 240, 80
AFTER_PULSE_MS = _LEAD_MS - _PULSE_MS + _MARGIN_MS
PULSE_WITHIN_MS = _LEAD_MS - 20
_BPS, _LONG_CALL_BPS, _LONG_CALL_S = 56_000, 32_000, 20 * 60
# Silence lasts this long, and lies 46 dB under the loudest sound in and around the stretch.
_LEAST_SILENCE_MS, _SILENT, _AROUND_MS = 5, 0.005, 100


def outline(path: Path) -> NDArray[np.uint8]:
    """The peak of each `PEAK_MS`, a row for each side. It holds square roots, so that quiet speech shows."""
    rows = [np.empty((2, 0), np.uint8)]
    with soundfile.SoundFile(for_soundfile(path)) as file:
        for block in file.blocks(file.samplerate * 5, dtype="int16"):
            starts = np.arange(0, len(block) * 1000, file.samplerate * PEAK_MS) // 1000
            peaks = np.maximum.reduceat(np.abs(block.T, dtype=np.float32, order="C"), starts, axis=1)
            rows.append(np.rint(255 * np.sqrt(peaks / 32768)).astype(np.uint8))
    return np.concatenate(rows, axis=1)


def silences(path: Path, from_ms: float, to_ms: float) -> list[tuple[float, float]]:
    """The start and length of each stretch between two moments where the agent's side is as good as silent."""
    with soundfile.SoundFile(for_soundfile(path)) as file:
        step = max(1, file.samplerate // 2000)
        step_ms = step * 1000 / file.samplerate
        first, last = (round(at_ms / step_ms) for at_ms in (from_ms, to_ms))
        around = round(_AROUND_MS / step_ms)
        start = max(0, first - around)
        file.seek(min(start * step, file.frames))
        peaks = np.empty(0, np.float32)
        for block in file.blocks(step * 100_000, frames=(last + around - start) * step, dtype="int16"):
            levels = np.abs(block[:, 0], dtype=np.float32)
            peaks = np.append(peaks, np.maximum.reduceat(levels, np.arange(0, len(levels), step)))
    quiet = peaks[first - start : last - start] <= peaks.max(initial=0) * _SILENT
    return [
        ((first + a) * step_ms, (b - a) * step_ms)
        for a, b in runs(quiet)
        if (b - a) * step_ms >= _LEAST_SILENCE_MS
    ]


def pieces(path: Path) -> Iterator[str]:
    """Each in base64."""
    with soundfile.SoundFile(for_soundfile(path)) as file:
        rate = file.samplerate
        length, margin = rate * PIECE_MS // 1000, rate * _MARGIN_MS // 1000
        bps = _LONG_CALL_BPS if file.frames > rate * _LONG_CALL_S else _BPS
        for start in range(0, file.frames, length):
            before = min(margin, start)
            file.seek(start - before)
            sides = file.read(before + length + margin, "int16")
            mix = to_samples(sides[:, 0].astype(np.float32) + sides[:, 1])
            mix = resample(np.pad(mix, (margin - before, margin)), rate, RATE)
            yield base64.b64encode(_mp3(np.concatenate((_lead(), mix)), bps)).decode()


def _lead() -> Samples:
    from_pulse_ms = np.arange(RATE * _LEAD_MS // 1000) * 1000 / RATE - _PULSE_MS
    return to_samples(20_000 * np.exp(-np.square(from_pulse_ms / 0.15)))


def _mp3(samples: Samples, bps: int) -> bytes:
    # libsndfile has MP3 and Opus too, but not their fast settings: it takes six times as long, or more.
    import av

    codec = av.CodecContext.create("libmp3lame", "w")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout, codec.format, codec.bit_rate = RATE, "mono", "s16p", bps
    codec.options = {"compression_level": "7"}
    packets: list[bytes] = []
    for start in range(0, len(samples), RATE):
        frame = av.AudioFrame.from_ndarray(samples[None, start : start + RATE], "s16p", "mono")
        frame.sample_rate = RATE
        packets += map(bytes, codec.encode(frame))
    return b"".join([*packets, *map(bytes, codec.encode(None))])
