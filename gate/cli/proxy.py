"""`playgate proxy`: the shaper in front of any TCP client."""

import re
from contextlib import suppress

import click

from gate.model.errors import InputError


def _address(option: str, text: str, lowest_port: int) -> tuple[str, int]:
    match = re.fullmatch(r"(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?(\d{1,5})", text.strip(), re.ASCII)
    host = (match[1] or match[2] or "127.0.0.1") if match else ""
    labels_fit = all(0 < len(label) < 64 for label in host.removesuffix(".").split("."))
    if not match or not labels_fit or not lowest_port <= int(match[3]) <= 65535:
        # The text is not repeated: a URL given by mistake may hold a key.
        raise InputError(
            f"{option} needs HOST:PORT or a port, such as 127.0.0.1:8080, with no scheme or path."
        )
    return host, int(match[3])


def _text(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@click.command()
@click.option(
    "--listen",
    required=True,
    metavar="[HOST:]PORT",
    help="Where clients connect. HOST is 127.0.0.1 by default.",
)
@click.option("--to", required=True, metavar="HOST:PORT", help="The real server.")
@click.option("--profile", "spec", default="clean", metavar="P", help="A name, a file or a netem string.")
@click.option("--seed", type=int, default=0, show_default=True, help="Picks one network of the profile.")
def proxy(listen: str, to: str, spec: str, seed: int) -> None:
    """Put a network profile between any TCP client and its server.

    Point the real app at the proxy to hear what a caller on that network hears. Ctrl-C stops it.
    """
    import asyncio
    from ipaddress import ip_address

    from netem import ProfileError, load_profile
    from netem.proxy import reason, serve

    near, far = _address("--listen", listen, 0), _address("--to", to, 1)
    this_machine = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
    if near == far or (near[1] == far[1] and {near[0], far[0]} <= this_machine):
        raise InputError("--to is the proxy's own address. Listen on another port.")
    try:
        profile = load_profile(spec)
    except ProfileError as error:
        raise InputError(str(error)) from None

    def log(line: str) -> None:
        click.echo(line, err=True)

    async def run() -> None:
        async with serve(near, far, profile, seed, log) as bound:
            log(f"Listening on {_text(*bound)}, for {_text(*far)} over {profile.name} (seed {seed}).")
            if not ip_address(bound[0]).is_loopback:
                log("Warning: anybody who can reach that address can reach the server through it.")
            await asyncio.Event().wait()

    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(run())
    except OSError as error:
        raise InputError(
            f"cannot listen on {_text(*near)}: {reason(error)}. Give --listen another address."
        ) from None
