"""`playgate capacity`: find how many calls at once an agent holds."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gate.cli.common import SEED, complete_player, complete_profile, json_option, out_option
from gate.cli.run import read_shard
from gate.model.errors import InputError

if TYPE_CHECKING:
    from gate.jobs.capacity import Timetable


@click.command()
@click.argument("scenario", type=click.Path(path_type=Path, dir_okay=False))
@click.option(
    "--max",
    "most",
    type=click.IntRange(1, 100_000),
    required=True,
    metavar="N",
    help="The most calls to try at once.",
)
@click.option("--agent", metavar="URL", help="The agent to call.")
@click.option("--protocol", metavar="NAME", help="The agent's protocol.")
@click.option("--profile", metavar="P", shell_complete=complete_profile, help="The network of every call.")
@click.option("--seed", type=SEED, metavar="N", help="Seeds the network.  [default: 0]")
@click.option("--player", metavar="NAME", shell_complete=complete_player, help="The player of every call.")
@click.option("--label", metavar="TEXT", help="A name for these runs, such as the release.")
@click.option("--shard", default="1/1", callback=read_shard, metavar="I/N", help="Be the I-th of N machines.")
@click.option(
    "--start-at", metavar="TIME", help="With --shard: when all begin, as 2026-05-01T14:00Z or Unix seconds."
)
@click.option(
    "--step", default="2min", show_default=True, help="With --shard: the time from one step to the next."
)
@out_option
@json_option
def capacity(
    scenario: Path,
    most: int,
    profile: str | None,
    label: str | None,
    shard: tuple[int, int],
    start_at: str | None,
    step: str,
    out: Path,
    as_json: bool,
    **overrides: Any,
) -> None:
    """Find how many calls at once the agent holds.

    The number of calls doubles until one fails, and is then narrowed down. It exits 1 if a single call on its
    own fails, and 3 if the test machine reached its own limit first.
    """
    from gate.config.overrides import Overrides
    from gate.jobs.batch import plan_calls
    from gate.jobs.capacity import find_capacity, most_calls
    from gate.jobs.progress import Progress
    from gate.live.shutdown import Interrupt
    from gate.model.json_text import to_json
    from gate.model.result import Result
    from gate.model.wire import Unreachable
    from gate.model.wording import counted
    from gate.report.capacity import write_capacity

    timetable = _timetable(shard, start_at, step, most)
    plan, *others = plan_calls(
        [scenario], Overrides(profiles=(profile,) if profile else (), **overrides), label=label
    )
    if others:
        raise InputError(f"{scenario} names several profiles. Choose one with --profile")
    progress, verdicts = Progress(), set()
    again = "" if timetable else ", and one step again if this machine stalls"
    progress.say(
        f"calling {plan.settings.agent}: at most {counted(most_calls(most, timetable), 'call')} in all{again}"
    )

    def on_result(result: Result) -> None:
        verdicts.add(result.verdict)
        if as_json:
            click.echo(result.to_json())

    try:
        with Interrupt() as interrupt:
            found = find_capacity(plan, most, timetable, out, interrupt, progress, on_result)
    except Unreachable as error:
        progress.say(f"INCONCLUSIVE  No call could be placed: {error}.")
        sys.exit(3)
    page = write_capacity(found, plan.settings, out, f"capacity-{shard[0]}" if timetable else "capacity")
    progress.say(found.summary)
    progress.say(f"The plot is in {page}")
    if as_json:
        click.echo(to_json(found))
    sys.exit(3 if found.limited_by == "rig" else 0 if found.holds else 1 if "fail" in verdicts else 3)


def _timetable(shard: tuple[int, int], start_at: str | None, step: str, most: int) -> "Timetable | None":
    from gate.jobs.capacity import Timetable
    from player.rules import parse_duration_ms

    if start_at is None:
        if shard[1] > 1:
            raise InputError("--shard needs --start-at, so that all machines place their calls together")
        return None
    if most < shard[1]:
        raise InputError(f"--max counts the calls of all {shard[1]} machines, so it cannot be {most}")
    try:
        step_s = parse_duration_ms(step) / 1000
    except ValueError as error:
        raise InputError(f"--step: {error}") from None
    try:
        is_number = start_at.replace(".", "", 1).isdecimal()
        start_s = float(start_at) if is_number else datetime.fromisoformat(start_at.strip()).timestamp()
    except ValueError:
        raise InputError(f"--start-at: {start_at!r} is not a time. Write it as 2026-05-01T14:00Z") from None
    return Timetable(*shard, start_s, step_s)
