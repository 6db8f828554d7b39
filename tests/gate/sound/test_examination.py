from dataclasses import replace

import numpy as np
import pytest

from benchmarks import sound_faults as faults
from gate.sound import Clip, examine, has_speech
from gate.sound.window import MARGIN_S, OWN_S
from player.codecs import resample, to_samples
from tests.gate.sound.speech import RATE, flaws, joined, lines, part, vowel_ms, zeros

BORDER_MS = (OWN_S + MARGIN_S) * 1000


def with_a_hole_at(at_ms):
    take = lines(1)[0]
    cut_ms = vowel_ms(take)
    return joined(zeros(at_ms - cut_ms), part(take, 0, cut_ms), zeros(50), part(take, cut_ms), zeros(3000))


@pytest.mark.parametrize("at_ms", [BORDER_MS - 25, BORDER_MS, BORDER_MS + MARGIN_S * 1000 - 25])
def test_a_flaw_where_windows_meet_is_found_once(at_ms):
    (flaw,) = flaws(with_a_hole_at(at_ms))
    assert (flaw.kind, flaw.at_ms) == ("dropout", pytest.approx(at_ms, abs=10))


def test_the_size_of_the_blocks_makes_no_difference():
    take = with_a_hole_at(BORDER_MS)
    cuts = np.sort(np.random.default_rng(0).integers(len(take.samples), size=500))
    blocks = np.split(take.samples, [0, 1, 1, *cuts])
    assert examine([Clip(RATE, lambda: iter(blocks))]) == flaws(take) != []


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 96000])
def test_any_rate_gives_the_same_answer(rate):
    take = with_a_hole_at(2000)
    (flaw,) = flaws(replace(take, samples=resample(take.samples, RATE, rate), rate=rate))
    assert (flaw.kind, flaw.at_ms) == ("dropout", pytest.approx(2000, abs=10))


def test_static_across_windows_is_one_flaw():
    noise = np.random.default_rng(0).integers(-32768, 32768, 8 * 2 * BORDER_MS, np.int16)
    (flaw,) = flaws(faults.Take(noise, 8000))
    assert (flaw.kind, flaw.duration_ms) == ("garbled", pytest.approx(2 * BORDER_MS, abs=50))


@pytest.mark.filterwarnings("error")
def test_odd_scraps_of_audio_raise_nothing():
    random = np.random.default_rng(0)
    speech = lines(1)[0].samples[RATE // 2 :]
    sources = [speech, 0 * speech, 0 * speech - 32767 - 1, speech[::-1] * 50, (speech > 9000) * speech]
    clips = [
        faults.Take(source[: rate * ms // 1000], rate).clip(seams=[0, 5, rate // 20, 10**9])
        for source in sources
        for ms in (0, 1, 50, 65, 130, 260, 490)
        for rate in [int(random.choice([1000, 8000, 22050, 48000]))]
    ]
    assert all(0 <= flaw.at_ms <= 490 for flaw in examine(clips))
    assert not any(map(has_speech, clips[7:21]))


def test_speech_is_told_from_silence_hiss_hum_and_tones():
    random = np.random.default_rng(0)
    hum = 3000 * np.sin(2 * np.pi * 50 * np.arange(3 * RATE) / RATE)
    for wave in (
        0 * hum,
        hum,
        random.normal(0, 900, 3 * RATE),
        faults.background(3 * RATE, RATE, 3000, random),
    ):
        assert not has_speech(faults.Take(to_samples(wave), RATE).clip())
    assert not any(has_speech(faults.stand_in(random, 8000).clip()) for _ in range(10))
    for take in lines(2):
        assert has_speech(joined(zeros(25_000), faults.at_level(take, -35)).clip())


def test_ruined_speech_is_still_speech():
    take = lines(1)[0]
    one_byte_off = np.frombuffer(take.samples.tobytes()[1:-1], np.int16)
    assert has_speech(replace(take, samples=one_byte_off).clip())
    for rate in RATE // 2, RATE * 2:
        assert has_speech(replace(take, rate=rate).clip())
