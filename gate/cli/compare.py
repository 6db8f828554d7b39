import sys
from pathlib import Path

import click

from gate.cli.common import json_option


@click.command()
@click.argument("before")
@click.argument("after")
@click.option(
    "--tolerance",
    default="200ms",
    show_default=True,
    help="How much a latency may grow: a duration or a share (15%).",
)
@click.option(
    "--markdown",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Append the comparison as Markdown.",
)
@json_option
def compare(before: str, after: str, tolerance: str, markdown: Path | None, as_json: bool) -> None:
    """Compare two releases, and fail if the later one is worse.

    BEFORE and AFTER are each a run, or a folder of runs. Ten takes of each scenario are advised.
    """
    from rich.console import Console
    from rich.text import Text

    from gate.jobs.compare import compare_runs
    from gate.model.json_text import to_json
    from gate.model.result import EXIT_CODES
    from gate.report.comparison_tables import as_markdown, for_terminal
    from gate.report.markdown import append_markdown

    comparison = compare_runs(before, after, tolerance)
    if markdown:
        append_markdown(markdown, as_markdown(comparison))
    console = Console(stderr=as_json, highlight=False)
    with console.capture() as drawn:  # rich would exit 1 on a closed pipe, and 1 means worse
        for part in for_terminal(comparison):
            console.print(part, soft_wrap=isinstance(part, Text))
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()), err=as_json)
    if as_json:
        click.echo(to_json(comparison))
    sys.exit(EXIT_CODES[comparison.verdict])
