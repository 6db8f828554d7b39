"""The names of the files in a run's folder, and safe ways to open and replace them."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from gate.model.errors import InputError

TIMELINE = "timeline.jsonl"
AGENT_AUDIO = "agent.wav"
TAP = "tap.wav"  # what a page played
BACKGROUND = "background.wav"  # what the caller's microphone picked up besides the lines
HEARD = "heard.wav"
RESULT = "result.json"
REPORT = "report.html"
DEFAULT_OUT = Path("recordings")


def line_file(number: int) -> str:
    """Name the file of a caller's line."""
    return f"line-{number}.wav"


def for_soundfile(path: Path) -> str | bytes:
    """Return a path in the form in which soundfile opens it, even if the name is not UTF-8."""
    return str(path) if sys.platform == "win32" else os.fsencode(path)


def plain_file(path: Path) -> Path:
    """Return the path of a file that may be missing. Refuse a link, a folder or a device."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is not a plain file. A run holds no links: copy the file itself there")
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path given, which then takes `path`'s place: whole or not at all, and never through a link."""
    draft = path.with_name(f".{os.urandom(6).hex()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
