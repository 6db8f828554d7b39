"""Makes the voice net's examples: stretches of a call, with speech, other sound and backgrounds."""

import numpy as np
import soxr

from gate.sound.voice_net import BLOCK_MS, Features
from player.codecs import Decoder, encode, to_samples
from training import sounds
from training.chance import below, chance, log_uniform, pick, uniform
from training.codecs import through_g711, through_opus
from training.material import EITHER, Material, paced
from training.sounds import RATE, add, colour, room, unit

_STRETCH_S = 16
_FRAME = RATE // 100
_BLOCK = RATE * BLOCK_MS // 1000
_OTHER = [sounds.music] * 5 + [sounds.tones] * 4 + [sounds.typing, sounds.noise, sounds.breaths]


def examples(material: Material, seconds: float) -> dict[str, np.ndarray]:
    """Return, for each block: `rows` of features, whether it is `voice`, and the `log_speed` or else NaN."""
    features, made = Features(RATE), []
    for _ in range(int(seconds) // _STRETCH_S):
        wave, voice, log_speed = _stretch(material)
        rows = features.rows(wave, len(wave) // _BLOCK).astype(np.float16)
        made.append((rows, voice[_BLOCK // 2 :: _BLOCK], log_speed[_BLOCK // 2 :: _BLOCK]))
    return dict(
        zip(("rows", "voice", "log_speed"), map(np.concatenate, zip(*made, strict=True)), strict=True)
    )


def _stretch(material: Material) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    length, at = _STRETCH_S * RATE, int(RATE * uniform(0, 1))
    wave, voice = np.zeros(length, np.float32), np.zeros(length, np.int8)
    log_speed = np.full(length, np.nan, np.float16)
    while at < length:
        if chance(0.55):
            speed = log_uniform(0.42, 2.3) if chance(0.4) else log_uniform(0.85, 1.2)
            sound, labels = _speech(material, speed)
            add(voice, at, labels)
            log_speed[at + RATE // 2 : at + len(sound)] = np.log(speed)  # It cannot be told at once.
        else:
            sound = material.other(pick(_OTHER), int(RATE * uniform(0.5, 5)))
            sound = _damaged(sound) if chance(0.15) else sound
        add(wave, at, sound * log_uniform(0.5, 1.5))
        at += len(sound) + int(RATE * log_uniform(0.03, 1.5))
    for _ in range(pick([0, 0, 1, 1, 2])):
        wave += material.background(length) * 10 ** (-uniform(3, 40) / 20)
    wave = np.clip(wave * 10 ** (-uniform(*((2, 56) if chance(0.35) else (12, 30))) / 20), -1, 1)
    if chance(0.12):
        static, at = _garbled(material)[: 3 * RATE], below(length - 3 * RATE)
        here = slice(at, at + len(static))
        wave[here], voice[here], log_speed[here] = static, 1, np.nan
    if chance(0.08):
        wave = soxr.resample(through_opus(wave, RATE, pick([16, 24, 32]), "voip", 0), 48000, RATE)
    elif chance(0.45):
        wave = through_g711(wave, RATE)
    return wave, voice, np.where(voice == 1, log_speed, np.nan)


def _speech(material: Material, speed: float) -> tuple[np.ndarray, np.ndarray]:
    line = material.line(material.voice(), 6)
    wave = soxr.resample(line.wave, line.rate * speed, RATE, "LQ")
    if chance(0.2):  # A word or a few.
        start = below(len(wave) // 2) * chance(0.5)
        wave = wave[start : start + int(RATE * uniform(0.4, 1.5))]
    if chance(0.35):
        wave = paced(wave, log_uniform(0.5, 2) if chance(0.3) else log_uniform(0.75, 1.4), RATE)
    wave = _damaged(wave) if chance(0.2) else wave
    wave = colour(wave) if chance(0.75) else unit(wave)
    wave = np.pad(wave, (0, 20 * _FRAME + -len(wave) % _FRAME))
    power = wave.reshape(-1, _FRAME).var(axis=1)
    sounding = power > np.quantile(power, 0.95) / 300
    just_after = np.convolve(sounding, np.ones(12))[: len(sounding)] > 0
    labels = np.where(sounding, 1, EITHER * just_after).astype(np.int8)
    wave = room(wave, 0.5) if chance(0.2) else wave
    return unit(np.tanh(wave * uniform(0.5, 5)) if chance(0.1) else wave), np.repeat(labels, _FRAME)


def _garbled(material: Material) -> np.ndarray:
    """Misread the bytes of a line. The static is the agent's answer, so it counts as its voice."""
    line, rate = material.line(material.voice(), 4), pick([8000, 16000, 24000, 24000, 48000])
    wave = unit(soxr.resample(line.wave, line.rate, rate, "LQ")) * log_uniform(0.03, 0.15)
    samples = to_samples(wave * 32768)
    encoding, data = pick(
        [
            ("pcm16", samples.tobytes()[1:-1]),
            ("pcm16", samples.tobytes()[1:-1]),
            ("pcm16", wave.tobytes()),
            ("pcm16", encode(samples, "ulaw")),
            (pick(["ulaw", "alaw"]), samples.tobytes()),
        ]
    )
    return soxr.resample(Decoder(encoding).decode(data).astype(np.float32) / 32768, rate, RATE, "LQ")


def _damaged(wave: np.ndarray) -> np.ndarray:
    """Put in stutter, holes or lost pieces: a broken voice is still a voice."""
    size, gap = int(RATE * log_uniform(0.025, 0.6)), int(RATE * log_uniform(0.02, 0.2))
    first, *rest = np.split(wave, range(size, len(wave), size))
    if chance(0.4):
        return np.concatenate([np.pad(piece, (0, gap)) for piece in (first, *rest)])
    is_silenced = chance(0.5)
    rest = [piece if chance(0.75) else piece * 0 if is_silenced else piece[gap:] for piece in rest]
    return np.concatenate([first, *rest])
