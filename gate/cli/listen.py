import re
import sys

import click


def _number(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"0*[1-9]\d{0,8}(\.[1-9]\d{0,8})?", text):
        raise click.BadParameter("write a number from the closing summary, such as 2, or 2.3 for its third")
    return text


@click.command()
@click.argument("run", type=click.Path())
@click.option(
    "--finding",
    callback=_number,
    metavar="N",
    help="Play just around this finding, as numbered in the closing summary. 2.3 is the third of group 2.",
)
@click.option("--only", type=click.Choice(["agent", "caller"]), help="Play one side alone.")
@click.option(
    "--device",
    default="default",
    show_default=True,
    metavar="NAME",
    help="A name, a part of one or a number from `playgate devices`.",
)
def listen(run: str, finding: str | None, only: str | None, device: str) -> None:
    """Play a saved run, with its transcript and findings in time.

    RUN is a run's folder, or `last`. Ctrl-C stops it.
    """
    from gate.jobs.progress import Progress

    progress = Progress()
    try:
        from gate.jobs.listen import listen_to

        whole = listen_to(run, device, finding, only, progress)
    except KeyboardInterrupt:
        progress.say("stopped")
    else:
        sys.exit(0 if whole else 3)
