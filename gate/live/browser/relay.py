"""The proxy that all of Chromium's WebSockets go through, so that none can get round the shaper.

The page keeps the browser's own WebSocket, with its cookies, origin and subprotocols. The relay dials the
same address with the same headers, and hands each message to the gate, which says when to pass it on.
"""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web

from gate.events import Closed
from gate.live.browser.certificate import throwaway_tls
from gate.live.browser.chromium import PROBE_HOST
from gate.live.transports.http import Http
from gate.model import ceilings
from gate.model.wire import Message, Unreachable
from gate.protocols import Address

_HOP_HEADERS = ("host", "connection", "upgrade", "sec-websocket-", "proxy-", "accept-encoding")
_TLS_HANDSHAKE = b"\x16"
_HEAD_BYTES = 16_384
_YIELD_EVERY = 50
_End = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


@dataclass(eq=False)
class Socket:
    """One of the page's WebSockets. What is put in a queue is sent at once."""

    url: str
    subprotocols: list[str] = field(default_factory=list)
    headers: Mapping[str, str] = field(default_factory=dict)
    response_headers: Mapping[str, str] = field(default_factory=dict)
    to_page: "asyncio.Queue[Message | Closed]" = field(default_factory=asyncio.Queue)
    to_agent: "asyncio.Queue[Message | Closed]" = field(default_factory=asyncio.Queue)


class Listener(Protocol):
    """What the relay tells of its sockets."""

    def dialled(self, socket: Socket, failure: str | None) -> None:
        """Note that the page has opened a socket, or failed to."""

    def from_agent(self, socket: Socket, message: Message | Closed) -> None:
        """Take a message for the page."""

    def from_page(self, socket: Socket, message: Message | Closed) -> None:
        """Take a message for the agent."""

    def from_probe(self, socket: Socket, message: Message | Closed) -> None:
        """Take a report from one of the page's frames."""


class Relay:
    """Carries the page's WebSockets through the gate, so that they can be shaped and read."""

    def __init__(self, listener: Listener, http: Http) -> None:
        self._listener = listener
        self._http = http
        self._tls, self.trusted_key = throwaway_tls()
        self._door = socket.create_server(("127.0.0.1", 0))
        self._door.setblocking(False)
        self.port: int = self._door.getsockname()[1]
        self.probe_url = f"wss://{PROBE_HOST}/"
        self._server = web.Server(self._handle, access_log=None, handler_cancellation=False)
        self._tasks: set[asyncio.Future[None]] = set()
        self.error: BaseException | None = None  # a fault of our own, which must not pass for the page's
        self._spawn(self._accept())

    async def close(self) -> None:
        """Stop listening, and end every socket."""
        for task in list(self._tasks):
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._server.shutdown(0.1)
        self._door.close()

    def _spawn(self, job: Awaitable[None]) -> "asyncio.Future[None]":
        def done(task: "asyncio.Future[None]") -> None:
            self._tasks.discard(task)
            self.error = self.error or (None if task.cancelled() else task.exception())

        self._tasks.add(task := asyncio.ensure_future(job))
        task.add_done_callback(done)
        return task

    async def _accept(self) -> None:
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(self._door)
            self._spawn(self._open_tunnel(connection))

    async def _open_tunnel(self, connection: socket.socket) -> None:
        """Agree to the CONNECT, and serve what comes through it ourselves, with TLS or without."""
        loop, head = asyncio.get_running_loop(), b""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.enter_context(connection)
            while not head.endswith(b"\r\n\r\n"):
                if len(head) > _HEAD_BYTES or not (more := await loop.sock_recv(connection, _HEAD_BYTES)):
                    return
                head += more
            if not head.startswith(b"CONNECT "):
                return
            await loop.sock_sendall(connection, b"HTTP/1.1 200 OK\r\n\r\n")
            while (first := _peek(connection)) is None:
                await asyncio.sleep(0.002)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stack.pop_all()
            tls = self._tls if first == _TLS_HANDSHAKE else None
            await loop.connect_accepted_socket(self._server, connection, ssl=tls)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        listener = self._listener
        offered = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
        headers = {k: v for k, v in request.headers.items() if not k.lower().startswith(_HOP_HEADERS)}
        one = Socket(
            f"{'wss' if request.secure else 'ws'}://{request.host}{request.raw_path}", offered, headers
        )
        if not web.WebSocketResponse(protocols=offered).can_prepare(request).ok:
            return web.Response(status=400)
        if request.host == PROBE_HOST:
            page = await _accept(request, None)
            self._spawn(_write(page, one.to_page))
            await asyncio.wait([self._spawn(_read(page, one, listener.from_probe))])
            return page
        self._http.client.cookie_jar.clear()  # cookies are the browser's to keep
        try:
            # A browser follows no redirect of a WebSocket.
            address = Address(one.url, headers, tuple(offered))
            agent = await self._http.websocket(address, autoclose=True, redirects=False)
        except Unreachable as error:
            listener.dialled(one, str(error))
            return web.Response(status=502)
        one.response_headers = answer = self._http.response_headers
        cookies = [value for name, value in answer.items() if name.lower() == "set-cookie"]
        try:
            page = await _accept(request, agent.protocol, cookies)
        except ConnectionError:  # the page gave up while we were dialling
            await agent.close()
            return web.Response(status=502)
        listener.dialled(one, None)
        self._spawn(_write(agent, one.to_agent))
        self._spawn(_write(page, one.to_page, request.transport))
        self._spawn(_read(agent, one, listener.from_agent))
        await asyncio.wait([self._spawn(_read(page, one, listener.from_page))])
        return page


def _peek(connection: socket.socket) -> bytes | None:
    try:
        return connection.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return None


async def _accept(
    request: web.BaseRequest, subprotocol: str | None, cookies: Iterable[str] = ()
) -> web.WebSocketResponse:
    # aiohttp logs the offered subprotocols, which may hold a key, unless one of them is chosen.
    if subprotocol is None:
        headers = request.headers.copy()
        headers.popall("Sec-WebSocket-Protocol", None)
        request = request.clone(headers=headers)
    page = web.WebSocketResponse(
        protocols=[subprotocol or ""], compress=False, max_msg_size=ceilings.MESSAGE_BYTES, timeout=0.3
    )
    page.headers.extend(("Set-Cookie", cookie) for cookie in cookies)
    await page.prepare(request)
    return page


async def _read(end: _End, one: Socket, hand_on: Callable[[Socket, Message | Closed], None]) -> None:
    count = 0
    while (message := await end.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
        hand_on(one, message.data)
        if (count := count + 1) % _YIELD_EVERY == 0:
            await asyncio.sleep(0)  # a flood must not starve the call's clock
    if message.type is WSMsgType.CLOSE:
        hand_on(one, Closed(int(message.data) or None, str(message.extra or "")))
    else:
        hand_on(one, Closed(int(WSCloseCode.ABNORMAL_CLOSURE), "the connection dropped"))


async def _write(
    end: _End, queue: "asyncio.Queue[Message | Closed]", wire: asyncio.Transport | None = None
) -> None:
    with contextlib.suppress(OSError, aiohttp.ClientError):  # the reader reports the close
        while not isinstance(message := await queue.get(), Closed):
            await (end.send_str(message) if isinstance(message, str) else end.send_bytes(message))
        # 1006 stands for a connection that broke, and may not be sent. The page's is broken in the same way.
        if wire and message.code == WSCloseCode.ABNORMAL_CLOSURE:
            wire.close()
            return
        code = WSCloseCode.INTERNAL_ERROR if message.code == WSCloseCode.ABNORMAL_CLOSURE else message.code
        await end.close(code=code or WSCloseCode.OK, message=message.reason.encode())
