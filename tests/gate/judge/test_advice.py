"""Advice follows the evidence of the call, and `fix` is proved by replay."""

import gc
import re
from string import Formatter
from types import SimpleNamespace

import pytest

import gate
from gate.model.findings import Cause
from gate.model.kinds import KINDS
from gate.model.result import grouped
from pipeline import open_line
from tests.harness import STEP_MS, lines, virtual_call


def call(tmp_path, options, profile="clean", protocol="realtime", player="fixed:100ms", agent=None, **keys):
    reference = {"greeting": False, **options}
    scenario = {
        "agent": {"protocol": protocol, "reference": reference},
        "greeting": "none",
        "lines": lines(1),
    }
    return virtual_call(tmp_path, scenario | keys, agent, profiles=(profile,), player=player).result


def worst(result):
    return grouped(result.findings)[0][0]


@pytest.mark.parametrize("protocol", ["realtime", "twilio", "pcm"])
@pytest.mark.parametrize(
    ("options", "profile", "cause", "evidence"),
    [
        ({"pace": 0.8}, "clean", "slow_agent", r"0\.(79|80|81) of real time"),
        ({"pace": 0.8}, "delay 40ms", "slow_agent", r"0\.(79|80|81) of real time"),
        ({"pace": 1, "fault": "stall"}, "clean", "agent_stall", r"whole stream stopped for \d"),
        ({}, "down rate 50kbit", "narrow_link", "carries 50 kbit/s"),
        ({"pace": 1}, "down stall 700ms at 5s", "bursty_link", r"`content:\d+ms` hides it"),
    ],
)
def test_each_cause_of_an_underrun_has_its_own_advice(tmp_path, protocol, options, profile, cause, evidence):
    finding = worst(call(tmp_path, options, profile, protocol))
    assert (finding.kind, finding.cause) == ("underrun", cause)
    assert re.search(evidence, finding.advice), finding.advice


def test_a_stalled_synthesiser_is_told_from_a_stalled_process(tmp_path):
    agent = open_line("realtime", {"greeting": False, "pace": 1, "fault": "stall"}, 0.0)

    def poll(now_ms):
        return [*agent.poll(now_ms), *(['{"type": "rate_limits.updated"}'] if now_ms % 100 == 0 else [])]

    busy = SimpleNamespace(receive=agent.receive, poll=poll, hung_up=False)
    assert worst(call(tmp_path, {}, agent=busy)).cause == "audio_stall"


def test_the_fix_is_the_smallest_player_that_holds_and_says_what_it_costs(tmp_path):
    result = call(tmp_path, {"pace": 1}, "down stall 700ms at 5s")
    prebuffer_ms = int(re.fullmatch(r"content:(\d+)ms", result.fix.player)[1])
    fixed, short = (
        gate.replay(result.run_dir, player=f"content:{ms}ms", out=tmp_path)
        for ms in (prebuffer_ms, prebuffer_ms - 20)
    )
    assert (fixed.counters.underruns, fixed.fix, short.counters.underruns) == (0, None, 1)
    added_ms = fixed.turns[0].voice_to_voice_ms - result.turns[0].voice_to_voice_ms
    assert result.fix.added_ms == pytest.approx(added_ms, abs=0.2)
    assert result.counters.margin_ms == -result.counters.underrun_ms
    assert 0 <= fixed.counters.margin_ms <= 40 + STEP_MS  # one chunk more would have been too much


def test_where_no_buffer_holds_the_advice_says_so(tmp_path):
    result = call(tmp_path, {"pace": 1}, "down stall 9s at 5s")
    assert (result.fix, "no buffer of up to 5 s" in worst(result).advice) == (None, True)


def test_many_findings_of_one_cause_are_one_group_with_its_advice(tmp_path):
    result = call(tmp_path, {}, "rate 300kbit", player="immediate")
    shown = str(result).splitlines()
    assert result.counters.underruns > 20
    assert len([line for line in shown if " underrun [" in line]) == 1
    assert shown[1].startswith("   1. fail underrun") and "Advice: The `rate 300kbit` link" in shown[5]


def test_a_turn_with_no_audio_is_not_said_to_be_too_quiet(tmp_path):
    result = call(tmp_path, {"fault": "mute"}, lines=lines(2), timeout="3s")
    assert {finding.kind for finding in result.findings} <= {"unanswered", "incomplete"}
    assert "only_quiet_audio" not in {finding.cause for finding in result.findings}


def test_every_cause_has_a_kind_and_advice_of_one_or_two_sentences():
    causes = [cause for cause in gc.get_objects() if isinstance(cause, Cause) and cause.blame != "rig"]
    assert len(causes) > 40
    for cause in causes:
        assert cause.kind in KINDS
        for advice in (cause.advice, *cause.advice_for.values()):
            assert list(Formatter().parse(advice)) and advice.endswith(".")
            assert len(re.findall(r"\. ", advice)) <= 1, advice


def test_a_line_that_the_uplink_kept_from_the_agent_is_not_the_agents_fault(tmp_path):
    finding = worst(call(tmp_path, {}, "up rate 60kbit", timeout="5s"))
    assert (finding.kind, finding.blame, finding.cause) == ("missing_turn", "network", "late_line")
