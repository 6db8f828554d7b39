"""A LiveKit server and a real worker, in a network namespace that has only loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from tests.harness import ROOT
from tests.interop.livekit_server import KEY, SECRET
from tests.interop.servers import BOTS, START_S, environment

PORT = 7880
URL = f"ws://127.0.0.1:{PORT}"
ENVIRONMENT = {"LIVEKIT_URL": URL, "LIVEKIT_API_KEY": KEY, "LIVEKIT_API_SECRET": SECRET}


def _server_command():
    """The real server if there is one on the path, and else the stand-in."""
    if real := shutil.which("livekit-server"):
        rtc = {"node_ip": "127.0.0.1", "enable_loopback_candidate": True, "use_external_ip": False}
        config = {"port": PORT, "bind_addresses": ["127.0.0.1"], "keys": {KEY: SECRET}, "rtc": rtc}
        return [real, "--config-body", json.dumps(config)]
    return [sys.executable, "-m", "tests.interop.livekit_server", str(PORT)]


@contextlib.contextmanager
def _running(command, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _wait_for(text, process, log):
    deadline = time.monotonic() + START_S
    while text not in log.read_text("utf-8").splitlines():
        if process.poll() is not None or time.monotonic() > deadline:
            pytest.fail(f"{log.stem} did not start:\n{log.read_text('utf-8')}")
        time.sleep(0.05)


@contextlib.contextmanager
def served_rooms(folder):
    """Run both until the block ends. Yields the words that put a command, and an SDK's Python, into their namespace."""
    python, shim = environment("livekit"), folder / "loopback_as_ethernet.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", shim, BOTS / "loopback_as_ethernet.c", "-ldl"], check=True
    )
    isolated = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && echo up && exec "$@"',
        "-",
    ]
    with _running([*isolated, *_server_command()], folder / "server.log", cwd=ROOT) as server:
        _wait_for("up", server, folder / "server.log")
        inside = ["nsenter", f"--target={server.pid}", "--user", "--net", "--preserve-credentials"]
        sdk_python = [*inside, "env", f"LD_PRELOAD={shim}", python]
        worker_command = [*sdk_python, BOTS / "livekit_bot.py"]
        with _running(
            worker_command, folder / "worker.log", cwd=folder, env=os.environ | ENVIRONMENT
        ) as worker:
            _wait_for("registered", worker, folder / "worker.log")
            yield inside, sdk_python
