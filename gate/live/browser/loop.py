"""The shell around a page's call: the live call's loop, with Chromium and the relay in place of a socket."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from math import inf

from playwright.async_api import ConsoleMessage, Page

from gate import events as ev
from gate.config.chromium import find_chromium
from gate.config.page import steps_of
from gate.config.plan import Plan
from gate.live.browser import messages, steps
from gate.live.browser.chromium import blank_page
from gate.live.browser.probe_link import ProbeLink
from gate.live.browser.relay import Relay, Socket
from gate.live.browser.session import PageSession
from gate.live.loop import REFERENCE_HEADER, LiveCall
from gate.live.session import Session
from gate.live.shutdown import Interrupt
from gate.live.transports.base import Listener, Transport
from gate.live.transports.http import Http
from gate.model import ceilings
from gate.model.records import Ended, PageError, PageStamp
from gate.model.wire import STAMP_HEADER, Message, Unreachable
from gate.model.wording import span
from gate.protocols import Address, Protocol
from gate.store.writer import RunWriter

# How long a page gets to connect once it has the microphone, where it need not open a socket at all.
_CONNECT_MS = 2000.0
_STAMP_MS = 3000.0
_TAP_LOST_MS = 10_000.0
_MOST_ERRORS = 100
_ADDRESS = re.compile(r"\b(?:https?|wss?)://[^\s'\"<>)]+")


def _clock_ms() -> float:
    return time.perf_counter() * 1000


class _ThePage(Transport):
    """The page dials and talks, so the gate's own transport has nothing to do."""

    def __init__(self, on_listen: Callable[[], None]) -> None:
        self._on_listen = on_listen

    def listen(self, listener: Listener) -> None:
        self._on_listen()

    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None: ...
    def send(self, message: object) -> None: ...
    async def close(self) -> None: ...


class PageLiveCall(LiveCall):
    """Time 0 is when the page connects, as in a direct call, so that a seed gives the same network each time."""

    session_kind: type[Session] = PageSession
    _session: PageSession

    def __init__(
        self,
        plan: Plan,
        reference_url: str | None,
        writer: RunWriter,
        interrupt: Interrupt,
        on_tick: Callable[[Session, float], None],
    ) -> None:
        super().__init__(plan, reference_url or "", writer, interrupt, None, self._tick)
        assert plan.scenario.client is not None
        self._client = plan.scenario.client
        host = reference_url.split("/")[2] if reference_url else None
        self._url = f"http://{host}{self._client.page}" if host else self._client.page
        self._probe = ProbeLink(self._session, plan)
        self._show = on_tick
        self._relay: Relay | None = None
        self._driver: asyncio.Task[None] | None = None
        self._stamp: str | None = None
        self._refused: tuple[float, str] | None = None  # when and why the call's socket did not open
        self._errors: list[str] = []
        self._crashed = self._over = False
        self._begun = asyncio.Event()
        self._early: list[Callable[[float], None]] = []

    async def place(self) -> None:
        """Start the browser, and let the page make the call."""
        http = Http(self._plan.ca_file)
        relay = self._relay = Relay(self, http)
        program = find_chromium(self._client.chromium, self._plan.path.parent)
        try:
            stamp = await self._dial(http)
            async with blank_page(program, relay.port, relay.trusted_key, relay.probe_url) as page:
                await self._use(page, stamp)
        except Unreachable as error:
            # A signal to the whole group may end Chromium as it starts.
            reason = self._interrupt.reason
            self._session.record(
                Ended(
                    0.0,
                    "interrupted" if reason else "unreachable",
                    reason or f"no call could be placed: {error}",
                )
            )
        finally:
            self._session.close()
            self._writer.flush()
            await relay.close()
            await http.client.close()

    async def _use(self, page: Page, stamp: str | None) -> None:
        page.on("console", self._console)
        page.on("pageerror", lambda error: self._error(f"uncaught {error.name or 'error'}: {error.message}"))
        page.on("crash", self._lost)
        page.on("close", self._lost)
        self._driver = asyncio.create_task(self._drive(page))
        try:
            while not (
                self._begun.is_set() or self._driver.done() or self._interrupt.reason or self._crashed
            ):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._begun.wait(), 0.05)
            await self._talk(stamp)
        finally:
            self._over = True
            self._driver.cancel()
            await asyncio.gather(self._driver, return_exceptions=True)
        if self._client.stamp and self._session.call.ready:
            build, shown = self._client.build, self._stamp and self._blank(self._stamp)[:200]
            stale = bool(build and not steps.shows_build(self._stamp, build))
            self._session.record(PageStamp(round(self._session.call.end_ms, 3), shown, stale))
        self._writer.flush()

    async def _drive(self, page: Page) -> None:
        client, session, timeout_ms = self._client, self._session, self._plan.settings.timeout_ms
        await steps.load(page, self._url)
        await self._look_for_stamp(page, 0.0)
        await steps.take_steps(page, steps_of(client), timeout_ms)
        if self._plan.settings.lines and not await self._until(lambda: self._probe.microphones, timeout_ms):
            remedy = "Does `client.start` begin the call?"
            if not await page.evaluate("isSecureContext"):
                remedy = "A browser gives one only to a page on https:// or localhost"
            raise Unreachable(
                self._why(f"the page asked for no microphone within {span(timeout_ms)}", remedy)
            )
        needs_socket = client.socket or not session.call.by_sound
        await self._until(
            lambda: session.sockets or self._probe.has_peer, timeout_ms if needs_socket else _CONNECT_MS
        )
        if not session.sockets and not self._probe.has_peer and (needs_socket or self._refused):
            which = f" with {client.socket!r} in its address" if client.socket else ""
            raise Unreachable(self._why(f"the page opened no WebSocket{which}", "Check `client.start`"))
        self._in_call(self._ready)
        await self._look_for_stamp(page, _STAMP_MS)

    def _make_transport(self) -> Transport:
        return _ThePage(self._catch_up)

    def _ready(self, now_ms: float) -> None:
        self._probe.block_ms = now_ms
        self._session.announce(now_ms, ev.Ready())

    async def _until(self, condition: Callable[[], object], timeout_ms: float) -> bool:
        """A refused socket cuts the wait short, after a moment for the page to try another."""
        until_ms = _clock_ms() + timeout_ms
        while not condition():
            refused_ms = self._refused[0] if self._refused and not self._session.sockets else inf
            if _clock_ms() > min(until_ms, refused_ms + _CONNECT_MS):
                return False
            await asyncio.sleep(0.02)
        return True

    def _why(self, symptom: str, remedy: str) -> str:
        if self._refused and not self._session.sockets:
            return f"the page's WebSocket did not open: {self._refused[1]}"
        return f"{symptom}. " + (f"Its first error was: {self._errors[0][:200]}" if self._errors else remedy)

    async def _look_for_stamp(self, page: Page, patience_ms: float) -> None:
        """A page may show a placeholder first, so a wrong stamp is looked at again."""
        selector, build, until_ms = self._client.stamp, self._client.build, _clock_ms() + patience_ms
        while selector and not (build and steps.shows_build(self._stamp, build)):
            self._stamp = await steps.read_stamp(page, selector) or self._stamp
            if _clock_ms() >= until_ms or (self._stamp and not build):
                return
            await asyncio.sleep(0.25)

    def _tick(self, session: Session, now_ms: float) -> None:
        self._session.listen(now_ms)
        self._probe.speak()
        self._show(session, now_ms)

    def _end(self, now_ms: float) -> Ended | None:
        if self._relay and self._relay.error:
            raise self._relay.error
        if end := super()._end(now_ms):
            return end
        settings, probe = self._plan.settings, self._probe
        if self._crashed:
            return Ended(now_ms, "rig", "the page crashed or was closed, or Chromium ended")
        if self._driver and self._driver.done() and (error := self._driver.exception()):
            if not isinstance(error, Unreachable):
                raise error
            return Ended(now_ms, "unreachable", f"no call could be placed: {error}")
        if probe.has_rtp and self._plan.profile.shapes:
            message = (
                f"the page gets its audio over WebRTC, which the profile `{settings.profile}` cannot shape in "
                "a browser. Gate the page on `clean`, and the agent on that profile with a direct call"
            )
            return Ended(now_ms, "unreachable", message)
        if probe.has_rtp and not self._session.call.by_sound:
            message = "the page gets its audio over WebRTC, where sound alone decides. Drop `agent.protocol`"
            return Ended(now_ms, "unreachable", message)
        if probe.failure:
            return Ended(now_ms, "rig", probe.failure)
        if self._session.call.ready and now_ms > probe.block_ms + _TAP_LOST_MS:
            return Ended(
                now_ms, "rig", f"the page's tap gave nothing for {span(_TAP_LOST_MS)}: it froze, or left"
            )
        return None

    def dialled(self, socket: Socket, failure: str | None) -> None:
        """Note that the page has opened a socket, or failed to."""
        secrets = self._plan.secrets
        secrets.add_url(socket.url)
        secrets.add_headers(
            {k: v for k, v in socket.headers.items() if k.lower() in ("cookie", "authorization")}
        )
        for subprotocol in socket.subprotocols:  # a browser has no other header to put a key in
            for part in {subprotocol, subprotocol.partition(".")[2]}:
                secrets.add(part if len(part) >= 16 else "")
        if failure and self._session.may_carry(socket):
            self._refused = self._refused or (_clock_ms(), failure)
        elif not failure and not self._over and self._session.opened(socket):
            if REFERENCE_HEADER in socket.response_headers:
                self._in_call(lambda now_ms: self._session.announce(now_ms, ev.Reference()))
            self._begun.set()
            source = self._plan.scenario.agent.build_from
            header = source.header if source else STAMP_HEADER
            if header and (stamp := socket.response_headers.get(header, "").encode(errors="replace").strip()):
                event = ev.Stamp(stamp.decode()[: ceilings.FIELD_CHARS])
                self._in_call(lambda now_ms: self._session.announce(now_ms, event))

    def from_agent(self, socket: Socket, message: Message | ev.Closed) -> None:
        """Take a message for the page."""
        self._heard += 1
        if not self._begun.is_set():
            socket.to_page.put_nowait(message)
        else:
            self._in_call(lambda now_ms: self._session.from_agent(now_ms, socket, message))

    def from_page(self, socket: Socket, message: Message | ev.Closed) -> None:
        """Take a message for the agent."""
        if self._over or not self._begun.is_set():
            socket.to_agent.put_nowait(message)
        else:
            self._in_call(lambda now_ms: self._session.from_page(now_ms, socket, message))

    def from_probe(self, socket: Socket, message: Message | ev.Closed) -> None:
        """Take a report from one of the page's frames."""

        def take(now_ms: float) -> None:
            self._probe.take(now_ms, time.time() * 1000 - now_ms, socket, report)

        report = message if isinstance(message, ev.Closed) else messages.decode(message)
        if self._begun.is_set() or messages.shows_a_call(report):
            self._in_call(take)
        elif not isinstance(report, messages.Block):
            take(0.0)

    def _in_call(self, action: Callable[[float], None]) -> None:
        """Do something at the call's time. The first such thing begins the call."""
        self._begun.set()
        if not self._zero_s:
            self._early.append(action)
        elif not self._over:
            action(self._now_ms())
            self._session.listen(self._now_ms())

    def _catch_up(self) -> None:
        while self._early:
            self._in_call(self._early.pop(0))

    def _lost(self, _: Page) -> None:
        self._crashed = True

    def _console(self, message: ConsoleMessage) -> None:
        if message.type == "error" and not message.location["url"].endswith("/favicon.ico"):
            self._error(message.text)

    def _error(self, text: str) -> None:
        if len(self._errors) < _MOST_ERRORS and not self._over:
            self._errors.append(self._blank(text[: 4 * ceilings.FIELD_CHARS])[: ceilings.FIELD_CHARS])
            self._session.record(
                PageError(round(self._now_ms(), 3) if self._zero_s else 0.0, self._errors[-1])
            )

    def _blank(self, text: str) -> str:
        secrets = self._plan.secrets
        text = _ADDRESS.sub(lambda match: secrets.blank_url(match[0]), text.encode(errors="replace").decode())
        return secrets.blank_message(re.sub(r"(?i)\b(bearer|basic) [\w.~+/=-]{8,}", r"\1 ***", text))
