"""The options that say whose each side of a recording is. `check` and `init --from` share them."""

from pathlib import Path

import click
from click.decorators import FC

_CHANNEL = click.IntRange(0)
_OPTIONS = (
    click.option("--agent-channel", type=_CHANNEL, metavar="N", help="The agent's channel or track, from 0."),
    click.option(
        "--caller-channel",
        type=_CHANNEL,
        metavar="N",
        help="The caller's channel, if there are more than two.",
    ),
    click.option(
        "--caller",
        type=click.Path(path_type=Path, dir_okay=False),
        help="The caller's side, if it is a file of its own that starts at the same moment.",
    ),
)


def side_options(command: FC) -> FC:
    """Add --agent-channel, --caller-channel and --caller to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
