"""What the commands share."""

from collections.abc import Callable
from pathlib import Path

import click
from click.decorators import FC

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object a line, and nothing else."
)
out_option = click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="recordings",
    show_default=True,
    metavar="DIR",
    help="Where runs are saved, each in a folder of its own.",
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Processes to use.  [default: one a core]"
)
SEED = click.IntRange(-(10**18), 10**18)


def complete_profile(ctx: click.Context, param: click.Parameter, begun: str) -> list[str]:
    """Offer the shell the names of profiles."""
    from netem import profile_names

    before, plus, last = begun.rpartition("+")
    return [before + plus + name for name in profile_names() if name.startswith(last)]


def complete_player(ctx: click.Context, param: click.Parameter, begun: str) -> list[str]:
    """Offer the shell the names of players."""
    return [name for name in ("content", "fixed:300ms", "immediate", "jitter") if name.startswith(begun)]


def _share(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        share = -1.0
    if not 0 <= share <= 1:
        raise click.BadParameter("write a share from 0 to 1, or a percentage, such as 0.05 or 5%")
    return share


def fail_rate_option(help: str, default: float = 0) -> Callable[[FC], FC]:
    """Make the --max-fail-rate option of a command."""
    return click.option(
        "--max-fail-rate",
        default=str(default),
        show_default=True,
        callback=_share,
        metavar="SHARE",
        help=help,
    )
