"""`playgate run`: place calls and judge them."""

import re
import sys
from pathlib import Path
from typing import Any

import click

from gate.cli.common import SEED, complete_player, complete_profile, json_option, out_option


def read_shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    """Read the I/N of `--shard`."""
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write I/N, with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Path(path_type=Path), metavar="[SCENARIO]...")
@click.option("--agent", metavar="URL", help="The agent to call.")
@click.option(
    "--protocol",
    metavar="NAME",
    help="realtime, twilio, pipecat, livekit, sip, or another in docs/protocols.md.",
)
@click.option("--build", metavar="STAMP", help="The build that the agent must show.")
@click.option(
    "--profile",
    "profiles",
    multiple=True,
    metavar="P",
    shell_complete=complete_profile,
    help="A network: a name, a file or a netem string. Repeat it for a call over each.  [default: clean]",
)
@click.option("--seed", type=SEED, metavar="N", help="Seeds the network.  [default: 0]")
@click.option(
    "--player",
    metavar="NAME",
    shell_complete=complete_player,
    help="content, content:PREBUFFER, fixed:LEAD, immediate or jitter.",
)
@click.option("--completion", metavar="LIST", help="What ends a turn.  [default: text,done,heard,quiet]")
@click.option("--device", default="null", show_default=True, metavar="NAME", help="Also play the call aloud.")
@click.option(
    "--takes", type=click.IntRange(1, 10_000), metavar="N", help="Place each call N times.  [default: 1]"
)
@click.option(
    "--retakes",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="Place a call again, up to N times, if this machine spoiled it by stalling.  [default: 0]",
)
@click.option("--label", metavar="TEXT", help="A name for these runs, such as the release.")
@click.option(
    "--parallel",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Place N calls at once. Alone, it places the one call N times.",
)
@click.option(
    "--shard", default="1/1", callback=read_shard, metavar="I/N", help="Place the I-th share of the calls."
)
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="Fail if slower than this run or folder of runs, or worse as `playgate compare` sees it.",
)
@click.option(
    "--tolerance", default="200ms", show_default=True, help="For --baseline: a duration or a share (15%)."
)
@out_option
@click.option(
    "--junit", type=click.Path(path_type=Path, dir_okay=False), help="Write JUnit XML, a case a call."
)
@json_option
def run(
    scenarios: tuple[Path, ...],
    takes: int | None,
    retakes: int,
    label: str | None,
    parallel: int,
    shard: tuple[int, int],
    baseline: Path | None,
    tolerance: str,
    out: Path,
    junit: Path | None,
    as_json: bool,
    **overrides: Any,
) -> None:
    """Place the call and judge it.

    SCENARIO is a YAML file, or a folder of them. With none, the bundled demo calls the reference agent.
    Each option overrides the scenario.
    """
    from gate.config.overrides import Overrides
    from gate.jobs.batch import place_calls, plan_calls
    from gate.jobs.compare import BaselineRuns
    from gate.jobs.progress import Progress
    from gate.live.shutdown import Interrupt
    from gate.model.batch import final_takes
    from gate.model.result import exit_code
    from gate.report.junit import write_junit
    from gate.report.rates import tally_lines

    plans = plan_calls(scenarios, Overrides(**overrides), takes or 1, shard, label)
    if parallel > 1 and takes is None and len(plans) == 1 and shard[1] == 1:
        plans = [plans[0].changed(take=n + 1, seed=plans[0].settings.seed + n) for n in range(parallel)]
    if earlier := BaselineRuns(baseline, tolerance) if baseline else None:
        plans = list(map(earlier.apply, plans))
    progress, results = Progress(), []
    if junit:
        write_junit(junit, [], [plan.settings for plan in plans])
    if not plans:
        progress.say(f"shard {shard[0]}/{shard[1]} has no call to place")
        return
    with Interrupt() as interrupt:
        for result in place_calls(plans, out, interrupt, progress, parallel, retakes):
            results.append(result)
            if as_json:
                click.echo(result.to_json())
            if junit:
                write_junit(junit, final_takes(results), [plan.settings for plan in plans])
    results = final_takes(results)
    if len(plans) > 1:
        for line in tally_lines(results, len(plans)):
            progress.say(line)
    code = exit_code(results)
    if earlier and (comparison := earlier.compare(results)):
        progress.say(f"against the baseline: {comparison.verdict}. {comparison.summary}")
        if comparison.verdict == "fail":
            code = 1
            if junit:
                write_junit(junit, results, [plan.settings for plan in plans], regression=comparison.summary)
    elif earlier:
        progress.say(
            "against the baseline: only median voice-to-voice was checked. The rest needs 3 takes a side"
        )
    sys.exit(3 if code == 0 and len(results) < len(plans) else code)
