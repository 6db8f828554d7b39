"""Many runs summed up: scenario by profile, and the faults that they share. For the index and for Markdown."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gate.model.result import Finding, Verdict, overall_verdict
from gate.model.wording import counted
from gate.report.rates import interval
from gate.report.rebuild import Entry
from gate.report.takes import distinct, network_of, row_names


@dataclass
class Cell:
    """The takes of one scenario over one profile."""

    takes: list[Entry] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """The worst verdict among them."""
        return overall(self.takes)

    @property
    def headline(self) -> str:
        """How many passed, or the verdict of a single take."""
        passed, judged = self._counts()
        return f"{passed} of {judged} passed" if judged and len(self.takes) > 1 else self.verdict

    @property
    def detail(self) -> str:
        """The pass rate. An inconclusive take says nothing of the agent, so it is no part of it."""
        passed, judged = self._counts()
        if len(self.takes) == 1:
            return ""
        parts = []
        if judged:
            low, high = interval(passed, judged)
            parts.append(f"{passed / judged:.0%} (95% interval {low:.0%} to {high:.0%})")
        if judged < len(self.takes):
            parts.append(f"{len(self.takes) - judged} inconclusive")
        return "; ".join(parts)

    def _counts(self) -> tuple[int, int]:
        verdicts = Counter(take.result.verdict for take in self.takes)
        return verdicts["pass"], verdicts["pass"] + verdicts["fail"]


@dataclass(frozen=True)
class Grid:
    """A row for each scenario and setup, a column for each profile, and None where there was no call."""

    profiles: list[str]
    rows: dict[tuple[str, str], list[Cell | None]]

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Grid":
        """Lay out the calls, with a scenario's latest release first. Recordings have no place in it."""
        calls = [entry for entry in counted_once(entries) if entry.is_call]
        calls.sort(key=lambda entry: entry.result.started)
        cells: dict[tuple[tuple[str, str], str], Cell] = defaultdict(Cell)
        for entry, row in zip(calls, row_names([entry.result for entry in calls]), strict=True):
            cells[row, network_of(entry.result)].takes.append(entry)
        profiles = sorted({profile for _, profile in cells}, key=lambda name: (name != "clean", name))
        latest_first = reversed(dict.fromkeys(row for row, _ in cells))
        rows = sorted(latest_first, key=lambda row: row[0])
        return cls(profiles, {row: [cells.get((row, profile)) for profile in profiles] for row in rows})


@dataclass(frozen=True)
class CommonFault:
    """A kind of finding, how many calls have it, and its worst example."""

    calls: int
    failing: int  # the calls in which it fails
    entry: Entry
    finding: Finding


def common_faults(entries: Sequence[Entry]) -> list[CommonFault]:
    """Return every kind that was found: first those that fail the most calls."""

    def badness(finding: Finding) -> tuple[bool, float]:
        return finding.severity == "fail", finding.duration_ms

    worst: dict[str, list[tuple[Entry, Finding]]] = defaultdict(list)
    for entry in counted_once(entries):
        for kind, finding in {f.kind: f for f in sorted(entry.result.findings, key=badness)}.items():
            worst[kind].append((entry, finding))
    faults = [
        CommonFault(
            len(found), sum(f.severity == "fail" for _, f in found), *max(found, key=lambda p: badness(p[1]))
        )
        for found in worst.values()
    ]
    return sorted(faults, key=lambda fault: (-fault.failing, -fault.calls, fault.finding.kind))


def counted_once(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries that count towards totals and rates."""
    kept = set(map(id, distinct([entry.result for entry in entries])))
    return [entry for entry in entries if id(entry.result) in kept]


def overall(entries: Sequence[Entry]) -> Verdict:
    """Return the verdict on all of them."""
    return overall_verdict([entry.result for entry in counted_once(entries)])


def totals(entries: Sequence[Entry]) -> str:
    """Say in one sentence how many passed."""
    counts = Counter("damaged" if entry.damaged else entry.result.verdict for entry in counted_once(entries))
    words = {"fail": "failed", "inconclusive": "inconclusive", "damaged": "could not be opened"}
    rest = "".join(f", {counts[key]} {word}" for key, word in words.items() if counts[key])
    return f"{counts['pass']} of {counted(counts.total(), 'call')} passed{rest}."


def worst_first(entries: Sequence[Entry]) -> list[Entry]:
    """Sort by state, and then by the number of failing findings and of warnings."""
    order = ("rejected", "fail", "damaged", "inconclusive", "pass")

    def rank(entry: Entry) -> tuple[int, int, int]:
        severities = Counter(finding.severity for finding in entry.result.findings)
        return order.index(entry.state), -severities["fail"], -severities["warn"]

    return sorted(entries, key=rank)
