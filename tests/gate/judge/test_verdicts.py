"""Whole calls to the reference agent, on the virtual clock."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from gate.report.files import write_recording
from pipeline import open_line
from tests.harness import EXAMPLE_LINES, LINES, kinds, line, lines, virtual_call

PROTOCOLS = ["realtime", "twilio", "pcm"]
NOT_IN_TEST_TRUST = ["realtime", "pcm"]  # which plants each fault over twilio
INTERRUPT = {"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": "1s"}
BACKCHANNEL = {"audio": str(EXAMPLE_LINES / "backchannel.flac"), "backchannel": True}


@pytest.fixture
def call(tmp_path):
    def place(options=None, protocol="realtime", scenario=None, **more):
        agent = {"protocol": protocol, "reference": {"greeting": False, **(options or {})}}
        keys = {"agent": agent, "greeting": "none", "timeout": "4s", "lines": lines(1), **(scenario or {})}
        return virtual_call(tmp_path, keys, **more)

    return place


@pytest.mark.parametrize(
    ("protocol", "options"),
    [("realtime", {"background": -45}), ("twilio", {}), ("pcm", {"pace": 1, "odd_bytes": True})],
    ids=str,
)
def test_a_healthy_agent_passes_with_its_turns_timed(call, protocol, options):
    result = call(options, protocol, {"lines": lines(2)}).result
    assert result.verdict == "pass"
    assert kinds(result) <= {"pause"}
    assert result.counters.caller_turns == 2
    for turn in result.turns:
        assert turn.completed
        assert 900 < turn.voice_to_voice_ms < 2300
        assert turn.agent_ms + turn.network_ms + turn.buffer_ms == pytest.approx(
            turn.voice_to_voice_ms, abs=0.2
        )
    assert ("tools" in result.unobservable) == (protocol != "realtime")


def test_four_holes_are_four_underruns_and_the_recording_has_them_there(call):
    judgement = call({"fault": "holes"}, player="immediate")
    result = judgement.result
    assert result.counters.underruns == 4
    assert result.counters.underrun_ms == pytest.approx(600, abs=20)
    assert {finding.blame for finding in result.findings} == {"agent"}
    assert {other.player: other.underruns for other in result.other_players}["content"] == 0
    write_recording(judgement)
    heard, rate = soundfile.read(judgement.run.dir / "heard.wav", dtype="int16")
    sounding = np.flatnonzero(heard[:, 0])
    holes = [(sounding[i] + 1, sounding[i + 1]) for i in np.flatnonzero(np.diff(sounding) > rate * 0.14)]
    for finding in result.findings:
        expected = (finding.at_ms, finding.at_ms + finding.duration_ms)
        assert any(np.allclose(np.array(hole) * 1000 / rate, expected, atol=5) for hole in holes)
    spoken = np.flatnonzero(np.abs(heard[:, 1]) > 500) * 1000 / rate
    assert spoken[0] == pytest.approx(judgement.call.turns[1].voiced_from_ms, abs=30)


@pytest.mark.parametrize(
    ("protocol", "fault"), [("twilio", None), *product(NOT_IN_TEST_TRUST, [None, "slow_stop", "stale_audio"])]
)
def test_interruptions(call, protocol, fault):
    options = {"fault": fault} if fault else {}
    result = call(options, protocol, {"lines": [line(1), INTERRUPT]}).result
    if fault:
        assert fault in kinds(result, "fail")
    else:
        assert (result.verdict, result.counters.caller_turns) == ("pass", 2)
        # With no clear, the prebuffer plays out, which is the client's doing.
        slow = [finding.blame for finding in result.findings if finding.kind == "slow_stop"]
        assert slow == (["client"] if protocol == "pcm" else [])
        assert 200 < result.turns[1].stop_ms < (1500 if slow else 700)


def test_an_interruption_that_finds_nothing_playing_is_inconclusive(call):
    result = call(scenario={"lines": [line(1), INTERRUPT | {"interrupt": "9s"}], "timeout": "20s"}).result
    assert (result.verdict, "nothing playing" in result.summary) == ("inconclusive", True)


@pytest.mark.parametrize("protocol", ["realtime", "twilio"])
def test_a_backchannel_must_not_stop_the_agent(call, protocol):
    result = call({}, protocol, {"lines": [line(1), BACKCHANNEL]}).result
    assert (result.verdict, result.findings, result.turns[0].completed) == ("pass", [], True)
    jumpy = call({"fault": "self_interruption"}, protocol, {"lines": [line(1), BACKCHANNEL]}).result
    assert "needless_stop" in kinds(jumpy, "fail")


@pytest.mark.parametrize("protocol", NOT_IN_TEST_TRUST)
def test_echo_shows_an_agent_that_interrupts_itself(call, protocol):
    assert call({}, protocol, {"echo": True}).result.verdict == "pass"
    assert "self_interruption" in kinds(call({"fault": "self_interruption"}, protocol, {"echo": True}).result)


@pytest.mark.parametrize(
    ("expect", "options", "failed"),
    [
        ({"speaker": "martha"}, {}, set()),
        ({"speaker": "Helen"}, {}, {"wrong_speaker"}),
        ("silence", {}, {"unexpected_speech"}),
        ("silence", {"fault": "deaf"}, set()),
    ],
)
def test_expectations(call, expect, options, failed):
    assert kinds(call(options, scenario={"lines": [line(1, expect=expect)]}).result, "fail") == failed


@pytest.mark.parametrize(
    ("greeting", "greets", "failed"),
    [
        ("required", False, {"unanswered"}),
        ("forbidden", True, {"unexpected_speech"}),
        ("request", "request", set()),
    ],
)
def test_greetings(call, greeting, greets, failed):
    result = call({"greeting": greets}, scenario={"greeting": greeting, "lines": []}).result
    assert kinds(result, "fail") == failed


def test_the_gate_answers_the_tools_that_are_listed(call):
    tools = {"check_calendar": {"result": {"slots": 2}, "delay": "4s"}}
    result = call({"tools": "client"}, scenario={"lines": lines(2), "tools": tools, "timeout": "9s"}).result
    assert result.verdict == "pass"
    assert result.turns[1].answer_ms > 4000 + 800 > result.turns[1].voice_to_voice_ms


@pytest.mark.parametrize(
    ("options", "profile", "blames"),
    [
        ({"pace": 1}, "down stall 1500ms at 5s", {"network"}),
        ({"fault": "stall"}, "delay 60ms 10ms", {"agent"}),
        ({"fault": "stall"}, "down stall 900ms at 9s", {"both"}),
    ],
)
def test_blame(call, options, profile, blames):
    result = call(options, profiles=(profile,), player="fixed:100ms").result
    assert {finding.blame for finding in result.findings if finding.kind == "underrun"} == blames


def test_a_turn_fault_after_a_hold_on_the_uplink_is_nobodys(call):
    result = call({"fault": "deaf"}, profiles=("up stall 900ms at 1s",)).result
    assert [(finding.kind, finding.blame) for finding in result.findings] == [("missing_turn", "unknown")]


def test_a_lucky_pass_shows_as_one(call):
    counters = call({"pace": 1}, profiles=("down stall 1500ms at 500ms",)).result.counters
    assert (counters.profile_stalls, counters.stalls_in_speech) == (1, 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("start_ms", [1500, 4000, 5500, 7000])
def test_a_freeze_of_the_gate_never_fails_a_healthy_agent(call, protocol, start_ms):
    result = call({"pace": 1}, protocol, freeze=(start_ms, start_ms + 1500)).result
    assert result.verdict in ("pass", "inconclusive")
    assert not kinds(result, "fail")
    assert ("rig_stall", "rig") in [(finding.kind, finding.blame) for finding in result.findings]


def test_a_freeze_elsewhere_does_not_excuse_the_agent(call):
    assert call({"fault": "stall"}, freeze=(11_500, 11_800)).result.verdict == "fail"


def test_a_call_that_is_broken_off_is_inconclusive_and_misses_no_turn(call):
    result = call(scenario={"lines": lines(3)}, stop_ms=6000).result
    assert (result.verdict, result.findings, result.duration_ms) == ("inconclusive", [], 6000)
    assert [turn.outcome for turn in result.turns] == ["open", "unspoken", "unspoken"]


@pytest.mark.parametrize("hole_ms", [2500, 4000])
def test_a_long_stall_that_is_filled_with_silence_fails_like_a_short_one(tmp_path, hole_ms):
    voice, rate = soundfile.read(LINES / "03.flac", dtype="int16")
    loudest = int(np.argmax(np.convolve(np.abs(voice.astype(float)), np.ones(rate // 20), "same")))
    stream = np.concatenate(
        (voice[:loudest], np.zeros(hole_ms * 16, np.int16), voice[loudest:], np.zeros(rate * 9, np.int16))
    )
    frames = iter(np.array_split(stream, len(stream) // 160))
    agent = SimpleNamespace(receive=lambda *_: None, poll=lambda _: [next(frames).tobytes()], hung_up=False)
    scenario = {"agent": {"protocol": "pcm", "rate": rate}, "greeting": "required"}
    assert kinds(virtual_call(tmp_path, scenario, agent).result, "fail") == {"dropout"}


@pytest.mark.parametrize(
    ("options", "hidden", "verdict"),
    [({}, False, "inconclusive"), ({}, True, "pass"), ({"fault": "stuck_tool"}, True, "fail")],
)
def test_a_relay_that_hides_tool_results_must_be_declared(tmp_path, options, hidden, verdict):
    agent = open_line("realtime", {"greeting": False, **options}, 0.0)

    def poll(now_ms):
        return [message for message in agent.poll(now_ms) if "function_call_output" not in message]

    scenario = {"agent": {"options": {"hidden_results": hidden}}, "timeout": "4s", "lines": lines(2)}
    relay = SimpleNamespace(receive=agent.receive, poll=poll, hung_up=False)
    assert virtual_call(tmp_path, scenario, relay).result.verdict == verdict
