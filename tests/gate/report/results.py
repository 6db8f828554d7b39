"""Results made up from a few figures, for what reads nothing else."""

from itertools import count

from msgspec.structs import replace

from gate.model.result import Finding, TurnResult
from gate.report.rebuild import unreadable
from tests.harness import ROOT

_BLANK = unreadable(ROOT, "").result
_numbers = count()


def turn(line, wait_ms=1000.0, **figures):
    usual = {
        "text": f"line {line}",
        "answer_ms": wait_ms,
        "agent_ms": wait_ms,
        "speech_ms": 5000.0,
        "level_db": -20.0,
    }
    return TurnResult(line, voice_to_voice_ms=wait_ms, **usual | figures)


def finding(kind, duration_ms=100.0, severity="fail", blame="agent"):
    return Finding(
        kind, severity, 0.0, duration_ms, 1, blame, f"a {kind} of {duration_ms:.0f}", f"Mend the {kind}."
    )


def take(*turns, findings=(), **fields):
    number = next(_numbers)
    usual = {
        "verdict": "fail" if any(f.severity == "fail" for f in findings) else "pass",
        "run_dir": f"run-{number}",
        "started": f"2026-01-01T00:00:00.{number:06}+00:00",
        "scenario": "booking",
        "profile": "clean",
        "protocol": "realtime",
        "player": "content",
        "duration_ms": 9000.0,
    }
    return replace(_BLANK, turns=list(turns or [turn(1)]), findings=list(findings), **usual | fields)
