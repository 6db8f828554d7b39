"""Dropouts and garbled audio fail a release, so what must not be found matters as much as what must."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import sound_faults as faults
from benchmarks.sound_checks import with_room
from gate.sound import Flaw
from gate.sound.cuts import HOLE, Dropout
from gate.sound.files import read_audio
from player.codecs import resample, to_samples
from tests.gate.sound.speech import RATE, every_line, flaws, joined, kinds, lines, part, vowel_ms, zeros


@pytest.fixture
def random():
    return np.random.default_rng(0)


def failures(take):
    return [flaw for flaw in flaws(take) if flaw.severity == "fail"]


def holed(take, length_ms):
    at_ms = vowel_ms(take)
    return replace(joined(part(take, 0, at_ms), zeros(length_ms), part(take, at_ms)), at_ms=at_ms)


@pytest.mark.parametrize("codec", ["pcm", "ulaw"])
def test_the_projects_own_speech_has_no_flaw(codec, random):
    assert [flaws(faults.through(faults.in_chunks(take, random), codec)) for take in every_line()] == [
        []
    ] * len(every_line())


@pytest.mark.parametrize("codec", ["pcm", "ulaw", "opus"])
@pytest.mark.parametrize("length_ms", [30, 120, 500])
def test_a_hole_in_a_word_is_one_dropout_in_its_place(codec, length_ms):
    for take in lines(2):
        take = holed(take, length_ms)
        (flaw,) = flaws(faults.through(take, codec))
        assert (flaw.kind, flaw.severity) == ("dropout", "fail")
        assert (flaw.at_ms, flaw.duration_ms) == pytest.approx((take.at_ms, length_ms), abs=16)


def test_a_long_hole_is_a_dropout_and_not_an_end_and_a_start():
    for take in lines(2):
        assert kinds(holed(take, 3000)) == ["dropout"]


def test_a_hole_inside_another_is_counted_once():
    outer, inner, later = (
        Flaw(HOLE, 0, 1000, 650, sure=False),
        Flaw(HOLE, 0, 1560, 84),
        Flaw(HOLE, 0, 1700, 60),
    )
    assert Dropout().tell([outer, inner, later]) == [replace(outer, sure=True), later]


def test_a_hole_is_found_whether_or_not_the_background_stops_too(random):
    for take in lines(2):
        assert kinds(holed(with_room(take, -25, random), 60)) == ["dropout"]
        assert kinds(with_room(holed(take, 60), -25, random)) == ["dropout"]


@pytest.mark.parametrize(("sound_ms", "hole_ms"), [(20, 20), (60, 40), (400, 100)])
def test_stutter_is_not_excused_as_a_habit_and_runs_are_joined(sound_ms, hole_ms):
    for take in lines(2):
        starts = range(0, int(take.length_ms), sound_ms)
        broken = joined(
            *(piece for at in starts for piece in (part(take, at, at + sound_ms), zeros(hole_ms)))
        )
        found = failures(broken)
        assert 1 <= len(found) <= 8
        assert sound_ms > 100 or any(flaw.cause.message.endswith(" holes)") for flaw in found)


def test_a_few_holes_are_each_told_in_their_place():
    take = lines(1)[0]
    first, second = vowel_ms(take), vowel_ms(take, 1600)
    broken = joined(part(take, 0, first), zeros(80), part(take, first, second), zeros(40), part(take, second))
    found = [ms for flaw in flaws(broken) for ms in (flaw.at_ms, flaw.duration_ms)]
    assert found == pytest.approx([first, 80, second + 80, 40], abs=10)


@pytest.mark.parametrize("change", [faults.gated, faults.with_pauses])
def test_zeros_between_words_are_no_failure(change, random):
    assert not [flaw for take in every_line()[::2] for flaw in failures(change(take, random))]


def test_a_voice_that_cuts_every_stop_dead_is_no_failure():
    # As espeak-ng does: no sound dies away, and the gate shuts higher than a noise gate would.
    for take in lines():
        frames = take.samples[: len(take.samples) // 240 * 240].reshape(-1, 240)
        levels = frames.std(axis=1)
        kept = frames * (levels > np.percentile(levels, 95) / 16)[:, None]
        assert not failures(replace(take, samples=kept.ravel()))


def test_tones_and_tunes_are_no_failure(random):
    for _ in range(20):
        take = faults.at_level(faults.stand_in(random, 8000), random.choice([0, -6, -20]))
        assert not failures(take)


@pytest.mark.parametrize("peak_db", [0, -3, -6])
def test_a_loud_warbling_buzz_is_not_garbled(peak_db):
    pitch_hz = 130 * (1 + 0.2 * np.sin(2 * np.pi * 5 * np.arange(8000) / 8000))
    turns = np.cumsum(pitch_hz) / 8000 % 1
    for wave in turns - 0.5, np.sign(turns - 0.5):
        assert not failures(faults.at_level(faults.Take(to_samples(wave * 30000), 8000), peak_db))


def test_beeps_beside_speech_are_no_failure():
    beep = replace(zeros(0), samples=to_samples(9000 * np.sin(np.arange(RATE // 6) * 2 * np.pi * 440 / RATE)))
    first, second = lines(2)
    assert not failures(joined(first, beep, zeros(60), beep, zeros(100), beep, zeros(50), second))


def test_overdriven_speech_and_hiss_are_not_garbled(random):
    hiss = replace(zeros(0), samples=to_samples(random.normal(0, 600, RATE)))
    for take in lines():
        assert "garbled" not in kinds(faults.at_level(take, 12))
        assert not failures(joined(hiss, take, hiss))


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (faults.byte_off, "one byte off"),
        (faults.pcm_as_ulaw, "PCM is played as mu-law"),
        (faults.ulaw_as_pcm, "G.711 is played as 16-bit PCM"),
        (faults.floats_as_pcm, "32-bit floats"),
    ],
)
def test_misread_bytes_are_one_flaw_that_names_the_cause(plant, cause, random):
    for take in lines(2):
        take = plant(take, random)
        (flaw,) = flaws(take)
        assert (flaw.kind, cause in flaw.cause.message) == ("garbled", True)
        assert flaw.at_ms == pytest.approx(take.at_ms, abs=60)
        assert "garbled" in kinds(faults.through(take, "ulaw"))


def test_static_is_found_in_a_recording_that_was_turned_down(random):
    first, second = (faults.at_level(take, -6) for take in lines(2))
    take = joined(first, faults.byte_off(second, random))
    assert set(kinds(faults.at_level(take, -20))) - {"too_quiet"} == {"garbled"}


def test_an_espeak_voices_own_stops_pass_and_holes_in_its_smoothest_speech_do_not(tmp_path):
    def spoken(voice, text):
        subprocess.run(["espeak-ng", "-v", voice, "-w", tmp_path / "said.wav", text], check=True)
        return faults.Take(*read_audio(tmp_path / "said.wav"))

    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    assert not failures(spoken("en-us+f3", "Okay."))
    smooth = spoken("en-us+f5", "We will all be home early, and you may mail me any hour.")
    smooth = replace(smooth, samples=resample(smooth.samples, smooth.rate, RATE), rate=RATE)
    assert not failures(smooth)
    assert [flaw.kind for flaw in failures(holed(smooth, 100))] == ["dropout"]
