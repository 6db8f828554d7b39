"""Agents that send their sounds one by one, and nothing in between."""

import numpy as np
import pytest

from tests.gate.protocols.agent import INTERRUPTION, QUESTION, Agent, place
from tests.gate.protocols.dialects.realtime import Realtime
from tests.gate.protocols.dialects.telephony import Pcm, Twilio
from tests.gate.sound.speech import RATE, Take, joined, part, sends, sentence, vowel_ms, zeros
from tests.harness import kinds


def in_turn(*steps):
    """A script of takes, each sent at real time, and of waits in ms."""

    def script(agent):
        agent.wire.speed = 1.0
        for step in steps:
            yield from sends(step)(agent) if isinstance(step, Take) else [step]

    return script


def tone(ms):
    return Take(
        (2500 * np.sin(2 * np.pi * 1000 * np.arange(ms * RATE // 1000) / RATE)).astype(np.int16), RATE
    )


def word(number, ms=400):
    """The loudest part of a sentence, faded in and out."""
    middle_ms = vowel_ms(take := sentence(number))
    samples = part(take, middle_ms - ms // 2, middle_ms + ms // 2).samples
    return Take((samples * np.hanning(len(samples)) ** 0.5).astype(np.int16), RATE)


@pytest.mark.parametrize("spare_ms", [2, 5, 8])
def test_a_sentence_that_starts_at_once_lends_no_voice_to_the_quiet_end_of_the_last(tmp_path, spare_ms):
    first = part(joined(sentence(24), zeros(600)), 0, 2500 + spare_ms)
    second = part(sentence(1), vowel_ms(sentence(1)))
    result = place(tmp_path, Agent(Twilio(), [in_turn(first, 600, second)]), [QUESTION])
    assert result["counters"]["underruns"] == 0


@pytest.mark.parametrize("dialect", [Twilio, Realtime])
def test_a_beep_is_not_the_background_of_the_voice_that_follows_it(tmp_path, dialect):
    first = joined(sentence(23), zeros(400))
    late = in_turn(tone(1500), 12_000, joined(zeros(60), word(1), word(24), word(6)))
    result = place(tmp_path, Agent(dialect(), [in_turn(first), late]), [QUESTION] * 2, timeout="20s")
    assert "dead_air" in kinds(result, "fail") and not result["unchecked"]


def test_drums_in_hold_music_are_no_clicks(tmp_path):
    music = tone(6000).samples // 2
    for at in range(RATE * 2 // 5, len(music), RATE * 2 // 5):
        music[at : at + 60] += (8000 * (-0.9) ** np.arange(60)).astype(np.int16)
    filler = part(joined(sentence(6), zeros(1000)), 0, 2800)  # so that the beats fall on the seams
    reply = joined(filler, Take(music, RATE), zeros(400), sentence(24))
    result = place(tmp_path, Agent(Realtime(), [in_turn(reply)]), [QUESTION])
    assert "click" not in kinds(result)


def test_digits_that_are_read_out_one_by_one_are_heard_to_the_end(tmp_path):
    digits = [step for _ in range(4) for step in (700, joined(zeros(150), word(1), zeros(200)))]
    result = place(tmp_path, Agent(Twilio(), [in_turn(sentence(23), *digits, 700, sentence(24))]), [QUESTION])
    assert result["turns"][0]["speech_ms"] > 4000


@pytest.mark.parametrize("dialect", [Twilio, Realtime, Pcm])
def test_typing_that_follows_an_interrupted_word_is_no_answer(tmp_path, dialect):
    fading = np.exp(np.arange(3 * RATE) % (RATE // 8) / -160)
    keys = np.random.default_rng(0).normal(0, 6000, 3 * RATE) * fading
    agent = Agent(dialect(), [in_turn(sentence(1)), in_turn(1500, Take(keys.astype(np.int16), RATE))])
    assert "unanswered" in kinds(place(tmp_path, agent, [QUESTION, INTERRUPTION]), "fail")


@pytest.mark.parametrize("number", [1, 6, 23, 24])
def test_the_last_scrap_of_a_word_after_a_long_stall_makes_an_underrun(tmp_path, number):
    cut_ms = vowel_ms(take := sentence(number))
    scrap = joined(part(take, cut_ms, cut_ms + 60), zeros(300))
    result = place(tmp_path, Agent(Twilio(), [in_turn(part(take, 0, cut_ms), 2500, scrap)]), [QUESTION])
    assert "underrun" in kinds(result, "fail")


def test_the_caller_waits_for_the_answer_after_a_filler_in_two_parts(tmp_path):
    okay = joined(zeros(150), word(1), zeros(200))
    agent = Agent(Twilio(), [in_turn(okay, 900, joined(sentence(6), zeros(200)), 4000, sentence(1))])
    assert place(tmp_path, agent, [{**QUESTION, "tool": True}])["turns"][0]["speech_ms"] > 6000


def test_an_idle_prompt_after_a_short_answer_is_not_the_tools_result(tmp_path):
    filler, answer = joined(sentence(23), zeros(200)), joined(sentence(24), zeros(200))
    agent = Agent(Twilio(), [in_turn(filler, 1000, answer, 2400, sentence(23))])
    result = place(tmp_path, agent, [{**QUESTION, "tool": True}], limits={"answer": "6s"})
    assert result["verdict"] == "pass", result["findings"]
