import sys
from pathlib import Path

import click

from gate.cli.common import json_option


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Where index.html goes.  [default: the folder that holds the runs]",
)
@click.option(
    "--markdown",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="FILE",
    help="Append the summary as Markdown; - prints it.",
)
@click.option(
    "--junit", type=click.Path(path_type=Path, dir_okay=False), help="Write JUnit XML, a case a call."
)
@click.option(
    "--require-signoff",
    is_flag=True,
    help="Exit 0 only if each run is a passing live call, signed off and not rejected, and 1 otherwise.",
)
@json_option
def report(
    runs: tuple[str, ...],
    out: Path | None,
    markdown: str | None,
    junit: Path | None,
    require_signoff: bool,
    as_json: bool,
) -> None:
    """Judge saved runs again, rebuild their reports, and write an index over them.

    RUN is a run's folder, `last`, or a folder with runs at any depth.
    """
    if markdown == "-" and as_json:
        raise click.UsageError("--json and `--markdown -` both want standard output. Give --markdown a file")

    from gate.jobs.progress import Progress
    from gate.model.batch import final_takes, missing_calls
    from gate.model.errors import InputError
    from gate.model.result import exit_code
    from gate.model.wording import printable
    from gate.report.index import index_folder, write_index
    from gate.report.junit import write_junit
    from gate.report.markdown import append_markdown, as_markdown
    from gate.report.rates import tally_lines
    from gate.report.rebuild import holds_runs, judge_all

    progress, entries = Progress(), []
    for entry in judge_all(runs, rebuild=True):
        entries.append(entry)
        if not entry.damaged:
            progress.verdict(entry.result)
            if as_json:
                click.echo(entry.result.to_json())
        if entry.unwritten:
            progress.say(f"warning: {entry.unwritten}")
    judged = final_takes([entry.result for entry in entries if not entry.damaged])
    damage = [entry.result.summary for entry in entries if entry.damaged]
    # One run that is named on its own is not meant to be the whole batch.
    missing = missing_calls(judged) if runs[1:] or holds_runs(runs[0]) else []
    kept = set(map(id, judged))
    due = [entry for entry in entries if entry.damaged or id(entry.result) in kept]
    obstacles = {entry.result.run_dir: entry.obstacles for entry in due}
    if missing and any(map(holds_runs, runs)):
        obstacles["the whole batch"] = missing
    refusals = {
        name: "; ".join(reasons) for name, reasons in obstacles.items() if reasons and require_signoff
    }

    if junit:
        write_junit(junit, [entry.result for entry in due], refusals=refusals)
    if markdown:
        text = as_markdown(due, refusals if require_signoff else None, missing)
        if markdown == "-":
            click.echo(text.encode(), nl=False)
        else:
            append_markdown(Path(markdown), text)
    if not judged:
        raise InputError("\n".join(map(printable, damage)))
    if len(judged) > 1:
        for line in tally_lines(judged, len(judged)):
            progress.say(line)
    for message in missing:
        progress.say(f"warning: {message}")
    for message in damage:
        progress.say(f"error: {message}")
    if folder := out or index_folder(runs):
        try:
            progress.say(f"index: {write_index(entries, folder, missing)}")
        except InputError as error:
            if out:
                raise
            progress.say(f"warning: {error}")  # a place of our own choosing must not cost the verdict

    if require_signoff:
        for name in obstacles:
            state = f"refused: {refusals[name]}" if name in refusals else "signed off"
            progress.say(f"handover of {name}: {state}")
        sys.exit(1 if refusals else 0)
    code = exit_code(judged)
    sys.exit(2 if damage and code != 1 else code)
