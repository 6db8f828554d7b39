"""The index as Markdown, for a pull request or a CI job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gate.model.errors import InputError
from gate.model.result import typical_wait_ms
from gate.model.wording import counted, printable, span
from gate.report.grid import Cell, Grid, network_of, overall, totals, worst_first
from gate.report.rebuild import Entry

_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}
# A comment on GitHub holds 65,536 characters.
_MOST_CALLS, _MOST_FINDINGS, _MOST_CHARS = 20, 4, 300
# Mentions, references and bare addresses become links even when escaped. A word joiner breaks them unseen.
_LINKING = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def escape(text: str) -> str:
    """Text that stays text, on one line, in a paragraph or a table's cell."""
    text = printable(text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}…").strip()
    text = re.sub(r"[\\`*_\[\]|~#!$]", r"\\\g<0>", _LINKING.sub("\u2060", text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(entries: Sequence[Entry], handover: bool = False) -> str:
    verdict, grid = overall(entries), Grid.of(entries)
    lines = [f"## {_MARKS[verdict]} playgate: {verdict}", "", totals(entries), ""]
    if handover:
        refused = sum(bool(entry.obstacles) for entry in entries)
        lines += [f"❌ Handover refused for {counted(refused, 'call')}." if refused else "✅ Signed off.", ""]
    if grid.rows:
        lines += [_row(["Scenario", *map(escape, grid.profiles)]), _row(["---"] * (len(grid.profiles) + 1))]
        lines += [_row([escape(name), *map(_cell, cells)]) for name, cells in grid.rows.items()]
        lines.append("")
    for entry in worst_first(entries)[:_MOST_CALLS]:
        lines += _call(entry, handover)
    if len(entries) > _MOST_CALLS:
        lines.append(f"- and {counted(len(entries) - _MOST_CALLS, 'more call')}, listed in `index.html`")
    return "\n".join(lines) + "\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    return f"{_MARKS[cell.verdict]} {cell.headline}" + (f": {cell.detail}" if cell.detail else "")


def _call(entry: Entry, handover: bool) -> Iterator[str]:
    """Every item starts with words of ours, so that no text can open a block of its own."""
    result, counters = entry.result, entry.result.counters
    name = f"- {_MARKS[result.verdict]} **{escape(result.scenario) or 'call'}**"
    if entry.damaged:
        yield f"{name} could not be opened: {escape(result.summary)}"
        return
    if result.protocol == "recording":
        yield f"{name}: {escape(result.summary)}"
    else:
        setup = f"over {network_of(result)}, seed {result.seed}, player {result.player}"
        yield f"{name} {escape(setup)}: {escape(result.summary)}"
        counts = [
            counted(counters.underruns, "underrun"),
            counted(counters.overlapping_chunks, "overlapping chunk"),
            counted(counters.missing_turns, "missing turn"),
        ]
        if (wait_ms := typical_wait_ms(result)) is not None:
            counts.append(f"median voice-to-voice {span(wait_ms)}")
        if result.duration_ms:
            builds = f"agent {result.build.agent or 'not shown'}, client {result.build.client}"
            yield f"  - Counted {', '.join(counts)}. Builds: {escape(builds)}"
    findings = sorted(result.findings, key=lambda finding: finding.severity != "fail")
    for finding in findings[:_MOST_FINDINGS]:
        yield f"  - {finding.severity} `{finding.kind}` ({finding.blame}): {escape(finding.message)}"
    if len(findings) > _MOST_FINDINGS:
        yield f"  - and {counted(len(findings) - _MOST_FINDINGS, 'more finding')}"
    for standing in entry.notes[-_MOST_FINDINGS:]:
        if standing.void:
            yield f"  - A note is void, since {standing.void}"
        elif note := standing.note:
            yield f"  - Signed off by {escape(f'{note.by} ({note.place}; {note.network}): {note.heard}')}"
    if handover and entry.obstacles:
        yield f"  - Not fit for handover: {'; '.join(entry.obstacles)}"


def append_markdown(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        gap = "\n\n" if path.exists() and path.stat().st_size else ""
        with path.open("a", encoding="utf-8") as file:
            file.write(gap + text)
    except OSError as error:
        raise InputError(f"--markdown: cannot write {path}: {error.strerror}") from None
