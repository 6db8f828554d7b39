"""Saves a replay as a run of its own, complete in itself."""

import contextlib
import shlex
import shutil
from pathlib import Path

from gate.config.plan import check_player
from gate.jobs.place import narrow_link_warnings
from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.model.records import Note, Record
from gate.store.files import AGENT_AUDIO
from gate.store.run import open_run
from gate.store.timeline import header_for
from gate.store.transcripts import WORDS
from gate.store.writer import RunWriter
from netem import Profile, ProfileError, load_profile


def open_replayable(run: Path | str) -> Judgement:
    """Open a run, and refuse one that cannot be replayed."""
    judgement = Judgement(open_run(run))
    if not judgement.replayable:
        what = "a browser's call" if judgement.run.settings.page else "a recording"
        raise InputError(
            f"{judgement.run.dir} is {what}, which cannot be replayed. Give the run of a direct call"
        )
    return judgement


def read_profiles(judgement: Judgement, specs: tuple[str, ...]) -> list[Profile]:
    """With none given, the run's own."""
    try:
        return [load_profile(spec) for spec in specs] or [judgement.run.profile]
    except ProfileError as error:
        raise InputError(f"--profile: {error}") from None


def read_players(judgement: Judgement, names: tuple[str, ...]) -> list[str]:
    """Check the players that were named. With none, return the run's own."""
    settings = judgement.run.settings
    try:
        for name in names:
            check_player(name, rtp=settings.media.rtp)
    except ValueError as error:
        raise InputError(f"--player: {error}") from None
    return [name.strip().lower() for name in names] or [settings.player]


def replay_command(folder: Path, profile_spec: str | None, player: str, seed: int) -> str:
    """Write the command that makes this replay."""
    profile = ["--profile", profile_spec] if profile_spec else []
    return shlex.join(["playgate", "replay", str(folder), *profile, "--player", player, "--seed", str(seed)])


def save_replay(
    judgement: Judgement, profile: Profile, player: str, seed: int, out: Path, command: str
) -> Path:
    """Replay a call into a new run, and return its folder."""
    run = judgement.run
    settings = judgement.direct.settings_with(profile=profile, player=player, seed=seed)
    records: list[Record] = []
    if settings == run.settings:
        records = run.records  # the gate's own stalls included, so that the verdict is the same too
    else:
        judgement.direct.replay(settings, profile, records)
        records[:0] = [Note(0.0, warning) for warning in narrow_link_warnings(settings, profile)]
    settings.replay_of = run.dir.resolve().name
    lines = [run.line_audio(number) for number in range(1, len(settings.lines) + 1)]
    with contextlib.closing(RunWriter(out, header_for(settings, command), lines)) as writer:
        if background := run.background():
            writer.add_background(*background)
        try:
            if run.audio:
                shutil.copyfile(run.file(AGENT_AUDIO), writer.dir / AGENT_AUDIO)
            if run.file(WORDS).exists():
                shutil.copyfile(run.file(WORDS), writer.dir / WORDS)
        except OSError as error:
            writer.error = error
        for record in records:
            writer.write(record)
    if writer.error:
        raise InputError(f"cannot save the replay in {out}: {writer.error.strerror}. Choose another --out")
    return writer.dir
