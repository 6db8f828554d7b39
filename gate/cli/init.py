"""`playgate init`: a first scenario, with its caller lines."""

import shlex
from pathlib import Path

import click

from gate.model.errors import InputError, suggestion

_DEMO = Path(__file__).parent.parent / "demo"
_LINES = ("01.flac", "02.flac")


@click.command()
@click.argument("folder", default=".", type=click.Path(path_type=Path, file_okay=False), metavar="[DIR]")
@click.option("--for", "protocol", metavar="PROTOCOL", help="Write it for your own agent on this protocol.")
def init(folder: Path, protocol: str | None) -> None:
    """Write a scenario and caller lines that run as they are."""
    start = _agent_file("reference" if protocol is None else protocol.strip().lower())
    scenario = start.read_bytes() + b"\n" + (_DEMO / "script.yaml").read_bytes()
    files = {folder / "scenario.yaml": scenario}
    files |= {folder / "lines" / name: (_DEMO / "lines" / name).read_bytes() for name in _LINES}
    _write(folder, files)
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
