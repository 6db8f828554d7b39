"""Third-party agent servers, each in a pinned environment of its own under .interop/."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.harness import ROOT

BOTS = Path(__file__).parent / "bots"
ENVIRONMENTS = ROOT / ".interop"
START_S = 150


def environment(name):
    """The Python of that server's environment, which is made again only when its pins change."""
    folder, pins = ENVIRONMENTS / name, BOTS / f"{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    wanted = f"{sys.version}\n{pins.read_text('utf-8')}"
    ENVIRONMENTS.mkdir(exist_ok=True)
    with FileLock(ENVIRONMENTS / f"{name}.lock"):
        if not (python.exists() and installed.exists() and installed.read_text("utf-8") == wanted):
            shutil.rmtree(folder, ignore_errors=True)
            _uv("venv", "--no-project", "--python", sys.executable, folder)
            _uv("pip", "install", "--no-deps", "--python", python, "--requirements", pins)
            installed.write_text(wanted, "utf-8")
    return python


def _uv(*arguments):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if uv is None:
        pytest.fail("the interop tests install their servers with uv, and there is none. Run `make install`")
    done = subprocess.run([uv, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def served(name, folder):
    """Run a bot until the block ends, and give its host and port."""
    python, log = environment(name), folder / f"{name}.log"
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
        # Accepted sockets inherit this. Without it, small chunks wait for each other's acknowledgements.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = "{}:{}".format(*listener.getsockname())
        command = [python, BOTS / f"{name}_bot.py", str(listener.fileno())]
        bot = subprocess.Popen(
            command, pass_fds=[listener.fileno()], stdout=output, stderr=output, cwd=folder
        )
    try:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=START_S)) as connection:
            try:
                connection.request("GET", "/ready")
                connection.getresponse().read()
            except OSError as error:
                pytest.fail(f"{name} did not start ({error}):\n{log.read_text('utf-8')}")
        yield address
    finally:
        bot.kill()
        bot.wait()


if __name__ == "__main__":
    for pins in sorted(BOTS.glob("*.txt")):
        environment(pins.stem)
