import json
import subprocess

import pytest

from tests.gate.live.browser.site import install_players
from tests.harness import ROOT
from tests.player.web import vectors


def test_the_vectors_are_what_the_python_player_does():
    assert vectors.FILE.read_text("utf-8") == vectors.text(), "run python -m tests.player.web.vectors"


def test_the_vectors_try_every_condition_both_ways_and_grow_the_prebuffer():
    cases = [json.loads(text) for text in vectors.FILE.read_text("utf-8").splitlines()]
    answered = [met for case in cases for met in case["moments"] if len(met) > 1]
    for condition in (1, 2, 3):  # text, done and heard
        assert {met[condition] is None for met in answered} == {True, False}
    assert any(case["prebufferMs"] > case["options"]["prebufferMs"] for case in cases)


def test_the_answer_after_a_whole_filler_and_a_fast_tool_meets_the_text_condition():
    *_, (answer_ms, text_ms, *_) = vectors.case(0)["moments"]
    assert (answer_ms, text_ms) == (1000, 1070)


@pytest.mark.browser
def test_the_javascript_player_does_the_same(tmp_path):
    """On the saved vectors, which are the first of these, and on many more."""
    (path := tmp_path / "vectors.jsonl").write_text(expected := vectors.text(2000), "utf-8")
    done = subprocess.run(
        ["node", vectors.FILE.with_name("run_vectors.mjs"), path], capture_output=True, text=True, check=True
    )
    for ours, theirs in zip(expected.splitlines(), done.stdout.splitlines(), strict=True):
        assert json.loads(theirs) == json.loads(ours)


@pytest.mark.browser
def test_its_types_check():
    options = [
        "--noEmit",
        "--strict",
        "--allowJs",
        "--checkJs",
        "--target",
        "es2022",
        "--module",
        "es2022",
        "--lib",
        "es2022,dom",
    ]
    files = [ROOT / "player" / "web" / name for name in ("player.js", "page.js")]
    done = subprocess.run([install_players() / "tsc", *options, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
