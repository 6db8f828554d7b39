"""The result that playgate comes from: a greeting, eight lines of which four need a tool, and 21 sentences."""

import pytest

from gate.jobs.sweep import tally_seeds
from tests.harness import lines, virtual_call

TOOL_LINES = [2, 4, 6, 7]


def place(folder, options, **overrides):
    return virtual_call(folder, {"agent": {"reference": options}, "lines": lines(8)}, **overrides)


def test_a_fixed_lead_stutters_on_clumps_and_the_content_rule_does_not(tmp_path):
    judgement = place(tmp_path, {"pace": 1}, profiles=("bursty",), player="fixed:300ms")
    assert judgement.result.verdict == "fail"
    assert {finding.blame for finding in judgement.result.findings if finding.severity == "fail"} == {
        "network"
    }
    assert 130 <= len({played.arrived_ms for played in judgement.call.played}) <= 180
    fixed, content = (
        tally_seeds(judgement, judgement.run.profile, p, range(200)) for p in ("fixed:300ms", "content")
    )
    assert fixed.underruns / 200 >= 10
    assert content.failed <= 10


@pytest.mark.parametrize("completion", ["done,heard", "heard,quiet"])
def test_two_conditions_talk_over_the_answer_after_each_tool(tmp_path, completion):
    result = place(tmp_path, {"barge_in": False}, completion=completion).result
    assert [finding.line for finding in result.findings if finding.kind == "overlap"] == [
        n + 1 for n in TOOL_LINES
    ]
    assert result.counters.overlapping_lines == 4


def test_all_four_conditions_overlap_nothing(tmp_path):
    result = place(tmp_path, {"barge_in": False}).result
    assert (result.verdict, result.findings, result.counters.caller_turns) == ("pass", [], 8)


def test_done_alone_talks_over_the_greeting(tmp_path):
    scenario = {"agent": {"reference": {"barge_in": False}}, "lines": lines(1)}
    result = virtual_call(tmp_path, scenario, completion="done").result
    assert (result.findings[0].kind, result.findings[0].line) == ("overlap", 1)
