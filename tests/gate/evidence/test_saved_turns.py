"""A saved run's times are read from it. No later change to the completion rule moves them."""

import shutil

import pytest

import gate
from tests.harness import ROOT, line, virtual_call

CONSTANTS = [
    ("player.completion.BLIND_QUIET_MS", 4000.0),
    ("player.completion.QUIET_MS", 300.0),
    ("player.completion.SETTLE_MS", 2500.0),
    ("gate.call.waiting.GREETING_WAIT_MS", 900.0),
    ("gate.call.waiting.LEAD_IN_MS", 1500.0),
]


def times(result):
    return result.duration_ms, [(t.at_ms, t.voice_to_voice_ms, t.answer_ms, t.outcome) for t in result.turns]


@pytest.mark.parametrize("protocol", ["twilio", "realtime"])
def test_changing_the_completion_rule_moves_no_saved_line(tmp_path, monkeypatch, protocol):
    agent = {"protocol": protocol, "reference": {"greeting": False}}
    scenario = {"agent": agent, "lines": [line(1), line(3, interrupt="1s"), line(2)]}
    saved = virtual_call(tmp_path, scenario).result
    for name, value in CONSTANTS:
        monkeypatch.setattr(name, value)
    assert times(gate.load(saved.run_dir)) == times(saved)
    assert times(virtual_call(tmp_path, scenario).result) != times(saved)


@pytest.mark.parametrize("name", ["twilio", "realtime", "replay"])
def test_nor_a_line_of_format_1(tmp_path, monkeypatch, name):
    run = shutil.copytree(ROOT / "tests" / "saved_runs" / "format-1" / name, tmp_path / "run")
    before = times(gate.load(run))
    for constant, value in CONSTANTS:
        monkeypatch.setattr(constant, value)
    assert times(gate.load(run)) == before
