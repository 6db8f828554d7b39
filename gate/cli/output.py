"""Keeps a closed pipe or a full disk on the command's output from costing a call or changing its verdict."""

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

# How a write fails when the reader has gone, as `head` does. Windows reports the second.
_READER_GONE = (errno.EPIPE, errno.EINVAL)


class _Output(io.FileIO):
    """Drops all that is written after a write has failed, and keeps the error."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        if self.error is None:
            try:
                return super().write(data)
            except OSError as error:
                self.error = error
        return len(data)


def _is_redirected(stream: TextIO, original: TextIO | None) -> bool:
    return original is not None and stream is original and not original.isatty()


def _guard(stream: TextIO, encoding: str) -> tuple[TextIO, _Output]:
    stream.flush()
    output = _Output(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(output), encoding, "backslashreplace", line_buffering=True
    ), output


@contextmanager
def guarded_output() -> Iterator[None]:
    """Let the command finish whatever becomes of its output. If results were lost, a pass exits 2."""
    output = None
    if _is_redirected(sys.stderr, sys.__stderr__):
        sys.stderr, _ = _guard(sys.stderr, sys.stderr.encoding)
    if _is_redirected(sys.stdout, sys.__stdout__):
        sys.stdout, output = _guard(sys.stdout, "utf-8")  # JSON is UTF-8 whatever the locale
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a letter
    try:
        yield
    except SystemExit as leaving:
        if output is not None:
            sys.stdout.flush()
            if (error := output.error) and error.errno not in _READER_GONE:
                cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror
                print(f"Error: standard output could not be written: {cause}.", file=sys.stderr)
                raise SystemExit(leaving.code or 2) from None
        raise
