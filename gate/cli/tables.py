"""Prints the commands' tables."""

from collections.abc import Container, Iterable, Sequence

import click

from gate.model.wording import printable


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]], right: Container[int] = ()) -> None:
    """Print rows under a heading, unless it is blank. The columns numbered in `right` are aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=any(heading))
    for number, name in enumerate(heading):
        table.add_column(name, justify="right" if number in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # as Text, a cell is never read as markup
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a row stays on one line, for grep
    with console.capture() as drawn:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))
