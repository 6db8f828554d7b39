"""Many runs laid out scenario by profile, for the index and for Markdown."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gate.model.result import Result, Verdict, exit_code
from gate.model.wording import counted
from gate.report.rates import interval
from gate.report.rebuild import Entry


@dataclass
class Cell:
    """The takes of one scenario over one profile."""

    takes: list[Entry] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return overall(self.takes)

    @property
    def headline(self) -> str:
        passed, judged = self._counts()
        return f"{passed} of {judged} passed" if judged and len(self.takes) > 1 else self.verdict

    @property
    def detail(self) -> str:
        """An inconclusive take says nothing of the agent, so it is no part of the rate."""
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
    profiles: list[str]
    rows: dict[str, list[Cell | None]]

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Grid":
        """Replays and other players are no further takes of a call, so they get columns and rows of their own."""
        judged = [entry for entry in entries if not entry.damaged]
        players = defaultdict(set)
        for entry in judged:
            players[entry.result.scenario, network_of(entry.result)].add(entry.result.player)
        mixed = {scenario for (scenario, _), names in players.items() if len(names) > 1}
        cells: dict[tuple[str, str], Cell] = defaultdict(Cell)
        for entry in judged:
            result = entry.result
            row = result.scenario + (f" ({result.player})" if result.scenario in mixed else "")
            cells[row, network_of(result)].takes.append(entry)
        profiles = sorted({profile for _, profile in cells}, key=lambda name: (name != "clean", name))
        rows = sorted({row for row, _ in cells})
        return cls(profiles, {row: [cells.get((row, profile)) for profile in profiles] for row in rows})


def network_of(result: Result) -> str:
    if result.protocol == "recording":
        return "recording"
    return result.profile + (" (replay)" if result.replay_of else "")


def overall(entries: Sequence[Entry]) -> Verdict:
    verdicts: dict[int, Verdict] = {0: "pass", 1: "fail", 3: "inconclusive"}
    return verdicts[exit_code([entry.result for entry in entries])]


def totals(entries: Sequence[Entry]) -> str:
    """The verdict on all of them, in one sentence."""
    counts = Counter("damaged" if entry.damaged else entry.result.verdict for entry in entries)
    words = {"fail": "failed", "inconclusive": "inconclusive", "damaged": "could not be opened"}
    rest = "".join(f", {counts[key]} {word}" for key, word in words.items() if counts[key])
    return f"{counts['pass']} of {counted(len(entries), 'call')} passed{rest}."


def worst_first(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: ("fail", "inconclusive", "pass").index(entry.result.verdict))
