"""Opens a saved run, and checks it: it may have come from anybody."""

import contextlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gate.events import Audio
from gate.model.errors import InputError
from gate.model.records import Ended, Header, Received, Record, Tapped
from gate.model.settings import DAY_MS, Settings
from gate.model.wording import span
from gate.store import timeline
from gate.store.files import AGENT_AUDIO, BACKGROUND, TAP, TIMELINE, line_file, plain_file
from gate.store.labels import settle_stand_ins
from gate.store.search import find_run
from gate.store.wav import Wav
from netem import Profile, ProfileError
from player.codecs import Samples
from player.rules import Rule


@dataclass
class Run:
    """A saved run, opened."""

    dir: Path
    header: Header
    records: list[Record] = field(repr=False)

    @property
    def settings(self) -> Settings:
        """How the call was placed."""
        return self.header.settings

    @cached_property
    def profile(self) -> Profile:
        """The network that the call went through."""
        try:
            return Profile.from_dict(self.settings.link)
        except ProfileError as error:
            raise InputError(f"{self.dir / TIMELINE}, line 1: {error}") from None

    @cached_property
    def received(self) -> list[Received]:
        """The agent's messages, in the order in which they left the shaper."""
        return [record for record in self.records if type(record) is Received]

    @cached_property
    def ended(self) -> Ended:
        """How the call ended. A run with no last record counts as interrupted."""
        if (end := next((r for r in reversed(self.records) if isinstance(r, Ended)), None)) is not None:
            return end
        last_ms = max((r.arrived_ms if isinstance(r, Received) else r.at_ms for r in self.records), default=0)
        return Ended(last_ms, "interrupted", "the run was cut off, as by a kill or a full disk")

    @cached_property
    def audio(self) -> Wav | None:
        """The agent's audio as received, if there was any."""
        return Wav.open(self.file(AGENT_AUDIO))

    @cached_property
    def tap(self) -> Wav | None:
        """What a page played, if a page took part."""
        return Wav.open(self.file(TAP))

    def line_audio(self, number: int) -> tuple[Samples, int]:
        """Read a line's samples, with their rate."""
        return self._whole(line_file(number))

    def background(self) -> tuple[Samples, int] | None:
        """Read the sound that looped behind the caller, if the scenario had one."""
        return None if self.settings.caller_snr_db is None else self._whole(BACKGROUND)

    def _whole(self, name: str) -> tuple[Samples, int]:
        if (wav := Wav.open(self.file(name))) is None:
            raise InputError(f"{self.dir} has no {name}: copy the whole folder")
        with contextlib.closing(wav):
            return wav.read(0, wav.length), wav.rate

    def file(self, name: str) -> Path:
        """A file of this run, which may be missing but must not lead anywhere else."""
        return plain_file(self.dir / name)

    def close(self) -> None:
        """Close the files that were opened."""
        for name in ("audio", "tap"):
            if (audio := self.__dict__.pop(name, None)) is not None:
                audio.close()


def open_run(path: Path | str) -> Run:
    """Open and check a saved run. `path` is its folder, a file in it, or `last`."""
    folder = find_run(path)
    header, records = timeline.read(plain_file(folder / TIMELINE))
    run = Run(folder, header, records)
    try:
        if run.settings.media.played_by != "page":
            Rule.parse(run.settings.player)
    except ValueError as error:
        raise InputError(f"{folder / TIMELINE}, line 1: {error}") from None
    rtp = run.settings.media.rtp
    chunks = [event for message in run.received for event in message.events if type(event) is Audio]
    tapped = [record.audio for record in records if type(record) is Tapped]
    for chunk in (*chunks, *tapped):
        sized = 0 < chunk.duration_ms <= DAY_MS and chunk.offset >= 0
        if not sized or (rtp and (chunk.sequence is None or chunk.media_ms is None)):
            raise InputError(f"{folder / TIMELINE}: an audio event is damaged: {chunk}"[:400])
    _require_audio(run, AGENT_AUDIO, chunks)
    _require_audio(run, TAP, tapped)
    settle_stand_ins(chunks)
    settle_stand_ins(tapped)
    return run


def _require_audio(run: Run, name: str, chunks: list[Audio]) -> None:
    """Refuse a run whose timeline points past the end of its audio: the missing part could hold a fault."""
    if not chunks:
        return
    if not (path := run.file(name)).exists():
        raise InputError(f"{run.dir} has no {name}: copy the whole folder")
    if run.ended.outcome != "complete":
        return  # a killed run may lack its last samples, and is inconclusive anyway
    needed_ms, held_ms = chunks[-1].duration_ms, 0.0
    if wav := Wav.open(path):
        wav.close()
        needed_ms = max(chunk.offset * 1000 / wav.rate + chunk.duration_ms for chunk in chunks)
        held_ms = wav.length * 1000 / wav.rate
    if held_ms < needed_ms - 1:
        raise InputError(
            f"{path} is cut off: it ends after {span(held_ms)}, and the timeline refers to audio beyond that. "
            "Copy the whole file again"
        )
