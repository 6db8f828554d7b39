"""`result.json`: the verdict on one call, with its counters and findings."""

from collections import Counter
from statistics import median
from typing import Literal

import msgspec
from msgspec import Struct

from gate.model.findings import Blame, Severity
from gate.model.wording import counted, printable, span

Verdict = Literal["pass", "fail", "inconclusive"]


class Finding(Struct, frozen=True):
    kind: str
    severity: Severity
    at_ms: float
    duration_ms: float
    line: int  # 0 is the greeting
    blame: Blame
    message: str


class Counters(Struct, frozen=True):
    underruns: int
    underrun_ms: float
    overlapping_chunks: int
    overlapping_lines: int
    scripted_lines: int
    caller_turns: int
    missing_turns: int
    pauses: int
    concealments: int
    unheard_at_close_ms: float
    profile_stalls: int
    stalls_in_speech: int


class TurnResult(Struct, frozen=True):
    """A line and its reply. A time is None where there was nothing to measure."""

    line: int
    text: str
    completed: bool = False
    # completed, interrupted (by the next line), timeout, endless, closed, open (broken off) or unspoken
    outcome: str = "unspoken"
    unmet: list[str] = []
    reply: str = ""
    speaker: str | None = None
    at_ms: float | None = None
    voice_to_voice_ms: float | None = None
    answer_ms: float | None = None
    stop_ms: float | None = None
    # The three shares of voice-to-voice.
    agent_ms: float | None = None
    network_ms: float | None = None
    buffer_ms: float | None = None


class PlayerResult(Struct, frozen=True):
    """What another player would have made of the same call."""

    player: str
    underruns: int
    underrun_ms: float
    voice_to_voice_ms: float | None  # the median


class Builds(Struct, frozen=True):
    agent: str | None
    client: str


class Result(Struct, frozen=True, kw_only=True):
    format: int
    verdict: Verdict
    summary: str  # the verdict in one sentence
    run_dir: str
    scenario: str
    agent: str
    protocol: str
    profile: str
    seed: int
    player: str
    build: Builds
    unobservable: list[str]
    counters: Counters
    turns: list[TurnResult]
    findings: list[Finding]
    other_players: list[PlayerResult]
    webrtc: dict[str, float] | None  # the W3C's statistics, by their names
    notes: list[str]
    started: str
    duration_ms: float
    take: int
    parallel: int
    replay_of: str | None
    command: str

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        """The closing summary, as the command prints it."""
        return "\n".join(closing_lines(self))

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


def exit_code(results: list[Result]) -> int:
    verdicts = {result.verdict for result in results}
    return 1 if "fail" in verdicts else 0 if verdicts == {"pass"} else 3


WHOSE = {
    "agent": "the agent's fault",
    "network": "the network's fault",
    "both": "the fault of both the agent and the network",
    "client": "the client's fault",
    "rig": "the test machine's fault",
    "unknown": "fault unknown, since the uplink broke up the caller's line",
}
_MOST_OF_A_KIND = 4


def typical_wait_ms(result: Result) -> float | None:
    """The median voice-to-voice."""
    waits_ms = [turn.voice_to_voice_ms for turn in result.turns if turn.voice_to_voice_ms is not None]
    return median(waits_ms) if waits_ms else None


def closing_lines(result: Result) -> list[str]:
    """The closing summary. The first line starts with the verdict. Each is safe to print."""
    lines = [f"{result.verdict.upper()}  {result.summary}"]
    shown = Counter[str]()
    for number, finding in sorted(enumerate(result.findings, 1), key=lambda pair: pair[1].severity):
        shown[finding.kind] += 1
        if shown[finding.kind] <= _MOST_OF_A_KIND:
            label = f"{finding.severity} {finding.kind} [{finding.blame}]"
            lines.append(f"  {number:>2}. {label}: {finding.message}")
    lines += [
        f"      and {n - _MOST_OF_A_KIND} more of {kind}" for kind, n in shown.items() if n > _MOST_OF_A_KIND
    ]
    lines += [f"  {name:<10}{text}" for name, text in _facts(result) if text]
    return [printable(line) for line in lines]


def _facts(result: Result) -> list[tuple[str, str]]:
    files = f"{result.run_dir} (heard.wav, report.html)"
    if result.protocol == "recording":
        return [("saved", files)]
    counters = result.counters
    counts = [
        counted(counters.underruns, "underrun")
        + (f" ({span(counters.underrun_ms)})" if counters.underruns else ""),
        counted(counters.overlapping_chunks, "overlapping chunk"),
        f"{counters.caller_turns} of {counted(counters.scripted_lines, 'line')} taken as turns",
    ]
    if result.webrtc:
        counts.append(counted(counters.concealments, "concealment"))
    if (wait_ms := typical_wait_ms(result)) is not None:
        counts.append(f"median voice-to-voice {span(wait_ms)}")
    network = f"{result.profile}, seed {result.seed}"
    if counters.profile_stalls:
        stalls = counted(counters.profile_stalls, "stall")
        network += f"; {counters.stalls_in_speech} of its {stalls} fell during speech"
    others = ", ".join(f"{other.player} {other.underruns}" for other in result.other_players)
    return [
        ("counted", ", ".join(counts) if result.duration_ms else ""),
        ("player", result.player + (f"; underruns under other players: {others}" if others else "")),
        ("network", network),
        ("builds", f"agent {result.build.agent or 'not shown'}, client {result.build.client}"),
        ("unseen", ", ".join(result.unobservable) if result.duration_ms else ""),
        *(("note", note) for note in result.notes),
        ("saved", files),
    ]
