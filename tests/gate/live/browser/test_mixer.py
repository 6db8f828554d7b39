import numpy as np
import pytest

from gate.live.browser.mixer import LOST_MS, Mixer
from gate.model.records import Slip
from gate.sound.zeros import zero_runs

NOISE = np.random.default_rng(0).integers(1000, 9000, 48_000).astype(np.int16)


def play(mixer, key, samples, stamp_of, rate=48_000):
    size = rate // 50
    for index in range(len(samples) // size):
        mixer.add(key, rate, stamp_of(20 * (index + 1)), samples[index * size : (index + 1) * size])


def slips(mixer):
    return [record for record in mixer.records if isinstance(record, Slip)]


def test_late_deliveries_change_no_sample_and_are_no_slip():
    play(mixer := Mixer(), "track", NOISE, lambda ms: 900 if 300 < ms < 800 else ms + 100)
    tap = mixer.take()
    assert not tap[:4800].any() and np.array_equal(tap[4800:], NOISE) and not slips(mixer)


def test_sources_add_up_and_wait_for_each_other():
    play(mixer := Mixer(), "one", NOISE, lambda ms: ms)
    play(mixer, "other", NOISE[:9600], lambda ms: ms)
    assert np.array_equal(mixer.take(), 2 * NOISE[:9600])
    mixer.end("other")
    assert np.array_equal(mixer.take(), NOISE[9600:])


def test_lost_time_is_reported_and_made_up_only_in_silence():
    samples = np.concatenate((NOISE, np.zeros(96_000, np.int16), NOISE))
    play(mixer := Mixer(), "context", samples, lambda ms: ms + 200 * (ms > 400))
    assert slips(mixer) == [Slip(400, 200, sounding=True)]
    assert zero_runs(mixer.take(), 1).tolist() == [[48_000, 48_000 + 96_000 + 9600]]


def test_a_source_that_dies_in_mid_sound_is_given_up_as_a_slip():
    play(mixer := Mixer(), "dead", NOISE, lambda ms: ms)
    play(mixer, "clock", np.zeros(5 * 48_000, np.int16), lambda ms: ms)
    assert len(mixer.take()) == 5 * 48_000 and slips(mixer) == [Slip(1000, LOST_MS, sounding=True)]


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_one_silent_quantum_survives_resampling(rate):
    samples = NOISE[:rate].copy()
    samples[rate // 2 - 50 : rate // 2 + 78] = 0
    play(mixer := Mixer(), "context", samples, lambda ms: ms, rate)
    mixer.end("context")
    ((start, end),) = zero_runs(mixer.take(), 48)
    assert end - start == pytest.approx(128 * 48_000 / rate, abs=2)
