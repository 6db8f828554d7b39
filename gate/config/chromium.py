"""Finds the Chromium program that will open a web client."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

SETTING = "PLAYGATE_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"


def find_chromium(given: str | None, base: Path) -> str:
    """Find the browser's program. `given` may be relative to `base`. Raise ValueError with the remedy."""
    if find_spec("playwright") is None:
        raise ValueError("driving a page needs the browser extra: pip install 'playgate[browser]'")
    if given:
        if found := shutil.which(base.resolve() / Path(given).expanduser()) or shutil.which(given):
            return found
        raise ValueError(f"`chromium` is {given!r}, which is not a program")
    if named := os.environ.get(SETTING):
        if found := shutil.which(named):
            return found
        raise ValueError(f"{SETTING} is {named!r}, which is not a program")
    if found := next(filter(None, map(shutil.which, (*_NAMES, _MAC_CHROME))), None) or _playwrights_own():
        return found
    raise ValueError(
        "no Chromium was found. Install it (apt install chromium, or: playwright install chromium), "
        f"or name its program in `client.chromium` or {SETTING}"
    )


def _playwrights_own() -> str | None:
    from concurrent.futures import ThreadPoolExecutor

    from playwright.sync_api import sync_playwright

    def ask() -> str | None:
        with sync_playwright() as playwright:
            return shutil.which(playwright.chromium.executable_path)

    with ThreadPoolExecutor(1) as thread:  # its blocking API refuses a thread that runs an event loop
        return thread.submit(ask).result()
