import sys
from pathlib import Path

import click

from gate.cli.common import (
    SEED,
    complete_player,
    complete_profile,
    fail_rate_option,
    jobs_option,
    json_option,
    out_option,
)


@click.command()
@click.argument("run")
@click.option(
    "--profile",
    "specs",
    multiple=True,
    metavar="P",
    shell_complete=complete_profile,
    help="A network to replay over; repeatable.  [default: the run's]",
)
@click.option(
    "--player",
    "names",
    multiple=True,
    metavar="NAME",
    shell_complete=complete_player,
    help="A player to replay with; repeatable.  [default: the run's]",
)
@click.option("--seed", type=SEED, metavar="N", help="The seed, or a sweep's first.  [default: the run's; 0]")
@click.option("--seeds", type=click.IntRange(1, 10**9), metavar="N", help="Sweep N seeds, and save no run.")
@fail_rate_option("With --seeds: exit 1 above this share of failed seeds.")
@jobs_option
@out_option
@json_option
def replay(
    run: str,
    specs: tuple[str, ...],
    names: tuple[str, ...],
    seed: int | None,
    seeds: int | None,
    max_fail_rate: float,
    jobs: int | None,
    out: Path,
    as_json: bool,
) -> None:
    """Judge a saved call again, offline, under other profiles, players and seeds.

    RUN is a run's folder, or `last`.
    """
    from itertools import product

    from gate.cli.sweeping import sweep
    from gate.jobs.place import conclude
    from gate.jobs.progress import Progress
    from gate.jobs.replay import open_replayable, read_players, read_profiles, replay_command, save_replay
    from gate.model.result import exit_code

    judgement = open_replayable(run)
    profiles = list(zip(specs or [None], read_profiles(judgement, specs), strict=True))
    players = read_players(judgement, names)
    if seeds is not None:
        rows = sweep(judgement, profiles, players, range(seed or 0, (seed or 0) + seeds), jobs, as_json)
        sys.exit(int(any(row.fail_rate > max_fail_rate for row in rows)))
    seed = judgement.run.settings.seed if seed is None else seed
    results = []
    for (spec, profile), player in product(profiles, players):
        command = replay_command(judgement.run.dir, spec, player, seed)
        results.append(conclude(save_replay(judgement, profile, player, seed, out, command), Progress()))
        if as_json:
            click.echo(results[-1].to_json())
    sys.exit(exit_code(results))
