import shlex
from pathlib import Path

import click

from gate.model.errors import InputError


@click.command()
@click.argument("folder", default=".", type=click.Path(path_type=Path, file_okay=False), metavar="[DIR]")
def init(folder: Path) -> None:
    """Write a scenario and caller lines that run as they are."""
    demo = Path(__file__).parent.parent / "demo"
    files = {folder / "scenario.yaml": demo / "starter.yaml"}
    files |= {folder / "lines" / name: demo / "lines" / name for name in ("01.flac", "02.flac")}
    for target, source in files.items():
        if target.exists() and (target.is_dir() or target.read_bytes() != source.read_bytes()):
            raise InputError(f"{target} exists already, and is left as it is. Give another folder")
    try:
        for target, source in files.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
    scenario = shlex.quote(str(folder / "scenario.yaml"))
    click.echo(f"Wrote {scenario} and its lines. Next: playgate run {scenario}", err=True)
