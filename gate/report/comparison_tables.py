"""A comparison as tables, for the terminal and for Markdown."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from gate.model.wording import printable
from gate.report.comparison import Comparison, Measure, figure
from gate.report.markdown import MARKS, escape, row

_HEADINGS = ("Measure", "Before", "After", "Interval of change", "")
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow", "worse": "red", "unsure": "yellow"}


def for_terminal(comparison: Comparison) -> Iterator[RenderableType]:
    """Yield a table for each scenario and profile, and then the verdict."""
    for title, rows in _tables(comparison):
        columns = (Column(text, justify="right" if n else "left") for n, text in enumerate(_HEADINGS))
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for cells in rows:
            table.add_row(*map(Text, cells), style=_COLOURS.get(cells[-1]))
        yield from (Text(printable(title), "bold"), table, Text())
    verdict = (comparison.verdict.upper(), f"bold {_COLOURS[comparison.verdict]}")
    yield Text.assemble(verdict, "  ", printable(comparison.summary))
    yield from (Text(f"  {name:<8}{printable(text)}") for name, text in _facts(comparison))


def as_markdown(comparison: Comparison) -> str:
    """Return the verdict and the measures that moved, with the full tables folded away."""
    lines = [f"## {MARKS[comparison.verdict]} playgate compare: {comparison.verdict}", ""]
    lines += [escape(comparison.summary), ""]
    lines += [f"- {name.capitalize()}: {escape(text)}" for name, text in _facts(comparison)]
    for title, rows in _tables(comparison):
        lines += ["", f"**{escape(title)}**", ""]
        if moved := [cells for cells in rows if cells[-1]]:
            lines += [*_markdown_table(moved), ""]
        lines += ["<details><summary>All measures</summary>", "", *_markdown_table(rows), "", "</details>"]
    return "\n".join(lines) + "\n"


def _markdown_table(rows: list[list[str]]) -> list[str]:
    return [row(_HEADINGS), row(["---"] + ["---:"] * 4), *(row(map(escape, cells)) for cells in rows)]


def _tables(comparison: Comparison) -> Iterator[tuple[str, list[list[str]]]]:
    for group in comparison.groups:
        own = [m for m in comparison.measures if (m.scenario, m.profile) == (group.scenario, group.profile)]
        if own:
            takes = f"takes: {group.before_takes} before, {group.after_takes} after"
            yield f"{group.name} ({takes})", [_cells(measure) for measure in own]


def _cells(measure: Measure) -> list[str]:
    ends = [figure(end, measure.unit, "+") for end in (measure.low, measure.high) if end is not None]
    return [
        measure.title,
        figure(measure.before, measure.unit),
        figure(measure.after, measure.unit),
        " to ".join(ends) or "too few takes",
        "worse" if measure.worse else "unsure" if measure.unsure else "",
    ]


def _facts(comparison: Comparison) -> list[tuple[str, str]]:
    facts = [("before", comparison.before), ("after", comparison.after)]
    return [(name, text) for name, text in facts if text] + [("note", note) for note in comparison.notes]
