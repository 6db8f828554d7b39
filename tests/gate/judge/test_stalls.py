"""A stall of the test machine excuses what it could have caused, and never hides what the agent did."""

from types import SimpleNamespace

import pytest

from pipeline import open_line
from tests.harness import kinds, lines, virtual_call


def call(tmp_path, options, count=1, agent=None, protocol="realtime", **keys):
    reference = {"greeting": False, **options}
    scenario = {"agent": {"protocol": protocol, "reference": reference}, "greeting": "none", "timeout": "4s"}
    return virtual_call(tmp_path, scenario | {"lines": lines(count)}, agent, **keys)


def stalling_after_its_first_word(protocol, at_ms):
    """An agent that sends ahead, but nothing for 400 ms from `at_ms`."""
    agent, held = open_line(protocol, {"greeting": False, "pace": 2}, 0.0), []

    def poll(now_ms):
        held.extend(agent.poll(now_ms))
        return [] if at_ms < now_ms < at_ms + 400 else [held.pop(0) for _ in range(len(held))]

    return SimpleNamespace(receive=agent.receive, poll=poll, hung_up=False)


@pytest.mark.parametrize(("protocol", "player"), [("realtime", "immediate"), ("twilio", None)])
def test_a_stall_over_the_first_word_cannot_hide_an_underrun(tmp_path, protocol, player):
    keys = {"protocol": protocol, "player": player}
    first_ms = round(call(tmp_path, {"pace": 2}, **keys).call.replies[0].first_speech_ms, -1)
    seen = call(tmp_path, {}, agent=stalling_after_its_first_word(protocol, first_ms + 40), **keys).result
    assert kinds(seen, "fail") == {"underrun"}
    agent = stalling_after_its_first_word(protocol, first_ms + 40)
    hidden = call(tmp_path, {}, agent=agent, freeze=(first_ms - 50, first_ms + 600), **keys).result
    assert (hidden.verdict, hidden.spoiled) == ("inconclusive", True)


def test_a_stall_that_can_hide_nothing_still_passes(tmp_path):
    first_ms = round(call(tmp_path, {}).call.replies[0].first_speech_ms, -1)
    assert call(tmp_path, {}, freeze=(first_ms - 50, first_ms + 450)).result.verdict == "pass"
    assert (
        call(tmp_path, {}, freeze=(first_ms + 2000, first_ms + 2500), player="immediate").result.verdict
        == "pass"
    )


@pytest.mark.parametrize(
    ("fault", "kind"), [("stall", "underrun"), ("dropout", "dropout"), ("garbled", "garbled")]
)
def test_a_broken_line_does_not_excuse_a_fault_in_the_audio(tmp_path, fault, kind):
    result = call(tmp_path, {"fault": fault}, freeze=(1000, 1200)).result
    assert (result.verdict, kind in kinds(result, "fail"), result.spoiled) == ("fail", True, False)


def test_a_broken_line_excuses_its_own_turn_and_not_one_long_after(tmp_path):
    own = call(tmp_path, {"fault": "deaf"}, freeze=(1000, 1200)).result
    assert (own.verdict, own.spoiled, kinds(own, "fail")) == ("inconclusive", True, set())
    assert {finding.blame for finding in own.findings} == {"rig"}
    later = call(tmp_path, {"fault": "deaf", "fault_line": 3}, count=3, freeze=(1000, 1200)).result
    assert [(finding.line, finding.blame) for finding in later.findings if finding.severity == "fail"] == [
        (3, "agent")
    ]
