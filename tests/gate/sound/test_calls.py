"""What the sound checks make of whole calls, on the virtual clock."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from benchmarks import sound_faults as faults
from gate.sound.joints import goes_on
from player.codecs import to_samples
from player.speech import voiced_span
from tests.gate.protocols.agent import INTERRUPTION, LONG, QUESTION, Agent, place, says, words
from tests.gate.protocols.dialects import Realtime, Twilio
from tests.gate.sound.speech import RATE, joined, lines, part, sends, sentence, vowel_ms, zeros
from tests.harness import kinds

WHOLE = sentence(LONG)
CUT_MS = vowel_ms(WHOLE, 2000)
RANDOM = np.random.default_rng(0)


def amplified(take, gain_db):
    return replace(take, samples=to_samples(take.samples * 10 ** (gain_db / 20)))


@pytest.mark.parametrize(
    ("kind", "take"),
    [
        ("clipped_end", part(WHOLE, 0, CUT_MS)),
        ("dropout", joined(part(WHOLE, 0, CUT_MS), zeros(500), part(WHOLE, CUT_MS))),
        ("wrong_speed", faults.at_speed(WHOLE, RANDOM, 2)),
        ("splice", faults.pieces_cut_out(WHOLE, RANDOM, 500)),
        ("too_quiet", amplified(WHOLE, -30)),
        ("overdriven", faults.amplified(WHOLE, RANDOM, 18)),
        ("drone", faults.drone(WHOLE, RANDOM)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_caller_would_complain_of_fails(tmp_path, kind, take):
    result = place(tmp_path, Agent(Realtime(), [sends(take)]), [QUESTION])
    assert kinds(result, "fail") == {kind}
    assert {finding["blame"] for finding in result["findings"]} == {"agent"}


@pytest.mark.parametrize(("numbers", "severity"), [((3, 3, 3), "fail"), ((1, 2, 3, 4, 5), None)])
def test_a_slight_sign_of_a_wrong_rate_counts_once_it_lasts(tmp_path, numbers, severity):
    slowed = faults.at_speed(
        joined(*(take for n in numbers for take in (sentence(n), zeros(400)))), RANDOM, 2 / 3
    )
    assert "wrong_speed" in kinds(place(tmp_path, Agent(Twilio(), [sends(slowed)]), [QUESTION]), severity)


def test_a_limit_makes_a_warning_of_a_cut_end(tmp_path):
    agent = Agent(Realtime(), [sends(part(WHOLE, 0, CUT_MS))])
    result = place(tmp_path, agent, [QUESTION], limits={"clipped_end": 9})
    assert (result["verdict"], kinds(result)) == ("pass", {"clipped_end"})


def test_speech_too_short_for_its_text_fails_and_is_unchecked_if_the_text_never_comes(tmp_path):
    script = sends(WHOLE, " ".join([words(LONG)] * 4).replace(".", ","))
    assert kinds(place(tmp_path, Agent(Realtime(), [script]), [QUESTION]), "fail") == {"unspoken_text"}
    result = place(
        tmp_path, Agent(Realtime(), [sends(WHOLE, " ")]), [QUESTION], completion="done,heard,quiet"
    )
    assert "unspoken_text" in [one["what"] for one in result["unchecked"]]


@pytest.mark.parametrize("dialect", [Realtime, Twilio])
def test_the_rest_of_an_interrupted_sentence_must_not_open_the_next_reply(tmp_path, dialect):
    def call(second):
        return place(tmp_path, Agent(dialect(), [says(LONG), sends(second)]), [QUESTION, INTERRUPTION])

    assert kinds(call(sentence(24))) == set()
    unsent = sentence(6)
    assert kinds(call(joined(part(unsent, vowel_ms(unsent)), sentence(24)))) == {"stale_audio"}
    # A chunk or two may already be on their way when the agent stops.
    assert "stale_audio" not in kinds(call(part(unsent, vowel_ms(unsent), vowel_ms(unsent) + 120)))


@pytest.mark.parametrize("dialect", [Realtime, Twilio])
@pytest.mark.parametrize("cut_ms", [1710, 2610])  # in soft vowels, where the start alone does not sound cut
def test_a_reply_must_not_go_on_from_the_last_sample_before_the_interruption(tmp_path, dialect, cut_ms):
    def unfinished(agent):
        with mock.patch.object(agent.wire, "audio_done"):
            yield from sends(part(WHOLE, 0, cut_ms))(agent)
        yield 60_000

    def call(second):
        return place(tmp_path, Agent(dialect(), [unfinished, sends(second)]), [QUESTION, INTERRUPTION])

    assert kinds(call(joined(part(WHOLE, cut_ms), sentence(24)))) == {"stale_audio"}
    assert kinds(call(sentence(24))) == set()


def test_other_speech_does_not_pass_for_a_continuation_however_closely_it_is_trimmed():
    takes = lines(12)
    starts = [part(take, voiced_span(take.samples, take.rate)[0]).samples for take in takes]
    ends = [part(take, 0, at_ms).samples for take in takes for at_ms in range(300, 1700, 70)]
    assert not any(goes_on(end, start, RATE) for end in ends for start in starts)


def test_a_background_that_plays_in_a_loop_is_not_the_old_reply(tmp_path):
    random = np.random.default_rng(1)
    room = replace(
        WHOLE,
        samples=to_samples(random.normal(size=RATE) * np.repeat(random.uniform(30, 200, 20), RATE // 20)),
    )
    first, second = (joined(sentence(a), room, sentence(b)) for a, b in ((1, LONG), (24, 6)))
    result = place(tmp_path, Agent(Realtime(), [sends(first), sends(second)]), [QUESTION, INTERRUPTION])
    assert "stale_audio" not in kinds(result)


def test_tones_are_listed_as_unchecked_and_the_summary_claims_nothing_of_the_voice(tmp_path):
    tone = to_samples(8000 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE))
    result = place(tmp_path, Agent(Realtime(), [sends(replace(WHOLE, samples=tone), "Hi.")]), [QUESTION])
    assert result["verdict"] == "pass"
    assert [one["what"] for one in result["unchecked"]] == ["sound"]
    assert "broke up" not in result["summary"]


def test_each_turn_has_the_level_of_its_reply(tmp_path):
    agent = Agent(Twilio(), [sends(WHOLE), sends(amplified(WHOLE, -6))])
    first, second = place(tmp_path, agent, [QUESTION, QUESTION])["turns"]
    assert first["level_db"] == pytest.approx(20 * np.log10(WHOLE.samples.std() / 32768), abs=1.5)
    assert first["level_db"] - second["level_db"] == pytest.approx(6, abs=0.3)
