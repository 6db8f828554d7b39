from dataclasses import replace

import numpy as np
import pytest

from benchmarks import sound_faults as faults
from gate.sound import examine
from player.codecs import Decoder, encode
from tests.gate.sound.speech import flaws, joined, kinds, lines, part, vowel_ms, zeros


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_header_on_each_chunk_is_one_flaw_that_says_so(random):
    for take in lines(2):
        (flaw,) = flaws(faults.wav_headers(faults.at_level(take, -20), random), seams=())
        assert (flaw.kind, flaw.at_ms) == ("click", 0)
        assert "WAV header" in flaw.cause.message
        assert flaw.cause.message.endswith(" clicks)")


def test_a_header_is_known_in_mu_law_too():
    take = faults.through(lines(1)[0], "ulaw")
    header = b"RIFF\xff\xff\xff\xffWAVEfmt " + bytes(28)
    (flaw,) = flaws(replace(take, samples=Decoder("ulaw").decode(header + encode(take.samples, "ulaw"))))
    assert "WAV header" in flaw.cause.message


@pytest.mark.parametrize(("seams_known", "cause"), [(True, "where chunks meet"), (False, "steady beat")])
def test_chunks_resampled_alone_click(seams_known, cause, random):
    take = faults.resampled_alone(lines(1)[0], random)
    (flaw,) = flaws(take if seams_known else replace(take, seams_ms=[]))
    assert (flaw.kind, cause in flaw.cause.message) == ("click", True)


def test_a_step_in_level_and_another_voice_only_warn():
    woman, man, woman_again, man_again = lines(4)
    for kind, second in (
        ("level_jump", faults.at_level(woman_again, -12)),
        ("voice_change", joined(man, man_again)),
    ):
        clips = [faults.at_level(woman, 1).clip(turn=1), second.clip(turn=2)]
        assert [(flaw.kind, flaw.severity) for flaw in examine(clips)] == [(kind, "warn")]


def test_one_stray_sample_clicks():
    for take in lines(2):
        take, at_ms = faults.at_level(take, -12), vowel_ms(take)
        take.samples[take.count(at_ms)] = 32000
        (flaw,) = flaws(take)
        assert (flaw.kind, flaw.at_ms) == ("click", pytest.approx(at_ms, abs=2))


def test_a_reply_that_starts_or_ends_in_a_word_is_clipped_unless_that_is_expected():
    for take in lines(2):
        at_ms = vowel_ms(take, 700)
        head, tail = part(take, 0, at_ms), part(take, at_ms)
        assert (kinds(head), kinds(tail)) == (["clipped_end"], ["clipped_start"])
        assert flaws(head)[0].end_ms == pytest.approx(at_ms, abs=10)
        for pause in zeros(0), zeros(3000):
            assert kinds(joined(head, pause), whole_end=False) == []
            assert kinds(joined(pause, tail), whole_start=False) == []


def test_every_utterance_of_a_recording_has_its_edges_judged():
    first, second, third, fourth = lines(4)
    head, tail = part(first, 0, vowel_ms(first, 700)), part(third, vowel_ms(third))
    recording = joined(second, zeros(800), head, zeros(2000), fourth, zeros(800), tail, zeros(800), first)
    for whole in True, False:
        assert kinds(recording, turn=None, whole_start=whole, whole_end=whole) == [
            "clipped_end",
            "clipped_start",
        ]


@pytest.mark.parametrize(("speed", "words"), [(2, "too fast"), (0.5, "too slow")])
def test_a_wrong_rate_is_told_once_for_the_call(speed, words, random):
    for voice in lines()[::2], lines()[1::2]:
        clips = [faults.at_speed(take, random, speed).clip(turn=turn) for turn, take in enumerate(voice)]
        (flaw,) = [flaw for flaw in examine(clips) if flaw.kind == "wrong_speed"]
        assert words in flaw.cause.message


@pytest.mark.parametrize("length_ms", [20, 100, 400])
def test_a_chunk_sent_twice_is_a_repeat(length_ms):
    for take in lines(2):
        at_ms = vowel_ms(take)
        (flaw,) = flaws(joined(part(take, 0, at_ms), part(take, at_ms - length_ms)))
        assert (flaw.kind, flaw.at_ms) == ("repeat", pytest.approx(at_ms, abs=40))


def test_the_same_audio_is_a_repeat_only_within_a_turn():
    line, other = lines(2)
    (flaw,) = examine([line.clip(turn=1), other.clip(turn=1), line.clip(turn=1)])
    assert (flaw.kind, flaw.clip) == ("repeat", 2)
    assert examine([line.clip(turn=1), line.clip(turn=2)]) == []


def test_in_a_recording_a_repeat_follows_straight_after():
    line, other = lines(2)
    assert kinds(faults.through(joined(line, zeros(333), line), "ulaw"), turn=None) == ["repeat"]
    assert kinds(joined(line, zeros(4000), line), turn=None) == []
    assert kinds(joined(line, other, line), turn=None) == []


@pytest.mark.parametrize(
    ("first", "second", "turn", "repeats"),
    [
        ("Hello. We open at {nine}.", "we open at {nine}", 1, 1),
        ("We open at nine.", "We open at nine.", 2, 0),
        ("We open at nine.", "We open at ten.", 1, 0),
        ("No. No.", "No.", 1, 0),
    ],
)
def test_a_sentence_spoken_afresh_is_known_by_its_text(first, second, turn, repeats):
    one, other = lines(2)
    found = examine([one.clip(text=first, turn=1), other.clip(text=second, turn=turn)])
    assert [(flaw.kind, flaw.clip) for flaw in found] == [("repeat", 1)] * repeats
    assert all("nine" not in flaw.cause.message for flaw in found)


def test_the_same_text_and_audio_are_one_repeat():
    line = lines(1)[0].clip(text="We open at nine.")
    assert [flaw.kind for flaw in examine([line, line])] == ["repeat"]
