"""The scripted agent behind a real socket on loopback."""

import asyncio
import contextlib
import threading
import time

from aiohttp import WSMsgType, web


def socket_for(agent, requests=None):
    """A handler that takes one call. It adds the upgrade's request to `requests`."""

    async def handle(request):
        socket, zero_s = web.WebSocketResponse(), time.monotonic()
        await socket.prepare(request)
        if requests is not None:
            requests.append(request)

        async def speak():
            with contextlib.suppress(ConnectionError):
                while not agent.hung_up:
                    for message in agent.poll((time.monotonic() - zero_s) * 1000):
                        await (socket.send_str if isinstance(message, str) else socket.send_bytes)(message)
                    await asyncio.sleep(0.01)
                await socket.close()

        speaker = asyncio.create_task(speak())
        async for message in socket:
            if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                agent.receive((time.monotonic() - zero_s) * 1000, message.data)
        speaker.cancel()
        return socket

    return handle


@contextlib.contextmanager
def served(handlers, tls=None):
    """Serve a handler for each path until the block ends, and give the host and port."""
    app, loop = web.Application(), asyncio.new_event_loop()
    for path, handler in handlers.items():
        app.router.add_route("*", path, handler)
    runner = web.AppRunner(app, shutdown_timeout=0.2)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield "{}:{}".format(*runner.addresses[0])
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
