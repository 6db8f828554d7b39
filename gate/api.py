"""The gate as functions, for a test suite or a script."""

import contextlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from gate.config.overrides import Overrides
from gate.importers.audio import open_recording, save_recording
from gate.jobs.batch import place_calls, plan_calls
from gate.jobs.place import conclude
from gate.jobs.progress import Progress
from gate.jobs.replay import open_replayable, read_players, read_profiles, replay_command, save_replay
from gate.judge.verdict import Judgement
from gate.live.shutdown import Interrupt
from gate.model.errors import InputError
from gate.model.result import Result
from gate.store import folder

StrPath = str | PathLike[str]


def run(
    scenario: StrPath | None = None,
    *,
    agent: str | None = None,
    protocol: str | None = None,
    build: str | None = None,
    profile: str | None = None,
    seed: int | None = None,
    player: str | None = None,
    completion: str | Sequence[str] | None = None,
    out: StrPath = folder.DEFAULT_OUT,
) -> Result:
    """Place one call and judge it, as `playgate run` does. It blocks until the call is over.

    Raises InputError, before any call is placed, for whatever the command would exit 2 for.
    """
    conditions = completion if completion is None or isinstance(completion, str) else ",".join(completion)
    overrides = Overrides(agent, protocol, (profile,) if profile else (), seed, player, conditions, build)
    plans = plan_calls([] if scenario is None else [Path(scenario)], overrides)
    if len(plans) > 1:
        raise InputError(f"{scenario} holds {len(plans)} calls. Give one scenario file, and one `profile`")
    with Interrupt(passed_on=True) as interrupt:
        results = list(place_calls(plans, Path(out), interrupt, Progress(quiet=True)))
    if not results:
        raise KeyboardInterrupt
    return results[0]


def replay(
    run: StrPath,
    *,
    profile: str | None = None,
    player: str | None = None,
    seed: int | None = None,
    out: StrPath = folder.DEFAULT_OUT,
) -> Result:
    """Judge a saved call again under other settings, and save that as a run, as `playgate replay` does."""
    judgement = open_replayable(Path(run))
    with contextlib.closing(judgement.run):
        (link,) = read_profiles(judgement, (profile,) if profile else ())
        (name,) = read_players(judgement, (player,) if player else ())
        seed = judgement.run.settings.seed if seed is None else seed
        command = replay_command(judgement.run.dir, profile, name, seed)
        return conclude(save_replay(judgement, link, name, seed, Path(out), command), Progress(quiet=True))


def check(audio: StrPath, *, channel: int | None = None, out: StrPath = folder.DEFAULT_OUT) -> Result:
    """Look for audible faults in a recording, as `playgate check` does."""
    return conclude(
        save_recording(open_recording(Path(audio), channel), channel, Path(out)), Progress(quiet=True)
    )


def load(run: StrPath) -> Result:
    """The result of a saved run, judged from its timeline. It writes nothing."""
    with contextlib.closing(folder.open_run(Path(run))) as opened:
        return Judgement(opened).result
