"""Finds each stretch of the page's speech in the audio that it received, by its waveform.

The match is a normalised correlation below 3 kHz, so it holds through a change of volume or sample rate.
"""

from collections.abc import Callable, Sequence

import numpy as np
import soxr
from numpy.typing import NDArray

from gate.store.wav import Wav

Wave = NDArray[np.float32]

_BAND_RATE = 6000
_PER_MS = 16
_BLOCK = 1 << 18
# A match this good needs no wider search. A short piece could match by chance, and needs one this good.
_SURE = 0.97
_LIKELY = 0.85
_SHORT_MS = 40.0
_SLACK_MS = 4.0
_BACK_MS, _AHEAD_MS = 2000.0, 60_000.0
# After a wide search has failed, the next one waits, and longer each time: the page may play other audio.
_RETRY_MS, _LONGEST_RETRY_MS = 100.0, 3000.0


def low_band(audio: Wav) -> Wave:
    """Read the low band of a whole file, which is enough to match it with another."""
    stream = soxr.ResampleStream(audio.rate, _BAND_RATE, 1)
    blocks = [
        stream.resample_chunk(audio.read(at, _BLOCK).astype(np.float32), last=at + _BLOCK >= audio.length)
        for at in range(0, audio.length, _BLOCK)
    ]
    wave: Wave = soxr.resample(
        np.concatenate([*blocks, np.zeros(64, np.float32)]), _BAND_RATE, _PER_MS * 1000
    )
    return wave


def locate(
    tap: Wave,
    received: Wave,
    pieces: Sequence[tuple[float, float]],
    due: Callable[[float], tuple[float, float]],
) -> list[float | None]:
    """Where in `received` each piece of `tap` begins, or None. All in ms.

    `due` gives the stretch of the received audio that had reached the page by a time and had not been cleared.
    """
    places: list[float | None] = []
    lag_ms = next_ms = search_ms = 0.0  # `next_ms` is where the last match ended
    retry_ms = _RETRY_MS
    for start_ms, end_ms in pieces:
        piece = tap[round(start_ms * _PER_MS) : round(end_ms * _PER_MS)]
        cleared_ms, limit_ms = due(end_ms)
        length_ms, unbroken_ms = end_ms - start_ms, start_ms - lag_ms
        near = (next_ms - _SLACK_MS, min(limit_ms, unbroken_ms + length_ms + _SLACK_MS, next_ms + _AHEAD_MS))
        score, place_ms = _match(piece, received, *near, unbroken_ms)
        if next_ms < cleared_ms and abs(place_ms - unbroken_ms) >= 1:
            # An agent may say again what was cleared. It is then the new audio that is heard, not the old.
            fresh = _match(
                piece, received, cleared_ms, min(limit_ms, cleared_ms + _AHEAD_MS / 10), cleared_ms
            )
            score, place_ms = fresh if fresh[0] >= max(_SURE, score - 0.005) else (score, place_ms)
        long = length_ms >= _SHORT_MS
        if score < _SURE and long and start_ms >= search_ms:
            far = (next_ms - _BACK_MS, min(limit_ms, next_ms + _AHEAD_MS))
            score, place_ms = max((score + 0.01, place_ms), _match(piece, received, *far, unbroken_ms))
            if score < _SURE:
                search_ms, retry_ms = start_ms + retry_ms, min(1.5 * retry_ms, _LONGEST_RETRY_MS)
        # A merely likely match must also lie where it was expected.
        if score >= _SURE or (score >= _LIKELY and abs(place_ms - unbroken_ms) < 1):
            places.append(place_ms)
            lag_ms, next_ms, retry_ms = start_ms - place_ms, place_ms + length_ms, _RETRY_MS
        else:
            places.append(None)
    return places


def _match(
    piece: Wave, received: Wave, from_ms: float, to_ms: float, likely_ms: float
) -> tuple[float, float]:
    """The best score between two times, and where. Among equals, as in a clip sent twice, the likeliest."""
    first = max(0, round(from_ms * _PER_MS))
    region = received[first : max(0, round(to_ms * _PER_MS))].astype(np.float64)
    if not 0 < len(piece) <= len(region):
        return 0.0, 0.0
    size, count = 1 << (len(region) - 1).bit_length(), len(region) - len(piece) + 1
    shape = piece.astype(np.float64)
    products = np.fft.irfft(np.fft.rfft(region, size) * np.fft.rfft(shape, size).conj(), size)[:count]
    running = np.concatenate(([0.0], np.cumsum(region**2)))
    energies = np.maximum(running[len(piece) :] - running[:count], len(piece) * 0.25)
    scores = products / np.sqrt(energies * max(float(shape @ shape), 1.0))
    best = np.flatnonzero(scores >= scores.max() - 0.001)
    likely = best[np.abs(best + first - likely_ms * _PER_MS) <= 2]
    index = int(likely[0] if len(likely) else best[0])
    return float(scores[index]), (first + index) / _PER_MS
