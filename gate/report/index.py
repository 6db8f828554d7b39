"""`index.html`: many runs on one page, with relative links to their reports."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from gate.model.errors import InputError
from gate.report.grid import Grid, common_faults, counted_once, overall, totals, worst_first
from gate.report.index_link import address, link_to_index
from gate.report.rebuild import Entry, holds_runs
from gate.report.rendering import render
from gate.report.takes import network_of, release_of
from gate.report.trend import trends
from gate.store.files import REPORT, replacing
from gate.store.search import find_run

INDEX = "index.html"
_OURS = b'<meta name="generator" content="playgate">'


def index_folder(arguments: Sequence[str]) -> Path | None:
    """Return the nearest folder that holds all of the runs, else the working folder. One run needs no index."""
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


def write_index(entries: Sequence[Entry], folder: Path, warnings: Sequence[str] = ()) -> Path:
    """Write the index into `folder`, and link each report back to it."""
    reports = {id(e): Path(e.result.run_dir) / REPORT for e in entries if not (e.damaged or e.unwritten)}
    links = {key: address(report, folder) for key, report in reports.items()}
    once = counted_once(entries)
    counted = set(map(id, once))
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
                ("theme.js", "index.js"),
                verdict=overall(entries),
                totals=totals(entries),
                warnings=warnings,
                grid=Grid.of(entries),
                faults=common_faults(entries),
                trends=trends([entry.result for entry in once]),
                entries=worst_first(entries),
                judged=sum(not entry.damaged for entry in once),
                counts=lambda entry: id(entry) in counted,
                link=lambda entry: links.get(id(entry)),
                network_of=network_of,
                release_of=release_of,
            )
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out") from None
    for report in reports.values():
        with contextlib.suppress(OSError):  # a report that cannot be changed is still whole
            link_to_index(report, path)
    return path
