"""The files that are made from a run's evidence: the recording, the result and the report."""

import soundfile

from gate.judge.verdict import Judgement
from gate.model.json_text import to_json
from gate.report.index_link import link_to_index, linked_index
from gate.store.files import HEARD, REPORT, RESULT, for_soundfile, replacing


def write_recording(judgement: Judgement) -> None:
    """Write heard.wav."""
    with replacing(judgement.run.dir / HEARD) as draft:
        try:
            with soundfile.SoundFile(for_soundfile(draft), "x", judgement.source.rate, 2, "PCM_16") as file:
                for block in judgement.source.blocks():
                    file.write(block)
        except (soundfile.SoundFileError, AssertionError):  # its way of saying that a write came up short
            raise OSError(None, f"{HEARD} could not be written") from None


def write_result(judgement: Judgement) -> None:
    """Write result.json."""
    with replacing(judgement.run.dir / RESULT) as draft:
        draft.write_bytes(to_json(judgement.result, indent=2).encode() + b"\n")


def write_report(judgement: Judgement) -> None:
    """Write report.html, which keeps its link to an index."""
    from gate.report import write_page

    index = linked_index(judgement.run.dir / REPORT)
    with replacing(judgement.run.dir / REPORT) as draft:
        write_page(judgement, draft)
        if index:
            link_to_index(draft, index)


def write_outputs(judgement: Judgement) -> str | None:
    """Write all three files, and return what went wrong if one could not be. The evidence is whole either way."""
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
