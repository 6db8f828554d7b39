"""`result.json`: the verdict on one call, with its counters and findings."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from msgspec import Struct

from gate.model.findings import Blame, Unchecked
from gate.model.json_text import to_json
from gate.model.kinds import KINDS, Severity
from gate.model.settings import Shard
from gate.model.wording import counted, printable, span

Verdict = Literal["pass", "fail", "inconclusive"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


class Finding(Struct, frozen=True):
    """One thing that went wrong in a call."""

    kind: str
    severity: Severity
    at_ms: float
    duration_ms: float
    line: int  # 0 is the greeting
    blame: Blame
    message: str
    advice: str = ""  # the likeliest cause and the next step
    cause: str = ""  # a short name, which findings with the same advice share


class Counters(Struct, frozen=True):
    """The totals of a call."""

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
    margin_ms: float | None = None  # the least audio left in the buffer; negative where it ran empty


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
    margin_ms: float | None = None
    speech_ms: float | None = None  # the length of the voice in reply
    level_db: float | None = None  # and its active level


class PlayerResult(Struct, frozen=True):
    """What another player would have made of the same call."""

    player: str
    underruns: int
    underrun_ms: float
    voice_to_voice_ms: float | None  # the median


class Fix(Struct, frozen=True):
    """The smallest player under which the call has no underrun."""

    player: str
    added_ms: float  # to the median voice-to-voice


class Builds(Struct, frozen=True):
    """Which builds took part in the call."""

    agent: str | None
    client: str


class Result(Struct, frozen=True, kw_only=True):
    """The verdict on one call, with all that was measured."""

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
    unchecked: list[Unchecked] = []
    fix: Fix | None = None
    label: str | None = None
    shard: Shard | None = None
    retake_of: str | None = None
    spoiled: bool = False  # it is inconclusive only because the test machine stalled

    @property
    def passed(self) -> bool:
        """Whether the verdict is `pass`."""
        return self.verdict == "pass"

    def __str__(self) -> str:
        """The closing summary, as the command prints it."""
        return "\n".join(closing_lines(self))

    def to_json(self) -> str:
        """Write the result as `--json` prints it."""
        return to_json(self)


def overall_verdict(results: Sequence[Result]) -> Verdict:
    """Sum up many calls: a fail outranks an inconclusive call, and no call at all is no pass."""
    verdicts = {result.verdict for result in results}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"


def exit_code(results: Sequence[Result]) -> int:
    """Choose the exit code for these calls."""
    return EXIT_CODES[overall_verdict(results)]


WHOSE = {
    "agent": "the agent's fault",
    "network": "the network's fault",
    "both": "the fault of both the agent and the network",
    "client": "the client's fault",
    "rig": "the test machine's fault",
    "unknown": "fault unknown, since the uplink broke up the caller's line",
}
_SHOWN_OF_A_GROUP = 3


def grouped(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group the findings by kind and cause. The worst group comes first, and so does the worst in each group.

    Everything that shows findings numbers these groups from 1.
    """
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: -finding.duration_ms):
        groups.setdefault((finding.severity, finding.kind, finding.cause, finding.blame), []).append(finding)
    ranks = {kind: rank for rank, kind in enumerate(KINDS)}
    return sorted(
        groups.values(),
        key=lambda group: (
            group[0].severity,
            ranks.get(group[0].kind, len(ranks)),
            -sum(finding.duration_ms for finding in group),
        ),
    )


def typical_wait_ms(result: Result) -> float | None:
    """The median voice-to-voice."""
    waits_ms = [turn.voice_to_voice_ms for turn in result.turns if turn.voice_to_voice_ms is not None]
    return median(waits_ms) if waits_ms else None


def closing_lines(result: Result) -> list[str]:
    """The closing summary. The first line starts with the verdict. Each is safe to print."""
    lines = [f"{result.verdict.upper()}  {result.summary}"]
    for number, (worst, *others) in enumerate(grouped(result.findings), 1):
        lines.append(f"  {number:>2}. {worst.severity} {worst.kind} [{worst.blame}]: {worst.message}")
        lines += [f"      {finding.message}" for finding in others[: _SHOWN_OF_A_GROUP - 1]]
        if len(others) >= _SHOWN_OF_A_GROUP:
            lines.append(f"      and {len(others) + 1 - _SHOWN_OF_A_GROUP} more")
        if worst.advice:
            lines.append(f"      Advice: {worst.advice}")
    if fix := result.fix:
        lines.append(
            f"  {'fix':<10}player {fix.player} has no underrun here, and adds {span(fix.added_ms)} of waiting"
        )
    lines += [f"  unchecked {one.what}: {one.why}" for one in result.unchecked]
    lines += [f"  {name:<10}{text}" for name, text in _facts(result) if text]
    return [printable(line) for line in lines]


def _facts(result: Result) -> list[tuple[str, str]]:
    files = f"{result.run_dir} (heard.wav, report.html)"
    counters = result.counters
    if result.protocol == "recording":
        wait_ms = typical_wait_ms(result)
        counted_lines = f"{counted(counters.scripted_lines, 'line')}, {counters.caller_turns} answered"
        counted_lines += "" if wait_ms is None else f", median voice-to-voice {span(wait_ms)}"
        facts = [("counted", counted_lines), ("unseen", ", ".join(result.unobservable))]
        return [*(facts if result.turns else ()), ("saved", files)]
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
