"""The proxy, between a client and a server of our own on loopback."""

import asyncio
import random
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager

import pytest

from netem import load_profile
from netem.proxy import serve

pytestmark = pytest.mark.live


@asynccontextmanager
async def through(spec, handler):
    server = await asyncio.start_server(handler, "127.0.0.1", 0)
    to = server.sockets[0].getsockname()
    async with asyncio.timeout(20), serve(("127.0.0.1", 0), to, load_profile(spec)) as address:
        reader, writer = await asyncio.open_connection(*address)
        yield reader, writer
        writer.transport.abort()
    server.close()


async def echo_at_the_end(reader, writer):
    writer.write(await reader.read())
    writer.close()


def test_bytes_arrive_whole_late_and_after_a_half_close():
    data = random.Random(0).randbytes(300_000)

    async def main():
        async with through("delay 50ms 20ms loss 2% down rate 8mbit", echo_at_the_end) as (reader, writer):
            started = time.monotonic()
            writer.write(data)
            writer.write_eof()
            assert await reader.read() == data
            assert time.monotonic() - started > 0.36

    asyncio.run(main())


def test_a_slow_link_pushes_back_on_the_sender():
    sent_bytes, limit_bytes = 0, 100 * 2**20

    async def flood(reader, writer):
        nonlocal sent_bytes
        try:
            while sent_bytes < limit_bytes:
                writer.write(bytes(2**18))
                await writer.drain()
                sent_bytes += 2**18
        except OSError:
            pass
        finally:
            writer.transport.abort()

    async def main():
        async with through("rate 1mbit", flood) as (reader, _):
            await reader.readexactly(60_000)
            # The kernel's socket buffers hold some megabytes.
            assert 0 < sent_bytes < limit_bytes / 4

    asyncio.run(main())


def test_the_server_learns_that_the_client_has_gone():
    async def main():
        gone = asyncio.Event()

        async def talk(reader, writer):
            with pytest.raises(OSError):
                while True:
                    writer.write(b"hello")
                    await writer.drain()
                    await asyncio.sleep(0.01)
            gone.set()

        async with through("delay 20ms", talk) as (reader, writer):
            assert await reader.readexactly(5) == b"hello"
            writer.transport.abort()
            await gone.wait()

    asyncio.run(main())


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_to_the_end(connection):
    data = b""
    try:
        while more := connection.recv(4096):
            data += more
    except ConnectionResetError:
        return data, "reset"
    return data, "orderly"


def with_both_ends(spec, scene):
    """Run `scene(client, server)` in a thread, on two blocking sockets that the proxy joins."""

    def connect(address, listener):
        client = socket.create_connection(address, timeout=10)
        server, _ = listener.accept()
        server.settimeout(10)
        return client, server

    async def main(listener):
        async with serve(("127.0.0.1", 0), listener.getsockname(), load_profile(spec)) as address:
            ends = await asyncio.to_thread(connect, address, listener)
            return await asyncio.to_thread(scene, *ends), *ends

    with socket.create_server(("127.0.0.1", 0)) as listener:
        return asyncio.run(main(listener))


@pytest.mark.parametrize("spec", ["clean", "delay 30ms"])
@pytest.mark.parametrize("who", ["client", "server"])
def test_a_reset_arrives_as_a_reset_after_the_bytes_before_it(spec, who):
    def scene(client, server):
        sender, receiver = (client, server) if who == "client" else (server, client)
        sender.sendall(b"half of a")
        reset(sender)
        with receiver:
            return read_to_the_end(receiver)

    assert with_both_ends(spec, scene)[0] == (b"half of a", "reset")


def test_a_reset_that_the_proxy_meets_while_writing_is_passed_on(monkeypatch):
    monkeypatch.setattr("netem.proxy._PIECE_BYTES", 2**30)  # one piece fills the queue, so reading stops

    def scene(client, server):
        server.sendall(b"a")
        time.sleep(0.1)
        reset(server)
        client.sendall(b"more")
        with client:
            return read_to_the_end(client)

    assert with_both_ends("down delay 300ms", scene)[0] == (b"a", "reset")


def test_stopping_the_proxy_resets_the_streams_that_it_cuts():
    def scene(client, server):
        server.sendall(b"a")
        return client.recv(1)

    _, client, server = with_both_ends("clean", scene)
    with client, server:
        assert read_to_the_end(client) == read_to_the_end(server) == (b"", "reset")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on open sockets to set")
def test_clients_beyond_the_limit_on_open_files_wait_and_one_line_says_why():
    limited = (
        "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (64, 64)); from gate.cli import main; main()"
    )
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=100))
        listener.settimeout(20)
        arguments = ["proxy", "--listen", "0", "--to", str(listener.getsockname()[1])]
        proxy = subprocess.Popen(
            [sys.executable, "-c", limited, *arguments], stderr=subprocess.PIPE, text=True
        )
        stack.enter_context(proxy)
        stack.callback(proxy.terminate)
        port = int(proxy.stderr.readline().split(",")[0].rpartition(":")[2])
        clients = [socket.create_connection(("127.0.0.1", port), timeout=20) for _ in range(80)]
        for client in clients:
            stack.enter_context(client).shutdown(socket.SHUT_WR)
        warning = next(line for line in proxy.stderr if not line.startswith("connection"))
        for _ in clients:
            with listener.accept()[0] as server:
                server.sendall(b"served")
        assert {read_to_the_end(client) for client in clients} == {(b"served", "orderly")}
        proxy.terminate()
        assert "limit of 64 open files" in warning
        assert all(line.startswith("connection") for line in proxy.stderr)


def test_a_refused_connection_is_reported_and_closed():
    async def main(to):
        lines = []
        async with serve(("127.0.0.1", 0), to, load_profile("clean"), log=lines.append) as address:
            reader, writer = await asyncio.open_connection(*address)
            assert await reader.read() == b""
            writer.close()
        assert "cannot reach" in lines[-1] and "refused" in lines[-1]

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        asyncio.run(main(unused.getsockname()))
