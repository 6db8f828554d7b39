"""Static in place of speech: bytes that are read as something they are not.

Misread bytes fill the whole scale however soft the speech was, which no voice does for long.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gate.model.findings import Cause
from gate.sound.arrays import FRAME_MS, decibels, percentile, runs
from gate.sound.check import Check
from gate.sound.clip import Flaw
from gate.sound.window import BIN_HZ, NARROW_HOP, Window
from player.codecs import Decoder, Encoding, Samples, encode

_BAND = slice(round(250 / BIN_HZ), round(3250 / BIN_HZ))
_BRIDGE_FRAMES = 12

SHIFTED = Cause(
    "garbled",
    "byte_off",
    "samples are one byte off from {at}",
    "A byte was lost or added, or the byte order is wrong. Carry the odd byte of a chunk over to the next.",
)
FLOATS = Cause(
    "garbled",
    "floats",
    "32-bit floats are played as 16-bit samples from {at}",
    "Convert them to 16 bits before sending.",
)
NOT_ENCODED: dict[Encoding, Cause] = {
    "ulaw": Cause(
        "garbled",
        "not_encoded",
        "16-bit PCM is played as mu-law from {at}",
        "Encode it as mu-law before sending.",
    ),
    "alaw": Cause(
        "garbled",
        "not_encoded",
        "16-bit PCM is played as A-law from {at}",
        "Encode it as A-law before sending.",
    ),
}
NOT_DECODED = Cause(
    "garbled", "not_decoded", "G.711 is played as 16-bit PCM from {at}", "Decode it before sending."
)
STATIC = Cause(
    "garbled",
    "static",
    "loud static replaces the speech from {at}",
    "The bytes are probably not in the declared encoding. Compare the TTS's output format with the stream's.",
)


class Garbled(Check):
    """Static near full scale, or far louder than the speech beside it."""

    explains = (
        "dropout", "click", "clipped_start", "clipped_end", "wrong_speed", "repeat", "splice", "overdriven",
        "drone", "level_jump", "voice_change",
    )  # fmt: skip
    joins_ms = 1500

    def hear(self, window: Window) -> Iterator[Flaw]:
        spectra, plain_db = window.spectra[:, _BAND], window.plain_levels
        # The level of the noise under any partials. The constant makes it the whole level for white noise.
        noise_db = decibels(spectra * spectra.shape[1]).mean(axis=1) + 2.5
        noisiness_db = noise_db - decibels(spectra.sum(axis=1))
        white = noisiness_db > -2.2
        # Where the band is wide, little of the static's power is in the telephone band.
        static = white & (noise_db > -22) & (plain_db > -14.5)
        # Misread G.711 and floats keep a trace of the vowels under a roar, whose level hardly moves.
        # Overdriven speech is louder, cleaner and less even.
        steady = np.ptp(sliding_window_view(np.pad(plain_db, 3, "edge"), 7), axis=1) < 2.5
        roar = (noisiness_db > -5.5) & (noise_db > np.maximum(-16, plain_db - 7.5))
        roar |= steady & (noisiness_db > -10) & (noise_db > np.maximum(-20, plain_db - 10.5))
        static |= roar & (plain_db < -4.8)
        # A loud "sh" can pass for static, but not for so long.
        dense = np.convolve(static, np.ones(50))[25:-24] >= 22
        blast = white & (noise_db > -16) & (plain_db > -9.5)
        for start, stop in runs(static, _BRIDGE_FRAMES):
            long_enough = dense[start:stop].any() or np.count_nonzero(blast[start:stop]) >= 8
            if long_enough and not _is_buzz(window, start + np.flatnonzero(static[start:stop])):
                yield _flaw(window, start, stop)
        hiss = np.convolve(white & (noise_db > -45), np.ones(9))[4:-4] >= 5
        for start, stop in runs(hiss, _BRIDGE_FRAMES):
            if stop - start >= 40 and not dense[start:stop].any() and _drowns_the_speech(window, start, stop):
                yield _flaw(window, start, stop)


def _is_buzz(window: Window, frames: np.ndarray) -> bool:
    """A loud, low sawtooth is as broad and steady as a roar, but it is duller and keeps its pitch."""
    low_db, _, high_db = decibels(window.bands((250, 1250, 2250, 3250))[frames]).T
    bright = np.median(high_db - low_db) > -4 or np.median(high_db - window.plain_levels[frames]) > -14
    some = frames[:: len(frames) // 20 + 1].tolist()
    voiced = percentile(np.array([_voicing(window, frame) for frame in some]), 30)
    first, last = frames[[0, -1]] * FRAME_MS * window.rate // 1000
    jagged = last - first >= 100 and _smoothness(window.samples[first:last]) < 0.4
    return voiced > (0.9 if bright or jagged else 0.5)


def _voicing(window: Window, frame: int) -> float:
    """How nearly the 30 ms from a frame repeat at a voice's pitch: about 0.3 for a hiss and 0.9 for a vowel."""
    sound = window.narrow[frame * NARROW_HOP : (frame + 3) * NARROW_HOP]
    if len(sound) < 2.5 * NARROW_HOP:
        return 0
    sound = sound - sound.mean()
    lags, count = np.arange(20, 130), len(sound)
    products = np.correlate(sound, sound, "full")[count - 1 + lags]
    energy = np.append(0, np.cumsum(sound**2))
    return float((products / np.sqrt(energy[count - lags] * (energy[count] - energy[lags]) + 1e-12)).max())


def _drowns_the_speech(window: Window, start: int, stop: int) -> bool:
    """Static in a recording that was turned down is still far louder than the words beside it."""
    static_db = np.median(window.plain_levels[start:stop])
    for first, last in (start - 152, start - 2), (stop + 2, stop + 152):
        beside = window.plain_levels[max(0, first) : max(0, last)]
        middle_ms = (first + last) / 2 * FRAME_MS
        if (
            len(beside) >= 50
            and np.percentile(beside, 95) < static_db - 4
            and window.in_speech(middle_ms, 740)
        ):
            return True
    return False


def _flaw(window: Window, start: int, stop: int) -> Flaw:
    # A long stretch began before this window's own part, which must carry it on.
    if start < window.own.start < stop:
        start = window.own.start
    first, last = (frame * FRAME_MS * window.rate // 1000 for frame in (start, stop))
    cause = _cause(window.samples[first:last][: window.rate])
    return window.flaw_in(cause, slice(start, stop))


def _cause(samples: Samples) -> Cause:
    """Tries each way of undoing the damage. The one that gives a smooth wave names it."""
    data = samples.astype("<i2").tobytes()
    floats = [np.frombuffer(data[skip:], "<f4", (len(data) - skip) // 4) for skip in (0, 2)]
    readings: list[tuple[Cause, np.ndarray]] = [(SHIFTED, Decoder("pcm16").decode(data[1:]))]
    readings += [
        (FLOATS, each) for each in floats if np.mean(each.view("<u4") & 0x7FFFFFFF <= 0x3F800000) > 0.9
    ]
    for encoding, cause in NOT_ENCODED.items():
        wire = encode(samples, encoding)
        readings += [(cause, Decoder("pcm16").decode(wire[skip:])) for skip in (0, 1)]
    readings.append((NOT_DECODED, Decoder("ulaw").decode(data)))
    smoothness = [_smoothness(reading) for _, reading in readings]
    if max(smoothness) > 0.6:
        return readings[int(np.argmax(smoothness))][0]
    return STATIC


def _smoothness(reading: np.ndarray) -> float:
    """How alike neighbouring samples are, in the median block: over 0.75 for speech and near 0 for static."""
    with np.errstate(invalid="ignore"):
        wave = np.nan_to_num(reading[: len(reading) // 100 * 100]).astype(float).reshape(-1, 100)
    wave -= wave.mean(axis=1, keepdims=True)
    return float(np.median((wave[:, 1:] * wave[:, :-1]).sum(axis=1) / ((wave**2).sum(axis=1) + 1e-12)))
