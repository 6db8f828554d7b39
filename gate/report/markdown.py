"""The index as Markdown, for a pull request or a CI job summary."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from gate.model.errors import InputError
from gate.model.result import Result, grouped, typical_wait_ms
from gate.model.wording import counted, printable, span
from gate.report.grid import Cell, Grid, common_faults, overall, totals, worst_first
from gate.report.rebuild import Entry
from gate.report.takes import network_of, release_of

MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️", "damaged": "⚠️", "rejected": "❌"}
_MOST_BYTES = 60_000  # a comment on GitHub holds 65,536
_MOST_CALLS, _MOST_FINDINGS, _MOST_CHARS = 20, 4, 500
# Mentions, references and bare addresses become links even when escaped. A word joiner breaks them unseen.
_LINKING = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def escape(text: str) -> str:
    """Make text stay text, on one line, in a paragraph or a table's cell."""
    text = printable(text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}…").strip()
    text = re.sub(r"[\\`*_\[\]|~#!$]", r"\\\g<0>", _LINKING.sub("\u2060", text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(
    entries: Sequence[Entry], refusals: Mapping[str, str] | None = None, warnings: Sequence[str] = ()
) -> str:
    """Return the verdict, the worst cause with its advice, the grid and the worst calls.

    `refusals` is given for a handover check, and holds the reasons by the run's folder.
    """
    verdict, grid, faults = overall(entries), Grid.of(entries), common_faults(entries)
    lines = [f"## {MARKS[verdict]} playgate: {verdict}", "", totals(entries), ""]
    if faults and (fault := faults[0]).failing:
        finding = fault.finding
        lines += [
            f"`{finding.kind}` fails {counted(fault.failing, 'call')}. At its worst, {escape(finding.message)}.",
            "",
        ]
        lines += [f"What to do: {_advice(finding.advice)}", ""]
    for warning in warnings:
        lines += [f"⚠️ Warning: {escape(warning)}.", ""]
    if rejected := sum(bool(entry.rejections) for entry in entries):
        lines += [f"❌ A listener rejected {counted(rejected, 'call')}.", ""]
    if refusals is not None:
        lines += ["❌ Handover refused." if refusals else "✅ Signed off.", ""]
    if grid.rows:
        lines += [row(["Scenario", *map(escape, grid.profiles)]), row(["---"] * (len(grid.profiles) + 1))]
        for (scenario, setup), cells in grid.rows.items():
            lines.append(row([escape(f"{scenario} ({setup})" if setup else scenario), *map(_cell, cells)]))
        lines.append("")
    for shown, entry in enumerate(worst_first(entries)):
        more = list(_call(entry, (refusals or {}).get(entry.result.run_dir)))
        if shown == _MOST_CALLS or len("\n".join(lines + more).encode()) > _MOST_BYTES:
            lines.append(f"- and {counted(len(entries) - shown, 'more call')}, listed in `index.html`")
            break
        lines += more
    return "\n".join(lines) + "\n"


def row(cells: Iterable[str]) -> str:
    """Make a table's row of cells that have been escaped."""
    return f"| {' | '.join(cells)} |"


def _advice(text: str) -> str:
    """Escape advice, but keep its commands and settings as code. Advice may quote a tool's name."""
    parts = re.split(r"`([\w .,:=/{}-]+)`", text)
    return "".join(
        f"`{part}`" if index % 2 else escape(f".{part}.")[1:-1] for index, part in enumerate(parts)
    )


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    return f"{MARKS[cell.verdict]} {cell.headline}" + (f": {cell.detail}" if cell.detail else "")


def _call(entry: Entry, refusal: str | None) -> Iterator[str]:
    """Every item starts with words of ours, so that no text can open a block of its own."""
    result, counters = entry.result, entry.result.counters
    name = f"- {MARKS[entry.state]} **{escape(result.scenario) or 'call'}**"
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
            builds = f"agent {release_of(result) or 'not shown'}, client {result.build.client}"
            yield f"  - Counted {', '.join(counts)}. Builds: {escape(builds)}"
    yield from _findings(result)
    for standing in entry.notes[-_MOST_FINDINGS:]:
        if standing.void:
            yield f"  - A note is void, since {standing.void}"
        elif note := standing.note:
            done = "❌ Rejected" if note.rejected else "Signed off"
            yield f"  - {done} by {escape(f'{note.by} ({note.place}; {note.network}): {note.heard}')}"
    if refusal:
        yield f"  - Not fit for handover: {escape(refusal)}"


def _findings(result: Result) -> Iterator[str]:
    groups = grouped(result.findings)
    for number, (worst, *others) in enumerate(groups[:_MOST_FINDINGS], 1):
        label = f"Finding {number}, {worst.severity} `{worst.kind}` ({worst.blame})"
        more = f", {len(others) + 1} times. The worst" if others else ""
        yield f"  - {label}{more}: {escape(worst.message)}. {_advice(worst.advice)}"
    if len(groups) > _MOST_FINDINGS:
        yield f"  - and {counted(sum(map(len, groups[_MOST_FINDINGS:])), 'more finding')}"
    if fix := result.fix:
        yield f"  - Fix: player {escape(fix.player)} has no underrun here, and adds {span(fix.added_ms)} of waiting"
    for one in result.unchecked:
        yield f"  - Not checked: {escape(one.what)}: {_advice(one.why)}"


def append_markdown(path: Path, text: str) -> None:
    """Add text to the end of a file, as a CI job summary wants."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        gap = "\n\n" if path.exists() and path.stat().st_size else ""
        with path.open("a", encoding="utf-8") as file:
            file.write(gap + text)
    except OSError as error:
        raise InputError(f"--markdown: cannot write {path}: {error.strerror}") from None
