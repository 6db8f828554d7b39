"""One WebSocket that carries both the audio and the events."""

import asyncio
import contextlib
import time
from math import inf

import aiohttp
from aiohttp import WSCloseCode, WSMsgType

from gate.events import Closed
from gate.live.transports.base import Flood, Listener, Transport
from gate.live.transports.http import Http
from gate.model import ceilings
from gate.model.wire import Message, Packet
from gate.protocols import Address, Protocol

_CLOSE_S = 0.3
_YIELD_EVERY = 50


class WebSocket(Transport):
    """Reads and writes the socket in tasks of their own, so that neither holds up the call's clock."""

    def __init__(self) -> None:
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._outbox: asyncio.Queue[Message] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []
        self._writing_since_s = inf

    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None:
        self._socket = await http.websocket(await protocol.locate(address, http.post))

    def listen(self, listener: Listener) -> None:
        assert self._socket is not None
        jobs = (self._read(self._socket, listener), self._write(self._socket), self._watch_writes(listener))
        self._tasks = [asyncio.create_task(job) for job in jobs]

    def send(self, message: Message | Packet) -> None:
        assert not isinstance(message, Packet)
        self._outbox.put_nowait(message)

    async def _read(self, socket: aiohttp.ClientWebSocketResponse, listener: Listener) -> None:
        count = 0
        while (message := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            listener(message.data, time.perf_counter())
            if (count := count + 1) % _YIELD_EVERY == 0:
                await asyncio.sleep(0)  # a flood must not starve the call's clock
        if message.type is WSMsgType.CLOSE:
            listener(Closed(int(message.data) or None, str(message.extra or "")), time.perf_counter())
        elif getattr(message.data, "code", None) == WSCloseCode.MESSAGE_TOO_BIG:
            listener(
                Flood(f"it sent a message of over {ceilings.MESSAGE_BYTES >> 20} MiB"), time.perf_counter()
            )
        else:
            listener(Closed(int(WSCloseCode.ABNORMAL_CLOSURE), "the connection dropped"), time.perf_counter())
        await self._hang_up(socket)

    async def _write(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            message = await self._outbox.get()
            self._writing_since_s = time.perf_counter()
            with contextlib.suppress(OSError, aiohttp.ClientError):  # the reader reports the close
                await (socket.send_str(message) if isinstance(message, str) else socket.send_bytes(message))
            self._writing_since_s = inf
            self._outbox.task_done()

    async def _watch_writes(self, listener: Listener) -> None:
        """Cheaper than a timeout on each of fifty writes a second."""
        limit_s = ceilings.UNREAD_MS / 1000
        while (stuck_s := time.perf_counter() - self._writing_since_s) < limit_s:
            await asyncio.sleep(limit_s - max(0.0, stuck_s))
        listener(Flood(f"it read nothing for {limit_s:.0f} s"), time.perf_counter())

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._outbox.join(), _CLOSE_S)
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
        if self._socket is not None:
            await self._hang_up(self._socket)

    @staticmethod
    async def _hang_up(socket: aiohttp.ClientWebSocketResponse) -> None:
        with contextlib.suppress(TimeoutError, OSError, aiohttp.ClientError):
            await asyncio.wait_for(socket.close(), _CLOSE_S)
