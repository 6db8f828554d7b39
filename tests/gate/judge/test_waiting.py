"""How the caller waits: for a voice and not for a sound, and for as long as the script says."""

from itertools import chain, repeat
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from gate.jobs.progress import Progress
from gate.live.session import Session
from gate.model.errors import InputError
from pipeline import open_line
from tests.gate.sound.speech import Take, vowel_ms
from tests.harness import EXAMPLE_LINES, LINES, kinds, line, virtual_call
from tests.trust_cases import INTERRUPTS

RATE = 16_000
VOICE = soundfile.read(LINES / "02.flac", dtype="int16")[0]


def call(folder, lines, protocol="twilio", keys=None, agent=None, **options):
    reference = {"protocol": protocol, "reference": {"greeting": False, **options}}
    scenario = {"agent": reference, "greeting": "none", "lines": lines, **(keys or {})}
    return virtual_call(folder, scenario, agent)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.int16)


def tone(seconds, *pitches):
    time_s = np.arange(round(seconds * RATE)) / RATE
    return sum(3000 * np.sin(2 * np.pi * hz * time_s) for hz in pitches).astype(np.int16)


def call_playing(folder, *sounds, **keys):
    """Call an agent that plays these sounds at real time whatever it hears, and then silence."""
    stream = np.concatenate(sounds)
    frames = chain((stream[at : at + 160] for at in range(0, len(stream), 160)), repeat(silence(0.01)))
    agent = SimpleNamespace(receive=lambda *_: None, poll=lambda _: [next(frames).tobytes()], hung_up=False)
    scenario = {
        "agent": {"protocol": "pcm", "rate": RATE},
        "player": "fixed:60ms",
        "greeting": "none",
        **keys,
    }
    return virtual_call(folder, scenario, agent)


def test_ringback_before_the_first_voice_is_no_answer(tmp_path):
    ring = tone(2, 440, 480)
    result = call_playing(
        tmp_path, silence(4), ring, silence(4), ring, silence(1), VOICE, lines=[line(1)]
    ).result
    assert (result.verdict, kinds(result)) == ("pass", set())
    assert result.turns[0].voice_to_voice_ms == pytest.approx(13_000 + 80 + 60 - 3250, abs=60)


def test_an_agent_with_no_voice_is_judged_by_its_sound(tmp_path):
    result = call_playing(tmp_path, silence(4), tone(1.5, 440), lines=[line(1)]).result
    assert (result.verdict, kinds(result)) == ("pass", {"no_voice"})
    assert result.turns[0].voice_to_voice_ms == pytest.approx(4000 + 80 - 3250, abs=40)


def test_speech_level_takes_any_sound_above_it_for_speech(tmp_path):
    sounds = (silence(4), tone(1, 440), silence(1), VOICE)
    waits_ms = [
        call_playing(tmp_path, *sounds, lines=[line(1)], **keys).result.turns[0].voice_to_voice_ms
        for keys in ({"speech_level": "-40dB"}, {})
    ]
    assert waits_ms == pytest.approx([830, 2890], abs=60)


@pytest.mark.parametrize(
    ("ambience", "level_dbfs", "greeting"),
    [("crowd", -28, "short"), ("crowd", -28, False), ("office", -28, "short"), ("office", -36, False)],
)
def test_a_loud_background_is_never_the_agents_fault(tmp_path, ambience, level_dbfs, greeting):
    options = {"ambience": ambience, "background": level_dbfs, "greeting": greeting}
    result = call(tmp_path, [line(1)], keys={"greeting": "optional"}, **options).result
    assert result.verdict != "fail" and result.duration_ms < 60_000, result.summary


@pytest.mark.parametrize(("stalls_in", "verdict"), [("clear", "fail"), ("drowned", "inconclusive")])
def test_a_loud_background_excuses_an_underrun_only_in_its_own_turn(tmp_path, stalls_in, verdict):
    options = {"fault": "stall", "fault_line": 1 if stalls_in == "clear" else 2}
    judgement = call(tmp_path, [line(1), line(3)], "realtime", **options)
    for reply in judgement.call.turns[2].answers:
        reply.unclear_ms = judgement.call.turns[2].speech_ms
    assert (judgement.result.verdict, judgement.result.counters.underruns > 0) == (verdict, True)


def test_ever_slower_replies_end_in_dead_air(tmp_path):
    options = {"fault": "latency_growth", "fault_time": "4s"}
    result = call(tmp_path, [line(1), line(3), line(5)], "realtime", **options).result
    assert [(f.line, f.severity) for f in result.findings if f.kind == "dead_air"] == [
        (2, "warn"),
        (3, "fail"),
    ]


@pytest.mark.parametrize("limits", [{"dead_air": "15s"}, {"voice_to_voice": "15s"}, {"dead_air": 1}])
def test_a_scenario_may_allow_a_longer_wait(tmp_path, limits):
    assert call(tmp_path, [line(1)], keys={"limits": limits}, fault="slow").result.verdict == "pass"


def test_an_answer_limit_that_a_filler_could_hide_is_unchecked(tmp_path):
    result = call(tmp_path, [line(1)], keys={"limits": {"answer": "4s"}}).result
    assert [one.what for one in result.unchecked] == ["limits.answer"]


def test_wait_counts_from_the_agents_last_word(tmp_path):
    first, second = call(tmp_path, [line(1), line(3, wait="6s")], "realtime").call.turns[1:]
    assert second.start_ms - first.answers[-1].last_heard_ms == pytest.approx(6000, abs=20)


def test_the_callers_background_is_sent_at_its_level_and_is_in_the_recording(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.2, RATE)
    soundfile.write(tmp_path / "cafe.wav", noise, RATE)
    agent, sent = open_line("pcm", {"greeting": False}, 0.0), []
    tap = SimpleNamespace(poll=agent.poll, hung_up=False)
    tap.receive = lambda now_ms, frame: (
        sent.append(np.frombuffer(frame, "<i2")),
        agent.receive(now_ms, frame),
    )
    keys = {"caller": {"background": "cafe.wav", "snr": "30dB"}}
    judgement = call(tmp_path, [line(1)], "pcm", keys, tap)
    recorded = np.concatenate(list(judgement.source.blocks()))[:, 1]
    for samples in (np.concatenate(sent), recorded):
        spoken, after = samples[12_000:72_000], samples[-48_000:]
        assert 20 * np.log10(spoken.std() / after.std()) == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize(
    ("lines", "keys", "remedy"),
    [
        ([line(1, wait="1s", interrupt="1s")], {}, "either waits for the agent or interrupts"),
        ([line(1, expect="prompt")], {}, "silence: 8s"),
        ([line(1, silence="3s")], {}, "use `wait`"),
        ([line(1)], {"caller": {"background": "missing.wav"}}, "missing.wav"),
    ],
)
def test_keys_that_cannot_work_are_refused(tmp_path, lines, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        call(tmp_path, lines, keys=keys)


def test_a_long_wait_is_explained(tmp_path, capsys, monkeypatch):
    progress, advance = Progress(), Session.advance
    monkeypatch.setattr(
        Session, "advance", lambda self, now: (advance(self, now), progress.tick(self.call, now))[0]
    )
    scenario = {"agent": {"reference": {"greeting": False, "fault": "slow"}}, "lines": [line(1)]}
    virtual_call(tmp_path, scenario, prepare=lambda plan: progress.dialling(plan) or plan)
    assert "waiting for the agent to answer" in capsys.readouterr().err


@pytest.mark.parametrize("greeting", ["none", "optional"])
def test_faint_talk_before_the_agents_first_word_is_background(tmp_path, greeting):
    talk = np.tile(VOICE[::-1] // 16, 20) + np.random.default_rng(0).normal(0, 15, 20 * len(VOICE))
    answer_at = (5 if greeting == "none" else 26) * RATE
    talk[:RATE] = np.random.default_rng(1).normal(0, 15, RATE)
    talk[answer_at:][: len(VOICE)] += VOICE
    result = call_playing(tmp_path, talk.astype(np.int16), lines=[line(1)], greeting=greeting).result
    assert (result.verdict, result.counters.overlapping_chunks) == ("pass", 0), result
    line_end_ms = result.turns[0].at_ms + 2950
    assert result.turns[0].voice_to_voice_ms == pytest.approx(answer_at / 16 + 140 - line_end_ms, abs=200)


@pytest.mark.parametrize(("wait_s", "severities"), [(2, []), (5, ["warn"]), (12, ["fail"])])
def test_silence_before_a_greeting_that_must_come_is_dead_air(tmp_path, wait_s, severities):
    keys = {"greeting": "required", "lines": [{"silence": "1s"}]}
    result = call_playing(tmp_path, silence(wait_s), VOICE, **keys).result
    assert [(f.kind, f.severity) for f in result.findings] == [("dead_air", one) for one in severities]


@pytest.mark.parametrize("stops", [True, False])
def test_a_stop_for_a_backchannel_is_heard_behind_a_mixer(tmp_path, stops):
    cut = 16 * round(vowel_ms(Take(VOICE, RATE), 1400))
    backchannel = {"audio": str(EXAMPLE_LINES / "backchannel.flac"), "backchannel": True}
    speech = VOICE[:cut] if stops else np.tile(VOICE, 2)
    result = call_playing(tmp_path, silence(4), speech, lines=[line(1), backchannel]).result
    assert kinds(result, "fail") == ({"needless_stop"} if stops else set())


@pytest.mark.parametrize(("protocol", "think"), [("twilio", "1250ms"), ("pcm", "200ms"), ("pcm", "1440ms")])
def test_talk_in_the_background_is_no_part_of_an_interrupted_reply(tmp_path, protocol, think):
    result = call(tmp_path, INTERRUPTS, protocol, ambience="office", think=think).result
    assert (result.verdict, kinds(result, "fail")) == ("pass", set())
