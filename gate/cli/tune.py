import sys

import click

from gate.cli.common import SEED, complete_profile, fail_rate_option, jobs_option, json_option

# About how many times a search replays each seed.
_TRIES = 5


@click.command()
@click.argument("run")
@click.option(
    "--profile",
    "specs",
    multiple=True,
    metavar="P",
    shell_complete=complete_profile,
    help="The network to hold on; repeatable.  [default: the run's]",
)
@click.option(
    "--seeds", type=click.IntRange(1, 10**9), default=200, show_default=True, metavar="N", help="How many."
)
@click.option("--seed", type=SEED, default=0, show_default=True, metavar="N", help="The first seed.")
@fail_rate_option("The share of seeds that may fail.", default=0.01)
@jobs_option
@json_option
def tune(
    run: str,
    specs: tuple[str, ...],
    seeds: int,
    seed: int,
    max_fail_rate: float,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Find the smallest prebuffer that holds on a profile, and its cost in latency.

    RUN is a run's folder, or `last`. Exits 1 if no buffer can hold the call.
    """
    from gate.cli.sweeping import exit_if_inconclusive
    from gate.jobs import tune as tuning
    from gate.jobs.progress import Progress
    from gate.jobs.replay import open_replayable, read_profiles
    from gate.jobs.sweep import Sweeper
    from gate.model.json_text import to_json
    from gate.model.wording import printable

    judgement, progress, held = open_replayable(run), Progress(), True
    profiles = read_profiles(judgement, specs)
    with Sweeper(judgement, len(profiles) * seeds * _TRIES, jobs) as sweeper:
        exit_if_inconclusive(judgement)
        for profile in profiles:
            found = tuning.tune(
                judgement, profile, range(seed, seed + seeds), max_fail_rate, sweeper,
                lambda player: progress.status(f"trying {player}"),
            )  # fmt: skip
            progress.status("")
            held = held and found.prebuffer_ms is not None
            click.echo(to_json(found) if as_json else printable(found.summary))
    sys.exit(int(not held))
