"""`playgate init`: a first scenario, with its caller lines."""

import shlex
from pathlib import Path
from typing import Any

import click

from gate.cli.sides import side_options
from gate.model.errors import InputError, suggestion

_DEMO = Path(__file__).parent.parent / "demo"
_LINES = ("01.flac", "02.flac")


@click.command()
@click.argument("folder", default=".", type=click.Path(path_type=Path, file_okay=False), metavar="[DIR]")
@click.option("--for", "protocol", metavar="PROTOCOL", help="Write it for your own agent on this protocol.")
@click.option(
    "--from",
    "recording",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Take the lines and their timing from this recorded call or capture.",
)
@side_options
@click.option("--call", type=click.IntRange(1), metavar="N", help="Which of a capture's calls, from 1.")
def init(folder: Path, protocol: str | None, recording: Path | None, call: int | None, **sides: Any) -> None:
    """Write a scenario and caller lines that run as they are."""
    start = _agent_file("reference" if protocol is None else protocol.strip().lower()).read_bytes()
    if recording:
        from gate.importers.options import CheckOptions
        from gate.jobs.scenario_from_call import PRIVACY, scenario_files

        files = scenario_files(recording, CheckOptions(**sides), start, call)
        click.echo(PRIVACY, err=True)
    elif any(value is not None for value in (call, *sides.values())):
        raise click.UsageError("--agent-channel, --caller-channel, --caller and --call go with --from")
    else:
        files = {"scenario.yaml": start + b"\n" + (_DEMO / "script.yaml").read_bytes()}
        files |= {f"lines/{name}": (_DEMO / "lines" / name).read_bytes() for name in _LINES}
    _write(folder, {folder / name: content for name, content in files.items()})
    path = shlex.quote(str(folder / "scenario.yaml"))
    first = "" if protocol is None else "fill in `agent` as its comments say, then "
    click.echo(f"Wrote {path} and its lines. Next: {first}playgate run {path} --retakes 2", err=True)


def _agent_file(protocol: str) -> Path:
    """Find the start of a scenario for a protocol: its `agent` and its `greeting`."""
    known = {path.stem: path for path in sorted((_DEMO / "agents").glob("*.yaml"))}
    if protocol not in known:
        raise InputError(f"--for: there is no scenario for {protocol!r}. {suggestion(protocol, known)}")
    return known[protocol]


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    try:
        for target, content in files.items():
            if target.exists() and (target.is_dir() or target.read_bytes() != content):
                raise InputError(f"{target} exists already, and is left as it is. Give another folder")
        for target, content in files.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
