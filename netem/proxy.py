"""A TCP proxy around the stream shaper. Each connection meets the profile from its time 0.

It uses bare sockets because asyncio's streams throw away the bytes that came just before a reset.
"""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from itertools import count
from typing import Any

from netem.link import SEGMENT_BYTES, Direction
from netem.profile import Profile

Address = tuple[str, int]

_CONNECT_TIMEOUT_S = 10.0
# How long one direction may go on delivering after the other has broken.
_LINGER_S = 30.0
_ACCEPT_RETRY_S = 0.1
_LARGEST_READ_BYTES = 65_536
_LARGEST_QUEUE_BYTES = 4 * 2**20
# What a queued piece costs beyond its data, so that tiny pieces are bounded too.
_PIECE_BYTES = 128
# Open files that are left for the interpreter, the listeners and name look-ups.
_SPARE_FILES = 16
# With this SO_LINGER, closing a socket resets its connection.
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


def reason(error: OSError) -> str:
    """Say why a socket call failed, without asyncio's repetition of the address."""
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return error.strerror or str(error) or "timed out"


class _Peer:
    """The client's or the server's end of a proxied connection."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._was_reset = False
        with suppress(OSError):  # macOS refuses options on a connection that is already reset
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def receive(self, size_bytes: int) -> bytes | None:
        """Return the next bytes: empty at an orderly end, and None at a reset."""
        try:
            data = await asyncio.get_running_loop().sock_recv(self.socket, size_bytes)
        except OSError:
            return None
        return None if self._was_reset and not data else data

    async def send(self, data: bytes) -> None:
        try:
            await asyncio.get_running_loop().sock_sendall(self.socket, data)
        except ConnectionResetError:
            # The system reports a reset once. The next read would see an orderly end.
            self._was_reset = True
            raise

    def reset_on_close(self) -> None:
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)


class _Forwarder:
    """Carries one direction. It stops reading while its queue is full, so that TCP slows the sender."""

    def __init__(self, profile: Profile, direction: Direction, seed: int) -> None:
        self._stream = profile.stream(direction, seed)
        self._clock = asyncio.get_running_loop().time
        self._start_s = self._clock()
        bytes_per_s = (profile.rate_bps(direction) or 1e12) / 8
        # A piece arrives whole, so on a slow link it holds no more than 20 ms.
        self._read_bytes = int(min(max(bytes_per_s * 0.02, SEGMENT_BYTES), _LARGEST_READ_BYTES))
        self._room_bytes = int(min(max(bytes_per_s * 2, _LARGEST_READ_BYTES), _LARGEST_QUEUE_BYTES))
        self._has_room = asyncio.Event()
        # Empty data is the end of the stream, and None a reset. Both are delayed like any piece.
        self._queue: asyncio.Queue[tuple[float, bytes | None]] = asyncio.Queue()
        self.carried_bytes = 0
        self.ended_in_order = False
        self.was_reset = False

    async def run(self, sender: _Peer, receiver: _Peer) -> None:
        """Forward until the sender's end or reset is due, or the receiver goes away."""
        reading = asyncio.create_task(self._read(sender))
        try:
            with suppress(OSError):
                await self._write(receiver)
        finally:
            await _cancel([reading])

    async def _read(self, sender: _Peer) -> None:
        while True:
            while self._room_bytes <= 0:
                self._has_room.clear()
                await self._has_room.wait()
            data = await sender.receive(self._read_bytes)
            due_ms = self._stream.send((self._clock() - self._start_s) * 1000, len(data or b""))
            self._queue.put_nowait((self._start_s + due_ms / 1000, data))
            if not data:
                return
            self._room_bytes -= len(data) + _PIECE_BYTES

    async def _write(self, receiver: _Peer) -> None:
        while True:
            due_s, data = await self._queue.get()
            await asyncio.sleep(max(0.0, due_s - self._clock()))
            if data is None:
                self.was_reset = True
                return
            if not data:
                self.ended_in_order = True
                receiver.socket.shutdown(socket.SHUT_WR)
                return
            await receiver.send(data)
            self.carried_bytes += len(data)
            self._room_bytes += len(data) + _PIECE_BYTES
            self._has_room.set()


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait for them, so that none still watches a socket when it is closed."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _connect(to: Address) -> socket.socket:
    """Connect to the first of a host's addresses that answers."""
    loop, failure = asyncio.get_running_loop(), OSError("it has no address")
    for family, kind, _, _, address in await loop.getaddrinfo(*to, type=socket.SOCK_STREAM):
        try:
            with ExitStack() as on_failure:
                connection = on_failure.enter_context(socket.socket(family, kind))
                connection.setblocking(False)
                await loop.sock_connect(connection, address)
                on_failure.pop_all()
                return connection
        except OSError as error:
            failure = error
    raise failure


async def _relay(client: _Peer, to: Address, profile: Profile, seed: int) -> str:
    """Carry one connection to its end, and say how that went."""
    try:
        server = _Peer(await asyncio.wait_for(_connect(to), _CONNECT_TIMEOUT_S))
    except OSError as error:
        return f"cannot reach {to[0]}:{to[1]}: {reason(error)}"
    up, down = _Forwarder(profile, "up", seed), _Forwarder(profile, "down", seed)
    tasks = [asyncio.create_task(up.run(client, server)), asyncio.create_task(down.run(server, client))]
    with server.socket:
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not (up.was_reset or down.was_reset):
                await asyncio.wait(
                    tasks, timeout=None if up.ended_in_order or down.ended_in_order else _LINGER_S
                )
        finally:
            await _cancel(tasks)
            # Whatever cut a stream short, its receiver must not take it for a whole one.
            for forwarder, receiver in ((up, server), (down, client)):
                if not forwarder.ended_in_order:
                    receiver.reset_on_close()
    how = "reset" if up.was_reset or down.was_reset else "closed"
    return f"{how} after {down.carried_bytes:,} bytes down and {up.carried_bytes:,} up"


def _open_file_limit() -> int:
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit if limit > 0 else sys.maxsize


@asynccontextmanager
async def serve(
    listen: Address,
    to: Address,
    profile: Profile,
    seed: int = 0,
    log: Callable[[str], object] = lambda _: None,
) -> AsyncIterator[Address]:
    """Run the proxy during the block and give the address that it bound. Raise OSError if it cannot bind."""
    loop, numbers, log_once = asyncio.get_running_loop(), count(1), cache(log)
    tasks: set[asyncio.Task[None]] = set()
    file_limit = _open_file_limit()
    most = max(1, (file_limit - _SPARE_FILES) // 2)  # a connection takes two sockets
    places = asyncio.Semaphore(most)

    async def carry(connection: socket.socket) -> None:
        number = next(numbers)
        try:
            with connection:
                log(f"connection {number}: opened")
                log(f"connection {number}: {await _relay(_Peer(connection), to, profile, seed)}")
        finally:
            places.release()

    async def accept(listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError as error:
                log_once(f"Warning: a client could not be accepted: {reason(error)}. Trying again.")
                await asyncio.sleep(_ACCEPT_RETRY_S)
                continue
            if places.locked():
                log_once(
                    f"Warning: the limit of {file_limit} open files allows {most} connections at once, "
                    "so further clients wait. Raise it with `ulimit -n`."
                )
            with ExitStack() as if_stopped:
                if_stopped.enter_context(connection)
                await places.acquire()
                if_stopped.pop_all()
            tasks.add(task := asyncio.create_task(carry(connection)))
            task.add_done_callback(tasks.discard)

    found = await loop.getaddrinfo(
        listen[0] or None, listen[1], type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
    )
    with ExitStack() as listening:
        listeners = [
            listening.enter_context(socket.create_server(address, family=family, backlog=socket.SOMAXCONN))
            for family, _, _, _, address in dict.fromkeys(found)
        ]
        for listener in listeners:
            listener.setblocking(False)
            tasks.add(asyncio.create_task(accept(listener)))
        try:
            yield listeners[0].getsockname()[:2]
        finally:
            await _cancel(list(tasks))
