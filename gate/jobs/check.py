"""Checks calls that have already happened: audio files, captures, and folders of them."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field
from pathlib import Path

from gate.importers.audio import save_recording
from gate.importers.capture import is_capture_file, save_capture
from gate.importers.options import CheckOptions
from gate.importers.sides import open_sides
from gate.jobs.place import conclude
from gate.jobs.progress import Progress
from gate.jobs.workers import cores, pool
from gate.model.errors import InputError
from gate.model.result import Result
from gate.model.wording import printable
from gate.sound.file_decoders import HEADERLESS, NotAudio
from gate.store.files import TIMELINE

# A file with such a name that cannot be read is damaged. Any other is simply not a recording.
_SUFFIXES = {
    *HEADERLESS, ".3gp", ".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".oga",
    ".ogg", ".opus", ".wav", ".webm", ".wma", ".pcap", ".pcapng",
}  # fmt: skip


@dataclass(frozen=True)
class Given:
    """A file to check."""

    path: Path
    name: str
    """What to call it: as it was typed, or its path inside the folder that was given."""
    in_folder: bool = False


@dataclass(frozen=True)
class Checked:
    """What came of one file. With neither a result nor a problem, it is not a recording."""

    given: Given
    results: list[Result] = field(default_factory=list)
    problem: str | None = None


def find_files(paths: Sequence[Path]) -> list[Given]:
    """List the files, and those at any depth of the folders. Hidden files and playgate's own runs are left out."""
    found: dict[str, Given] = {}
    for path in paths:
        if not path.is_dir():
            files = [Given(path, str(path))]
        elif not (files := [Given(f, _name(f, path, len(paths) > 1), True) for f in _files_in(path)]):
            raise InputError(
                f"there is no recording in or below {path}. Runs that playgate saved do not count: "
                "`playgate report` judges those again"
            )
        for given in files:
            found.setdefault(os.path.realpath(given.path), given)
    return list(found.values())


def _name(file: Path, folder: Path, with_folder: bool) -> str:
    return (file if with_folder else file.relative_to(folder)).as_posix()


def _files_in(folder: Path) -> Iterator[Path]:
    closed: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=closed.append):
        folders[:] = [] if TIMELINE in names else sorted(name for name in folders if not name.startswith("."))
        if TIMELINE not in names:
            yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
    yield from (Path(error.filename) for error in closed)


def refuse_bad_input(given: Given, options: CheckOptions) -> None:
    """Raise InputError for a file that was named and cannot be checked, before any work is done."""
    if not (given.in_folder or is_capture_file(given.path)):
        open_sides(given.path, options)


def save_runs(given: Given, options: CheckOptions, out: Path) -> list[Path]:
    """Save each call in a file as a run, and return the runs' folders."""
    name = printable(given.name if given.in_folder else given.path.stem)
    if is_capture_file(given.path):
        return save_capture(given.path, options, out, name)
    return [save_recording(open_sides(given.path, options, in_folder=given.in_folder), options, out, name)]


def check_file(given: Given, options: CheckOptions, out: Path) -> Checked:
    """Save and judge the calls in one file. Whatever is wrong with it is returned, so that the others go on."""
    path = given.path
    if path.is_dir():
        return Checked(given, problem=f"{path} is a folder that cannot be read. Check its permissions.")
    may_be_other = given.in_folder and path.suffix.lower() not in _SUFFIXES
    try:
        if may_be_other and not (path.is_file() and path.stat().st_size):
            return Checked(given)
        return Checked(given, [conclude(run, Progress(quiet=True)) for run in save_runs(given, options, out)])
    except InputError as error:
        return (
            Checked(given)
            if may_be_other and isinstance(error, NotAudio)
            else Checked(given, problem=str(error))
        )
    except Exception as error:
        if not given.in_folder:
            raise
        return Checked(given, problem=f"{path} met a bug in playgate ({type(error).__name__}: {error})"[:500])


def check_files(
    files: Sequence[Given], options: CheckOptions, out: Path, jobs: int | None
) -> Iterator[Checked]:
    """Check the files on all cores. Those that were named come back in order, and a folder's as they are done."""
    if (size := min(jobs or cores(), len(files))) == 1:
        yield from (check_file(given, options, out) for given in files)
        return
    with pool(size) as workers:
        try:
            futures = [workers.submit(check_file, given, options, out) for given in files]
            in_order = not any(given.in_folder for given in files)
            yield from (future.result() for future in (futures if in_order else as_completed(futures)))
        finally:
            workers.shutdown(cancel_futures=True)
