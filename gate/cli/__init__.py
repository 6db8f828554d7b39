"""The `playgate` command. Each subcommand is a module that imports nothing heavy until it runs."""

import errno
import os
from importlib import import_module
from typing import Any

import click

from gate.cli.output import guarded_output
from gate.model.errors import InputError
from gate.model.wording import printable

# Each is the module of that name in this package, and the click command of that name in it.
COMMANDS = (
    "run", "init", "replay", "tune", "compare", "capacity", "listen", "devices", "report", "signoff", "check",
    "profile", "proxy", "agent", "schema",
)  # fmt: skip


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        with guarded_output():
            return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"gate.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(printable(str(error))) from None
        except (click.ClickException, click.exceptions.Exit):
            raise
        # Python and click would both exit 1, which here means that the agent failed.
        except (KeyboardInterrupt, click.Abort):
            click.echo("Interrupted.", err=True)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _BadInput(f"the disk is full ({error.strerror}). Free some space") from None
            import traceback

            traceback.print_exc()
            click.echo("This is a bug in playgate, and no verdict on the agent.", err=True)
        raise click.exceptions.Exit(3)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="playgate")
def main() -> None:
    """A release gate for voice agents that can hear.

    Exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive.
    """
    # Our matrices are tiny, and a pool of BLAS threads would only spin beside the call's clock.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
