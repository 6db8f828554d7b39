"""The package as users get it: outside the checkout, with no sound library and no extra."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.harness import ROOT

pytestmark = pytest.mark.install

UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
# sounddevice looks for PortAudio by this function, so the machine seems to have none.
NO_PORTAUDIO = (
    "import ctypes.util as u; f = u.find_library; u.find_library = lambda n: None if 'audio' in n else f(n)\n"
)


def run(*words, **options):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=200, **options)


def install(folder, source):
    for step in (
        ("venv", "--python", sys.executable, folder),
        ("pip", "install", "--python", folder, source),
    ):
        done = run(UV, *step)
        assert done.returncode == 0, done.stderr
    (next(folder.glob("lib/*/site-packages")) / "no_portaudio.pth").write_text(NO_PORTAUDIO)
    return folder / "bin" / "playgate"


def test_the_demo_passes_from_a_wheel_and_from_a_git_url(tmp_path):
    assert run(UV, "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT).returncode == 0
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert wheel.stat().st_size < 5_000_000
    commands = [
        install(tmp_path / "from-wheel", wheel),
        install(tmp_path / "from-git", f"git+{ROOT.as_uri()}"),
    ]
    (home := tmp_path / "project").mkdir()
    (home / "pipeline.py").write_text("raise SystemExit('a module of the user was imported')")
    here = {"cwd": home, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}

    with ThreadPoolExecutor() as threads:
        for done in threads.map(lambda playgate: run(playgate, "run", "--retakes", 2, **here), commands):
            assert (done.returncode, "PASS" in done.stderr) == (0, True), done.stderr
    assert len(list(home.glob("recordings/*/report.html"))) >= 2

    playgate = commands[0]
    assert run(playgate, "replay", "last", "--profile", "rate 300kbit", **here).returncode == 1
    heard = next(home.glob("recordings/*-demo-clean/heard.wav"))
    assert run(playgate, "check", heard, "--agent-channel", 0, "--out", "checked", **here).returncode == 0
    (home / "say.yaml").write_text("lines: [say: A line that no cache holds.]")
    (home / "page.yaml").write_text("client: {page: 'http://127.0.0.1:1/'}\ngreeting: required")
    for words, remedy in (
        (("listen", "last"), "heard.wav"),
        (("run", "--device", "default"), "PortAudio"),
        (("run", "say.yaml"), "speech"),
        (("run", "page.yaml"), "browser"),
    ):
        done = run(playgate, *words, **here)
        assert (done.returncode, remedy in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
            done.stderr
        )
