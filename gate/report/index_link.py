"""A report's link to its index. The index is written after the reports, and then puts the link into each."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote, unquote

from gate.store.files import replacing

# As in templates/report.html. Only a plain relative address is read back, since a report may be anybody's.
_LINK = re.compile(rb'<a id="index" (?:hidden|href="([\w%.~-][\w%./~-]*)")>')
_HEAD_BYTES = 100_000


def address(target: Path, folder: Path) -> str:
    """Return the address by which a page in `folder` links to `target`."""
    try:
        return quote(os.fsencode(Path(os.path.relpath(target.resolve(), folder.resolve())).as_posix()))
    except ValueError:  # on another drive
        return target.resolve().as_uri()


def linked_index(report: Path) -> Path | None:
    """Return the index that a report links to, if both are there."""
    if not report.is_file():
        return None
    with report.open("rb") as file:
        link = _LINK.search(file.read(_HEAD_BYTES))
    index = report.parent / unquote(link[1], errors="surrogateescape") if link and link[1] else None
    return index.resolve() if index and os.path.isfile(index) else None


def link_to_index(report: Path, index: Path) -> None:
    """Make a report link to this index."""
    if report.is_symlink() or linked_index(report) == index.resolve():
        return
    link = f'<a id="index" href="{address(index, report.parent)}">'.encode()
    with replacing(report) as draft, report.open("rb") as old, draft.open("wb") as new:
        new.write(_LINK.sub(link, old.read(_HEAD_BYTES), count=1))
        shutil.copyfileobj(old, new)
