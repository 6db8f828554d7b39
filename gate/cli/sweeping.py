"""What `replay --seeds` and `tune` show."""

import sys
from collections.abc import Callable, Sequence
from itertools import product

import click

from gate.cli.tables import print_table
from gate.jobs.progress import Progress
from gate.jobs.replay import replay_command
from gate.jobs.sweep import Row, Sweeper
from gate.judge.verdict import Judgement
from gate.model.json_text import to_json
from gate.model.wording import span
from netem import Profile

_HEADING = (
    "profile",
    "player",
    "failed",
    "fail rate (95%)",
    "underruns",
    "p95 v2v",
    "worst seed",
    "fails on",
)


def exit_if_inconclusive(judgement: Judgement) -> None:
    """A call that was never judged can give no rates."""
    if judgement.is_inconclusive:
        Progress().say(
            f"INCONCLUSIVE  {judgement.result.summary} Such a run gives no rates: place the call again."
        )
        sys.exit(3)


def counter(progress: Progress, label: str, total: int) -> Callable[[int], None]:
    """A status line on a terminal; elsewhere a plain line for each thousand seeds."""

    def show(done: int) -> None:
        text = f"{label}: {done} of {total} seeds"
        if progress.live:
            progress.status(text)
        elif done % 1000 == 0 or done == total:
            progress.say(text)

    return show


def sweep(
    judgement: Judgement,
    profiles: Sequence[tuple[str | None, Profile]],
    players: list[str],
    seeds: range,
    jobs: int | None,
    as_json: bool,
) -> list[Row]:
    """Replay a call over many seeds for each profile and player, and print the table."""
    progress, rows, hints = Progress(), [], []
    with Sweeper(judgement, len(profiles) * len(players) * len(seeds), jobs) as sweeper:
        exit_if_inconclusive(judgement)
        for (spec, profile), player in product(profiles, players):
            sweeper.on_progress = counter(progress, f"{profile.name}, {player}", len(seeds))
            rows.append(row := Row.of(profile.name, player, sweeper.sweep(profile, player, seeds)))
            progress.status("")
            if as_json:
                click.echo(to_json(row))
            if row.failed:
                hints.append((row.fail_rate, replay_command(judgement.run.dir, spec, player, row.worst_seed)))
    if not as_json:
        print_table(_HEADING, map(_cells, rows))
    if hints:
        progress.say(f"To hear the worst: {max(hints, key=lambda hint: hint[0])[1]}")
    return rows


def _cells(row: Row) -> list[str]:
    low, high = row.fail_rate_interval
    return [
        row.profile,
        row.player,
        f"{row.failed}/{row.seeds}",
        f"{row.fail_rate:.1%} ({low:.1%}-{high:.1%})",
        f"{row.mean_underruns:.2f}",
        "-" if row.voice_to_voice_p95_ms is None else span(row.voice_to_voice_p95_ms),
        str(row.worst_seed) if row.failed else "-",
        ", ".join(row.failing_kinds),
    ]
