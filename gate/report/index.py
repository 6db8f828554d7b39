"""`index.html`: many runs on one page, with relative links to their reports."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from gate.model.errors import InputError
from gate.report.grid import Grid, network_of, overall, totals, worst_first
from gate.report.rebuild import Entry, holds_runs
from gate.report.rendering import render
from gate.store.folder import REPORT, find_run, replacing

INDEX = "index.html"
_OURS = b'<meta name="generator" content="playgate">'


def index_folder(arguments: Sequence[str]) -> Path | None:
    """The nearest folder that holds all of the runs, else the working folder. A single run needs no index."""
    if len(arguments) == 1 and not holds_runs(arguments[0]):
        return None
    holders = set()
    for argument in arguments:
        try:
            holders.add(
                Path(argument).resolve() if holds_runs(argument) else find_run(argument).resolve().parent
            )
        except (InputError, OSError):
            continue  # it has been reported as damaged
    try:
        common = Path(os.path.commonpath(holders))
    except ValueError:  # on several drives
        return Path()
    return Path() if common == common.parent else common


def write_index(entries: Sequence[Entry], folder: Path) -> Path:
    def link(entry: Entry) -> str | None:
        if entry.damaged or entry.unwritten:
            return None
        report = Path(entry.result.run_dir).resolve() / REPORT
        try:
            return quote(os.fsencode(Path(os.path.relpath(report, folder.resolve())).as_posix()))
        except ValueError:  # on another drive
            return report.as_uri()

    path = folder / INDEX
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if _OURS not in file.read(1000):
                    raise InputError(
                        f"{path} is not an index of playgate's, so it stays. Choose another --out"
                    )
        with replacing(path) as draft:
            render(
                "index.html",
                draft,
                verdict=overall(entries),
                totals=totals(entries),
                grid=Grid.of(entries),
                entries=worst_first(entries),
                link=link,
                network_of=network_of,
            )
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out") from None
    return path
