"""`playgate report`."""

import json
import re
from urllib.parse import unquote

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from gate.model.result import grouped
from tests.gate.report.runs import HOSTILE, cli, edit_header, judged, page_of


def test_it_judges_again_and_rebuilds_every_file(failing, copy):
    run = copy(failing)
    (run / "result.json").write_text('{"verdict": "pass"}')
    (run / "heard.wav").unlink()
    (run / "report.html").unlink()
    done = cli("report", run, "--json")
    assert done.exit_code == 1
    assert json.loads(done.stdout) == json.loads((run / "result.json").read_text())
    assert (run / "heard.wav").read_bytes() == (failing / "heard.wav").read_bytes()
    assert page_of(run) == page_of(failing)
    assert not (run.parent / "index.html").exists()


def test_last_is_the_newest_run(recording, copy, tmp_path, monkeypatch):
    copy(recording, "recordings/one")
    monkeypatch.chdir(tmp_path)
    assert cli("report", "last").exit_code == 0


def test_shards_merge_into_one_index(passing, unreachable, hostile, copy, tmp_path):
    runs = [copy(passing, "ci/1/a"), copy(passing, "ci/2/deep/b"), copy(passing, "ci/2/c")]
    runs += [copy(unreachable, "ci/2/d"), copy(hostile, f"ci/{hostile.name}")]
    edit_header(runs[2], expected_build="4f2a9c")
    edit_header(runs[3], scenario="booking")
    done = cli("report", tmp_path / "ci", runs[0], "--json", "--junit", tmp_path / "junit.xml")
    assert done.exit_code == 1 and len(done.stdout.splitlines()) == 5
    index = (tmp_path / "ci/index.html").read_text("utf-8")
    assert "2 of 3 passed" in index and "67% (95% interval 21% to 94%); 1 inconclusive" in index
    assert "<img" not in index and "\x1b" not in done.stderr
    links = set(re.findall('<a [^>]*href="([^"#]+)', index))
    assert {tmp_path / "ci" / unquote(link) for link in links} == {run / "report.html" for run in runs}
    assert not any(link.startswith("/") or "#" in link for link in links)
    junit = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    assert (junit.tests, junit.failures, junit.errors) == (5, 2, 1)


def test_a_report_keeps_its_link_to_the_index_while_that_is_there(recording, copy, tmp_path):
    run, link = copy(recording, "runs/a"), '<a id="index" href="../../my%20site/index.html">'
    cli("report", run, "--out", tmp_path / "my site")
    cli("report", run)
    assert link in page_of(run)
    (tmp_path / "my site/index.html").unlink()
    cli("report", run)
    assert '<a id="index" hidden>' in page_of(run)


def test_junit_and_markdown_lead_with_the_worst_cause_its_advice_and_the_fix(failing, copy, tmp_path):
    result = judged(failing).result
    (worst, *_), *_ = grouped(result.findings)
    done = cli("report", copy(failing), "--markdown", "-", "--junit", tmp_path / "junit.xml")
    (((failure,),),) = [
        [case.result for case in suite] for suite in JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    ]
    assert (failure.type, failure.message) == ("underrun", f"{result.summary} {worst.advice}")
    lead, _, calls = done.stdout.partition("| Scenario")
    assert worst.message in lead and worst.advice in lead
    assert "Finding 1, fail `underrun`" in calls and f"Fix: player {result.fix.player}" in calls


def test_somebody_elses_index_is_kept(unreachable, copy, tmp_path):
    copy(unreachable)
    assert cli("report", tmp_path).exit_code == cli("report", tmp_path, "--out", tmp_path).exit_code == 3
    (tmp_path / "index.html").write_text("my site")
    assert cli("report", tmp_path).exit_code == 3
    assert cli("report", tmp_path, "--out", tmp_path).exit_code == 2
    assert (tmp_path / "index.html").read_text() == "my site"


def test_a_killed_run_is_inconclusive(passing, copy):
    run = copy(passing)
    timeline = (run / "timeline.jsonl").read_bytes()
    (run / "timeline.jsonl").write_bytes(timeline[: timeline.index(b"\n", len(timeline) // 2) - 9])
    (run / "result.json").unlink()
    done = cli("report", run, "--json")
    assert done.exit_code == 3 and json.loads(done.stdout)["duration_ms"] > 3000
    assert "The run was cut off" in page_of(run) and "data-sound-0" in page_of(run)


def test_a_damaged_run_is_named_and_is_never_green(recording, copy, tmp_path):
    good, bad = copy(recording, "b-good"), copy(recording, "a-bad")
    (good / "report.html").unlink()
    (bad / "timeline.jsonl").write_text("not a timeline\n")
    done = cli("report", tmp_path, "--markdown", "-", "--junit", tmp_path / "junit.xml")
    assert done.exit_code == 2 and "a-bad" in done.stderr and (good / "report.html").exists()
    assert "1 of 2 calls passed, 1 could not be opened." in done.stdout
    assert "a-bad" in (tmp_path / "index.html").read_text("utf-8")
    assert JUnitXml.fromfile(str(tmp_path / "junit.xml")).errors == 1


@pytest.mark.parametrize("name", ["missing", "."])
def test_no_run_is_bad_input(tmp_path, name):
    done = cli("report", tmp_path / name)
    assert done.exit_code == 2 and str(tmp_path) in done.stderr


def test_links_in_a_run_lead_nowhere(recording, copy, tmp_path):
    run, outside = copy(recording), tmp_path / "outside"
    outside.write_text("private words")
    for name in ("heard.wav", "result.json", "report.html", "signoff-1.json"):
        (run / name).unlink(missing_ok=True)
        (run / name).symlink_to(outside)
    assert cli("report", run).exit_code == 0
    assert outside.read_text() == "private words" and "private words" not in page_of(run)
    (run / "agent.wav").unlink()
    (run / "agent.wav").symlink_to(recording / "agent.wav")
    assert cli("report", run).exit_code == 2


def test_markdown_is_appended_and_keeps_text_as_text(hostile, copy, tmp_path):
    summary = tmp_path / "summary.md"
    summary.write_text("Earlier step")
    assert cli("report", copy(hostile), "--markdown", summary).exit_code == 1
    text = summary.read_text("utf-8")
    assert text.startswith("Earlier step\n\n## ")
    assert not re.search("\x1b|@d|#1|://", text)
    ours = {"p", "h2", "table", "thead", "tbody", "tr", "th", "td", "ul", "li", "strong", "code"}
    html = MarkdownIt().enable("table").render(text)
    assert set(re.findall(r"<(\w+)", html)) == ours
    assert html.count("<td>") == 2 and html.count("<strong>") == 1
    assert "[a](//x.invalid) `b` **c**" in HOSTILE and "[a](//x.invalid) `b` **c**" in html


def test_json_and_markdown_cannot_share_standard_output(passing):
    assert cli("report", passing, "--json", "--markdown", "-").exit_code == 2
