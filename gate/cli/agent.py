import os

import click


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def agent(arguments: tuple[str, ...]) -> None:
    """Serve the reference agent on 127.0.0.1."""
    from gate.jobs.reference_agent import COMMAND

    if os.name == "nt":
        import subprocess

        raise SystemExit(subprocess.call([*COMMAND, *arguments]))
    os.execv(COMMAND[0], [*COMMAND, *arguments])
