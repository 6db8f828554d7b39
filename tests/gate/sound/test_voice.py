from dataclasses import replace

import numpy as np
import pytest

from benchmarks import sound_faults as faults
from gate.sound.nets import FOLDER
from gate.sound.voice import VoiceTracker, find_spans, is_clear
from player.codecs import resample, to_samples
from tests.gate.sound.speech import RATE, joined, lines, part, zeros


@pytest.fixture
def random():
    return np.random.default_rng(0)


def spans_of(take, label):
    return [
        (span.start_ms, span.end_ms) for span in find_spans([take.samples], take.rate) if span.label == label
    ]


def length_ms(spans):
    return sum(end - start for start, end in spans)


def mixed(take, wave, dbfs):
    return replace(take, samples=to_samples(take.samples + wave / wave.std() * 32768 * 10 ** (dbfs / 20)))


def test_the_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_a_reply_begins_where_its_sound_does_at_any_rate(rate):
    for line in lines(2):
        onset_ms = np.argmax(np.abs(line.samples) > np.abs(line.samples).max() / 20) * 1000 / RATE
        take = joined(zeros(1000), line, zeros(1000))
        take = replace(take, samples=resample(take.samples, RATE, rate), rate=rate)
        assert spans_of(take, "voice")[0][0] == pytest.approx(1000 + onset_ms, abs=50)


def test_the_labels_do_not_depend_on_the_chunks(random):
    take = joined(zeros(500), lines(1)[0], zeros(700), faults.at_level(faults.stand_in(random), -12))
    tracker, labels = VoiceTracker(RATE), {}
    chunks = np.split(take.samples, np.sort(random.integers(len(take.samples), size=300)))
    for spans in [*map(tracker.feed, chunks), tracker.flush()]:
        labels |= {ms: span.label for span in spans for ms in range(int(span.start_ms), int(span.end_ms))}
    whole = find_spans([take.samples], RATE)
    assert labels == {ms: span.label for span in whole for ms in range(int(span.start_ms), int(span.end_ms))}
    assert set(labels.values()) == {"voice", "sound"}
    assert tracker.settled_ms == tracker.fed_ms == take.length_ms


def test_ringback_after_a_filler_is_sound_and_no_voice():
    filler, answer = lines(2)
    seconds = np.arange(2 * RATE) / RATE
    ring = mixed(zeros(2000), np.sin(2 * np.pi * 440 * seconds) + np.sin(2 * np.pi * 480 * seconds), -20)
    take = joined(filler, zeros(500), ring, zeros(300), answer)
    start_ms = filler.length_ms + 500
    assert length_ms(spans_of(take, "sound")) == pytest.approx(2000, abs=100)
    assert not [span for span in spans_of(take, "voice") if start_ms < span[1] < start_ms + 2300]
    assert is_clear(find_spans([take.samples], RATE))


@pytest.mark.parametrize(("noise_db", "clear"), [(-42, True), (-25, False)])
def test_steady_noise_is_quiet_and_says_whether_the_voice_is_clear_of_it(noise_db, clear, random):
    line = faults.at_level(lines(1)[0], -4)
    take = joined(zeros(2000), line, zeros(3000))
    spans = find_spans(
        [mixed(take, faults.background(len(take.samples), RATE, 1, random), noise_db).samples], RATE
    )
    voice = [span for span in spans if span.label == "voice"]
    assert voice[0].start_ms >= 1950 and voice[-1].end_ms <= 2200 + line.length_ms
    assert is_clear(spans) == clear
    assert spans[-1].end_ms < take.length_ms - 1500


def test_a_damaged_voice_is_still_a_voice(random):
    for take in lines(2):
        one_byte_off = replace(take, samples=np.frombuffer(take.samples.tobytes()[1:-1], np.int16))
        speeds = [faults.at_speed(take, random, speed) for speed in (0.5, 2)]
        for damaged in [one_byte_off, *speeds, faults.at_level(take, -35)]:
            assert length_ms(spans_of(damaged, "voice")) > 0.4 * damaged.length_ms


def test_a_first_syllable_is_voice_once_flushed():
    for line in lines(2):
        assert spans_of(part(line, 0, spans_of(line, "voice")[0][0] + 200), "voice")
