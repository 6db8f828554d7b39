"""Names that have moved. Import each from its own module in new code."""

from gate.store.files import DEFAULT_OUT, HEARD, TIMELINE
from gate.store.run import Run, open_run
from gate.store.search import find_runs, newest_run
from gate.store.wav import Wav
from gate.store.writer import RunWriter

__all__ = [
    "DEFAULT_OUT",
    "HEARD",
    "TIMELINE",
    "Run",
    "RunWriter",
    "Wav",
    "find_runs",
    "newest_run",
    "open_run",
]
