"""Many recorded calls as rows, the worst first: for the terminal's table and for a spreadsheet."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gate.model.errors import InputError
from gate.model.result import Result, typical_wait_ms
from gate.model.wording import clock, printable, span

HEADING = ("file", "verdict", "length", "lines", "median wait", "longest wait", "findings")
_COLUMNS = (
    "file", "verdict", "failures", "warnings", "failing_kinds", "warning_kinds", "duration_s", "lines",
    "median_voice_to_voice_ms", "longest_voice_to_voice_ms", "summary", "unchecked", "run_dir",
)  # fmt: skip
_VERDICTS = ("fail", "unreadable", "inconclusive", "pass")


@dataclass(frozen=True)
class Row:
    """One call, or one file that could not be read."""

    file: str
    result: Result | None = None
    problem: str = ""

    @property
    def verdict(self) -> str:
        """The call's verdict, or `unreadable`."""
        return self.result.verdict if self.result else "unreadable"

    def kinds(self, severity: str) -> Counter[str]:
        """Count the findings of one severity by kind."""
        return Counter(
            f.kind for f in (self.result.findings if self.result else ()) if f.severity == severity
        )

    def cells(self) -> list[str]:
        """Return the row for the terminal, to go under `HEADING`."""
        if (result := self.result) is None:
            return [self.file, self.verdict.upper(), "", "", "", "", ""]
        waits = ["" if wait_ms is None else span(wait_ms) for wait_ms in _waits_ms(result)]
        warnings = _listed(self.kinds("warn"))
        findings = "; ".join(filter(None, (_listed(self.kinds("fail")), warnings and f"warns of {warnings}")))
        if result.verdict == "inconclusive":
            findings = result.summary
        lines = str(len(result.turns) or "")
        return [self.file, self.verdict.upper(), clock(result.duration_ms)[:-2], lines, *waits, findings]

    def values(self) -> dict[str, str | float | None]:
        """Return the row for a spreadsheet, by column."""
        if (result := self.result) is None:
            return {"file": self.file, "verdict": self.verdict, "summary": self.problem}
        failures, warnings = self.kinds("fail"), self.kinds("warn")
        values = (
            self.file, self.verdict, failures.total(), warnings.total(), " ".join(failures), " ".join(warnings),
            round(result.duration_ms / 1000, 1), len(result.turns), *_waits_ms(result), result.summary,
            " ".join(dict.fromkeys(each.what for each in result.unchecked)), result.run_dir,
        )  # fmt: skip
        return dict(zip(_COLUMNS, values, strict=True))


def _waits_ms(result: Result) -> tuple[float | None, float | None]:
    """Return the median voice-to-voice, and the longest."""
    waits_ms = (turn.voice_to_voice_ms for turn in result.turns if turn.voice_to_voice_ms is not None)
    return typical_wait_ms(result), max(waits_ms, default=None)


def _listed(kinds: Counter[str]) -> str:
    return ", ".join(kind if count == 1 else f"{kind} x{count}" for kind, count in kinds.items())


def worst_first(rows: Iterable[Row]) -> list[Row]:
    """Sort by verdict, then by the number of failures and of warnings, then by name."""
    return sorted(
        rows,
        key=lambda row: (
            _VERDICTS.index(row.verdict),
            -row.kinds("fail").total(),
            -row.kinds("warn").total(),
            row.file,
        ),
    )


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    """Write a row a call, in UTF-8 with the mark by which Excel knows it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, _COLUMNS)
            writer.writeheader()
            writer.writerows({name: _cell(value) for name, value in row.values().items()} for row in rows)
    except OSError as error:
        raise InputError(f"--csv: cannot write {path}: {error.strerror}") from None


def _cell(value: str | float | None) -> str | float | None:
    """A spreadsheet would run `=1+1` or `+15550100.wav` as a formula. After an apostrophe it is text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
