"""`playgate check`: judge calls that have already happened."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gate.cli.common import jobs_option, json_option, out_option
from gate.cli.sides import side_options
from gate.model.errors import InputError
from gate.model.wording import counted

if TYPE_CHECKING:
    from gate.jobs.check import Checked
    from gate.report.call_list import Row

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE_OR_FOLDER..."
)
@side_options
@click.option(
    "--channel",
    type=click.IntRange(0),
    metavar="N",
    help="Check only the sound of this channel.  [default: each channel apart]",
)
@click.option(
    "--limit", "limits", multiple=True, metavar="KEY=VALUE", help="A limit, such as voice_to_voice=2s."
)
@click.option("--scenario", type=_FILE, help="Take the limits from this scenario.")
@out_option
@jobs_option
@click.option("--csv", type=_FILE, help="Write a table for a spreadsheet, a row a call.")
@click.option("--junit", type=_FILE, help="Write JUnit XML, a case a call.")
@json_option
def check(
    paths: tuple[Path, ...],
    agent_channel: int | None,
    caller_channel: int | None,
    caller: Path | None,
    channel: int | None,
    limits: tuple[str, ...],
    scenario: Path | None,
    out: Path,
    jobs: int | None,
    csv: Path | None,
    junit: Path | None,
    as_json: bool,
) -> None:
    """Judge recorded calls: audio files, packet captures, or folders of them.

    With --agent-channel or --caller, a recording gets the checks of a live call. With neither, only its sound
    is checked.
    """
    from gate.config.limits import given_limits
    from gate.importers.options import CheckOptions
    from gate.jobs.check import check_files, find_files, refuse_bad_input
    from gate.jobs.progress import Progress
    from gate.model.result import exit_code
    from gate.report.call_list import worst_first, write_csv
    from gate.report.junit import write_junit
    from gate.report.rebuild import Entry, unreadable

    arguments = ["--scenario", str(scenario)] if scenario else []
    options = CheckOptions(
        channel=channel,
        agent_channel=agent_channel,
        caller_channel=caller_channel,
        caller=caller,
        limits=given_limits(scenario, limits),
        limit_arguments=(*arguments, *(word for limit in limits for word in ("--limit", limit))),
    )
    files = find_files(paths)
    has_folder = any(given.in_folder for given in files)
    if caller and (has_folder or len(files) > 1):
        raise InputError("--caller is the other side of one recording. Name only the agent's file beside it")
    for given in files:
        refuse_bad_input(given, options)

    progress, done = Progress(), []
    checks = check_files(files, options, out, jobs)
    for checked in _with_bar(checks, len(files)) if has_folder else checks:
        done.append(checked)
        for result in checked.results:
            if not has_folder:
                progress.verdict(result)
            if as_json:
                click.echo(result.to_json())

    rows = worst_first(_rows(done))
    entries = [Entry(row.result) if row.result else unreadable(Path(row.file), row.problem) for row in rows]
    results, problems = (
        [row.result for row in rows if row.result],
        [row.problem for row in rows if row.problem],
    )
    if not rows:
        raise InputError(f"there is no recording among the {counted(len(files), 'file')} found")
    if has_folder:
        _print_table(
            rows, skipped=sum(not (each.results or each.problem) for each in done), to_stderr=as_json
        )
    if csv:
        write_csv(csv, rows)
    if junit:
        write_junit(junit, [entry.result for entry in entries])
    if has_folder and results:
        from gate.report.index import write_index

        try:
            progress.say(f"index: {write_index(entries, out)}")
        except InputError as error:
            progress.say(f"warning: {error}")
    for problem in problems:
        progress.say(f"Error: {problem}")
    code = exit_code(results)
    sys.exit(2 if problems and code != 1 else code)


def _with_bar(checks: Iterable["Checked"], count: int) -> Iterator["Checked"]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_terminal:
        click.echo(f"Checking {counted(count, 'file')}", err=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "files", progress.TimeRemainingColumn())
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        yield from bar.track(checks, count)


def _rows(done: Iterable["Checked"]) -> Iterator["Row"]:
    from gate.report.call_list import Row

    for checked in done:
        name = checked.given.name
        if checked.problem:
            yield Row(name, problem=checked.problem)
        for number, result in enumerate(checked.results, 1):
            yield Row(f"{name} call {number}" if len(checked.results) > 1 else name, result)


def _print_table(rows: Sequence["Row"], *, skipped: int, to_stderr: bool) -> None:
    import contextlib

    from gate.cli.tables import print_table
    from gate.report.call_list import HEADING

    counts = Counter(row.verdict for row in rows)
    words = {"fail": "failed", "inconclusive": "inconclusive", "unreadable": "could not be read"}
    rest = "".join(f", {counts[verdict]} {word}" for verdict, word in words.items() if counts[verdict])
    total = f"{counts['pass']} of {counted(len(rows), 'call')} passed{rest}."
    if skipped:
        total += f" Skipped {counted(skipped, 'file')} with no audio."
    reasons = Counter(
        each.why for row in rows if row.result for each in row.result.unchecked if each.what == "turns"
    )
    with contextlib.redirect_stdout(sys.stderr if to_stderr else sys.stdout):
        print_table(HEADING, (row.cells() for row in rows), right=range(2, 6))
        click.echo(f"\n{total}")
        for why, count in reasons.items():
            click.echo(
                f"Turns were not judged in {counted(count, 'call')}: {why}{'' if why.endswith('?') else '.'}"
            )
