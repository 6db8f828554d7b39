"""Recorded calls whose every moment is known, through `gate.check`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gate
from player.codecs import resample
from tests.gate.importers.calls import (
    RATE,
    Call,
    agent_says,
    caller_says,
    cough,
    cut_in_a_word,
    echo_of,
    keys,
    save,
)
from tests.gate.sound.test_files import RATE as TRACK_RATE
from tests.gate.sound.test_files import in_tracks
from tests.harness import kinds


@pytest.fixture
def check(tmp_path):
    def check(channels, **options):
        return gate.check(save(tmp_path / "call.wav", channels), out=tmp_path / "runs", **options)

    return check


def with_hole(wave, after_s=1.0):
    """120 ms of zeros, at the loudest moment of the next half second."""
    start = round(after_s * RATE)
    start += int(np.convolve(wave[start : start + 4000] ** 2, np.ones(1400), "valid").argmax()) + 220
    return np.r_[wave[:start], np.zeros(960), wave[start + 960 :]], start / RATE


def ordinary_call():
    """A backchannel, a cough while waiting, an interruption that is obeyed, and a goodbye."""
    call = Call().agent(3, at_s=0.3).caller(2).agent(8, after_s=1.2)
    call.caller("backchannel", at_s=call.starts_s[-1] + 1.5).caller(4)
    call.caller(cough(), at_s=call.now_s + 0.5).agent(agent_says(1)[:16_000], after_s=0.4)
    return call.caller("interrupt", at_s=call.starts_s[-1] + 1.5).agent(5, after_s=0.9).caller(6)


@pytest.mark.parametrize("echo_db", [None, -12])
def test_what_people_do_is_no_fault(check, echo_db):
    call = ordinary_call()
    both = call.channels()
    if echo_db:
        both[:, 0] += echo_of(both[:, 1], echo_db, 220)
        both += np.random.default_rng(0).normal(size=both.shape) * 60
    result = check(both, agent_channel=1)
    assert (result.verdict, result.findings) == ("pass", [])
    waits_ms = [turn.voice_to_voice_ms for turn in result.turns]
    assert waits_ms == [
        pytest.approx(1200, abs=60),
        None,
        pytest.approx(1400, abs=60),
        pytest.approx(900, abs=60),
        None,
    ]
    assert result.turns[3].stop_ms == pytest.approx(500, abs=150)
    assert (result.counters.caller_turns, result.counters.missing_turns) == (3, 0)
    assert "underrun" in result.unobservable


def test_turn_taking_faults_are_found_on_their_lines(check):
    call = Call().caller(2, at_s=0.3).caller(3, after_s=6)
    call.agent(8, at_s=call.starts_s[-1] + 2).caller(2).agent(1)
    result = check(
        call.caller("interrupt", at_s=call.starts_s[-1] + 0.5).agent(5).channels(), agent_channel=1
    )
    failed = {(f.kind, f.line) for f in result.findings if f.severity == "fail"}
    assert failed == {
        ("missing_turn", 1),
        ("unanswered", 1),
        ("overlap", 2),
        ("slow_stop", 4),
        ("overlap", 4),
    }
    assert {finding.blame for finding in result.findings} == {"unknown"}
    assert all(finding.advice for finding in result.findings)


def tone(length_s):
    return 5000 * np.sin(2 * np.pi * 440 * np.arange(round(length_s * RATE)) / RATE)


@pytest.mark.parametrize(
    ("after_line", "expected"),
    [
        (lambda call: call.agent(5, after_s=4), {("dead_air", "warn")}),
        (lambda call: call.agent(5, after_s=9), {("dead_air", "fail")}),
        (lambda call: call.agent(3).agent(8, after_s=9), {("dead_air", "fail")}),
        (lambda call: call.agent(tone(1)).agent(tone(1), after_s=3).agent(5, after_s=3), set()),
        (lambda call: call.agent(8).agent(3, after_s=9), set()),
    ],
    ids=["slow", "slower", "after a filler", "ringing", "idle prompt"],
)
def test_dead_air_is_quiet_while_the_agent_owes_an_answer(check, after_line, expected):
    call = after_line(Call().agent(3, at_s=0.3).caller(2))
    assert {(f.kind, f.severity) for f in check(call.channels(), agent_channel=1).findings} == expected


def test_a_long_silence_after_what_may_be_a_filler_is_not_called_fine(check):
    result = check(Call().caller(2, at_s=0.3).agent(3).channels(9), agent_channel=1)
    assert (result.findings, [each.what for each in result.unchecked if "filler" in each.why]) == (
        [],
        ["dead_air"],
    )


def test_a_long_silence_before_the_greeting_is_not_called_fine(check):
    result = check(Call().agent(3, at_s=9).caller(2).agent(5).channels(), agent_channel=1)
    assert (result.findings, [each.what for each in result.unchecked]) == ([], ["dead_air"])


def test_a_caller_who_presses_keys_is_not_waiting(check):
    result = check(Call().caller(2, at_s=0.3).agent(3).caller(keys(10)).agent(8).channels(), agent_channel=1)
    assert result.findings == []
    assert [turn.voice_to_voice_ms for turn in result.turns] == pytest.approx([1000, 1000], abs=40)


def test_hiss_that_comes_with_a_reply_is_not_its_start(check):
    call = Call().agent(3, at_s=0.5).caller(2).agent(5)
    both, rng = call.channels(), np.random.default_rng(0)
    for side, start, wave in call.sounds:
        both[start - 1200 : start + len(wave), 1] += side * rng.normal(size=len(wave) + 1200) * 200
    assert check(both, agent_channel=1).turns[0].voice_to_voice_ms == pytest.approx(1000, abs=40)


def test_faint_talk_after_the_callers_line_is_not_talked_over(check):
    call = Call().agent(3, at_s=0.3).caller(2).agent(5)
    call.caller(caller_says(3) / 12, at_s=call.starts_s[-1] - 1.4)
    assert check(call.channels(), agent_channel=1).findings == []


@pytest.mark.parametrize(
    ("tail_s", "mixed", "failed", "listed"),
    [(0, False, False, True), (0.1, False, False, True), (0.1, True, False, True), (1, False, True, False)],
)
def test_a_word_cut_by_the_end_of_a_call_is_listed_and_not_failed(check, tail_s, mixed, failed, listed):
    both = Call().caller(2, at_s=0.3).agent(cut_in_a_word(agent_says(8))).channels(max(0, tail_s))
    result = check(both.sum(axis=1) if mixed else both, agent_channel=0 if mixed else 1)
    assert kinds(result) == ({"clipped_end"} if failed else set())
    assert any(each.what == "clipped_end" for each in result.unchecked) == listed


def test_a_murmur_in_the_callers_pause_is_no_answer(check):
    murmur = agent_says(3)[:2800] * np.minimum(1, np.arange(2800)[::-1] / 800)
    call = Call().caller(2, at_s=0.3).agent(murmur, after_s=0.4).caller(4, after_s=0.1).agent(5)
    result = check(call.channels(), agent_channel=1)
    assert (result.verdict, [turn.voice_to_voice_ms for turn in result.turns]) == (
        "pass",
        [pytest.approx(1000, abs=40)],
    )


def test_a_long_backchannel_may_have_been_an_interruption(check):
    call = Call().caller(2, at_s=0.3).agent(8)
    result = check(
        call.caller(caller_says("interrupt")[:8000], at_s=call.starts_s[-1] + 1).channels(), agent_channel=1
    )
    assert (result.verdict, [each.what for each in result.unchecked]) == ("pass", ["slow_stop"])


def test_an_agent_with_no_voice_is_judged_by_its_sound(check):
    result = check(
        Call().caller(2, at_s=0.3).agent(tone(2) * np.hanning(2 * RATE) ** 0.2).channels(), agent_channel=1
    )
    assert (kinds(result), result.counters.caller_turns) == ({"no_voice"}, 1)
    assert check(Call().agent(tone(2)).channels(), agent_channel=1).verdict == "inconclusive"


def test_each_track_is_checked(tmp_path):
    voice = resample(agent_says(8).astype(np.int16), RATE, TRACK_RATE)
    static = np.frombuffer(voice.tobytes()[1:-1], np.int16)
    (path := tmp_path / "call.mka").write_bytes(
        in_tracks("matroska", "pcm_s16le", [(0, voice)], [(0, static)])
    )
    assert "garbled" in kinds(gate.check(path, out=tmp_path), "fail")
    assert gate.check(path, channel=0, out=tmp_path).passed


@pytest.mark.parametrize("options", [{"agent_channel": 1}, {}], ids=["as a call", "apart"])
def test_the_callers_voice_hides_no_hole(check, options):
    holed, at_s = with_hole(agent_says(8))
    call = Call().caller(2, at_s=0.3).agent(holed)
    result = check(call.caller("backchannel", at_s=call.starts_s[-1] + at_s - 0.2).channels(), **options)
    (hole,) = result.findings
    assert (hole.kind, hole.severity) == ("dropout", "fail")
    assert hole.at_ms == pytest.approx(1000 * (call.starts_s[1] + at_s), abs=40)
    assert ("on channel 1" in hole.message, "--agent-channel" in str(result)) == (not options, not options)


def test_a_flaw_on_the_callers_side_is_not_the_agents(check):
    both = Call().caller(with_hole(caller_says(3))[0], at_s=0.3).agent(5).channels()
    assert check(both, agent_channel=1).findings == []
    assert kinds(check(both, channel=0)) == {"dropout"}


@pytest.mark.parametrize("echo_db", [-200, -15])
def test_a_call_with_no_agent_audio_never_passes(check, echo_db):
    both = Call().caller(2, at_s=0.3).channels(3)
    both[:, 1] = echo_of(both[:, 0], echo_db, 200)
    assert kinds(check(both, agent_channel=1), "fail") == {"missing_turn", "unanswered"}
    unsure = check(both)
    assert (unsure.verdict, "--agent-channel 1" in unsure.summary) == ("inconclusive", True)


@pytest.mark.parametrize("copies", [1, 2])
def test_one_mixed_channel_says_what_was_not_judged(check, copies):
    mixed = Call().caller(2, at_s=0.3).agent(5).channels().sum(axis=1, keepdims=True)
    result = check(np.tile(mixed, copies), agent_channel=0)
    assert (result.verdict, result.turns, [each.what for each in result.unchecked]) == ("pass", [], ["turns"])


def test_a_pair_of_files_is_one_call_and_its_run_stands_alone(tmp_path):
    both = Call().caller(2, at_s=0.3).agent(5).channels()
    soundfile.write(tmp_path / "caller.flac", np.repeat(both[:24_000, 0], 2) / 32768, 2 * RATE)
    result = gate.check(
        save(tmp_path / "agent.wav", both[:, 1]), caller=tmp_path / "caller.flac", out=tmp_path
    )
    assert result.turns[0].voice_to_voice_ms == pytest.approx(1000, abs=40)
    heard, _ = soundfile.read(Path(result.run_dir) / "heard.wav")
    assert min(np.corrcoef(heard[:, side], both[:, 1 - side])[0, 1] for side in (0, 1)) > 0.9
    assert gate.load(shutil.move(result.run_dir, tmp_path / "moved")).turns == result.turns


@pytest.mark.parametrize("name", ["cut.flac", "cut.wav"])
def test_a_file_that_is_cut_short_is_judged_as_far_as_it_goes(tmp_path, name):
    soundfile.write(path := tmp_path / name, Call().agent(8, at_s=0.3).channels(0)[:, 1] / 32768, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = gate.check(path, out=tmp_path)
    assert (result.verdict, result.findings) == ("pass", [])
    assert "cut short" in str(result)


@pytest.mark.parametrize(
    ("channels", "options", "remedy"),
    [
        (1, {"agent_channel": 1}, "only channel 0"),
        (3, {"agent_channel": 1}, "--caller-channel"),
        (2, {"agent_channel": 1, "channel": 0}, "--agent-channel instead"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(check, tmp_path, channels, options, remedy):
    with pytest.raises(gate.InputError, match=remedy):
        check(np.random.default_rng(0).normal(size=(RATE, channels)) * 999, **options)
    assert not (tmp_path / "runs").exists()
