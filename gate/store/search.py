"""Finds saved runs: the one that a user named, the newest, or all below a folder."""

import os
import re
from pathlib import Path

from gate.model.errors import InputError
from gate.store.files import AGENT_AUDIO, DEFAULT_OUT, HEARD, REPORT, RESULT, TAP, TIMELINE

_FILES = (TIMELINE, AGENT_AUDIO, TAP, "line-1.wav", HEARD, RESULT, REPORT)
_NAME = re.compile(r"\d{8}-\d{6}-")


def find_run(path: Path | str) -> Path:
    """Return the folder of the run that a user named: by its folder, by a file in it, or as `last`."""
    folder = Path(path)
    if str(path) == "last" and not (folder / TIMELINE).exists():
        path = folder = newest_run(DEFAULT_OUT)
    if os.path.isfile(folder):
        folder = folder.parent
    if os.path.lexists(folder / TIMELINE):
        return folder
    try:
        lost = _is_run(folder, os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        problem = "there is no such folder"
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from None
    else:
        if lost:
            raise InputError(f"{path} cannot be opened: it has lost its {TIMELINE}. Copy the whole folder")
        problem = f"it holds no {TIMELINE}"
    raise InputError(f"{path} is not a run: {problem}. Give a folder that playgate run made, or `last`")


def newest_run(folder: Path) -> Path:
    """Return the run in or below a folder that was saved last."""

    def saved_ns(run: Path) -> int:
        return next(((run / name).lstat().st_mtime_ns for name in _FILES if os.path.lexists(run / name)), 0)

    if not (runs := find_runs(folder)):
        raise InputError(f"there is no run in {folder}/. Give a run's folder, or make one: playgate run")
    return max(runs, key=saved_ns)


def find_runs(folder: Path) -> list[Path]:
    """Return every run in or below a folder. Links are not followed.

    A run that has lost its timeline is among them, and so is a folder that cannot be read but is named like
    a run. Opening either says what is wrong, so that no failure is skipped in silence.
    """
    unreadable: list[OSError] = []
    walk = os.walk(folder, onerror=unreadable.append)
    runs = [Path(parent) for parent, _, names in walk if _is_run(Path(parent), names)]
    return sorted(runs + [path for error in unreadable if _NAME.match((path := Path(error.filename)).name)])


def _is_run(folder: Path, names: list[str]) -> bool:
    # Other tools write a result.json and a report.html too.
    own = set(names) & set(_FILES)
    return TIMELINE in own or len(own) >= (1 if _NAME.match(folder.name) else 3)
