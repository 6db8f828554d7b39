"""What a user does on the page: open it, start the call, and read its build stamp."""

import asyncio
import re

from playwright.async_api import Error, Page
from playwright.async_api import TimeoutError as Late

from gate.config.page import wait_ms
from gate.config.scenario import Step
from gate.live.browser.chromium import first_line
from gate.model.wire import Unreachable
from gate.model.wording import span

_LOAD_MS = 60_000.0
_READ_MS = 500.0
_READ_STAMP = "(e) => e.matches('meta') ? e.content : e.matches('input') ? e.value : e.textContent"


async def load(page: Page, url: str) -> None:
    """Open the page, or raise Unreachable."""
    try:
        response = await page.goto(url, timeout=_LOAD_MS)
    except Late:
        raise Unreachable(f"the page did not load within {span(_LOAD_MS)}") from None
    except Error as error:
        # Its own message goes on to quote the address, query and all.
        raise Unreachable(f"the page did not load ({first_line(error).partition(' at ')[0]})") from None
    if response and response.status >= 400:
        raise Unreachable(f"the page's address answered {response.status} {response.status_text}".strip())


async def take_steps(page: Page, steps: list[Step], timeout_ms: float) -> None:
    """Click, type and wait as the scenario says, to start the page's call."""
    for number, step in enumerate(steps, 1):
        if (pause_ms := wait_ms(step)) is not None:
            await asyncio.sleep(pause_ms / 1000)
            continue
        selector = step.click or step.fill or step.wait or ""
        verb = "click" if step.click else "fill" if step.fill else "wait for"
        what = f"step {number} of `client.start` could not {verb} {selector!r}"
        target = page.locator(selector).locator("visible=true").first
        try:
            if step.click:
                await target.click(timeout=timeout_ms)
            elif step.fill:
                await target.fill(step.text or "", timeout=timeout_ms)
            else:
                await target.wait_for(timeout=timeout_ms)
        except Late:
            there = await page.locator(selector).count()
            cause = "it stayed hidden, disabled or covered" if there else "nothing on the page matched it"
            raise Unreachable(f"{what}: {cause} for {span(timeout_ms)}") from None
        except Error as error:
            raise Unreachable(f"{what}: {first_line(error)}") from None


async def read_stamp(page: Page, selector: str) -> str | None:
    """Read the page's build stamp. Return None while it shows none."""
    try:
        if not await page.locator(selector).count():
            return None
        text = await page.locator(selector).first.evaluate(_READ_STAMP, timeout=_READ_MS)
    except Error as error:
        if re.search(r"parsing|not a valid|Unknown engine", str(error)):
            raise Unreachable(f"`client.stamp` is not a selector: {first_line(error)}") from None
        return None  # the page is busy, or on its way to another
    return " ".join(str(text or "").split()) or None


def shows_build(stamp: str | None, build: str) -> bool:
    """The build may stand among other words, as in "Build: 4f2a9c.", but not as part of a longer one."""
    return bool(re.search(rf"(?<![\w.+-]){re.escape(build.strip())}(?![\w+-]|\.\w)", stamp or ""))
