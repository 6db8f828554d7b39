"""The command that serves the reference agent."""

import argparse
import asyncio
import gc
import importlib
import json
import logging
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from pipeline import faults, options
from pipeline.build import source_stamp
from pipeline.line import checked_options
from pipeline.options import OptionError
from pipeline.room import Room

PROGRAM = "playgate agent"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: {' '.join(message.split())}\n")


def _parser() -> _Parser:
    tables = {
        "keys (most can also be given to one connection, in its query string)": options.ABOUT,
        "faults (they spoil the reply to fault_line, unless they say otherwise)": faults.ABOUT,
    }
    parser = _Parser(
        prog=PROGRAM,
        description="Serve the reference voice agent on 127.0.0.1, at /realtime, /twilio and /pcm.",
        epilog="\n\n".join(
            "\n".join([f"{title}:", *(f"  {key:18} {about}" for key, about in table.items())])
            for title, table in tables.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="0, the default, picks a free one")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="set a key; repeatable"
    )
    parser.add_argument(
        "--options", default="{}", metavar="JSON", help="keys as one object; --set overrides it"
    )
    parser.add_argument("--exit-with-stdin", action="store_true", help="stop when standard input closes")
    return parser


def _given_options(as_json: str, settings: list[str]) -> dict[str, object]:
    try:
        given = json.loads(as_json)
    except ValueError as error:
        raise OptionError(f"--options is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise OptionError("--options must be a JSON object")
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise OptionError(f"--set needs KEY=VALUE, not {setting!r}")
        given[key] = value
    return {"build": source_stamp(), **given}


def _exit_with_stdin() -> None:
    with suppress(OSError):
        while os.read(0, 4096):
            pass
    os._exit(0)  # whoever started us is gone, perhaps while a model was still loading


def _import_aiohttp() -> None:
    """Its client reads every root certificate twice on import: a quarter of our start-up, for nothing."""
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    importlib.import_module("aiohttp")
    del os.environ["SSL_CERT_FILE"]
    if before is not None:
        os.environ["SSL_CERT_FILE"] = before


def main() -> None:
    """Read the options, and serve the agent."""
    gc.disable()  # until the server is up: nothing that is loaded before then is garbage
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.exit_with_stdin:
        threading.Thread(target=_exit_with_stdin, daemon=True).start()
    logging.basicConfig(format=f"{PROGRAM}: %(message)s", stream=sys.stderr)
    try:
        given = _given_options(arguments.options, arguments.set)
        checked = checked_options(given)
        Room(checked)  # loads the models, so that a missing one is reported now and not in a call
    except OptionError as error:
        parser.error(str(error))
    try:
        listener = socket.create_server(("127.0.0.1", arguments.port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "no such port"
        parser.error(f"cannot listen on port {arguments.port}: {reason}")
    _import_aiohttp()
    from pipeline.server import Server

    with suppress(KeyboardInterrupt):
        asyncio.run(Server(given).serve(listener))


if __name__ == "__main__":
    main()
