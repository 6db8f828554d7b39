"""A run that has lost part of its evidence is named, and never judged or skipped."""

import os
import shutil

import pytest

import gate
from gate.store.search import find_runs, newest_run
from tests.harness import ROOT


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "recordings" / "format-1", tmp_path / "runs" / "one")


@pytest.mark.parametrize("size", [0, 44, 60_000, -200])
def test_audio_that_was_cut_off_is_refused(run, size):
    os.truncate(run / "agent.wav", size % (run / "agent.wav").stat().st_size)
    with pytest.raises(gate.InputError, match=r"agent\.wav is cut off"):
        gate.load(run)


def test_a_run_that_lost_its_timeline_is_found_and_named(run):
    (run / "timeline.jsonl").unlink()
    (run.parent / "20260101-120000-call-clean").mkdir()
    (summary_only := run.parent / "20260101-120000-call-clean" / "result.json").touch()
    os.utime(summary_only, (0, 0))
    for name in ("result.json", "report.html"):  # of some other tool
        (run.parent / name).touch()
    assert find_runs(run.parent) == [summary_only.parent, run]
    with pytest.raises(gate.InputError, match=r"one cannot be opened: it has lost its timeline\.jsonl"):
        gate.load(newest_run(run.parent))
