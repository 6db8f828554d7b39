"""What the user said about a recording: which channel is whose, and the limits."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from gate.model.errors import InputError
from gate.model.settings import Limits
from gate.model.wording import printable


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """The options of `playgate check` that decide a result. Channels count from 0."""

    channel: int | None = None
    """The one channel to check, with no turns."""
    agent_channel: int | None = None
    caller_channel: int | None = None
    caller: Path | None = None
    """A file of its own that holds the caller's side."""
    limits: Limits = field(default_factory=Limits)
    limit_arguments: tuple[str, ...] = ()
    """How the limits were given, for the command that repeats the check."""

    def __post_init__(self) -> None:
        if self.channel is not None and (self.agent_channel, self.caller_channel, self.caller) != (None,) * 3:
            raise InputError(
                "--channel checks one channel alone. To judge the turns, use --agent-channel instead"
            )
        if self.caller_channel is not None and self.caller is None:
            if self.agent_channel is None:
                raise InputError("--caller-channel needs --agent-channel too")
            if self.agent_channel == self.caller_channel:
                raise InputError("--agent-channel and --caller-channel must differ")

    def command(self, path: Path) -> str:
        """Return the command that checks one file with these options."""
        given = {
            "--channel": self.channel,
            "--agent-channel": self.agent_channel,
            "--caller-channel": self.caller_channel,
            "--caller": self.caller,
        }
        words = [
            word for option, value in given.items() if value is not None for word in (option, str(value))
        ]
        name = f"./{path}" if str(path).startswith("-") else str(path)
        return printable(shlex.join(["playgate", "check", name, *words, *self.limit_arguments]))
