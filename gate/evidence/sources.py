"""Chooses how to read a saved run."""

from gate.evidence.direct import DirectCall
from gate.evidence.recording import Recording
from gate.evidence.source import Source
from gate.store.run import Run


def source_of(run: Run) -> Source:
    """Make the source for a run, by who played its audio."""
    match run.settings.media.played_by:
        case "gate":
            return DirectCall(run)
        case "page":
            from gate.evidence.page.source import PageSource

            return PageSource(run)
        case "unknown":
            return Recording(run)
