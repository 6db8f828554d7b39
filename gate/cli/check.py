import sys
from pathlib import Path

import click

from gate.cli.common import json_option, out_option


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="AUDIO...")
@click.option(
    "--channel",
    type=click.IntRange(0),
    metavar="N",
    help="The channel to check, from 0.  [default: a mix of all]",
)
@out_option
@click.option(
    "--junit", type=click.Path(path_type=Path, dir_okay=False), help="Write JUnit XML, a case a file."
)
@json_option
def check(files: tuple[Path, ...], channel: int | None, out: Path, junit: Path | None, as_json: bool) -> None:
    """Look for audible faults in any recording."""
    from gate.importers.audio import open_recording, save_recording
    from gate.jobs.place import conclude
    from gate.jobs.progress import Progress
    from gate.model.result import exit_code
    from gate.report.junit import write_junit

    results = []
    for file in [open_recording(path, channel) for path in files]:
        results.append(conclude(save_recording(file, channel, out), Progress()))
        if as_json:
            click.echo(results[-1].to_json())
    if junit:
        write_junit(junit, results)
    sys.exit(exit_code(results))
