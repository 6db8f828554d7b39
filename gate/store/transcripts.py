"""What Whisper heard in each reply. It is saved beside the timeline, so opening a run needs no model."""

import msgspec

from gate.model.errors import InputError
from gate.store.files import replacing
from gate.store.run import Run

WORDS = "words.json"


def read_transcripts(run: Run) -> dict[str, str]:
    """Return the words of each reply by its name, or none if the run has none."""
    path = run.file(WORDS)
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str]) if path.exists() else {}
    except (msgspec.DecodeError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"{path} is not as playgate wrote it ({error}): restore the original file") from None


def save_transcripts(run: Run, transcripts: dict[str, str]) -> None:
    """Save them whole or not at all."""
    with replacing(run.file(WORDS)) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(transcripts)))
