"""`playgate compare`. benchmarks/compare.py measures its error rates on whole calls."""

import asyncio
import contextlib
import json
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from gate.model.errors import InputError
from gate.report.comparison import compare
from gate.report.intervals import median_interval, p95_interval, rate_interval
from gate.report.measures import Tolerance
from tests.gate.report.results import finding, take, turn
from tests.gate.report.runs import cli, edit_header
from tests.harness import line, talk, write_scenario

TOLERANCE = Tolerance(200)


def takes(count=10, seed=0, added_ms=0, **second_line):
    random = Random(seed)
    waits = [[1000 + added_ms + random.gauss(0, 40) for _ in "ab"] for _ in range(count)]
    return [take(turn(1, first), turn(2, second, **second_line)) for first, second in waits]


def worse(before, after, tolerance=TOLERANCE):
    comparison = compare(before, after, tolerance)
    names = {measure.name for measure in comparison.measures if measure.worse}
    assert (comparison.verdict == "fail") == bool(names)
    return names


@pytest.mark.parametrize("count", [3, 10])
@pytest.mark.parametrize(
    ("key", "before", "after"), [("answer_ms", 2000, 7000), ("speech_ms", 5000, 3500), ("level_db", -20, -26)]
)
def test_a_slow_tool_a_lost_sentence_and_a_quiet_voice_are_found(count, key, before, after):
    old, new = takes(count, **{key: before}), takes(count, seed=1, **{key: after})
    assert worse(old, new) - {f"line 2 {key} p95"} == {f"line 2 {key}"}
    assert compare(new, old, TOLERANCE).verdict == "pass"


def test_only_a_change_beyond_both_the_noise_and_the_tolerance_fails():
    assert "voice_to_voice_ms" in worse(takes(), takes(seed=1, added_ms=300))
    assert not worse(takes(), takes(seed=1, added_ms=130))
    assert worse(takes(), takes(seed=1, added_ms=130), Tolerance(share=0.05))
    before, after = ([take(turn(1, ms + added)) for ms in (600, 900, 1100, 1500)] for added in (0, 300))
    noisy = compare(before, after, TOLERANCE)
    assert noisy.verdict == "inconclusive" and "Too few takes" in noisy.summary


def test_new_findings_and_a_thinner_margin_are_worse_but_not_those_of_the_test_machine():
    def release(margin_ms, *findings):
        counters = replace(take().counters, margin_ms=margin_ms)
        return [take(findings=findings, counters=counters) for _ in range(10)]

    assert worse(release(700), release(100, finding("dropout"))) == {
        "pass_rate",
        "findings.dropout",
        "margin_ms",
    }
    stalled = release(None, finding("rig_stall", severity="warn", blame="rig"))
    assert compare(release(700), stalled, TOLERANCE).verdict == "pass"


def test_half_the_calls_failing_is_never_a_pass():
    after = [take(findings=[finding("underrun")] * (n % 2)) for n in range(10)]
    assert compare([take() for _ in range(10)], after, TOLERANCE).verdict != "pass"


def test_one_take_a_side_is_too_few():
    comparison = compare(takes(1), takes(1, added_ms=5000), TOLERANCE)
    assert comparison.verdict == "inconclusive" and "Too few takes" in comparison.summary
    assert next(m.low for m in comparison.measures if m.name == "voice_to_voice_ms") is None


def test_what_after_lacks_is_no_pass():
    other = [take(profile="4g") for _ in range(3)]
    assert compare(takes() + other, takes(), TOLERANCE).summary == "AFTER has no take of booking over 4g."
    assert compare(takes(), takes() + other, TOLERANCE).verdict == "pass"
    assert compare(takes(), [take(verdict="inconclusive")], TOLERANCE).verdict == "inconclusive"
    assert "line 2 reply length could not" in compare(takes(), takes(speech_ms=None), TOLERANCE).summary
    with pytest.raises(InputError, match="no scenario and profile in common"):
        compare(takes() + other, [take(scenario="other")], TOLERANCE)


def test_lines_are_matched_by_their_text_and_players_are_kept_apart():
    before = [take(turn(1, 900, text="a"), turn(2, 3000, text="b")) for _ in range(5)]
    after = [take(turn(1, 3000, text="b"), turn(2, 900, text="a")) for _ in range(5)]
    assert not worse(before, after)
    quick, slow = (
        [take(turn(1, ms), player=name) for _ in range(9)] for ms, name in ((500, "a"), (1500, "b"))
    )
    assert not worse(quick + slow[:3], quick[:3] + slow)


@pytest.mark.parametrize("count", [3, 10])
def test_the_intervals_hold_zero_as_often_as_they_claim(count):
    random, misses = np.random.default_rng(count), np.zeros(3)
    for _ in range(300):
        before, after = random.lognormal(7, 0.3, (2, count))
        ends = [estimate(before, after, 0.02, 10) for estimate in (median_interval, p95_interval)]
        ends.append(rate_interval(before > 1500, after > 1500, 0.02))
        misses += [low > 0 for low, _ in ends]
    assert misses.max() <= 12  # 6 are expected


def test_the_command_compares_folders_and_changes_no_run(passing, copy, tmp_path):
    for number in range(3):
        edit_header(copy(passing, f"old/{number}"), label="[bold]v1")
        edit_header(copy(passing, f"old/new/{number}"), label="v2", expected_build="other")
    saved = (tmp_path / "old/new/0/result.json").read_bytes()
    done = cli("compare", tmp_path / "old", tmp_path / "old/new", "--json", "--markdown", tmp_path / "pr.md")
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["verdict"], printed["after"]) == (1, "fail", "v2")
    rate = printed["measures"][0]
    assert (rate["name"], rate["before"], rate["after"], rate["worse"]) == ("pass_rate", 1, 0, True)
    assert rate["low"] <= -1 < rate["high"] < 0 and "[bold]v1" in done.stderr
    assert "| pass rate | 100% | 0% |" in (tmp_path / "pr.md").read_text("utf-8")
    assert (tmp_path / "old/new/0/result.json").read_bytes() == saved
    assert cli("compare", tmp_path / "old/new", tmp_path / "old/new").exit_code == 0
    assert cli("compare", passing, passing).exit_code == 3
    assert cli("compare", passing, tmp_path / "nowhere").exit_code == 2
    assert cli("compare", passing, passing, "--tolerance", "much").exit_code == 2


def test_a_baseline_of_three_takes_finds_a_slow_tool_and_one_of_fewer_says_what_it_left(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("gate.jobs.place.reference_agent", lambda plan: contextlib.nullcontext(""))
    monkeypatch.setattr(
        "gate.jobs.place._call", lambda plan, url, writer, *_: asyncio.to_thread(talk, plan, writer)
    )

    def run(tool_time, out, *options):
        agent = {"reference": {"greeting": False, "tool_time": tool_time}}
        scenario = write_scenario(tmp_path, agent=agent, greeting="none", lines=[line(1), line(2)])
        return cli("run", scenario, "--out", tmp_path / out, *options)

    assert run("1s", "old", "--takes", 3).exit_code == 0
    done = run("6s", "new", "--baseline", tmp_path / "old", "--takes", 3, "--junit", tmp_path / "junit.xml")
    assert done.exit_code == 1 and "line 2 answer went from" in done.stderr
    assert 'failures="1"' in (tmp_path / "junit.xml").read_text("utf-8")
    done = run("6s", "new", "--baseline", tmp_path / "old")
    assert done.exit_code == 0 and "only median voice-to-voice was checked" in done.stderr
