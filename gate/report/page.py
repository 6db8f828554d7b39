"""`report.html`: one run in one file, sound included."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import soundfile

from gate.judge.verdict import Judgement
from gate.report import lanes, sound
from gate.report.event_list import event_lines
from gate.report.packing import pack, pack_series
from gate.report.rendering import render
from gate.report.signoff import standings
from gate.store.folder import HEARD

_SCRIPTS = ("packing.js", "wording.js", "sound.js", "lanes.js", "timeline.js", "events.js", "main.js")


def write_page(judgement: Judgement, path: Path) -> None:
    """The run's heard.wav must have been written."""
    run, call = judgement.run, judgement.call
    try:
        gaps = lanes.gaps(judgement)
        render(
            "report.html",
            path,
            _SCRIPTS,
            result=judgement.result,
            settings=run.settings,
            is_call=run.settings.media.has_caller,
            limit_ms=run.settings.limits.voice_to_voice_ms,
            transcript=lanes.transcript(call),
            gaps=gaps,
            notes=standings(judgement),
            blocks=_blocks(judgement, gaps),
            pieces=sound.pieces(run.file(HEARD)),
        )
    except soundfile.SoundFileError:
        raise OSError(None, f"{HEARD} could not be read") from None


def _blocks(judgement: Judgement, gaps: list[tuple[float, float]]) -> Iterator[tuple[str, str]]:
    """The data that the scripts read, by name. Each is made as it is written, and then let go."""
    run = judgement.run
    is_call = run.settings.media.has_caller
    layout = {
        "endMs": judgement.call.end_ms,
        "isCall": is_call,
        "gaps": gaps,
        "peakMs": sound.PEAK_MS,
        "depthMs": lanes.DEPTH_MS,
        "pieceMs": sound.PIECE_MS,
        "afterPulseMs": sound.AFTER_PULSE_MS,
        "pulseWithinMs": sound.PULSE_WITHIN_MS,
    }
    yield "call", pack([msgspec.json.encode(layout | lanes.spans(judgement))])
    yield "peaks", pack([sound.outline(run.file(HEARD)).tobytes()])
    if is_call:
        before_ms, delay_ms, kinds = lanes.arrivals(judgement)
        yield "before", pack_series(before_ms)
        yield "delay", pack_series(delay_ms)
        yield "kinds", pack_series(kinds)
    if judgement.replayable:  # a page shows nobody its queue
        yield "depth", pack_series(lanes.depth_ms(judgement))
    yield "events", pack(event_lines(run.records))
