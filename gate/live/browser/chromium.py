"""Starts Chromium with the probe in every frame and every WebSocket sent to the relay."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from gate.model.wire import Unreachable

if TYPE_CHECKING:
    from playwright.async_api import Page

# No name under .invalid resolves. The relay answers for this one itself.
PROBE_HOST = "playgate.invalid"
_PROBE = Path(__file__).parent / "probe"
_PROBE_FILES = ("link", "contexts", "sounds", "elements", "microphone", "peers")
_NOWHERE = (
    f"https://{PROBE_HOST}:1"  # port 1 is on Chromium's own blocklist, so not even the name is looked up
)
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--autoplay-policy=no-user-gesture-required",
    # The same clock with a sound card as without one, and a microphone in the list of devices.
    "--disable-audio-output",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--allow-loopback-in-peer-connection",
    # Playwright switches off most of Chromium's own calls. These have no switch, only an address.
    "--disable-domain-reliability",
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
    f"--component-updater=url-source={_NOWHERE}",
)


def probe_script(url: str) -> str:
    """Join the scripts that are put into each frame of the page."""
    constants = {"PROBE_URL": url, "RECORDER": (_PROBE / "recorder.js").read_text("utf-8")}
    parts = [f"const {name} = {json.dumps(value)};" for name, value in constants.items()]
    parts += [(_PROBE / f"{name}.js").read_text("utf-8") for name in _PROBE_FILES]
    return '(() => {\n"use strict";\n' + "\n".join(parts) + "\n})();"


@contextlib.asynccontextmanager
async def blank_page(
    program: str, relay_port: int, trusted_key: str, probe_url: str
) -> AsyncIterator["Page"]:
    """Chromium is tied to this process by a pipe, so it ends with it, however that ends."""
    from playwright.async_api import Error, async_playwright

    flags = [
        *_FLAGS,
        # WebSockets, and nothing else, take the proxy that is listed under `socks`: those of workers too.
        f"--proxy-server=http=direct://;https=direct://;socks=http://127.0.0.1:{relay_port}",
        "--proxy-bypass-list=<-loopback>",
        f"--ignore-certificate-errors-spki-list={trusted_key}",
    ]
    async with async_playwright() as playwright:
        try:
            browser = await playwright.chromium.launch(
                executable_path=program, args=flags, handle_sigint=False, handle_sigterm=False, timeout=60_000
            )
        except Error as error:
            raise Unreachable(f"{program} did not start as Chromium ({first_line(error)})") from None
        try:
            # A content security policy would keep out the probe's recorder and its line to the gate.
            context = await browser.new_context(bypass_csp=True, permissions=["microphone"])
            await context.add_init_script(probe_script(probe_url))
            yield await context.new_page()
        finally:
            with contextlib.suppress(Exception):  # a signal to the whole group has ended the driver already
                await browser.close()


def first_line(error: Exception) -> str:
    """Of one of Playwright's errors, without the name of the call or its log."""
    line = str(error).strip().partition("\n")[0]
    call, _, rest = line.partition(": ")
    return rest if rest and " " not in call else line
