"""Turns a recorded call into a scenario that says the same things at the same moments."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import soundfile

from gate.evidence.sources import source_of
from gate.importers.conversation import KEYS_LINE
from gate.importers.options import CheckOptions
from gate.jobs.check import Given, save_runs
from gate.model.errors import InputError
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from gate.model.wording import clock, printable
from gate.store.run import Run, open_run
from player.completion import BLIND_QUIET_MS

PRIVACY = "The files in lines/ hold a real person's voice and words. Check that you may keep and share them."
_PROFILE = "network.yaml"
# No agent stops this fast, so its reply was ending anyway. An `interrupt` there would often find nothing playing.
_ENDING_ANYWAY_MS = 250
_SHORTEST_WAIT_MS = 100


def scenario_files(
    path: Path, options: CheckOptions, start: bytes, number: int | None = None
) -> dict[str, bytes]:
    """Return the scenario, its lines and any profile, by their names inside a folder.

    `start` is the scenario's `agent` and `greeting`. `number` picks one of a capture's calls, from 1.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folders = save_runs(Given(path, str(path)), options, Path(scratch))
        if (number is None and len(folders) > 1) or (number or 1) > len(folders):
            raise InputError(f"{path} holds calls 1 to {len(folders)}. Choose one with --call N")
        with contextlib.closing(open_run(folders[(number or 1) - 1])) as run:
            call = source_of(run).heard
            if not call.media.has_caller:
                raise InputError(
                    f"the caller cannot be told from the agent in {path}. Give --agent-channel N for a recording "
                    "with two channels, or --caller FILE for one that is in two files"
                )
            if len(call.turns) < 2:
                raise InputError(f"the caller says nothing in {path}. Is --agent-channel the right one?")
            files = {_line_file(turn): _wav(run, turn) for turn in call.turns[1:] if not _is_keys(turn)}
            if call.media.rtp:
                from netem.importers import import_recording

                files[_PROFILE] = import_recording(run.dir).to_yaml().encode()
            heading = f"# Made from {printable(path.name)}.\n# {PRIVACY}\n\n"
            return {"scenario.yaml": heading.encode() + start + "\n".join(_script(call)).encode(), **files}


def _is_keys(turn: Turn) -> bool:
    return turn.line is not None and turn.line.text == KEYS_LINE


def _line_file(turn: Turn) -> str:
    return f"lines/{turn.number:02}.wav"


def _wav(run: Run, turn: Turn) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, *run.line_audio(turn.number), "PCM_16", format="WAV")
    return file.getvalue()


def _script(call: HeardCall) -> Iterator[str]:
    yield ""
    yield f"profile: {_PROFILE}       # the network in the capture" if call.media.rtp else "profile: clean"
    if echo := call.recorded and call.recorded.echo:
        yield f"echo: {{level: {min(echo.level_db, 0):.0f}dB, delay: {echo.delay_ms:.0f}ms}}   # as in the call"
    yield ""
    yield "lines:"
    for turn in call.turns[1:]:
        if _is_keys(turn):
            yield f'  # - dtmf: "1"             # at {clock(turn.voiced_from_ms)} the caller pressed keys: fill them in'
            continue
        yield f"  - audio: {_line_file(turn)}     # at {clock(turn.voiced_from_ms)}"
        yield from (f"    {key}" for key in _timing(call, turn))
        if turn.line and turn.line.expect_silence:
            yield "    # expect: silence       # if it needs no answer: it got none in the call"
    yield ""
    yield "# limits:"
    yield "#   voice_to_voice: 2500ms"
    yield ""


def _timing(call: HeardCall, turn: Turn) -> Iterator[str]:
    """Yield the keys that put a line where it was, counted from the agent's speech and not from the call's start."""
    before = call.turns[turn.number - 1]
    answers = (before.backchannel_of or before).answers
    began_ms = min((reply.first_heard_ms for reply in answers), default=None)
    talked_on_ms = max((reply.last_heard_ms for reply in turn.cut_into), default=0) - turn.voiced_from_ms
    if began_ms is not None and (turn.backchannel_of or talked_on_ms > _ENDING_ANYWAY_MS):
        yield f"interrupt: {_seconds(max(0.0, turn.start_ms - began_ms))}"
        if turn.backchannel_of:
            yield "backchannel: true"
        return
    ended_ms = max(
        (r.last_heard_ms for r in call.replies if r.first_heard_ms < turn.voiced_from_ms), default=0
    )
    # A `wait` counts from the end of the answer, and runs on through an idle prompt.
    for reply, following in pairwise(answers):
        if following.first_heard_ms - reply.last_heard_ms >= BLIND_QUIET_MS:
            ended_ms = min(ended_ms, reply.last_heard_ms)
    if (wait_ms := turn.start_ms - max(ended_ms, before.spoken_ms)) >= _SHORTEST_WAIT_MS:
        yield f"wait: {_seconds(wait_ms)}"


def _seconds(duration_ms: float) -> str:
    return f"{round(duration_ms / 1000, 2):g}s"
