import sys

import click


@click.command()
@click.argument("run", type=click.Path())
@click.option(
    "--finding",
    type=click.IntRange(1),
    metavar="N",
    help="Play just around this finding, as numbered in the closing summary.",
)
@click.option("--only", type=click.Choice(["agent", "caller"]), help="Play one side alone.")
@click.option(
    "--device",
    default="default",
    show_default=True,
    metavar="NAME",
    help="A name, a part of one or a number from `playgate devices`.",
)
def listen(run: str, finding: int | None, only: str | None, device: str) -> None:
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
