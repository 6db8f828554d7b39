"""The files that are made from a run's evidence: the recording, the result and the report."""

from collections.abc import Iterator

import msgspec
import numpy as np
import soundfile

from gate.call.tracks import CallerTrack
from gate.judge.verdict import Judgement
from gate.store.folder import HEARD, REPORT, RESULT, replacing
from player.codecs import Samples

_BLOCK_MS = 5000.0


def heard_rate(judgement: Judgement) -> int:
    return judgement.heard_rate


def heard_blocks(judgement: Judgement) -> Iterator[Samples]:
    """The call in two columns: the agent as heard, gaps included, and the caller. Sample 0 is time 0."""
    run, call, rate = judgement.run, judgement.call, heard_rate(judgement)
    agent = judgement.loudspeaker()
    caller = CallerTrack(call, run.line_audio, rate)
    until_ms = 0.0
    while until_ms < call.end_ms:
        until_ms = min(until_ms + _BLOCK_MS, call.end_ms)
        yield np.column_stack((agent.pull(until_ms), caller.pull(until_ms)))


def write_recording(judgement: Judgement) -> None:
    with replacing(judgement.run.dir / HEARD) as draft:
        try:
            with soundfile.SoundFile(draft, "x", heard_rate(judgement), 2, "PCM_16") as file:
                for block in heard_blocks(judgement):
                    file.write(block)
        except (soundfile.SoundFileError, AssertionError):  # its way of saying that a write came up short
            raise OSError(None, f"{HEARD} could not be written") from None


def write_result(judgement: Judgement) -> None:
    with replacing(judgement.run.dir / RESULT) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(judgement.result)) + b"\n")


def write_report(judgement: Judgement) -> None:
    from gate.report import write_page

    with replacing(judgement.run.dir / REPORT) as draft:
        write_page(judgement, draft)


def write_outputs(judgement: Judgement) -> str | None:
    """Returns what went wrong, if any of them could not be written. The evidence is whole either way."""
    try:
        write_result(judgement)
        write_recording(judgement)
        write_report(judgement)
    except OSError as error:
        return (
            f"could not write into {judgement.run.dir}: {error.strerror}. "
            "Once there is room and leave to write, `playgate report` on that folder makes the rest"
        )
    return None
