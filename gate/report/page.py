"""`report.html`: one run in one file, sound included."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
import soundfile

from gate.judge.verdict import Judgement
from gate.model.heard import HeardCall
from gate.model.result import Finding, Result, TurnResult, grouped
from gate.model.turns import Turn
from gate.report import lanes, sound
from gate.report.event_list import event_lines
from gate.report.packing import pack, pack_series
from gate.report.rendering import render
from gate.report.signoff import rejections, standings
from gate.report.turn_steps import Step, steps_of
from gate.store.files import HEARD

_SCRIPTS = (
    "theme.js", "packing.js", "wording.js", "sound.js", "lanes.js", "timeline.js", "details.js", "search.js",
    "events.js", "main.js",
)  # fmt: skip


def write_page(judgement: Judgement, path: Path) -> None:
    """Write the page. The run's heard.wav must have been written."""
    run, call, result = judgement.run, judgement.call, judgement.result
    groups, turns, notes = grouped(result.findings), _turns(call, result), standings(judgement)
    try:
        gaps = lanes.gaps(judgement)
        render(
            "report.html",
            path,
            _SCRIPTS,
            result=result,
            settings=run.settings,
            groups=groups,
            findings_by_line=_by_line(groups),
            turns=turns,
            turn_numbers={turn.number for turn, *_ in turns if turn},
            transcript=lanes.transcript(call),
            gaps=gaps,
            notes=notes,
            rejections=rejections(notes),
            blocks=_blocks(judgement, gaps),
            pieces=sound.pieces(run.file(HEARD)),
        )
    except soundfile.SoundFileError:
        raise OSError(None, f"{HEARD} could not be read") from None


def _turns(call: HeardCall, result: Result) -> list[tuple[Turn | None, TurnResult | None, list[Step]]]:
    """List the greeting, which has no figures, and each line. A line that was never spoken has no turn."""
    if not (call.media.has_caller and call.end_ms):
        return []
    spoken = {turn.number: turn for turn in call.turns}
    listed = [(spoken.get(figures.line), figures) for figures in result.turns]
    greeted = call.turns[0].answers or any(finding.line == 0 for finding in result.findings)
    greeting = [(call.turns[0], None)] if greeted else []
    return [(turn, figures, steps_of(call, turn) if turn else []) for turn, figures in (*greeting, *listed)]


def _by_line(groups: list[list[Finding]]) -> dict[int, list[tuple[int, int, str]]]:
    """For each line, list the worst finding of each group: the group's number, the place in it, and the kind."""
    lines: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
    for number, group in enumerate(groups, 1):
        for line, place in {f.line: place for place, f in reversed(list(enumerate(group, 1)))}.items():
            lines[line].append((number, place, group[0].kind))
    return lines


def _blocks(judgement: Judgement, gaps: list[tuple[float, float]]) -> Iterator[tuple[str, str]]:
    """The data that the scripts read, by name. Each is made as it is written, and then let go."""
    run = judgement.run
    layout = {
        "endMs": judgement.call.end_ms,
        "hasCaller": run.settings.media.has_caller,
        "gaps": gaps,
        "peakMs": sound.PEAK_MS,
        "depthMs": lanes.DEPTH_MS,
        "pieceMs": sound.PIECE_MS,
        "afterPulseMs": sound.AFTER_PULSE_MS,
        "pulseWithinMs": sound.PULSE_WITHIN_MS,
    }
    yield "call", pack([msgspec.json.encode(layout | lanes.spans(judgement))])
    yield "peaks", pack([sound.outline(run.file(HEARD)).tobytes()])
    if run.settings.media.played_by != "unknown":
        before_ms, delay_ms, kinds = lanes.arrivals(judgement)
        yield "before", pack_series(before_ms)
        yield "delay", pack_series(delay_ms)
        yield "kinds", pack_series(kinds)
    if judgement.replayable:  # we cannot see how much audio a page has buffered
        yield "depth", pack_series(lanes.depth_ms(judgement))
    yield "events", pack(event_lines(run.records))
