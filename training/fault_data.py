"""Makes the fault net's examples: speech with cuts planted in it, and with the edits that are no fault."""

import numpy as np
import soxr
from scipy.signal import lfilter, oaconvolve

from gate.sound.fault_net import HEADS, PAD_MS, STEP_MS, Head, features
from training import sounds
from training.chance import below, chance, hiss, log_uniform, pick, uniform
from training.codecs import through_file, through_g711, through_opus
from training.material import EITHER, Material, paced

RATE = 16000
_MS = RATE // 1000
_LONGEST_HOLE_MS = 250
# Against the loud frames: a cut in sound above the first is a fault, and one under the second is none.
_AUDIBLE_DB, _HARMLESS_DB = -22, -30

Mark = tuple[Head, int, int]
"""A head, a time in ms, and the label that it should give there."""


def examples(material: Material, seconds: float) -> dict[str, np.ndarray]:
    """Return `rows` of features, and `labels` with a row for every two of them."""
    rows, labels, made_s = [], [], 0.0
    while made_s < seconds:
        wave, rate, marks = example(material, material.voice(), is_faulty=chance(0.65))
        # Most of the padding teaches nothing.
        skipped = (PAD_MS - 96) // STEP_MS
        rows.append(features(wave, rate)[2 * skipped : -skipped].astype(np.float16))
        labels.append(np.zeros((len(rows[-1]) // 2, len(HEADS)), np.int8))
        for head, at_ms, label in marks:
            step, column = (at_ms + PAD_MS) // STEP_MS - skipped, labels[-1][:, HEADS.index(head)]
            near = column[step - 2 : step + 3]
            near[near == 0] = EITHER
            column[step] = label
        made_s += len(wave) / rate
    return {"rows": np.concatenate(rows), "labels": np.concatenate(labels)}


def example(material: Material, voice: str, *, is_faulty: bool) -> tuple[np.ndarray, int, list[Mark]]:
    """Return a line as a listener might get it, its rate, and where its faults are."""
    codec = pick(["opus"] * 9 + ["g711"] * 7 + ["pcm"] * 6 + ["mp3", "gsm"])
    wave = _speech(material, voice)
    if codec in ("g711", "gsm") or chance(0.08):
        wave = soxr.resample(soxr.resample(wave, RATE, 8000), 8000, RATE)
    wave = sounds.unit(np.pad(_edited(wave), (below(300) * _MS, below(300) * _MS)))
    levels = _levels(wave)
    if chance(0.2):  # The voice's own hiss, which is cut with it.
        wave += lfilter([1], [1, -uniform(0, 0.9)], hiss(len(wave))) * 10 ** (-uniform(30, 55) / 20)
    elif chance(0.1):  # The whole stream is cut, background and all.
        wave += _background(material, len(wave)) * 10 ** (-uniform(18, 40) / 20)
    wave, marks = _cut(wave, levels, _cuts(levels)) if is_faulty else (wave, [])
    if chance(0.06):  # Beeps or hold music, which start or stop as hard as they like.
        other = material.other(pick([sounds.tones, sounds.tones, sounds.music]), int(8000 * uniform(0.15, 1)))
        other = soxr.resample(other, 8000, RATE, "LQ") * log_uniform(0.2, 1.5)
        other = other[: len(other) // _MS * _MS]
        if chance(0.5):
            wave = np.r_[wave, other]
        else:
            wave, marks = (
                np.r_[other, wave],
                [(head, ms + len(other) // _MS, label) for head, ms, label in marks],
            )
    if chance(0.5):
        background = _background(material, len(wave)) * 10 ** (-uniform(13, 42) / 20)
        if chance(0.15):  # A mixer changes from one sound to another.
            background[below(len(wave)) :] *= pick([0, 0.2])
        wave = wave + (background[::-1] if chance(0.15) else background)
    wave = wave * 10 ** (-uniform(1, 40 if chance(0.15) else 22) / 20) / np.abs(wave).max()
    if chance(0.05):
        wave = np.clip(wave / np.abs(wave).max() * log_uniform(1.5, 10), -1, 1) * uniform(0.3, 0.9)
    if codec == "opus":
        kbps, application = pick([12, 16, 24, 32, 32, 48]), pick(["voip", "voip", "audio"])
        return through_opus(wave, RATE, kbps, application, pick([0, 0, 0, 2, 5])), 48000, marks
    if codec == "g711":
        return through_g711(wave, RATE, pick(["ulaw", "ulaw", "alaw"])), 8000, marks
    if codec != "pcm":
        rate = 8000 if codec == "gsm" else pick([8000, RATE])
        return through_file(wave, RATE, codec, rate, uniform(0.4, 0.95)), rate, marks
    return np.round(wave * 32767) / 32768, RATE, marks


def _speech(material: Material, voice: str) -> np.ndarray:
    line = material.line(voice, 6)
    speed = log_uniform(0.5, 2) if chance(0.06) else log_uniform(0.8, 1.3) if chance(0.7) else 1
    wave = soxr.resample(line.wave - line.wave.mean(), line.rate * speed, RATE)
    wave[: 10 * _MS] *= np.linspace(0, 1, 10 * _MS)
    wave[-50 * _MS :] *= np.linspace(1, 0, 50 * _MS)
    wave = np.pad(wave, (0, 100 * _MS))
    if chance(0.1):  # As a speaking-rate setting or a jitter buffer does.
        wave = paced(np.pad(wave, 60 * _MS), log_uniform(0.8, 1.3), RATE)
    if chance(0.8):
        wave = lfilter([1, uniform(-0.8, 0.7)], [1, uniform(-0.7, 0.3)], wave) * pick([1, -1])
    if chance(0.15):  # A small room.
        tail = hiss(100 * _MS) * np.exp(-np.arange(100 * _MS) / uniform(60, 350)) * uniform(0.005, 0.05)
        wave = oaconvolve(wave, np.r_[1, tail])
    if chance(0.12):  # A compressor, which makes onsets and ends steeper.
        envelope = oaconvolve(wave**2, np.hanning(int(uniform(15, 60) * _MS)), "same").clip(0)
        wave = wave * (envelope + envelope.max() / log_uniform(30, 1000)) ** -uniform(0.1, 0.3)
    return wave.astype(np.float32)


def _edited(wave: np.ndarray) -> np.ndarray:
    """Do what is done to healthy speech: gate it, denoise it, trim it, or change its pauses."""
    levels, edit = _levels(wave), below(10)
    wave = wave[: len(levels) * _MS]
    if edit == 0:
        frame = pick([10, 20])
        is_open = np.maximum.reduceat(levels, np.arange(0, len(levels), frame)) > -uniform(24, 45)
        is_open = np.convolve(is_open, np.ones(pick([1, 1, 4, 8]))) > 0
        return wave * np.repeat(is_open, frame * _MS)[: len(wave)]
    if edit == 1:
        fade = np.hanning(int(uniform(4, 20) * _MS))
        is_open = np.repeat(np.roll(levels, 5) > -uniform(22, 35), _MS)
        return wave * oaconvolve(is_open, fade / fade.sum(), "same")
    if edit == 2:
        first, last = np.flatnonzero(levels > -uniform(25, 40))[[0, -1]]
        return wave[first * _MS : (last + 10) * _MS]
    return with_pauses(wave, uniform(28, 40)) if edit == 3 else wave


def with_pauses(wave: np.ndarray, under_db: float) -> np.ndarray:
    """Turn every pause that falls this far under the loud frames into zeros, as when clips are joined."""
    quiet = np.flatnonzero(np.diff(_levels(wave) < -under_db, prepend=False, append=False)).reshape(-1, 2)
    pieces = np.split(wave, (quiet[quiet[:, 1] - quiet[:, 0] > 60] + 5).ravel() * _MS)
    pieces[1::2] = [np.zeros(int(log_uniform(20, 500)) * _MS, np.float32) for _ in pieces[1::2]]
    return np.concatenate(pieces)


def _levels(wave: np.ndarray) -> np.ndarray:
    """The level of the 10 ms from each millisecond on, against the loud frames."""
    sums = np.r_[0, np.cumsum(np.pad(wave, (0, 9 * _MS)).astype(np.float64) ** 2)][::_MS]
    levels = 10 * np.log10(sums[10:] - sums[:-10] + 1e-12)
    return levels - np.quantile(levels, 0.95)


def _cuts(levels: np.ndarray) -> list[tuple[int, int, int]]:
    """Choose cuts: where each is, how much speech is lost there, and how much silence is put in, in ms."""
    if chance(0.1):  # A sender that keeps running dry, or keeps losing chunks.
        size, is_lost = int(log_uniform(18, 160)), chance(0.3)
        every = int(log_uniform(20, 90) if chance(0.1) and not is_lost else log_uniform(90, 500))
        places = range(20 + below(every), len(levels) - 150, every + size * is_lost)
        return [(at, size * is_lost, size * (not is_lost)) for at in places]
    inside = np.r_[
        np.zeros(10, bool), np.minimum(levels[:-10], levels[10:]) > _AUDIBLE_DB, np.zeros(1500, bool)
    ]
    places, cuts, at = np.flatnonzero(inside[40:]) + 40, [], 50 + below(500)
    if not len(places):
        return []
    if chance(0.3):  # The start is lost, so no fall comes before the rise.
        start = int(pick(places[: len(places) // 4 + 1]))
        cuts, at = [(10, start - 10, pick([1, 300, 600]))], start + 200 + below(500)
    end = int(pick(places[len(places) * 2 // 3 :])) if chance(0.55) else len(levels)
    inside[max(0, end - 200) :] = False
    while at < len(levels):
        hole_ms = int(log_uniform(18, _LONGEST_HOLE_MS))
        lost, gap = pick(
            [(0, hole_ms), (hole_ms, hole_ms)] * 3
            + [(below(400), int(uniform(260, 650)))] * 3
            + [(int(log_uniform(20, 240)), 0)] * 8
        )
        fits = np.flatnonzero(inside[at : at + 600] & inside[at + lost : at + lost + 600])
        if len(fits):
            at += int(pick(fits[:150]))
            cuts.append((at, lost, gap))
        at += lost + int(uniform(120, 700))
    if end < len(levels) - 20 and all(at + lost < end - 100 for at, lost, _ in cuts):
        cuts.append((end, len(levels) - 10 - end, pick([1, 300, 600])))  # The end is lost.
    return cuts


def _cut(
    wave: np.ndarray, levels: np.ndarray, cuts: list[tuple[int, int, int]]
) -> tuple[np.ndarray, list[Mark]]:
    pieces, marks, done, shift = [], [], 0, 0
    fade = np.linspace(0, 1, int(uniform(1, 7) * _MS) if chance(0.15) else 1, endpoint=False)[1:]
    for at, lost, gap in cuts:
        pieces += [wave[done * _MS : at * _MS], np.zeros(gap * _MS, np.float32)]
        before_db, after_db = levels[at - 10], levels[at + lost]
        here, done, shift = at + shift, at + lost, shift + gap - lost
        if gap:
            wave[at * _MS - len(fade) : at * _MS] *= fade[::-1]
            wave[done * _MS : done * _MS + len(fade)] *= fade
            edges = [("fall", here, before_db), ("rise", here + gap, after_db)]
            edges += [("hole", here, min(before_db, after_db))] * (gap <= _LONGEST_HOLE_MS)
        else:
            edges = [("splice", here, min(before_db, after_db))]
            if edges[0][2] < _AUDIBLE_DB < max(before_db, after_db):  # Into or out of a pause.
                edges += [("fall", here, _AUDIBLE_DB), ("rise", here, _AUDIBLE_DB)]
        marks += [
            (head, ms, 1 if db > _AUDIBLE_DB else EITHER) for head, ms, db in edges if db > _HARMLESS_DB
        ]
    return np.concatenate([*pieces, wave[done * _MS :]]), marks


def _background(material: Material, length: int) -> np.ndarray:
    noise = sounds.unit(lfilter([1], [1, -uniform(0, 0.99)], hiss(length)))
    if chance(0.35):
        return noise
    # The other sounds are made at 8 kHz. Played up to twice as fast, some fill the wider band.
    other = soxr.resample(material.background(length), pick([8000, 8000, 12000, 16000]), RATE, "LQ")
    return other[:length] + noise * pick([0, log_uniform(0.02, 0.5)])
