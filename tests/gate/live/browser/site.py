"""A server on loopback for the pages under test, with an agent that greets in three dialects."""

import asyncio
import base64
import contextlib
import io
import json
import os
import shutil
import subprocess
import threading
import time
from functools import cache
from pathlib import Path

import aiohttp
import numpy as np
import soundfile
from aiohttp import web

from player.codecs import resample
from tests.harness import ROOT

HERE = Path(__file__).parent
PLAYERS = HERE / "players"
THIRD_PARTIES = {"wavtools": "realtime", "pipecat": "pipecat", "elevenlabs": "elevenlabs"}
RATE = 24_000


@cache
def speech(*clips):
    """Recordings of the reference agent, one after another."""
    parts = [
        soundfile.read(ROOT / "pipeline" / "speech" / f"{clip:02}.flac", dtype="int16") for clip in clips
    ]
    return np.concatenate([resample(samples, rate, RATE) for samples, rate in parts])


def install_players():
    """From the lock file, into a folder that git ignores."""
    lock, installed = PLAYERS / "package-lock.json", PLAYERS / "node_modules" / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        subprocess.run(["npm", "ci", "--ignore-scripts", "--loglevel=error"], cwd=PLAYERS, check=True)
    return PLAYERS / "node_modules" / ".bin"


def bundle_players(folder):
    entries = [f"{name}.js" for name in THIRD_PARTIES]
    options = ["--bundle", "--format=esm", "--log-level=error", f"--outdir={folder}"]
    subprocess.run([install_players() / "esbuild", *entries, *options], cwd=PLAYERS, check=True)


def loopback_chromium(folder, *flags):
    """A program that runs Chromium with every name and address but 127.0.0.1 made unreachable."""
    real = os.environ.get("PLAYGATE_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert real, "these tests need Chromium on PATH, or in PLAYGATE_CHROMIUM"
    flags = ("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *flags)
    program = Path(folder) / "loopback-chromium"
    program.write_text(f"""#!/bin/sh\nexec "{real}" {" ".join(f'"{flag}"' for flag in flags)} "$@"\n""")
    program.chmod(0o755)
    return program


def _field(number, data):
    size, length = len(data), b""
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


def _rtvi(kind, **data):
    return _field(4, _field(1, json.dumps({"label": "rtvi-ai", "type": kind, "data": data}).encode()))


def _dialect(name):
    """What is sent before the audio, a chunk of it, and what is sent after."""

    def text(data):
        return base64.b64encode(data).decode()

    if name == "pipecat":
        opening = [_rtvi("bot-ready", version="2.1.0"), _rtvi("bot-started-speaking")]
        mono_24k = b"\x20\xc0\xbb\x01\x28\x01"
        return opening, lambda data: _field(2, _field(3, data) + mono_24k), [_rtvi("bot-stopped-speaking")]
    if name == "elevenlabs":
        formats = {"agent_output_audio_format": "pcm_24000", "user_input_audio_format": "pcm_24000"}
        kind = "conversation_initiation_metadata"
        opening = [{"type": kind, f"{kind}_event": {"conversation_id": "c", **formats}}]
        return (
            opening,
            lambda data: {"type": "audio", "audio_event": {"audio_base_64": text(data), "event_id": 1}},
            [],
        )
    return (
        [{"type": "response.created", "response": {"id": "greeting"}}],
        lambda data: {"type": "response.output_audio.delta", "response_id": "greeting", "delta": text(data)},
        [
            {"type": "response.output_audio.done", "response_id": "greeting"},
            {"type": "response.done", "response": {"id": "greeting", "status": "completed"}},
        ],
    )


async def _greet(socket, dialect, query):
    async def send(message):
        await (socket.send_bytes(message) if isinstance(message, bytes) else socket.send_json(message))

    opening, chunk, closing = _dialect(dialect)
    samples = speech(*map(int, query.get("clips", "4").split(",")))
    size, pace = RATE * int(query.get("chunk", 40)) // 1000, float(query.get("pace", 10))
    for message in opening:
        await send(message)
    start_s = time.monotonic() + 1.0  # by when the page has finished setting up
    for at in range(0, len(samples), size):
        await asyncio.sleep(start_s + at / RATE / pace - time.monotonic())
        await send(chunk(samples[at : at + size].tobytes()))
    for message in closing:
        await send(message)


class Site:
    def __init__(self, bundles):
        self.handshakes = []  # the headers of each call to the agent
        self.offers_to = None  # where WebRTC offers are passed on to
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.add_routes(
            [
                web.get("/", self._page),
                web.get("/agent/{dialect}", self._agent),
                web.get("/reload", self._reload),
                web.get("/speech.wav", self._speech),
                web.post("/offer", self._offer),
                web.static("/web", ROOT / "player" / "web"),
                web.static("/bundles", bundles),
                web.static("/", HERE / "pages"),
            ]
        )
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._runner.setup())
        self.port = self.listen()

    def run(self, job):
        return asyncio.run_coroutine_threadsafe(job, self._loop).result(30)

    def listen(self, tls=None):
        self.run(web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start())
        return self._runner.addresses[-1][1]

    def page(self, player, **query):
        pairs = "&".join(f"{key}={value}" for key, value in {"player": player, **query}.items())
        return f"http://127.0.0.1:{self.port}/?{pairs}"

    def close(self):
        self.run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _page(self, request):
        # As strict a policy as the pages can live with. It would keep out the gate's probe.
        policy = "default-src 'self' 'unsafe-inline' blob: ws://127.0.0.1:* wss://127.0.0.1:*"
        headers = {"Content-Security-Policy": policy, "Set-Cookie": "session=cookie-0123456789"}
        return web.FileResponse(HERE / "pages" / "index.html", headers=headers)

    async def _agent(self, request):
        self.handshakes.append(request.headers)
        socket = web.WebSocketResponse(protocols=["realtime", "convai"])
        socket.headers["X-Build"] = "agent-7"
        await socket.prepare(request)
        greeting = asyncio.create_task(_greet(socket, request.match_info["dialect"], request.query))
        async for _ in socket:
            pass
        greeting.cancel()
        with contextlib.suppress(asyncio.CancelledError, ConnectionError):
            await greeting
        return socket

    async def _reload(self, request):
        socket = web.WebSocketResponse(protocols=["vite-hmr"])
        await socket.prepare(request)
        await socket.send_str("not the agent's protocol")
        await socket.close()
        return socket

    async def _speech(self, request):
        soundfile.write(file := io.BytesIO(), speech(3), RATE, format="WAV")
        return web.Response(body=file.getvalue(), content_type="audio/wav")

    async def _offer(self, request):
        if callable(self.offers_to):
            return web.Response(text=await self.offers_to(await request.text()))
        async with (
            aiohttp.ClientSession() as client,
            client.post(self.offers_to, data=await request.text()) as answer,
        ):
            return web.Response(text=await answer.text())
