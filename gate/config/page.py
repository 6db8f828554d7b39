"""Checks a scenario's `client`, before any browser is started."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec

from gate.config import scenario as file
from gate.config.chromium import find_chromium
from gate.config.overrides import Overrides
from gate.config.yaml_reader import Place, YamlReader
from gate.model.errors import InputError
from gate.model.page import OPAQUE
from gate.model.redaction import Secrets
from gate.model.settings import MEDIA, Page, Settings
from gate.model.wire import Message
from gate.protocols import Output, Protocol
from player.codecs import Samples
from player.rules import parse_duration_ms

_PACKED = re.compile(r"[\w+/=,.\\-]{80}")  # base64, hex or a list of numbers


class Unread(Protocol):
    """Stands in where the gate is not told how to read the page's socket."""

    def receive(self, now_ms: float, message: Message) -> Iterable[Output]:
        return ()

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        """The page sends the caller's audio."""

    def as_text(self, message: Message) -> str:
        """Only whether it may hold audio: in a format that we do not know, we could not tell what is secret."""
        return OPAQUE if isinstance(message, bytes) or _PACKED.search(message) else ""


def is_reference(client: file.Client) -> bool:
    """A bare path names a page of the reference agent."""
    return client.page.startswith("/")


def steps_of(client: file.Client) -> list[file.Step]:
    """List the steps that start the page's call."""
    return [file.Step(click=client.start)] if isinstance(client.start, str) else client.start or []


def wait_ms(step: file.Step) -> float | None:
    """Return a step's wait, or None for a selector, which never starts with a digit. May raise ValueError."""
    return parse_duration_ms(step.wait) if step.wait and re.match(r"\s*\.?\d", step.wait) else None


def plan_page(scenario: file.Scenario, overrides: Overrides, reader: YamlReader, secrets: Secrets) -> Page:
    """Check a scenario's `client`, and return what may be saved of it."""
    client = scenario.client
    assert client is not None
    _refuse_what_the_page_decides(scenario, overrides, reader)
    if not _is_page(client.page):
        problem = "give an http:// or https:// address, or / for the reference agent's own page"
        raise reader.error(("client", "page"), problem)
    if scenario.agent.reference and not is_reference(client):
        raise reader.error(("agent", "reference"), "these options need the reference agent's page: `page: /`")
    secrets.add_url(client.page)
    secrets.add_url("?" + urlsplit(client.page).fragment.rpartition("?")[2] if "=" in client.page else "")
    for index, step in enumerate(steps_of(client)):
        _check_step(step, reader, ("client", "start", index))
        secrets.add(step.text or "")
    if client.build and not client.stamp:
        raise reader.error(("client", "build"), "say where the page shows its build, in `stamp`")
    try:
        find_chromium(client.chromium, reader.path.parent)
    except ValueError as error:
        raise reader.error(("client",), str(error)) from None
    return Page(secrets.blank_url(client.page), client.build and secrets.blank(client.build.strip()))


def as_page_call(settings: Settings, page: Page, client: file.Client) -> Settings:
    """Turn the settings of a direct call into those of a call that a page plays."""
    return msgspec.structs.replace(
        settings,
        agent="the reference agent's page" if is_reference(client) else page.address,
        reference=is_reference(client),
        transport="browser",
        media=MEDIA["browser"],
        player="page",
        page=page,
        handshake=True,  # the call is ready once the page is
        drops_queue_at_close=False,
    )


def _is_page(url: str) -> bool:
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return url.isprintable() and (whole or (url.startswith("/") and not parts.netloc))


def _check_step(step: file.Step, reader: YamlReader, place: Place) -> None:
    if sum(bool(target and target.strip()) for target in (step.click, step.fill, step.wait)) != 1:
        raise reader.error(place, "a step is exactly one of `click`, `fill` and `wait`")
    if (step.fill is None) != (step.text is None):
        raise reader.error(place, "`fill` names a field and `text` is what to type there: give both")
    try:
        wait_ms(step)
    except ValueError as error:
        raise reader.error(place, str(error)) from None


def _refuse_what_the_page_decides(scenario: file.Scenario, overrides: Overrides, reader: YamlReader) -> None:
    dials, plays = "the page dials the agent", "the page is the player"
    for option, given, why in (
        ("--agent", overrides.agent, dials),
        ("--player", overrides.player, plays),
        (
            "--device",
            overrides.device != "null",
            "the page plays into the tap (`playgate listen` plays that)",
        ),
    ):
        if given:
            raise InputError(f"{option} does not go with the `client` in {reader.path}: {why}")
    agent = scenario.agent
    keys: list[tuple[Place, object, str]] = [
        (("agent", "url"), agent.url, dials),
        (("agent", "headers"), agent.headers, dials),
        (("agent", "ice_servers"), agent.ice_servers, dials),
        (("agent", "session"), agent.session, "the page sets up the session"),
        (
            ("greeting",),
            scenario.greeting == "request",
            "only the page can ask for one (`required` expects it)",
        ),
        (("player",), scenario.player, plays),
        (("echo",), scenario.echo, "the browser's echo canceller does not act on a scripted microphone"),
    ]
    keys += [
        (("tools", name), tool.result, "the page answers tools") for name, tool in scenario.tools.items()
    ]
    keys += [
        (("lines", i, "dtmf"), line.dtmf, "a page has no keypad") for i, line in enumerate(scenario.lines)
    ]
    for place, value, why in keys:
        if value:
            raise reader.error(place, f"this does not go with `client`: {why}")
