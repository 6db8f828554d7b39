"""Sets the fault net's limits, from how high its scores go on clean speech in voices that it never met."""

from collections import defaultdict

import numpy as np
import soxr

from gate.sound import Clip, cuts, labelled
from gate.sound.window import windows
from player.codecs import to_samples
from training.chance import below, chance, pick, seed, uniform
from training.codecs import through_g711, through_opus
from training.fault_data import with_pauses
from training.material import Material
from training.sounds import unit

RATE = 16000
# How often an hour the tuning speech may pass the limit that warns, and the limit that fails. Most of what
# passes is in a few recorded prompts that were cut together.
AN_HOUR = {
    "hole": (6, 1.5),
    "start": (12, 6),
    "end": (5, 1),
    "splice": (2, 2),
    "splices": (2, 0.5),
}
_FINDERS = {
    "hole": cuts.holes,
    "gap": cuts.gaps,
    "start": cuts.starts,
    "end": cuts.ends,
    "splice": cuts.splices,
}


def limits(material: Material, seconds: float) -> dict[str, np.ndarray]:
    """Return the arrays that `cuts.limits` reads."""
    odds = clean_odds(material, seconds)
    found = {
        f"{name}_limits": np.array([[*odds[name], *[0] * 99][int(rate * seconds / 3600)] for rate in rates])
        for name, rates in AN_HOUR.items()
    }
    return found | {"gap_limits": gap_limits(material)}


def gap_limits(material: Material) -> np.ndarray:
    """Return the odds that pauses with hard edges pass 9 times and 3 times an hour. Plain pauses stay lower."""
    seed(2)
    odds = clean_odds(material, 1200, has_zeros=True)["gap"]
    return np.array([odds[3], odds[1]])


def clean_odds(material: Material, seconds: float, *, has_zeros: bool = False) -> dict[str, list[float]]:
    """Return the odds of every cut that the saved net suspects in so much clean speech, highest first."""
    found, heard_s = defaultdict(list), 0.0
    while heard_s < seconds:
        wave, rate = _as_heard(material, has_zeros)
        heard_s += len(wave) / rate
        for window in windows(labelled(Clip(rate, [to_samples(wave * 32768)].__iter__))):
            if window.clip.clear:
                for name, find in _FINDERS.items():
                    found[name] += [cut.odds for cut in find(window)]
                found["splices"].append(cuts.evidence(max(0, cut.odds) for cut in cuts.splices(window)))
    return {name: sorted(odds, reverse=True) for name, odds in found.items()}


def _as_heard(material: Material, has_zeros: bool) -> tuple[np.ndarray, int]:
    """A whole line at a slightly different speed, perhaps over a background, through a codec."""
    line = material.line(material.voice(), 20)
    wave = unit(soxr.resample(line.wave, line.rate * uniform(0.93, 1.07), RATE))
    if has_zeros:
        wave = with_pauses(wave, 30)
    elif chance(0.35):
        wave = np.pad(wave, (RATE // 2 + below(128), RATE // 4))
        background = soxr.resample(material.background(len(wave)), 8000, RATE, "LQ")[: len(wave)]
        wave += background * 10 ** (-uniform(18, 35) / 20)
    wave *= 10 ** (-uniform(1, 12) / 20) / np.abs(wave).max()
    codec = pick(["pcm", "g711", "opus"])
    if codec == "opus":
        return through_opus(wave, RATE, pick([16, 24, 32]), "voip", 0), 48000
    return (through_g711(wave, RATE), 8000) if codec == "g711" else (wave, RATE)
