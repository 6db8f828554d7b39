"""The gate as functions, for a test suite or a script."""

import contextlib
import operator
import os
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gate.config.limits import given_limits
from gate.config.overrides import Overrides
from gate.importers.options import CheckOptions
from gate.jobs.batch import place_calls, plan_calls
from gate.jobs.check import Given, save_runs
from gate.jobs.place import conclude
from gate.jobs.progress import Progress
from gate.jobs.replay import open_replayable, read_players, read_profiles, replay_command, save_replay
from gate.judge.verdict import Judgement
from gate.live.shutdown import Interrupt
from gate.model.errors import InputError
from gate.model.result import Result
from gate.store.files import DEFAULT_OUT
from gate.store.run import open_run

StrPath = str | PathLike[str]


def run(
    scenario: StrPath | None = None,
    *,
    agent: str | None = None,
    protocol: str | None = None,
    build: str | None = None,
    profile: StrPath | None = None,
    seed: int | None = None,
    player: str | None = None,
    completion: str | Sequence[str] | None = None,
    out: StrPath = DEFAULT_OUT,
    label: str | None = None,
    retakes: int = 0,
) -> Result:
    """Place one call and judge it, as `playgate run` does. It blocks until the call is over.

    Raises InputError, before any call is placed, for whatever the command would exit 2 for.
    """
    if isinstance(completion, Iterable) and not isinstance(completion, str):
        completion = ",".join(map(str, completion))
    overrides = Overrides(
        agent=_text("agent", agent),
        protocol=_text("protocol", protocol),
        profiles=_given("profile", profile),
        seed=_whole("seed", seed),
        player=_text("player", player),
        completion=_text("completion", completion),
        build=_text("build", build),
    )
    out = _path("out", out)
    if (retakes := _whole("retakes", retakes) or 0) < 0:
        raise InputError("`retakes` must be 0 or more")
    plans = plan_calls(
        [] if scenario is None else [_path("scenario", scenario)], overrides, label=_text("label", label)
    )
    if len(plans) > 1:
        raise InputError(f"{scenario} holds {len(plans)} calls. Give one scenario file, and one `profile`")
    with Interrupt(passed_on=True) as interrupt:
        results = list(place_calls(plans, out, interrupt, Progress(quiet=True), retakes=retakes))
    if not results:
        raise KeyboardInterrupt
    return results[-1]


def replay(
    run: StrPath,
    *,
    profile: StrPath | None = None,
    player: str | None = None,
    seed: int | None = None,
    out: StrPath = DEFAULT_OUT,
) -> Result:
    """Judge a saved call again under other settings, and save that as a run, as `playgate replay` does."""
    judgement = open_replayable(_path("run", run))
    with contextlib.closing(judgement.run):
        (link,) = read_profiles(judgement, _given("profile", profile))
        (name,) = read_players(judgement, _given("player", player))
        if (seed := _whole("seed", seed)) is None:
            seed = judgement.run.settings.seed
        command = replay_command(judgement.run.dir, _text("profile", profile), name, seed)
        saved = save_replay(judgement, link, name, seed, _path("out", out), command)
        return conclude(saved, Progress(quiet=True))


def check(
    audio: StrPath,
    *,
    channel: int | None = None,
    agent_channel: int | None = None,
    caller: StrPath | None = None,
    scenario: StrPath | None = None,
    out: StrPath = DEFAULT_OUT,
) -> Result:
    """Judge one recorded call, as `playgate check` does. `scenario` gives the limits."""
    path, limits_from = _path("audio", audio), None if scenario is None else _path("scenario", scenario)
    options = CheckOptions(
        channel=_whole("channel", channel),
        agent_channel=_whole("agent_channel", agent_channel),
        caller=None if caller is None else _path("caller", caller),
        limits=given_limits(limits_from, ()),
        limit_arguments=("--scenario", str(limits_from)) if limits_from else (),
    )
    run, *more = save_runs(Given(path, str(path)), options, _path("out", out))
    if more:
        raise InputError(f"{path} holds {len(more) + 1} calls. Judge them with `playgate check`")
    return conclude(run, Progress(quiet=True))


def load(run: StrPath) -> Result:
    """Return the result of a saved run, judged from its timeline. It writes nothing."""
    with contextlib.closing(open_run(_path("run", run))) as opened:
        return Judgement(opened).result


def _text(name: str, value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, PathLike):
        return os.fsdecode(value)
    raise InputError(f"`{name}` must be one string or path, not {type(value).__name__}")


def _given(name: str, value: object) -> tuple[str, ...]:
    return (text,) if (text := _text(name, value)) else ()


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | PathLike) or "\0" in os.fsdecode(value):
        raise InputError(f"`{name}` must be a path, not {value!r:.80}")
    return Path(os.fsdecode(value))


def _whole(name: str, value: Any) -> int | None:
    """Take a whole number of any type, or its digits, as they come from the environment."""
    if value is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if abs(number := int(value) if isinstance(value, str) else operator.index(value)) <= 10**18:
            return int(number)
    raise InputError(f"`{name}` must be a whole number of at most 18 digits, not {value!r:.80}")
