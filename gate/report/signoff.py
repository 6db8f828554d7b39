"""A listener's note on a run, and the handover check that asks for one.

Each note is a file of its own, so two listeners never write over each other. A note is a record, not a
signature: it shows that a run has changed since, and cannot show who wrote it.
"""

import hashlib
import os
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import numpy as np
import soundfile

from gate.events import Reference
from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.model.records import FORMAT
from gate.model.result import Builds
from gate.store.files import AGENT_AUDIO, HEARD, TAP, TIMELINE, for_soundfile, line_file, replacing
from gate.store.run import Run

MAX_FIELD_CHARS = 10_000
_MAX_NOTE_BYTES = 1 << 20
# Versions of the resampler and the Opus decoder differ by far less than this share of a block's energy.
_RENDERING_ERROR = 0.01


class Signoff(msgspec.Struct, frozen=True):
    """What a listener heard, and which run it was."""

    format: int
    by: str
    place: str = msgspec.field(name="from")
    network: str
    heard: str
    signed: str  # ISO 8601, UTC
    build: Builds
    recording_sha256: str  # of heard.wav
    evidence_sha256: str  # of the files that the verdict and heard.wav are made from
    rejected: bool = False


@dataclass(frozen=True)
class Standing:
    """A note's file, as it stands against the run today."""

    name: str
    note: Signoff | None  # None if the file cannot be read
    void: str | None  # why it no longer counts


def sign(
    judgement: Judgement, *, by: str, place: str, network: str, heard: str, reject: bool = False
) -> Signoff:
    """Save a listener's note in the run's folder. With `reject`, the note stops the handover."""
    run = judgement.run
    by, place = _field("by", by), _field("from", place)
    network, heard = _field("network", network), _field("heard", heard)
    if not judgement.call.end_ms:
        raise InputError(f"{run.dir} holds no sound, so there is nothing to sign off. Place the call again")
    if not is_own_recording(judgement):
        raise InputError(
            f"{run.dir / HEARD} is missing, or is not the recording of this call. "
            "Rebuild it with `playgate report`, listen, and then sign off"
        )
    now = datetime.now(UTC)
    try:
        note = Signoff(
            FORMAT,
            by,
            place,
            network,
            heard,
            signed=now.isoformat(timespec="seconds"),
            build=judgement.result.build,
            recording_sha256=_recording_hash(run),
            evidence_sha256=_evidence_hash(run),
            rejected=reject,
        )
        with replacing(run.dir / f"signoff-{now:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}.json") as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(note)) + b"\n")
    except OSError as error:
        raise InputError(f"cannot save the note in {run.dir}: {error.strerror}") from None
    return note


def _field(option: str, text: str) -> str:
    if not text.strip():
        raise InputError(f"--{option} is empty. A note needs all of --by, --from, --network and --heard")
    if len(text) > MAX_FIELD_CHARS:
        raise InputError(f"--{option} is over {MAX_FIELD_CHARS:,} characters long. Shorten it")
    return text.strip().encode(errors="replace").decode()


def standings(judgement: Judgement) -> list[Standing]:
    """Return every note on a run, oldest first."""
    run = judgement.run
    if not (names := sorted(path.name for path in run.dir.glob("signoff-*.json"))):
        return []
    recording, evidence = _recording_hash(run), _evidence_hash(run)

    def void(note: Signoff | None) -> str | None:
        if note is None:
            return "its file is damaged"
        if note.rejected and note.evidence_sha256 == evidence:
            return None  # it is the same call, so rendering its sound again must not silence an objection
        if note.build != judgement.result.build:
            return "it was made for another build"
        if note.recording_sha256 != recording:
            return "it was made for another recording"
        if note.evidence_sha256 != evidence:
            return "the run's timeline or audio has changed since"
        return None

    notes = {name: _read(run, name) for name in names}
    return [Standing(name, note, void(note)) for name, note in notes.items()]


def rejections(notes: list[Standing]) -> list[Signoff]:
    """Return the notes that reject the run and are not void."""
    return [s.note for s in notes if s.note and s.note.rejected and not s.void]


def _read(run: Run, name: str) -> Signoff | None:
    try:
        with run.file(name).open("rb") as file:
            return msgspec.json.decode(file.read(_MAX_NOTE_BYTES).removeprefix(b"\xef\xbb\xbf"), type=Signoff)
    except (InputError, OSError, ValueError, RecursionError):
        return None


def _recording_hash(run: Run) -> str:
    try:
        with run.file(HEARD).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (InputError, FileNotFoundError):
        return ""


def _evidence_hash(run: Run) -> str:
    digest = hashlib.sha256()
    with run.file(TIMELINE).open("rb") as file:
        for line in file:
            digest.update(line.rstrip() + b"\n")  # a checkout on Windows changes line ends
    for name in (AGENT_AUDIO, TAP, *map(line_file, range(1, len(run.settings.lines) + 1))):
        if (path := run.file(name)).exists():
            with path.open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def is_own_recording(judgement: Judgement) -> bool:
    """Tell whether heard.wav is what the evidence sounds like, even if another machine rendered it."""
    try:
        with soundfile.SoundFile(for_soundfile(judgement.run.file(HEARD))) as file:
            if (file.format, file.channels, file.samplerate) != ("WAV", 2, judgement.source.rate):
                return False
            for block in judgement.source.blocks():
                ours, theirs = block.astype(np.float64), file.read(len(block), "int16")
                if theirs.shape != ours.shape:
                    return False
                if np.square(ours - theirs).sum() > _RENDERING_ERROR * np.square(ours).sum() + ours.size:
                    return False
            return not len(file.read(1))
    except (InputError, soundfile.SoundFileError):
        return False


def not_live(judgement: Judgement) -> str | None:
    """Say why this run is no evidence about a release, whatever its verdict."""
    settings = judgement.run.settings
    if settings.replay_of is not None:
        return "it is a replay, not a live call"
    if settings.media.played_by == "unknown":
        return "it is a recording, not a live call"
    if judgement.call.recorded:
        return "it is a packet capture, not a live call"
    return "it called the reference agent" if _called_reference(judgement) else None


def _called_reference(judgement: Judgement) -> bool:
    """Dialled by its URL, it says so in its handshake."""
    events = (event for record in judgement.run.received for event in record.events)
    return judgement.run.settings.reference or any(isinstance(event, Reference) for event in events)


def handover_obstacles(judgement: Judgement, notes: list[Standing]) -> list[str]:
    """List what stops the handover: nothing, for a passing live run that is signed off and not rejected."""
    obstacles = [f"{note.by} rejected it ({note.heard[:200]})" for note in rejections(notes)]
    if not judgement.result.passed:
        obstacles.append(f"its verdict is {judgement.result.verdict}")
    if reason := not_live(judgement):
        obstacles.append(reason)
    if not notes:
        obstacles.append("nobody has signed it off (`playgate signoff`)")
    elif all(standing.void for standing in notes):
        obstacles.append(f"its note is void, since {notes[-1].void}")
    return obstacles
