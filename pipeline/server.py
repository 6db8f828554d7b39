"""The agent's HTTP server: WebSocket and WebRTC calls, the control endpoint, and the web client's files."""

import asyncio
import gc
import html
import importlib
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socket import socket as Socket

from aiohttp import WSMsgType, web

from pipeline.control import Rooms, checked_name, refuse, refuse_other_origins
from pipeline.line import PROTOCOLS, Line, checked_options
from pipeline.live import Pump, now_ms
from pipeline.options import ABOUT, AT_START_ONLY, OptionError, Options, suggest
from pipeline.providers.scripted import recordings
from pipeline.room import Room
from pipeline.wires.base import Message, Wire
from pipeline.wires.webrtc import WebRtcWire

WEB = Path(__file__).resolve().parent.parent / "player" / "web"
LARGEST_MESSAGE = 16 * 2**20
MOST_UNSENT = 20_000  # messages; a client this far behind has stopped reading
_SCRIPT_TYPES = {".js": "text/javascript", ".mjs": "text/javascript"}  # some systems map these wrongly


def prepare_speech(*rates: int) -> None:
    """Decode and convert every recording now, so that no call has to."""
    for clip in recordings().values():
        for rate in rates:
            clip.at(rate)


def _call_headers(options: Options) -> dict[str, str]:
    """The second keeps a call to this agent from passing for a call to a real one."""
    return {"X-Build": options.build, "X-Playgate-Reference": "1"}


class Server:
    """Serves the agent's endpoints."""

    def __init__(self, given: Mapping[str, object]) -> None:
        self._given = given
        self._options = checked_options(given)
        self._rooms = Rooms(self._options)
        self._calls: set[asyncio.Task[None]] = set()
        self.app = web.Application()
        self.app.add_routes(
            [
                web.get("/{protocol:realtime|twilio|pcm}", self._websocket),
                web.post("/realtime", self._webrtc),
                web.get("/build", self._build),
                web.get("/", self._file),
                web.get("/web/{name}", self._file),
                web.get("/rooms/{room}", self._rooms.show),
                web.post("/rooms/{room}/{action}", self._rooms.act),
            ]
        )
        self.app.on_shutdown.append(self._end_calls)

    async def serve(self, listener: Socket) -> None:
        """Until SIGINT or SIGTERM."""
        stop = asyncio.Event()
        with suppress(NotImplementedError):  # on Windows, where Ctrl-C arrives as KeyboardInterrupt
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        prepare_speech(8000, self._options.rate)
        runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        gc.freeze()  # a full collection of everything imported would make a chunk late
        gc.enable()
        print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        try:
            await stop.wait()
        finally:
            await runner.cleanup()

    def _options_for(self, request: web.Request) -> Options:
        given = dict(self._given)
        for key, value in request.query.items():
            if key in AT_START_ONLY:
                raise refuse(web.HTTPBadRequest, f"option {key} can be set only when the agent starts")
            # Clients add keys of their own (model, token). Only a near miss is taken for a mistake.
            if key in ABOUT or suggest(key, ABOUT, cutoff=0.75):
                given[key] = value
        try:
            return checked_options(given)
        except OptionError as error:
            raise refuse(web.HTTPBadRequest, str(error)) from None

    @contextmanager
    def _seat(
        self, request: web.Request, wire: type[Wire], options: Options
    ) -> Iterator[tuple[Pump, Callable[[], Line]]]:
        """A place in a room for one connection, and the way to open its line once the transport is up."""
        room = request.query.get("room")
        if room is not None or options.chat_url:  # other people's words, or the owner's key
            refuse_other_origins(request)
        name = checked_name("caller", request.query.get("caller", "caller"))
        if room is None:
            pump = Pump(Room(options, can_clear=wire.can_clear, shows_tools=wire.shows_tools))
            pump.room.take_call(now_ms(), name)
        else:
            pump = self._rooms.get(room, options)
        if name in pump.callers:
            raise refuse(
                web.HTTPConflict, f"{name!r} is already in the room: choose another name with caller="
            )
        pump.callers.add(name)
        lines: list[Line] = []

        def open_line() -> Line:
            lines.append(Line(wire, options, now_ms(), pump.room, name))
            return lines[-1]

        try:
            yield pump, open_line
        finally:
            for line in lines:
                pump.detach(line)
            pump.callers.remove(name)
            if room is not None:
                self._rooms.tidy(room)

    async def _websocket(self, request: web.Request) -> web.StreamResponse:
        options, wire = self._options_for(request), PROTOCOLS[request.match_info["protocol"]]
        if options.rate != self._options.rate:
            await asyncio.to_thread(prepare_speech, options.rate)
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=LARGEST_MESSAGE, protocols=["realtime"], timeout=2
        )
        socket.headers.update(_call_headers(options))
        unsent: asyncio.Queue[Message | None] = asyncio.Queue()

        async def write() -> None:
            with suppress(ConnectionError):
                while (message := await unsent.get()) is not None:
                    await (
                        socket.send_str(message) if isinstance(message, str) else socket.send_bytes(message)
                    )
                await socket.close()

        def deliver(messages: list[Message]) -> None:
            for message in messages:
                unsent.put_nowait(message)
            if line.hung_up:
                unsent.put_nowait(None)
            elif unsent.qsize() > MOST_UNSENT and request.transport:
                request.transport.abort()

        with self._seat(request, wire, options) as (pump, open_line):
            await socket.prepare(request)
            line = open_line()
            writer = asyncio.create_task(write())
            try:
                pump.attach(line, deliver)
                async for message in socket:
                    if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        line.receive(now_ms(), message.data)
                        pump.run()
                if line.hung_up:
                    await writer  # it is in the middle of the closing handshake
            finally:
                writer.cancel()
        return socket

    async def _webrtc(self, request: web.Request) -> web.Response:
        options = self._options_for(request)
        offer = await _read_offer(request)
        if "pipeline.rtc" not in sys.modules:
            await asyncio.to_thread(importlib.import_module, "pipeline.rtc")  # a third of a second
            gc.freeze()
        from pipeline.rtc import RtcCall

        with ExitStack() as stack:
            call = RtcCall(*stack.enter_context(self._seat(request, WebRtcWire, options)))
            try:
                answer = await call.answer(offer)
            except ValueError as error:
                raise refuse(web.HTTPBadRequest, f"the offer cannot be used: {error}") from None
            seat = stack.pop_all()
        task = asyncio.create_task(call.run())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        task.add_done_callback(lambda _: seat.close())
        return web.Response(
            status=201, text=answer, content_type="application/sdp", headers=_call_headers(options)
        )

    async def _end_calls(self, app: web.Application) -> None:
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def _build(self, request: web.Request) -> web.Response:
        build = self._options_for(request).build
        return web.Response(text=build, headers={"X-Build": build})

    async def _file(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info.get("name", "index.html")
        path = next((each for each in WEB.glob("*") if each.name == name and each.is_file()), None)
        if path is None:
            raise web.HTTPNotFound
        build = self._options_for(request).build
        headers = {"X-Build": build, "Cache-Control": "no-store"}
        if name == "index.html":
            page = path.read_text(encoding="utf-8").replace("{{build}}", html.escape(build))
            return web.Response(text=page, content_type="text/html", headers=headers)
        if path.suffix in _SCRIPT_TYPES:
            headers["Content-Type"] = _SCRIPT_TYPES[path.suffix]
        return web.FileResponse(path, headers=headers)


async def _read_offer(request: web.Request) -> str:
    """The SDP, from a raw body or from the `sdp` part of a multipart one."""
    try:
        if request.content_type != "multipart/form-data":
            return (await request.read()).decode()
        part = (await request.post()).get("sdp")
        if isinstance(part, web.FileField):
            part = part.file.read()
        if part is None:
            raise ValueError("it has no part named sdp")
        return part if isinstance(part, str) else part.decode()
    except ValueError as error:
        raise refuse(web.HTTPBadRequest, f"the offer cannot be read: {error}") from None
